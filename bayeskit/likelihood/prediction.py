"""The fitted mean response on any rows."""

import numpy as np

from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotEstimableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.maximum import Likelihood, is_regular
from bayeskit.likelihood.nodes import Node
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import quantity
from bayeskit.numerics.arrays import Array


class Prediction:
    """Each row's mean is a target of its own. Most can be read off the maximum together."""

    def __init__(self, problem: Problem, likelihood: Likelihood, mean: Expression, rows: int) -> None:
        self.problem, self.likelihood, self.rows = problem, likelihood, rows
        self.mean: Node = problem.lowered(Target("mean", mean))

    def _determined(self, likelihood: Likelihood) -> Array:
        determined = np.ones(self.rows, dtype=bool)
        for predictor in nodes.predictors(self.mean):
            determined &= likelihood.objective.determines(predictor)
        return determined

    def is_known(self, row: int) -> bool:
        """Whether a row's mean is free of the parameters, as a reference row's hazard ratio is."""
        parts = nodes.predictors(nodes.take_rows(np.array([row]))(self.mean))
        return not any(part.coefficients(self.problem.layout.size).any() for part in parts)

    def profile(self, row: int) -> Profile:
        single = nodes.take_rows(np.array([row]))(self.mean)
        return Profile(self.likelihood, quantity(f"the mean of row {row}", single, self.problem.layout))

    def require_estimable(self) -> None:
        unseen = ~self._determined(self.likelihood)
        if unseen.any():
            raise NotEstimableError(
                f"The mean is not estimable in {unseen.sum():,} rows, the first at position {unseen.argmax()}: "
                "the model's data hold no such combination of values. Leave those rows out."
            )

    def values(self) -> Array:
        self.require_estimable()
        finite = self.likelihood.finite
        bind = nodes.predictor_mapper(finite.objective.bind)
        with np.errstate(all="ignore"):
            values = np.array(np.broadcast_to(nodes.value(bind(self.mean), finite.summits[0].point), self.rows))
        if not is_regular(finite) and finite.objective.has_walls:
            values = values.round(9)
        separated = np.flatnonzero(~self._determined(finite))
        if len(separated):
            values[separated] = self._limits(separated)
        return values

    def _limits(self, rows: Array) -> Array:
        """The means that separation sends to an end of their range, or leaves undetermined."""
        form, separation = nodes.linear_form(self.mean), self.likelihood.maximum.separation
        if form is None or separation is None:
            return np.array([self.profile(row).estimate for row in rows])
        with np.errstate(all="ignore"):
            return nodes.value(nodes.call(form[0], separation.headings(form[1].take(rows)) * np.inf), np.zeros(0))
