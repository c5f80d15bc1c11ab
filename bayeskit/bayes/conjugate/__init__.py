"""Closed-form posteriors, recognised from the declaration. Each family of priors is one module."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayeskit.bayes.conjugate import beta, dirichlet, gamma, integers, normal
from bayeskit.bayes.conjugate.base import Part, Update
from bayeskit.bayes.discrete import is_discrete, log_posterior
from bayeskit.declaration.distributions.exponential import Exponential
from bayeskit.declaration.distributions.priors import Jeffreys
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.priors import log_prior, read_by_prior
from bayeskit.errors import ImproperPosteriorError, ModelError, NotApplicableError
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.terms import Term, lower_terms
from bayeskit.numerics.arrays import Array

FAMILIES = (beta, dirichlet, gamma, normal)


@dataclass(frozen=True)
class Solution:
    """Independent updates that between them cover the layout. With an improper prior `log_evidence` means nothing."""

    layout: Layout
    updates: list[Update]
    log_evidence: float

    def update_of(self, position: int) -> Update:
        return next(update for update in self.updates if position in update.positions)

    def draw(self, rng: np.random.Generator, shape: tuple[int, int]) -> dict[str, Array]:
        draws = np.empty((shape[0] * shape[1], self.layout.size))
        for update in self.updates:
            draws[:, update.positions] = update.draw(rng, len(draws))
        return {
            name: draws[:, self.layout.block(name)].reshape(*shape, -1).astype(np.int64 if each.range.whole else float)
            for name, each in self.layout.parameters.items()
        }


def require_a_family(declaration: Declaration) -> None:
    """Refuse what the outcomes' distributions alone rule out, whatever the priors."""
    if declaration.effects:
        raise NotApplicableError("A model with random effects has no conjugate form that bayeskit knows. Use sample().")
    if is_discrete(declaration):
        return
    if declaration.integers:
        raise _refusal("It has both integer and continuous parameters.")
    if declaration.strata is not None:
        raise _refusal("Its strata are eliminated by conditioning.")
    for name, observed in declaration.observed.items():
        if not any(isinstance(observed.distribution, family.DISTRIBUTIONS) for family in FAMILIES):
            raise _refusal(f"{name!r} is {observed.distribution.title()}.")
        if (observed.censoring or observed.truncation) and not isinstance(observed.distribution, Exponential):
            raise _refusal(f"{name!r} is censored or truncated.")


def _refusal(reason: object) -> NotApplicableError:
    return NotApplicableError(f"This model has no conjugate form that bayeskit knows. {reason} Use sample().")


def solve(declaration: Declaration, held: Mapping[str, Array] | None = None) -> Solution:
    """Any `held` parameters are taken as known."""
    require_a_family(declaration)
    if any(isinstance(parameter.prior, Jeffreys) for parameter in declaration.reported):
        raise _refusal("Its Jeffreys prior has no closed form.")
    held = dict(held or {})
    layout = Layout(each for each in declaration.parameters.values() if each.name not in held)
    if is_discrete(declaration):
        problem = Problem(declaration)
        return Solution(layout, [integers.update(problem)], log_posterior(problem)[1])
    try:
        terms = [term for term in lower_terms(declaration, layout, True, held)[0] if term.rows is not None]
    except ModelError as too_large:
        raise _refusal(too_large) from None
    try:
        with np.errstate(all="ignore"):
            updates = [_update(declaration, part) for part in _parts(terms, layout, held)]
    except ImproperPosteriorError:
        raise
    except NotApplicableError as reason:
        raise _refusal(reason) from None
    point = np.zeros(layout.size)
    for update in updates:
        point[update.positions] = update.point
    values = held | {name: point[layout.block(name)] for name in layout.parameters}
    # Bayes's theorem, solved for the evidence at one point.
    with np.errstate(all="ignore"):
        loglik = sum(RowSum(term.log_density(), term.weights).per_row(point) @ term.weights for term in terms)
    prior = sum(log_prior(parameter, values) for parameter in layout.parameters.values())
    return Solution(layout, updates, float(loglik + prior - sum(update.log_density for update in updates)))


def _parts(terms: list[Term], layout: Layout, held: dict[str, Array]) -> list[Part]:
    """The sets of parameters that an observation or a prior ties together, each with its terms."""
    names, starts = list(layout.parameters), [block.start for block in layout.positions.values()]
    observations = {name: len(names) + index for index, name in enumerate(dict.fromkeys(t.name for t in terms))}
    links = [
        (observations[term.name], index)
        for term in terms
        for part in term.predictors
        for index in np.unique(
            np.searchsorted(starts, np.append(part.columns, [] if part.level is None else part.level), "right") - 1
        )
    ]
    links += [
        (index, names.index(other))
        for index, parameter in enumerate(layout.parameters.values())
        for other in read_by_prior(parameter)
        if other not in held
    ]
    size = len(names) + len(observations)
    labels = connected_components(
        coo_array((np.ones(len(links)), np.reshape(links, (-1, 2)).T.astype(int)), (size, size))
    )[1]
    return [
        Part(
            [term for term in terms if labels[observations[term.name]] == label],
            [layout.parameters[name] for name, own in zip(names, labels, strict=False) if own == label],
            layout,
            held,
        )
        for label in dict.fromkeys(labels[: len(names)])
    ]


def _update(declaration: Declaration, part: Part) -> Update:
    outcomes = [declaration.observed[term.name].distribution for term in part.terms]
    families = [family for family in FAMILIES if any(isinstance(each, family.DISTRIBUTIONS) for each in outcomes)]
    if len(families) != 1:
        raise NotApplicableError("Outcomes of different families share a parameter, or no row reads one.")
    return families[0].update(part)
