"""Counts with extra zeros."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Extra, Family
from bayeskit.declaration.distributions.law import Law, Piece
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.distributions.uniform import Uniform
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import COUNTS, NONNEGATIVE, UNIT
from bayeskit.declaration.symbolic import (
    Symbolic,
    complement,
    log,
    log_sum_exp,
)
from bayeskit.numerics.arrays import Array


class InflatedZero(Law):
    """The probability of a zero."""

    domains = {"psi": UNIT, "mu": NONNEGATIVE}
    support = COUNTS
    location = "mu"
    other_guesses = {"psi": (0.2, 0.98)}

    @staticmethod
    def log_density(y: Symbolic, psi: Symbolic, mu: Symbolic) -> Symbolic:
        return log_sum_exp(log(complement(psi)), log(psi) - mu)

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array:
        return -np.ones(len(y))


class InflatedCount(InflatedZero):
    """The probability of a count above zero."""

    @staticmethod
    def log_density(y: Symbolic, psi: Symbolic, mu: Symbolic) -> Symbolic:
        return log(psi) + Poisson.log_density(y, mu)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"mu": y, "psi": np.array([0.7])}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array:
        return np.zeros(len(y))


class ZeroInflatedPoisson(Distribution):
    """A Poisson count of mean `mu` with probability `psi`, and otherwise zero."""

    domains = InflatedZero.domains
    support = COUNTS
    location = "mu"

    def __init__(self, psi: Operand, mu: Operand) -> None:
        super().__init__(psi, mu)

    def pieces(self, y: Array) -> list[Piece]:
        return [Piece(InflatedCount, y, self.arguments, y > 0), Piece(InflatedZero, y, self.arguments, y == 0)]

    @staticmethod
    def log_survival(y: Symbolic, psi: Symbolic, mu: Symbolic) -> Symbolic:
        return log(psi) + Poisson.log_survival(y, mu)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, psi: Array, mu: Array) -> Array:
        return rng.poisson(mu, size) * (rng.random(size) < psi)

    @staticmethod
    def mean(psi: Expression, mu: Expression) -> Expression:
        return psi * mu

    @staticmethod
    def variance(psi: Expression, mu: Expression) -> Expression:
        return psi * mu * (1 + (1 - psi) * mu)


FAMILY = Family(
    "zero_inflated_poisson",
    lambda mean, psi: ZeroInflatedPoisson(psi, mean),
    ("log",),
    {"psi": Extra(lambda _: Uniform(0, 1), UNIT)},
    ratio="rate ratio",
)
