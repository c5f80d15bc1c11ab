"""The conditional likelihood: of the outcomes, given the sufficient statistics of the nuisance parameters."""

from dataclasses import replace
from functools import partial

import numpy as np

from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.declaration.distributions.binomial import Binomial
from bayeskit.declaration.distributions.law import Law
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError, NotEstimableError
from bayeskit.likelihood.exact import MOST_EDGES, ExactObjective
from bayeskit.likelihood.given_totals import ConditionalObjective, trials_of
from bayeskit.likelihood.kinds.base import NO_NUISANCE, Kind
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.nodes import Predictor, call
from bayeskit.likelihood.objective import RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import Quantity
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

# The longest exact recursion that `compare()` runs unasked.
CHEAP_EDGES = 100_000
CANONICAL_LINKS: dict[type[Law], str] = {Bernoulli: "expit", Binomial: "expit", Poisson: "exp"}


def canonical_link(problem: Problem) -> str | None:
    """The one canonical inverse link that every term has, if there is one."""
    if problem.integers:
        return None
    links = {term.location and term.location[0] for term in problem.terms}
    canonical = {CANONICAL_LINKS.get(term.distribution) for term in problem.terms}
    return links.pop() if len(links) == 1 and links == canonical else None


def _require_canonical(problem: Problem) -> None:
    if canonical_link(problem) is None:
        raise NotApplicableError(
            "Conditioning needs binomial counts with linear log odds, or Poisson counts with a linear log mean, "
            "neither censored nor truncated."
        )


def _given_strata(problem: Problem) -> Likelihood:
    def build() -> Likelihood:
        objective = ConditionalObjective(problem.terms[0], problem.layout.size, problem.block)
        return Likelihood(objective, "the exact likelihood given each stratum's total")

    return problem.shared("conditional", build)


def eliminate(problem: Problem, target: Target, budget: int = MOST_EDGES) -> Profile:
    _require_canonical(problem)
    quantity = problem.quantity(target)
    if problem.declaration.strata is not None:
        return problem.profile(_given_strata(problem), quantity)
    contrast, full = quantity.contrast, problem.full.objective
    if contrast is None:
        raise NotApplicableError(
            "The target is not a function of one contrast of log odds or log means, so conditioning leaves "
            "nuisance parameters in."
        )
    problem.require_estimable(quantity, full)
    if full.size == 1:
        raise NotApplicableError(NO_NUISANCE)
    with np.errstate(all="ignore"):
        likelihood = _given_baselines(problem, quantity) or Likelihood(
            ExactObjective(problem.terms, contrast.coefficients(problem.layout.size), budget),
            "the exact likelihood given the other parameters' sufficient statistics",
            keeps=[],
        )
    return problem.profile(likelihood, replace(quantity, height=Predictor.scalar(0, offset=float(contrast.offset[0]))))


def _given_baselines(problem: Problem, quantity: Quantity) -> Likelihood | None:
    """Where the nuisance parameters amount to one baseline for each group of rows, the cost is linear in the rows."""
    full = problem.full.objective
    assert isinstance(full, RowObjective) and quantity.contrast is not None
    codes, column = _groups_and_column(full, full.contrasts(quantity.contrast.coefficients(problem.layout.size)))
    if codes.max() + 1 != full.size - 1:
        return None
    objective = ConditionalObjective(_stacked(full.bound, codes, column), codes.max() + 2, range(1, codes.max() + 2))
    if not objective.size:
        raise NotEstimableError(f"Given their total, the outcomes are fixed, so they say nothing of {quantity.name!r}.")
    method = "the exact likelihood given " + ("the total" if codes.max() == 0 else "each group's total")
    return Likelihood(objective, method, keeps=[])


def _groups_and_column(full: RowObjective, contrast: Array) -> tuple[Array, Array]:
    """Rows that every nuisance direction moves alike form a group. Returns those, and the target's column."""

    def moved(direction: Array) -> Array:
        parts = [term.predictors[0].along(direction) for term in full.bound]
        return np.concatenate([np.broadcast_to(p, len(term.y)) for p, term in zip(parts, full.bound, strict=True)])

    step, codes = contrast / (contrast @ contrast), np.zeros(1, dtype=int)
    for direction in np.random.default_rng(0).normal(size=(2, full.size)):
        moves = moved(direction - step * (contrast @ direction))
        order = np.argsort(moves)
        clusters = np.empty(len(moves), dtype=int)
        clusters[order] = np.cumsum(np.diff(moves[order], prepend=-np.inf) > 1e-9 * np.abs(direction).max())
        codes = np.unique(codes * (len(moves) + 1) + clusters, return_inverse=True)[1]
        if codes.max() + 1 > full.size - 1:
            break
    return codes, moved(step)


def _stacked(terms: list[Term], codes: Array, column: Array) -> Term:
    """All the terms as one, in the target and a baseline for each group."""
    offset = np.concatenate([np.broadcast_to(term.predictors[0].offset, len(term.y)) for term in terms])
    predictor = Predictor(offset, np.array([0]), column[:, None], 1 + codes)
    y, weights = np.concatenate([term.y for term in terms]), np.concatenate([term.weights for term in terms])
    if terms[0].distribution is Poisson:
        return Term("counts", Poisson, y, {"mu": call("exp", predictor)}, weights)
    trials = np.concatenate([np.asarray(trials_of(term)) for term in terms])
    return Term("counts", Binomial, y, {"n": trials, "p": call("expit", predictor)}, weights)


def joint(problem: Problem) -> Likelihood:
    _require_canonical(problem)
    if problem.declaration.strata is not None:
        return _given_strata(problem)
    if list(problem.layout.parameters)[:1] != ["Intercept"] or problem.layout.size != 2:
        raise NotApplicableError(
            "Without strata(), each target has its own conditional likelihood. "
            "Ask for model.likelihood(target, kind='conditional')."
        )
    # Beside one coefficient, the intercept is the effect of a single stratum.
    slope = eliminate(problem, problem.element(1)).whole
    (term,) = slope.objective.terms
    swapped = term.with_predictors(lambda p: replace(p, columns=np.array([1]), level=np.zeros(1, dtype=int)))
    return Likelihood(ConditionalObjective(swapped, 2, range(1)), slope.method, [1])


def is_default(problem: Problem, target: Target | None) -> bool:
    return problem.declaration.strata is not None and canonical_link(problem) is not None


KIND = Kind(
    "conditional",
    "Nuisance parameters are conditioned away, given their sufficient statistics.",
    eliminate,
    joint,
    is_default,
    partial(eliminate, budget=CHEAP_EDGES),
)
