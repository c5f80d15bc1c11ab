"""Normal priors on the coefficients of a normal linear model, one mean or a multivariate one included.

If the variance is unknown, every SD in the outcomes and in those priors must be a known multiple of its root.
"""

from functools import partial

import numpy as np
from scipy import linalg, stats

from bayeskit.bayes.conjugate.base import Frozen, Part, Update, alike, wrong_prior
from bayeskit.bayes.conjugate.variance import Variance, power_of
from bayeskit.declaration.components import own, stacked
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.multivariate_normal import MvNormal
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.distributions.priors import CorrelatedNormal, Flat
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.expressions import Constant, Dot, Expression, Stack, as_expression, total
from bayeskit.declaration.parameters import MOST_CELLS, MOST_COLUMNS, Parameter
from bayeskit.declaration.priors import prior_of
from bayeskit.declaration.ranges import NONNEGATIVE
from bayeskit.declaration.symbolic import HALF_LOG_TWO_PI
from bayeskit.errors import ImproperPosteriorError, NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.correlations import correlation_matrices

DISTRIBUTIONS = (Normal, MvNormal)


def _components(term: Term, name: str) -> list[nodes.Node]:
    return own(name, term.arguments) or [term.arguments[name]]


class _Regression:
    """The outcomes and the priors as rows of one least-squares problem, each with an SD of one at a scale of one."""

    def __init__(self, part: Part) -> None:
        self.part, layout = part, part.layout
        sds = [sd for term in part.terms for sd in _components(term, "sigma")]
        read = {layout.parameter_at(j).name for j in nodes.positions(*sds)}
        is_by_level = any(each.level is not None for each in nodes.predictors(*sds))
        scales = [each for each in part.parameters if each.name in read]
        self.coefficients = [each for each in part.parameters if each.name not in read]
        if is_by_level or len(scales) > 1 or any(each.length > 1 or each.range != NONNEGATIVE for each in scales):
            raise NotApplicableError("The SDs would have to be known, or known multiples of one bk.positive's power.")
        self.scale = scales[0] if scales else None
        self.positions = np.array([j for each in self.coefficients for j in layout.positions[each.name]], dtype=int)
        powers = {power_of(partial(self._value, sd)) for sd in sds}
        if len(powers) > 1 or None in powers:
            raise NotApplicableError("The SDs would all have to be multiples of one SD, or of a variance's root.")
        self.power: int = powers.pop() or 0
        if not self.power and self.scale is not None:
            raise NotApplicableError(f"No row depends on {self.scale.name!r}.")

    def _value(self, node: nodes.Node, scale: float = 1.0) -> Array:
        return nodes.value(node, np.full(self.part.layout.size, scale))

    def linear_parts(self, term: Term) -> tuple[Array, Array, Array]:
        """By row and component: the design, the offset, and a root of the covariance."""
        means, rows, size = _components(term, "mu"), len(term.y), len(self.positions)
        if size > MOST_COLUMNS or rows * len(means) * size > MOST_CELLS:
            raise NotApplicableError(
                f"The normal form takes up to {MOST_COLUMNS:,} coefficients, and {MOST_CELLS:,} times the rows."
            )
        design, offset = np.zeros((rows, len(means), size)), np.zeros((rows, len(means)))
        for index, mean in enumerate(means):
            if not isinstance(mean, Predictor | np.ndarray):
                raise NotApplicableError(f"The mean of {term.name!r} is not linear in the parameters.")
            offset[:, index] = mean.offset if isinstance(mean, Predictor) else mean
            if isinstance(mean, Predictor):
                if not np.isin(mean.columns, self.positions).all():
                    raise NotApplicableError(f"The mean and the SD of {term.name!r} share a parameter.")
                design[:, index, np.searchsorted(self.positions, mean.columns)] = mean.matrix
                if mean.level is not None:
                    design[np.arange(rows), index, np.searchsorted(self.positions, mean.level)] += mean.level_weight
        correlations = own("corr", term.arguments)
        if not all(isinstance(each, np.ndarray) for each in correlations):
            raise NotApplicableError(f"The correlations of {term.name!r} would have to be known.")
        shape = np.linalg.cholesky(correlation_matrices(stacked(np, correlations))) if correlations else np.ones((1, 1))
        return design, offset, stacked(np, list(map(self._value, _components(term, "sigma"))))[..., None] * shape

    def outcome_rows(self, term: Term) -> Array:
        design, offset, root = self.linear_parts(term)
        y = np.column_stack(own("y", term.arguments) or [term.y])
        rows = np.concatenate([design, (y - offset)[..., None]], axis=-1) * np.sqrt(term.weights)[:, None, None]
        return (rows / root if y.shape[1] == 1 else np.linalg.solve(root, rows)).reshape(-1, rows.shape[-1])

    def _values(self, coefficients: Array, scale: float) -> dict[str, Array]:
        points = np.full((*coefficients.shape[:-1], self.part.layout.size), scale)
        points[..., self.positions] = coefficients
        layout = self.part.layout
        return self.part.held | {each.name: points[..., layout.block(each.name)] for each in self.part.parameters}

    def prior_rows(self, parameter: Parameter) -> Array:
        """Its mean may be linear in other coefficients. A flat prior has no rows."""
        prior, size = prior_of(parameter), len(self.positions)
        if isinstance(prior, Flat) and prior.support.is_real and parameter.structure is None:
            return np.zeros((0, size + 1))
        if parameter.structure:
            raise NotApplicableError(f"The elements of {parameter.name!r} are tied together.")
        wanted = "a normal" + (
            f" whose SD is a multiple of the outcomes', through {self.scale.name!r}" if self.scale is not None else ""
        )
        if not isinstance(prior, Normal | CorrelatedNormal):
            raise wrong_prior(parameter, wanted)
        mu, sigma = (
            lambda coefficients, scale, argument=argument: evaluate(argument, self._values(coefficients, scale))
            for argument in prior.arguments.values()
        )
        origin, probe = np.zeros(size), np.random.default_rng(0).normal(size=size)
        mean, sd = mu(origin, 1.0) + np.zeros(parameter.length), sigma(origin, 1.0) + np.zeros(parameter.length)
        slopes = np.zeros((size, parameter.length))
        if not isinstance(prior.arguments["mu"], Constant):
            # A long step keeps the difference accurate beside a large constant.
            slopes += (mu(2.0**30 * np.eye(size), 1.0) - mean) / 2.0**30
        is_linear = np.allclose(mu(probe, 0.7), mean + probe @ slopes, 1e-9, 1e-9 * sd.min())
        if not (
            is_linear
            and power_of(partial(sigma, origin)) == self.power
            and np.allclose(sigma(probe, 1.0), sd, 1e-11, 0)
        ):
            raise wrong_prior(parameter, wanted)
        picks = self.positions == np.array(self.part.layout.positions[parameter.name])[:, None]
        rows = np.column_stack([picks - slopes.T, mean]) / sd[:, None]
        return linalg.solve_triangular(prior.factor, rows, lower=True) if isinstance(prior, CorrelatedNormal) else rows


