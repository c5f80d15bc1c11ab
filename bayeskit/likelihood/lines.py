"""A likelihood that is given as a function of its target alone, with no nuisance parameter left to maximise."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from bayeskit.declaration.ranges import Range
from bayeskit.errors import ConvergenceError, NotApplicableError, UnboundedLikelihoodError
from bayeskit.likelihood.scales import Tabulated
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array
from bayeskit.results.interval import End, Interval

# The scan goes this far below the highest value, or below a cut-off, before it gives up on finding another mode.
DEPTH = 4.0
# Changes below this, over steps that keep growing, mean that the curve has levelled off.
LEVEL = 1e-8
MOST_STEPS = 60


class Line(Shape):
    """`function` gives the log-likelihood, up to a constant, at heights that `scale` turns into the target's values.

    It is scanned outwards from the `seeds`, in steps that start at `spread`. Modes and limits are then solved for.
    A subclass sets `window` if the function is known only there.
    """

    def __init__(self, name: str, scale: Range | Tabulated, seeds: Sequence[float], spread: float) -> None:
        self.name, self.scale, self.lower, self.upper = name, scale, scale.lower, scale.upper
        self._spread, self._seeds = spread, sorted(set(seeds))
        self._known: dict[float, float] = {}

    def function(self, heights: Array) -> Array:
        raise NotImplementedError

    def _at(self, heights: Sequence[float]) -> Array:
        new = sorted(set(heights).difference(self._known))
        if new:
            with np.errstate(all="ignore"):
                values = self.function(np.array(new))
            self._known.update(zip(new, np.where(np.isnan(values), -np.inf, values).tolist(), strict=True))
        return np.array([self._known[height] for height in heights])

    def _one(self, height: float) -> float:
        return float(self._at([height])[0])

    def _outwards(self, side: int, floor: Callable[[float], float]) -> tuple[list[float], str]:
        """Heights beyond the seeds, and whether the curve there `fell`, is `level` or is `unknown`."""
        edge = float(
            np.nan_to_num(
                self.scale.unconstrain(np.array(self.window[side > 0])),
                nan=side * np.inf,
                posinf=np.inf,
                neginf=-np.inf,
            )
        )
        heights, step = [self._seeds[-1 if side > 0 else 0]], self._spread
        for _ in range(MOST_STEPS):
            if heights[-1] == edge:
                return heights, "unknown"
            heights.append(side * min(side * heights[-1] + step, side * edge))
            values, step = self._at(heights), 1.5 * step
            is_falling = values[-1] <= values[-2] and values[-1] < floor(max(values.max(), self._at(self._seeds).max()))
            if is_falling or values[-1] == -np.inf:
                return heights, "fell"
            is_at_end = float(self.scale.constrain(np.array(heights[-1]))) in (self.lower, self.upper)
            if is_at_end or (len(heights) > 6 and np.ptp(values[-3:]) < LEVEL):
                return heights, "level"
        if values[-1] == values.max():
            raise UnboundedLikelihoodError(f"This likelihood rises without bound in {self.name!r}. Try another kind.")
        raise ConvergenceError(f"The likelihood of {self.name!r} neither falls nor levels off. Narrow its range.")

    def _scan(self, floor: Callable[[float], float]) -> tuple[list[float], tuple[str, str]]:
        (left, low), (right, high) = (self._outwards(side, floor) for side in (-1, 1))
        return sorted({*left, *self._seeds, *right}), (low, high)

    @cached_property
    def _modes(self) -> list[float]:
        """The heights of the local maxima, the highest first. One that is at an end of the range is infinite."""
        heights, ends = self._scan(lambda top: top - DEPTH)
        values, modes = self._at(heights), []
        if values.max() == -np.inf:
            raise NotApplicableError(f"No value of {self.name!r} has any likelihood: the evidence is contradictory.")
        for index, side in ((0, -1), (-1, 1)):
            if ends[index] == "level":
                self._known[side * np.inf] = values[index]
                modes += [side * np.inf] * bool(values[index] > values.max() - 10 * LEVEL)
            elif ends[index] == "unknown" and values[index] == values.max():
                raise self._beyond_window()
        for index in range(1, len(heights) - 1):
            rise = values[index] - values[[index - 1, index + 1]]
            is_start_of_level_end = bool(modes) and np.isinf(modes[0]) and rise.min() < LEVEL
            if rise.min() >= 0 and rise.max() > 10 * LEVEL and not is_start_of_level_end:
                modes.append(self._extreme(heights[index - 1 : index + 2], 1))
        modes = modes or [heights[int(values.argmax())]]
        return sorted(modes, key=lambda height: -self._one(height) - 10 * LEVEL * np.isinf(height))

    def _extreme(self, bracket: list[float], sign: int) -> float:
        """The highest point, or for a sign of −1 the lowest, between the outer two of three heights."""
        from scipy.optimize import minimize_scalar

        left, centre, right = bracket
        found = minimize_scalar(
            lambda move: -sign * max(self._one(centre + move), -1e30),
            bounds=(left - centre, right - centre),
            options={"xatol": 1e-7 * (right - left)},
        )
        return max(centre, centre + float(found.x), key=lambda height: sign * self._one(height))

    @cached_property
    def _peak(self) -> tuple[float, float]:
        """The height of the maximum, and its standard error if it is a smooth one."""
        height = self._modes[0]
        if np.isinf(height):
            return np.nan if -height in self._modes else height, np.nan
        step = 0.03 * self._spread
        for _ in range(8):
            far_left, left, centre, right, far_right = self._at((height + step * np.arange(-2, 3)).tolist())
            near, far = 2 * centre - left - right, (2 * centre - far_left - far_right) / 4
            if 0 < near < 5e-3:
                if abs(far / near - 1) > 0.05:
                    break
                bend, slope = (4 * near - far) / 3, (8 * (right - left) - (far_right - far_left)) / 12
                # Values alone place a maximum only to the root of their rounding error, and a slope does better.
                return height + step * slope / bend, step / np.sqrt(bend)
            step /= 5
        return height, np.nan

    @property
    def _top(self) -> float:
        return self._one(self._modes[0])

    @property
    def estimate(self) -> float:
        with np.errstate(all="ignore"):
            return float(self.scale.constrain(np.array(self._peak[0])))

    @property
    def standard_error(self) -> float:
        height, error = self._peak
        return float(error * self.scale.slope(np.array(height))) if error > 0 else np.nan

    def _beyond_window(self) -> NotApplicableError:
        return NotApplicableError(
            f"That needs the likelihood of {self.name!r} outside {self.window[0]:.6g} to {self.window[1]:.6g}, "
            "where it was not saved. Save each curve again with a wider within=(lower, upper)."
        )

    def log(self, values: Array) -> Array:
        top, heights = self._top, self.scale.unconstrain(values)
        if (((values < self.window[0]) | (values > self.window[1])) & ~np.isnan(heights)).any():
            raise self._beyond_window()
        logs, is_finite = np.full(len(values), -np.inf), np.isfinite(heights)
        logs[is_finite] = self._at(heights[is_finite].tolist())
        if logs.max(initial=-np.inf) > top + 1e-5:
            # The scan missed a mode, which now takes its place.
            self._seeds = sorted({*self._seeds, float(heights[logs.argmax()])})
            for stale in ("_modes", "_peak"):
                self.__dict__.pop(stale, None)
            top = self._top
        for side in (-1, 1):
            if (heights == side * np.inf).any():
                reached, end = self._outwards(side, lambda _: top - 50)
                logs[heights == side * np.inf] = self._one(reached[-1]) if end == "level" else -np.inf
        return np.minimum(logs - top, 0.0)

    def interval(self, drop: float) -> Interval:
        cutoff = self._top - drop
        heights, ends = self._scan(lambda _: cutoff)
        heights = sorted({*heights, *filter(np.isfinite, self._modes)})
        values = self._at(heights)
        # A valley may dip below the cut-off between two points that are above it.
        valleys = 1 + np.flatnonzero(
            (values[1:-1] > cutoff) & (values[1:-1] < np.minimum(values[:-2], values[2:]) - 1e-6)
        )
        heights = sorted({*heights, *(self._extreme(heights[index - 1 : index + 2], -1) for index in valleys)})
        inside = self._at(heights) >= cutoff
        if any(end == "unknown" and is_inside for end, is_inside in zip(ends, inside[[0, -1]], strict=True)):
            raise self._beyond_window()
        limits = [
            self._crossing(*pair, cutoff)
            for pair, differs in zip(pairwise(heights), np.diff(inside), strict=True)
            if differs
        ]
        first, last = End.of_range(self.lower), End.of_range(self.upper)
        limits = [first] * int(inside[0]) + limits + [last] * int(inside[-1])
        return Interval(tuple(zip(limits[::2], limits[1::2], strict=True)))

    def _crossing(self, left: float, right: float, cutoff: float) -> End:
        from scipy.optimize import brentq

        top, width = self._top, right - left

        def excess(height: float) -> float:
            # The signed root of the drop is nearly linear in the height.
            return float(np.sqrt(top - cutoff) - np.sqrt(np.clip(top - self._one(height), 0.0, top - cutoff + 50)))

        root = brentq(excess, left, right, xtol=1e-10 * width, rtol=1e-15)
        if abs(self._one(root) - cutoff) < 1e-4 + 1e-14 * abs(root) / self._spread:
            return End(float(self.scale.constrain(np.array(root))), "crossed")
        edge = min((left, right), key=lambda height: abs(height - root))
        return End(float(self.scale.constrain(np.array(edge if abs(edge - root) < 1e-6 * width else root))), "boundary")
