"""Draws by chain, draw and element, taken a few at a time so that draws times rows stays small."""

from collections.abc import Iterator, Mapping

import numpy as np

from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.expressions import Constant, Expression, Take, walk
from bayeskit.numerics.arrays import Array, spans

type Values = Mapping[str, Array]


def shape_of(values: Values) -> tuple[int, int]:
    return next(iter(values.values())).shape[:2]


def count_of(values: Values) -> int:
    return int(np.prod(shape_of(values)))


def in_batches(values: Values, rows: int, least: int = 16) -> Iterator[dict[str, Array]]:
    flat = {name: draws.reshape(-1, draws.shape[-1]) for name, draws in values.items()}
    for batch in spans(count_of(values), max(least, 500_000 // rows)):
        yield {name: draws[batch] for name, draws in flat.items()}


def joined(batches: list[Array], values: Values) -> Array:
    """Results for the batches, by chain and draw again."""
    return np.concatenate(batches).reshape(*shape_of(values), *batches[0].shape[1:])


def in_each_draw(expression: Expression, batch: Values, rows: int = 1) -> Array:
    """With a row for each draw, even if the expression holds no parameter."""
    found = evaluate(expression, batch)
    return np.broadcast_to(found, (len(next(iter(batch.values()))), max(rows, found.shape[-1])))


def rows_in(expression: Expression) -> int:
    parts = list(walk(expression))
    rows = [len(part.value) for part in parts if isinstance(part, Constant) and part.value.ndim]
    return max([*rows, *(part.positions.size for part in parts if isinstance(part, Take))], default=1)


def draws_of(expression: Expression, values: Values) -> Array:
    """A resolved expression in each draw. An average is taken within each draw, over all of its rows."""
    return joined([in_each_draw(expression, batch) for batch in in_batches(values, rows_in(expression))], values)


def thinned(values: Values, most: int) -> Values:
    """Up to so many draws of each chain, evenly spaced."""
    length = shape_of(values)[1]
    if most >= length:
        return values
    return {name: draws[:, np.arange(most) * length // most] for name, draws in values.items()}
