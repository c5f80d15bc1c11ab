"""The exact likelihood and residual likelihood of a normal linear mixed model."""

import copy
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.declaration.effects import Effect
from bayeskit.declaration.symbolic import HALF_LOG_TWO_PI
from bayeskit.errors import NotEstimableError, UnboundedLikelihoodError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.lowering import simplified
from bayeskit.likelihood.mixed.engines import EXACT, Engine, Slopes, residual_method, whitening
from bayeskit.likelihood.mixed.reductions import CrossProducts, Reduction, gram_of
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.nodes import Node, Predictor
from bayeskit.likelihood.spreads import common_sigma
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.arrow import Arrow, inverse_root
from bayeskit.numerics.newton import Local

# The SDs of effects that a search begins by trying, as multiples of their resolution.
LADDER = 10 ** np.arange(-0.75, 7.1, 0.25)
LADDER_GROUPS = 1000
# Below this share of the outcome's sum of squares, the residuals' is not found by subtraction.
FAR_FROM_ZERO = 0.1
# The design is whitened this many numbers at a time, which stay in the cache.
PIECE = 100_000
MOST_SCORING_STEPS = 20


def shared_sigma(structure: Structure, terms: list[Term]) -> tuple[Node, list[Array]] | None:
    """For normal rows with linear means: the SD that they share, and each term's known multiples of it."""
    for term in terms:
        if not isinstance(mean := term.arguments.get("mu"), Predictor) or not mean.effects:
            return None
        if any(part.effects for part in nodes.predictors(term.arguments.get("sigma", np.zeros(1)))):
            return None
    return common_sigma(terms, structure.layout.size)


