"""Expressions in mathematical notation."""

import numpy as np

from bayeskit.declaration.expressions import (
    Apply,
    Average,
    Column,
    Constant,
    DataDependent,
    Dot,
    Expression,
    Fold,
    Latent,
    Pick,
    Reduce,
    Several,
    Stack,
    Take,
)
from bayeskit.declaration.operations import ATOM, OPERATIONS, POWER, PRODUCT, SUM
from bayeskit.declaration.parameters import Parameter

type Written = tuple[str, int]
"""Text, and how tightly it binds."""


def notation(expression: Expression) -> str:
    return Fold(_write)(expression)[0]


def number(value: float) -> str:
    return f"{value:.12g}" if float(value).is_integer() else f"{value:.6g}"


def _write(current: Expression, parts: list[Written]) -> Written:
    match current:
        case Constant():
            text = current.label or _numbers(current.value)
            return text, SUM if text.startswith("-") else ATOM
        case Parameter() | Column() | Latent():
            return current.name, ATOM
        case Apply():
            return _operation(current.operation, parts)
        case Pick():
            key = current.key
            return f"{_inside(parts[0], ATOM)}[{'…' if isinstance(key, np.ndarray) else key}]", ATOM
        case Take():
            return f"{_inside(parts[0], ATOM)}[{_numbers(current.positions)}]", ATOM
        case Dot():
            return f"{_inside(parts[0], PRODUCT)}·{_inside(parts[1], POWER)}", PRODUCT
        case Reduce():
            return f"{current.how}({parts[0][0]})", ATOM
        case Average():
            settings = [*current.settings, *[("category", current.category)] * (current.category is not None)]
            return f"average({', '.join(f'{name}={value!r}' for name, value in settings)})", ATOM
        case Stack() if all(getattr(child, "term", None) for child in current.children):
            return "β", ATOM
        case DataDependent():
            return current.symbol, ATOM
        case Several() | Stack():
            return f"[{', '.join(text for text, _ in parts)}]", ATOM
    raise TypeError(f"no notation for {type(current).__name__}")


def _operation(name: str, parts: list[Written]) -> Written:
    operation = OPERATIONS[name]
    if name == "negative":
        return f"−{_inside(parts[0], PRODUCT)}", SUM
    if operation.infix is None:
        return f"{name}({', '.join(text for text, _ in parts)})", ATOM
    left = _inside(parts[0], operation.precedence + (name == "power"))
    right = _inside(parts[1], operation.precedence + (name not in ("add", "multiply")))
    return f"{left}{operation.infix}{right}", operation.precedence


def _inside(part: Written, precedence: int) -> str:
    return part[0] if part[1] >= precedence else f"({part[0]})"


def _numbers(values: np.ndarray) -> str:
    if values.ndim == 0:
        return number(float(values))
    if values.ndim == 1 and len(values) <= 6:
        return f"[{', '.join(map(number, values))}]"
    return f"⟨{' × '.join(f'{length:,}' for length in values.shape)} values⟩"
