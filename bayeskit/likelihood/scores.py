"""Each row's own score, and the outcomes over which a score's moments are averaged."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from bayeskit.declaration.distributions.base import two_point_rule
from bayeskit.declaration.drawing import arguments_at, draw_outcomes, responses_at
from bayeskit.declaration.expressions import Take
from bayeskit.declaration.observed import Observed
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.terms import Term, lower_terms, row_densities
from bayeskit.likelihood.totals import COUNTS, is_summable
from bayeskit.numerics.arrays import Array

MOST_OUTCOMES = 20_000_000
# Of the probability, what a numerical rule may leave out or add.
MISSED = 1e-8


def row_scores(terms: list[Term], rows: int, point: Array, directions: Array) -> Array:
    """For one observation's terms, each row's unweighted slope along each of the directions."""
    scores = np.zeros((len(directions), rows))
    for term in terms:
        for predictor, slopes in RowSum(term.log_density(), term.weights).row_slopes(point):
            scores[:, term.rows] += predictor.along(directions) * slopes
    return scores.T


def level_scores(terms: list[Term], rows: int, point: Array, levels: int) -> sparse.csr_array:
    """Each row's unweighted slope in each level."""
    scores = sparse.csr_array((rows, levels))
    for term in terms:
        for predictor, slopes in RowSum(term.log_density(), term.weights).row_slopes(point):
            if predictor.level is not None:
                places = term.rows, np.broadcast_to(predictor.level, len(slopes))
                scores += sparse.csr_array((slopes * predictor.level_weight, places), (rows, levels))
    return scores


def terms_of(problem: Problem, observed: Observed) -> list[Term]:
    declaration = replace(problem.declaration, observed={observed.name: observed})
    terms, _ = lower_terms(declaration, problem.layout, fixed=problem.fixed, block=problem.block)
    return [term for term in terms if term.rows is not None]


def possible_outcomes(problem: Problem, observed: Observed, free: Array) -> Observed:
    """The observation with several outcomes for each row, weighted so that sums over them are expectations."""
    if observed.censoring or observed.truncation or problem.declaration.is_cox:
        raise NotApplicableError(
            f"An expectation needs to know how {observed.name!r} came to be censored or truncated."
        )
    if any(edge and edge not in observed.known for edge in observed.distribution.edges):
        raise NotApplicableError(
            f"The range of {observed.name!r} depends on the parameters, so its score has no mean of zero."
        )
    values, distribution = problem.values(free), observed.distribution
    arguments = arguments_at(observed, values)
    if all(len(argument) == 1 for argument in arguments.values()) and not problem.block:
        observed = replace(_repeated(observed, np.zeros(1, dtype=int)), weights=np.array([observed.count]))
    responses = responses_at(observed, values)
    rule = distribution.outcome_rule(**arguments) if responses is None else distribution.rule_from(responses, arguments)  # type: ignore[attr-defined]
    if rule is None and is_summable(type(distribution), observed.known):
        rule = two_point_rule(*COUNTS[type(distribution)](**arguments).moments())
    if rule is None:
        return _numerical_rule(problem, observed, free)
    y, weights = rule
    shape = (len(weights), observed.rows)
    repeated = _repeated(observed, np.tile(np.arange(observed.rows), len(weights)))
    y = np.broadcast_to(y, shape + y.shape[2:]).reshape(-1, *y.shape[2:])
    return replace(repeated, y=y, weights=repeated.frequencies * np.broadcast_to(weights, shape).ravel())


def _repeated(observed: Observed, rows: Array, y: Array | None = None) -> Observed:
    distribution = observed.distribution.mapped(lambda argument: Take(rows, children=(argument,)))
    return replace(observed, distribution=distribution, y=y, weights=observed.frequencies[rows], rows=len(rows))


def _numerical_rule(problem: Problem, observed: Observed, free: Array) -> Observed:
    """Random draws show where each row's outcomes lie. A rule stands only if its weights then sum to one."""
    support, values, rng = observed.distribution.support, problem.values(free), np.random.default_rng(0)
    _require_few(observed, 64 * observed.rows)
    draws = np.array([draw_outcomes(observed, values, rng) for _ in range(64)], dtype=float)
    for effort in (1, 2, 4, 8):
        if support.whole:
            margin = 4 * effort**2 * (np.ptp(draws, axis=0) + 3)
            first = np.maximum(draws.min(axis=0) - margin, support.lower)
            counts = (np.minimum(draws.max(axis=0) + margin, support.upper) - first + 1).astype(int)
            _require_few(observed, int(counts.sum()))
            rows = np.repeat(np.arange(observed.rows), counts)
            y, widths = first[rows] + np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows], np.ones(1)
        else:
            # The trapezoid rule on the inverse sinh of the unbounded scale, which reaches even Cauchy's tails.
            low, centre, high = np.quantile(support.unconstrain(draws), [0.2, 0.5, 0.8], axis=0)
            steps, step = np.linspace(-24, 24, 320 * effort + 1, retstep=True)
            _require_few(observed, len(steps) * observed.rows)
            rows = np.tile(np.arange(observed.rows), len(steps))
            unbounded = (centre + np.outer(np.sinh(steps), (high - low) / 2)).ravel()
            y = support.constrain(unbounded)
            widths = np.outer(step * np.cosh(steps), (high - low) / 2).ravel() * support.slope(unbounded)
        logs = row_densities(terms_of(problem, _repeated(observed, rows, y)), len(rows), free)
        chances = np.nan_to_num(np.exp(logs) * widths, posinf=0.0)
        if np.abs(np.bincount(rows, chances) - 1).max() < MISSED:
            kept = chances > 1e-15
            repeated = _repeated(observed, rows[kept], y[kept])
            return replace(repeated, weights=repeated.frequencies * chances[kept])
    raise NotApplicableError(f"The distribution of {observed.name!r} is too extreme here to average over.")


def _require_few(observed: Observed, count: int) -> None:
    if count > MOST_OUTCOMES:
        raise NotApplicableError(
            f"Averaging over {observed.name!r} takes {count:,} possible outcomes, and the limit is {MOST_OUTCOMES:,}."
        )
