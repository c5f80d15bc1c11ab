"""Overdispersed counts."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Extra, Family, one_of, plain
from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.expressions import Expression, Operand, apply
from bayeskit.declaration.ranges import COUNTS, NONNEGATIVE, POSITIVE
from bayeskit.declaration.symbolic import (
    Log1p,
    Symbolic,
    log,
    log_beta_below,
    log_rising,
    loggamma,
    xlog,
)
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array


class NegativeBinomial(Distribution):
    """A count with mean `mu` and variance mu + mu²/alpha; or the failures before success `n`, each of chance `p`."""

    domains = {"mu": NONNEGATIVE, "alpha": POSITIVE}
    support = COUNTS
    location = "mu"
    has_linear_score = True
    concave_links = ("exp",)
    other_guesses = {"alpha": (0.1, 100.0)}

    def __init__(self, mu: Operand = None, alpha: Operand = None, *, p: Operand = None, n: Operand = None) -> None:
        one_of("NegativeBinomial", mu=mu, p=p)
        one_of("NegativeBinomial", alpha=alpha, n=n)
        alpha = n if alpha is None else alpha
        if p is not None:
            p = plain(p)
            if isinstance(p, np.ndarray) and not ((p > 0) & (p <= 1)).all():
                raise ModelError("p of NegativeBinomial must be above 0 and at most 1.")
            mu = plain(alpha) * (1 - p) / p if isinstance(p, np.ndarray) else plain(alpha) / apply("odds", p)
        super().__init__(mu, alpha)

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic, alpha: Symbolic) -> Symbolic:
        return xlog(y, mu) - (y + alpha) * Log1p(mu / alpha) + log_rising(alpha, y) - loggamma(y + 1)

    @staticmethod
    def log_survival(y: Symbolic, mu: Symbolic, alpha: Symbolic) -> Symbolic:
        return log_beta_below(log(y + 1), log(alpha), log(mu) - log(alpha))

    @staticmethod
    def log_cdf(y: Symbolic, mu: Symbolic, alpha: Symbolic) -> Symbolic:
        return log_beta_below(log(alpha), log(y + 1), log(alpha) - log(mu))

    @staticmethod
    def information_matrix(mu: Symbolic, alpha: Symbolic) -> list[list[Symbolic]]:
        return [[alpha / (mu * (mu + alpha)), 0], [0, None]]

    @staticmethod
    def draw(rng: np.random.Generator, size: int, mu: Array, alpha: Array) -> Array:
        return rng.poisson(mu * rng.gamma(alpha, 1 / alpha, size))

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return Poisson.guess(y, known) | {"alpha": np.array([2.0])}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array:
        return Poisson.rising(y, known)

    @staticmethod
    def mean(mu: Expression, alpha: Expression) -> Expression:
        return mu

    def summed(self, count: Operand) -> Distribution:
        return NegativeBinomial(count * self.arguments["mu"], count * self.arguments["alpha"])

    @staticmethod
    def variance(mu: Expression, alpha: Expression) -> Expression:
        return mu + mu**2 / alpha


FAMILY = Family(
    "negative_binomial", NegativeBinomial, ("log",), {"alpha": Extra(lambda _: LogNormal(1.0, 2.5))}, ratio="rate ratio"
)
