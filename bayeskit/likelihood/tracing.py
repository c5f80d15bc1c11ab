"""Following one ridge of a profile, step by step, for the cases that direct solution cannot settle."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count, cycle, islice, product

import numpy as np

from bayeskit.errors import ConvergenceError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.climbing import SAME_PLATEAU, Summit, approach, climb
from bayeskit.likelihood.objective import Objective
from bayeskit.likelihood.quantities import Height
from bayeskit.numerics.arrays import Array, rounded
from bayeskit.numerics.newton import Frame, Level

MOST_STEPS = 300
RESTARTED_HEIGHTS = 16
# Of climbs, in one walk away from any wall. They fail where rounding has taken over, and going on would only creep.
MOST_FAILURES = 8
# In spreads: how close to the edge of the target's range a step may go.
EDGE = 2e-8
# A relative likelihood below exp(-NOTHING) is zero in floating point.
NOTHING = 750.0
# A ridge that is lost this far down the side of a cliff has ended there.
BY_A_CLIFF = 15.0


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


class OffRidgeError(Exception):
    """The outer end of a bracket lies on a lower ridge than this knot, which is beside it and still inside."""

    def __init__(self, knot: Knot) -> None:
        self.knot = knot


@dataclass(frozen=True, slots=True)
class Limit:
    """Where a set ends: on the cut-off if `crossed`, and otherwise at infinity or the edge of the range."""

    height: float
    crossed: bool


@dataclass(frozen=True)
class Tracer:
    """`top` is the objective's supremum, `spread` a typical step in height, and `far` a long way in height.

    A walk that begins on a plateau may be level for a long way inwards, so none counts as level for good until
    it is past the `ordinary` height, which is NaN for a model without plateaus.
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
    ordinary: float
    restarts: Array

    def level(self, height: float) -> Level:
        distance = abs(height - self.height_at_home)
        return Level(
            self.height.local,
            self.height.value,
            height,
            1e-11 * (self.spread + distance) + 4e-16 * abs(height),
        )

    def _tangent(self, anchor: Frame) -> Array:
        return anchor.tangent()

    def _crosses_pole(self, anchor: Frame, point: Array, step: float) -> bool:
        """Whether a point reached its height the wrong way round."""
        return bool(step * (anchor.normal @ (point - anchor.point)) < 0)

    def _longest_step(self, knot: Knot, side: float) -> float:
        """With several modes, a long stride could pass over one, or land where rounding has taken over."""
        return np.inf if self.objective.unimodal else max(self.far / 5, abs(knot.height - self.height_at_home) / 4)

    def knot(self, start: Array, height: float | None = None, plain: bool = True) -> Knot | None:
        """The profile at the height of `start`, climbing from there."""
        height = self.height.value(start) if height is None else height
        level = self.level(height)
        plain |= self.objective.settles_on_levels or (self.objective.has_mirrors and self.home.settled)
        summit = climb(self.objective, start, level, steps=25) if plain else None
        if summit is None or not summit.settled:
            summit = approach(self.objective, start, level, self.home)
        if summit is None or not summit.converged or not np.isfinite(summit.value):
            return None
        # A supremum at the far end of a curved valley is known less closely than any other.
        is_sharp = self.home.settled or self.objective.unimodal
        if summit.value > self.top + (1e-6 if is_sharp else 1e-4) + 1e-12 * abs(self.top):
            raise HigherPointError(
                summit.anchor.point if is_sharp or summit.value > self.top + SAME_PLATEAU else summit.point
            )
        tangent = self._tangent(summit.anchor)
        slope = float(summit.anchor.local.gradient @ tangent)
        return Knot(height, min(summit.value - self.top, 0.0), slope, summit, tangent)

    def _advance(self, knot: Knot, goal: float, failures: Iterator[int]) -> Knot | None:
        """One step towards `goal`, as long as can safely be taken. None at the edge of the range."""
        step, blocked = goal - knot.height, np.inf
        if (room := self._room(knot, np.sign(step))) < abs(step):
            if room < EDGE * self.spread + 1e-14 * abs(knot.height):
                return None
            step = 0.999 * np.copysign(room, step)
        while True:
            anchor, height = knot.summit.anchor, goal if step == goal - knot.height else knot.height + step
            point = self.level(height).restore(anchor.point + step * knot.tangent, anchor.across)
            if point is not None and self._crosses_pole(anchor, point, step):
                point = None
            value = np.nan if point is None else self.objective.values(point[None])[0]
            if point is not None and np.isfinite(value):
                if reached := self._arrive(knot, point, height, value, failures):
                    return reached
            elif self.objective.has_walls and knot.summit.settled:
                # Only the barrier's tangent bends away from a wall that the nuisance parameters could avoid.
                if (held := self.knot(anchor.point, knot.height, plain=False)) is None:
                    raise self.lost()
                knot = held
                continue
            elif point is None or self.objective.has_walls or self.objective.has_cliffs:
                blocked = abs(step)
            step /= 2
            if abs(step) < EDGE * self.spread + 1e-15 * abs(knot.height):
                # This ridge ends here, but another may go on.
                onward = self._restarted(
                    knot, knot.height + np.copysign(min(abs(goal - knot.height), 0.05 * self.spread), step), -np.inf
                )
                if onward is not None or blocked < 1e-4 * self.spread:
                    return onward
                raise self.lost()

    def _arrive(self, knot: Knot, point: Array, height: float, value: float, failures: Iterator[int]) -> Knot | None:
        """The knot that a predicted point climbs to, if that can be trusted to lie on the same ridge."""
        step, expected = abs(height - knot.height), -np.inf
        if value < self.objective.values(knot.summit.anchor.point[None])[0] - 10 + 4 * knot.drop:
            # A poor prediction is worth trying only on a plateau, and counts only if it ends no lower than expected.
            expected = knot.drop - abs(knot.slope) * step - 0.01
            if self.objective.unimodal or expected < knot.drop - 1:
                return None
        reached = self.knot(point, height, knot.summit.settled)
        if reached is None and next(failures) > MOST_FAILURES * (1 + 3 * self.objective.has_walls):
            raise self.lost()
        return reached if reached and reached.drop > expected else None

    def _walk(self, knot: Knot, goal: float, step: float) -> Iterator[Knot]:
        """Knots towards `goal`, at steps that double, until it or the edge of the range is reached."""
        side, failures = float(np.sign(goal - knot.height)), count()
        for _ in range(MOST_STEPS):
            if side * (goal - knot.height) <= 0:
                return
            step = min(step, self._longest_step(knot, side))
            reached = self._advance(
                knot, goal if abs(goal - knot.height) <= step else knot.height + side * step, failures
            )
            if reached is None:
                return
            knot, step = reached, max(2 * abs(reached.height - knot.height), min(step, 1e-2 * self.spread))
            yield knot
        raise self.lost()

    def _outwards(self, knot: Knot, goal: float, step: float, floor: float) -> tuple[list[Knot], bool]:
        """The knots towards `goal` as far as the first below `floor`, and whether the profile levelled off first.

        Far out the arithmetic may fail before the evidence is complete. A profile that was already level stands.
        """
        history = [knot]

        def is_level(slack: float, distance: float) -> bool:
            last = history[-1]
            tolerance = slack * (1e-3 * (last.drop - floor) if floor > -NOTHING else 1e-8)
            is_past_the_data = not (last.height - self.ordinary) * (goal - knot.height) < 0
            return is_past_the_data and self._is_level(history, tolerance, distance)

        try:
            for reached in self._walk(knot, goal, step):
                history.append(self._dip(history[-1], reached, floor) or reached)
                if history[-1].drop < floor:
                    return history, False
                is_giving_out = len(history) > 30 or (self._growth(reached) > 1e6 and not self.objective.unimodal)
                if is_level(1, self.spread if is_giving_out else self.far) and not self._is_still_on_top(reached):
                    return history, True
        except ConvergenceError:
            if history[-1].drop < -(BY_A_CLIFF if self.objective.has_cliffs and floor <= -NOTHING else NOTHING):
                return history, False
            if not is_level(10 if floor > -NOTHING else 1000, self.spread):
                raise
            return history, True
        # An edge this far out is only where the target has rounded to the end of its range.
        height = history[-1].height
        return history, height != goal and abs(height - self.height_at_home) > 1.2 * self.far

    def _is_still_on_top(self, knot: Knot) -> bool:
        """Whether a walk inwards from a maximum at infinity has yet to leave that maximum's plateau."""
        outwards, moved = self.height.value(self.home.point) - self.height_at_home, knot.height - self.height_at_home
        return not self.objective.unimodal and knot.drop > -1e-2 and outwards * moved < 0 and abs(moved) < 6 * self.far

    def _growth(self, knot: Knot) -> float:
        return float(np.abs(knot.summit.point).max() / (np.abs(self.home.point).max() + 1))

    def reach(self, knot: Knot, goal: float) -> Knot:
        """The knot at `goal`, or the last one before the edge of the range."""
        step = max(2 * self.spread, abs(knot.height - self.height_at_home))
        *_, last = knot, *self._walk(knot, goal, step)
        return last

    def drops(self, origin: Knot, heights: Array) -> Array:
        """The profile at each height, working outwards from `origin` on either side.

        Other ridges are sought at a sample of the heights, and back from any at which one was found.
        """
        drops, every = np.full(len(heights), -np.inf), 1 + len(heights) // RESTARTED_HEIGHTS
        order = np.argsort(np.abs(heights - origin.height))
        for side in (heights >= origin.height, heights < origin.height):
            knot, is_level, unchecked = origin, False, list[tuple[int, Knot]]()
            for remaining, index in reversed(list(enumerate(order[side[order]][::-1]))):
                height = float(heights[index])
                if not is_level:
                    step = max(2 * self.spread, abs(knot.height - self.height_at_home))
                    history, is_level = self._outwards(knot, height, step, -NOTHING if np.isinf(height) else -np.inf)
                    is_level = is_level and self._is_level(history, 1e-5, self.spread)
                    is_checked = is_level or not remaining % every
                    knot = self.best(history[-1]) if is_checked else history[-1]
                    for earlier, passed in unchecked if knot is not history[-1] else ():
                        drops[earlier] = self.best(passed).drop if np.isfinite(drops[earlier]) else -np.inf
                    unchecked = [] if is_checked else [*unchecked, (index, knot)]
                if self.objective.has_cliffs and not is_level and knot.height != height:
                    break
                if is_level or abs(knot.height - height) <= 10 * EDGE * self.spread:
                    drops[index] = knot.drop
        return drops

    def _is_level(self, history: list[Knot], tolerance: float, distance: float) -> bool:
        """Whether the walk has covered `distance`, and the profile has at most about `tolerance` left to change."""
        distances = np.abs([knot.height - history[0].height for knot in history])
        later, earlier = (
            history[np.searchsorted(distances, distances[-1] * share, "right") - 1] for share in (0.67, 0.33)
        )
        last, before = abs(history[-1].drop - later.drop), abs(later.drop - earlier.drop)
        # Changes that shrink geometrically leave less than the last one times their ratio.
        left = last * min(1.0, 2 * last / before) if before else last
        return bool(distances[-1] >= distance and left <= tolerance and last <= 20 * tolerance)

    def best(self, knot: Knot) -> Knot:
        """The highest of this knot and those found at its height from the restarts."""
        if knot.drop > -1e-7:
            return knot
        return self._restarted(knot, knot.height, knot.drop + 1e-7) or knot

    def _restarted(self, near: Knot, height: float, floor: float) -> Knot | None:
        """The highest knot above `floor` that the restarts lead to."""
        level, best = self.level(height), None
        rivals = self.objective.rivals(near.summit.point, near.summit.value, level)
        for point in map(level.project, np.vstack([self.restarts, rivals])):
            other = None if point is None else climb(self.objective, point, level, steps=40)
            if other is not None and point is not None and (other.value - self.top > floor or self.objective.unimodal):
                found = self.knot(other.point if other.settled else point, height, other.settled)
                if found is not None and found.drop > floor:
                    best, floor = found, found.drop
        return best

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
                reached.slope * knot.slope < 0 or self._is_level(history, 1e-3 * (cutoff - reached.drop), self.far)
            ):
                break
        return None

    def limit(self, knot: Knot, side: float, cutoff: float) -> Limit:
        """The end of the stretch above the cut-off that holds `knot`."""
        for _ in range(20):
            step = 1.1 * self.spread * np.sqrt(2 * (knot.drop - cutoff))
            history, is_level = self._outwards(knot, side * np.inf, step, cutoff)
            if history[-1].drop >= cutoff:
                return Limit(side * np.inf if is_level else self._edge(history[-1], side), crossed=False)
            try:
                crossing = self._crossing(history[-2], history[-1], cutoff)
            except OffRidgeError as stray:
                knot = self.best(stray.knot)
                continue
            if self._growth(crossing) > 1e50 and not self.objective.unimodal:
                # The profile fell only because a parameter that was running off has overflowed.
                before = self.reach(history[-2], (history[-2].height + 3 * crossing.height) / 4)
                if abs(before.slope) * self.spread < 1e-3 * (before.drop - cutoff):
                    return Limit(side * np.inf, crossed=False)
                raise self.lost()
            if (knot := self.best(crossing)).drop <= cutoff + 1e-6 or knot is crossing:
                return Limit(crossing.height, crossed=True)
        raise self.lost()

    def _room(self, knot: Knot, side: float) -> float:
        """How far the ridge's tangent goes before an outcome leaves its range."""
        step, rooms = 1e-4 * self.spread, [np.array([np.inf])]
        for term in self.objective.edges:
            points = knot.summit.anchor.point + np.outer([0, -side * step], knot.tangent)
            here, behind = nodes.value(term.arguments["slack"], points)
            rooms.append(step * (here / (behind - here))[behind > here])
        return float(np.concatenate(rooms).min())

    def _edge(self, knot: Knot, side: float) -> float:
        """A walk stops a hair short of an edge."""
        room = self._room(knot, side)
        return knot.height + side * room if room < 1e-4 * self.spread else knot.height

    def _dip(self, near: Knot, far: Knot, cutoff: float) -> Knot | None:
        """A knot below the cut-off between two above it, if their slopes show a valley."""
        width = far.height - near.height
        for _ in range(12 * (far.drop >= cutoff > -NOTHING)):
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
                if not self.objective.unimodal:
                    self._require_one_ridge(*_bracket(knots.values(), cutoff))
            # The signed root of the drop is nearly linear in the height.
            miss = np.sqrt(-cutoff) - np.sqrt(-knots[height].drop)
            return 0.0 if abs(miss) < 1e-10 else float(miss)

        width = abs(outside.height - inside.height)
        # Under separation a profile can jump past the cut-off, as a median dose does at a dose that was given.
        may_jump = self.objective.unimodal and not self.home.settled and not self.height.is_linear
        with suppress(ConvergenceError):
            root = brentq(excess, inside.height, outside.height, xtol=(1e-8 if may_jump else 1e-10) * width, rtol=1e-15)
            crossing = knots[root]
            if abs(crossing.drop - cutoff) < 1e-5 + 1e-13 * abs(self.top) + 1e-14 * abs(crossing.slope * root):
                return crossing
        if not may_jump:
            raise self.lost()
        return self._jump(list(knots.values()), cutoff, width)

    def _require_one_ridge(self, inside: Knot, outside: Knot) -> None:
        gap, steepest = abs(inside.height - outside.height), max(abs(inside.slope), abs(outside.slope))
        if gap < 0.05 * self.spread and inside.drop - outside.drop > 1e-3 + 5 * gap * steepest:
            raise OffRidgeError(inside)

    def _jump(self, knots: list[Knot], cutoff: float, width: float) -> Knot:
        """Close in on a jump from both sides. No climb converges on the jump itself, so a failure is passed over."""
        last, first = _bracket(knots, cutoff)
        for share in islice(cycle((0.382, 0.707)), 60):
            gap = first.height - last.height
            if abs(gap) < 2e-6 * min(width, self.spread):
                return replace(last, height=rounded(last.height, 3 * abs(gap) + 1e-15 * width), drop=0.0)
            with suppress(ConvergenceError):
                middle = self.reach(first, last.height + share * gap)
                last, first = (middle, first) if middle.drop >= cutoff else (last, middle)
        raise self.lost()

    def lost(self) -> ConvergenceError:
        return ConvergenceError(
            f"The profile likelihood of {self.name!r} could not be followed, which usually means that the data say "
            "little about some parameter. Simplify the model or, in bk.Model, narrow the ranges or give start=."
        )

    def tidy(self, value: float, slope: float, share: float = 50 * EDGE) -> float:
        """A value at an edge, without the digits that only show how closely the edge was approached."""
        edges = self.objective.edges
        accuracy = self.spread * slope * share if not edges else 1e-9 * self.spread * slope + 1e-14 * abs(value)
        for term in edges:
            nearest = term.y[np.abs(term.y - value).argmin()]
            if abs(nearest - value) < 100 * accuracy:
                return float(nearest)
        return rounded(value, accuracy) if 0 < accuracy < np.inf else value


def _bracket(knots: Collection[Knot], cutoff: float) -> tuple[Knot, Knot]:
    """The closest pair of a knot above the cut-off and one below it."""
    sides = ([knot for knot in knots if (knot.drop >= cutoff) == is_inside] for is_inside in (True, False))
    inside, outside = min(product(*sides), key=lambda pair: abs(pair[0].height - pair[1].height))
    return inside, outside
