"""What every confidence method gives: two one-sided p-values at each value of a target. All else follows from them."""

from abc import ABC, abstractmethod
from copy import copy

import numpy as np
from scipy.special import ndtri

from bayeskit.declaration.ranges import Range
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.scales import Tabulated
from bayeskit.numerics.arrays import Array
from bayeskit.results.interval import End, Interval

ALTERNATIVES = ("two-sided", "greater", "less")
# A logarithm or a logit that stands for an end of the range.
FAR = 1e4
MOST_STEPS = 80

type Pair = tuple[Array, Array]


class Tails(ABC):
    """`at` gives the p-values against `greater` and against `less`, so the first rises with the value.

    For a discrete statistic both hold the chance of its observed value, and they sum to more than one.
    """

    method: str
    note: str = ""
    source: str = ""
    is_discrete: bool = False

    def __init__(self, name: str, estimate: float, lower: float, upper: float) -> None:
        self.name, self.estimate, self.lower, self.upper = name, estimate, lower, upper

    @abstractmethod
    def at(self, values: Array) -> Pair: ...

    @abstractmethod
    def interval(self, level: float) -> Interval:
        """The values that neither one-sided test rejects at half of the rest."""

    def statistic(self, value: float) -> tuple[str, float, tuple[float, ...]]:
        """The statistic's name, its value and its degrees of freedom."""
        greater, less = (float(tail[0]) for tail in self.at(np.array([value])))
        return "z", float(-ndtri(greater) if greater < less else ndtri(less)), ()

    def p_values(self, values: Array, alternative: str = "two-sided") -> Array:
        greater, less = self.at(values)
        return np.minimum({"greater": greater, "less": less}.get(alternative, 2 * np.minimum(greater, less)), 1.0)


class OnHeights(Tails):
    """Tails that are a function of the target's height. `anchor` is a finite height near the estimate, and a step."""

    def __init__(self, name: str, estimate: float, scale: Range | Tabulated, anchor: tuple[float, float]) -> None:
        super().__init__(name, estimate, scale.lower, scale.upper)
        self.scale, self.anchor = scale, anchor

    @abstractmethod
    def at_heights(self, heights: Array) -> Pair: ...

    def heights(self, values: Array) -> Array:
        heights = self.scale.unconstrain(values)
        return np.where(np.isinf(heights), np.copysign(FAR, heights), heights)

    def at(self, values: Array) -> Pair:
        with np.errstate(all="ignore"):
            return self.at_heights(self.heights(values))

    def interval(self, level: float) -> Interval:
        with np.errstate(all="ignore"):
            heights = [self._limit(side, (1 - level) / 2) for side in (-1, 1)]
        lower, upper = (
            End(float(self.scale.constrain(np.array(height))), "crossed")
            if np.isfinite(height)
            else End.of_range(self.upper if height > 0 else self.lower)
            for height in heights
        )
        return Interval(((lower, upper),))

    def _limit(self, side: int, chance: float) -> float:
        from scipy.optimize import brentq

        def excess(height: float) -> float:
            # Tails are nearly straight on the normal scale.
            return float(np.clip(ndtri(self.at_heights(np.array([height]))[side > 0][0]), -40, 40) - ndtri(chance))

        height, step = self.anchor
        is_inside = (previous := excess(height)) > 0
        step *= side if is_inside else -side
        for _ in range(MOST_STEPS):
            found = excess(height + step)
            if np.isnan(found) and abs(step) < 1e-6 * self.anchor[1]:
                raise self.broken(height)
            if np.isnan(found):
                step /= 3
            elif (found > 0) != is_inside:
                return brentq(excess, height, height + step, xtol=1e-11 * self.anchor[1])
            else:
                height, step = height + step, 2 * step
                # A score can level off short of its cut-off, as a negative binomial's does.
                is_level = 0 < abs(found - previous) < 1e-7
                if is_level or self.scale.constrain(np.array(height)) in (self.lower, self.upper):
                    break
                previous = found
        return float(np.copysign(np.inf, step))

    def broken(self, height: float) -> NotApplicableError:
        return NotApplicableError(
            f"It breaks down near {float(self.scale.constrain(np.array(height))):.6g}, where the other estimates reach "
            "a boundary or the information fails. Use 'likelihood_ratio'."
        )


class Counted(OnHeights):
    """The exact tails of a discrete statistic. `share` is how much of its observed value's own chance each holds."""

    method, is_discrete, share = "exact", True, 1.0

    @abstractmethod
    def with_and_without(self, heights: Array) -> tuple[Pair, Pair]:
        """The tails with the observed value, and those strictly beyond it."""

    def at_heights(self, heights: Array) -> Pair:
        (greater, less), (above, below) = self.with_and_without(heights)
        greater, less = above + self.share * (greater - above), below + self.share * (less - below)
        return np.minimum(greater, 1.0), np.minimum(less, 1.0)

    def mid_p(self) -> "Counted":
        halved = copy(self)
        halved.method, halved.is_discrete, halved.share = "mid_p", False, 0.5
        return halved