class Linear(Engine):
    """The inputs are the coefficients, unless it `is_restricted` to the residuals, and then the log of the SD."""

    is_restricted = False
    # Where the last scoring step ended, with the Gram matrix and the slopes there: the first Hessian begins with them.
    _scored: tuple[Array, Array, Slopes] | None = None

    def __init__(
        self,
        structure: Structure,
        terms: list[Term],
        coordinates: Coordinates,
        sigma: Node,
        multiples: list[Array],
        free: list[Effect],
    ) -> None:
        """The `free` effects have SDs and correlations that are parameters of their own."""
        self.structure, self.extra = structure, [simplified("log", sigma)]
        self.has_known_sigma = isinstance(sigma, np.ndarray)
        columns, design, weights = self._rows(terms, coordinates, multiples)
        gram = gram_of(columns, weights)
        size, self._origin = np.sqrt(gram[-1, -1] / self.count), np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1])[0]
        square = gram[-1, -1] - gram[-1, :-1] @ self._origin
        if square > FAR_FROM_ZERO * gram[-1, -1]:
            self._origin *= 0.0
        else:
            # Cross-products of least-squares residuals lose no digits to an outcome that lies far from zero.
            columns[-1] -= self._origin @ columns[:-1]
            gram = gram_of(columns, weights)
            square = gram[-1, -1]
        self._design_logs = np.linalg.slogdet(gram[:-1, :-1])[1]
        self.unit = 1.0 if self.has_known_sigma else float(np.sqrt(square / self.count))
        self._rounding = 2e-14 * size
        if not self.has_known_sigma and self.unit <= self._rounding:
            raise _exact_fit()
        information = gram_of(design, weights) / (self.count * self.unit**2)
        self.whitener, self.resolution = whitening(structure, information, self.count)
        is_whole = len(terms) == 1 and len(terms[0].y) == len(structure.factors[0].groups.codes)
        rows = slice(None) if is_whole else np.concatenate([term.rows for term in terms])
        self.products = CrossProducts(structure.pattern(rows), np.dot(self.whitener.T, design), columns, weights, gram)
        self._alone = [self.products.of_factor(f) for f in range(len(structure.factors))]
        self.reduce = self._alone[0] if len(self._alone) == 1 else self.products
        self.cost = self.reduce.cost
        if not self.has_known_sigma:
            self._require_residuals(free)

    def _rows(
        self, terms: list[Term], coordinates: Coordinates, multiples: list[Array]
    ) -> tuple[Array, Array, Array | None]:
        """The fixed design and the outcome, the effects' design, and the rows' precisions unless they are all one."""
        means = [term.arguments["mu"] for term in terms]
        used = [coordinates.bind(mean.take(slice(1))).columns for mean in means]
        self.columns = self.coefficients = np.unique(np.concatenate(used))
        ends = np.cumsum([len(term.y) for term in terms])
        columns = np.zeros((len(self.columns) + 1, ends[-1]))
        self.count = sum(float(term.weights.sum()) for term in terms)
        self.constant = -self.count * HALF_LOG_TWO_PI
        for term, mean, multiple, end in zip(terms, means, multiples, ends, strict=True):
            rows, y = slice(end - len(term.y), end), np.log(term.y) if term.distribution is LogNormal else term.y
            for piece in spans(len(term.y), max(PIECE // len(columns), 1024)):
                bound = coordinates.bind(mean.take(piece))
                columns[:, rows][np.searchsorted(self.columns, bound.columns), piece] = bound.matrix.T
            np.subtract(y, mean.offset, out=columns[-1, rows])
            self.constant -= float(np.sum(term.weights * np.log(multiple))) if (multiple != 1).any() else 0.0
            self.constant -= float(term.weights @ y) if term.distribution is LogNormal else 0.0
        designs = [self.structure.random(term.arguments["mu"], len(term.y)) for term in terms]
        pairs = list(zip((term.weights for term in terms), multiples, strict=True))
        is_even = all((each == 1).all() for pair in pairs for each in pair)
        weights = None if is_even else np.concatenate([own / multiple**2 for own, multiple in pairs])
        return columns, designs[0] if len(terms) == 1 else np.hstack(designs), weights

    def _require_residuals(self, free: list[Effect]) -> None:
        for f, (factor, alone) in enumerate(zip(self.structure.factors, self._alone, strict=True)):
            blocks, effects = self.products.blocks[f, f], factor.width * len(factor.groups.levels)
            # One free covariance can then take up any residual variance.
            is_saturated = self.count <= effects and len(factor.effects) == 1 and factor.effects[0] in free
            if is_saturated and np.ptp(blocks, axis=-1).max() <= 1e-12 * blocks.max():
                raise NotEstimableError(
                    f"Each {factor.groups.name} has no more rows than effects, so those cannot be told from the "
                    "residual. Remove an effect or, if each row's own SD is known, give that as sigma in bk.Model."
                )
            within, noise = alone.within, self.count * self._rounding**2
            left = within[-1, -1] - within[-1, :-1] @ np.linalg.lstsq(within[:-1, :-1], within[:-1, -1], 1e-10)[0]
            if self.count > effects + len(self.columns) and left <= noise + 1e-14 * within[-1, -1]:
                raise _exact_fit()

    def restricted(self) -> "Linear":
        """The likelihood of orthonormal residual contrasts."""
        if self.count <= len(self.columns):
            raise NotEstimableError("The coefficients use up every row, so there are no residuals.")
        engine = copy.copy(self)
        engine._scored = None
        engine.is_restricted, engine.columns, engine.count = True, self.columns[:0], self.count - len(self.columns)
        engine.constant += len(self.columns) * HALF_LOG_TWO_PI + self._design_logs / 2
        return engine

    def method(self, inputs: Array, factors: Array) -> str:
        return residual_method(self.count) if self.is_restricted else EXACT

    def least_squares(self, inputs: Array, factors: Array) -> tuple[Array, Array]:
        sigma = np.exp(inputs[:, -1])
        coefficients, root, _ = self._generalised(self.reduce(factors / sigma))
        return coefficients, root * sigma[:, None, None]

    def _generalised(self, reduction: Reduction) -> tuple[Array, Array, Array]:
        """The generalised least-squares coefficients, a root of their relative covariance, and its log determinant."""
        gram = reduction.gram[:, :-1, :-1]
        is_sound = np.isfinite(gram).all(axis=(1, 2))
        values, vectors = np.linalg.eigh(np.where(is_sound[:, None, None], gram, 0.0))
        root = vectors / np.sqrt(values)[:, None]
        return (
            self._origin + (root @ (root.mT @ reduction.gram[:, :-1, -1:]))[..., 0],
            root,
            -np.log(values).sum(axis=1),
        )

    def residuals(self, coefficients: Array) -> Array:
        """The combination of the columns that is the residual."""
        return np.hstack([self._origin - coefficients, np.ones((len(coefficients), 1))])

    def _relative(self, inputs: Array, reduction: Reduction) -> Slopes:
        """With the slopes in the relative factor."""
        logs = inputs[:, -1]
        coefficients, root, shrinkage = (
            self._generalised(reduction) if self.is_restricted else (inputs[:, :-1], None, 0.0)
        )
        residuals = (self.residuals(coefficients) * np.exp(-logs)[:, None])[..., None]
        moments = reduction.gram @ residuals
        squares = np.sum(moments * residuals, axis=(1, 2))
        if root is not None:
            residuals = np.concatenate([residuals, np.pad(root, [(0, 0), (0, 1), (0, 0)])], axis=2)
        values = -self.count * logs - (reduction.log_determinant - shrinkage + squares) / 2
        slopes = moments[:, : len(self.columns), 0] * np.exp(-logs)[:, None]
        return values, np.column_stack([slopes, squares - self.count]), -reduction.slope(residuals) / 2

    def at(self, inputs: Array, factors: Array) -> Slopes:
        precision = np.exp(-inputs[:, -1])
        values, own, slopes = self._relative(inputs, self.reduce(factors * precision))
        slopes *= precision
        own[:, -1] -= np.sum(slopes * factors, axis=(0, 1))
        return values, own, slopes

    def local(self, inputs: Array, entries: Array, basis: Array) -> Local:
        # Only a change in the relative factor needs a new reduction, so only that is differenced.
        precision, size, grams = np.exp(-inputs[-1]), len(inputs), []
        relative, scales = entries * precision, self.entry_scales(entries * precision * self.unit, basis) / self.unit

        def at_factors(inputs: Array, factors: Array) -> Slopes:
            place = np.append(inputs, factors)
            if (
                self._scored
                and place.shape == self._scored[0].shape
                and np.allclose(place, self._scored[0], 1e-13, 1e-15)
            ):
                _, gram, slopes = self._scored
            else:
                reduction = self.reduce(factors)
                gram, slopes = reduction.gram[0], self._relative(inputs, reduction)
            grams.append(gram)
            return slopes

        def slopes(points: Array) -> tuple[Array, Array]:
            return self._batched(at_factors, points[:, :size], points[:, size:], basis)

        local = self.differenced(slopes, np.concatenate([inputs, relative]), scales)
        information, gradient, log = local.information.dense, local.gradient, size - 1
        information[:log, :log] = grams[0][:log, :log] * precision**2
        information[log, :log] = information[:log, log] = 2 * gradient[:log]
        information[log, log] = 2 * (gradient[log] + self.count)
        jacobian = np.diag(np.append(np.ones(size), np.full(len(entries), precision)))
        jacobian[size:, log] = -relative
        information = jacobian.T @ information @ jacobian
        information[log, log] -= gradient[size:] @ relative
        information[log, size:] = information[size:, log] = information[log, size:] + precision * gradient[size:]
        return Local(local.value, gradient @ jacobian, Arrow.of(information))

    def concentrated(self, reduction: Reduction) -> tuple[Array, Array]:
        """The best inputs of the unrestricted likelihood for each relative factor, and the value there."""
        coefficients = self._generalised(reduction)[0]
        residuals = self.residuals(coefficients)[..., None]
        squares = np.sum(reduction.gram @ residuals * residuals, axis=(1, 2))
        logs = np.zeros(len(squares)) if self.has_known_sigma else np.log(squares / self.count) / 2
        values = -self.count * logs - (reduction.log_determinant + squares * np.exp(-2 * logs)) / 2
        return np.column_stack([coefficients, logs]), values

    def completed(self, relative: Array, basis: Array) -> tuple[Array, Array]:
        """The best inputs for a relative factor, and the factor. Where Hessians are costly, it is first improved along
        the basis by the average information (Gilmour, Thompson and Cullis, 1995), which costs next to nothing."""
        best, step = -np.inf, np.zeros(len(basis))
        for _ in range(MOST_SCORING_STEPS):
            trial = relative + np.tensordot(step, basis, 1)
            reduction = self.reduce(trial[..., None])
            inputs = self.concentrated(reduction)[0]
            if not self.is_costly:
                return inputs[0], trial * np.exp(inputs[0, -1])
            own = inputs[:, -1 - len(self.columns) :]
            slopes = self._relative(own, reduction)
            if slopes[0][0] < best or (np.isnan(slopes[0][0]) and np.isfinite(best)):
                step /= 3
                continue
            relative, best, found = trial, slopes[0][0], inputs[0]
            self._scored = np.append(own, trial), reduction.gram[0], slopes
            step, gain = self._scoring_step(reduction, inputs, relative, slopes[2][..., 0], basis)
            if not gain > self.enough_gain / 2:
                break
        return found, relative * np.exp(found[-1])

    def _scoring_step(
        self, reduction: Reduction, inputs: Array, relative: Array, slopes: Array, basis: Array
    ) -> tuple[Array, float]:
        changes, gradient, entries = basis @ relative.T, np.tensordot(basis, slopes), np.tensordot(basis, relative)
        residuals = self.residuals(inputs[:, :-1])[..., None] * np.exp(-inputs[0, -1])
        squares, with_sigma = reduction.responses(residuals, changes + changes.mT)
        information = (squares - np.outer(with_sigma, with_sigma) / self.count * (not self.has_known_sigma)) / 2
        # Towards a variance of zero the average information vanishes, and the slope over the entry takes its place.
        information += np.diag(
            np.maximum(-gradient * entries, 0.0) / (entries**2 + 1e-300) * np.abs(np.trace(basis, axis1=1, axis2=2))
        )
        root = inverse_root(np.nan_to_num(information))[0]
        return root @ root.T @ gradient, float(np.sum((gradient @ root) ** 2) / 2)

    @cached_property
    def guesses(self) -> list[Array]:
        """Relative factors from each grouping factor alone: the best of each, and then any other peaks."""
        peaks = []
        for whole, columns in zip(self._alone, self.products.pattern.columns, strict=True):
            alone = whole.thinned(LADDER_GROUPS)
            rungs = np.diag(self.resolution[columns] / self.unit)[..., None] * LADDER
            batches = spans(len(LADDER), 200_000 // alone.cost)
            values = np.concatenate([self.concentrated(alone(rungs[..., batch]))[1] for batch in batches])
            padded = np.pad(np.nan_to_num(values, nan=-np.inf), 1, constant_values=-np.inf)
            found = np.flatnonzero((values >= padded[:-2]) & (values >= padded[2:]) & (values > padded.max() - 30))
            peaks.append([rungs[..., index] for index in found[np.argsort(-values[found])[:3]]] or [rungs[..., 3]])
        best = [own[0] for own in peaks]
        others = [[*best[:f], peak, *best[f + 1 :]] for f, own in enumerate(peaks) for peak in own[1:]]
        return [block_diag(*parts) for parts in (best, *others)]


def _exact_fit() -> UnboundedLikelihoodError:
    return UnboundedLikelihoodError(
        "The likelihood rises without bound, because the coefficients and effects fit every outcome exactly. "
        "If the outcome is constant within groups, analyse one row for each."
    )
