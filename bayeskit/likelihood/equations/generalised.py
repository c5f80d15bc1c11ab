"""Liang and Zeger's generalised estimating equations, solved by Fisher scoring."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from bayeskit.errors import ConvergenceError, NotApplicableError
from bayeskit.likelihood.criteria import Criterion, Sandwich
from bayeskit.likelihood.equations.means import MeanModel, fitted, why_no_root
from bayeskit.likelihood.maximum import is_regular
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import inverse_root
from bayeskit.numerics.working import WORKING

MOST_STEPS = 200
# In squared standard errors.
LAST_STEP = 1e-17


@dataclass(frozen=True)
class _State:
    """The `residuals` and the `design` are whitened within clusters. The design has a row for each coordinate."""

    means: Array
    residuals: Array
    design: Array
    dispersion: float
    correlation: float


class Generalised:
    def __init__(self, problem: Problem) -> None:
        self._model, self._name = MeanModel(problem), problem.declaration.correlation or "independent"
        term, (observed,) = self._model.term, problem.declaration.observed.values()
        if problem.block:
            raise NotApplicableError("It cannot fit a parameter of many levels. Use a factor, or kind='robust'.")
        if self._name != "independent" and (term.weights != 1).any():
            raise NotApplicableError("weights= gives a row no place in its cluster. Repeat the rows or clusters.")
        if not is_regular(problem.full):
            cause = why_no_root(problem)
            raise NotApplicableError(f"{cause} The equations then have no root. Merge levels, or try kind='robust'.")
        self._coordinates = self._model.coordinates
        self._start = self._coordinates.standard(fitted(problem))
        rows = cast("Array", term.rows)
        clusters = rows if observed.clusters is None else observed.clusters.codes[rows]
        self._order = np.lexsort((rows if observed.visits is None else observed.visits[rows], clusters))
        if (np.diff(self._order) < 0).any():
            term, clusters, rows = term.take(self._order), clusters[self._order], rows[self._order]
        clusters = np.cumsum(np.diff(clusters, prepend=clusters[0]) != 0)
        visits = np.arange(len(rows)) if observed.visits is None else observed.visits[rows]
        self._term, self._working = term.with_predictors(self._coordinates.bind), WORKING[self._name](clusters, visits)
        self._roots, self._is_clustered = np.sqrt(term.weights), observed.clusters is not None

    def _state(self, point: Array, previous: float) -> _State | None:
        term, working = self._term, self._working
        means, variances, slopes = self._model.moments(term, point)
        scales = self._roots / np.sqrt(variances)
        residuals, design = (term.y - means) * scales, np.zeros((len(point), len(means)))
        dispersion = float(residuals @ residuals / term.weights.sum())
        if not 0 < dispersion < np.inf:
            return None
        for predictor, slope in slopes:
            design[predictor.columns] += predictor.matrix.T * (slope * scales)
        correlation = working.estimate(residuals / np.sqrt(dispersion), previous)
        if not working.least < correlation < 1:
            raise ConvergenceError(
                f"The {self._name} correlation comes to {correlation:.4g}, which no cluster of these sizes can have. "
                "Use correlation='independent', which is valid whatever the true one."
            )
        residuals, design = (working.whitened(each, correlation) for each in (residuals, design))
        return _State(means, residuals, design, dispersion, correlation)

    def _solved(self) -> tuple[Array, _State, Array]:
        """The root, the state there, and the inverse of the working information."""
        point, step, share = self._start, np.zeros(len(self._start)), 1.0
        correlation, previous = 0.0, np.inf
        for _ in range(MOST_STEPS):
            if (state := self._state(point + step, correlation)) is None:
                step /= 2
                continue
            root, is_definite, _ = inverse_root(state.design @ state.design.T)
            if not is_definite:
                break
            point, scores = point + step, root.T @ (state.design @ state.residuals)
            length = float(scores @ scores) / state.dispersion
            is_still = abs(state.correlation - correlation) < 1e-8
            if is_still and (length < LAST_STEP or previous <= length < 1e-12):
                return point, state, root @ root.T
            # Full steps can swing to and fro about a root.
            share = share / 2 if length > 0.9 * previous > 1e-12 and share > 0.2 else share
            step, correlation, previous = share * root @ scores, state.correlation, length
        raise ConvergenceError(
            f"The equations with an {self._name} working correlation have no root that could be found. "
            "Use correlation='independent', which is valid whatever the true one."
        )

    def criterion(self) -> Criterion:
        """The equations are the score of no likelihood. What stands for one has their root as its peak, and the
        skewness of the quasi-likelihood: it is that of outcomes which equal the fitted means.
        """
        point, state, inverse = self._solved()
        scores = state.design * state.residuals
        scores = self._working.sums(scores) if self._is_clustered else scores / self._roots
        units = f"{scores.shape[1]:,} clusters" if self._is_clustered else f"{self._term.weights.sum():,.10g} rows"
        outcomes = np.empty(len(state.means))
        outcomes[self._order] = state.means
        correlation = f" of {state.correlation:.4g}" * (self._name != "independent")
        return Criterion(
            self._model.objective(self._coordinates.free(point), outcomes, 1 / state.dispersion),
            f"the quasi-likelihood of the means that GEE fits with an {self._name} working correlation{correlation}",
            self._model.keeps,
            sandwich=Sandwich(scores.T @ inverse, units),
            dispersion=state.dispersion,
            correlation=state.correlation if self._name != "independent" else np.nan,
        )
