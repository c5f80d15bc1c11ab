"""Linear programmes over the cone {d : G d ≥ 0}, which find separation."""

import numpy as np
from scipy import sparse

from bayeskit.errors import ConvergenceError
from bayeskit.numerics.arrays import Array

# With rows and directions of about unit length, a product above this is not rounding error.
POSITIVE = 1e-8


def strict_rows(cone: sparse.csr_array) -> Array:
    """Mark the rows that some direction in the cone makes strictly positive."""
    strict = np.zeros(cone.shape[0], dtype=bool)
    while not strict.all():
        # A long enough step along a direction already found pays for any loss on its rows.
        remaining = cone[~strict]
        gained = remaining @ furthest(remaining, remaining.sum(axis=0)) > POSITIVE
        if not gained.any():
            break
        strict[np.flatnonzero(~strict)[gained]] = True
    return strict


def can_increase(cone: sparse.csr_array, objective: Array) -> bool:
    """Whether some direction in the cone has a positive product with `objective`."""
    objective = objective / np.abs(objective).max()
    return bool(objective @ furthest(cone, objective) > POSITIVE)


def furthest(cone: sparse.csr_array, objective: Array) -> Array:
    """The direction in the cone and the unit box that goes furthest along `objective`.

    Few rows bind, so rows are added to the programme only as they are violated.
    """
    from scipy.optimize import linprog

    batch = max(200, 2 * cone.shape[1])
    direction, active = np.sign(objective), np.zeros(cone.shape[0], dtype=bool)
    while True:
        slack = np.where(active, 0.0, cone @ direction)
        violated = np.flatnonzero(slack < -POSITIVE / 100)
        if not len(violated):
            return direction
        active[violated[np.argsort(slack[violated])[:batch]]] = True
        solution = linprog(
            -objective,
            A_ub=-cone[active],
            b_ub=np.zeros(active.sum()),
            bounds=(-1, 1),
            options={"primal_feasibility_tolerance": 1e-10},
        )
        if not solution.success:
            raise ConvergenceError(f"The linear programme that looks for separation failed: {solution.message}")
        direction = solution.x
