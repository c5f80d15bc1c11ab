"""The estimated likelihood, which treats the other parameters' estimates as known."""

from dataclasses import replace

import numpy as np

from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.kinds.base import Kind, no_joint
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.objective import RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile


def eliminate(problem: Problem, target: Target) -> Profile:
    full, quantity = problem.full, problem.quantity(target)
    contrast = quantity.contrast
    problem.require_estimable(quantity, full.objective)
    axis = np.zeros(0) if contrast is None else contrast.coefficients(problem.layout.size)
    if contrast is None or np.count_nonzero(axis) != 1:
        raise NotApplicableError("The target is not a function of one parameter, so there are no others to hold fixed.")
    if not full.is_interior:
        raise NotApplicableError(
            "Some estimates are infinite, on a boundary or not unique, so they cannot be held fixed."
        )
    estimates = full.objective.free(full.summits[0].point)
    step = axis / (axis @ axis)

    def along_axis(predictor: Predictor) -> Predictor:
        slope = predictor.along(step)
        return Predictor(predictor.at(estimates), np.array([0]), slope[:, None])

    terms = [term.with_predictors(along_axis) for term in problem.terms]
    objective = RowObjective(terms, Layout([Parameter("change", start=np.zeros(1))]), range(0))
    height = Predictor.scalar(0, offset=float(contrast.at(estimates)[0]))
    method = "the full likelihood with the other parameters held at their estimates"
    return problem.profile(Likelihood(objective, method, [], is_density=False), replace(quantity, height=height))


KIND = Kind("estimated", "Other parameters are held at their estimates.", eliminate, no_joint("estimated"))
