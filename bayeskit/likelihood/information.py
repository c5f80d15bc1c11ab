"""The score and the information of a likelihood, in the parameters as they were declared."""

from functools import cached_property

import numpy as np

from bayeskit.errors import ModelError, NotApplicableError, NotEstimableError
from bayeskit.likelihood.given_totals import ConditionalObjective
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.quantities import Height, Quantity
from bayeskit.likelihood.scores import possible_outcomes, row_scores, terms_of
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import inverse_root
from bayeskit.numerics.whitening import weighted_gram

MOST_PARAMETERS = 3000


def expected_information(problem: Problem, point: Array) -> Array:
    """That of the full likelihood, in its standard coordinates."""
    objective = problem.full.objective
    information = np.zeros((objective.size, objective.size))
    for observed in problem.declaration.observed.values():
        try:
            with np.errstate(all="ignore"):
                possible = possible_outcomes(problem, observed, objective.free(point))
        except NotApplicableError as reason:
            raise NotApplicableError(f"There is no expected information. {reason}") from None
        terms = [term.with_predictors(objective.bind) for term in terms_of(problem, possible)]
        with np.errstate(all="ignore"):
            scores = row_scores(terms, possible.rows, point, np.eye(objective.size))
        information += weighted_gram(scores, possible.frequencies, scores)
    return information


class Information:
    """At `values`, or else at the estimates. `positions` leaves out the last share of a simplex, which is not free."""

    def __init__(
        self, problem: Problem, likelihood: Likelihood, positions: Array, values: dict[str, Array] | None
    ) -> None:
        self._problem, self._likelihood, self._objective = problem, likelihood, likelihood.objective
        layout, objective = problem.layout, likelihood.objective
        if problem.integers:
            raise NotApplicableError(
                "A likelihood has no slope in an integer parameter, so it has no score or information."
            )
        if objective.size > MOST_PARAMETERS:
            raise ModelError(
                f"An information matrix may have {MOST_PARAMETERS:,} rows, not {objective.size:,}. Use fit.se."
            )
        if objective.edges:
            raise NotApplicableError(
                "The outcome's range depends on the parameters, so its score has no mean of zero and no bound follows."
            )
        summit = likelihood.maximum.summits[0]
        free = None if values is None else layout.free(values)
        if not (likelihood.is_interior if free is None else np.isfinite(free).all()):
            raise NotApplicableError(
                "The estimates are infinite, on a boundary or not unique, or the values are at an end of a range. "
                "Give at= values inside the ranges."
            )
        self._point = summit.point if free is None else objective.standard(free)
        self._free = objective.free(self._point)[: layout.size] if free is None else free
        self.positions = np.array([j for j in positions.tolist() if layout.element(j).columns.tolist() == [j]])
        axes = np.zeros((len(self.positions), layout.size))
        axes[np.arange(len(axes)), self.positions] = 1.0
        self._axes = objective.standard(axes)
        if problem.declaration.strata is not None:
            # Columns are centred within strata, so this maximises the strata's effects out.
            self._axes[:, : objective.levels], self._point[: objective.levels] = 0.0, summit.point[: objective.levels]
        ranges = [(layout.parameter_at(j).range, self._free[[j]]) for j in self.positions.tolist()]
        self._slopes = np.concatenate([within.slope(entry) for within, entry in ranges])
        self._bends = np.concatenate([within.bend(entry) for within, entry in ranges])

    @cached_property
    def _local(self) -> tuple[Array, Array]:
        with np.errstate(all="ignore"):
            local = self._objective.local(self._point)
        if not local.is_finite():
            raise ModelError("The data are impossible at these values, so the log-likelihood has no slope there.")
        arrow = local.information
        return local.gradient, np.block([[np.diag(arrow.diagonal), arrow.cross], [arrow.cross.T, arrow.dense]])

    def score(self) -> Array:
        return self._axes @ self._local[0] / self._slopes

    @cached_property
    def _expected(self) -> Array:
        problem, objective = self._problem, self._objective
        problem.require_declared("The expected information")
        if isinstance(objective, ConditionalObjective):
            return self._local[1]  # It does not depend on the outcomes.
        if problem.declaration.is_cox or problem.declaration.effects or self._likelihood is not problem.full:
            raise NotApplicableError("This kind of likelihood has only an observed information. Ask for 'observed'.")
        return expected_information(problem, self._point)

    def matrix(self, kind: str) -> Array:
        if kind not in ("observed", "expected"):
            raise ModelError(f"The information is 'observed' or 'expected', not {kind!r}.")
        if kind == "observed" and self._objective.has_kinks:
            raise NotApplicableError(
                "The log-likelihood has kinks, so it has no observed information. Ask for 'expected'."
            )
        matrix = self._axes @ (self._expected if kind == "expected" else self._local[1]) @ self._axes.T
        if kind == "observed":
            matrix += np.diag(self._axes @ self._local[0] * self._bends)
        return matrix / np.outer(self._slopes, self._slopes)

    def inverse(self, kind: str) -> Array:
        root, is_definite, _ = inverse_root(self.matrix(kind))
        if not is_definite:
            raise NotEstimableError("The information is singular here: some parameters are aliased. Remove them.")
        return root @ root.T

    def bound(self, quantity: Quantity) -> float:
        """The Cramér–Rao bound on the variance of an unbiased estimate of a target."""
        self._problem.require_estimable(quantity, self._objective)
        with np.errstate(all="ignore"):
            local = Height(quantity.height, self._objective).local(self._point)
            slope = float(quantity.scale.slope(np.array(local.value)))
        return slope**2 * float(np.sum((local.gradient @ inverse_root(self._expected)[0]) ** 2))

    def lost(self, quantity: Quantity, kind: str) -> float:
        position = quantity.position(self._problem.layout.size)
        if position not in self.positions:
            raise NotApplicableError(
                f"{quantity.name!r} is not a function of one parameter, so it has no nuisance parameters of its own. "
                "Declare the model with it as a parameter."
            )
        index = self.positions.tolist().index(position)
        return max(0.0, round(1 - 1 / (self.matrix(kind)[index, index] * self.inverse(kind)[index, index]), 12))
