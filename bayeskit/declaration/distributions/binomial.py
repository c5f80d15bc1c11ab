"""The number of successes in a fixed number of trials."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Family, one_of
from bayeskit.declaration.expressions import Expression, Operand, apply
from bayeskit.declaration.ranges import COUNTS, UNIT
from bayeskit.declaration.symbolic import (
    Symbolic,
    log_trials,
    loggamma,
)
from bayeskit.numerics.arrays import Array


def probability_from(title: str, p: Operand, logit_p: Operand) -> Operand:
    one_of(title, p=p, logit_p=logit_p)
    return p if logit_p is None else apply("expit", logit_p)


class Binomial(Distribution):
    """Successes in `n` trials, each with probability `p` (or log odds `logit_p`)."""

    domains = {"n": COUNTS, "p": UNIT}
    support = COUNTS
    location = "p"
    concave_links = ("expit", "invprobit", "invcloglog", "exp", "identity")

    def __init__(self, n: Operand, p: Operand = None, *, logit_p: Operand = None) -> None:
        super().__init__(n, probability_from("Binomial", p, logit_p))

    @staticmethod
    def log_density(y: Symbolic, n: Symbolic, p: Symbolic) -> Symbolic:
        return log_trials(y, n, p) + loggamma(n + 1) - loggamma(y + 1) - loggamma(n - y + 1)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, n: Array, p: Array) -> Array:
        return rng.binomial(n.astype(np.int64), p, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"p": (y + 0.5) / (known["n"] + 1)}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array:
        return 1.0 * (y == known["n"]) - (y == 0)

    @classmethod
    def conflict(cls, y: Array, known: Mapping[str, Array]) -> tuple[Array, str]:
        return y > known["n"], "more successes than trials"

    @classmethod
    def is_vacuous(cls, known: Mapping[str, Array]) -> Array:
        return known["n"] == 0

    def mean_response(self) -> Expression:
        return self.arguments["p"]


FAMILY = Family(
    "binomial",
    lambda mean, trials: Binomial(trials, mean),
    links=("logit", "probit", "cloglog", "log", "identity"),
    strata_links=("logit",),
    needs_trials=True,
)
