"""A mean response with its random effects' deviations set to zero, or averaged over."""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import roots_hermitenorm

from bayeskit.declaration.effects import Effect
from bayeskit.declaration.expressions import (
    Apply,
    Constant,
    Expression,
    Fold,
    Take,
    apply,
    as_expression,
    total,
    walk,
    with_children,
)
from bayeskit.declaration.parameters import Parameter
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.numerics.arrays import Array

# On one axis the trapezoid rule stays accurate for a steep link, to 1e-10 at an SD of 5 on the logit scale.
ONE_AXIS = np.linspace(-6.4, 6.4, 81)
# Gauss–Hermite nodes on each axis, by the number of axes.
SEVERAL_AXES = {2: 25, 3: 11, 4: 7}
MOST_NODES_TIMES_ROWS = 20_000_000

type Slopes = dict[str, Expression]


def deviation_in(expression: Expression) -> str | None:
    """The name of the deviation that a resolved node picks from, if it is such a node."""
    child = expression.children[0] if isinstance(expression, Take) else None
    return child.name if isinstance(child, Parameter) and child.is_deviation else None


def with_deviations(expression: Expression, change: Callable[[str, Take], Expression]) -> Expression:
    def visit(current: Expression, children: list[Expression]) -> Expression:
        name = deviation_in(current)
        return change(name, current) if name and isinstance(current, Take) else with_children(current, children)

    return Fold(visit)(expression)


def typical(expression: Expression) -> Expression:
    return with_deviations(expression, lambda *_: as_expression(0.0))


def _slopes(current: Expression, parts: list[Slopes | None]) -> Slopes | None:
    """A node's slope in each deviation that it holds, or None if it is not linear in them."""
    if name := deviation_in(current):
        return {name: as_expression(1.0)}
    if all(part == {} for part in parts):
        return {}
    linear = [part for part in parts if part is not None]
    if len(linear) < len(parts) or not isinstance(current, Apply):
        return None
    first, last = linear[0], linear[-1]
    match current.operation:
        case "add" | "subtract" | "negative":
            signed = last if current.operation == "add" else {name: -slope for name, slope in last.items()}
            first = first if len(linear) == 2 else {}
            return first | {name: first[name] + slope if name in first else slope for name, slope in signed.items()}
        case "multiply" if not (first and last):
            return {name: slope * current.children[bool(first)] for name, slope in (first or last).items()}
        case "divide" if not last:
            return {name: slope / current.children[1] for name, slope in first.items()}
    return None


class _SeveralAxesError(Exception):
    pass


class Averaging:
    """Averages in closed form where it can. Otherwise `expanded` holds every row once for each of the `weights`."""

    def __init__(self, mean: Expression, effects: Sequence[Effect], shape: Callable[[Expression], tuple[int, ...]]):
        names = {deviation_in(part) for part in walk(mean)}
        self._effects = [effect for effect in effects if names.intersection(effect.names)]
        self._slopes, self._nodes = Fold(_slopes), [Constant(ONE_AXIS)]
        self.weights = np.exp(-(ONE_AXIS**2) / 2)
        try:
            averaged = self._averaged(mean)
        except _SeveralAxesError:
            averaged = self._on_a_grid(mean)
        if not any(part is self._nodes[0] for part in walk(averaged)):
            self.weights = np.ones(1)
        self.weights = self.weights / self.weights.sum()
        self.rows = max([1, *shape(typical(mean)), *(n for part in self._row_parts(averaged) for n in shape(part))])
        self.expanded = self._expanded(averaged, shape) if len(self.weights) > 1 else averaged

    def _variance(self, slopes: Slopes) -> Expression:
        parts = []
        for effect in self._effects:
            moves = {j: slopes[name] * effect.sds[j] for j, name in enumerate(effect.names) if name in slopes}
            parts += [
                moves[j] ** 2 if j == k else 2 * effect.correlation(j, k) * moves[j] * moves[k]
                for j, k in combinations_with_replacement(moves, 2)
            ]
        return total(parts)

    def _averaged(self, current: Expression) -> Expression:
        if self._slopes(current) is not None:
            return typical(current)
        operation, children = getattr(current, "operation", None), current.children
        is_fixed = [self._slopes(child) == {} for child in children]
        if operation in ("add", "subtract", "negative") or (
            any(is_fixed) if operation == "multiply" else operation == "divide" and is_fixed[1]
        ):
            return with_children(current, list(map(self._averaged, children)))
        if operation == "exp" and (slopes := self._slopes(children[0])):
            return apply("exp", typical(children[0]) + self._variance(slopes) / 2)
        linear = {
            child: slopes
            for part in walk(current)
            for child in part.children
            if self._slopes(part) is None and (slopes := self._slopes(child))
        }
        if len(linear) > 1:
            raise _SeveralAxesError
        ((inner, slopes),) = linear.items()
        # The tiny variance keeps the root's slope finite where every SD is zero.
        moved = typical(inner) + apply("sqrt", self._variance(slopes) + 1e-16) * self._nodes[0]
        return Fold[Expression](lambda part, own: moved if part is inner else with_children(part, own))(current)

    def _on_a_grid(self, mean: Expression) -> Expression:
        axes = sum(len(effect.names) for effect in self._effects)
        if axes > max(SEVERAL_AXES):
            raise NotApplicableError(
                f"A mean that is nonlinear in several effects can be averaged over {max(SEVERAL_AXES)}, not {axes}."
            )
        nodes, weights = roots_hermitenorm(SEVERAL_AXES.get(axes, len(ONE_AXIS)))
        self._nodes = [Constant(axis.ravel()) for axis in np.meshgrid(*[nodes] * axes, indexing="ij")]
        self.weights = reduce(np.kron, [weights] * axes)
        deviations, start = {}, 0
        for effect in self._effects:
            for name, row in zip(effect.names, effect.factor, strict=True):
                deviations[name] = total([entry * self._nodes[start + j] for j, entry in enumerate(row)])
            start += len(effect.names)
        return with_deviations(mean, lambda name, _: deviations[name])

    def _row_parts(self, averaged: Expression) -> list[Expression]:
        """The largest parts that hold no node."""
        has_node = Fold[bool](lambda part, own: any(own) or any(part is node for node in self._nodes))
        parents = [part for part in walk(averaged) if has_node(part)]
        return [child for part in parents for child in part.children if not has_node(child)] or [averaged]

    def _expanded(self, averaged: Expression, shape: Callable[[Expression], tuple[int, ...]]) -> Expression:
        count = len(self.weights)
        if count * self.rows > MOST_NODES_TIMES_ROWS:
            raise ModelError(
                f"Averaging over the effects takes {count:,} nodes for each of {self.rows:,} distinct rows, and the "
                f"limit is {MOST_NODES_TIMES_ROWS:,} in all. Round a continuous column, or use fewer rows."
            )
        rows = np.tile(np.arange(self.rows), count)
        changes: dict[Expression, Expression] = {
            node: Constant(np.repeat(node.value, self.rows)) for node in self._nodes
        }
        changes |= {part: Take(rows, children=(part,)) for part in self._row_parts(averaged) if shape(part) > (1,)}

        def rebuilt(part: Expression) -> Expression:
            if part not in changes:
                changes[part] = with_children(part, list(map(rebuilt, part.children)))
            return changes[part]

        return rebuilt(averaged)

    def row_weights(self, weights: Array | None) -> Array | None:
        """The weight of each expanded row in a mean over rows that have these weights."""
        if len(self.weights) == 1:
            return weights
        return np.kron(self.weights, np.ones(self.rows) if weights is None or self.rows == 1 else weights)
