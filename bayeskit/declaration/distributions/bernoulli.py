"""One trial."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions import binomial
from bayeskit.declaration.distributions.base import Distribution, Family
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import BINARY, UNIT
from bayeskit.declaration.symbolic import (
    Symbolic,
    complement,
    log_trials,
)
from bayeskit.numerics.arrays import Array


class Bernoulli(Distribution):
    """1 with probability `p` (or log odds `logit_p`), and otherwise 0."""

    domains = {"p": UNIT}
    support = BINARY
    location = "p"
    has_linear_score = True
    concave_links = binomial.Binomial.concave_links

    def __init__(self, p: Operand = None, *, logit_p: Operand = None) -> None:
        super().__init__(binomial.probability_from("Bernoulli", p, logit_p))

    @staticmethod
    def log_density(y: Symbolic, p: Symbolic) -> Symbolic:
        return log_trials(y, 1, p)

    def outcome_rule(self, **arguments: Array) -> tuple[Array, Array]:
        return np.array([[0.0], [1.0]]), np.array([1 - arguments["p"], arguments["p"]])

    @staticmethod
    def information(p: Symbolic) -> Symbolic:
        return 1 / (p * complement(p))

    @staticmethod
    def draw(rng: np.random.Generator, size: int, p: Array) -> Array:
        return rng.binomial(1, p, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        # Each row is drawn towards the overall rate, which matters when events are rare.
        overall = (y.sum() + 0.5) / (len(y) + 1)
        return {"p": (y + overall) / 2}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array:
        return 2 * y - 1

    @staticmethod
    def mean(p: Expression) -> Expression:
        return p

    def summed(self, count: Operand) -> Distribution:
        return binomial.Binomial(count, self.arguments["p"])

    @staticmethod
    def variance(p: Expression) -> Expression:
        return p * (1 - p)


FAMILY = Family(
    "bernoulli", Bernoulli, binomial.FAMILY.links, strata_links=("logit",), outcome="binary", ratio="risk ratio"
)
