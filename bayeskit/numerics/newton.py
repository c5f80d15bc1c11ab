"""Newton's method for a maximum, over the whole space or on a level set of another function."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow, Solver, positive

# A gain still expected at the end that is small enough to call the search finished.
ACCEPTABLE_GAIN = 1e-7
LONGEST_LOG_STEP = 4.0


@dataclass(slots=True)
class Local:
    """A function near one point. `information` is minus its Hessian."""

    value: float
    gradient: Array
    information: Arrow

    def plus(self, other: "Local", times: float = 1.0) -> "Local":
        return Local(
            self.value + times * other.value,
            self.gradient + times * other.gradient,
            self.information.plus(other.information, times),
        )

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.value + self.gradient.sum())) and self.information.is_finite()


type Smooth = Callable[[Array], Local]


@dataclass(frozen=True, slots=True)
class Level:
    """The constraint `function(x) = height`. `value` is the function without its derivatives."""

    function: Smooth
    value: Callable[[Array], float]
    height: float
    tolerance: float

    def restore(self, point: Array, across: Array) -> Array | None:
        """Slide along `across`, on which the function's slope is near one, back to the level set."""
        miss, slope = self.value(point) - self.height, 1.0
        for _ in range(20):
            if abs(miss) <= self.tolerance:
                return point
            move = -miss / slope
            point = point + move * across
            previous, miss = miss, self.value(point) - self.height
            if not abs(miss) < abs(previous):
                # Rounding sets a floor under the miss, somewhat above the tolerance at worst.
                return point if abs(miss) <= 1e4 * self.tolerance else None
            slope = (miss - previous) / move
        return None

    def project(self, point: Array) -> Array | None:
        """Reach the level set from afar, by damped Gauss–Newton steps."""
        for _ in range(30):
            local = self.function(point)
            miss, across = local.value - self.height, local.gradient / (local.gradient @ local.gradient)
            if abs(miss) <= 1e4 * self.tolerance:
                return self.restore(point, across)
            trials = (point - share * miss * across for share in 0.5 ** np.arange(12))
            closer = next((trial for trial in trials if abs(self.value(trial) - self.height) < abs(miss)), None)
            if closer is None:
                break
            point = closer
        return None


class Frame:
    """The quadratic model at one point: its Newton step, and how the maximum moves with the level."""

    def __init__(self, point: Array, local: Local, level: Level | None) -> None:
        self.point, self.local = point, local
        self.information, normal = local.information, None
        self.across = self.normal = np.zeros(0)
        if level:
            constraint = level.function(point)
            if not (constraint.is_finite() and constraint.gradient.any()):
                raise FloatingPointError("the level set has no normal here")
            self.normal = normal = constraint.gradient
            self.across = normal / positive(local.information.whole_diagonal())
            self.across /= self.across @ normal
            multiplier = float(local.gradient @ self.across)
            self.information = local.information.plus(constraint.information, -multiplier)
        if not self.information.is_finite():
            raise FloatingPointError("the curvature overflows here")
        self.solver = Solver(self.information, normal)
        self.step = self.solver.solve(local.gradient)
        self.gain = abs(float(local.gradient @ self.step)) / 2

    def tangent(self) -> Array:
        """The change in the constrained maximum per unit of height."""
        return self.across - self.solver.solve(self.information.dot(self.across))


@dataclass(frozen=True, slots=True)
class Ascent:
    """Where a search ended.

    `converged` means that the value has stopped rising. `settled` means that the point has stopped too,
    at an isolated maximum: a search that is heading for infinity converges without settling.
    """

    frame: Frame
    converged: bool
    settled: bool

    @property
    def point(self) -> Array:
        return self.frame.point + self.frame.step if self.settled else self.frame.point

    @property
    def value(self) -> float:
        return self.frame.local.value + (self.frame.gain if self.settled else 0.0)


def units(local: Local, logarithmic: Array) -> Array:
    """A natural length for each coordinate: one on a log scale, and otherwise a standard error."""
    return np.where(logarithmic, 1.0, positive(local.information.whole_diagonal()) ** -0.5)


