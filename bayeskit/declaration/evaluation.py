"""The numerical value of a resolved expression, for one set of parameter values or for many."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.expressions import Apply, Constant, Dot, Expression, Fold, Reduce, Stack, Take, walk
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.parameters import Parameter
from bayeskit.numerics.arrays import Array


def evaluate(expression: Expression, values: Mapping[str, Array]) -> Array:
    """Evaluate along the last axis, where a scalar has length one. Leading axes of `values` are kept."""

    def visit(current: Expression, arguments: list[Array]) -> Array:
        match current:
            case Constant():
                return np.atleast_1d(current.value)
            case Parameter():
                return values[current.name]
            case Apply():
                return OPERATIONS[current.operation].numeric(*arguments)
            case Take():
                return arguments[0][..., np.atleast_1d(current.positions)]
            case Stack():
                return np.concatenate(np.broadcast_arrays(*arguments), axis=-1)
            case Dot():
                return arguments[1] @ np.atleast_2d(arguments[0]).T
            case Reduce():
                return arguments[0] @ reduction_weights(current, arguments[0].shape[-1])[:, None]
        raise TypeError(f"{type(current).__name__} has not been resolved")

    with np.errstate(all="ignore"):
        return Fold(visit)(expression)


def reduction_weights(reduction: Reduce, length: int) -> Array:
    weights = np.ones(length) if reduction.weights is None or length == 1 else reduction.weights
    return weights / weights.sum() if reduction.how == "mean" else weights


def parameters_in(*expressions: Expression) -> list[Parameter]:
    return [current for current in walk(*expressions) if isinstance(current, Parameter)]
