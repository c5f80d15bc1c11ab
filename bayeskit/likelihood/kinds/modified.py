"""The modified profile likelihood, which allows for the nuisance parameters having been estimated.

It is Barndorff-Nielsen's L(ψ) |j(θψ)|^½ / |S(θψ; θ̂)|, where j is the observed information in the nuisance directions
and S is the derivative of the nuisance score in the estimates (see `sample_space.py`). In a canonical exponential
family S is constant. A change of nuisance parameters cancels.
"""

from functools import cached_property

import numpy as np

from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.kinds.base import NO_NUISANCE, Kind, no_joint
from bayeskit.likelihood.kinds.conditional import canonical_link
from bayeskit.likelihood.lines import Line
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.sample_space import SampleSpace
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import Frame

# The correction is checked on the way out from the estimate until the curve has fallen this far.
CHECKED_DROP = 9.0


def _log_determinant(
    diagonal: Array, right: Array, below: Array, dense: Array, normals: tuple[Array, Array]
) -> tuple[float, float]:
    """Its sign and log for [[diag(diagonal), right], [below, dense]] between the planes with these normals."""
    levels, (first, second) = len(diagonal), normals
    right, below = np.column_stack([right, first[:levels]]), np.vstack([below, second[:levels]])
    bordered = np.block([[dense, first[levels:, None]], [second[levels:], 0.0]])
    sign, size = np.linalg.slogdet(bordered - below / diagonal @ right)
    return float(-sign * np.sign(diagonal).min(initial=1.0)), float(np.log(np.abs(diagonal)).sum() + size)


class Modified(Line):
    """The correction is an expansion about the estimates. Far from them S can pass through zero, which gives the
    formula a false pole, so the curve is confined to the stretch before it turns upwards again."""

    def __init__(self, problem: Problem, profile: Profile) -> None:
        self._problem, self._profile = problem, profile
        if profile.whole.objective.size < 2:
            raise NotApplicableError(NO_NUISANCE)
        self._is_canonical = canonical_link(problem) is not None and profile.quantity.contrast is not None
        maximum, (height, spread) = profile.whole.maximum, profile.anchor
        if len(maximum.summits) > 1 and maximum.summits[1].value > maximum.summits[0].value - CHECKED_DROP:
            raise NotApplicableError("It corrects for one set of estimates, and this likelihood has several modes.")
        is_regular = maximum.separation is None and maximum.summits[0].settled
        home = profile.frame_at(height) if self._is_canonical or is_regular else None
        if home is None:
            raise NotApplicableError("It needs estimates that are finite, smooth and inside their ranges.")
        self._home: Frame = home
        super().__init__(profile.name, profile.quantity.scale, [height], spread)

    @cached_property
    def _sample_space(self) -> SampleSpace | None:
        return (
            None
            if self._is_canonical
            else SampleSpace(self._problem, self._profile.maximised.objective, self._home.point)
        )

    @property
    def method(self) -> str:
        way = "Barndorff-Nielsen's modification" if self._sample_space is None else self._sample_space.method
        return f"{self._profile.method}, with {way}"

    @property
    def note(self) -> str:
        return self._profile.note

    @cached_property
    def window(self) -> tuple[float, float]:  # type: ignore[override]
        with np.errstate(all="ignore"):
            lower, upper = self.scale.constrain(np.array([self._sound_to(-1), self._sound_to(1)])).tolist()
        return lower, upper

    def _sound_to(self, side: int) -> float:
        heights, step = list(self._seeds), self._spread / 2
        for _ in range(60):
            before, value = self._at(heights), self._one(heights[-1] + side * step)
            is_rising_again = value > before[-1] + 1e-6 and before[-1] < before.max() - 1e-6
            if value == -np.inf and step > self._spread / 20:
                step /= 4
                continue
            if value == -np.inf or is_rising_again:
                return heights[-1 - (is_rising_again and len(heights) > 2)]
            if value < before.max() - CHECKED_DROP or (len(heights) > 8 and np.ptp([*before[-2:], value]) < 1e-8):
                break
            heights.append(heights[-1] + side * step)
            step *= 1.35
        return side * np.inf

    def _beyond_window(self) -> NotApplicableError:
        return NotApplicableError(
            f"The modification breaks down for {self.name!r} outside {self.window[0]:.6g} to {self.window[1]:.6g}, "
            "where the other estimates reach a boundary or move too far, and the answer lies beyond that. Use the "
            "profile, or kind='integrated'."
        )

    def log(self, values: Array) -> Array:
        logs = super().log(values)
        lost = np.isinf(logs)
        if lost.any() and (self._profile.log(values[lost]) > -700).any():
            raise NotApplicableError(
                f"The modification breaks down as far out as {values[lost][0]:.6g}. Use the profile."
            )
        return logs

    def function(self, heights: Array) -> Array:
        return np.array([self._log_likelihood(height) for height in heights.tolist()])

    def _log_likelihood(self, height: float) -> float:
        frame = self._profile.frame_at(height)
        if frame is None:
            return np.nan
        j = frame.information
        value = (
            frame.local.value + _log_determinant(j.diagonal, j.cross, j.cross.T, j.dense, (frame.normal,) * 2)[1] / 2
        )
        if self._sample_space is None:
            return value
        sign, size = _log_determinant(*self._sample_space.at(frame.point), (frame.normal, self._home.normal))
        return value - size if sign > 0 else np.nan


def eliminate(problem: Problem, target: Target) -> Modified:
    with np.errstate(all="ignore"):
        return Modified(problem, problem.profile(problem.full, problem.quantity(target)))


KIND = Kind("modified", "The profile, corrected for having estimated the rest.", eliminate, no_joint("modified"))
