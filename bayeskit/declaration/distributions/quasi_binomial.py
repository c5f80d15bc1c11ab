"""Shares whose variance is a multiple of the binomial's."""

from bayeskit.declaration.distributions import binomial
from bayeskit.declaration.distributions.base import Distribution, Family
from bayeskit.declaration.distributions.binomial import Binomial
from bayeskit.declaration.expressions import Operand
from bayeskit.declaration.ranges import NONNEGATIVE, UNIT


class QuasiBinomial(Distribution):
    """An amount from 0 to `n`, whole or not, with mean n·p and a variance in proportion to n·p(1 − p).

    It has no density. With `n` of 1, the outcome is a share.
    """

    domains = {"n": NONNEGATIVE, "p": UNIT}
    support = NONNEGATIVE
    location, trials = "p", "n"
    concave_links = Binomial.concave_links
    has_linear_score = states_only_moments = True

    log_density, mean, variance, conflict = Binomial.log_density, Binomial.mean, Binomial.variance, Binomial.conflict
    guess, rising, is_vacuous = Binomial.guess, Binomial.rising, Binomial.is_vacuous

    def __init__(self, n: Operand, p: Operand = None, *, logit_p: Operand = None) -> None:
        super().__init__(n, binomial.probability_from("QuasiBinomial", p, logit_p))


FAMILY = Family(
    "quasibinomial",
    lambda mean, trials=1: QuasiBinomial(trials, mean),
    binomial.FAMILY.links,
    allows_trials=True,
    outcome="binary",
    ratio="risk ratio",
)
