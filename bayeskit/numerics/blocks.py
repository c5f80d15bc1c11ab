"""Symmetric matrices over the levels of several grouping factors, and their factorisation by block elimination.

The first factor's levels are eliminated one small block at a time. What is left falls into connected parts, such as
the schools of a nested design, which are packed into bins of one size and factored densely.

A matrix is a dict: `(f, g)`, with f ≤ g, holds the blocks of the pairs of levels that share a row, with axes
(width of f, width of g, batch, pair). A vector is a list with axes (width, column, batch, level) for each factor.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import lapack

from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.stacks import Sums, inverse_root, plus_identity, product, transposed

type Blocks = dict[tuple[int, int], Array]
type Vector = list[Array]

LARGEST_PART = 8000
# Up to this many effects beyond the first factor, it does not pay to look for parts.
ONE_BIN = 100
# How many multiplications BLAS does in the time of one in a sparse product.
DENSE_ADVANTAGE = 100


@dataclass(frozen=True)
class Cells:
    """The pairs of two factors' levels that occur. It sums rows into them, and them into either factor's levels."""

    rows: Sums
    left: Sums
    right: Sums


class Pattern:
    """`codes` give each row's level of each factor. A factor has `counts` levels, with `widths` effects in each."""

    def __init__(self, codes: Sequence[Array], counts: Sequence[int], widths: Sequence[int]) -> None:
        self.levels = [Sums(*each) for each in zip(codes, counts, strict=True)]
        self.counts, self.widths = counts, widths
        self.columns = [slice(end - width, end) for end, width in zip(np.cumsum(widths).tolist(), widths, strict=True)]
        self.cells: dict[tuple[int, int], Cells] = {}
        for f, g in combinations(range(len(codes)), 2):
            cell, pairs = pd.factorize(codes[f] * counts[g] + codes[g])
            left, right = np.divmod(pairs, counts[g])
            self.cells[f, g] = Cells(Sums(cell, len(pairs)), Sums(left, counts[f]), Sums(right, counts[g]))
        self.rows = {(f, f): sums for f, sums in enumerate(self.levels)} | {k: c.rows for k, c in self.cells.items()}
        self.rest = _Rest(self) if self.cells else None
        self.cost = sum(widths[f] * widths[g] * sums.count for (f, g), sums in self.rows.items())
        self.cost += self.rest.cost if self.rest else 0

    def blocks(self, rowwise: Callable[[slice, slice], Array]) -> Blocks:
        """The sum of a matrix for each row, which `rowwise` gives for any two factors' columns."""
        return {(f, g): sums(rowwise(self.columns[f], self.columns[g])) for (f, g), sums in self.rows.items()}

    def gathered(self, rowwise: Array) -> Vector:
        return [sums(rowwise[own]) for sums, own in zip(self.levels, self.columns, strict=True)]

    def at_rows(self, vector: Vector) -> Array:
        return np.concatenate([np.take(part, sums.codes, -1) for part, sums in zip(vector, self.levels, strict=True)])

    def blocks_at_rows(self, blocks: Blocks) -> Array:
        """For each row, the matrix among the effects that it has."""
        width = sum(self.widths)
        rowwise = np.empty((width, width, blocks[0, 0].shape[2], len(self.levels[0].codes)))
        for (f, g), block in blocks.items():
            rowwise[self.columns[f], self.columns[g]] = taken = np.take(block, self.rows[f, g].codes, -1)
            rowwise[self.columns[g], self.columns[f]] = transposed(taken)
        return rowwise

    def forwards(self, pair: tuple[int, int], block: Array, part: Array) -> Array:
        """The blocks of a pair of factors times the second's part of a vector."""
        cells = self.cells[pair]
        return cells.left(product(block, np.take(part, cells.right.codes, -1)))

    def backwards(self, pair: tuple[int, int], block: Array, part: Array) -> Array:
        cells = self.cells[pair]
        return cells.right(product(transposed(block), np.take(part, cells.left.codes, -1)))

    def multiplied(self, blocks: Blocks, vector: Vector) -> Vector:
        result = [product(blocks[f, f], part) for f, part in enumerate(vector)]
        for f, g in self.cells:
            result[f] += self.forwards((f, g), blocks[f, g], vector[g])
            result[g] += self.backwards((f, g), blocks[f, g], vector[f])
        return result


