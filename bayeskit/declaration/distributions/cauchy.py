"""The Cauchy distribution, and its positive half."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, spread
from bayeskit.declaration.expressions import Operand
from bayeskit.declaration.ranges import NONNEGATIVE, POSITIVE, REAL
from bayeskit.declaration.symbolic import (
    Log1p,
    Symbolic,
    log,
)
from bayeskit.numerics.arrays import Array


class Cauchy(Distribution):
    """Cauchy, with centre `alpha` and scale `beta`."""

    domains = {"alpha": REAL, "beta": POSITIVE}
    location = "alpha"

    def __init__(self, alpha: Operand, beta: Operand) -> None:
        super().__init__(alpha, beta)

    @staticmethod
    def log_density(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return -Log1p(((y - alpha) / beta) ** 2) - log(beta) - np.log(np.pi)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, alpha: Array, beta: Array) -> Array:
        return alpha + beta * rng.standard_cauchy(size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"alpha": y, "beta": spread(y)}


class HalfCauchy(Distribution):
    """The magnitude of a Cauchy value centred on zero, with scale `beta`."""

    domains = {"beta": POSITIVE}
    support = NONNEGATIVE

    def __init__(self, beta: Operand) -> None:
        super().__init__(beta)

    @staticmethod
    def log_density(y: Symbolic, beta: Symbolic) -> Symbolic:
        return Cauchy.log_density(y, 0, beta) + np.log(2)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, beta: Array) -> Array:
        return beta * np.abs(rng.standard_cauchy(size))
