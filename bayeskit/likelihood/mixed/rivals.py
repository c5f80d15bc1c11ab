"""Looking for other modes of a mixed model's likelihood, from other covariances."""

from typing import TYPE_CHECKING

import numpy as np

from bayeskit.likelihood.mixed.charts import FLOOR, Part
from bayeskit.likelihood.mixed.engines import Engine
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import Level, maximise

if TYPE_CHECKING:
    from bayeskit.likelihood.mixed.objective import MixedObjective

# From this many groups for each of its components, an effect is not expected to add a mode.
MANY_GROUPS = 50
# Below this many, a wide covariance of rank one, at some angle, may fit a group or two exactly.
VERY_FEW_GROUPS, ANGLES = 7, np.pi * (np.arange(6) + 0.5) / 6
# The gain at which a search for another mode stops.
ROUGH_GAIN = 1e-4


def varied(objective: "MixedObjective", point: Array, parts: list[Part]) -> Array:
    """The point with other covariances for each of these effects in turn."""
    found = []
    if parts:
        free, factor = objective.free(point), np.nan_to_num(objective.split(point[None])[1][0])
        for part in (part for part in parts if part.folded):
            own = part.spread.columns
            for block in _other_factors(objective.engine, part, factor[own, own]):
                moved = factor.copy()
                moved[own, own] = block
                found.append(objective.placed(free, moved))
    return np.reshape(found, (len(found), objective.size))


def _other_factors(engine: Engine, part: Part, factor: Array) -> list[Array]:
    own, groups, identity = part.spread.columns, len(part.spread.effect.groups.levels), np.eye(len(factor))
    least = FLOOR * engine.resolution[own.start]
    if groups >= MANY_GROUPS * len(factor) or engine.is_costly:
        # All that can go wrong then is to have stayed on a singular covariance that has become a saddle.
        axes, lengths, _ = np.linalg.svd(factor)
        return [axes * np.maximum(lengths, least)] * bool(lengths.min() < least)
    size = np.linalg.norm(factor) + engine.resolution[own.start]
    others = [0 * identity, 3 * size * identity]
    if len(factor) > 1:
        # Each of the declared components gone.
        others += [size * (identity - np.outer(row, row) / (row @ row)) for row in engine.whitener[own, own]]
    if len(factor) == 2 and groups < VERY_FEW_GROUPS:
        others += [4 * size * np.outer([np.cos(angle), np.sin(angle)], [1, 0]) for angle in ANGLES]
    return [other + least * identity for other in others]


def climbed_elsewhere(
    objective: "MixedObjective", point: Array, starts: Array, level: Level | None, drop: float
) -> Array:
    """Where rough climbs from the starts end: if higher than this maximum, or at another within `drop` of it."""
    found, rough = [], objective.rough
    value = rough.values(point[None])[0] if len(starts) else np.nan
    for start in map(level.project, starts) if level else starts:
        if start is None:
            continue
        ascent = maximise(rough.local, start, rough.logarithmic, level, steps=25, has_mirrors=True, enough=ROUGH_GAIN)
        if ascent is not None:
            lead = ascent.frame.local.value + ascent.frame.gain - value
            is_another = lead < -10 * ROUGH_GAIN or not objective.is_mirror(ascent.frame, point)
            if lead > ROUGH_GAIN / 10 or (drop and lead > -drop and is_another):
                found.append(ascent.frame.point)
    return np.reshape(found, (len(found), objective.size))
