"""The ridges of one profile: where its peak is, and which walks give its values and its limits."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.errors import ConvergenceError, ModelError, NotEstimableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.climbing import Summit, climb, heading
from bayeskit.likelihood.direct import direct_values
from bayeskit.likelihood.folds import beyond_folds
from bayeskit.likelihood.maximum import Likelihood, Maximum
from bayeskit.likelihood.quantities import Height, Quantity
from bayeskit.likelihood.ratios import RatioTracer
from bayeskit.likelihood.runaway import is_on_wall, limit_under_separation
from bayeskit.likelihood.shortcuts import Shortcut
from bayeskit.likelihood.tracing import Knot, Limit, Tracer
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import Frame
from bayeskit.results.interval import End, Interval

RESTARTS = 5


@dataclass(frozen=True, slots=True)
class Peak:
    """The estimate's height and its standard error.

    The height is infinite at an end of the range, and NaN where many values are equally likely.
    `is_level` means that all are. There is no standard error unless the maximum is a smooth one.
    """

    height: float
    error: float = np.nan
    is_level: bool = False


class Ridges:
    """The ridges of one profile that lead away from one maximum."""

    def __init__(self, likelihood: Likelihood, quantity: Quantity) -> None:
        self.likelihood, self.quantity = likelihood, quantity
        self.maximum: Maximum = likelihood.maximum
        self.objective = likelihood.objective
        self.height = Height(quantity.height, self.objective)

    @cached_property
    def _shortcut(self) -> Shortcut | None:
        found = self.likelihood.shortcut if self.height.is_linear else None
        return found if found and found.serves(self.height.local(found.summit.point).gradient) else None

    @cached_property
    def peak(self) -> Peak:
        separation, contrast = self.maximum.separation, self.quantity.contrast
        if separation is not None and contrast is not None:
            sign = separation.heading(contrast)
            return Peak(sign * np.inf, is_level=bool(np.isnan(sign)))
        summit = self._shortcut.summit if self._shortcut else self.likelihood.summits[0]
        local = self.height.local(summit.point)
        if np.isnan(local.value) and summit.settled:
            raise ModelError(f"The target {self.quantity.name!r} is undefined at the estimates.")
        error = float(np.sqrt(local.gradient @ summit.frame.solver.solve(local.gradient)))
        if summit.trail is None:
            return Peak(local.value, error if np.isfinite(local.value) else np.nan)
        height, spread = self._final_height(summit.trail, local.value), self.tracer.spread
        is_unique = np.isfinite(height) if separation is not None else np.isinf(height) and not self.objective.unimodal
        if not is_unique and self._is_flat(height):
            is_identified = self.objective.identifies(self.height.local, summit.anchor.point)
            if is_identified and not self.objective.unimodal and (sign := self._recedes(height)):
                return Peak(sign * np.inf)
            if not is_identified and not self._falls_anywhere():
                raise NotEstimableError(
                    f"The data cannot identify {self.quantity.name!r}: other parameters can make up for any change "
                    "in it. Fix one of them, or ask about the combination that enters the model."
                )
            # The middle of a level top between kinks or edges is the usual estimate, as with a median or a midrange.
            return Peak(height if self._has_bounded_top else np.nan)
        # A standard error stands only if what runs off, or presses on a wall, has no bearing on the target.
        is_still = abs(height - self.height.value(summit.trail[0])) < 1e-3 * spread
        if separation is not None:
            is_still &= any(separation.face.determines(part).any() for part in nodes.predictors(self.quantity.height))
        is_smooth = is_still and error > 1e-4 * spread and not is_on_wall(self.likelihood)
        return Peak(height, error if is_smooth else np.nan)

    def _falls_anywhere(self) -> bool:
        """Whether the other parameters' ranges stop them from making up for every change in the target."""
        origin = self._origin(self.likelihood.summits[0])
        with suppress(ConvergenceError):
            return any(self.tracer.limit(origin, side, -1.0).crossed for side in (-1.0, 1.0))
        return False

    def _recedes(self, height: float) -> float:
        """For a top that looks level: the way that the search went, if its near edge moves on as the cut-off rises."""
        distance = height - np.nan_to_num(self.tracer.ordinary, nan=self.tracer.height_at_home)
        side = float(np.sign(distance))
        origin = self._origin(self.likelihood.summits[0])
        with suppress(ConvergenceError):
            if abs(distance) > self.tracer.spread and (knot := self.tracer.inside(origin, height, -1e-5)):
                edges = [self.tracer.limit(knot, -side, cutoff) for cutoff in (-1e-1, -1e-3, -1e-5)]
                heights = np.array([edge.height for edge in edges])
                return side * (all(edge.crossed for edge in edges) and heading(heights, 0.0) == side)
        return 0.0

    @property
    def _has_bounded_top(self) -> bool:
        return bool(self.objective.has_kinks or self.objective.edges) and self.maximum.separation is None

    def _final_height(self, trail: Array, last: float) -> float:
        if self.maximum.separation is not None:
            return limit_under_separation(self.likelihood, self.quantity.height, self.tracer.spread)
        heights = self.height.values(trail)
        sign = float(heading(heights, self.tracer.spread))
        if not sign:
            # What is left of the penalty's pull is a hundredth of what it was one stage before.
            return last + (last - heights[1]) / 99 if abs(last - heights[2]) < 1e-3 * abs(last - heights[1]) else last
        if self.objective.unimodal and not self._has_bounded_top:
            return sign * np.inf
        # What converges slowly enough looks like running off, but then the profile falls again beyond it.
        origin = self._origin(self.likelihood.summits[0])
        with suppress(ConvergenceError):
            if self.tracer.limit(origin, sign, origin.drop - 0.5).crossed:
                return last
        return sign * np.inf

    def _is_flat(self, height: float) -> bool:
        if np.isnan(height):
            return True
        origin, spread = self._origin(self.likelihood.summits[0]), self.tracer.spread
        nearby = (
            [origin.height - np.sign(height) * spread]
            if np.isinf(height)
            else height + spread * np.array([-0.05, 0.05])
        )
        return bool(self.tracer.drops(origin, np.array(nearby)).max() > -1e-8)

    def estimate(self) -> float:
        value = float(self.quantity.scale.constrain(np.array(self.peak.height)))
        if np.isfinite(self.peak.height) and np.isnan(self.peak.error):
            # The path stops a hair short of a boundary.
            return self.tracer.tidy(value, float(self.quantity.scale.slope(np.array(self.peak.height))), share=1e-8)
        return value

    @cached_property
    def tracer(self) -> Tracer:
        home, objective = self.likelihood.summits[0], self.objective
        local = self.height.local(self._off_the_end(home))
        spread = float(np.sqrt(local.gradient @ home.anchor.solver.solve(local.gradient)))
        if not 0 < spread < np.inf:
            spread = 1.0
        spread, far = (min(spread, 1.0), 10.0) if self.quantity.is_logarithmic else (spread, 1e3 * spread)
        restarts = np.zeros((0, objective.size))
        if not objective.unimodal and not objective.has_mirrors and not self._is_nearly_quadratic():
            restarts = np.vstack(
                [home.anchor.point, objective.starts()[:: max(len(objective.starts()) // RESTARTS, 1)]]
            )
        ordinary = float(np.median(self.height.values(objective.starts()))) if len(restarts) else np.nan
        if self.maximum.separation is not None and not self.height.is_linear:
            # Moving the target may be cheaper by giving up some rows' certainty than along the present ridge.
            restarts = np.vstack([restarts, objective.starts()[:1]])
        top = self.likelihood.loglik - objective.constant
        common = (self.quantity.name, objective, self.height, top, home, local.value, spread, far, ordinary, restarts)
        if self.quantity.is_ratio:
            above, below = (Height(part, objective) for part in self.quantity.height.arguments)
            return RatioTracer(*common, above, below)
        return Tracer(*common)

    def _is_nearly_quadratic(self) -> bool:
        shortcut = self.likelihood.shortcut
        if shortcut is None or self.objective.size > 64:
            return False
        if shortcut.held is not None:
            return not self.objective.has_few_rows
        return bool(np.isfinite(shortcut.limits(np.eye(self.objective.size), np.log(32))).all())

    def _off_the_end(self, summit: Summit) -> Array:
        """The anchor, nudged if the target is singular there, as a square is at zero or a ratio at its pole."""
        point, solver = summit.anchor.point, summit.anchor.solver
        if self.height.is_linear:
            return point
        local = self.height.local(point)
        ridge = solver.solve(local.gradient)
        spread = np.sqrt(local.gradient @ ridge)
        if abs((self.height.value(point + 1e-3 * ridge / spread) - local.value) / (1e-3 * spread) - 1) < 0.05:
            return point
        moves = np.random.default_rng(0).normal(size=(7, solver.root.shape[1])) @ solver.root.T
        nudged = point + 0.3 * np.hstack([-moves @ solver.regression.T, moves]) / np.sqrt(solver.root.shape[1])
        steepness = [np.linalg.norm(self.height.local(each).gradient) for each in nudged]
        return nudged[np.argsort(steepness)[2]]

    def _origin(self, summit: Summit) -> Knot:
        knot = self.tracer.knot(self._off_the_end(summit), plain=summit.settled)
        if knot is None:
            raise self.tracer.lost()
        return knot

    def _ridges(self, radius: float, floor: float) -> list[tuple[Knot, float | None]]:
        """A knot on each ridge that may rise above `floor`, with the height of its peak if that is known."""
        first, *others = self.likelihood.summits
        peak = self.peak.height
        ridges: list[tuple[Knot, float | None]] = [(self._origin(first), None if np.isnan(peak) else peak)]
        for summit in others:
            if summit.value - self.tracer.top > floor and (knot := self.tracer.knot(summit.anchor.point)):
                ridges.append((knot, self.height.value(summit.point)))
        if self.quantity.is_ratio:
            return ridges
        folds = (self.tracer.knot(point) for point in beyond_folds(self.tracer, self._off_the_end(first), radius))
        return ridges + [(knot, None) for knot in folds if knot]

    def summit_at(self, height: float) -> Summit | None:
        if self._shortcut and self.objective.unimodal and self._shortcut.held is None:
            # With one mode and a plane to stay on, any climb that settles has found it.
            home, line = self._shortcut.summit, self.height.local(self._shortcut.summit.point)
            ridge = home.frame.solver.solve(line.gradient)
            start = home.point + (height - line.value) * ridge / (line.gradient @ ridge)
            if (summit := climb(self.objective, start, self.tracer.level(height), steps=12)) and summit.settled:
                return summit
        knot = self.tracer.best(self.tracer.reach(self._origin(self.likelihood.summits[0]), height))
        return knot.summit if knot.height == height else None

    def frame_at(self, height: float) -> Frame | None:
        summit = self.summit_at(height)
        if summit is None or not summit.settled:
            return None
        return Frame(summit.point, self.objective.local(summit.point), self.tracer.level(height))

    def log(self, values: Array) -> Array:
        heights = self.quantity.scale.unconstrain(values)
        drops, peak = np.full(len(values), -np.inf), self.peak
        drops[(heights == peak.height) | (peak.is_level & ~np.isnan(heights))] = 0.0
        wanted = (drops < 0) & ~np.isnan(heights)
        if (
            self.objective.unimodal
            and self.height.is_linear
            and (self.maximum.summits[0].settled or self.maximum.separation)
        ):
            # A concave profile falls without limit on any side that does not hold its peak.
            wanted &= np.isfinite(heights)
        if self._shortcut and (self.objective.unimodal or self.objective.has_one_ridge):
            summit = self._shortcut.summit
            line = self.height.local(np.zeros(self.objective.size))
            direct = direct_values(
                self.objective, summit.frame, line.gradient[None], heights[wanted, None] - line.value
            )
            drops[wanted] = np.minimum(np.where(np.isnan(direct), -np.inf, direct - summit.value), 0.0)
            wanted &= np.isinf(drops)
        if wanted.any():
            for index, (origin, known_peak) in enumerate(self._ridges(radius=3.5, floor=-np.inf)):
                # A lesser mode's ridge matters only where nothing higher than that mode has been found.
                unsure = wanted & (drops < (origin.drop + 0.05 if index and known_peak is not None else 0))
                drops[unsure] = np.maximum(drops[unsure], self.tracer.drops(origin, heights[unsure]))
            for side in (-1.0, 1.0):
                unreached = wanted & np.isinf(drops) & (side * (heights - self.tracer.height_at_home) > 0)
                if isinstance(self.tracer, RatioTracer) and unreached.any() and (far := self.tracer.beyond_pole(side)):
                    drops[unreached] = self.tracer.drops(far, heights[unreached])
        return drops

    def interval(self, drop: float) -> Interval:
        everything = Limit(-np.inf, crossed=False), Limit(np.inf, crossed=False)
        if self.peak.is_level:
            return self._as_interval([everything])
        if self._shortcut:
            local = self.height.local(np.zeros(self.objective.size))
            direct = local.value + self._shortcut.limits(local.gradient[None], drop)[0]
            if np.isfinite(direct).all():
                return self._as_interval([(Limit(direct[0], crossed=True), Limit(direct[1], crossed=True))])
        pieces: list[tuple[Limit, Limit]] = []
        for index, (origin, peak) in enumerate(self._ridges(np.sqrt(2 * drop), floor=-drop)):
            if any(self._is_plateau_of(piece, origin) for piece in pieces):
                continue
            knot = self.tracer.inside(origin, peak, -drop)
            if knot is None and not index:
                raise self.tracer.lost()
            if knot is not None:
                # A peak at infinity settles that side, unless a pole may lie between it and the knot.
                known = peak if self.height.is_linear or self.quantity.is_logarithmic else None
                lower, upper = (
                    end if known == end.height else self.tracer.limit(knot, np.sign(end.height), -drop)
                    for end in everything
                )
                pieces.append((lower, upper))
        return self._as_interval(pieces + self._beyond_pole(pieces, -drop))

    def _beyond_pole(self, pieces: list[tuple[Limit, Limit]], cutoff: float) -> list[tuple[Limit, Limit]]:
        """The piece by which a ratio's set comes back, if it has left by just one of the infinities."""
        reached = {limit.height for piece in pieces for limit in piece if np.isinf(limit.height)}
        if len(reached) != 1 or not isinstance(self.tracer, RatioTracer):
            return []
        side = -float(np.sign(reached.pop()))
        far = self.tracer.beyond_pole(side)
        knot = far and self.tracer.inside(far, None, cutoff)
        if knot is None:
            return []
        ends = self.tracer.limit(knot, -side, cutoff), Limit(side * np.inf, crossed=False)
        return [ends if side > 0 else ends[::-1]]

    def _is_plateau_of(self, piece: tuple[Limit, Limit], knot: Knot) -> bool:
        """Whether a knot lies on the level stretch by which a piece already runs to infinity."""
        is_open = np.isinf(piece[int(knot.height > self.tracer.height_at_home)].height)
        return bool(is_open and abs(knot.slope) * self.tracer.spread < 1e-2 and not self.objective.unimodal)

    def _as_interval(self, pieces: list[tuple[Limit, Limit]]) -> Interval:
        return Interval.union((self._end(lower), self._end(upper)) for lower, upper in pieces)

    def _end(self, limit: Limit) -> End:
        scale, height = self.quantity.scale, np.array(limit.height)
        value = float(scale.constrain(height))
        if limit.crossed:
            return End(value, "crossed")
        if np.isfinite(limit.height):
            value = self.tracer.tidy(value, float(scale.slope(height)))
        return End.of_range(value)
