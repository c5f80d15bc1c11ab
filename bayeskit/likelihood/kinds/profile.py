"""The profile likelihood."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.declaration.targets import Target
from bayeskit.likelihood.enumeration import Enumeration
from bayeskit.likelihood.estimates import Estimates
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array
from bayeskit.results.interval import Interval


def eliminate(problem: Problem, target: Target) -> Shape:
    if problem.integers:
        return Enumeration.of(problem).profile(target)
    return problem.profile(problem.full, problem.quantity(target))


def joint(problem: Problem) -> Likelihood:
    return (Enumeration.of(problem).best if problem.integers else problem).full


@dataclass(frozen=True, eq=False)
class EnumeratedEstimates(Estimates):
    """With an integer parameter the likelihood has no curvature, so there are no standard errors."""

    problem: Problem

    @cached_property
    def _shapes(self) -> list[Shape]:
        return [eliminate(self.problem, self.problem.element(position)) for position in self.positions.tolist()]

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        fixed = Enumeration.of(self.problem).best.fixed
        values = np.array([fixed.get(shape.name, shape.estimate) for shape in self._shapes])
        return values, np.full(len(values), np.nan), np.ones(len(values), dtype=bool)

    def covariance(self) -> Array:
        return np.outer(self.errors, self.errors)

    def intervals(self, k: float, chosen: Array) -> list[tuple[float, Interval | None]]:
        return [(self.values[index], self._shapes[index].interval(np.log(k))) for index in chosen]


def estimates(problem: Problem, likelihood: Likelihood, positions: Array) -> Estimates:
    if problem.integers:
        return EnumeratedEstimates(likelihood, problem.layout, positions, problem)
    return Estimates(likelihood, problem.layout, positions)


KIND = Kind(
    "profile", "Nuisance parameters are maximised out.", eliminate, joint, compared=eliminate, estimates=estimates
)
