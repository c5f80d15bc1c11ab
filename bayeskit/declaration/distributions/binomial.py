"""The number of successes in a fixed number of trials."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Family, one_of, two_point_rule
from bayeskit.declaration.expressions import Expression, Operand, apply
from bayeskit.declaration.ranges import COUNTS, UNIT
from bayeskit.declaration.symbolic import (
    Magnitude,
    Symbolic,
    complement,
    log,
    log_beta_below,
    log_choose,
    log_trials,
    logit,
)
from bayeskit.numerics.arrays import Array


def probability_from(title: str, p: Operand, logit_p: Operand) -> Operand:
    one_of(title, p=p, logit_p=logit_p)
    return p if logit_p is None else apply("expit", logit_p)


def trials_left(n: Symbolic, y: Symbolic) -> Symbolic:
    """n − y, kept above zero, where an incomplete beta function reaches its limit of zero or one."""
    return (n - y + Magnitude(n - y)) / 2 + 1e-200


class Binomial(Distribution):
    """Successes in `n` trials, each with probability `p` (or log odds `logit_p`)."""

    domains = {"n": COUNTS, "p": UNIT}
    support = COUNTS
    location = "p"
    trials = "n"
    has_linear_score = True
    concave_links = ("expit", "invprobit", "invcloglog", "exp", "identity")

    def __init__(self, n: Operand, p: Operand = None, *, logit_p: Operand = None) -> None:
        super().__init__(n, probability_from("Binomial", p, logit_p))

    @staticmethod
    def log_density(y: Symbolic, n: Symbolic, p: Symbolic) -> Symbolic:
        return log_trials(y, n, p) + log_choose(n, y)

    @staticmethod
    def log_survival(y: Symbolic, n: Symbolic, p: Symbolic) -> Symbolic:
        return log_beta_below(log(y + 1), log(trials_left(n, y)), logit(p))

    @staticmethod
    def log_cdf(y: Symbolic, n: Symbolic, p: Symbolic) -> Symbolic:
        return log_beta_below(log(trials_left(n, y)), log(y + 1), -logit(p))

    def outcome_rule(self, **arguments: Array) -> tuple[Array, Array]:
        return two_point_rule(arguments["n"] * arguments["p"], arguments["n"] * arguments["p"] * (1 - arguments["p"]))

    @staticmethod
    def information(n: Symbolic, p: Symbolic) -> Symbolic:
        return n / (p * complement(p))

    @staticmethod
    def draw(rng: np.random.Generator, size: int, n: Array, p: Array) -> Array:
        return rng.binomial(n.astype(np.int64), p, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"p": (y + 0.5) / (known["n"] + 1)}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array:
        return 1.0 * (y == known["n"]) - (y == 0)

    def conflict(self, y: Array, known: Mapping[str, Array]) -> tuple[Array, str]:
        return y > known.get("n", np.inf), "more successes than trials"

    @classmethod
    def is_vacuous(cls, known: Mapping[str, Array]) -> Array:
        return known.get("n", np.ones(1)) == 0

    @staticmethod
    def mean(n: Expression, p: Expression) -> Expression:
        return p

    def summed(self, count: Operand) -> Distribution:
        return Binomial(count * self.arguments["n"], self.arguments["p"])

    @staticmethod
    def variance(n: Expression, p: Expression) -> Expression:
        return n * p * (1 - p)


FAMILY = Family(
    "binomial",
    lambda mean, trials: Binomial(trials, mean),
    links=("logit", "probit", "cloglog", "log", "identity"),
    strata_links=("logit",),
    needs_trials=True,
    ratio="risk ratio",
)
