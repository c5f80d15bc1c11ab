"""Royall and Tsou's robust likelihood: a profile raised to the ratio of the model's variance to the sandwich one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayeskit.declaration.targets import Target
from bayeskit.errors import DataError, NotApplicableError
from bayeskit.likelihood.estimates import Estimates
from bayeskit.likelihood.given_totals import given_totals
from bayeskit.likelihood.kinds import conditional, partial
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import Height
from bayeskit.likelihood.scores import row_scores
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array, group_sums
from bayeskit.results.interval import Interval

# A sandwich variance this far below the model's is rounding error: the rows have no residuals.
NO_RESIDUALS = 1e-9


def joint(problem: Problem) -> Likelihood:
    """The likelihood that is adjusted."""
    if problem.declaration.is_cox:
        return partial.joint(problem)
    return conditional.joint(problem) if conditional.is_default(problem, None) else problem.full


def influences(problem: Problem, directions: Array) -> Array:
    """A row for each independent unit, whose cross-product is the variance of the score along these directions."""
    likelihood, size = joint(problem), problem.layout.size
    free = likelihood.objective.free(likelihood.summits[0].point)[:size]
    directions = likelihood.finite.objective.free(directions)[:, :size]
    single, clustered, labels = [], [], []
    for observed in problem.declaration.observed.values():
        scores, units = _weighted_scores(problem, observed.name, free, directions)
        if observed.clusters is not None:
            if units is not None and pd.Series(observed.clusters.codes).groupby(units).nunique().max() > 1:
                raise DataError("Each stratum must lie within one cluster. Give cluster= a coarser grouping.")
            clustered.append(group_sums(observed.clusters.codes, scores, len(observed.clusters.categories)))
            labels += observed.clusters.categories.tolist()
        elif units is not None:
            single.append(group_sums(units, scores, units.max() + 1))
        else:
            # A row of weight w stands for w units.
            single.append(scores / np.sqrt(np.where(observed.frequencies > 0, observed.frequencies, 1.0))[:, None])
    if clustered:
        codes, distinct = pd.factorize(np.array(labels, dtype=object))
        single.append(group_sums(codes, np.vstack(clustered), len(distinct)))
    return np.vstack(single)


def _weighted_scores(problem: Problem, name: str, free: Array, directions: Array) -> tuple[Array, Array | None]:
    """Each row's part of the score, and the strata that tie rows together if there are any."""
    observed = problem.declaration.observed[name]
    terms = [term for term in problem.rowwise if term.name == name]
    if not (problem.declaration.is_cox or conditional.is_default(problem, None)):
        return row_scores(terms, observed.rows, free, directions) * observed.frequencies[:, None], None
    (term,), (predictor,) = terms, terms[0].predictors
    moves = np.broadcast_to(predictor.along(directions).T, (observed.rows, len(directions)))
    if not problem.declaration.is_cox:
        given, codes = given_totals(term, problem.block)
        return given.densities_and_scores(np.broadcast_to(predictor.at(free), observed.rows))[1][:, None] * moves, codes
    objective, scores = partial.objective_of(problem, term), np.zeros(moves.shape)
    order = objective.sets.order
    scores[order] = objective.at(objective.standard(free)[None]).residuals(moves[order])
    return scores, None


class Robust(Shape):
    def __init__(self, problem: Problem, profile: Profile) -> None:
        self.profile, self.name, self.lower, self.upper = profile, profile.name, profile.lower, profile.upper
        error = profile.peak.error
        if not error > 0:
            raise NotApplicableError(
                "The estimate is infinite, on a boundary or at a kink, so it has no variance to adjust."
            )
        finite = profile.whole.finite
        if profile.maximised is not finite:
            raise NotApplicableError(
                "The target depends on estimates that are infinite, so it has no sandwich variance."
            )
        summit = finite.summits[0]
        with np.errstate(all="ignore"):
            gradient = Height(profile.quantity.height, finite.objective).local(summit.point).gradient
            own = influences(problem, summit.frame.solver.solve(gradient)[None])
        self._units, self._inflation = len(own), float(np.sum(own**2)) / error**2
        self._is_clustered = problem.declaration.has_clusters
        if not self._inflation > NO_RESIDUALS:
            raise NotApplicableError(
                "The model fits each row or cluster that bears on it exactly, so nothing shows how they vary."
            )

    @property
    def method(self) -> str:
        units = f"{self._units:,} clusters" if self._is_clustered else "independent units"
        return (
            f"{self.profile.method}, to the power {1 / self._inflation:.4g}: the model's variance over the "
            f"sandwich variance (HC0) from {units}"
        )

    @property
    def note(self) -> str:
        return self.profile.note

    @property
    def estimate(self) -> float:
        return self.profile.estimate

    @property
    def standard_error(self) -> float:
        return self.profile.standard_error * np.sqrt(self._inflation)

    def log(self, values: Array) -> Array:
        return self.profile.log(values) / self._inflation

    def interval(self, drop: float) -> Interval:
        return self.profile.interval(drop * self._inflation)


@dataclass(frozen=True, eq=False)
class RobustEstimates(Estimates):
    problem: Problem

    @cached_property
    def _plain(self) -> Estimates:
        return Estimates(self.likelihood, self.layout, self.positions)

    @cached_property
    def _spread(self) -> tuple[Array, Array]:
        solver = self._summit.frame.solver
        with np.errstate(all="ignore"):
            own = influences(self.problem, solver.solve(self._contrasts(self.positions)[1]))
        return np.zeros(len(self.positions)), np.linalg.qr(np.nan_to_num(own), mode="r").T

    @cached_property
    def _inflations(self) -> Array:
        own, loadings = self._plain._spread
        with np.errstate(all="ignore"):
            inflations = np.sum(self._spread[1] ** 2, axis=1) / (own + np.sum(loadings**2, axis=1))
        return np.where((inflations > NO_RESIDUALS) & (self._plain.errors > 0), inflations, np.nan)

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        return self._plain.values, self._plain.errors * np.sqrt(self._inflations), self._plain.estimable

    def _drops(self, k: float) -> Array:
        return np.log(k) * self._inflations


def eliminate(problem: Problem, target: Target) -> Shape:
    return Robust(problem, problem.profile(joint(problem), problem.quantity(target)))


def compared(problem: Problem, target: Target) -> Shape:
    if not problem.declaration.has_clusters:
        raise NotApplicableError("It is shown unasked only for a model with cluster=.")
    return eliminate(problem, target)


KIND = Kind(
    "robust",
    "The profile is widened or narrowed to match the sandwich variance.",
    eliminate,
    joint,
    compared=compared,
    estimates=lambda problem, likelihood, positions: RobustEstimates(likelihood, problem.layout, positions, problem),
)
