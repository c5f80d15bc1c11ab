"""Proportions strictly between zero and one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Extra, Family, one_of, plain, spread
from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import OPEN_UNIT, POSITIVE
from bayeskit.declaration.symbolic import (
    Log1p,
    Symbolic,
    complement,
    log,
    log_beta_below,
    loggamma,
    logit,
    trigamma,
)
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array


def _rough_concentration(y: Array) -> Array:
    return np.clip(y.mean() * (1 - y.mean()) / spread(y) ** 2 - 1, 0.5, 1e4)


class Beta(Distribution):
    """Beta, with shapes `alpha` and `beta` (or mean `mu`, and SD `sigma` or concentration `nu`)."""

    domains = {"alpha": POSITIVE, "beta": POSITIVE}
    support = OPEN_UNIT

    def __init__(
        self,
        alpha: Operand = None,
        beta: Operand = None,
        *,
        mu: Operand = None,
        sigma: Operand = None,
        nu: Operand = None,
    ) -> None:
        if alpha is None and beta is None and mu is not None:
            one_of("Beta with mu=", sigma=sigma, nu=nu)
            mu = plain(mu)
            nu = mu * (1 - mu) / plain(sigma) ** 2 - 1 if nu is None else plain(nu)
            alpha, beta = mu * nu, (1 - mu) * nu
        elif alpha is None or beta is None or any(other is not None for other in (mu, sigma, nu)):
            raise ModelError("Beta needs alpha= and beta=, or mu= with sigma= or nu=.")
        super().__init__(alpha, beta)

    @staticmethod
    def log_density(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return _log_density(y, alpha, beta, alpha + beta)

    @staticmethod
    def log_survival(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return log_beta_below(log(beta), log(alpha), -logit(y))

    @staticmethod
    def log_cdf(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return log_beta_below(log(alpha), log(beta), logit(y))

    @staticmethod
    def information_matrix(alpha: Symbolic, beta: Symbolic) -> list[list[Symbolic]]:
        shared = trigamma(alpha + beta)
        return [[trigamma(alpha) - shared, -shared], [-shared, trigamma(beta) - shared]]

    @staticmethod
    def draw(rng: np.random.Generator, size: int, alpha: Array, beta: Array) -> Array:
        return rng.beta(alpha, beta, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        concentration = _rough_concentration(y)
        return {"alpha": y.mean() * concentration, "beta": (1 - y.mean()) * concentration}

    @staticmethod
    def mean(alpha: Expression, beta: Expression) -> Expression:
        return alpha / (alpha + beta)

    @staticmethod
    def variance(alpha: Expression, beta: Expression) -> Expression:
        return alpha * beta / (alpha + beta) ** 2 / (alpha + beta + 1)


def _log_density(y: Symbolic, alpha: Symbolic, beta: Symbolic, total: Symbolic) -> Symbolic:
    normaliser = loggamma(total) - loggamma(alpha) - loggamma(beta)
    return alpha * log(y) + beta * Log1p(-y) + normaliser - log(y) - Log1p(-y)


class BetaByMean(Distribution):
    """Beta, as a regression states it."""

    domains = {"mu": OPEN_UNIT, "kappa": POSITIVE}
    support = OPEN_UNIT
    location = "mu"
    concave_links = ("expit", "invprobit", "invcloglog")

    def __init__(self, mu: Operand, kappa: Operand) -> None:
        super().__init__(mu, kappa)

    @classmethod
    def title(cls) -> str:
        return "Beta"

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"mu": arguments["mu"], "nu": arguments["kappa"]}

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic, kappa: Symbolic) -> Symbolic:
        return _log_density(y, mu * kappa, complement(mu) * kappa, kappa)

    @staticmethod
    def log_survival(y: Symbolic, mu: Symbolic, kappa: Symbolic) -> Symbolic:
        return Beta.log_survival(y, mu * kappa, complement(mu) * kappa)

    @staticmethod
    def log_cdf(y: Symbolic, mu: Symbolic, kappa: Symbolic) -> Symbolic:
        return Beta.log_cdf(y, mu * kappa, complement(mu) * kappa)

    @staticmethod
    def information_matrix(mu: Symbolic, kappa: Symbolic) -> list[list[Symbolic]]:
        rest = complement(mu)
        first, second = trigamma(mu * kappa), trigamma(rest * kappa)
        cross = kappa * (mu * first - rest * second)
        return [[kappa**2 * (first + second), cross], [cross, mu**2 * first + rest**2 * second - trigamma(kappa)]]

    @staticmethod
    def draw(rng: np.random.Generator, size: int, mu: Array, kappa: Array) -> Array:
        return rng.beta(mu * kappa, (1 - mu) * kappa, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"mu": np.clip(y, 1e-4, 1 - 1e-4), "kappa": _rough_concentration(y)}

    @staticmethod
    def mean(mu: Expression, kappa: Expression) -> Expression:
        return mu

    @staticmethod
    def variance(mu: Expression, kappa: Expression) -> Expression:
        return mu * (1 - mu) / (kappa + 1)


FAMILY = Family(
    "beta", BetaByMean, ("logit", "probit", "cloglog"), extras={"kappa": Extra(lambda _: LogNormal(2.5, 2.5))}
)
