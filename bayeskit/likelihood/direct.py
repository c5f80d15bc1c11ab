"""Limits of many linear contrasts at once, solved for directly (Venzon and Moolgavkar, 1988).

Every limit iterates with the one Hessian from the maximum, so a step costs a gradient, and all limits share
each pass over the data. A limit is accepted only once it lies on the cut-off with its nuisance score at zero.
"""

import numpy as np

from bayeskit.likelihood.climbing import Summit
from bayeskit.likelihood.objective import Objective
from bayeskit.numerics.arrays import Array

MOST_STEPS = 40
# In standard errors. A limit's error after a step is about the step's squared length times its contraction.
ACCURACY = 1e-9


def direct_limits(objective: Objective, summit: Summit, contrasts: Array, drop: float) -> Array:
    """The lowest and highest value of each contrast within `drop` of the summit. NaN where that failed."""
    solver = summit.frame.solver
    normals = np.concatenate([-contrasts, contrasts])
    ridges = solver.solve(normals)
    ridges /= np.sqrt(np.sum(ridges * normals, axis=1))[:, None]
    points = summit.point + np.sqrt(2 * drop) * ridges
    limits, active = np.full(len(normals), np.nan), np.arange(len(normals))
    previous = np.full(len(normals), 2 * drop)
    for _ in range(MOST_STEPS):
        values, gradients = objective.slopes(points)
        newton = solver.solve(gradients)
        slope, climb = -np.sum(gradients * ridges, axis=1), np.sum(gradients * newton, axis=1)
        along = np.sqrt(np.maximum(2 * (values - summit.value + drop) + climb, 0.0))
        points = points + newton + along[:, None] * ridges
        length = np.maximum(climb - slope**2, 0.0) + (along - slope) ** 2
        done = (length * np.sqrt(np.minimum(length / previous, 1.0)) < ACCURACY) & (length < 1e-5) & (slope > 0)
        limits[active[done]] = np.sum(points[done] * normals[active[done]], axis=1)
        going = ~done & (length < 2 * previous) & (length < 20)
        if not going.any():
            break
        active, points, ridges, previous = active[going], points[going], ridges[going], length[going]
    return np.column_stack([-limits[: len(contrasts)], limits[len(contrasts) :]])
