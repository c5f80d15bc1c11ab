"""Waiting times with a constant hazard."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Family, one_of, plain, spread, two_point_rule
from bayeskit.declaration.distributions.gamma import Gamma
from bayeskit.declaration.distributions.uniform import just_beyond
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import NONNEGATIVE, POSITIVE, REAL
from bayeskit.declaration.symbolic import (
    LogCloglog,
    Magnitude,
    Symbolic,
    log,
)
from bayeskit.numerics.arrays import Array


class Exponential(Distribution):
    """A waiting time with rate `lam` (or mean `scale`)."""

    domains = {"lam": POSITIVE}
    support = NONNEGATIVE
    location = "lam"
    direction = -1
    concave_links = ("exp", "identity")

    def __init__(self, lam: Operand = None, *, scale: Operand = None) -> None:
        one_of("Exponential", lam=lam, scale=scale)
        super().__init__(lam if scale is None else 1 / plain(scale))

    @staticmethod
    def log_density(y: Symbolic, lam: Symbolic) -> Symbolic:
        return log(lam) - lam * y

    @staticmethod
    def log_survival(y: Symbolic, lam: Symbolic) -> Symbolic:
        return -lam * y

    @staticmethod
    def log_cdf(y: Symbolic, lam: Symbolic) -> Symbolic:
        return LogCloglog(log(lam) + log(y))

    def outcome_rule(self, **arguments: Array) -> tuple[Array, Array]:
        return two_point_rule(1 / arguments["lam"], arguments["lam"] ** -2)

    @staticmethod
    def information(lam: Symbolic) -> Symbolic:
        return lam**-2

    @staticmethod
    def draw(rng: np.random.Generator, size: int, lam: Array) -> Array:
        return rng.exponential(1 / lam, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"lam": 1 / np.where(y > 0, y, spread(y) / 10)}

    @staticmethod
    def mean(lam: Expression) -> Expression:
        return 1 / lam

    def summed(self, count: Operand) -> Distribution:
        return Gamma(count, self.arguments["lam"])

    @staticmethod
    def variance(lam: Expression) -> Expression:
        return lam**-2


class ShiftedExponential(Distribution):
    """A threshold `shift` plus a waiting time with rate `lam` (or mean `scale`)."""

    domains = {"lam": POSITIVE, "shift": REAL}
    edges = ("shift", None)

    def __init__(self, lam: Operand = None, shift: Operand = 0.0, *, scale: Operand = None) -> None:
        super().__init__(Exponential(lam, scale=scale).arguments["lam"], shift)

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> None:
        return None

    @staticmethod
    def log_density(y: Symbolic, lam: Symbolic, shift: Symbolic) -> Symbolic:
        return Exponential.log_density(y - shift, lam)

    @staticmethod
    def log_survival(y: Symbolic, lam: Symbolic, shift: Symbolic) -> Symbolic:
        return -lam * (y - shift + Magnitude(y - shift)) / 2

    @staticmethod
    def draw(rng: np.random.Generator, size: int, lam: Array, shift: Array) -> Array:
        return shift + Exponential.draw(rng, size, lam)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"lam": 1 / spread(y), "shift": just_beyond(y, -1)}

    @staticmethod
    def mean(lam: Expression, shift: Expression) -> Expression:
        return shift + 1 / lam

    @staticmethod
    def variance(lam: Expression, shift: Expression) -> Expression:
        return lam**-2


FAMILY = Family("exponential", lambda mean: Exponential(scale=mean), links=("log",), ratio="time ratio")
