"""Wald's method, which is Student's t in a normal linear model."""

import numpy as np
from scipy.special import ndtri, stdtrit

from bayeskit.declaration.ranges import REAL, UNIT, Range
from bayeskit.errors import NotApplicableError
from bayeskit.frequentist.pivots import Studentised
from bayeskit.likelihood import nodes
from bayeskit.likelihood.criteria import Criterion
from bayeskit.likelihood.kinds.robust import Robust
from bayeskit.likelihood.linear_model import LinearModel, linear_model
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.runaway import is_on_wall
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array
from bayeskit.results.interval import End, Interval


class Wald(Studentised):
    """It works on the target's unbounded scale, from the observed information, and maps back."""

    method = "wald"

    def __init__(self, problem: Problem, shape: Shape) -> None:
        profile = _smooth_profile(shape)
        model = _student_model(problem, profile) if shape is profile and profile.whole.is_density else None
        inflation = 1.0 if shape is profile else shape.standard_error / profile.standard_error
        if model is not None:
            inflation = np.sqrt(model.count / model.freedom)
        source = model or (profile.whole if isinstance(profile.whole, Criterion) else None)
        super().__init__(profile, inflation * profile.peak.error, np.inf if source is None else source.freedom)
        scale = self.scale
        if (
            profile.quantity.contrast is None
            and isinstance(scale, Range)
            and scale.is_bounded
            and not UNIT.covers(scale)
        ):
            # A difference of risks is bounded too, but its Wald interval is by custom symmetric.
            self.scale, self.anchor = REAL, (profile.estimate, inflation * profile.standard_error)

    def heights(self, values: Array) -> Array:
        return self.scale.unconstrain(values)

    def interval(self, level: float) -> Interval:
        share = (1 + level) / 2
        multiple = ndtri(share) if np.isinf(self.freedom) else stdtrit(self.freedom, share)
        lower, upper = self.scale.constrain(self.anchor[0] + np.array([-1.0, 1.0]) * multiple * self.anchor[1]).tolist()
        return Interval(((End(lower, "crossed"), End(upper, "crossed")),))


def _smooth_profile(shape: Shape) -> Profile:
    profile = shape.profile if isinstance(shape, Robust) else shape
    if isinstance(profile, Profile) and profile.peak.error > 0:
        return profile
    reason = "the estimate is " + ("not unique" if np.isnan(shape.estimate) else "infinite or on a boundary")
    if isinstance(profile, Profile) and is_on_wall(profile.whole.finite):
        reason = "the maximum is on a boundary"
    if not isinstance(profile, Profile) or profile.whole.objective.has_kinks:
        reason = "the likelihood is not smooth"
    raise NotApplicableError(f"No Wald interval: {reason}.")


def _student_model(problem: Problem, profile: Profile) -> LinearModel | None:
    """The normal linear model, if there is one and the target is a function of its coefficients alone."""
    try:
        model = linear_model(problem)
    except NotApplicableError:
        return None
    uses_spread = any(model.position in part.columns for part in nodes.predictors(profile.quantity.height))
    return None if uses_spread else model
