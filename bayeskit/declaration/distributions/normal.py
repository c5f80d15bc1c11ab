"""The normal distribution, and its positive half."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Extra, Family, scale_from, spread
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import NONNEGATIVE, POSITIVE, REAL
from bayeskit.declaration.symbolic import (
    HALF_LOG_TWO_PI,
    LogNdtr,
    Symbolic,
    log,
)
from bayeskit.numerics.arrays import Array


class Normal(Distribution):
    """Normal, with mean `mu` and SD `sigma` (or precision `tau`)."""

    domains = {"mu": REAL, "sigma": POSITIVE}
    location = "mu"
    has_linear_score = True
    dispersion = "sigma"
    concave_links = ("identity",)

    def __init__(self, mu: Operand = 0.0, sigma: Operand = None, *, tau: Operand = None) -> None:
        super().__init__(mu, scale_from("Normal", sigma, tau=tau))

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic, sigma: Symbolic) -> Symbolic:
        return -(((y - mu) / sigma) ** 2) / 2 - log(sigma) - HALF_LOG_TWO_PI

    @staticmethod
    def log_survival(y: Symbolic, mu: Symbolic, sigma: Symbolic) -> Symbolic:
        return LogNdtr((mu - y) / sigma)

    @staticmethod
    def log_cdf(y: Symbolic, mu: Symbolic, sigma: Symbolic) -> Symbolic:
        return LogNdtr((y - mu) / sigma)

    def outcome_rule(self, **arguments: Array) -> tuple[Array, Array]:
        return arguments["mu"] + np.sqrt(3) * np.array([[-1], [0], [1]]) * arguments["sigma"], np.array(
            [[1], [4], [1]]
        ) / 6

    @staticmethod
    def information_matrix(mu: Symbolic, sigma: Symbolic) -> list[list[Symbolic]]:
        return [[sigma**-2, 0], [0, 2 * sigma**-2]]

    @staticmethod
    def draw(rng: np.random.Generator, size: int, mu: Array, sigma: Array) -> Array:
        return rng.normal(mu, sigma, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"mu": y, "sigma": spread(y)}

    @staticmethod
    def mean(mu: Expression, sigma: Expression) -> Expression:
        return mu

    def summed(self, count: Operand) -> Distribution:
        return Normal(count * self.arguments["mu"], count**0.5 * self.arguments["sigma"])

    @staticmethod
    def variance(mu: Expression, sigma: Expression) -> Expression:
        return sigma**2


class HalfNormal(Distribution):
    """The magnitude of a normal value with mean zero and SD `sigma`."""

    domains = {"sigma": POSITIVE}
    support = NONNEGATIVE

    def __init__(self, sigma: Operand = 1.0) -> None:
        super().__init__(sigma)

    @staticmethod
    def log_density(y: Symbolic, sigma: Symbolic) -> Symbolic:
        return Normal.log_density(y, 0, sigma) + np.log(2)

    @staticmethod
    def log_survival(y: Symbolic, sigma: Symbolic) -> Symbolic:
        return Normal.log_survival(y, 0, sigma) + np.log(2)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, sigma: Array) -> Array:
        return np.abs(rng.normal(0, sigma, size))

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"sigma": spread(y)}

    @staticmethod
    def mean(sigma: Expression) -> Expression:
        return sigma * np.sqrt(2 / np.pi)

    @staticmethod
    def variance(sigma: Expression) -> Expression:
        return sigma**2 * (1 - 2 / np.pi)


FAMILY = Family(
    "normal",
    Normal,
    links=("identity", "log"),
    extras={"sigma": Extra(HalfNormal)},
    strata_links=("identity",),
)
