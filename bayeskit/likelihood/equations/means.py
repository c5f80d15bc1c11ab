"""A model of which only the mean is taken on trust, and the variance up to a multiple."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.kernels import kernel_of
from bayeskit.likelihood.objective import RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.sufficiency import without_repeats
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

# What stands for the variance of an outcome whose mean has rounded to an end of its range.
ROUNDED_VARIANCE = 1e-16
# The maximum is known already, so merging fewer rows than this would not repay itself.
MANY_ROWS = 10_000


def common_dispersion(terms: list[Term]) -> int | None:
    """The entry of the layout that scales every score and does nothing else, if there is one."""
    arguments = [term.arguments.get(str(term.distribution.dispersion)) for term in terms]
    forms = [form for form in map(nodes.linear_form, arguments) if form and form[0] == "exp" and form[1].level is None]
    if len(forms) < len(terms) or len({term.distribution for term in terms}) > 1:
        return None
    read = nodes.positions(*arguments)
    means = nodes.positions(*(term.arguments[str(term.distribution.location)] for term in terms))
    is_a_scale = len(read) == 1 and all((form[1].matrix == forms[0][1].matrix[0, 0]).all() for form in forms)
    return read.pop() if is_a_scale and read.isdisjoint(means) else None


def with_dispersion_held(term: Term, free: Array) -> Term:
    name = str(term.distribution.dispersion)
    return replace(term, arguments=term.arguments | {name: nodes.value(term.arguments[name], free)})


def fitted(problem: Problem) -> Array:
    """The layout's vector at the full likelihood's maximum."""
    return problem.full.objective.free(problem.full.best.point)


def why_no_root(problem: Problem) -> str:
    return problem.separation_note(problem.full) or "The estimates are not all finite and inside their ranges."


class MeanModel:
    """`term` has a dispersion of one. `keeps` lists the layout's other entries, if it has one for that."""

    def __init__(self, problem: Problem) -> None:
        terms = problem.rowwise
        if len(terms) > 1 or not terms[0].distribution.has_linear_score or problem.declaration.strata is not None:
            raise NotApplicableError(
                "It is for one normal, gamma, Bernoulli, binomial, Poisson or negative binomial outcome, with no "
                "censoring, truncation or strata(). Try kind='robust'."
            )
        self.problem, self.term, self.keeps = problem, terms[0].informative(), None
        if (position := common_dispersion(terms)) is not None:
            self.term = with_dispersion_held(self.term, np.zeros(problem.layout.size))
            self.keeps = [j for j in range(problem.layout.size) if j != position]
        for name in self.term.arguments.keys() - self.term.known.keys() - {self.term.distribution.location}:
            raise NotApplicableError(
                f"It needs the variance to be known up to one multiple, and {name} is a further unknown. "
                "Give it as a number, or try kind='robust'."
            )

    @cached_property
    def coordinates(self) -> Coordinates:
        """Those of the mean's parameters."""
        if self.keeps is None:
            return self.problem.full.objective.coordinates
        weighted = [(predictor, self.term.weights) for predictor in self.term.predictors]
        return Coordinates(weighted, self.problem.layout.size, self.problem.block)

    def objective(self, start: Array, outcomes: Array | None = None, power: float = 1.0) -> RowObjective:
        """Wedderburn's quasi-likelihood, of other `outcomes` if they are given. `start` is a vector of the layout."""
        term = without_repeats(self.term if outcomes is None else replace(self.term, y=outcomes), least=MANY_ROWS)
        objective = RowObjective([term], self.problem.layout, self.problem.block, self.coordinates, power)
        if self.problem.full.is_interior:
            objective.begin_at(objective.standard(start))
        return objective

    def moments(self, term: Term, point: Array) -> tuple[Array, Array, list[tuple[nodes.Predictor, Array]]]:
        """A term's means and variances, and the means' slopes in each predictor. NaN outside the mean's domain."""
        law, rows = term.distribution, len(term.y)
        kernel, predictors, data = kernel_of(term.arguments[str(law.location)])
        location, *slopes = kernel.function(1)(*(each.at(point) for each in predictors), *data)
        location = np.broadcast_to(location + kernel.function(None)(*data)[0], rows)
        location = np.where(law.domains[str(law.location)].admits(location), location, np.nan)
        arguments = term.arguments | {str(law.location): location}
        variances, trials = law.variance(*arguments.values()), arguments.get(law.trials, 1.0)  # type: ignore[attr-defined]
        variances = np.where(variances == 0, ROUNDED_VARIANCE, variances)
        return (
            trials * location,
            variances,
            [(each, trials * own) for each, own in zip(predictors, slopes, strict=True)],
        )
