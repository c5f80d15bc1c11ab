"""The profile predictive likelihood of a total: the density of the sample and that total together, at its highest.

The total is one more coordinate of an objective, so the profiler finds its curve as it would a parameter's.
"""

from functools import cached_property

import numpy as np

from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.populations import Census
from bayeskit.declaration.ranges import Range
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.information import MOST_PARAMETERS
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.nodes import Predictor, call
from bayeskit.likelihood.objective import Objective
from bayeskit.likelihood.population import laws
from bayeskit.likelihood.population.laws import SumLaw
from bayeskit.likelihood.population.moments import Grouped, Independent
from bayeskit.likelihood.prediction import Prediction
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import Quantity
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Frame, Level, Local
from bayeskit.results.interval import End, Interval


def sum_law(census: Census, is_normal: bool) -> SumLaw:
    law, units, is_mixed = census.written.distribution, census.counts.sum(), bool(census.declaration.effects)
    least, most = units * law.support.lower, units * law.support.upper
    if law.trials is not None:
        trials = census.declaration.resolver(census.rest)(law.arguments[law.trials], rows=True)
        most = float(np.sum(evaluate(trials, {}) * census.counts))
    is_exact = not is_mixed and len(census.counts) == 1 and law.summed(1.0) is not None
    if np.isinf(least):
        return SumLaw(laws.NormalSum, "normal", is_normal)
    if np.isfinite(most) and law.support.whole:
        return SumLaw(laws.BinomialSum, "binomial" if is_exact else "double binomial", is_exact, least, most)
    if np.isfinite(most):
        return SumLaw(laws.BetaSum, "beta", units == 1 and not is_mixed, least, most)
    if isinstance(law, Poisson) and not is_mixed:
        return SumLaw(laws.PoissonSum, "Poisson", True, least)
    if law.support.whole:
        return SumLaw(laws.NegativeBinomialSum, "negative binomial", is_exact, least)
    if isinstance(law, LogNormal):
        return SumLaw(laws.LogNormalSum, "lognormal", not is_mixed and units == 1, least)
    return SumLaw(laws.GammaSum, "gamma", is_exact, least)


class WithTotal(Objective):
    """One more coordinate gives the rest's total a `height`, which is its value on the unbounded scale of its range.

    That coordinate is only the part of the height that the parameters do not predict, since the height itself is
    all but a function of them if the sample is a small share of the population.
    """

    levels, constant, unimodal, has_cliffs, has_few_rows = 0, 0.0, False, True, False
    advice = "The density of a few, very skewed units' total is infinite at zero. Use the posterior."

    def __init__(self, sample: Likelihood, moments: Independent | Grouped, law: SumLaw) -> None:
        self._base, self._moments, base = sample.objective, moments, sample.objective
        self.range, self.terms, self.size = Range(law.least, law.most), [], base.size + 1
        self.has_walls, self.has_kinks, self.has_mirrors = base.has_walls, base.has_kinks, base.has_mirrors
        self.logarithmic = np.append(base.logarithmic, not self.range.is_real)
        axes = Predictor(np.zeros(1), np.arange(self.size), np.eye(self.size))
        self.coordinates = Coordinates([(axes, np.ones(self.size))], self.size, range(0))
        height, mean, variance = map(Predictor.scalar, range(3))
        if not self.range.is_real:
            height = call("expit" if self.range.is_bounded else "exp", height)  # type: ignore[assignment]
            mean = Predictor.scalar(1, 1.0, -law.least)
        width = [law.most - law.least] * self.range.is_bounded
        self._density = RowSum(call(law.law, height, mean, variance, *width), np.ones(1))
        anchor = sample.summits[0].anchor
        self._begin_at(anchor.point)
        if isinstance(base, MixedObjective):
            self.has_rivals, self.enough_gain = True, 1e-8
            self._errors = np.linalg.norm(base.free(anchor.solver.root.T), axis=0)

    def _begin_at(self, point: Array) -> None:
        mean, variance = self._moments.local(point)
        if not (np.isfinite(mean.value) and 0 < variance.value < np.inf):
            raise NotApplicableError(
                "At the estimates, some unit that was not sampled has no finite mean and variance. Check that the "
                "rest's columns lie within the model's reach, and that its tails are not too heavy."
            )
        centre = self.range.unconstrain(np.array(mean.value))
        self.height = np.append(mean.gradient / self.range.slope(centre), 1.0)
        self._start = np.append(point, centre - point @ self.height[:-1])

    def starts(self) -> Array:
        return self._start[None]

    def contrasts(self, coefficients: Array) -> Array:
        return coefficients

    def reach(self, point: Array) -> Array:
        own = np.append(np.ones(self._base.levels), self._base.reach(point[:-1]))
        return np.append(own, 1.0 if self.logarithmic[-1] else np.inf)

    def is_mirror(self, frame: Frame, point: Array) -> bool:
        error = np.linalg.norm(self.height @ frame.solver.root)
        return self.has_mirrors and bool(abs((point - frame.point) @ self.height) < 0.1 * error)

    def rivals(self, point: Array, value: float, level: Level) -> Array:
        """An SD that the sample puts near zero may do better away from it, for a total that is far from expected."""
        base = self._base
        if not isinstance(base, MixedObjective):
            return super().rivals(point, value, level)
        folded = [position for part in base.chart.parts for position in part.folded]
        free, errors = base.free(point[:-1]), self._errors[folded]
        if (np.abs(free[folded]) > errors).all():
            return super().rivals(point, value, level)
        free[folded] += np.copysign(1.5 * errors, free[folded])
        moved = base.standard(free)
        return np.append(moved, point[-1] - (moved - point[:-1]) @ self.height[:-1])[None]

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        sample, (mean, variance) = self._base.local(point[:-1], barrier), self._moments.local(point[:-1])
        total = self._density.local(np.array([point @ self.height, mean.value, variance.value]))
        slopes = np.array([self.height, np.append(mean.gradient, 0.0), np.append(variance.gradient, 0.0)])
        information = slopes.T @ total.information.dense @ slopes
        bends = sample.information.plus(mean.information, total.gradient[1]).plus(
            variance.information, total.gradient[2]
        )
        information[:-1, :-1] += bends.whole()
        gradient = np.append(sample.gradient, 0.0) + total.gradient @ slopes
        return Local(sample.value + total.value, gradient, Arrow.of(information))

    def values(self, points: Array) -> Array:
        inputs = np.column_stack([points @ self.height, *self._moments.values(points[:, :-1])])
        return self._base.values(points[:, :-1]) + self._density.values(inputs)

    def slopes(self, points: Array) -> tuple[Array, Array]:
        found = [self.local(point) for point in points]
        return np.array([each.value for each in found]), np.reshape([each.gradient for each in found], points.shape)


