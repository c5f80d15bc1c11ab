"""When a profile's limits may be solved for directly, and the check that then stands in for walking its ridge."""

from dataclasses import dataclass

import numpy as np

from bayeskit.likelihood.climbing import Summit, climb, heading
from bayeskit.likelihood.direct import direct_limits
from bayeskit.likelihood.objective import Objective
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Level, Local

# The logarithms or logits at which a dispersion is tried.
RUNGS = np.arange(-6.0, 19.0, 1.5)
RESTARTS = np.array([-2.5, 4.0])


@dataclass(frozen=True, eq=False)
class Shortcut:
    """`summit` is a smooth maximum, perhaps with the layout's entry at `held` kept at an end of its range.

    A limit stands only if the likelihood falls away steadily from it along each of the `checked` entries.
    """

    objective: Objective
    summit: Summit
    held: int | None
    checked: list[int]

    def serves(self, contrast: Array) -> bool:
        """Whether a contrast of the objective's points is free of the held entry."""
        if self.held is None:
            return True
        axis = _axis(self.objective, self.held)
        return bool(abs(contrast @ axis) <= 1e-9 * np.linalg.norm(contrast) * np.linalg.norm(axis))

    def limits(self, contrasts: Array, drop: float | Array) -> Array:
        """The lowest and highest value of each contrast within its `drop` of the summit. NaN where that failed."""
        points = direct_limits(self.objective, self.summit, contrasts, drop)
        for position in self.checked:
            entries, axis = self.objective.free(points)[..., position, None], _axis(self.objective, position)
            steps = np.sort(np.concatenate([RUNGS - entries, 0 * entries], axis=-1), axis=-1)
            tried = (points[..., None, :] + steps[..., None] * axis).reshape(-1, len(axis))
            values = np.concatenate([self.objective.values(tried[batch]) for batch in spans(len(tried), 64)])
            towards = np.diff(values.reshape(steps.shape)) * np.where(steps[..., 1:] <= 0, 1, -1)
            points[(towards < -1e-8 - 1e-13 * abs(self.summit.value)).any(axis=-1)] = np.nan
            if self.objective.has_few_rows:
                for point, contrast in zip(points.reshape(-1, len(axis)), np.tile(contrasts, (2, 1)), strict=True):
                    point += np.nan if self._has_higher_ridge(point, contrast, position) else 0.0
        if self.objective.has_rivals:
            values = self.summit.value - np.broadcast_to(drop, len(contrasts))
            for side, index in np.argwhere(np.isfinite(points).all(axis=-1)):
                point, contrast = points[side, index], contrasts[index]
                rivals = self.objective.rivals(point, values[index], plane(self.objective, contrast, point))
                if self._is_outdone(point, contrast, rivals, 30):
                    point += np.nan
        return np.sum(points * contrasts, axis=-1).T

    def _is_outdone(self, point: Array, contrast: Array, starts: Array, steps: int) -> bool:
        if not len(starts):
            return False
        level, value = plane(self.objective, contrast, point), self.objective.values(point[None])[0]
        return any(
            (found := climb(self.objective, start, level, steps)) and found.value > value + 1e-6 for start in starts
        )

    def _has_higher_ridge(self, point: Array, contrast: Array, position: int) -> bool:
        """With few rows, quite another dispersion may do better once the coefficients have moved to suit it."""
        axis = _axis(self.objective, position)
        if np.isnan(point).any() or abs(contrast @ axis) > 1e-9 * np.linalg.norm(contrast) * np.linalg.norm(axis):
            return False
        starts = point + np.outer(RESTARTS - self.objective.free(point)[position], axis)
        return self._is_outdone(point, contrast, starts, 15)


def plane(objective: Objective, normal: Array, through: Array) -> Level:
    def height(point: Array) -> float:
        return float(point @ normal)

    flat = Arrow.zeros(objective.levels, objective.size - objective.levels)
    return Level(
        lambda point: Local(height(point), normal, flat), height, height(through), 1e-9 * float(np.linalg.norm(normal))
    )


def _axis(objective: Objective, position: int) -> Array:
    return objective.standard(1.0 * (np.arange(objective.coordinates.total) == position))


def shortcut(objective: Objective, summits: list[Summit]) -> Shortcut | None:
    """For a likelihood with no separation."""
    summit, *others = summits
    if others or objective.hides_modes:
        return None
    if summit.settled:
        return Shortcut(objective, summit, None, objective.dispersions if objective.has_few_rows else [])
    if summit.trail is None or objective.has_walls or not objective.dispersions:
        return None
    # A negative binomial at its Poisson limit, say: every other parameter has an ordinary maximum there.
    running = np.flatnonzero(heading(objective.free(summit.trail), 1.0)).tolist()
    if len(running) != 1 or running[0] not in objective.dispersions:
        return None
    normal = objective.contrasts(1.0 * (np.arange(objective.coordinates.total) == running[0]))
    held = climb(objective, summit.point, plane(objective, normal, summit.point))
    return Shortcut(objective, held, running[0], running) if held and held.settled else None
