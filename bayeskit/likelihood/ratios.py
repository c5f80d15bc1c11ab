"""Profiles of a ratio whose denominator may change sign, such as a median dose or a number needed to treat.

The constraint N / D = h is held as N − h D = 0, which is smooth where the ratio itself has a pole. The two
infinities are then one place, so a set that reaches either of them comes back in from the other.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.likelihood.quantities import Height
from bayeskit.likelihood.tracing import Knot, Tracer
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import Frame, Level


@dataclass(frozen=True)
class RatioTracer(Tracer):
    numerator: Height
    denominator: Height

    @cached_property
    def _geometry(self) -> tuple[float, float, float]:
        """The height opposite the pole, how far around it the level sets turn fastest, and D's standard error."""
        anchor = self.home.anchor
        gradients = np.array([part.local(anchor.point).gradient for part in (self.numerator, self.denominator)])
        (own, shared), (_, variance) = gradients @ anchor.solver.solve(gradients).T
        centre = shared / variance
        width = np.sqrt(max(own / variance - centre**2, 0.0))
        return centre, width * (width > 1e-6 * abs(centre)), np.sqrt(variance)

    def level(self, height: float) -> Level:
        centre, width, error = self._geometry
        size = abs(self.numerator.value(self.home.anchor.point)) + error * (
            abs(height - centre) + width + 1e-4 * abs(height)
        )
        return Level(
            lambda point: self.numerator.local(point).plus(self.denominator.local(point), -height),
            lambda point: self.numerator.value(point) - height * self.denominator.value(point),
            0.0,
            1e-11 * size,
        )

    def _tangent(self, anchor: Frame) -> Array:
        below, tangent = self.denominator.local(anchor.point), anchor.tangent()
        return below.value * tangent + float(anchor.local.gradient @ tangent) * anchor.solver.solve(below.gradient)

    def _longest_step(self, knot: Knot, side: float) -> float:
        centre, width, _ = self._geometry
        inwards = side * (centre - knot.height) > 0
        return max(abs(knot.height - centre) * (0.5 if inwards else 2.0), width / 2)

    def _crosses_pole(self, anchor: Frame, point: Array, step: float) -> bool:
        return False

    def drops(self, origin: Knot, heights: Array) -> Array:
        # Where N and D move as one, the ratio never takes the central value, so no walk can pass it.
        centre, width, _ = self._geometry
        reachable = (width > 0) | ((heights - centre) * (origin.height - centre) > 0)
        drops = np.full(len(heights), -np.inf)
        drops[reachable] = super().drops(origin, heights[reachable])
        return drops

    def beyond_pole(self, side: float) -> Knot | None:
        """A knot far out on this side."""
        centre, width, error = self._geometry
        point = self.home.anchor.point
        height = centre + side * 100 * (
            width + abs(self.numerator.value(point) - centre * self.denominator.value(point)) / error
        )
        start = self.level(height).project(point)
        return None if start is None else self.knot(start, height, self.home.settled)
