"""Linear algebra on very many tiny matrices, whose two axes come first so that each step is one long operation."""

from collections.abc import Callable
from functools import cached_property, reduce
from operator import mul, sub
from typing import Any

import numpy as np
from scipy import sparse

from bayeskit.numerics.arrays import Array


def product(left: Array, right: Array) -> Array:
    if len(right) == 1:
        return left[:, 0, None] * right
    return np.einsum("ij...,jk...->ik...", left, right)


def transposed(matrices: Array) -> Array:
    return matrices.swapaxes(0, 1)


def plus_identity(matrices: Array) -> Array:
    return matrices + np.eye(len(matrices)).reshape(*matrices.shape[:2], *[1] * (matrices.ndim - 2))


def inverse_root(matrices: Array, floor: float | None = None) -> tuple[Array, Array]:
    """The inverse of each lower Cholesky factor, and each log determinant: NaN unless positive definite.

    With a `floor`, a pivot below that share of its diagonal entry counts as zero, and gives a row of zeros.
    """
    root, logs = np.zeros(matrices.shape), np.zeros(matrices.shape[2:])
    for j in range(len(matrices)):
        pivot = matrices[j, j]
        root[j, j] = 1.0
        for k in range(j):
            entry = np.sum(root[k, : k + 1] * matrices[j, : k + 1], axis=0) if k else root[0, 0] * matrices[j, 0]
            pivot = pivot - entry**2
            root[j, : k + 1] -= entry * root[k, : k + 1]
        if floor is not None:
            pivot = np.where(pivot > floor * matrices[j, j], pivot, np.inf)
        root[j, : j + 1] /= np.sqrt(pivot)
        logs += np.log(pivot)
    return root, logs


def cholesky_entries(entry: Callable[[int, int], Any], size: int) -> list[list[Any]]:
    """The rows of a lower Cholesky factor, for a matrix whose entries are expressions of any kind."""
    rows: list[list[Any]] = []
    for i in range(size):
        rows.append(row := list[Any]())
        for j in range(i + 1):
            left = reduce(sub, map(mul, row[:j], rows[j][:j]), entry(i, j))
            row.append(left**0.5 if i == j else left / rows[j][j])
    return rows


class Sums:
    """Sums along the last axis, within each of `count` groups."""

    def __init__(self, codes: Array, count: int) -> None:
        self.codes, self.count = codes, count

    @cached_property
    def _matrix(self) -> sparse.csc_array:
        return self.weighted(np.ones(len(self.codes)))

    def weighted(self, weights: Array) -> sparse.csc_array:
        """The matrix that gives weighted sums."""
        return sparse.csc_array((weights, self.codes, np.arange(len(weights) + 1)), (self.count, len(weights)))

    def __call__(self, values: Array) -> Array:
        flat = values.reshape(-1, len(self.codes))
        if len(flat) == 1:
            sums = np.bincount(self.codes, flat[0], self.count)
        elif len(self.codes) > 8000:
            sums = np.array([self._matrix @ row for row in flat])
        else:
            sums = (self._matrix @ flat.T).T
        return sums.reshape(*values.shape[:-1], self.count)
