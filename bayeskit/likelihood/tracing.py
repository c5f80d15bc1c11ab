"""Following one ridge of a profile, step by step, for the cases that direct solution cannot settle."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayeskit.errors import ConvergenceError
from bayeskit.likelihood.climbing import Summit, approach, climb
from bayeskit.likelihood.objective import Objective
from bayeskit.likelihood.quantities import Height
from bayeskit.numerics.arrays import Array, rounded
from bayeskit.numerics.newton import Level

MOST_STEPS = 500
# In spreads: how close to the edge of the target's range a step may go.
EDGE = 2e-8
# A relative likelihood below exp(-NOTHING) is zero in floating point.
NOTHING = 750.0


class HigherPointError(Exception):
    """A profile rose above the supposed maximum."""

    def __init__(self, point: Array) -> None:
        self.point = point


@dataclass(frozen=True, slots=True)
class Knot:
    """A point on the profile: the relative log-likelihood `drop` (at most zero) at one `height`."""

    height: float
    drop: float
    slope: float
    summit: Summit
    tangent: Array


@dataclass(frozen=True, slots=True)
class Limit:
    """Where a set ends: on the cut-off if `crossed`, and otherwise at infinity or the edge of the range."""

    height: float
    crossed: bool


@dataclass(frozen=True)
class Tracer:
    """`top` is the objective's supremum, `spread` a typical step in height, and `far` a long way in height.

    With `restarts`, the nuisance maximum is also sought from those points, in case it has another mode.
    """

    name: str
    objective: Objective
    height: Height
    top: float
    home: Summit
    height_at_home: float
    spread: float
    far: float
    restarts: Array

    def _level(self, height: float) -> Level:
        distance = abs(height - self.height_at_home)
        return Level(
            self.height.local,
            self.height.value,
            height,
            1e-11 * (self.spread + distance) + 4e-16 * abs(height),
        )

    def knot(self, start: Array, height: float | None = None, plain: bool = True) -> Knot | None:
        """The profile at the height of `start`, climbing from there."""
        level = self._level(self.height.value(start) if height is None else height)
        summit = climb(self.objective, start, level, steps=25) if plain else None
        if summit is None or not summit.settled:
            summit = approach(self.objective, start, level, self.home.anchor)
        if summit is None or not summit.converged or not np.isfinite(summit.value):
            return None
        if summit.value > self.top + 1e-6 + 1e-12 * abs(self.top):
            raise HigherPointError(summit.anchor.point)
        tangent = summit.anchor.tangent()
        slope = float(summit.anchor.local.gradient @ tangent)
        return Knot(level.height, min(summit.value - self.top, 0.0), slope, summit, tangent)

    def _advance(self, knot: Knot, goal: float) -> Knot | None:
        """One step towards `goal`, as long as can safely be taken. None at the edge of the range."""
        anchor, step = knot.summit.anchor, goal - knot.height
        floor = float(self.objective.values(anchor.point[None])[0]) - 10 + 4 * knot.drop
        blocked = np.inf
        while True:
            height = goal if step == goal - knot.height else knot.height + step
            point = self._level(height).restore(anchor.point + step * knot.tangent, anchor.across)
            value = np.nan if point is None else float(self.objective.values(point[None])[0])
            if not np.isfinite(value):
                blocked = abs(step)
            elif (
                point is not None
                and value > floor
                and (reached := self.knot(point, height, knot.summit.settled))
            ):
                return reached
            step /= 2
            if abs(step) < EDGE * self.spread + 1e-15 * abs(knot.height):
                if blocked < 1e-4 * self.spread or abs(knot.height - self.height_at_home) > self.far:
                    return None
                raise self.lost()

    def _walk(self, knot: Knot, goal: float, step: float) -> Iterator[Knot]:
        """Knots towards `goal`, at steps that double, until it or the edge of the range is reached."""
        for _ in range(MOST_STEPS):
            if knot.height == goal:
                return
            nearer = (
                goal
                if abs(goal - knot.height) <= step
                else knot.height + np.copysign(step, goal - knot.height)
            )
            reached = self._advance(knot, float(nearer))
            if reached is None:
                return
            knot, step = reached, max(2 * abs(reached.height - knot.height), min(step, 1e-3 * self.spread))
            yield knot
        raise self.lost()

    def reach(self, knot: Knot, goal: float) -> Knot:
        """The knot at `goal`, or the last one before the edge of the range."""
        step = max(2 * self.spread, abs(knot.height - self.height_at_home))
        *_, last = knot, *self._walk(knot, goal, step)
        return last

    def drops(self, origin: Knot, heights: Array) -> Array:
        """The profile at each height, working outwards from `origin` on either side."""
        drops = np.full(len(heights), -np.inf)
        order = np.argsort(np.abs(heights - origin.height))
        for side in (heights >= origin.height, heights < origin.height):
            knot = origin
            for index in order[side[order]]:
                height = float(heights[index])
                if np.isinf(height):
                    drops[index] = self._asymptote(knot, height)
                    continue
                knot = self._best(self.reach(knot, height))
                if abs(knot.height - height) <= 10 * EDGE * self.spread:
                    drops[index] = knot.drop
                elif abs(knot.height - origin.height) > self.far:
                    drops[index] = self._beyond_reach(origin, knot, height)
        return drops

    def _beyond_reach(self, origin: Knot, knot: Knot, height: float) -> float:
        """The profile where the arithmetic gives out, which is known only if it has levelled off or vanished."""
        if abs(knot.slope * (knot.height - origin.height)) < 1e-6:
            return knot.drop
        if knot.drop < -NOTHING or abs(height - knot.height) <= 1e-9 * abs(height):
            return -np.inf if knot.drop < -NOTHING else knot.drop
        raise self.lost()

    def _asymptote(self, knot: Knot, end: float) -> float:
        history = [knot]
        for reached in self._walk(knot, end, 2 * self.spread):
            history.append(reached)
            if reached.drop < -NOTHING:
                break
            if self._has_levelled(history, 1e-9):
                return reached.drop
        return history[-1].drop if self._has_levelled(history, 1e-4) else -np.inf

    def _has_levelled(self, history: list[Knot], tolerance: float) -> bool:
        """Whether the last doubling of the distance changed the profile by little, and by less than the one before."""
        distances = np.abs([knot.height - history[0].height for knot in history])
        half, quarter = (
            history[np.searchsorted(distances, distances[-1] * share, "right") - 1] for share in (0.5, 0.25)
        )
        last, before = abs(history[-1].drop - half.drop), abs(half.drop - quarter.drop)
        return bool(distances[-1] >= self.far and last <= tolerance and last <= before + 1e-8)

    def _best(self, knot: Knot) -> Knot:
        """The highest of this knot and those found at its height from the restarts."""
        level = self._level(knot.height)
        for start in self.restarts:
            normal = self.height.local(start).gradient
            point = level.restore(start, normal / (normal @ normal))
            other = None if point is None else climb(self.objective, point, level, steps=40)
            if other is not None and point is not None and other.value > knot.summit.value + 1e-7:
                found = self.knot(other.point if other.settled else point, knot.height)
                knot = found if found is not None and found.drop > knot.drop else knot
        return knot

    def inside(self, knot: Knot, peak: float | None, cutoff: float) -> Knot | None:
        """A knot above the cut-off, found by walking towards `peak` or, if that is unknown, uphill."""
        goal = np.copysign(np.inf, knot.slope) if peak is None else peak
        history = [knot]
        if knot.drop > cutoff:
            return knot
        for reached in self._walk(knot, float(goal), self.spread):
            history.append(reached)
            if reached.drop > cutoff:
                return reached
            if peak is None and (
                reached.slope * knot.slope < 0 or self._has_levelled(history, 1e-3 * (cutoff - reached.drop))
            ):
                break
        return None

    def limit(self, knot: Knot, side: float, cutoff: float) -> Limit:
        """The end of the stretch above the cut-off that holds `knot`."""
        for _ in range(20):
            limit, crossing = self._first_limit(knot, side, cutoff)
            if crossing is None or (knot := self._best(crossing)).drop <= cutoff + 1e-6:
                return limit
        raise self.lost()

    def _first_limit(self, knot: Knot, side: float, cutoff: float) -> tuple[Limit, Knot | None]:
        history = [knot]
        for reached in self._walk(knot, side * np.inf, 1.1 * self.spread * np.sqrt(2 * (knot.drop - cutoff))):
            outside = reached if reached.drop < cutoff else self._dip(history[-1], reached, cutoff)
            if outside is not None:
                crossing = self._crossing(history[-1], outside, cutoff)
                return Limit(crossing.height, crossed=True), crossing
            history.append(reached)
            if self._has_levelled(history, 1e-3 * (reached.drop - cutoff)):
                return Limit(side * np.inf, crossed=False), None
        if abs(history[-1].height - knot.height) > self.far:
            return Limit(side * np.inf, crossed=False), None
        return Limit(history[-1].height, crossed=False), None

    def _dip(self, near: Knot, far: Knot, cutoff: float) -> Knot | None:
        """A knot below the cut-off between two above it, if their slopes show a valley."""
        width = far.height - near.height
        for _ in range(12):
            if not near.slope * width < -1e-3 * (near.drop - cutoff) or not far.slope * width > 0:
                break
            middle = self.reach(near, (near.height + far.height) / 2)
            if middle.drop < cutoff:
                return middle
            near, far = (middle, far) if middle.slope * width < 0 else (near, middle)
            width = far.height - near.height
        return None

    def _crossing(self, inside: Knot, outside: Knot, cutoff: float) -> Knot:
        from scipy.optimize import brentq

        knots = {inside.height: inside, outside.height: outside}

        def excess(height: float) -> float:
            if height not in knots:
                # On one ridge any neighbour will do. With several, only the inner side stays on the right one.
                nearby = [knot for knot in knots.values() if self.objective.unimodal or knot.drop >= cutoff]
                knots[height] = self.reach(min(nearby, key=lambda knot: abs(knot.height - height)), height)
            # The signed root of the drop is nearly linear in the height.
            miss = np.sqrt(-cutoff) - np.sqrt(-knots[height].drop)
            return 0.0 if abs(miss) < 1e-10 else float(miss)

        root = brentq(
            excess,
            inside.height,
            outside.height,
            xtol=1e-10 * abs(outside.height - inside.height),
            rtol=1e-15,
        )
        crossing = knots[root]
        if abs(crossing.drop - cutoff) > 1e-5 + 1e-13 * abs(self.top) + 1e-14 * abs(crossing.slope * root):
            raise self.lost()
        return crossing

    def lost(self) -> ConvergenceError:
        return ConvergenceError(
            f"The profile likelihood of {self.name!r} could not be followed. Try giving rough values with start=, "
            "or ranges that rule out values that make no sense."
        )

    def tidy(self, value: float, slope: float) -> float:
        """A value at an edge, without the digits that only show how closely the edge was approached."""
        accuracy = 50 * EDGE * self.spread * slope
        return rounded(value, accuracy) if 0 < accuracy < np.inf else value
