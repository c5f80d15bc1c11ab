"""Newton's method on many small problems at once, each with one maximum: free, or on a level set."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import LONGEST_LOG_STEP

MOST_STEPS = 80
# The gain that ends a search, and the one that does while convergence is quadratic.
DONE, NEARLY_DONE = 1e-11, 2e-6

type Locals = tuple[Array, Array, Array]
"""Values, gradients and minus the Hessians, with a first axis for the problems."""


@dataclass(frozen=True)
class Levels:
    """The constraint `function(points) = height`."""

    function: Callable[[Array], Locals]
    height: float
    is_linear: bool

    def restored(self, points: Array) -> Array:
        """Slide each point along its normal onto the level set. NaN where that fails."""
        points, pending = points.copy(), np.arange(len(points))
        for _ in range(30):
            values, normals, _ = self.function(points[pending])
            misses = values - self.height
            moves = normals * (misses / np.sum(normals**2, axis=1))[:, None]
            if not self.is_linear:
                moves /= np.maximum(np.abs(moves).max(axis=1, keepdims=True) / LONGEST_LOG_STEP, 1.0)
            points[pending] -= moves
            pending = pending[np.abs(misses) > 1e-8 * (1 + abs(self.height))]
            if self.is_linear or not len(pending):
                return points
        points[pending] = np.nan
        return points


def _solved(matrices: Array, gradients: Array, normals: Array | None) -> Array:
    count, size = gradients.shape
    bordered, right = np.zeros((count, size + 1, size + 1)), np.zeros((count, size + 1, 1))
    bordered[:, :size, :size], right[:, :size, 0] = matrices, gradients
    # Far along a separation the information all but vanishes.
    diagonal = bordered.reshape(count, -1)[:, :: size + 2]
    diagonal += 1e-13 * np.abs(diagonal) + 1e-200
    if normals is not None:
        bordered[:, size, :size] = bordered[:, :size, size] = normals
    try:
        return np.linalg.solve(bordered, right)[:, :size, 0]
    except np.linalg.LinAlgError:
        return np.full(gradients.shape, np.nan)


def _steps(points: Array, gradients: Array, informations: Array, levels: Levels | None) -> tuple[Array, Array, Array]:
    """Each step, twice its gain, and whether it is Newton's own."""
    normals = None
    if levels:
        _, normals, bends = levels.function(points)
        if not levels.is_linear:
            multipliers = np.sum(gradients * normals, axis=1) / np.sum(normals**2, axis=1)
            informations = informations - multipliers[:, None, None] * bends
    steps = _solved(informations, gradients, normals)
    is_newton = ~(np.vecdot(steps, gradients) < -DONE)
    if not is_newton.all():
        others = np.flatnonzero(~is_newton)
        values, vectors = np.linalg.eigh(np.nan_to_num(informations[others]))
        definite = vectors * np.abs(values)[:, None] @ vectors.mT
        steps[others] = _solved(definite, gradients[others], None if normals is None else normals[others])
    return steps, np.vecdot(steps, gradients), is_newton


def many_maxima(
    function: Callable[[Array, Array], Locals],
    starts: Array,
    logarithmic: Array,
    levels: Levels | None = None,
    most: int = MOST_STEPS,
) -> Locals:
    """The suprema, their points and the information there. A search that fails gives NaN.

    `function` takes points, and the numbers of the problems that they belong to.
    """
    points, active = levels.restored(starts) if levels else starts.copy(), np.arange(len(starts))
    values, gradients, informations = function(points, active)
    found = np.full(len(starts), np.nan), np.full(starts.shape, np.nan), np.full(informations.shape, np.nan)
    shares, previous = np.ones(len(starts)), np.zeros(len(starts))
    for _ in range(most):
        steps, rises, is_newton = _steps(points, gradients, informations, levels)
        done = is_newton & (rises < 2 * np.where(rises < 1e-2 * previous, NEARLY_DONE, DONE)) & np.isfinite(values)
        if done.any():
            for whole, part in zip(found, (values + rises / 2, points + steps, informations), strict=True):
                whole[active[done]] = part[done]
        going, previous = ~done & np.isfinite(values + rises) & (shares > 1e-8), rises
        if not going.any():
            break
        if not going.all():
            state: tuple[Array, ...] = (active, points, values, gradients, informations, shares, steps, rises)
            active, points, values, gradients, informations, shares, steps, previous = (each[going] for each in state)
        lengths = np.abs(steps * (logarithmic / LONGEST_LOG_STEP)).max(axis=1, initial=1.0)
        trials = points + steps * (shares / lengths)[:, None]
        trials = levels.restored(trials) if levels and not levels.is_linear else trials
        tried = function(trials, active)
        is_better = (tried[0] >= values - 1e-13 * np.abs(values)) & np.isfinite(np.einsum("ijk->i", tried[2]))
        if not is_better.all():
            for new, old in zip((trials, *tried), (points, values, gradients, informations), strict=True):
                new[~is_better] = old[~is_better]
        points, (values, gradients, informations) = trials, tried
        shares = np.where(is_better, np.minimum(4 * shares, 1.0), shares / 4)
    return found
