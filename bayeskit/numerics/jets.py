"""Functions of several arrays that give any of their first and second partial derivatives on demand.

They are for what symbolic differentiation cannot reach, or would blow up on. `jet(0, 2)` is the mixed
derivative in the first and third arguments, and `jet()` is the value.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import combinations, product
from typing import Any

import numpy as np

from bayeskit.numerics.arrays import Array
from bayeskit.numerics.correlations import correlation_matrices

type Jet = Callable[..., Array]

# Central differences of fourth order, as weights by offset.
SLOPE = {-2: 1 / 12, -1: -2 / 3, 1: 2 / 3, 2: -1 / 12}
BEND = {-2: -1 / 12, -1: 4 / 3, 0: -5 / 2, 1: 4 / 3, 2: -1 / 12}
# As a share of the distance over which a function changes. It balances rounding against truncation.
STEP = 4e-3


class Differenced:
    """Derivatives to about ten digits, given the `scales` over which the function changes in each argument."""

    def __init__(self, function: Callable[..., Array], scales: Callable[..., Sequence[Array]], *arguments: Array):
        self._function, self._arguments = function, arguments
        self._steps = [STEP * scale for scale in scales(*arguments)]
        self._values: dict[frozenset[tuple[int, int]], Array] = {}

    def _at(self, *moves: tuple[int, int]) -> Array:
        key = frozenset(move for move in moves if move[1])
        if key not in self._values:
            arguments = list(self._arguments)
            for axis, offset in key:
                arguments[axis] = arguments[axis] + offset * self._steps[axis]
            self._values[key] = self._function(*arguments)
        return self._values[key]

    def __call__(self, *axes: int) -> Array:
        stencils = {axis: BEND if axes.count(axis) == 2 else SLOPE for axis in axes}
        total: Any = sum(
            np.prod([weight for _, weight in terms])
            * self._at(*((axis, offset) for axis, (offset, _) in zip(stencils, terms, strict=True)))
            for terms in product(*(stencil.items() for stencil in stencils.values()))
        )
        for axis in axes:
            total = total / self._steps[axis]
        return total


class LogSumExp:
    def __init__(self, *arguments: Array) -> None:
        stacked = np.array(np.broadcast_arrays(*arguments), dtype=float)
        largest = stacked.max(axis=0)
        odds = np.exp(stacked - largest)
        total = odds.sum(axis=0)
        self._value, self._shares = largest + np.log(total), odds / total

    def __call__(self, *axes: int) -> Array:
        if len(axes) < 2:
            return self._shares[axes[0]] if axes else self._value
        return self._shares[axes[0]] * ((axes[0] == axes[1]) - self._shares[axes[1]])


class CorrelatedNormals:
    """−½ log det R − ½ zᵀR⁻¹z, from the standardised values z and then the correlations, row by row.

    It is NaN where R is not positive definite.
    """

    def __init__(self, *arguments: Array) -> None:
        self._size = size = round((np.sqrt(1 + 8 * len(arguments)) - 1) / 2)
        self._pairs = list(combinations(range(size), 2))
        self._z = np.stack(np.broadcast_arrays(*arguments[:size]), axis=-1)
        matrices = correlation_matrices(np.nan_to_num(np.stack(np.broadcast_arrays(*arguments[size:]), axis=-1)))
        self._variances, axes = np.linalg.eigh(matrices)
        self._precision = (axes / self._variances[..., None, :]) @ axes.mT

    @cached_property
    def _solved(self) -> Array:
        return np.moveaxis(np.einsum("...ij,...j->...i", self._precision, self._z), -1, 0)

    def __call__(self, *axes: int) -> Array:
        a, size = self._solved, self._size
        p = np.moveaxis(self._precision, (-2, -1), (0, 1))
        match [axis if axis < size else self._pairs[axis - size] for axis in axes]:
            case [int(i)]:
                return -a[i]
            case [(i, j)]:
                return a[i] * a[j] - p[i, j]
            case [int(i), int(j)]:
                return -p[i, j]
            case [int(i), (k, m)]:
                return p[i, k] * a[m] + p[i, m] * a[k]
            case [(i, j), (k, m)]:
                moved = a[i] * (p[j, k] * a[m] + p[j, m] * a[k]) + a[j] * (p[i, k] * a[m] + p[i, m] * a[k])
                return p[i, k] * p[j, m] + p[i, m] * p[j, k] - moved
        return -(np.log(self._variances).sum(axis=-1) + np.sum(np.moveaxis(a, 0, -1) * self._z, axis=-1)) / 2
