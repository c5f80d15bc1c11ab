"""Owen's empirical likelihood ratio of a system of estimating equations, as an objective."""

from dataclasses import replace

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.equations.systems import System, Values
from bayeskit.likelihood.objective import Adjusted, Objective
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.arrow import Arrow, inverse_root
from bayeskit.numerics.newton import Local
from bayeskit.numerics.tilting import tilts
from bayeskit.numerics.whitening import whiten

# Points are taken together in batches of about this many numbers.
BATCH = 200_000
# Equations whose spread in some direction is below this share of their size do not vary in it.
NO_SPREAD = 1e-7


class OnEquations(Adjusted):
    """A function of a system, in the coordinates of a `base` objective. It is climbed from one `start`."""

    def __init__(self, base: Objective, system: System, start: Array) -> None:
        super().__init__(base)
        self.system, self.start, self.counts = system, start, system.units.counts
        self.constant, self.unimodal, self.has_walls, self.has_cliffs = 0.0, False, False, True
        self.has_few_rows = False

    def starts(self) -> Array:
        return self.start[None]

    def slopes(self, points: Array) -> tuple[Array, Array]:
        batches = spans(len(points), BATCH // (self.system.count * len(self.counts)))
        found = [self._slopes(self.system.at(points[batch])) for batch in batches]
        return np.concatenate([values for values, _ in found]), np.vstack([gradients for _, gradients in found])

    def _slopes(self, values: Values) -> tuple[Array, Array]:
        raise NotImplementedError


def whitened(system: System, point: Array) -> System:
    """The combinations of the equations whose sums have unit variance at this point, and no covariance."""
    values, counts = system.at(point[None]), system.units.counts
    vectors, sizes = values.vectors[0], values.sizes
    found = whiten([(np.arange(system.count), vectors.T, counts)], sizes)
    if found.null.size or np.abs(found.basis * sizes[:, None]).max() > 1 / NO_SPREAD:
        raise NotApplicableError(
            f"The {system.count:,} estimating equations do not vary independently over the {system.units}. "
            + (
                "They need more units than there are equations."
                if len(counts) <= system.count
                else "One may repeat the others, or a parameter may rest on one unit, as does a factor's level that "
                "occurs once. Drop that equation, or merge that level."
            )
        )
    return replace(system, mixing=found.basis.T if system.mixing is None else found.basis.T @ system.mixing)


class Empirical(OnEquations):
    """It is NaN wherever zero is outside the convex hull of the units' equations."""

    advice = "The equations may be at odds with the data, or the units too few for so many of them."

    def __init__(self, base: Objective, system: System, start: Array) -> None:
        super().__init__(base, whitened(system, start), start)
        # Equations that differ from unit to unit only by a constant, as a mean's do, have a concave likelihood.
        self.unimodal = system.is_a_shift

    def inside(self, points: Array) -> Array:
        """The first point if it has any likelihood, and otherwise the likeliest."""
        values = self.values(points[:1])
        values = self.values(points) if np.isnan(values[0]) else values
        if np.isnan(values).all():
            raise NotApplicableError(
                f"Zero is outside the convex hull of the equations at GMM's estimates, and all around. {self.advice}"
            )
        return points[np.nanargmax(values)]

    def _slopes(self, values: Values) -> tuple[Array, Array]:
        tilt, divisors = tilts(values.vectors, self.counts)
        return -np.log(divisors) @ self.counts, -values.gradients(tilt, self.counts / divisors)

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        values = self.system.at(point[None])
        (tilt,), (divisors,) = tilts(values.vectors, self.counts)
        if np.isnan(tilt[0]):
            return Local(np.nan, np.zeros(self.size), Arrow.zeros(0, self.size))
        weights, vectors, slopes = self.counts / divisors, values.vectors[0], values.unit_gradients(tilt)
        bent = vectors * (weights / divisors)
        # The tilt follows the point, which adds the last term to the curvature at a fixed tilt.
        moves = inverse_root(bent @ vectors.T)[0].T @ (values.jacobian(weights) - bent @ slopes.T)
        information = values.hessian(tilt, weights) - (slopes * (weights / divisors)) @ slopes.T + moves.T @ moves
        return Local(-float(np.log(divisors) @ self.counts), -slopes @ weights, Arrow.of(information))
