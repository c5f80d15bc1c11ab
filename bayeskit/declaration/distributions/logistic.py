"""The logistic distribution."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Extra, Family, spread
from bayeskit.declaration.distributions.normal import HalfNormal
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import POSITIVE, REAL
from bayeskit.declaration.symbolic import (
    Softplus,
    Symbolic,
    log,
)
from bayeskit.numerics.arrays import Array


class Logistic(Distribution):
    """Logistic, with centre `mu` and scale `s`."""

    domains = {"mu": REAL, "s": POSITIVE}
    location = "mu"
    concave_links = ("identity",)

    def __init__(self, mu: Operand = 0.0, s: Operand = 1.0) -> None:
        super().__init__(mu, s)

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic, s: Symbolic) -> Symbolic:
        return Logistic.log_survival(y, mu, s) + Logistic.log_cdf(y, mu, s) - log(s)

    @staticmethod
    def log_survival(y: Symbolic, mu: Symbolic, s: Symbolic) -> Symbolic:
        return -Softplus((y - mu) / s)

    @staticmethod
    def log_cdf(y: Symbolic, mu: Symbolic, s: Symbolic) -> Symbolic:
        return -Softplus(-((y - mu) / s))

    @staticmethod
    def information_matrix(mu: Symbolic, s: Symbolic) -> list[list[Symbolic]]:
        return [[s**-2 / 3, 0], [0, (np.pi**2 + 3) / 9 * s**-2]]

    @staticmethod
    def draw(rng: np.random.Generator, size: int, mu: Array, s: Array) -> Array:
        return rng.logistic(mu, s, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"mu": y, "s": spread(y) / 2}

    @staticmethod
    def mean(mu: Expression, s: Expression) -> Expression:
        return mu

    @staticmethod
    def variance(mu: Expression, s: Expression) -> Expression:
        return (np.pi * s) ** 2 / 3


FAMILY = Family("logistic", lambda mean, sigma: Logistic(mean, sigma), ("identity",), {"sigma": Extra(HalfNormal)})
