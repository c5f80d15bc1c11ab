"""Finding a maximum, free or constrained, that may lie on a wall or at infinity.

An irregular maximum is approached along a path. A weak penalty holds the point finite and inside the domain,
and is then relaxed to nothing. The held point is the `anchor`: unlike the end of the path, where the
likelihood is too flat to steer by, it is a sound place from which to start the next search.
"""

from dataclasses import dataclass

import numpy as np

from bayeskit.likelihood.objective import Objective
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import Ascent, Frame, Level, Local, Smooth, maximise, units

LARGEST_LOG_VARIANCE = 1e3
PENALTIES = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)


@dataclass(frozen=True, slots=True)
class Summit:
    """A maximum. If it is not `settled`, `trail` holds the last three points on the path to it."""

    value: float
    point: Array
    frame: Frame
    anchor: Frame
    settled: bool
    converged: bool = True
    trail: Array | None = None


def climb(objective: Objective, start: Array, level: Level | None = None, steps: int = 150) -> Summit | None:
    """Plain Newton steps. None if the start is outside the domain."""
    # Against a wall these steps only creep, so they are given up early.
    ascent = maximise(
        objective.local, start, objective.logarithmic, level, steps=20 if objective.has_walls else steps
    )
    if ascent is None:
        return None
    variances = np.sum(ascent.frame.solver.root**2, axis=1)[objective.logarithmic[objective.levels :]]
    # Where a curve has all but vanished, a ridge is level to rounding error and only looks like a maximum.
    is_isolated = objective.unimodal or variances.max(initial=0.0) < LARGEST_LOG_VARIANCE
    return Summit(
        ascent.value,
        ascent.point,
        ascent.frame,
        ascent.frame,
        ascent.settled and is_isolated,
        ascent.converged,
    )


def approach(
    objective: Objective, start: Array, level: Level | None = None, centre: Frame | None = None
) -> Summit | None:
    """Follow the path from `start`, with the penalty centred there or on another search's anchor."""
    origin = start if centre is None else centre.point
    unit = units(
        objective.local(start, PENALTIES[0]) if centre is None else centre.local, objective.logarithmic
    )
    # The middle of the path is needed only to keep clear of walls, or to see where the estimates are heading.
    penalties = PENALTIES if objective.has_walls or level is None else (PENALTIES[0], 0.0)
    path: list[Ascent] = []
    for penalty in penalties:
        function = _penalised(objective, origin, unit, penalty)
        point = path[-1].frame.point if path else start
        ascent = maximise(
            function,
            point,
            objective.logarithmic,
            level,
            tolerance=max(1e-4 * penalty, 1e-13) if penalty else 1e-11,
        )
        if ascent is None:
            return None
        path.append(ascent)
    last = path[-1].frame
    # Beside a stiff wall, the last stages may be too ill conditioned to show where anything is heading.
    sound = max([3, *(count for count, ascent in enumerate(path, 1) if ascent.frame.solver.definite)])
    trail = np.array([ascent.frame.point for ascent in path[:sound][-3:]])
    value = float(objective.values(last.point[None])[0])
    return Summit(value, last.point, last, path[0].frame, False, path[-1].converged, trail)


def _penalised(objective: Objective, origin: Array, unit: Array, penalty: float) -> Smooth:
    def function(point: Array) -> Local:
        local = objective.local(point, penalty)
        # The penalty grows only as a logarithm, so that a wrong unit does little harm.
        distance = (point - origin) / unit
        weight = penalty / (1 + distance**2) / unit**2
        return Local(
            local.value - penalty / 2 * float(np.log1p(distance**2).sum()),
            local.gradient - weight * (point - origin),
            local.information.plus_diagonal(weight),
        )

    return function


def heading(trail: Array, unit: Array | float) -> Array:
    """For quantities along a trail: ±1 where one runs off to infinity, and 0 where it converges.

    Each penalty is a hundredth of the one before, so a converging quantity moves at most a tenth as far.
    """
    earlier, later = trail[1] - trail[0], trail[2] - trail[1]
    running = (np.abs(later) > 0.3 * np.abs(earlier)) & (np.abs(later) > 1e-3 * unit) & (earlier * later > 0)
    return np.where(np.isinf(trail[2]), np.sign(trail[2]), np.sign(later) * running)