class Predictive:
    def __init__(self, problem: Problem, census: Census) -> None:
        if problem.full.objective.size > MOST_PARAMETERS:
            raise NotApplicableError(f"It allows {MOST_PARAMETERS:,} parameters. Make a factor a random effect.")
        # With its groups, a resolver would leave out the effects of those that were not sampled.
        distribution, resolver = census.written.distribution, census.declaration.resolver(census.rest, groups=False)
        (mean, variance), self._census, self._sign = distribution.moments(), census, 1.0
        if distribution.trials or distribution.support.is_bounded:
            trials = distribution.arguments.get(str(distribution.trials), 1.0)
            if 2 * census.seen > np.sum(census.observed.frequencies * census.observed.known.get("n", 1.0)):
                # A share near one has lost its digits, so the failures are counted instead.
                mean, self._sign = trials * (1 - distribution.mean_response()), -1.0
        resolved = [resolver(each, rows=True) for each in (mean, variance)]
        Prediction(problem, problem.full, resolved[0], len(census.counts)).require_estimable()
        trees = [problem.lowered(Target("a moment", each)) for each in resolved]
        with np.errstate(all="ignore"):
            if isinstance(problem, MixedProblem):
                law = sum_law(census, (grouped := Grouped(problem, trees, census)).is_normal)
                self._objective = WithTotal(problem.full, grouped, law)
            else:
                law = sum_law(census, isinstance(distribution, Normal))
                self._objective = WithTotal(
                    problem.full, Independent(problem.full.objective, trees, census.counts), law
                )
        words = f"is {law.name}" if law.is_exact else f"is approximated by the {law.name} with its mean and variance"
        method = f"the joint density of the sample and of the others' total, whose law {words}"
        self._likelihood = Likelihood(self._objective, method, keeps=[], is_density=False)
        self._likelihood.remark = "" if law.is_exact else f"The law of the unsampled total {words}."

    def shape(self, name: str, divisor: float) -> Shape:
        """That of the population's total over a divisor."""
        rest, seen = self._objective.range, self._census.seen
        scale = Range((seen + rest.lower) / divisor, (seen + rest.upper) / divisor)
        slope, offset = (self._sign, 0.0) if rest.is_bounded else (1.0, -np.log(divisor))
        if rest.is_real:
            slope, offset = 1 / divisor, seen / divisor
        height = Predictor.scalar(np.arange(self._objective.size), slope * self._objective.height, offset)
        profile = Profile(self._likelihood, Quantity(name, height, scale, not rest.is_real))
        return Counted(profile, divisor) if self._census.written.distribution.support.whole else profile


class Counted(Shape):
    """A whole number over a `divisor`. The estimate and the limits are such values, and between them it is smooth."""

    def __init__(self, smooth: Profile, divisor: float) -> None:
        self._smooth, self._divisor = smooth, divisor
        self.name, self.lower, self.upper = smooth.name, smooth.lower, smooth.upper

    def _rounded(self, value: float, side: int) -> float:
        whole = side * np.ceil(side * value * self._divisor - 1e-7) / self._divisor
        return float(np.clip(whole, self.lower, self.upper)) + 0.0

    @cached_property
    def _peak(self) -> tuple[float, float]:
        nearest = np.array([self._rounded(self._smooth.estimate, side) for side in (-1, 1)])
        logs = self._smooth.log(nearest)
        return float(nearest[logs.argmax()]), float(logs.max())

    @property
    def estimate(self) -> float:
        return self._peak[0]

    @property
    def standard_error(self) -> float:
        return self._smooth.standard_error

    @property
    def method(self) -> str:
        return self._smooth.method

    @property
    def note(self) -> str:
        return self._smooth.note

    def log(self, values: Array) -> Array:
        return np.minimum(self._smooth.log(values) - self._peak[1], 0.0)

    def interval(self, drop: float) -> Interval:
        def inside(end: End, side: int) -> End:
            return End(self._rounded(end.value, side), end.status)

        ends = self._smooth.interval(drop - self._peak[1]).ends
        pieces = [(inside(lower, 1), inside(upper, -1)) for lower, upper in ends]
        return Interval(tuple(piece for piece in pieces if piece[0].value <= piece[1].value))
