"""The form in which the likelihood path computes: elementwise trees over data and linear predictors."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.ranges import REAL, Range
from bayeskit.numerics.arrays import Array, at_rows


@dataclass(frozen=True, slots=True, eq=False)
class Predictor:
    """`offset + matrix @ point[columns] + level_weight * point[level]`, for each row.

    Any of the arrays may have one row that stands for all. `level` picks one coordinate a row from the
    parameter with many levels, which is how that parameter avoids a matrix of indicators. In a mixed model it also
    adds the deviation of each row's group, for each name in `effects`, times those values. The methods leave that out.
    """

    offset: Array
    columns: Array
    matrix: Array
    level: Array | None = None
    level_weight: Array = field(default_factory=lambda: np.ones(1))
    effects: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def scalar(cls, columns: Any, coefficients: Any = 1.0, offset: float = 0.0) -> "Predictor":
        return cls(np.array([offset]), np.atleast_1d(columns), np.atleast_2d(coefficients))

    def __len__(self) -> int:
        parts = (self.offset, self.matrix, self.level, self.level_weight, *self.effects.values())
        lengths = {len(part) for part in parts if part is not None}
        return min(lengths - {1}, default=1)

    def at(self, points: Array) -> Array:
        """The value in each row, for one point or for each of several."""
        values = points[..., self.columns] @ self.matrix.T
        if len(self.offset) > 1 or self.offset[0]:
            values = values + self.offset
        return values if self.level is None else values + points[..., self.level] * self.level_weight

    def along(self, directions: Array) -> Array:
        """The change in each row, for one direction or for each of several."""
        return replace(self, offset=np.zeros(1)).at(directions)

    def take(self, rows: Array | slice) -> "Predictor":
        effects = {name: at_rows(values, rows) for name, values in self.effects.items()}
        taken = Predictor(at_rows(self.offset, rows), self.columns, at_rows(self.matrix, rows), effects=effects)
        if self.level is None:
            return taken
        return replace(taken, level=at_rows(self.level, rows), level_weight=at_rows(self.level_weight, rows))

    def design(self, rows: int, size: int) -> sparse.csr_array:
        """The slope of each of so many rows in each entry of a point."""
        matrix = (
            self.matrix if sparse.issparse(self.matrix) else np.broadcast_to(self.matrix, (rows, len(self.columns)))
        )
        own = sparse.csr_array(matrix)
        slopes = sparse.csr_array((own.data, self.columns[own.indices], own.indptr), (rows, size))
        if self.level is None:
            return slopes
        level, weight = (np.broadcast_to(each, rows) for each in (self.level, self.level_weight))
        return slopes + sparse.csr_array((weight, (np.arange(rows), level)), (rows, size))

    def coefficients(self, size: int) -> Array:
        """The gradient of a predictor that has one row."""
        gradient = np.zeros(size)
        gradient[self.columns] = self.matrix[0]
        if self.level is not None:
            gradient[self.level] += self.level_weight
        return gradient


@dataclass(frozen=True, slots=True, eq=False)
class Call:
    """An operation, by name, or a distribution's log density, by class."""

    function: Any
    arguments: tuple["Node", ...]


@dataclass(frozen=True, slots=True, eq=False)
class Total:
    """A weighted sum over rows, inside a target."""

    rows: "Node"
    weights: Array


type Node = Any
"""An array of data, a predictor, a call or a total."""


def call(function: Any, *arguments: Node) -> Call:
    return Call(function, tuple(np.array([part]) if isinstance(part, float) else part for part in arguments))


def summed(parts: Iterable[Node]) -> Node:
    return reduce(lambda left, right: call("add", left, right), parts)


def leaves(*nodes: Node) -> Iterator[Node]:
    """Every distinct leaf. A total counts as one."""
    seen, pending = set(), list(reversed(nodes))
    while pending:
        current = pending.pop()
        if id(current) in seen:
            continue
        seen.add(id(current))
        if isinstance(current, Call):
            pending.extend(reversed(current.arguments))
        else:
            yield current


def predictors(*nodes: Node) -> list[Predictor]:
    """Every distinct predictor, those inside totals included."""
    found: list[Predictor] = []
    for leaf in leaves(*nodes):
        found += predictors(leaf.rows) if isinstance(leaf, Total) else [leaf] * isinstance(leaf, Predictor)
    return found


def positions(*nodes: Node) -> set[int]:
    """The entries of a point that the trees read through a matrix, which leaves out any picked by level."""
    return {column for predictor in predictors(*nodes) for column in predictor.columns.tolist()}


def leaf_mapper(function: Callable[[Node], Node]) -> Callable[[Node], Node]:
    """A function that rebuilds trees with each leaf changed. What was shared stays shared."""
    done: dict[int, tuple[Node, Node]] = {}

    def mapped(node: Node) -> Node:
        if id(node) not in done:
            new = Call(node.function, tuple(map(mapped, node.arguments))) if isinstance(node, Call) else function(node)
            done[id(node)] = node, new  # Holding the node keeps its id from being reused.
        return done[id(node)][1]

    return mapped


def predictor_mapper(change: Callable[[Predictor], Node]) -> Callable[[Node], Node]:
    return leaf_mapper(lambda leaf: change(leaf) if isinstance(leaf, Predictor) else leaf)


def take_rows(rows: Array | slice) -> Callable[[Node], Node]:
    return leaf_mapper(lambda leaf: at_rows(leaf, rows) if isinstance(leaf, np.ndarray) else leaf.take(rows))


def value(node: Node, points: Array) -> Array:
    """The value of a tree of operations in each row, for one point or for each of several."""
    if isinstance(node, Call):
        return OPERATIONS[node.function].numeric(*(value(argument, points) for argument in node.arguments))
    if isinstance(node, Total):
        return (value(node.rows, points) * node.weights).sum(axis=-1, keepdims=True)
    return node.at(points) if isinstance(node, Predictor) else node


def bounds(node: Node) -> Range:
    """A range that holds the tree's values at every point and in every row."""
    if isinstance(node, Call):
        with np.errstate(all="ignore"):
            return OPERATIONS[node.function].bounds(*map(bounds, node.arguments))
    if isinstance(node, Total):
        inner, total = bounds(node.rows), round(float(node.weights.sum()), 9)
        return Range(total * inner.lower, total * inner.upper)
    return REAL if isinstance(node, Predictor) else Range(float(node.min()), float(node.max()))


def linear_form(node: Node) -> tuple[str, Predictor] | None:
    """The inverse link and the predictor, if the tree is no more than that."""
    if isinstance(node, Predictor):
        return "identity", node
    if isinstance(node, Call) and OPERATIONS[node.function].link and isinstance(node.arguments[0], Predictor):
        return node.function, node.arguments[0]
    return None