class _Rest:
    """Where the effects beyond the first factor lie among `bins` dense matrices of one `side`."""

    def __init__(self, pattern: Pattern) -> None:
        widths, counts = pattern.widths, pattern.counts
        starts = np.split(self._pack(pattern), np.cumsum(counts[1:-1]))
        self.slots = {f: start + np.arange(widths[f])[:, None] for f, start in enumerate(starts, 1)}
        self.places, rows, slots = {}, [], []
        for f, g in pattern.rows:
            cells = pattern.cells.get((f, g))
            left, right = (cells.left.codes, cells.right.codes) if cells else (np.arange(counts[f]),) * 2
            if f:
                first, second = self.slots[f][:, None, left], self.slots[g][None, :, right]
                self.places[f, g] = (first * self.side + second % self.side, second * self.side + first % self.side)
            elif g:
                own = left * widths[0] + np.arange(widths[0])[:, None, None]
                rows.append(np.broadcast_to(own, (widths[0], widths[g], len(left))).ravel())
                slots.append(np.broadcast_to(self.slots[g][:, right], (widths[0], widths[g], len(left))).ravel())
        # The entries that join the first factor to the rest.
        self._rows, self._slots, self._height = np.concatenate(rows), np.concatenate(slots), widths[0] * counts[0]
        products = float(np.sum(np.bincount(self._rows) ** 2.0))
        dense = self._height * self.side**2 / DENSE_ADVANTAGE
        self._is_dense = self.bins == 1 and dense < products + 20_000 and self._height * self.side < 50_000_000
        self.cost = self.bins * self.side**2 + self._height * self.side * self._is_dense

    def _pack(self, pattern: Pattern) -> Array:
        """The first slot of each level."""
        from scipy.sparse.csgraph import connected_components

        sizes = np.repeat(pattern.widths[1:], pattern.counts[1:])
        self.bins, self.side = 1, int(sizes.sum())
        if self.side <= ONE_BIN:
            return np.cumsum(sizes) - sizes
        offsets = np.cumsum([0, *pattern.counts])
        ends = [(c.left.codes, c.right.codes + offsets[g]) for (f, g), c in pattern.cells.items() if f == 0]
        edges = tuple(np.hstack(ends))
        graph = sparse.coo_array((np.ones(len(edges[0]), dtype=bool), edges), (offsets[-1],) * 2)
        parts = connected_components(graph, directed=False)[1][offsets[1] :]
        totals = np.bincount(parts, sizes).astype(int)
        if totals.max() > LARGEST_PART:
            raise ModelError(
                f"Beside the largest grouping factor, {totals.max():,} effects are crossed with one another, and the "
                f"limit is {LARGEST_PART:,}. Merge rare levels, or drop a term."
            )
        if self.side <= 1.2 * totals.max():
            return np.cumsum(sizes) - sizes
        self.side, begins, filled = int(totals.max()), [], 0
        for size in totals.tolist():
            filled += -filled % self.side if size > -filled % self.side else 0
            begins.append(filled)
            filled += size
        self.bins, order = -(-filled // self.side), np.argsort(parts, kind="stable")
        starts = np.empty(len(sizes), dtype=int)
        starts[order] = np.cumsum(sizes[order]) - sizes[order]
        return starts + (begins - (np.cumsum(totals) - totals))[parts]

    @cached_property
    def _orders(self) -> list[sparse.csr_array]:
        """The joining entries' numbers: by row and slot, by row and place in the bin, and by slot and row."""
        numbers, slots = np.arange(len(self._rows)), self.bins * self.side
        return [
            sparse.csr_array((numbers, (self._rows, self._slots)), (self._height, slots)),
            sparse.csr_array((numbers, (self._rows, self._slots % self.side)), (self._height, self.side)),
            sparse.csr_array((numbers, (self._slots, self._rows)), (slots, self._height)),
        ]

    def _sparse(self, way: int, entries: Array) -> sparse.csr_array:
        order = self._orders[way]
        return sparse.csr_array((entries[order.data], order.indices, order.indptr), order.shape)

    def _dense(self, entries: Array) -> Array:
        matrices = np.zeros((len(entries), self._height, self.side))
        matrices[:, self._rows, self._slots] = entries
        return matrices

    def gram(self, entries: Array) -> Array:
        """EᵀE, for the matrices E that have these joining entries."""
        if self._is_dense:
            matrices = self._dense(entries)
            return matrices.mT @ matrices
        return np.array([(self._sparse(2, own) @ self._sparse(1, own)).toarray() for own in entries])

    def times(self, entries: Array, matrices: Array) -> Array:
        """E times the binned matrices, at the joining entries alone."""
        if self._is_dense:
            return (self._dense(entries) @ matrices[:, 0])[:, self._rows, self._slots]
        result, order = np.empty(entries.shape), self._orders[0]
        for own, matrix, out in zip(entries, matrices, result, strict=True):
            whole = self._sparse(0, own)
            for rows in spans(self._height, 1_000_000 // self.side):
                numbers = order.data[order.indptr[rows.start] : order.indptr[min(rows.stop, self._height)]]
                products = whole[rows] @ matrix.reshape(-1, self.side)
                out[numbers] = products[self._rows[numbers] - rows.start, self._slots[numbers] % self.side]
        return result


def _dense_roots(matrices: Array) -> Array:
    """The inverse of each lower Cholesky factor, or NaN. The matrices are overwritten."""
    flat = matrices.reshape(-1, *matrices.shape[-2:])
    if len(flat) > 50 and flat.shape[-1] <= 6:
        return np.moveaxis(inverse_root(np.moveaxis(flat, 0, -1).copy())[0], -1, 0).reshape(matrices.shape)
    for matrix in flat:
        upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True)
        matrix[:] = np.nan if failed else lapack.dtrtri(upper, overwrite_c=True)[0].T
    return flat.reshape(matrices.shape)


def _squared(roots: Array) -> Array:
    """RᵀR for each lower triangle R."""
    if roots.shape[-1] < 200:
        return roots.mT @ roots
    squares = np.empty(roots.shape)
    for index in np.ndindex(roots.shape[:-2]):
        half = lapack.dlauum(roots[index].T)[0]
        np.add(half, half.T, out=squares[index])
        np.fill_diagonal(squares[index], half.diagonal())
    return squares


class Factorisation:
    """Of the identity plus `blocks`. `logs` sum over their last axis to the log determinant, or to NaN."""

    def __init__(self, pattern: Pattern, blocks: Blocks) -> None:
        self.pattern = pattern
        self.root, self.logs = inverse_root(plus_identity(blocks[0, 0]))
        self._joins = {
            pair: product(np.take(self.root, cells.left.codes, -1), blocks[pair])
            for pair, cells in pattern.cells.items()
            if pair[0] == 0
        }
        if (rest := pattern.rest) is None:
            return
        batch = len(self.logs)
        self._entries = np.hstack([np.moveaxis(join, 2, 0).reshape(batch, -1) for join in self._joins.values()])
        schur: Array = rest.gram(self._entries).reshape(batch, -1)
        schur *= -1
        for (f, g), places in rest.places.items():
            for place in places[: 1 + (f != g)]:
                schur[:, place] += np.moveaxis(blocks[f, g], 2, 0)
        schur = schur.reshape(batch, rest.bins, -1)
        schur[..., :: rest.side + 1] += 1.0
        self._roots = _dense_roots(schur.reshape(batch, rest.bins, rest.side, rest.side))
        rest_logs = -2 * np.log(self._roots.diagonal(axis1=-2, axis2=-1)).sum(axis=(1, 2))
        self.logs = (self.logs.sum(axis=-1) + rest_logs)[:, None]

    def solve(self, vector: Vector, noise: np.random.Generator | None = None) -> Vector:
        """With `noise`, a draw from the normal with that mean, and with this matrix as its precision."""
        pattern, rest, head = self.pattern, self.pattern.rest, product(self.root, vector[0])
        others = []
        if rest is not None:
            columns, batch = head.shape[1:3]
            tail = np.zeros((batch, rest.bins * rest.side, columns))
            for (_, g), join in self._joins.items():
                tail[:, rest.slots[g]] = (vector[g] - pattern.backwards((0, g), join, head)).transpose(2, 0, 3, 1)
            tail = self._roots @ tail.reshape(batch, rest.bins, rest.side, columns)
            tail = self._roots.mT @ (tail if noise is None else tail + noise.normal(size=tail.shape))
            for (_, g), join in self._joins.items():
                others.append(tail.reshape(batch, -1, columns)[:, rest.slots[g]].transpose(1, 3, 0, 2))
                head = head - pattern.forwards((0, g), join, others[-1])
        return [
            product(transposed(self.root), head if noise is None else head + noise.normal(size=head.shape)),
            *others,
        ]

    def inverse(self) -> Blocks:
        """The inverse's blocks, where the matrix has any."""
        pattern, rest, upper = self.pattern, self.pattern.rest, transposed(self.root)
        if rest is None:
            return {(0, 0): product(upper, self.root)}
        dense, batch = _squared(self._roots), len(self.logs)
        blocks = {pair: np.moveaxis(dense.reshape(batch, -1)[:, own[0]], 0, 2) for pair, own in rest.places.items()}
        ends = np.cumsum([join[:, :, 0].size for join in self._joins.values()])[:-1]
        products, inner = np.split(rest.times(self._entries, dense), ends, axis=1), np.zeros(self.root.shape)
        for (pair, join), flat in zip(self._joins.items(), products, strict=True):
            left, solved = pattern.cells[pair].left, np.moveaxis(flat.reshape(batch, *join[:, :, 0].shape), 0, 2)
            blocks[pair] = -product(np.take(upper, left.codes, -1), solved)
            inner += left(product(solved, transposed(join)))
        return blocks | {(0, 0): product(upper, product(plus_identity(inner), self.root))}
