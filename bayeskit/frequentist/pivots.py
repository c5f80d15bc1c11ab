"""Exact tails from a pivot: a normal, Student or gamma quantity whose law holds no parameter."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import gammainc, gammaincc, ndtr, stdtr

from bayeskit.declaration.evaluation import parameters_in
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.frequentist.tails import OnHeights, Pair
from bayeskit.likelihood import nodes
from bayeskit.likelihood.linear_model import linear_model, residual_sum_of_squares
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.spreads import are_normal
from bayeskit.numerics.arrays import Array


class Studentised(OnHeights):
    """The estimate's height less the target's, over the `error`, is Student's t: normal if `freedom` is infinite."""

    method = "exact"

    def __init__(self, profile: Profile, error: float, freedom: float = np.inf) -> None:
        super().__init__(profile.name, profile.estimate, profile.quantity.scale, (profile.peak.height, error))
        self.freedom = freedom
        self.note = f"Student's t on {freedom:,.10g} degrees of freedom." if freedom < np.inf else ""

    def distances(self, values: Array) -> Array:
        return (self.anchor[0] - self.heights(values)) / self.anchor[1]

    def at_heights(self, heights: Array) -> Pair:
        t = (self.anchor[0] - heights) / self.anchor[1]
        return (ndtr(-t), ndtr(t)) if np.isinf(self.freedom) else (stdtr(self.freedom, -t), stdtr(self.freedom, t))

    def statistic(self, value: float) -> tuple[str, float, tuple[float, ...]]:
        t = float(self.distances(np.array([value]))[0])
        return ("z", t, ()) if np.isinf(self.freedom) else ("t", t, (self.freedom,))


class GammaPivot(OnHeights):
    """At the true height, `pivot` is gamma with this `shape`. The log-likelihood is `power` × its log, less itself."""

    method = "exact"

    def __init__(
        self, profile: Profile, estimate: float, pivot: Callable[[Array], Array], shape: float, power: float
    ) -> None:
        super().__init__(profile.name, estimate, profile.quantity.scale, profile.anchor)
        self.pivot, self.shape, self.power = pivot, shape, power
        self._is_rising = bool(np.diff(pivot(self.anchor[0] + self.anchor[1] * np.array([-1.0, 1.0])))[0] > 0)
        self.note = f"Chi-squared on {2 * shape:,.10g} degrees of freedom."

    def at_heights(self, heights: Array) -> Pair:
        pivots = self.pivot(heights)
        below, above = gammainc(self.shape, pivots), gammaincc(self.shape, pivots)
        return (below, above) if self._is_rising else (above, below)

    def statistic(self, value: float) -> tuple[str, float, tuple[float, ...]]:
        return "χ²", 2 * float(self.pivot(self.heights(np.array([value])))[0]), (2 * self.shape,)


def line_of(contrast: Predictor, size: int) -> Callable[[Array], Array]:
    """A point of the layout at each height of a contrast."""
    axis = contrast.coefficients(size)
    return lambda heights: np.outer(heights - contrast.offset[0], axis / (axis @ axis))


def without_unrelated(problem: Problem, target: Target) -> Problem:
    """Only the observations that are tied to the target by shared parameters."""
    declaration, names = problem.declaration, {each.name for each in parameters_in(target.expression)}
    read = {
        name: {each.name for each in parameters_in(*observed.distribution.arguments.values())}
        for name, observed in declaration.observed.items()
    }
    for _ in read:
        names = names.union(*(own for own in read.values() if own & names))
    kept = {name: observed for name, observed in declaration.observed.items() if read[name] & names}
    if len(kept) == len(read):
        return problem
    parameters = {name: each for name, each in declaration.parameters.items() if name in names}
    return Problem(replace(declaration, observed=kept, parameters=parameters))


def normal_pivot(problem: Problem, target: Target) -> OnHeights | None:
    """For a contrast of a normal linear model's coefficients, or for its SD."""
    terms, quantity = problem.terms, problem.quantity(target)
    contrast = quantity.contrast
    if contrast is None or not are_normal(terms) or any(isinstance(t.arguments["mu"], nodes.Call) for t in terms):
        return None
    profile = problem.profile(problem.full, quantity)
    if all("sigma" in term.known for term in terms):
        known = Studentised(profile, profile.peak.error)
        known.note = "Normal, since the SD is known."
        return known
    try:
        model = linear_model(problem)
    except NotApplicableError:
        return None
    if not contrast.coefficients(problem.layout.size)[model.position]:
        # The observed information holds the maximum-likelihood variance, and t needs the unbiased one.
        return Studentised(profile, profile.peak.error * np.sqrt(model.count / model.freedom), model.freedom)
    if (
        quantity.position(problem.layout.size) is None
        or not problem.layout.parameter_at(model.position).range.lower >= 0
    ):
        return None
    squares, line = residual_sum_of_squares(problem, model), line_of(contrast, problem.layout.size)

    def pivot(heights: Array) -> Array:
        return squares / 2 / nodes.value(model.sigma, line(heights))[:, 0] ** 2

    return GammaPivot(profile, profile.estimate, pivot, model.freedom / 2, model.count / 2)