def maximise(
    function: Smooth,
    start: Array,
    logarithmic: Array,
    level: Level | None = None,
    tolerance: float = 1e-11,
    steps: int = 200,
    has_mirrors: bool = False,
    enough: float = 0.0,
) -> Ascent | None:
    """Climb from `start`, which must lie on `level` if there is one. None if the start is outside the domain.

    `logarithmic` marks the coordinates that act through an exponential, where long steps overshoot. A function that
    `has_mirrors` is level across each of them, and Newton's steps would leave such a saddle only by doubling. A gain
    below `enough` ends the search at once.
    """
    frame = _framed(start, function(start), level)
    if frame is None:
        return None
    unit = units(frame.local, logarithmic)
    previous_gain, values = np.inf, [frame.local.value]
    for _ in range(steps):
        step, saddle, moved = frame.step, frame.solver.saddle, None
        # While convergence is quadratic, one more step is worth several digits.
        is_level = frame.gain < max(1e-4 * tolerance, enough) or 0.01 * previous_gain < frame.gain < tolerance
        if saddle is not None and has_mirrors and frame.gain < 1e-2:
            away = _shortened(saddle * np.copysign(1.0, frame.local.gradient @ saddle), frame.point, logarithmic)
            moved = _leave_saddle(function, frame, away, level)
        elif saddle is not None and is_level:
            step, is_level = saddle, False
        if moved is None and not is_level:
            moved = _line_search(function, frame, _shortened(step, frame.point, logarithmic), level)
        if moved is None:
            break
        previous_gain, frame = frame.gain, moved
        values.append(frame.local.value)
        # Along a curved, level valley the steps go on for ever without gaining anything that matters.
        if len(values) > 40 and values[-1] - values[-20] < ACCEPTABLE_GAIN:
            break
    # The gain that a singular Hessian promises is mostly rounding error.
    acceptable = ACCEPTABLE_GAIN * (1 if frame.solver.definite and len(values) <= 40 else 100)
    converged = frame.gain < max(acceptable, tolerance, 1e-13 * abs(frame.local.value))
    still = bool((np.abs(frame.step) <= 1e-4 * (np.abs(frame.point) + unit)).all())
    return Ascent(frame, converged, converged and still and frame.solver.definite)


def _shortened(step: Array, point: Array, logarithmic: Array) -> Array:
    reach = np.maximum(LONGEST_LOG_STEP, np.abs(point))
    return step / np.max(np.abs(step) / reach, where=logarithmic, initial=1.0)


def _leave_saddle(function: Smooth, frame: Frame, away: Array, level: Level | None) -> Frame | None:
    """A step along a direction that curves upwards, if one gains more than Newton's own would."""
    for share in 0.5 * 0.3 ** np.arange(8):
        if share**2 < frame.gain:
            break
        point: Array | None = frame.point + share * away + frame.step
        if level and point is not None:
            point = level.restore(point, frame.across)
        if point is not None and (local := function(point)).value > frame.local.value + frame.gain + 1e-12:
            return _framed(point, local, level)
    return None


def _framed(point: Array, local: Local, level: Level | None) -> Frame | None:
    try:
        return Frame(point, local, level) if local.is_finite() else None
    except FloatingPointError:
        return None


def _line_search(function: Smooth, frame: Frame, step: Array, level: Level | None) -> Frame | None:
    slope = max(float(frame.local.gradient @ step), 0.0)
    share = 1.0
    for attempt in range(40):
        point: Array | None = frame.point + share * step
        if level and point is not None:
            point = level.restore(point, frame.across)
        if point is not None:
            local = function(point)
            rise = local.value - frame.local.value
            # Near the top a rise is lost in rounding, but a flatter slope still shows progress.
            flatter = slope < 1e-5 and rise > -1e-5 and attempt == 0
            if rise > 1e-4 * share * slope or flatter:
                moved = _framed(point, local, level)
                if moved and (rise > 0 or moved.gain < 0.9 * frame.gain):
                    return moved
        share /= 2 if attempt < 2 else 4
        if slope > 0 and share * slope < 1e-16 * (1 + abs(frame.local.value)):
            break
    return None