class _Posterior:
    """Given the scale, the coefficients are `mean` plus its SD times `root @ z`."""

    def __init__(self, regression: _Regression) -> None:
        self.regression, self.positions, terms = regression, regression.positions, regression.part.terms
        before = Variance.of_prior(regression.scale, regression.power) if regression.scale is not None else None
        size, outcomes = len(self.positions), list(map(regression.outcome_rows, terms))
        priors = list(map(regression.prior_rows, regression.coefficients))
        # QR keeps the accuracy that cross-products would lose.
        triangle = np.linalg.qr(np.vstack([*priors, *outcomes, np.zeros((size + 1, size + 1))]), mode="r")
        if not triangle.diagonal()[:size].all():
            raise ImproperPosteriorError("The posterior is improper. Give every coefficient a proper prior.")
        self.root = linalg.solve_triangular(triangle[:size, :size], np.eye(size))
        self.mean = self.root @ triangle[:size, -1]
        count = sum(map(len, priors)) + sum(term.weights.sum() * len(_components(term, "mu")) for term in terms)
        self.variance = before and before.given(count - size, float(triangle[-1, -1] ** 2))
        self.unit = np.sqrt(self.variance.rate / self.variance.shape) if self.variance else 1.0

    def _scalar(self, centre: Array, spread: Array) -> Frozen:
        return (
            stats.t(2 * self.variance.shape, centre, self.unit * spread)
            if self.variance
            else stats.norm(centre, spread)
        )

    def _vector(self, centre: Array, root: Array) -> Frozen:
        lower = _cholesky_from(root)
        if self.variance:
            return stats.multivariate_t(centre, self.unit**2 * lower @ lower.T, 2 * self.variance.shape, True)
        return stats.multivariate_normal(centre, stats.Covariance.from_cholesky(lower))

    def marginal(self, entries: Array) -> Frozen:
        if self.variance and not np.isin(entries, self.positions).all():
            return self.variance.frozen
        index = np.searchsorted(self.positions, entries)
        if np.ndim(entries):
            return self._vector(self.mean[index], self.root[index])
        return self._scalar(self.mean[index], np.linalg.norm(self.root[index]))

    def contrast(self, weights: Array, constant: float) -> Frozen | None:
        if np.delete(weights, self.positions).any():
            return None
        return self._scalar(
            constant + weights[self.positions] @ self.mean, np.linalg.norm(weights[self.positions] @ self.root)
        )

    def predictive(self, terms: list[Term]) -> Frozen:
        design, offset, root = self.regression.linear_parts(terms[0])
        centres = offset + design @ self.mean
        roots = np.concatenate([np.broadcast_to(root, (*offset.shape, offset.shape[1])), design @ self.root], axis=-1)
        if offset.shape[1] == 1:
            return self._scalar(alike(centres[:, 0]), alike(np.linalg.norm(roots[:, 0], axis=1)))
        if (centres == centres[0]).all() and (roots == roots[0]).all():
            return self._vector(centres[0], roots[0])
        return list(map(self._vector, centres, roots))

    def draw(self, rng: np.random.Generator, count: int) -> Array:
        moves = rng.normal(size=(count, len(self.mean))) @ self.root.T
        if not self.variance:
            return self.mean + moves
        scale = rng.gamma(self.variance.shape, 1 / self.variance.rate, (count, 1)) ** (1 / self.variance.power)
        return np.hstack([self.mean + self.variance.sd(scale) * moves, scale])

    def priors(self) -> dict[str, Distribution]:
        """Each parameter given those before it, and all of them given the scale."""
        variance, lower, start = self.variance, _cholesky_from(self.root), 0
        priors: dict[str, Distribution] = {variance.parameter.name: variance.prior} if variance else {}
        inverse, coefficients = (
            linalg.solve_triangular(lower, np.eye(len(lower)), lower=True),
            self.regression.coefficients,
        )
        for index, parameter in enumerate(coefficients):
            block = slice(start, start := start + parameter.length)
            slopes, sds = (
                -lower[block, block] @ inverse[block, : block.start],
                np.linalg.norm(lower[block, block], axis=1),
            )
            shaped = (lambda values: values) if parameter.is_vector else (lambda values: values[0])
            constant = as_expression(shaped(self.mean[block] - slopes @ self.mean[: block.start]))
            mu = total([constant, *_products(shaped(slopes), coefficients[:index])])
            sigma = shaped(sds) * variance.sd(variance.parameter) if variance else shaped(sds)
            factor = lower[block, block] / sds[:, None]
            priors[parameter.name] = (
                CorrelatedNormal(mu, sigma, factor) if np.tril(factor, -1).any() else Normal(mu, sigma)
            )
        return priors


