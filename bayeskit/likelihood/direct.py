"""Limits of many linear contrasts at once, solved for directly (Venzon and Moolgavkar, 1988).

Every limit iterates with the one Hessian from the maximum, so a step costs a gradient, and all limits share
each pass over the data. A limit is accepted only once it lies on the cut-off with its nuisance score at zero.
"""

import numpy as np

from bayeskit.likelihood.climbing import Summit
from bayeskit.likelihood.objective import Objective
from bayeskit.numerics.arrays import Array, spans

MOST_STEPS = 40
# In standard errors. A limit's error after a step is about the step's squared length times its contraction.
ACCURACY = 1e-9


def direct_limits(objective: Objective, summit: Summit, contrasts: Array, drop: float | Array) -> Array:
    """The lowest and highest value of each contrast within its `drop` of the summit. NaN where that failed."""
    solver = summit.frame.solver
    normals = np.concatenate([-contrasts, contrasts])
    ridges = solver.solve(normals)
    ridges /= np.sqrt(np.sum(ridges * normals, axis=1))[:, None]
    drops = np.tile(np.broadcast_to(drop, len(contrasts)), 2)
    points = summit.point + np.sqrt(2 * drops)[:, None] * ridges
    limits, active = np.full(len(normals), np.nan), np.arange(len(normals))
    previous = 2 * drops
    for _ in range(MOST_STEPS):
        values, gradients = objective.slopes(points)
        newton = solver.solve(gradients)
        slope, climb = -np.sum(gradients * ridges, axis=1), np.sum(gradients * newton, axis=1)
        along = np.sqrt(np.maximum(2 * (values - summit.value + drops[active]) + climb, 0.0))
        points = points + newton + along[:, None] * ridges
        length = np.maximum(climb - slope**2, 0.0) + (along - slope) ** 2
        done = (length * np.sqrt(np.minimum(length / previous, 1.0)) < ACCURACY) & (length < 1e-5) & (slope > 0)
        limits[active[done]] = np.sum(points[done] * normals[active[done]], axis=1)
        going = ~done & (length < 2 * previous) & (length < 20)
        if not going.any():
            break
        active, points, ridges, previous = active[going], points[going], ridges[going], length[going]
    return np.column_stack([-limits[: len(contrasts)], limits[len(contrasts) :]])


def direct_drops(objective: Objective, summit: Summit, contrasts: Array, changes: Array) -> Array:
    """The profile, relative to the summit, with the contrasts moved by each row of `changes`. NaN where that failed."""
    solver = summit.frame.solver
    ridges = solver.solve(contrasts)
    ridges = np.linalg.solve(ridges @ contrasts.T, ridges)
    drops = np.full(len(changes), np.nan)
    for batch in spans(len(changes), min(256, 1_000_000 // objective.size)):
        active, previous = np.arange(len(changes))[batch], np.array(np.inf)
        points = summit.point + changes[batch] @ ridges
        for _ in range(MOST_STEPS):
            values, gradients = objective.slopes(points)
            steps = solver.solve(gradients)
            steps -= steps @ contrasts.T @ ridges
            gains = np.abs(np.sum(steps * gradients, axis=1)) / 2
            done = gains < 1e-2 * ACCURACY
            drops[active[done]] = np.minimum(values[done] + gains[done] - summit.value, 0.0)
            going = ~done & (gains < 0.8 * previous)
            if not going.any():
                break
            active, points, previous = active[going], (points + steps)[going], gains[going]
    return drops
