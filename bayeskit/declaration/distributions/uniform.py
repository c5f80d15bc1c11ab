"""Uniform distributions, whose range may depend on the parameters."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, spread
from bayeskit.declaration.expressions import Constant, Expression, Operand
from bayeskit.declaration.ranges import REAL, Range
from bayeskit.declaration.symbolic import (
    Symbolic,
    log,
)
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array


def just_beyond(y: Array, side: int) -> Array:
    """A value a little past the lowest or the highest outcome, and of the same sign."""
    extreme = y.max() if side > 0 else y.min()
    return extreme + side * np.minimum(spread(y) / len(y), abs(extreme) / 2 or np.inf)


class Uniform(Distribution):
    """Uniform between `lower` and `upper`."""

    domains = {"lower": REAL, "upper": REAL}
    edges = ("lower", "upper")

    def __init__(self, lower: Operand = 0.0, upper: Operand = 1.0) -> None:
        super().__init__(lower, upper)
        first, last = self.arguments.values()
        if isinstance(first, Constant) and isinstance(last, Constant) and not np.all(first.value < last.value):
            raise ModelError(f"Uniform needs lower < upper, not {first} and {last}.")

    @staticmethod
    def log_density(y: Symbolic, lower: Symbolic, upper: Symbolic) -> Symbolic:
        return -log(upper - lower)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, lower: Array, upper: Array) -> Array:
        return rng.uniform(lower, upper, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"lower": just_beyond(y, -1), "upper": just_beyond(y, 1)}

    @staticmethod
    def mean(lower: Expression, upper: Expression) -> Expression:
        return (lower + upper) / 2

    @staticmethod
    def variance(lower: Expression, upper: Expression) -> Expression:
        return (upper - lower) ** 2 / 12


class DiscreteUniform(Distribution):
    """Each whole number from `lower` to `upper`, with the same probability."""

    support = Range(whole=True)
    domains = {"lower": support, "upper": support}
    edges = Uniform.edges
    mean = Uniform.mean

    def __init__(self, lower: Operand, upper: Operand) -> None:
        super().__init__(lower, upper)

    @staticmethod
    def log_density(y: Symbolic, lower: Symbolic, upper: Symbolic) -> Symbolic:
        return -log(upper - lower + 1)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, lower: Array, upper: Array) -> Array:
        return rng.integers(lower.astype(np.int64), upper.astype(np.int64), size, endpoint=True)
