"""The large-sample methods that refit at each value: the likelihood ratio, the score and Barndorff-Nielsen's r*."""

from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from bayeskit.errors import ConvergenceError, ModelError, NotApplicableError
from bayeskit.frequentist.tails import OnHeights, Pair, Tails
from bayeskit.likelihood.information import MOST_PARAMETERS, expected_information
from bayeskit.likelihood.kinds.conditional import canonical_link
from bayeskit.likelihood.maximum import Likelihood, is_regular
from bayeskit.likelihood.objective import RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.sample_space import SampleSpace
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow, Solver
from bayeskit.numerics.newton import Frame
from bayeskit.results.interval import Interval

# Twice a log ratio that is below this is a maximum on the boundary itself.
NO_DROP = 1e-7
# In standard errors. Nearer the estimate than this, r*'s correction is 0/0 and is interpolated.
NEAR = 0.1


def require_regular(problem: Problem, shape: Shape | None = None) -> None:
    if problem.integers:
        raise NotApplicableError("Its large-sample law needs a likelihood that is smooth, and an integer's is not.")
    if problem.is_declared and not problem.declaration.is_cox and problem.full.objective.edges:
        raise NotApplicableError("Its large-sample law fails where the outcome's range depends on the parameters.")
    if shape is not None and np.isnan(shape.estimate):
        raise NotApplicableError("Many values are equally likely, so there is no estimate to test against.")


class LikelihoodRatio(Tails):
    method = "likelihood_ratio"

    def __init__(self, problem: Problem, shape: Shape) -> None:
        require_regular(problem, shape)
        super().__init__(shape.name, shape.estimate, shape.lower, shape.upper)
        self._shape = shape

    def roots(self, values: Array) -> Array:
        return np.where(values < self.estimate, 1.0, -1.0) * np.sqrt(np.maximum(-2 * self._shape.log(values), 0.0))

    def at(self, values: Array) -> Pair:
        roots = self.roots(values)
        # With the truth at an end of its range, half of all estimates are there too.
        is_still = roots**2 < NO_DROP
        greater, less = (is_still & (values == end) for end in (self.lower, self.upper))
        return np.where(greater, 1.0, ndtr(-roots)), np.where(less, 1.0, ndtr(roots))

    def interval(self, level: float) -> Interval:
        return self._shape.interval(float(ndtri((1 + level) / 2) ** 2 / 2))

    def statistic(self, value: float) -> tuple[str, float, tuple[float, ...]]:
        return "χ²", float(self.roots(np.array([value]))[0] ** 2), (1,)


class Refitted(OnHeights):
    """A standard normal `root` at each constrained maximum."""

    def __init__(self, problem: Problem, shape: Shape) -> None:
        require_regular(problem, shape)
        if not isinstance(shape, Profile) or shape.whole.objective.has_kinks:
            raise NotApplicableError(
                "It needs the slopes of a smooth likelihood of independent rows. Use 'likelihood_ratio'."
            )
        super().__init__(shape.name, shape.estimate, shape.quantity.scale, shape.anchor)
        self._problem, self._profile = problem, shape

    def root(self, height: float) -> float:
        raise NotImplementedError

    def at_heights(self, heights: Array) -> Pair:
        roots = np.full(len(heights), np.nan)
        for index, height in enumerate(heights.tolist()):
            with suppress(ConvergenceError, ModelError, np.linalg.LinAlgError):
                roots[index] = self.root(height)
        return ndtr(-roots), ndtr(roots)

    def at(self, values: Array) -> Pair:
        is_end = np.isinf(heights := self.scale.unconstrain(values))
        greater, less = 1.0 * (heights > 0), 1.0 * (heights < 0)
        greater[~is_end], less[~is_end] = super().at(values[~is_end])
        if np.isnan(greater).any():
            raise self.broken(heights[np.isnan(greater)][0])
        return greater, less

    def _limit(self, side: int, chance: float) -> float:
        limit = side * np.inf if self._profile.peak.height == side * np.inf else super()._limit(side, chance)
        if np.isinf(limit) and self._profile.quantity.is_ratio:
            raise NotApplicableError("The denominator may be zero, so the set is in pieces. Use 'likelihood_ratio'.")
        return limit


