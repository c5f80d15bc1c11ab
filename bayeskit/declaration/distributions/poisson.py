"""Counts of events."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Family, two_point_rule
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import COUNTS, NONNEGATIVE
from bayeskit.declaration.symbolic import (
    Symbolic,
    log,
    log_gamma_above,
    log_gamma_below,
    loggamma,
    xlog,
)
from bayeskit.numerics.arrays import Array


class Poisson(Distribution):
    """A count with mean `mu`."""

    domains = {"mu": NONNEGATIVE}
    support = COUNTS
    location = "mu"
    has_linear_score = True
    concave_links = ("exp", "identity")

    def __init__(self, mu: Operand) -> None:
        super().__init__(mu)

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic) -> Symbolic:
        return xlog(y, mu) - mu - loggamma(y + 1)

    @staticmethod
    def log_survival(y: Symbolic, mu: Symbolic) -> Symbolic:
        return log_gamma_below(log(y + 1), log(mu))

    @staticmethod
    def log_cdf(y: Symbolic, mu: Symbolic) -> Symbolic:
        return log_gamma_above(log(y + 1), log(mu))

    def outcome_rule(self, **arguments: Array) -> tuple[Array, Array]:
        return two_point_rule(arguments["mu"], arguments["mu"])

    @staticmethod
    def information(mu: Symbolic) -> Symbolic:
        return 1 / mu

    @staticmethod
    def draw(rng: np.random.Generator, size: int, mu: Array) -> Array:
        return rng.poisson(mu, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"mu": y + min((y.sum() + 0.5) / len(y), 0.5)}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array:
        return -1.0 * (y == 0)

    @staticmethod
    def mean(mu: Expression) -> Expression:
        return mu

    def summed(self, count: Operand) -> Distribution:
        return Poisson(count * self.arguments["mu"])

    @staticmethod
    def variance(mu: Expression) -> Expression:
        return mu


FAMILY = Family("poisson", Poisson, links=("log", "identity"), strata_links=("log",), ratio="rate ratio")