def _cholesky_from(root: Array) -> Array:
    lower = np.linalg.qr(root.T, mode="r").T
    return lower * np.sign(lower.diagonal())


def _products(slopes: Array, parameters: list[Parameter]) -> list[Expression]:
    """The slopes times the parameters' entries: one product for all the scalars, and one for each vector."""
    owners = np.repeat(
        [each.is_vector * (1 + j) for j, each in enumerate(parameters)], [each.length for each in parameters]
    )
    scalars = tuple(each for each in parameters if not each.is_vector)
    vectors = {1 + j: each for j, each in enumerate(parameters) if each.is_vector}
    return [
        Dot(children=(Constant(slopes[..., owners == owner], "slopes"), vector))
        for owner, vector in ({0: Stack(children=scalars)} | vectors).items()
        if slopes[..., owners == owner].any()
    ]


def update(part: Part) -> Update:
    exact = _Posterior(_Regression(part))
    positions, point, variance = exact.positions, exact.mean, exact.variance
    log_density = -np.log(np.abs(exact.root.diagonal()) * exact.unit).sum() - len(point) * HALF_LOG_TWO_PI
    is_multivariate = any(term.distribution is not Normal for term in part.terms)
    name = "multivariate normal mean" if is_multivariate else "normal linear" if len(point) > 1 else "normal-normal"
    if variance:
        scale = (variance.shape / variance.rate) ** (1 / variance.power)
        positions, point = np.append(positions, part.layout.positions[variance.parameter.name]), np.append(point, scale)
        log_density += variance.frozen.logpdf(scale)
    name = (
        name.removesuffix("-normal") + " with unknown variance"
        if variance
        else name + " with known variance" * (name == "normal linear")
    )
    return Update(
        name,
        positions,
        point,
        float(log_density),
        exact.marginal,
        exact.predictive,
        exact.draw,
        exact.priors,
        exact.contrast,
    )