def score_information(problem: Problem, likelihood: Likelihood, point: Array, observed: Arrow) -> tuple[Arrow, str]:
    """The expected information if there is one, or else the observed; and which it is."""
    objective = likelihood.objective
    if problem.is_declared and canonical_link(problem) and not problem.declaration.effects:
        return observed, "expected"  # They are the same.
    if isinstance(objective, RowObjective) and likelihood.is_density and objective.size <= MOST_PARAMETERS:
        with suppress(NotApplicableError):
            if likelihood is problem.full:
                return Arrow.of(expected_information(problem, point)), "expected"
    return observed, "observed"


class Score(Refitted):
    """Rao's. It gives Wilson's interval for a proportion, Pearson's test for a table and the log-rank test."""

    method = "score"

    def root(self, height: float) -> float:
        likelihood, summit = self._profile.maximised, self._profile.summit_at(height)
        if summit is None:
            return np.nan
        local = likelihood.objective.local(summit.point)
        information, which = score_information(self._problem, likelihood, summit.point, local.information)
        self.note, solver = f"With the {which} information. {self.source}".rstrip(), Solver(information)
        square = float(local.gradient @ solver.solve(local.gradient))
        is_sound = solver.definite or which == "expected"
        return float(np.copysign(np.sqrt(square), self._profile.peak.height - height)) if is_sound else np.nan

    def statistic(self, value: float) -> tuple[str, float, tuple[float, ...]]:
        return "χ²", self.root(float(self.heights(np.array([value]))[0])) ** 2, (1,)


def _dense(diagonal: Array, right: Array, below: Array, rest: Array) -> Array:
    return np.block([[np.diag(diagonal), right], [below, rest]])


class ModifiedRoot(Refitted):
    """r* = r + log(q / r) / r, where r is the likelihood root and q a Wald statistic in the canonical parameter."""

    method = "r_star"

    def __init__(self, problem: Problem, shape: Shape) -> None:
        problem.require_declared("It")
        if problem.declaration.effects or problem.declaration.is_cox:
            raise NotApplicableError("It needs a full likelihood of independent rows. Use a parametric bootstrap.")
        super().__init__(problem, shape)
        likelihood, profile = self._profile.maximised, self._profile
        self._is_canonical = canonical_link(problem) is not None
        is_usable = is_regular(likelihood) and (self._is_canonical or likelihood is profile.whole)
        if not (is_usable and profile.peak.error > 0):
            raise NotApplicableError("It needs one set of estimates that are finite and inside their ranges.")
        if likelihood.objective.size > MOST_PARAMETERS:
            raise NotApplicableError(f"It is limited to {MOST_PARAMETERS:,} parameters.")
        self._summit, objective = likelihood.summits[0], likelihood.objective
        self._space = None if self._is_canonical else SampleSpace(problem, objective, self._summit.point)
        self._log_size = np.linalg.slogdet(objective.local(self._summit.point).information.whole())[1]

    @cached_property
    def _home(self) -> tuple[Array, tuple[float, float]]:
        assert self._space is not None
        point = self._summit.point
        return self._space.canonical(point), np.linalg.slogdet(_dense(*self._space.at(point)))

    def _departure(self, frame: Frame) -> float:
        """q, at a constrained maximum."""
        move, log_change = self._summit.point - frame.point, 0.0
        if self._space is not None:
            slopes, (canonical, (home_sign, home_size)) = _dense(*self._space.at(frame.point)), self._home
            sign, size = np.linalg.slogdet(slopes)
            move = sign * home_sign * np.linalg.solve(slopes.T, canonical - self._space.canonical(frame.point))
            log_change = size - home_size
        bordered = np.block([[frame.information.whole(), frame.normal[:, None]], [frame.normal, 0.0]])
        return float(frame.normal @ move * np.exp(log_change + (self._log_size - np.linalg.slogdet(bordered)[1]) / 2))

    def _plain_and_correction(self, height: float) -> tuple[float, float]:
        frame = self._profile.frame_at(height)
        if frame is None:
            return np.nan, np.nan
        drop = max(self._summit.value - frame.local.value, 0.0)
        root = np.copysign(np.sqrt(2 * drop), self._profile.peak.height - height)
        return root, np.log(self._departure(frame) / root) / root

    def root(self, height: float) -> float:
        peak, (root, correction) = self._profile.peak, self._plain_and_correction(height)
        if abs(height - peak.height) < NEAR * peak.error:
            sides = peak.height + NEAR * peak.error * np.array([-1.0, 1.0])
            correction = np.interp(height, sides, [self._plain_and_correction(side)[1] for side in sides])
        return float(root + correction)

    def statistic(self, value: float) -> tuple[str, float, tuple[float, ...]]:
        return "r*", self.root(float(self.heights(np.array([value]))[0])), ()
