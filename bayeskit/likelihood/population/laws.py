"""Laws for a sum of outcomes that have its mean and its variance. Each is the true one for some families."""

from dataclasses import dataclass

import numpy as np
import sympy

from bayeskit.declaration.distributions.beta import Beta
from bayeskit.declaration.distributions.gamma import Gamma
from bayeskit.declaration.distributions.law import Law
from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.declaration.distributions.negative_binomial import NegativeBinomial
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.symbolic import Log1p, Symbolic, complement, log, log_choose

# A count's variance is taken to exceed its mean by at least this share, which keeps a negative binomial's size finite.
LEAST_EXCESS = 1e-7


class NormalSum(Law):
    @staticmethod
    def log_density(t: Symbolic, mean: Symbolic, variance: Symbolic) -> Symbolic:
        return Normal.log_density(t, mean, sympy.sqrt(variance))


class GammaSum(Law):
    @staticmethod
    def log_density(t: Symbolic, mean: Symbolic, variance: Symbolic) -> Symbolic:
        return Gamma.log_density(t, mean**2 / variance, mean / variance)


class LogNormalSum(Law):
    @staticmethod
    def log_density(t: Symbolic, mean: Symbolic, variance: Symbolic) -> Symbolic:
        spread = Log1p(variance / mean**2)
        return LogNormal.log_density(t, log(mean) - spread / 2, sympy.sqrt(spread))


class PoissonSum(Law):
    @staticmethod
    def log_density(t: Symbolic, mean: Symbolic, variance: Symbolic) -> Symbolic:
        return Poisson.log_density(t, mean)


class NegativeBinomialSum(Law):
    @staticmethod
    def log_density(t: Symbolic, mean: Symbolic, variance: Symbolic) -> Symbolic:
        return NegativeBinomial.log_density(t, mean, mean**2 / (variance - (1 - LEAST_EXCESS) * mean))


class BetaSum(Law):
    """This and the next take the sum as a `share` of the `most` that it could be."""

    @staticmethod
    def log_density(share: Symbolic, mean: Symbolic, variance: Symbolic, most: Symbolic) -> Symbolic:
        size = mean * (most - mean) / variance - 1
        return Beta.log_density(share, size * mean / most, size * (1 - mean / most))


class BinomialSum(Law):
    """Efron's double binomial, which is the binomial with its deviance over a dispersion on either side of one."""

    @staticmethod
    def log_density(share: Symbolic, mean: Symbolic, variance: Symbolic, most: Symbolic) -> Symbolic:
        p, precision = mean / most, mean * (1 - mean / most) / variance
        saturated = most * (share * log(share) + complement(share) * log(complement(share)))
        fitted = most * (share * log(p) + complement(share) * Log1p(-p))
        return log(precision) / 2 + precision * (fitted - saturated) + saturated + log_choose(most, most * share)


@dataclass(frozen=True)
class SumLaw:
    """The sum lies from `least` to `most`, and the `law` is that of its excess over a finite least."""

    law: type[Law]
    name: str
    is_exact: bool
    least: float = -np.inf
    most: float = np.inf
