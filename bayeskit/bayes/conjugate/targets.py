"""The exact posterior of a target, where it follows from that of the parameters."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from bayeskit.bayes.conjugate import Solution
from bayeskit.bayes.conjugate.base import Frozen
from bayeskit.bayes.marginals import Exact
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import Apply, Expression, Take, walk
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.errors import ModelError
from bayeskit.likelihood.lowering import Lowering, compact
from bayeskit.likelihood.nodes import Predictor
from bayeskit.numerics.arrays import Array


def exact_marginal(solution: Solution, expression: Expression) -> Exact | None:
    """For a monotone function of one element, or of one linear contrast of normal coefficients."""
    return _of_one_element(solution, expression) or _of_a_contrast(solution, expression)


def _if_monotone(frozen: Frozen, function: Callable[[Array], Array]) -> Exact | None:
    exact = Exact(frozen, function)
    with np.errstate(all="ignore"):
        steps = np.diff(exact.at_logits(np.linspace(-30, 30, 601)))
    return exact if (steps >= 0).all() and steps.any() else None


def _of_one_element(solution: Solution, expression: Expression) -> Exact | None:
    parameter, *others = parameters_in(expression)
    picked = {int(part.positions) for part in walk(expression) if isinstance(part, Take) and not part.positions.ndim}
    if others or len(picked) != parameter.is_vector or (index := max(picked, default=0)) >= parameter.length:
        return None
    position = solution.layout.positions[parameter.name][index]

    def function(values: Array) -> Array:
        # Any other element that the target reads makes it NaN.
        elements = np.where(np.arange(parameter.length) == index, np.reshape(values, (-1, 1)), np.nan)
        return evaluate(expression, {parameter.name: elements}).reshape(np.shape(values))

    return _if_monotone(solution.update_of(position).marginal(np.array(position)), function)


def _of_a_contrast(solution: Solution, expression: Expression) -> Exact | None:
    outer: list[Callable[[Array], Array]] = []
    while isinstance(expression, Apply) and len(expression.children) == 1:
        outer.insert(0, OPERATIONS[expression.operation].numeric)
        expression = expression.children[0]
    try:
        (node,) = compact([Lowering(solution.layout, natural=True)(expression)], range(0))
    except ModelError:
        return None
    if not isinstance(node, Predictor) or not (weights := node.coefficients(solution.layout.size)).any():
        return None
    frozen = solution.update_of(int(np.flatnonzero(weights)[0])).contrast(weights, float(node.offset[0]))
    return frozen and _if_monotone(frozen, lambda values: reduce(lambda x, function: function(x), outer, values))
