"""Outcomes whose variance is a multiple of their mean."""

from dataclasses import replace

from bayeskit.declaration.distributions import poisson
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.ranges import NONNEGATIVE


class QuasiPoisson(Distribution):
    """An amount of at least zero, whole or not, with mean `mu` and a variance in proportion. It has no density."""

    domains = Poisson.domains
    support = NONNEGATIVE
    location = "mu"
    concave_links = Poisson.concave_links
    has_linear_score = states_only_moments = True

    log_density, mean, variance = Poisson.log_density, Poisson.mean, Poisson.variance
    guess, rising = Poisson.guess, Poisson.rising


FAMILY = replace(poisson.FAMILY, name="quasipoisson", build=QuasiPoisson, strata_links=())
