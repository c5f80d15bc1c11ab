"""Positive values whose logarithm is normal."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Extra, Family, scale_from
from bayeskit.declaration.distributions.normal import HalfNormal, Normal
from bayeskit.declaration.expressions import Expression, Operand, apply
from bayeskit.declaration.ranges import POSITIVE
from bayeskit.declaration.symbolic import (
    Symbolic,
    log,
)
from bayeskit.numerics.arrays import Array


class LogNormal(Distribution):
    """A value whose logarithm is normal with mean `mu` and SD `sigma`."""

    domains = Normal.domains
    support = POSITIVE
    location = "mu"
    concave_links = ("identity",)

    def __init__(self, mu: Operand = 0.0, sigma: Operand = None, *, tau: Operand = None) -> None:
        super().__init__(mu, scale_from("LogNormal", sigma, tau=tau))

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic, sigma: Symbolic) -> Symbolic:
        return Normal.log_density(log(y), mu, sigma) - log(y)

    @staticmethod
    def log_survival(y: Symbolic, mu: Symbolic, sigma: Symbolic) -> Symbolic:
        return Normal.log_survival(log(y), mu, sigma)

    @staticmethod
    def log_cdf(y: Symbolic, mu: Symbolic, sigma: Symbolic) -> Symbolic:
        return Normal.log_cdf(log(y), mu, sigma)

    def outcome_rule(self, **arguments: Array) -> tuple[Array, Array]:
        logs, weights = Normal().outcome_rule(**arguments)
        return np.exp(logs), weights

    @staticmethod
    def information_matrix(mu: Symbolic, sigma: Symbolic) -> list[list[Symbolic]]:
        return Normal.information_matrix(mu, sigma)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, mu: Array, sigma: Array) -> Array:
        return rng.lognormal(mu, sigma, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return Normal.guess(np.log(y), known)

    @staticmethod
    def mean(mu: Expression, sigma: Expression) -> Expression:
        return apply("exp", mu + sigma**2 / 2)

    @staticmethod
    def variance(mu: Expression, sigma: Expression) -> Expression:
        return apply("expm1", sigma**2) * apply("exp", 2 * mu + sigma**2)


# The mean response that a formula hands over is exp(η), the median.
FAMILY = Family(
    "lognormal",
    lambda median, sigma: LogNormal(median.children[0], sigma),
    ("log",),
    {"sigma": Extra(HalfNormal, is_linked=True)},
    ratio="time ratio",
)
