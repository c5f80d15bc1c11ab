"""The gamma distribution and its reciprocal."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Extra, Family, plain, spread
from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import POSITIVE
from bayeskit.declaration.symbolic import (
    Symbolic,
    log,
    log_gamma_above,
    log_gamma_below,
    loggamma,
    trigamma,
)
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array


def _rough_shape(y: Array) -> Array:
    return np.clip(spread(np.log(y)) ** -2, 0.1, 1e4)


class Gamma(Distribution):
    """Gamma, with shape `alpha` and rate `beta` (or mean `mu` and SD `sigma`)."""

    domains = {"alpha": POSITIVE, "beta": POSITIVE}
    support = POSITIVE
    location = "beta"
    direction = -1
    concave_links = ("exp",)
    precision = "alpha"

    def __init__(
        self, alpha: Operand = None, beta: Operand = None, *, mu: Operand = None, sigma: Operand = None
    ) -> None:
        if alpha is None and beta is None and mu is not None and sigma is not None:
            mu, sigma = plain(mu), plain(sigma)
            alpha, beta = (mu / sigma) ** 2, mu / sigma**2
        elif alpha is None or beta is None or mu is not None or sigma is not None:
            raise ModelError("Gamma needs alpha= and beta=, or mu= and sigma=.")
        super().__init__(alpha, beta)

    @staticmethod
    def log_density(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return alpha * (log(beta) + log(y)) - beta * y - loggamma(alpha) - log(y)

    @staticmethod
    def log_survival(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return log_gamma_above(log(alpha), log(beta) + log(y))

    @staticmethod
    def log_cdf(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return log_gamma_below(log(alpha), log(beta) + log(y))

    @staticmethod
    def information_matrix(alpha: Symbolic, beta: Symbolic) -> list[list[Symbolic]]:
        return [[trigamma(alpha), -1 / beta], [-1 / beta, alpha / beta**2]]

    @staticmethod
    def draw(rng: np.random.Generator, size: int, alpha: Array, beta: Array) -> Array:
        return rng.gamma(alpha, 1 / beta, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        alpha = known.get("alpha", _rough_shape(y))
        return {"alpha": alpha, "beta": alpha / y}

    @staticmethod
    def mean(alpha: Expression, beta: Expression) -> Expression:
        return alpha / beta

    def summed(self, count: Operand) -> Distribution:
        return Gamma(count * self.arguments["alpha"], self.arguments["beta"])

    @staticmethod
    def variance(alpha: Expression, beta: Expression) -> Expression:
        return alpha / beta**2


class GammaByMean(Distribution):
    """Gamma, as a regression states it."""

    domains = {"mu": POSITIVE, "shape": POSITIVE}
    support = POSITIVE
    location = "mu"
    concave_links = ("exp", "reciprocal")
    precision = dispersion = "shape"
    has_linear_score = True

    def __init__(self, mu: Operand, shape: Operand) -> None:
        super().__init__(mu, shape)

    @classmethod
    def title(cls) -> str:
        return "Gamma"

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"alpha": arguments["shape"], "beta": arguments["shape"] / arguments["mu"]}

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic, shape: Symbolic) -> Symbolic:
        return Gamma.log_density(y, shape, shape / mu)

    @staticmethod
    def log_survival(y: Symbolic, mu: Symbolic, shape: Symbolic) -> Symbolic:
        return Gamma.log_survival(y, shape, shape / mu)

    @staticmethod
    def log_cdf(y: Symbolic, mu: Symbolic, shape: Symbolic) -> Symbolic:
        return Gamma.log_cdf(y, shape, shape / mu)

    @staticmethod
    def information_matrix(mu: Symbolic, shape: Symbolic) -> list[list[Symbolic]]:
        return [[shape / mu**2, 0], [0, trigamma(shape) - 1 / shape]]

    @staticmethod
    def draw(rng: np.random.Generator, size: int, mu: Array, shape: Array) -> Array:
        return Gamma.draw(rng, size, shape, shape / mu)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"mu": y, "shape": _rough_shape(y)}

    @staticmethod
    def mean(mu: Expression, shape: Expression) -> Expression:
        return mu

    def summed(self, count: Operand) -> Distribution:
        return GammaByMean(count * self.arguments["mu"], count * self.arguments["shape"])

    @staticmethod
    def variance(mu: Expression, shape: Expression) -> Expression:
        return mu**2 / shape


class InverseGamma(Distribution):
    """A value whose reciprocal is gamma with shape `alpha` and rate `beta`."""

    domains = Gamma.domains
    support = POSITIVE

    def __init__(self, alpha: Operand, beta: Operand = 1.0) -> None:
        super().__init__(alpha, beta)

    @staticmethod
    def log_density(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return Gamma.log_density(1 / y, alpha, beta) - 2 * log(y)

    @staticmethod
    def log_survival(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return Gamma.log_cdf(1 / y, alpha, beta)

    @staticmethod
    def log_cdf(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return Gamma.log_survival(1 / y, alpha, beta)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, alpha: Array, beta: Array) -> Array:
        return 1 / Gamma.draw(rng, size, alpha, beta)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return Gamma.guess(1 / y, known)


class ScaledInverseChi(Distribution):
    """The conjugate prior of a normal SD: what `nu` residuals with root mean square `scale` would say of it.

    Its square is inverse gamma with shape nu / 2 and scale nu·scale² / 2.
    """

    domains = {"nu": POSITIVE, "scale": POSITIVE}
    support = POSITIVE

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> None:
        return None

    @staticmethod
    def log_density(y: Symbolic, nu: Symbolic, scale: Symbolic) -> Symbolic:
        rate = nu * scale**2 / 2
        return nu / 2 * log(rate) - (nu + 1) * log(y) - rate / y**2 - loggamma(nu / 2) + np.log(2)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, nu: Array, scale: Array) -> Array:
        return scale * np.sqrt(nu / rng.chisquare(nu, size))

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"nu": _rough_shape(y) / 2, "scale": np.median(y, keepdims=True)}


FAMILY = Family(
    "gamma", GammaByMean, ("log", "identity", "inverse"), extras={"shape": Extra(lambda _: LogNormal(1.5, 2.5))}
)
