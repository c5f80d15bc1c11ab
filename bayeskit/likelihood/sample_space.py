"""How the score at one point changes as the data move so as to move the estimates.

It is a sum over rows of a score, or a change in one, at that point times a fixed direction. There are three ways:

- A continuous outcome, or the time at which it was censored, moves with the parameters at a fixed quantile. This is
  exact for location and scale (Fraser and Reid, 1995).
- Otherwise it is the covariance of the scores at the point and at the estimates (Severini, 1998),
- or, where that has no expectation, the same sum over the rows as they were observed (Severini, 1999).
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayeskit.declaration.censoring import Window
from bayeskit.declaration.observed import Observed
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.objective import Objective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.scores import level_scores, possible_outcomes, row_scores, terms_of
from bayeskit.likelihood.terms import Term, row_densities
from bayeskit.numerics.arrays import Array

MOST_SCORES = 200_000_000
# On the logit of an outcome's quantile.
STEP = 1e-4

type Scores = tuple[sparse.csr_array, Array]


@dataclass(frozen=True)
class Part:
    """One observation's sum: the scores of `terms` less those of `behind`, times the weighted `directions`."""

    terms: list[Term]
    behind: list[Term]
    directions: Scores
    method: str


class SampleSpace:
    def __init__(self, problem: Problem, objective: Objective, estimates: Array) -> None:
        self._problem, self._objective, self._estimates = problem, objective, estimates
        self._parts = [
            self._by_quantile(each) or self._by_covariance(each) for each in problem.declaration.observed.values()
        ]
        self.method = " and ".join(dict.fromkeys(part.method for part in self._parts))

    def at(self, point: Array) -> tuple[Array, Array, Array, Array]:
        """The matrix's diagonal among the levels, the blocks to the right of that and below it, and the rest."""
        blocks = []
        for part in self._parts:
            home_levels, home_dense = part.directions
            for terms, sign in [(part.terms, 1.0), (part.behind, -1.0)][: 1 + bool(part.behind)]:
                levels, dense = self._scores(terms, np.full(len(home_dense), sign), point)
                blocks.append(
                    (
                        levels.multiply(home_levels).sum(axis=0),
                        levels.T @ home_dense,
                        (home_levels.T @ dense).T,
                        dense.T @ home_dense,
                    )
                )
        diagonal, right, below, rest = (np.sum(each, axis=0) for each in zip(*blocks, strict=True))
        return diagonal, right, below, rest

    def canonical(self, point: Array) -> Array:
        """The function of the point whose derivative is the matrix: the local canonical parameter."""
        total = np.zeros(len(point))
        for part in self._parts:
            levels, dense = part.directions
            logs = row_densities(part.terms, len(dense), point) - row_densities(part.behind, len(dense), point)
            total += np.concatenate([levels.T @ logs, logs @ dense])
        return total

    def _terms(self, observed: Observed) -> list[Term]:
        return [term.with_predictors(self._objective.bind) for term in terms_of(self._problem, observed)]

    def _scores(self, terms: list[Term], weights: Array, point: Array) -> Scores:
        levels, rows = self._objective.levels, len(weights)
        dense = row_scores(terms, rows, point, np.eye(len(point) - levels, len(point), levels))
        return sparse.diags_array(weights) @ level_scores(terms, rows, point, levels), weights[:, None] * dense

    def _by_covariance(self, observed: Observed) -> Part:
        method = "Severini's modification, from the covariance of the rows' own scores"
        with suppress(NotApplicableError):
            possible = possible_outcomes(self._problem, observed, self._objective.free(self._estimates))
            if possible.rows * (self._objective.size - self._objective.levels) <= MOST_SCORES:
                observed, method = (
                    possible,
                    "Severini's modification, from the scores' covariance under the fitted model",
                )
        terms = self._terms(observed)
        return Part(terms, [], self._scores(terms, observed.frequencies, self._estimates), method)

    def _by_quantile(self, observed: Observed) -> Part | None:
        distribution, censoring, y, rows = observed.distribution, observed.censoring, observed.outcomes, observed.rows
        has_intervals = censoring is not None and any(all(closed) for closed, _ in censoring.sides())
        if (
            not (distribution.is_density and hasattr(distribution, "log_survival"))
            or observed.truncation
            or has_intervals
        ):
            return None
        above = self._terms(replace(observed, censoring=Window(y, np.full(rows, np.inf), np.ones(rows, dtype=bool))))
        log_above = row_densities(above, rows, self._estimates)
        log_density = row_densities(self._terms(replace(observed, censoring=None)), rows, self._estimates)
        below = -np.expm1(log_above)
        steps = STEP * np.nan_to_num(below * np.exp(log_above - log_density))

        def moved(change: Array) -> list[Term]:
            window = censoring and replace(censoring, after=censoring.after + change, until=censoring.until + change)
            return self._terms(replace(observed, y=y + change, censoring=window))

        weights = np.where(steps > 0, observed.frequencies / (2 * STEP * below), 0.0)
        method = "Barndorff-Nielsen's modification, holding each outcome's fitted quantile"
        return Part(moved(steps), moved(-steps), self._scores(above, weights, self._estimates), method)
