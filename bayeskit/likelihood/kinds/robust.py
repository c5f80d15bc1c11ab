"""Royall and Tsou's robust likelihood: a profile raised to the ratio of the model's variance to the sandwich one."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.targets import Target
from bayeskit.errors import DataError, NotApplicableError
from bayeskit.likelihood.criteria import Criterion, Sandwich
from bayeskit.likelihood.estimates import Estimates
from bayeskit.likelihood.given_totals import given_totals
from bayeskit.likelihood.independent import IndependentUnits
from bayeskit.likelihood.kinds import conditional, partial
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.maximum import Likelihood, is_regular
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import Height
from bayeskit.likelihood.scores import row_scores
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array, group_sums
from bayeskit.numerics.arrow import positive
from bayeskit.results.interval import Interval

# A sandwich variance this far below the model's is rounding error: the rows have no residuals.
NO_RESIDUALS = 1e-9
MOST_CHECKED = 300
LONE_CLUSTER = (
    "Some coefficient rests on one cluster, or the clusters are too few. The sandwich variance of whatever involves "
    "it is then too small. Merge levels, or use a random effect."
)


def joint(problem: Problem) -> Likelihood:
    """The likelihood that is adjusted."""
    if problem.declaration.is_cox:
        return partial.joint(problem)
    return conditional.joint(problem) if conditional.is_default(problem, None) else problem.full


def influences(problem: Problem, likelihood: Likelihood, gradients: Array) -> Sandwich:
    """The sandwich of some functions with these gradients at the maximum."""
    if isinstance(likelihood, Criterion) and likelihood.sandwich:
        return Sandwich(likelihood.sandwich.root @ gradients.T, likelihood.sandwich.units)
    finite, size = likelihood.finite, problem.layout.size
    free = likelihood.objective.free(likelihood.summits[0].point)[:size]
    directions = finite.objective.free(finite.best.frame.solver.solve(gradients))[:, :size]
    found = {name: _row_scores(problem, name, free, directions) for name in problem.declaration.observed}
    strata = {name: codes for name, (_, codes) in found.items() if codes is not None}
    units = IndependentUnits(problem.declaration, strata)
    sums = np.zeros((len(units.counts) + 1, len(gradients)))
    for name, (scores, _) in found.items():
        codes, clusters = units.codes[name], problem.declaration.observed[name].clusters
        if clusters is not None and name in strata and pd.Series(codes).groupby(strata[name]).nunique().max() > 1:
            raise DataError("Each stratum must lie within one cluster. Give cluster= a coarser grouping.")
        sums += group_sums(codes + 1, scores * units.shares[name][:, None], len(sums))
    noun = str(units) if problem.declaration.has_clusters else "independent units"
    return Sandwich(sums[1:] * np.sqrt(units.counts)[:, None], noun)


def lone_cluster_note(problem: Problem, kind: Kind) -> str:
    """A cluster that has a coefficient to itself is fitted exactly, and so adds nothing to that one's variance."""

    def build() -> str:
        likelihood = kind.joint(problem)
        finite = likelihood.finite
        if finite.objective.levels or finite.objective.size > MOST_CHECKED or not is_regular(finite):
            return ""
        root = influences(problem, likelihood, np.linalg.pinv(finite.best.frame.solver.root)).root
        spreads = np.linalg.eigvalsh(root.T @ root)
        return LONE_CLUSTER * bool(spreads[0] < NO_RESIDUALS * spreads[-1])

    return problem.shared(f"lone {kind.name}", build) if kind.is_adjusted and problem.declaration.has_clusters else ""


def _row_scores(problem: Problem, name: str, free: Array, directions: Array) -> tuple[Array, Array | None]:
    """Each row's unweighted part of the score, and the strata that tie rows together if there are any."""
    observed = problem.declaration.observed[name]
    terms = [term for term in problem.rowwise if term.name == name]
    if not (problem.declaration.is_cox or conditional.is_default(problem, None)):
        return row_scores(terms, observed.rows, free, directions), None
    (term,), (predictor,) = terms, terms[0].predictors
    moves = np.broadcast_to(predictor.along(directions).T, (observed.rows, len(directions)))
    weights = positive(observed.frequencies)[:, None]
    if not problem.declaration.is_cox:
        given, codes = given_totals(term, problem.block)
        scores = given.densities_and_scores(np.broadcast_to(predictor.at(free), observed.rows))[1][:, None] * moves
        return scores / weights, codes
    objective, scores = partial.objective_of(problem, term), np.zeros(moves.shape)
    order = objective.sets.order
    scores[order] = objective.at(objective.standard(free)[None]).residuals(moves[order])
    return scores / weights, None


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
            sandwich = influences(problem, profile.whole, gradient[None])
        self._units, self._inflation = sandwich.units, float(np.sum(sandwich.root**2)) / error**2
        if not self._inflation > NO_RESIDUALS:
            raise NotApplicableError(
                "The model fits each row or cluster that bears on it exactly, so nothing shows how they vary."
            )

    @property
    def method(self) -> str:
        return (
            f"{self.profile.method}, to the power {1 / self._inflation:.4g}: the model's variance over the "
            f"sandwich variance (HC0) from {self._units}"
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
        with np.errstate(all="ignore"):
            own = influences(self.problem, self.likelihood, self._contrasts(self.positions)[1]).root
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


def _profile(problem: Problem, likelihood: Likelihood, target: Target) -> Profile:
    return problem.profile(likelihood, problem.quantity(target))


def sandwiched(
    name: str,
    summary: str,
    joint: Callable[[Problem], Likelihood],
    profile: Callable[[Problem, Likelihood, Target], Profile] = _profile,
    **others: Any,
) -> Kind:
    """The kind that adjusts each profile of a joint likelihood to its sandwich variance."""
    return Kind(
        name,
        summary,
        lambda problem, target: Robust(problem, profile(problem, joint(problem), target)),
        joint,
        estimates=lambda problem, whole, positions: RobustEstimates(whole, problem.layout, positions, problem),
        is_adjusted=True,
        allows_clusters=True,
        **others,
    )


def compared(problem: Problem, target: Target) -> Shape:
    if not problem.declaration.has_clusters or problem.declaration.correlation:
        raise NotApplicableError("It is shown unasked only for a model with cluster= and no working correlation.")
    return KIND.eliminate(problem, target)


KIND = sandwiched(
    "robust", "The profile is widened or narrowed to match the sandwich variance.", joint, compared=compared
)
