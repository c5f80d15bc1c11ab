"""Waiting times with a constant hazard."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Family, one_of, plain, spread
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import NONNEGATIVE, POSITIVE
from bayeskit.declaration.symbolic import (
    Symbolic,
    log,
)
from bayeskit.numerics.arrays import Array


class Exponential(Distribution):
    """A waiting time with rate `lam` (or mean `scale`)."""

    domains = {"lam": POSITIVE}
    support = NONNEGATIVE
    location = "lam"
    concave_links = ("exp", "identity")

    def __init__(self, lam: Operand = None, *, scale: Operand = None) -> None:
        one_of("Exponential", lam=lam, scale=scale)
        super().__init__(lam if scale is None else 1 / plain(scale))

    @staticmethod
    def log_density(y: Symbolic, lam: Symbolic) -> Symbolic:
        return log(lam) - lam * y

    @staticmethod
    def draw(rng: np.random.Generator, size: int, lam: Array) -> Array:
        return rng.exponential(1 / lam, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"lam": 1 / np.where(y > 0, y, spread(y) / 10)}

    def mean_response(self) -> Expression:
        return 1 / self.arguments["lam"]


FAMILY = Family("exponential", lambda mean: Exponential(scale=mean), links=("log",))
