"""An observation tied to its data and checked against its distribution."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayeskit.declaration.distributions.base import Distribution, Observation
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import Column, Constant, Expression, walk
from bayeskit.declaration.ranges import NONNEGATIVE, Range
from bayeskit.declaration.resolution import Resolver, common_shape
from bayeskit.errors import DataError, ModelError
from bayeskit.numerics.arrays import Array
from bayeskit.tables.frames import column, level_codes, place


@dataclass(frozen=True, eq=False)
class Observed:
    """`distribution` has resolved arguments; `known` holds those that are data. `y` is None until collected."""

    name: str
    distribution: Distribution
    known: dict[str, Array]
    y: Array | None
    weights: Array | None
    rows: int
    is_scalar: bool

    @property
    def outcomes(self) -> Array:
        if self.y is None:
            raise DataError(f"{self.name!r} has no outcomes yet. Pass them to .observe(values), or call simulate().")
        return self.y

    @property
    def frequencies(self) -> Array:
        return np.ones(self.rows) if self.weights is None else self.weights

    @property
    def count(self) -> float:
        """The number of rows, each counted as often as its weight says."""
        return float(self.rows if self.weights is None else self.weights.sum())


def tie(name: str, observation: Observation, resolver: Resolver) -> Observed:
    distribution = observation.distribution.mapped(lambda argument: resolver(argument, rows=True))
    values = _outcomes(observation, resolver)
    frequencies = None if observation.weights is None else resolver(observation.weights, rows=True)
    parts = [*distribution.arguments.values(), values, frequencies]
    shape = common_shape([resolver.shape(part) for part in parts if part is not None], repr(name))
    rows = shape[0] if shape else 1
    if not rows:
        raise DataError(f"{name!r} has no rows. Check any filter that was applied to the data.")
    known = {}
    for argument, expression in distribution.arguments.items():
        domain = distribution.domains[argument]
        if not parameters_in(expression):
            known[argument] = _checked(expression, domain, f"{argument} of {name!r}", distribution.title())
        elif domain.whole:
            raise ModelError(f"{argument} of {name!r} must be data, not {expression}: it is a whole number.")
    y = weights = None
    if frequencies is not None:
        weights = _checked(frequencies, NONNEGATIVE, f"A weight of {name!r}")
        weights = np.broadcast_to(weights, rows)
        if not weights.any():
            raise DataError(f"{name!r} has no rows: every weight is zero.")
    if values is not None:
        y = _checked(values, distribution.support, f"The outcome {name!r}", distribution.title())
        if len(y) != rows:
            raise DataError(f"{name!r} has 1 outcome for {rows:,} rows. Give one outcome per row.")
        conflict = distribution.conflict(y, known)
        if conflict and conflict[0].any():
            first = int(conflict[0].argmax())
            raise DataError(
                f"The outcome {name!r} has {conflict[1]} at {place(_index(values, rows), first)}. "
                "Check that the two are not swapped."
            )
    return Observed(name, distribution, known, y, weights, rows, not shape)


def _outcomes(observation: Observation, resolver: Resolver) -> Expression | None:
    if observation.labels is not None and isinstance(observation.values, Column):
        words = column(resolver.data, observation.values.name)
        return Constant(level_codes(words, observation.labels).astype(float), str(words.name), words.index)
    return None if observation.values is None else resolver(observation.values, rows=True)


def _checked(expression: Expression, allowed: Range, role: str, title: str | None = None) -> Array:
    if parameters_in(expression):
        raise ModelError(f"{role} must be data, but {expression} holds a parameter.")
    values = evaluate(expression, {})
    faulty = ~(allowed.admits(values) & np.isfinite(values))
    if faulty.any():
        first, count = int(faulty.argmax()), int(faulty.sum())
        source = f"column {expression.label!r}" if isinstance(expression, Constant) and expression.label else "it"
        raise DataError(
            f"{role} must be {allowed.in_words()}{f' for a {title} distribution' if title else ''}, but {source} is "
            f"{values[first]:g}{' (negative)' * bool(values[first] < 0)} "
            f"at {place(_index(expression, len(values)), first)}"
            f"{f', and wrong in {count - 1:,} more' * (count > 1)}. "
            "Check for missing-value codes, or choose a distribution that allows such values."
        )
    return values


def _index(expression: Expression, rows: int) -> pd.Index | None:
    indexes = (part.index for part in walk(expression) if isinstance(part, Constant) and part.index is not None)
    return next((index for index in indexes if len(index) == rows), None)
