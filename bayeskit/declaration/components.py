"""A vector argument as one expression for each component."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from bayeskit.declaration.expressions import Constant, Dot, Expression, Operand, Pick, Reduce, as_expression
from bayeskit.errors import ModelError


def components(value: Operand, role: str, count: int | None = None) -> list[Expression]:
    """From a list, a vector, or a matrix with a row for each outcome. With `count`, one value stands for all."""
    if isinstance(value, list | tuple) and any(isinstance(each, Expression) for each in value):
        parts = [as_expression(each) for each in value]
    elif isinstance(whole := as_expression(value), Constant) and whole.value.ndim:
        parts = [Constant(np.asarray(column)) for column in whole.value.T]
    elif length := vector_length(whole):
        parts = [whole[index] for index in range(length)]
    elif count is None:
        raise ModelError(f"{role} must be a list with an entry for each component, or a vector with size=.")
    else:
        parts = [whole] * count
    if count is not None and len(parts) != count:
        raise ModelError(f"{role} has {len(parts)} entries, but {count} are needed.")
    return parts


def vector_length(expression: Expression) -> int:
    """The length that a vector parameter gives an elementwise expression, or zero."""
    if isinstance(expression, Pick | Reduce | Dot):
        return 0
    return getattr(expression, "size", None) or max(map(vector_length, expression.children), default=0)


def numbered(name: str, parts: Iterable[Any]) -> dict[str, Any]:
    return {f"{name}[{index}]": part for index, part in enumerate(parts)}


def own(name: str, arguments: dict[str, Any]) -> list[Any]:
    """The components that `numbered` named."""
    return [part for key, part in arguments.items() if key.startswith(f"{name}[")]


def stacked(xp: Any, parts: list[Any]) -> Any:
    """Components along a last axis, in NumPy or PyTensor."""
    return xp.stack(xp.broadcast_arrays(*parts), axis=-1)
