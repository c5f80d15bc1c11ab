"""Owen's empirical likelihood ratio of a system of estimating equations, as an objective."""

from dataclasses import replace

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.equations.reweighting import reweighted_roots
from bayeskit.likelihood.equations.systems import System, Values
from bayeskit.likelihood.objective import Adjusted, Objective
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.arrow import Arrow, inverse_root
from bayeskit.numerics.newton import Level, Local
from bayeskit.numerics.tilting import tilts
from bayeskit.numerics.whitening import whiten

# Points are taken together in batches of about this many numbers.
BATCH = 200_000
# With fewer units than this for each equation, a profile may have another ridge, on which other units are heavy.
FEW_UNITS, MOST_SEARCHED = 15, 12
# With more than this, a whole curve is solved for at once.
MANY_UNITS = 100
# Such ridges are sought down to this log-likelihood, and so many are followed up.
DEEPEST_SEARCH, RIVALS = 12.0, 3
# Equations whose spread in some direction is below this share of their size do not vary in it.
NO_SPREAD = 1e-7


class OnEquations(Adjusted):
    """A function of a system, in the coordinates of a `base` objective. It is climbed from one `start`."""

    def __init__(self, base: Objective, system: System, start: Array) -> None:
        super().__init__(base)
        self.system, self.start, self.counts = system, start, system.units.counts
        self.constant, self.unimodal, self.has_walls, self.has_cliffs = 0.0, False, False, True
        self.has_few_rows, self.has_one_ridge = False, float(self.counts.sum()) > MANY_UNITS * system.count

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
            f"The estimating equations do not vary independently over the {system.units.noun}. "
            + (
                f"There must be more {system.units.noun} than equations: {system.count + 1:,} at the least."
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
        is_few = float(self.counts.sum()) < FEW_UNITS * system.count and system.count <= MOST_SEARCHED
        self.has_rivals = not self.unimodal and 1 < self.size == system.count and is_few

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

    def rivals(self, point: Array, value: float, level: Level) -> Array:
        """Roots for other weights of this likelihood that carry the target further, drawn back to the level."""
        if not self.has_rivals or value < -DEEPEST_SEARCH:
            return super().rivals(point, value, level)
        side = np.sign(level.height - level.value(self.start))
        ends = reweighted_roots(self.system, self.start, side * level.function(point).gradient, -value)
        margin = 1e-5 * abs(level.height - level.value(self.start))
        beyond = np.nan_to_num([side * (level.value(end) - level.height) for end in ends], nan=0.0)
        found = []
        for end in (ends[index] for index in np.argsort(-beyond)[:RIVALS] if beyond[index] > margin):
            found.append(level.restore(end, (end - self.start) / (level.value(end) - level.value(self.start))))
        return np.reshape([each for each in found if each is not None], (-1, self.size))
