"""All that a normal linear mixed model needs of its rows, from stored cross-products.

The outcomes have a covariance proportional to V = W⁻¹ + ZΛΛᵀZᵀ. For a relative factor Λ, a reduction gives the log
determinant of WV and the Gram matrix MᵀV⁻¹M of the `columns` M, which are the fixed design and then the outcome.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeskit.likelihood.sufficiency import row_codes
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.blocks import Blocks, Factorisation, Pattern, Vector
from bayeskit.numerics.stacks import inverse_root, plus_identity, product, transposed

# If groups explain all but this share of the outcome, subtracting their part would lose too many digits.
CANCELLATION = 1e-4


@dataclass(frozen=True)
class Reduction:
    """Given combinations C of the columns, `slope` is that in Λ of the log determinant plus the trace of Cᵀ gram C."""

    log_determinant: Array
    gram: Array
    slope: Callable[[Array], Array]


class CrossProducts:
    """For any number of grouping factors. `design` and `columns` have a row for each of their columns."""

    def __init__(self, pattern: Pattern, design: Array, columns: Array, weights: Array | None) -> None:
        self.pattern, self._rows = pattern, (design, columns, weights)
        weighted = design if weights is None else design * weights
        self.blocks = pattern.blocks(lambda left, right: weighted[left, None, None] * design[right, None])
        self.mixed = pattern.gathered(weighted[:, None, None] * columns[:, None])
        self.gram = _gram(columns, weights)
        self.cost = pattern.cost * (1 + len(columns) // 8) + len(columns) ** 2

    def _factorised(self, factors: Array) -> tuple[list[Array], Factorisation, Vector]:
        own = [factors[columns, columns, :, None] for columns in self.pattern.columns]
        scaled = {(f, g): product(transposed(own[f]), product(block, own[g])) for (f, g), block in self.blocks.items()}
        right = [product(transposed(factor), part) for factor, part in zip(own, self.mixed, strict=True)]
        return own, Factorisation(self.pattern, scaled), right

    def __call__(self, factors: Array) -> Reduction:
        own, factorisation, right = self._factorised(factors)
        solved = factorisation.solve(right)

        def slope(combinations: Array) -> Array:
            slopes = self._log_determinant_slopes(own, factorisation.inverse())
            effects = [product(factor, _combined(part, combinations)) for factor, part in zip(own, solved, strict=True)]
            fitted = self.pattern.multiplied(self.blocks, effects)
            result = np.zeros(factors.shape)
            for f, columns in enumerate(self.pattern.columns):
                scores = _combined(self.mixed[f], combinations) - fitted[f]
                modes = _combined(solved[f], combinations)
                result[columns, columns] = 2 * (slopes[f] - product(scores, transposed(modes)).sum(axis=-1))
            return result

        explained = sum(_inner(*pair) for pair in zip(right, solved, strict=True))
        return Reduction(factorisation.logs.sum(axis=-1), self.gram - explained, slope)

    def _log_determinant_slopes(self, own: list[Array], inverse: Blocks) -> list[Array]:
        slopes = [np.zeros(factor.shape[:-1]) for factor in own]
        for (f, g), block in self.blocks.items():
            slopes[f] += product(product(block, own[g]), transposed(inverse[f, g])).sum(axis=-1)
            if f != g:
                slopes[g] += product(product(transposed(block), own[f]), inverse[f, g]).sum(axis=-1)
        return slopes

    def draw(self, factors: Array, residuals: Array, rng: np.random.Generator) -> Vector:
        """The deviations given the outcomes. `residuals` combine the columns into residuals over the SD."""
        own, factorisation, right = self._factorised(factors)
        drawn = factorisation.solve([_combined(part, residuals[..., None]) for part in right], rng)
        return [product(factor, part)[:, 0] for factor, part in zip(own, drawn, strict=True)]

    def of_factor(self, f: int) -> "Pooled":
        """The model with this grouping factor alone."""
        block, mixed = self.blocks[f, f][:, :, 0], self.mixed[f][:, :, 0]
        root = inverse_root(block, floor=1e-12)[0]
        between = product(root, mixed)
        within = self.gram - _inner(between[:, :, None], between[:, :, None])[0]
        if within[-1, -1] < CANCELLATION * self.gram[-1, -1]:
            design, columns, weights = self._rows
            coefficients = product(transposed(root), between)[..., self.pattern.levels[f].codes]
            within = _gram(columns - np.sum(design[self.pattern.columns[f], None] * coefficients, axis=0), weights)
        return Pooled(block, product(root, block), between, within)


class Pooled:
    """For one grouping factor. Each group is rotated to a row for each effect, and the rest goes `within`.

    Groups whose own designs have equal cross-products have equal covariances, so a few made-up groups with the same
    sums of squares stand for any number of them.
    """

    def __init__(self, blocks: Array, designs: Array, columns: Array, within: Array) -> None:
        size, groups = columns[..., 0].size, blocks.shape[-1]
        is_balanced = bool((blocks == blocks[..., :1]).all())
        classes = np.zeros(groups, dtype=int) if is_balanced else row_codes(list(blocks.reshape(-1, groups)))
        counts = np.bincount(classes)
        is_kept = (counts <= size)[classes]
        parts = [(designs[..., is_kept], columns[..., is_kept], np.ones(int(is_kept.sum())))]
        order, ends = np.argsort(classes, kind="stable"), np.cumsum(counts)
        for each in np.flatnonzero(counts > size):
            members = order[ends[each] - counts[each] : ends[each]]
            flat = (columns if is_balanced else columns[..., members]).reshape(size, -1)
            made_up = _root(flat @ flat.T).reshape(*columns.shape[:2], size)
            parts.append((designs[..., np.full(size, members[0])], made_up, np.full(size, counts[each] / size)))
        designs, columns, self._counts = (np.concatenate(own, axis=-1) for own in zip(*parts, strict=True))
        self._designs, self._columns, self.within = designs[:, :, None], columns[:, :, None], within
        self.cost = columns.size + designs.size + within.size

    def __call__(self, factors: Array) -> Reduction:
        loadings = product(self._designs, factors[..., None])
        root, logs = inverse_root(plus_identity(product(loadings, transposed(loadings))))
        white = product(root, self._columns)

        def slope(combinations: Array) -> Array:
            designs = transposed(product(root, self._designs))
            scores = product(designs, _combined(white, combinations))
            traces, squares = (product(part, transposed(part)) for part in (designs, scores))
            return 2 * product(traces @ self._counts - squares.sum(axis=-1), factors)

        return Reduction(logs @ self._counts, self.within + _inner(white, white), slope)


def _gram(columns: Array, weights: Array | None) -> Array:
    return (columns if weights is None else columns * weights) @ columns.T


def _root(gram: Array) -> Array:
    norms = np.sqrt(gram.diagonal()) + 1e-150
    values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
    return norms[:, None] * vectors * np.sqrt(np.maximum(values, 0.0))


def _inner(left: Array, right: Array) -> Array:
    """For each of the batch, the products of two vectors' columns."""
    return (left.swapaxes(1, 2) @ right.transpose(0, 2, 3, 1)).sum(axis=0)


def _combined(part: Array, combinations: Array) -> Array:
    return (combinations.mT @ part.swapaxes(1, 2)).swapaxes(1, 2)
