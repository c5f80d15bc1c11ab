"""All that a normal linear mixed model needs of its rows, from stored cross-products.

The outcomes have a covariance proportional to V = W⁻¹ + ZΛΛᵀZᵀ. For a relative factor Λ, a reduction gives the log
determinant of WV and the Gram matrix MᵀV⁻¹M of the `columns` M, which are the fixed design and then the outcome.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from bayeskit.numerics.arrays import Array
from bayeskit.numerics.blocks import Blocks, Factorisation, Pattern, Vector
from bayeskit.numerics.distinct import row_codes
from bayeskit.numerics.stacks import inverse_root, plus_identity, product, transposed

# If groups explain all but this share of the outcome, subtracting their part would lose too many digits.
CANCELLATION = 1e-4


@dataclass(frozen=True)
class Reduction:
    """`slope` takes combinations C of the columns, and gives that of the log determinant plus tr(Cᵀ gram C) in Λ.

    `responses` takes one combination r, and changes D of ΛΛᵀ. For the vectors ZDZᵀV⁻¹r it gives their products in V⁻¹
    with one another and with r, of which the average information is made. It is for a batch of one.
    """

    log_determinant: Array
    gram: Array
    slope: Callable[[Array], Array]
    responses: Callable[[Array, Array], tuple[Array, Array]]


class CrossProducts:
    """For any number of grouping factors. `design` and `columns` have a row for each of their columns."""

    def __init__(self, pattern: Pattern, design: Array, columns: Array, weights: Array | None, gram: Array) -> None:
        self.pattern, self._rows = pattern, (design, columns, weights)
        weighted = design if weights is None else design * weights
        self.blocks: Blocks = {}
        self.mixed: Vector = []
        for (f, g), sums in pattern.rows.items():
            summers = [sums.weighted(row) for row in weighted[pattern.columns[f]]]
            self.blocks[f, g] = _applied(summers, design[pattern.columns[g]])
            self.mixed += [_applied(summers, columns)] if f == g else []
        self.gram = gram
        self.cost = pattern.cost * (1 + len(columns) // 8) + len(columns) ** 2

    def _factorised(self, factors: Array) -> tuple[list[Array], Factorisation, Vector]:
        own = [factors[columns, columns, :, None] for columns in self.pattern.columns]
        scaled = {(f, g): product(transposed(own[f]), product(block, own[g])) for (f, g), block in self.blocks.items()}
        right = [product(transposed(factor), part) for factor, part in zip(own, self.mixed, strict=True)]
        return own, Factorisation(self.pattern, scaled), right

    def __call__(self, factors: Array) -> Reduction:
        own, factorisation, right = self._factorised(factors)
        solved, pattern = factorisation.solve(right), self.pattern

        def scores_of(combinations: Array) -> Vector:
            effects = [product(factor, _combined(part, combinations)) for factor, part in zip(own, solved, strict=True)]
            fitted = pattern.multiplied(self.blocks, effects)
            return [_combined(mixed, combinations) - part for mixed, part in zip(self.mixed, fitted, strict=True)]

        def slope(combinations: Array) -> Array:
            slopes, result = self._log_determinant_slopes(own, factorisation.inverse()), np.zeros(factors.shape)
            for columns, part, scores, modes in zip(
                pattern.columns, slopes, scores_of(combinations), solved, strict=True
            ):
                result[columns, columns] = 2 * (part - _outer_sums(scores, _combined(modes, combinations)))
            return result

        def responses(combination: Array, changes: Array) -> tuple[Array, Array]:
            scores = scores_of(combination)
            moves = [_changed(changes[:, each, each], part) for each, part in zip(pattern.columns, scores, strict=True)]
            pulls = pattern.multiplied(self.blocks, moves)
            scaled = [product(transposed(factor), part) for factor, part in zip(own, pulls, strict=True)]
            squares = sum(map(_inner, moves, pulls)) - sum(map(_inner, scaled, factorisation.solve(scaled)))
            return squares[0], sum(map(_inner, moves, scores))[0, :, 0]  # type: ignore[index]

        explained = sum(map(_inner, right, solved))
        return Reduction(factorisation.logs.sum(axis=-1), self.gram - explained, slope, responses)

    def _log_determinant_slopes(self, own: list[Array], inverse: Blocks) -> list[Array]:
        slopes = [np.zeros(factor.shape[:-1]) for factor in own]
        for (f, g), block in self.blocks.items():
            slopes[f] += _outer_sums(product(block, own[g]), inverse[f, g])
            if f != g:
                slopes[g] += _outer_sums(product(transposed(block), own[f]), transposed(inverse[f, g]))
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
            within = gram_of(columns - np.sum(design[self.pattern.columns[f], None] * coefficients, axis=0), weights)
        return pooled(block, product(root, block), between, within)


@dataclass(frozen=True)
class Pooled:
    """For one grouping factor. Each group is rotated to a row for each effect, and the rest goes `within`.

    A group's log determinant is taken `counts` times.
    """

    designs: Array
    columns: Array
    counts: Array
    within: Array

    @property
    def cost(self) -> int:
        return self.columns.size + self.designs.size + self.within.size

    def __call__(self, factors: Array) -> Reduction:
        loadings = product(self.designs, factors[..., None])
        root, logs = inverse_root(plus_identity(product(loadings, transposed(loadings))))
        white, designs = product(root, self.columns), cache(lambda: transposed(product(root, self.designs)))

        def slope(combinations: Array) -> Array:
            scores = product(designs(), _combined(white, combinations))
            return 2 * product(_outer_sums(designs() * self.counts, designs()) - _outer_sums(scores, scores), factors)

        def responses(combination: Array, changes: Array) -> tuple[Array, Array]:
            residuals = _combined(white, combination)
            moves = product(transposed(designs()), _changed(changes, product(designs(), residuals)))
            return _inner(moves, moves)[0], _inner(moves, residuals)[0, :, 0]

        return Reduction(logs @ self.counts, self.within + _inner(white, white), slope, responses)

    def thinned(self, groups: int) -> "Pooled":
        """A rough stand-in, from about this many of the groups."""
        step = len(self.counts) // groups
        if step < 2 or (self.counts != 1).sum() > groups:
            return self
        is_kept = (self.counts != 1) | (np.arange(len(self.counts)) % step == 0)
        times = np.where(self.counts != 1, 1.0, step)[is_kept]
        designs, columns = (np.compress(is_kept, part, -1) for part in (self.designs, self.columns))
        return Pooled(designs, columns * np.sqrt(times), self.counts[is_kept] * times, self.within)


def pooled(blocks: Array, designs: Array, columns: Array, within: Array) -> Pooled:
    """Groups whose designs have equal cross-products, `blocks`, have equal covariances. A few made-up groups with
    the same sums of squares therefore stand for any number of them."""
    size, groups, parts = columns[..., 0].size, blocks.shape[-1], []
    if (blocks == blocks[..., :1]).all():
        classes: list[Array | slice] = [slice(None)]
    else:
        codes = row_codes(list(blocks[np.triu_indices(len(blocks))]))
        counts = np.bincount(codes)
        is_alone = (counts <= size)[codes]
        parts.append((*(np.compress(is_alone, part, -1) for part in (designs, columns)), np.ones(int(is_alone.sum()))))
        members = np.flatnonzero(~is_alone)
        classes = [*np.split(members[np.argsort(codes[members], kind="stable")], np.cumsum(counts[counts > size]))[:-1]]
    for each in classes:
        flat = columns.reshape(size, groups)[:, each]
        made_up, design = _root(gram_of(flat, None)).reshape(*columns.shape[:2], size), designs[..., each][..., :1]
        parts.append((np.repeat(design, size, -1), made_up, np.full(size, flat.shape[1] / size)))
    designs, columns, counts = (np.ascontiguousarray(np.concatenate(own, axis=-1)) for own in zip(*parts, strict=True))
    return Pooled(designs[:, :, None], columns[:, :, None], counts, within)


def gram_of(columns: Array, weights: Array | None) -> Array:
    weighted = columns if weights is None else columns * weights
    # BLAS is slow to multiply two matrices that are this long and thin.
    return np.vecdot(weighted[:, None], columns) if len(columns) <= 4 else weighted @ columns.T


def _applied(matrices: list[sparse.csc_array], rows: Array) -> Array:
    return np.array([[matrix @ row for row in rows] for matrix in matrices])[:, :, None]


def _root(gram: Array) -> Array:
    norms = np.sqrt(gram.diagonal()) + 1e-150
    values, vectors = np.linalg.eigh(gram / norms / norms[:, None])
    return norms[:, None] * vectors * np.sqrt(np.maximum(values, 0.0))


def _inner(left: Array, right: Array) -> Array:
    """For each of the batch, the products of two vectors' columns."""
    if left.shape[1] <= 4 and left.shape[-1] > 1000:
        return np.vecdot(left[:, :, None], right[:, None]).sum(axis=0).transpose(2, 0, 1)
    return (left.swapaxes(1, 2) @ right.transpose(0, 2, 3, 1)).sum(axis=0)


def _outer_sums(left: Array, right: Array) -> Array:
    """The sum over groups of one matrix times another's transpose."""
    return np.einsum("ijbg,kjbg->ikb", left, right)


def _changed(changes: Array, part: Array) -> Array:
    """Each of the changes times a vector of one column, as the columns of another."""
    return np.tensordot(changes.swapaxes(0, 1), part[:, 0], 1)


def _combined(part: Array, combinations: Array) -> Array:
    return (combinations.mT @ part.swapaxes(1, 2)).swapaxes(1, 2)
