"""Expressions in parameters, columns and numbers: immutable trees that describe and never compute."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from bayeskit.errors import DataError, ModelError
from bayeskit.numerics.arrays import Array
from bayeskit.tables.frames import count_and_place

DEEPEST = 120
LARGEST = 5000

type Operand = Any
"""An expression, a number or an array."""


@dataclass(frozen=True, eq=False, repr=False)
class Expression:
    """A quantity that may depend on parameters and columns. Combine them with + - * / ** and @."""

    children: tuple["Expression", ...] = field(default=(), kw_only=True)
    depth: int = field(init=False)
    nodes: int = field(init=False)

    # Make NumPy and pandas hand their operators over to this class.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def __post_init__(self) -> None:
        # A leaf adds nothing to the count, so that a long vector of coefficients is not a large expression.
        object.__setattr__(self, "depth", 1 + max((child.depth for child in self.children), default=0))
        object.__setattr__(self, "nodes", bool(self.children) + sum(child.nodes for child in self.children))
        if self.depth > DEEPEST or self.nodes > LARGEST:
            raise ModelError(
                f"An expression may nest {DEEPEST} deep and hold {LARGEST:,} operations. "
                "Write a long sum as bk.dot(matrix, vector)."
            )

    def __add__(self, other: Operand) -> "Expression":
        return apply("add", self, other)

    def __radd__(self, other: Operand) -> "Expression":
        return apply("add", other, self)

    def __sub__(self, other: Operand) -> "Expression":
        return apply("subtract", self, other)

    def __rsub__(self, other: Operand) -> "Expression":
        return apply("subtract", other, self)

    def __mul__(self, other: Operand) -> "Expression":
        return apply("multiply", self, other)

    def __rmul__(self, other: Operand) -> "Expression":
        return apply("multiply", other, self)

    def __truediv__(self, other: Operand) -> "Expression":
        return apply("divide", self, other)

    def __rtruediv__(self, other: Operand) -> "Expression":
        return apply("divide", other, self)

    def __pow__(self, other: Operand) -> "Expression":
        return apply("power", self, other)

    def __rpow__(self, other: Operand) -> "Expression":
        return apply("power", other, self)

    def __neg__(self) -> "Expression":
        return apply("negative", self)

    def __pos__(self) -> "Expression":
        return self

    def __abs__(self) -> "Expression":
        return apply("abs", self)

    def __lt__(self, other: Operand) -> "Expression":
        return apply("less", self, other)

    def __le__(self, other: Operand) -> "Expression":
        return apply("at_most", self, other)

    def __gt__(self, other: Operand) -> "Expression":
        return apply("less", other, self)

    def __ge__(self, other: Operand) -> "Expression":
        return apply("at_most", other, self)

    def __matmul__(self, other: Operand) -> "Expression":
        return dot(self, other)

    def __rmatmul__(self, other: Operand) -> "Expression":
        return dot(other, self)

    def __getitem__(self, key: Any) -> "Expression":
        """One element, by level or position; or one for each entry of an array or a column."""
        if isinstance(key, Expression) and not isinstance(key, Column):
            raise ModelError("Index with a level, a position, an array of them or bk.col(name).")
        is_single = isinstance(key, Column | slice) or np.ndim(key) == 0
        return Pick(key if is_single else np.array(key), children=(self,))

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise ModelError(
            "An expression is not an array. Write bk.dot(frame, beta) for frame @ beta, "
            "and bk.exp, bk.log and the like for NumPy's functions."
        )

    def __iter__(self) -> NoReturn:
        raise ModelError("An expression cannot be looped over. Index it, or use bk.sum, bk.mean or bk.dot.")

    def __bool__(self) -> NoReturn:
        raise ModelError("An expression has no truth value, because its parameters have no values yet.")

    def __repr__(self) -> str:
        from bayeskit.declaration.notation import notation

        return notation(self)


@dataclass(frozen=True, eq=False, repr=False)
class Constant(Expression):
    """Numbers that the expression owns. `index` names their rows in messages."""

    value: Array
    label: str | None = None
    index: pd.Index | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Column(Expression):
    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Expression):
    operation: str


@dataclass(frozen=True, eq=False, repr=False)
class Pick(Expression):
    """Elements of a vector, as the user named them."""

    key: Any


@dataclass(frozen=True, eq=False, repr=False)
class Take(Expression):
    """Elements of a vector, by position."""

    positions: Array


@dataclass(frozen=True, eq=False, repr=False)
class Stack(Expression):
    """A vector of scalar parameters."""


@dataclass(frozen=True, eq=False, repr=False)
class Several(Expression):
    """The components of an outcome that has several in each row."""


@dataclass(frozen=True, eq=False, repr=False)
class Dot(Expression):
    """A constant vector or matrix times a vector."""


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Expression):
    """The `sum` or `mean` of a vector."""

    how: str
    weights: Array | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Latent(Expression):
    """One of the correlated random effects `names`. Its children are all of their means, SDs and correlations."""

    names: tuple[str, ...]
    index: int
    by: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.names[self.index]

    @property
    def mean(self) -> Expression:
        return self.children[self.index]

    @property
    def sd(self) -> Expression:
        return self.children[len(self.names) + self.index]

    @property
    def correlations(self) -> tuple[Expression, ...]:
        return self.children[2 * len(self.names) :]


@dataclass(frozen=True, eq=False, repr=False)
class Average(Expression):
    """An observation's mean response, or one category's, over the rows with some columns set to given values."""

    observation: str
    settings: tuple[tuple[str, Any], ...]
    category: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class DataDependent(Expression):
    """Something, such as a formula's design, that knows how to build itself from a frame."""

    symbol: str = field(default="η", kw_only=True)

    def on(self, data: pd.DataFrame) -> Expression:
        raise NotImplementedError

    def columns(self) -> list[str]:
        raise NotImplementedError

    def written_out(self) -> str:
        raise NotImplementedError


