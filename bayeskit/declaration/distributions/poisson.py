"""Counts of events."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Family
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import COUNTS, NONNEGATIVE
from bayeskit.declaration.symbolic import (
    Symbolic,
    loggamma,
    xlog,
)
from bayeskit.numerics.arrays import Array


class Poisson(Distribution):
    """A count with mean `mu`."""

    domains = {"mu": NONNEGATIVE}
    support = COUNTS
    location = "mu"
    concave_links = ("exp", "identity")

    def __init__(self, mu: Operand) -> None:
        super().__init__(mu)

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic) -> Symbolic:
        return xlog(y, mu) - mu - loggamma(y + 1)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, mu: Array) -> Array:
        return rng.poisson(mu, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"mu": y + min((y.sum() + 0.5) / len(y), 0.5)}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array:
        return -1.0 * (y == 0)

    def mean_response(self) -> Expression:
        return self.arguments["mu"]


FAMILY = Family("poisson", Poisson, links=("log", "identity"), strata_links=("log",))
