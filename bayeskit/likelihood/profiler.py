"""The one profiler: a quantity's estimate, curve and intervals under any likelihood."""

from collections.abc import Callable

import numpy as np

from bayeskit.errors import ConvergenceError
from bayeskit.likelihood.climbing import Summit
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.quantities import Quantity
from bayeskit.likelihood.ridges import Peak, Ridges
from bayeskit.likelihood.shapes import Shape
from bayeskit.likelihood.tracing import HigherPointError
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import Frame
from bayeskit.results.interval import Interval


class Profile(Shape):
    """Every search starts afresh from the maximum. One that finds a higher point replaces that maximum."""

    def __init__(
        self, likelihood: Likelihood, quantity: Quantity, remark: Callable[[Likelihood], str] = lambda _: ""
    ) -> None:
        self.whole, self.quantity, self._remark = likelihood, quantity, remark
        self.name, self.lower, self.upper = quantity.name, quantity.scale.lower, quantity.scale.upper
        self._ridges: Ridges | None = None
        # Set where a search in other coordinates has placed the peak exactly at an end of the range.
        self.known_peak: Peak | None = None

    @property
    def _nothing_maximised(self) -> bool:
        return self.whole.objective.size == 1 and self.quantity.contrast is not None

    @property
    def is_true(self) -> bool:
        return self.whole.is_density and self._nothing_maximised

    @property
    def method(self) -> str:
        return self.whole.method + ", maximised over the other parameters" * (not self._nothing_maximised)

    @property
    def note(self) -> str:
        return f"{self._remark(self.whole)} {self.whole.remark}".strip()

    @property
    def maximised(self) -> Likelihood:
        """The likelihood whose points are searched: without any separated rows that have no bearing on the target."""
        finite = self.whole.finite
        return finite if self.quantity.is_determined_by(finite.objective) else self.whole

    def frame_at(self, height: float) -> Frame | None:
        """The quadratic model at the constrained maximum, if that is finite and smooth."""
        return self._run(lambda ridges: ridges.frame_at(height))

    def summit_at(self, height: float) -> Summit | None:
        """The constrained maximum, if the height can be reached."""
        return self._run(lambda ridges: ridges.summit_at(height))

    @property
    def anchor(self) -> tuple[float, float]:
        """A finite height at or near the estimate's, and a typical step from it."""
        return self._run(lambda ridges: (ridges.tracer.height_at_home, ridges.tracer.spread))

    def _run[T](self, task: Callable[[Ridges], T]) -> T:
        with np.errstate(all="ignore"):
            for _ in range(4):
                likelihood = self.maximised
                if self._ridges is None or self._ridges.maximum is not likelihood.maximum:
                    self._ridges = Ridges(likelihood, self.quantity)
                    if self.known_peak:
                        self._ridges.peak = self.known_peak
                try:
                    return task(self._ridges)
                except HigherPointError as higher:
                    likelihood.adopt(higher.point)
                    self.known_peak = None
        raise ConvergenceError(f"The likelihood of {self.quantity.name!r} keeps rising. Give rough values with start=.")

    @property
    def peak(self) -> Peak:
        return self._run(lambda ridges: ridges.peak)

    @property
    def estimate(self) -> float:
        return self._run(lambda ridges: ridges.estimate())

    @property
    def standard_error(self) -> float:
        peak = self.peak
        return float(peak.error * self.quantity.scale.slope(np.array(peak.height))) if peak.error > 0 else np.nan

    def log(self, values: Array) -> Array:
        return self._run(lambda ridges: ridges.log(values))

    def interval(self, drop: float) -> Interval:
        return self._run(lambda ridges: ridges.interval(drop))
