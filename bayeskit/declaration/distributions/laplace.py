"""The Laplace distribution."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Extra, Family, spread
from bayeskit.declaration.distributions.law import Law
from bayeskit.declaration.distributions.normal import HalfNormal
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import POSITIVE, REAL
from bayeskit.declaration.symbolic import (
    Magnitude,
    RoundedMagnitude,
    Symbolic,
    log,
    log_laplace_below,
)
from bayeskit.numerics.arrays import Array


class RoundedLaplace(Law):
    """The magnitude is replaced by the barrier form of its linear programme, on which Newton's method is sure."""

    domains = {"mu": REAL, "b": POSITIVE, "width": POSITIVE}

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic, b: Symbolic, width: Symbolic) -> Symbolic:
        return -RoundedMagnitude((y - mu) / b, width) - log(b) - np.log(2)


class Laplace(Distribution):
    """Laplace, with centre `mu` and scale `b`."""

    domains = {"mu": REAL, "b": POSITIVE}
    location = "mu"
    concave_links = ("identity",)
    rounded = RoundedLaplace

    def __init__(self, mu: Operand, b: Operand) -> None:
        super().__init__(mu, b)

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic, b: Symbolic) -> Symbolic:
        return -Magnitude(y - mu) / b - log(b) - np.log(2)

    @staticmethod
    def log_survival(y: Symbolic, mu: Symbolic, b: Symbolic) -> Symbolic:
        return log_laplace_below((mu - y) / b)

    @staticmethod
    def log_cdf(y: Symbolic, mu: Symbolic, b: Symbolic) -> Symbolic:
        return log_laplace_below((y - mu) / b)

    def outcome_rule(self, **arguments: Array) -> tuple[Array, Array]:
        # On each side of the kink the score is linear in the outcome.
        nodes, weights = np.polynomial.laguerre.laggauss(2)
        return arguments["mu"] + np.r_[nodes, -nodes][:, None] * arguments["b"], np.tile(weights, 2)[:, None] / 2

    @staticmethod
    def information_matrix(mu: Symbolic, b: Symbolic) -> list[list[Symbolic]]:
        return [[b**-2, 0], [0, b**-2]]

    @staticmethod
    def draw(rng: np.random.Generator, size: int, mu: Array, b: Array) -> Array:
        return rng.laplace(mu, b, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"mu": y, "b": spread(y)}

    @staticmethod
    def mean(mu: Expression, b: Expression) -> Expression:
        return mu

    @staticmethod
    def variance(mu: Expression, b: Expression) -> Expression:
        return 2 * b**2


FAMILY = Family("laplace", lambda mean, sigma: Laplace(mean, sigma), ("identity",), {"sigma": Extra(HalfNormal)})
