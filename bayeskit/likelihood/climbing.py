"""Finding a maximum, free or constrained, that may lie on a wall or at infinity.

An irregular maximum is approached along a path. A weak penalty holds the point finite and inside the domain,
and is then relaxed to nothing. The held point is the `anchor`: unlike the end of the path, where the
likelihood is too flat to steer by, it is a sound place from which to start the next search.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeskit.likelihood.objective import Objective
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import Ascent, Frame, Level, Smooth, maximise, units

PENALTIES = (1e-2, 1e-4, 1e-6, 1e-8, 1e-10)
# A supremum at the end of a curved ridge is approached slowly, and a later search may still gain up to this.
SAME_PLATEAU = 0.01


@dataclass(frozen=True, slots=True)
class Summit:
    """A maximum. If it is not `settled`, `trail` holds the last three points on the path to it.

    `centre` is the point that the penalty pulls towards.
    """

    value: float
    point: Array
    frame: Frame
    anchor: Frame
    centre: Array
    settled: bool
    converged: bool = True
    trail: Array | None = None


def climb(objective: Objective, start: Array, level: Level | None = None, steps: int = 150) -> Summit | None:
    """Plain Newton steps. None if the start is outside the domain."""
    if objective.has_kinks:
        ascent = maximise(
            partial(objective.local, barrier=PENALTIES[0]), start, objective.logarithmic, level, 1e-6, steps
        )
        if ascent is None:
            return None
        value = float(objective.values(ascent.point[None])[0])
        return Summit(value, ascent.point, ascent.frame, ascent.frame, start, False, ascent.converged)
    # Against a wall these steps only creep, so they are given up early.
    ascent = maximise(
        objective.local,
        start,
        objective.logarithmic,
        level,
        steps=20 if objective.has_walls else steps,
        has_mirrors=objective.has_mirrors,
        enough=objective.enough_gain,
    )
    if ascent is None:
        return None
    settled = ascent.settled and (objective.unimodal or _is_isolated(objective, ascent.frame))
    return Summit(ascent.value, ascent.point, ascent.frame, ascent.frame, ascent.point, settled, ascent.converged)


def _is_isolated(objective: Objective, frame: Frame) -> bool:
    """A level ridge that curves, or on which a term has all but vanished, can pass for a very wide maximum."""
    variances = np.sum(frame.solver.root**2, axis=1)
    inflation = variances * frame.information.dense.diagonal()
    return bool(inflation.max(initial=0.0) < 1e6 and (variances / objective.reach(frame.point) ** 2 < 1e3).all())


def approach(
    objective: Objective, start: Array, level: Level | None = None, home: Summit | None = None
) -> Summit | None:
    """Follow the path from `start`, with the penalty centred there or where it was for `home`."""
    centre = start if home is None else home.centre
    unit = units(objective.local(start, PENALTIES[0]) if home is None else home.anchor.local, objective.logarithmic)
    restraint = objective.restraint(centre, unit)
    # The middle of the path is needed only to keep clear of walls, or to see where the estimates are heading.
    penalties = PENALTIES if objective.has_walls or level is None else (PENALTIES[0], 0.0)
    path: list[Ascent] = []
    for penalty in penalties:
        point, tolerance = (
            path[-1].frame.point if path else start,
            max(1e-5 * penalty, 1e-13) if penalty else 1e-11,
        )
        ascent = maximise(
            _penalised(objective, restraint, penalty),
            point,
            objective.logarithmic,
            level,
            tolerance,
            steps=200 if level is None else 100 if penalty else objective.patience,
            has_mirrors=objective.has_mirrors,
        )
        if ascent is None:
            return None
        path.append(ascent)
    last = path[-1].frame
    # Beside a stiff wall, the last stages may be too ill conditioned to show where anything is heading.
    sound = max([3, *(count for count, ascent in enumerate(path, 1) if ascent.frame.solver.definite)])
    trail = np.array([ascent.frame.point for ascent in path[:sound][-3:]])
    value = float(objective.values(last.point[None])[0])
    return Summit(value, last.point, last, path[0].frame, centre, False, path[-1].converged, trail)


def _penalised(objective: Objective, restraint: Smooth, penalty: float) -> Smooth:
    if not penalty:
        return objective.local
    return lambda point: objective.local(point, penalty).plus(restraint(point), penalty)


def heading(trail: Array, unit: Array | float) -> Array:
    """For quantities along a trail: ±1 where one runs off to infinity, and 0 where it converges.

    Each penalty is a hundredth of the one before, so a converging quantity moves at most a tenth as far.
    """
    earlier, later = trail[1] - trail[0], trail[2] - trail[1]
    running = (np.abs(later) > 0.3 * np.abs(earlier)) & (np.abs(later) > 1e-3 * unit) & (earlier * later > 0)
    return np.where(np.isinf(trail[2]), np.sign(trail[2]), np.sign(later) * running)
