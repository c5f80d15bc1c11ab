"""Limits of many linear contrasts at once, solved for directly (Venzon and Moolgavkar, 1988).

Every limit iterates with the one Hessian from the maximum, so a step costs a gradient, and all limits share
each pass over the data. A limit is accepted only once it lies on the cut-off with its nuisance score at zero.
"""

from collections.abc import Callable

import numpy as np

from bayeskit.likelihood.climbing import Summit
from bayeskit.likelihood.objective import Objective, Slopes
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.newton import Frame

MOST_STEPS = 40
# In standard errors. A limit's error after a step is about the step's squared length times its contraction.
ACCURACY = 1e-9
# The same where each further digit costs a dear evaluation.
CORRECTED_ACCURACY = 5e-7


def direct_limits(objective: Objective, summit: Summit, contrasts: Array, drop: float | Array) -> Array:
    """The points at which each contrast is lowest, and then highest, within its `drop` of the summit, or NaN."""
    normals, drops = np.concatenate([-contrasts, contrasts]), np.tile(np.broadcast_to(drop, len(contrasts)), 2)
    ridges = summit.frame.solver.solve(normals)
    ridges /= np.sqrt(np.sum(ridges * normals, axis=1))[:, None]
    points, stand_in = summit.point + np.sqrt(2 * drops)[:, None] * ridges, objective.stand_in(summit.frame)
    if stand_in is None:
        points = _solved(lambda points, _: objective.slopes(points), summit, ridges, drops, points)
    else:
        points = _corrected(objective, stand_in, summit, ridges, drops, points)
    return points.reshape(2, *contrasts.shape)


def _solved(
    slopes: Callable[[Array, Array], tuple[Array, Array]], summit: Summit, ridges: Array, drops: Array, points: Array
) -> Array:
    """The point at each limit, or NaN. `slopes` takes points and the numbers of the limits that they belong to."""
    solved, active, previous = np.full(points.shape, np.nan), np.arange(len(points)), 2 * drops
    for _ in range(MOST_STEPS):
        values, gradients = slopes(points, active)
        newton = summit.frame.solver.solve(gradients)
        slope, climb = -np.sum(gradients * ridges, axis=1), np.sum(gradients * newton, axis=1)
        along = np.sqrt(np.maximum(2 * (values - summit.value + drops[active]) + climb, 0.0))
        points = points + newton + along[:, None] * ridges
        length = np.maximum(climb - slope**2, 0.0) + (along - slope) ** 2
        done = (length * np.sqrt(np.minimum(length / previous, 1.0)) < ACCURACY) & (length < 1e-5) & (slope > 0)
        solved[active[done]] = points[done]
        going = ~done & (length < 2 * previous) & (length < 20)
        if not going.any():
            break
        active, points, ridges, previous = active[going], points[going], ridges[going], length[going]
    return solved


def _corrected(
    objective: Objective, stand_in: Slopes, summit: Summit, ridges: Array, drops: Array, points: Array
) -> Array:
    """Solve on a cheap stand-in, adding to it for each limit the plane by which it last missed the objective."""
    heights, tilts, pending = np.zeros(len(points)), np.zeros(points.shape), np.arange(len(points))
    errors = np.full(len(points), np.inf)

    def slopes(points: Array, active: Array) -> tuple[Array, Array]:
        (values, gradients), own = stand_in(points), pending[active]
        return values + heights[own] + np.sum(tilts[own] * points, axis=1), gradients + tilts[own]

    for _ in range(MOST_STEPS):
        points[pending] = _solved(slopes, summit, ridges[pending], drops[pending], points[pending])
        pending = pending[(errors[pending] > CORRECTED_ACCURACY) & np.isfinite(points[pending, 0])]
        if not len(pending):
            break
        values, gradients = objective.slopes(points[pending])
        rough_values, rough_gradients = slopes(points[pending], np.arange(len(pending)))
        misses = gradients - rough_gradients
        heights[pending] += values - rough_values - np.sum(misses * points[pending], axis=1)
        tilts[pending] += misses
        # The point now moves by about the miss, and the plane is then off by its square times the miss in curvature.
        squares = np.sum(misses * summit.frame.solver.solve(misses), axis=1)
        errors[pending] = squares * np.sqrt(np.where(np.isinf(errors[pending]), squares / drops[pending], 1.0))
    points[pending] = np.nan
    return points


def direct_values(objective: Objective, frame: Frame, contrasts: Array, goals: Array) -> Array:
    """The maximum of an objective with one mode, with the contrasts at each row of `goals`. NaN where that failed."""
    solver = frame.solver
    ridges = solver.solve(contrasts)
    ridges = np.linalg.solve(ridges @ contrasts.T, ridges)
    found = np.full(len(goals), np.nan)
    for batch in spans(len(goals), min(256, 1_000_000 // objective.size)):
        active, previous = np.arange(len(goals))[batch], np.array(np.inf)
        points = frame.point + (goals[batch] - contrasts @ frame.point) @ ridges
        for _ in range(MOST_STEPS):
            values, gradients = objective.slopes(points)
            steps = solver.solve(gradients)
            steps -= steps @ contrasts.T @ ridges
            gains = np.abs(np.sum(steps * gradients, axis=1)) / 2
            done = gains < 1e-2 * ACCURACY
            found[active[done]] = values[done] + gains[done]
            going = ~done & (gains < 0.8 * previous)
            if not going.any():
                break
            active, points, previous = active[going], (points + steps)[going], gains[going]
    return found
