"""What a target's values mean: which of them is no effect, and whether it is a ratio or the logarithm of one."""

import numpy as np

from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import Apply
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.targets import Target
from bayeskit.numerics.arrays import rounded


def no_effect(declaration: Declaration, target: Target) -> float:
    """Its value when a formula's slopes are zero, or else when its parameters are equal. NaN if that leaves it open."""
    parameters, slopes = parameters_in(target.expression), declaration.origin.slopes if declaration.origin else {}
    has_slopes = any(each.name in slopes for each in parameters)
    if not has_slopes and len({each.range for each in parameters}) > 1:
        return np.nan
    found = []
    for free in (0.3, 0.9):
        values = {
            each.name: each.range.constrain(np.full(each.length, free * (each.name not in slopes)))
            + has_slopes * (each.structure == "ordered") * np.arange(each.length)
            for each in parameters
        }
        found.append(float(evaluate(target.expression, values)[0]))
    return rounded(found[0], 1e-12) if abs(found[0] - found[1]) < 1e-12 else np.nan


def in_words(declaration: Declaration, target: Target) -> tuple[str, bool, str]:
    """For a slope or its exponential: its ratio's name, whether it is the logarithm of that, and what it compares."""
    expression, origin = target.expression, declaration.origin
    is_raised = isinstance(expression, Apply) and expression.operation == "exp"
    slope = expression.children[0] if is_raised else expression
    if origin is None or not isinstance(slope, Parameter) or (is_raised and not origin.slopes.get(slope.name)):
        return "", False, target.name
    noun = origin.slopes.get(slope.name, "")
    label = target.name if target.name in declaration.derived else origin.labels.get(slope.name, slope.name)
    return noun, bool(noun) and not is_raised, label
