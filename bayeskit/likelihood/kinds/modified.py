"""The modified profile likelihood, which allows for the nuisance parameters having been estimated.

It is L(ψ) |j(θψ)|^½ / |I(θψ; θ̂)|, where j is the observed information in the nuisance directions and I is the
covariance, under the fitted model, of the nuisance scores at the two points (Severini, 1998). In a canonical
exponential family I is constant, and this is Barndorff-Nielsen's exactly. A change of nuisance parameters cancels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayeskit.declaration.observed import Observed
from bayeskit.declaration.targets import Target
from bayeskit.errors import ConvergenceError, NotApplicableError
from bayeskit.likelihood.kinds.base import Kind, no_joint
from bayeskit.likelihood.kinds.conditional import canonical_link
from bayeskit.likelihood.lines import Line
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.scores import level_scores, possible_outcomes, row_scores, terms_of
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import Frame

MOST_SCORES = 200_000_000


@dataclass(frozen=True)
class Scores:
    """The scores of one observation's outcomes, in an objective's coordinates."""

    terms: list[Term]
    weights: Array
    levels: int

    def at(self, point: Array) -> tuple[sparse.csr_array, Array]:
        axes = np.eye(len(point) - self.levels, len(point), self.levels)
        rows = len(self.weights)
        return level_scores(self.terms, rows, point, self.levels), row_scores(self.terms, rows, point, axes)


def _log_determinant(diagonal: Array, right: Array, below: Array, dense: Array, normals: tuple[Array, Array]) -> float:
    """Of [[diag(diagonal), right], [below, dense]] between the planes with these normals, times their lengths."""
    levels, (first, second) = len(diagonal), normals
    right, below = np.column_stack([right, first[:levels]]), np.vstack([below, second[:levels]])
    bordered = np.block([[dense, first[levels:, None]], [second[levels:], 0.0]])
    return float(np.log(np.abs(diagonal)).sum() + np.linalg.slogdet(bordered - below / diagonal @ right)[1])


class Modified(Line):
    def __init__(self, problem: Problem, profile: Profile) -> None:
        self._problem, self._profile, self._objective = problem, profile, profile.maximised.objective
        if self._objective.size < 2 and profile.whole.objective.size < 2:
            raise NotApplicableError("There is no nuisance parameter: the profile likelihood is already a true one.")
        self._is_canonical = canonical_link(problem) is not None and profile.quantity.contrast is not None
        height, spread = profile.anchor
        is_regular = profile.whole.maximum.separation is None and profile.whole.summits[0].settled
        home = profile.frame_at(height) if self._is_canonical or is_regular else None
        if home is None:
            raise NotApplicableError("It needs nuisance estimates that are finite, smooth and inside their ranges.")
        self._home: Frame = home
        super().__init__(profile.name, profile.quantity.scale, [height], spread)

    @cached_property
    def _outcomes(self) -> tuple[list[Observed], str]:
        if self._is_canonical:
            return [], "Barndorff-Nielsen's modification"
        observed, free = list(self._problem.declaration.observed.values()), self._objective.free(self._home.point)
        try:
            possible = [possible_outcomes(self._problem, each, free) for each in observed]
            if sum(each.rows for each in possible) * (self._objective.size - self._objective.levels) <= MOST_SCORES:
                return possible, "Severini's modification, from the scores' covariance under the fitted model"
        except NotApplicableError:
            pass
        return observed, "Severini's modification, from the covariance of the rows' own scores"

    @cached_property
    def _scores(self) -> list[tuple[Scores, sparse.csr_array, Array]]:
        found = []
        for observed in self._outcomes[0]:
            terms = [term.with_predictors(self._objective.bind) for term in terms_of(self._problem, observed)]
            scores = Scores(terms, observed.frequencies, self._objective.levels)
            levels, dense = scores.at(self._home.point)
            found.append((scores, sparse.diags_array(scores.weights) @ levels, scores.weights[:, None] * dense))
        return found

    @property
    def method(self) -> str:
        return f"{self._profile.method}, with {self._outcomes[1]}"

    @property
    def note(self) -> str:
        return self._profile.note

    def function(self, heights: Array) -> Array:
        return np.array([self._log_likelihood(height) for height in heights.tolist()])

    def _log_likelihood(self, height: float) -> float:
        frame = self._profile.frame_at(height)
        if frame is None:
            values = self.scale.constrain(np.array([height]))
            if self._profile.log(values)[0] < -15:
                return -np.inf
            raise ConvergenceError(
                f"At {self.name} = {values[0]:.6g} a nuisance estimate is infinite or "
                "on a boundary, where the modified likelihood is undefined. Use the profile."
            )
        j = frame.information
        value = frame.local.value + _log_determinant(j.diagonal, j.cross, j.cross.T, j.dense, (frame.normal,) * 2) / 2
        if self._is_canonical:
            return value
        parts = []
        for scores, home_levels, home_dense in self._scores:
            levels, dense = scores.at(frame.point)
            parts.append(
                (
                    levels.multiply(home_levels).sum(axis=0),
                    levels.T @ home_dense,
                    (home_levels.T @ dense).T,
                    dense.T @ home_dense,
                )
            )
        diagonal, right, below, dense = (np.sum(each, axis=0) for each in zip(*parts, strict=True))
        return value - _log_determinant(diagonal, right, below, dense, (frame.normal, self._home.normal))


def eliminate(problem: Problem, target: Target) -> Modified:
    with np.errstate(all="ignore"):
        return Modified(problem, problem.profile(problem.full, problem.quantity(target)))


KIND = Kind("modified", "The profile, corrected for having estimated the rest.", eliminate, no_joint("modified"))
