"""Waiting times whose hazard is a power of time."""

from collections.abc import Mapping

import numpy as np
import sympy

from bayeskit.declaration.distributions.base import Distribution, Extra, Family, spread
from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.declaration.expressions import Expression, Operand, apply
from bayeskit.declaration.ranges import POSITIVE
from bayeskit.declaration.symbolic import (
    LogCloglog,
    Symbolic,
    log,
)
from bayeskit.numerics.arrays import Array


class Weibull(Distribution):
    """Weibull, with shape `alpha` and scale `beta`."""

    domains = {"alpha": POSITIVE, "beta": POSITIVE}
    support = POSITIVE
    location = "beta"
    concave_links = ("exp",)

    def __init__(self, alpha: Operand, beta: Operand) -> None:
        super().__init__(alpha, beta)

    @staticmethod
    def log_density(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return log(alpha) + alpha * (log(y) - log(beta)) + Weibull.log_survival(y, alpha, beta) - log(y)

    @staticmethod
    def log_survival(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return -sympy.exp(alpha * (log(y) - log(beta)))

    @staticmethod
    def log_cdf(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return LogCloglog(alpha * (log(y) - log(beta)))

    @staticmethod
    def information_matrix(alpha: Symbolic, beta: Symbolic) -> list[list[Symbolic]]:
        cross = (np.euler_gamma - 1) / beta
        return [[((1 - np.euler_gamma) ** 2 + np.pi**2 / 6) / alpha**2, cross], [cross, (alpha / beta) ** 2]]

    @staticmethod
    def draw(rng: np.random.Generator, size: int, alpha: Array, beta: Array) -> Array:
        return beta * rng.weibull(alpha, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        # A shape on the low side keeps the first exponentials small.
        return {"alpha": np.minimum(1 / spread(np.log(y)), 1e3 if len(y) > 5 else 1.0), "beta": y}

    @staticmethod
    def mean(alpha: Expression, beta: Expression) -> Expression:
        return beta * apply("exp", apply("loggamma", 1 + 1 / alpha))

    @staticmethod
    def variance(alpha: Expression, beta: Expression) -> Expression:
        return beta**2 * apply("exp", apply("loggamma", 1 + 2 / alpha)) - Weibull.mean(alpha, beta) ** 2


FAMILY = Family(
    "weibull",
    lambda scale, shape: Weibull(shape, scale),
    ("log",),
    {"shape": Extra(lambda _: LogNormal(0.3, 1.5))},
    ratio="time ratio",
)
