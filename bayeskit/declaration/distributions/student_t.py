"""Student's t distribution, and its positive half."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Extra, Family, scale_from
from bayeskit.declaration.distributions.exponential import ShiftedExponential
from bayeskit.declaration.distributions.normal import HalfNormal, Normal
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import NONNEGATIVE, POSITIVE, REAL, Range
from bayeskit.declaration.symbolic import (
    HALF_LOG_TWO_PI,
    Log1p,
    Symbolic,
    log,
    log_rising,
    log_student_below,
    trigamma,
)
from bayeskit.numerics.arrays import Array


class StudentT(Distribution):
    """Student's t with `nu` degrees of freedom, centre `mu` and scale `sigma` (or its inverse square, `lam`)."""

    domains = {"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE}
    location = "mu"
    has_heavy_tails = True
    other_guesses = {"nu": (1.3, 30.0)}

    def __init__(self, nu: Operand, mu: Operand = 0.0, sigma: Operand = None, *, lam: Operand = None) -> None:
        super().__init__(nu, mu, scale_from("StudentT", sigma, lam=lam))

    @staticmethod
    def log_density(y: Symbolic, nu: Symbolic, mu: Symbolic, sigma: Symbolic) -> Symbolic:
        normaliser = log_rising(nu / 2, 0.5) - HALF_LOG_TWO_PI - log(sigma)
        return normaliser - (nu + 1) / 2 * Log1p(((y - mu) / sigma) ** 2 / nu)

    @staticmethod
    def log_survival(y: Symbolic, nu: Symbolic, mu: Symbolic, sigma: Symbolic) -> Symbolic:
        return log_student_below(log(nu), (mu - y) / sigma)

    @staticmethod
    def log_cdf(y: Symbolic, nu: Symbolic, mu: Symbolic, sigma: Symbolic) -> Symbolic:
        return log_student_below(log(nu), (y - mu) / sigma)

    @staticmethod
    def information_matrix(nu: Symbolic, mu: Symbolic, sigma: Symbolic) -> list[list[Symbolic]]:
        tails = (trigamma(nu / 2) - trigamma((nu + 1) / 2)) / 4 - (nu + 5) / (2 * nu * (nu + 1) * (nu + 3))
        cross, unit = -2 / (sigma * (nu + 1) * (nu + 3)), sigma**-2 / (nu + 3)
        return [[tails, 0, cross], [0, (nu + 1) * unit, 0], [cross, 0, 2 * nu * unit]]

    @staticmethod
    def draw(rng: np.random.Generator, size: int, nu: Array, mu: Array, sigma: Array) -> Array:
        return mu + sigma * rng.standard_t(nu, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return Normal.guess(y, known) | {"nu": np.array([5.0])}

    @staticmethod
    def mean(nu: Expression, mu: Expression, sigma: Expression) -> Expression:
        return mu

    @staticmethod
    def variance(nu: Expression, mu: Expression, sigma: Expression) -> Expression:
        return sigma**2 / (1 - 2 / nu)


class HalfStudentT(Distribution):
    """The magnitude of a Student's t value centred on zero."""

    domains = {"nu": POSITIVE, "sigma": POSITIVE}
    support = NONNEGATIVE

    def __init__(self, nu: Operand, sigma: Operand = 1.0) -> None:
        super().__init__(nu, sigma)

    @staticmethod
    def log_density(y: Symbolic, nu: Symbolic, sigma: Symbolic) -> Symbolic:
        return StudentT.log_density(y, nu, 0, sigma) + np.log(2)

    @staticmethod
    def log_survival(y: Symbolic, nu: Symbolic, sigma: Symbolic) -> Symbolic:
        return StudentT.log_survival(y, nu, 0, sigma) + np.log(2)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, nu: Array, sigma: Array) -> Array:
        return sigma * np.abs(rng.standard_t(nu, size))


FAMILY = Family(
    "student_t",
    lambda mean, sigma, nu: StudentT(nu, mean, sigma),
    ("identity",),
    {"sigma": Extra(HalfNormal), "nu": Extra(lambda _: ShiftedExponential(scale=29, shift=1), Range(1.0))},
)
