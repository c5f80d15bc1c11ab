"""The ratio's law in closed form: in a normal linear model, and for exponential or gamma waiting times."""

import numpy as np

from bayeskit.declaration.drawing import Values
from bayeskit.declaration.evaluation import evaluate
from bayeskit.errors import BayeskitError
from bayeskit.frequentist.exact import unconditional
from bayeskit.frequentist.pivots import GammaPivot, Studentised, without_unrelated
from bayeskit.likelihood import nodes
from bayeskit.likelihood.linear_model import linear_model, residual_sum_of_squares
from bayeskit.numerics.arrays import Array
from bayeskit.planning.laws import Law, Normal, OfGamma, Student
from bayeskit.replicates.analyses import Analysis


def closed_forms(analysis: Analysis, truth: Values, values: Array) -> list[Law] | None:
    """For each of the later `values` over the first."""
    study, target = analysis.study, analysis.target
    is_whole = any(each.distribution.support.whole for each in study.declaration.observed.values())
    if is_whole or study.censoring is not None or analysis.kind not in ("profile", "marginal"):
        return None
    try:
        pivot = unconditional(analysis.problem, target)
    except BayeskitError:
        return None
    places = np.append(values, evaluate(target.expression, truth))
    if isinstance(pivot, GammaPivot):
        null, *others, true = pivot.pivot(pivot.heights(places)).tolist()
        power = pivot.power if analysis.kind == "profile" else pivot.shape
        if not all(0 < each < np.inf for each in (null, *others)):
            return None
        return [OfGamma(power * np.log(each / null), (null - each) / true, pivot.shape) for each in others]
    if not (isinstance(pivot, Studentised) and analysis.kind == "profile"):
        return None
    distances = (pivot.heights(places[1:]) - pivot.heights(places[:1])) / pivot.anchor[1]
    if np.isinf(pivot.freedom):
        return [Normal(each, distances[-1]) for each in distances[:-1]]
    problem = without_unrelated(analysis.problem, target)
    model = linear_model(problem)
    sigma = nodes.value(model.sigma, problem.layout.free(study.completed(truth)))[0]
    distances *= np.sqrt(residual_sum_of_squares(problem, model) / model.freedom) / sigma
    return [Student(each, distances[-1], model.count, model.freedom) for each in distances[:-1]]
