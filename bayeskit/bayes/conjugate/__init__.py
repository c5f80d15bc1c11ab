"""Closed-form posteriors, recognised from the declaration. Each family of priors is one module."""

import numpy as np

from bayeskit.bayes.conjugate import beta, gamma, normal
from bayeskit.bayes.conjugate.base import Frozen, Update
from bayeskit.bayes.discrete import is_discrete, log_posterior, marginal
from bayeskit.bayes.variables import require_priors
from bayeskit.declaration.model import Declaration
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.terms import Term, lower_terms
from bayeskit.numerics.arrays import Array

FAMILIES = (beta, gamma, normal)


def solve(declaration: Declaration, layout: Layout) -> tuple[list[Update], float]:
    """An update for each family of outcomes, and the log evidence."""
    if declaration.effects:
        raise NotApplicableError("A model with random effects has no conjugate form that bayeskit knows. Use sample().")
    if is_discrete(declaration):
        return _enumerated(Problem(declaration))
    try:
        if declaration.integers:
            raise NotApplicableError("It has both integer and continuous parameters.")
        if any(parameter.structure for parameter in declaration.parameters.values()):
            raise NotApplicableError("It has a vector whose elements are tied together.")
        if declaration.strata is not None:
            raise NotApplicableError("Its strata are eliminated by conditioning.")
        terms, _ = lower_terms(declaration, layout, natural=True)
        updates = _updates(declaration, terms, layout)
    except NotApplicableError as reason:
        raise NotApplicableError(
            f"This model has no conjugate form that bayeskit knows. {reason} Use sample()."
        ) from None
    point = np.zeros(layout.size)
    for update in updates:
        point[update.positions] = update.point
    with np.errstate(all="ignore"):
        loglik = sum(RowSum(term.log_density(), term.weights).per_row(point) @ term.weights for term in terms)
    return updates, float(loglik + sum(update.log_ratio for update in updates))


def _enumerated(problem: Problem) -> tuple[list[Update], float]:
    from scipy import stats

    def frozen(position: Array) -> Frozen:
        return stats.rv_discrete(name="discrete", values=marginal(problem, problem.element(int(position))))()

    def predictive(term: Term) -> Frozen:
        raise NotApplicableError("There is no closed form for it. Pass posterior draws to simulate().")

    positions = np.arange(problem.layout.size)
    return [Update("every value", positions, positions, 0.0, frozen, predictive)], log_posterior(problem)[1]


def _updates(declaration: Declaration, terms: list[Term], layout: Layout) -> list[Update]:
    for term in terms:
        if not any(term.distribution in family.DISTRIBUTIONS for family in FAMILIES):
            raise NotApplicableError(f"{term.name!r} is {term.distribution.title()}.")
    require_priors(declaration)
    updates = []
    for family in FAMILIES:
        own = [term for term in terms if term.distribution in family.DISTRIBUTIONS and term.predictors]
        if own:
            updates.append(family.update(own, layout, _whole_parameters(own, layout)))
    if sum(len(update.positions) for update in updates) != layout.size:
        raise NotApplicableError("Outcomes of different families share a parameter.")
    return updates


def _whole_parameters(terms: list[Term], layout: Layout) -> Array:
    """Every entry of each parameter that the terms read. An entry with no rows keeps its prior."""
    read = np.zeros(layout.size, dtype=bool)
    for predictor in (predictor for term in terms for predictor in term.predictors):
        read[predictor.columns] = True
        if predictor.level is not None:
            read[predictor.level] = True
    return np.concatenate([positions for name, positions in layout.positions.items() if read[layout.block(name)].any()])
