"""From resolved expressions to trees over linear predictors.

Whatever is linear in the parameters is gathered into one predictor, and products of exponentials into one
exponential. A model therefore has the same form however it was written: `Binomial(n, p)` with a
`bk.probability` is a logistic regression, and `rate * exposure` is a log-linear mean with an offset.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from bayeskit.declaration.evaluation import reduction_weights
from bayeskit.declaration.expressions import Apply, Constant, Dot, Expression, Fold, Reduce, Stack, Take
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.parameters import MOST_CELLS, MOST_COLUMNS, Parameter
from bayeskit.declaration.ranges import Range
from bayeskit.errors import ModelError
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import Call, Node, Predictor, Total, call, leaf_mapper, leaves, take_rows
from bayeskit.numerics.arrays import Array, at_rows

ZERO, ONE = np.zeros(1), np.ones(1)


@dataclass(frozen=True, slots=True, eq=False)
class Affine:
    """An offset, plus `(position, weight)` pairs that pick a coordinate a row, plus `(columns, matrix)` pairs.

    `effects` pair a random effect's name with what multiplies its deviation.
    """

    offset: Array
    picks: tuple[tuple[Array, Array], ...] = ()
    blocks: tuple[tuple[Array, Array], ...] = ()
    effects: tuple[tuple[str, Array], ...] = ()

    def __len__(self) -> int:
        parts = [
            self.offset,
            *(part for pick in self.picks for part in pick),
            *(values for _, values in (*self.blocks, *self.effects)),
        ]
        return max(map(len, parts))

    def __add__(self, other: "Affine") -> "Affine":
        return Affine(
            self.offset + other.offset,
            self.picks + other.picks,
            self.blocks + other.blocks,
            self.effects + other.effects,
        )

    def times(self, factor: Array) -> "Affine":
        picks = tuple((position, weight * factor) for position, weight in self.picks)
        blocks = tuple((columns, matrix * factor[:, None]) for columns, matrix in self.blocks)
        effects = tuple((name, values * factor) for name, values in self.effects)
        return Affine(self.offset * factor, picks, blocks, effects)

    def take(self, rows: Array) -> "Affine":
        picks = tuple((at_rows(position, rows), at_rows(weight, rows)) for position, weight in self.picks)
        blocks = tuple((columns, at_rows(matrix, rows)) for columns, matrix in self.blocks)
        effects = tuple((name, at_rows(values, rows)) for name, values in self.effects)
        return Affine(at_rows(self.offset, rows), picks, blocks, effects)

    def left_multiplied(self, matrix: Array) -> "Affine":
        length = matrix.shape[1]
        blocks = [(columns, matrix @ np.broadcast_to(block, (length, len(columns)))) for columns, block in self.blocks]
        for position, weight in self.picks:
            # The usual design times coefficients is not copied.
            blocks.append((np.broadcast_to(position, length), matrix if (weight == 1).all() else matrix * weight))
        offset = matrix @ np.broadcast_to(self.offset, length) if self.offset.any() else ZERO
        return Affine(offset, (), tuple(blocks))


class Lowering:
    """Lowers expressions over a layout's unconstrained vector or, if `natural`, over the parameters as declared.

    The `fixed` parameters become data, or the trees that are given for them.
    """

    def __init__(self, layout: Layout, natural: bool = False, fixed: Mapping[str, Node] | None = None) -> None:
        self.layout, self.natural, self.fixed = layout, natural, fixed or {}
        self._fold = Fold(self._visit)

    def __call__(self, expression: Expression) -> Node:
        with np.errstate(all="ignore"):
            return self._fold(expression)

    def _visit(self, current: Expression, arguments: list[Node]) -> Node:
        match current:
            case Constant():
                return np.atleast_1d(current.value)
            case Parameter() if current.is_deviation and current.name not in self.fixed:
                return Affine(ZERO, effects=((current.name, ONE),))
            case Parameter():
                return self._parameter(current.name)
            case Apply():
                return simplified(current.operation, *arguments)
            case Take():
                return take_rows(np.atleast_1d(current.positions))(arguments[0])
            case Stack() if not all(isinstance(scalar, Affine) for scalar in arguments):
                return tuple(arguments)
            case Stack():
                return Affine(ZERO, ((np.concatenate([scalar.picks[0][0] for scalar in arguments]), ONE),))
            case Dot():
                return _product(np.atleast_2d(arguments[0]), arguments[1])
            case Reduce():
                length = max(1 if isinstance(leaf, Total) else len(leaf) for leaf in leaves(arguments[0]))
                return _product(reduction_weights(current, length)[None], arguments[0], total=length > 1)
        raise TypeError(f"{type(current).__name__} has not been resolved")

    def _parameter(self, name: str) -> Node:
        if name in self.fixed:
            value = self.fixed[name]
            return value if isinstance(value, Call) else np.array(value, dtype=float, ndmin=1)
        parameter, block = self.layout.parameters[name], self.layout.positions[name]
        positions = np.arange(block.start, block.stop)
        if parameter.structure == "simplex":
            shares = np.vstack([np.eye(len(block) - 1), -np.ones(len(block) - 1)])
            return Affine(1.0 * (positions == positions[-1]), (), ((positions[:-1], shares),))
        free = Affine(ZERO, ((positions, ONE),))
        return free if self.natural else _constrained(free, parameter.range)


def _constrained(free: Affine, within: Range) -> Node:
    if within.is_real or within.whole:
        return free
    if within.is_bounded:
        share = call("expit", free)
        width = within.upper - within.lower
        above = share if width == 1 else call("multiply", width, share)
    elif within.upper == np.inf:
        above = call("exp", free)
    else:
        return call("subtract", within.upper, call("exp", free.times(-ONE)))
    return call("add", within.lower, above) if within.lower else above


def _product(matrix: Array, vector: Node, total: bool = False) -> Node:
    if isinstance(vector, np.ndarray):
        return matrix @ vector
    if isinstance(vector, Affine):
        return vector.left_multiplied(matrix)
    if total:
        return Total(vector, matrix[0])
    if matrix.shape[1] > 24 and not isinstance(vector, tuple):
        raise ModelError("A matrix times a ranged or nonlinear vector may have 24 columns. Use bk.real for the vector.")
    elements = (
        vector if isinstance(vector, tuple) else [take_rows(np.array([j]))(vector) for j in range(matrix.shape[1])]
    )
    terms = (simplified("multiply", column, element) for column, element in zip(matrix.T, elements, strict=True))
    return reduce(lambda left, right: simplified("add", left, right), terms)


def simplified(operation: str, *arguments: Node) -> Node:
    if all(isinstance(argument, np.ndarray) for argument in arguments):
        return OPERATIONS[operation].numeric(*arguments)
    for rule in (_nothing, _chosen, _linear, _log_linear, _logistic):
        result = rule(operation, *arguments)
        if result is not None:
            return result
    return Call(operation, arguments)


def _affine(node: Node) -> Affine | None:
    if isinstance(node, np.ndarray):
        return Affine(node) if np.isfinite(node).all() else None
    return node if isinstance(node, Affine) else None


def _inside(function: str, node: Node) -> Node | None:
    return node.arguments[0] if isinstance(node, Call) and node.function == function else None


def _logarithm(node: Node) -> Affine | None:
    return _affine(np.log(node) if isinstance(node, np.ndarray) else _inside("exp", node))


def _nothing(operation: str, *arguments: Node) -> Node | None:
    is_zero = operation == "multiply" and any(_same(each, ZERO) for each in arguments)
    return ZERO if is_zero and any(isinstance(each, Call) for each in arguments) else None


def _chosen(operation: str, *arguments: Node) -> Node | None:
    """A choice by the data between two predictors, or two links of them, is one predictor."""
    if operation != "where" or not isinstance(arguments[0], np.ndarray):
        return None
    test, *options = 1.0 * (arguments[0] != 0), *arguments[1:]
    for link in (None, "exp", "expit"):
        first, second = (_affine(option if link is None else _inside(link, option)) for option in options)
        if first is not None and second is not None:
            blend = first.times(test) + second.times(1 - test)
            return blend if link is None else call(link, blend)
    return Call(operation, (test, *options))


def _linear(operation: str, *arguments: Node) -> Affine | None:
    forms = [form for form in map(_affine, arguments) if form is not None]
    if len(forms) < len(arguments):
        return None
    match operation, arguments:
        case "add", _:
            return forms[0] + forms[1]
        case "subtract", _:
            return forms[0] + forms[1].times(-ONE)
        case "negative", _:
            return forms[0].times(-ONE)
        case ("multiply", (np.ndarray() as factor, form)) | ("multiply", (form, np.ndarray() as factor)):
            return form.times(factor)
        case "divide", (form, np.ndarray() as divisor) if divisor.all():
            return form.times(1 / divisor)
    return None


def _log_linear(operation: str, *arguments: Node) -> Node | None:
    if operation == "log":
        return _inside("exp", arguments[0])
    if operation not in ("multiply", "divide", "sqrt", "power") or (first := _logarithm(arguments[0])) is None:
        return None
    if operation == "sqrt":
        return call("exp", first.times(ONE / 2))
    if operation == "power":
        base_is_data = isinstance(arguments[0], np.ndarray)
        exponent = _linear("multiply", first.offset if base_is_data else first, arguments[1])
        return None if exponent is None else call("exp", exponent)
    second = _logarithm(arguments[1])
    return None if second is None else call("exp", first + (second if operation == "multiply" else second.times(-ONE)))


def _logistic(operation: str, *arguments: Node) -> Node | None:
    logit = _inside("expit", arguments[-1])
    if logit is not None and operation in ("logit", "odds"):
        return logit if operation == "logit" else call("exp", logit)
    if logit is not None and operation == "subtract" and _same(arguments[0], ONE):
        return call("expit", simplified("negative", logit))
    if operation == "divide" and _inside("add", arguments[1]) is not None:
        # a / (a + b) is expit(log a − log b).
        for part, other in (arguments[1].arguments, arguments[1].arguments[::-1]):
            top, bottom = _logarithm(part), _logarithm(other)
            if top is not None and bottom is not None and _same(arguments[0], part):
                return call("expit", top + bottom.times(-ONE))
    return None


def _same(first: Node, second: Node) -> bool:
    if isinstance(first, np.ndarray):
        return isinstance(second, np.ndarray) and np.array_equal(first, second)
    return _inside("exp", first) is not None and _inside("exp", first) is _inside("exp", second)


def suits_levels(nodes: list[Node], levels: range) -> bool:
    """Whether each row of these trees reads just one of the coordinates in `levels`."""
    forms = [leaf for leaf in leaves(*nodes) if isinstance(leaf, Affine)]
    picks = [position for form in forms for position, _ in form.picks if int(position[0]) in levels]
    in_blocks = any(int(columns[0]) in levels for form in forms for columns, _ in form.blocks)
    return not in_blocks and all(np.array_equal(position, picks[0]) for position in picks)


def compact(nodes: list[Node], levels: range) -> list[Node]:
    """Turn each affine leaf into a predictor, with `levels` as its parameter of many levels."""

    def convert(leaf: Node) -> Node:
        if isinstance(leaf, Total):
            return Total(compact([leaf.rows], levels)[0], leaf.weights)
        if not isinstance(leaf, Affine):
            return leaf
        effects: dict[str, Array] = {}
        for name, values in leaf.effects:
            effects[name] = effects[name] + values if name in effects else values
        return replace(_predictor(leaf, levels), effects=effects) if effects else _predictor(leaf, levels)

    return list(map(leaf_mapper(convert), nodes))


def _predictor(form: Affine, levels: range) -> Predictor:
    level, level_weight = None, ZERO
    picks = []
    for position, weight in form.picks:
        if int(position[0]) in levels and (level is None or np.array_equal(level, position)):
            level, level_weight = position, level_weight + weight
        else:
            picks.append((position, weight))
    sources = [*(np.unique(position) for position, _ in picks), *(columns for columns, _ in form.blocks)]
    columns = np.unique(np.concatenate([np.zeros(0, dtype=int), *sources]))
    if not picks and len(form.blocks) == 1 and len(columns) == len(form.blocks[0][0]):
        return Predictor(form.offset, *form.blocks[0], level, level_weight)
    rows = len(Affine(ZERO, tuple(picks), form.blocks))
    if rows > 1 and (len(columns) > MOST_COLUMNS or rows * len(columns) > MOST_CELLS):
        raise too_many_parameters(len(columns))
    matrix = np.zeros((rows, len(columns)), order="F")
    for position, weight in picks:
        own = np.searchsorted(columns, position)
        matrix[(slice(None), own[0]) if len(own) == 1 else (np.arange(rows), own)] += weight
    for block_columns, block in form.blocks:
        for column, values in zip(np.searchsorted(columns, block_columns), block.T, strict=True):
            matrix[:, column] += values
    return Predictor(form.offset, columns, matrix, level, level_weight)


def too_many_parameters(count: int) -> ModelError:
    return ModelError(
        f"The model has {count:,} parameters besides one by= parameter of any length. The limits are "
        f"{MOST_COLUMNS:,} of them, and {MOST_CELLS:,} when multiplied by the rows. Merge levels or drop terms."
    )
