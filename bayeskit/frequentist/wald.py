"""The Wald interval, which is Student's t interval in a normal linear model."""

import numpy as np
from scipy.special import ndtri, stdtrit

from bayeskit.declaration.ranges import UNIT, Range
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.kinds.robust import Robust
from bayeskit.likelihood.linear_model import LinearModel, linear_model
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.runaway import is_on_wall
from bayeskit.likelihood.shapes import Shape
from bayeskit.results.comparison import Row


def wald(problem: Problem, shape: Shape, level: float) -> Row:
    """Limits are made on the target's unbounded scale, from the observed information, and mapped back."""
    profile = shape.profile if isinstance(shape, Robust) else shape
    if not (isinstance(profile, Profile) and profile.peak.error > 0):
        reason = "the estimate is " + ("not unique" if np.isnan(shape.estimate) else "infinite or on a boundary")
        if isinstance(profile, Profile) and is_on_wall(profile.whole.finite):
            reason = "the maximum is on a boundary"
        if not isinstance(profile, Profile) or profile.whole.objective.has_kinks:
            reason = "the likelihood is not smooth"
        return Row(shape.name, "frequentist", "wald", shape.estimate, level=level, note=f"No Wald interval: {reason}.")
    quantity, peak = profile.quantity, profile.peak
    model = _student_model(problem, profile) if shape is profile else None
    multiple, note = (
        ndtri((1 + level) / 2) * (1.0 if shape is profile else shape.standard_error / profile.standard_error),
        "",
    )
    if model is not None:
        # The observed information holds the maximum-likelihood variance, and t needs the unbiased one.
        multiple = stdtrit(model.freedom, (1 + level) / 2) * np.sqrt(model.count / model.freedom)
        note = f"Student's t on {model.freedom:,.10g} degrees of freedom."
    signs, scale = np.array([-1.0, 1.0]), quantity.scale
    if quantity.contrast is None and isinstance(scale, Range) and scale.is_bounded and not UNIT.covers(scale):
        # A difference of risks is bounded too, but its Wald interval is by custom symmetric.
        lower, upper = profile.estimate + signs * multiple * profile.standard_error
    else:
        lower, upper = scale.constrain(peak.height + signs * multiple * peak.error)
    return Row(quantity.name, "frequentist", "wald", profile.estimate, lower, upper, level=level, note=note)


def _student_model(problem: Problem, profile: Profile) -> LinearModel | None:
    """The normal linear model, if there is one and the target is a function of its coefficients alone."""
    try:
        model = linear_model(problem)
    except NotApplicableError:
        return None
    uses_spread = any(model.position in part.columns for part in nodes.predictors(profile.quantity.height))
    return None if uses_spread else model
