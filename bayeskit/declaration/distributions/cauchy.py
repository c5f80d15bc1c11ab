"""The Cauchy distribution, and its positive half."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Extra, Family, spread
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import NONNEGATIVE, POSITIVE, REAL
from bayeskit.declaration.symbolic import (
    Log1p,
    Symbolic,
    log,
    log_student_below,
)
from bayeskit.numerics.arrays import Array


class Cauchy(Distribution):
    """Cauchy, with centre `alpha` and scale `beta`."""

    domains = {"alpha": REAL, "beta": POSITIVE}
    location = "alpha"
    has_heavy_tails = True

    def __init__(self, alpha: Operand, beta: Operand) -> None:
        super().__init__(alpha, beta)

    @staticmethod
    def log_density(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return -Log1p(((y - alpha) / beta) ** 2) - log(beta) - np.log(np.pi)

    @staticmethod
    def log_survival(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return log_student_below(0, (alpha - y) / beta)

    @staticmethod
    def log_cdf(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return log_student_below(0, (y - alpha) / beta)

    @staticmethod
    def mean(alpha: Expression, beta: Expression) -> Expression:
        """There is no mean, so the centre is what is predicted."""
        return alpha

    @staticmethod
    def information_matrix(alpha: Symbolic, beta: Symbolic) -> list[list[Symbolic]]:
        return [[beta**-2 / 2, 0], [0, beta**-2 / 2]]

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
    def log_survival(y: Symbolic, beta: Symbolic) -> Symbolic:
        return Cauchy.log_survival(y, 0, beta) + np.log(2)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, beta: Array) -> Array:
        return beta * np.abs(rng.standard_cauchy(size))


FAMILY = Family("cauchy", lambda mean, sigma: Cauchy(mean, sigma), ("identity",), {"sigma": Extra(HalfCauchy)})
