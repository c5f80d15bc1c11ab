"""Student's t distribution, and its positive half."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import NONNEGATIVE, POSITIVE, REAL
from bayeskit.declaration.symbolic import (
    Log1p,
    Symbolic,
    log,
    loggamma,
)
from bayeskit.numerics.arrays import Array


class StudentT(Distribution):
    """Student's t with `nu` degrees of freedom, centre `mu` and scale `sigma`."""

    domains = {"nu": POSITIVE, "mu": REAL, "sigma": POSITIVE}
    location = "mu"

    def __init__(self, nu: Operand, mu: Operand = 0.0, sigma: Operand = 1.0) -> None:
        super().__init__(nu, mu, sigma)

    @staticmethod
    def log_density(y: Symbolic, nu: Symbolic, mu: Symbolic, sigma: Symbolic) -> Symbolic:
        normaliser = loggamma((nu + 1) / 2) - loggamma(nu / 2) - (log(nu) + np.log(np.pi)) / 2 - log(sigma)
        return normaliser - (nu + 1) / 2 * Log1p(((y - mu) / sigma) ** 2 / nu)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, nu: Array, mu: Array, sigma: Array) -> Array:
        return mu + sigma * rng.standard_t(nu, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return Normal.guess(y, known) | {"nu": np.array([5.0])}

    def mean_response(self) -> Expression:
        return self.arguments["mu"]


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
    def draw(rng: np.random.Generator, size: int, nu: Array, sigma: Array) -> Array:
        return sigma * np.abs(rng.standard_t(nu, size))