def as_expression(value: Operand) -> Expression:
    if isinstance(value, Expression):
        return value
    name = getattr(value, "name", None)
    label = name if isinstance(name, str) and name else None
    index = value.index if isinstance(value, pd.Series | pd.DataFrame) else None
    if isinstance(value, str):
        raise ModelError(f"The text {value!r} is not a number. For a column, write bk.col({value!r}).")
    try:
        source = value.astype(float) if index is not None else value
        array = np.array(
            np.ma.filled(source.astype(float), np.nan) if np.ma.is_masked(source) else source,
            float,
            order="F",
        )
    except (TypeError, ValueError):
        raise ModelError(f"Expected a number, an array of numbers or an expression, but got {_brief(value)}.") from None
    if value is None or array.ndim > 2:
        raise ModelError(f"Expected a number, a vector or a matrix, but got {_brief(value)}.")
    if not np.isfinite(array).all():
        faulty = ~np.isfinite(np.atleast_2d(array.T)).all(axis=0)
        raise DataError(
            f"{f'Column {label!r}' if label else 'An array in the model'} has "
            f"{count_and_place(faulty, index, 'missing or infinite')}. Correct or drop those rows."
        )
    array.flags.writeable = False
    return Constant(array, label, index)


def _brief(value: object) -> str:
    text = " ".join(repr(value).split())
    return text if len(text) < 60 else f"{text[:57]}..."


def apply(operation: str, *operands: Operand) -> Expression:
    return Apply(operation, children=tuple(map(as_expression, operands)))


def total(parts: list[Expression]) -> Expression:
    """A sum that nests no deeper than it must."""
    half = len(parts) // 2
    return total(parts[:half]) + total(parts[half:]) if half else parts[0]


def dot(left: Operand, right: Operand) -> Expression:
    """A matrix, frame or vector of numbers times a vector of parameters."""
    first, second = as_expression(left), as_expression(right)
    if isinstance(first, Constant):
        return Dot(children=(first, second))
    if isinstance(second, Constant):
        return Dot(children=(Constant(second.value.T, second.label), first))
    return Reduce("sum", children=(first * second,))


def walk(*expressions: Expression) -> Iterator[Expression]:
    """Every distinct node, in reading order."""
    seen, pending = set(), list(reversed(expressions))
    while pending:
        current = pending.pop()
        if id(current) not in seen:
            seen.add(id(current))
            yield current
            pending.extend(reversed(current.children))


class Fold[T]:
    """Computes a value for each node from its children's, visiting a shared node once."""

    def __init__(self, visit: Callable[[Expression, list[T]], T]) -> None:
        self._visit = visit
        self._done: dict[Expression, T] = {}

    def __call__(self, expression: Expression) -> T:
        if expression not in self._done:
            self._done[expression] = self._visit(expression, [self(child) for child in expression.children])
        return self._done[expression]


def with_children(expression: Expression, children: list[Expression]) -> Expression:
    unchanged = all(new is old for new, old in zip(children, expression.children, strict=True))
    return expression if unchanged else replace(expression, children=tuple(children))
