"""A mixed model's estimates, with the SDs and correlations read out of the folded factor."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np

from bayeskit.declaration.targets import Target
from bayeskit.likelihood.estimates import Estimates
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.mixed.charts import declared_entries
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.objective import Objective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.ridges import Peak
from bayeskit.numerics.arrays import Array

# An entry of the factor that is within this share of its resolution is zero, if that costs no likelihood.
NEAR_ZERO, NO_LOSS = 0.05, 1e-9


def settled_point(likelihood: Likelihood) -> Array:
    """The maximum of the rows that are not separated, with exact zeros where the factor is singular."""
    finite = likelihood.finite
    objective, summit = finite.objective, finite.best
    if not isinstance(objective, MixedObjective):
        return summit.point
    free = objective.free(summit.point)
    for part in objective.chart.parts:
        resolution = objective.engine.resolution[part.spread.columns.start]
        for position in part.folded:
            if abs(free[position]) < NEAR_ZERO * resolution:
                trial = np.where(np.arange(len(free)) == position, 0.0, free)
                is_nothing = abs(free[position]) < 1e-7 * resolution
                if is_nothing or objective.values(objective.standard(trial)[None])[0] > summit.value - NO_LOSS:
                    free = trial
    return objective.standard(free)


def declared(likelihood: Likelihood, point: Array | None = None) -> tuple[Array, Array]:
    """The layout's vector as declared, at a point or else at the maximum, and its slopes in the folded one.

    An SD of zero, or a correlation of ±1, is infinite there. A correlation with an effect that never varies is NaN.
    """
    objective = (likelihood.finite if point is None else likelihood).objective
    with np.errstate(all="ignore"):
        folded = objective.free(settled_point(likelihood) if point is None else point)
        free, slopes = folded.copy(), np.eye(len(folded))
        for part in objective.chart.parts if isinstance(objective, MixedObjective) else ():
            if own := part.folded:
                factor = part.declared_factor(folded[own])
                # A row that is zero may be so only by cancellation.
                sizes = np.linalg.norm(part.declared_factor(np.abs(folded[own]), np.abs), axis=1)
                factor[np.linalg.norm(factor, axis=1) <= 1e-8 * sizes] = 0.0
                free[own] = declared_entries(factor @ factor.T)
                moved = (part.declared_factor(folded[own] + 1e-30j * axis) for axis in np.eye(len(own)))
                steps = np.array([declared_entries(each @ each.T).imag for each in moved]).T / 1e-30
                slopes[np.ix_(own, own)] = np.where(np.isfinite(free[own])[:, None], steps, 0.0)
    return free, slopes


def declared_at(problem: Problem, objective: Objective, point: Array) -> Array:
    """The same for a point of the full likelihood in any chart."""
    root = cast("MixedProblem", problem).root.full
    if not (isinstance(objective, MixedObjective) and isinstance(root.objective, MixedObjective)):
        return objective.free(point)
    return declared(root, root.objective.placed(objective.free(point), objective.split(point[None])[1][0]))[0]


def profile(problem: MixedProblem, kind: str, target: Target) -> Profile:
    """Of the likelihood that is the problem's attribute `kind`. Where the fit is singular, its peak is known."""
    about = problem.about(target)
    found = about.profile(getattr(about, kind), quantity := about.quantity(target))
    if quantity.contrast is not None and about.kept:
        coefficients = quantity.contrast.coefficients(problem.layout.size)
        free = declared(getattr(problem.root, kind))[0]
        own = sorted(about.kept)
        if not np.isfinite(free[own]).all() and getattr(problem.root, kind).finite.summits[0].settled:
            with np.errstate(invalid="ignore"):
                height = float(coefficients[own] @ free[own])
            found.known_peak = Peak(height, is_level=bool(np.isnan(height)) and len(own) == 1)
    return found


@dataclass(frozen=True, eq=False)
class MixedEstimates(Estimates):
    problem: MixedProblem
    kind: str

    @cached_property
    def _declared(self) -> tuple[Array, Array]:
        return declared(self.likelihood)

    @cached_property
    def _is_folded(self) -> Array:
        objective = self.likelihood.finite.objective
        return np.isin(self.positions, objective.chart.folded if isinstance(objective, MixedObjective) else [])

    def _profile(self, position: int) -> Profile:
        return profile(self.problem, self.kind, self.problem.element(position))

    @cached_property
    def _free(self) -> Array:
        return self.layout.elements(self._declared[0])[self.positions]

    @cached_property
    def _is_direct(self) -> Array:
        return self._is_smooth & ~self._is_folded

    def _declared_moves(self, moves: Array) -> Array:
        return moves @ self._declared[1].T

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        with np.errstate(invalid="ignore"):
            values, errors, estimable = super()._table
        return values, np.where(self._is_folded & ~np.isfinite(self._free), np.nan, errors), estimable
