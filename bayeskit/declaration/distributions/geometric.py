"""Trials until a success."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Family, two_point_rule
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import UNIT, Range
from bayeskit.declaration.symbolic import (
    Symbolic,
    complement,
    log_trials,
    xlog,
)
from bayeskit.numerics.arrays import Array


class Geometric(Distribution):
    """The trial, from 1, on which the first success comes. Each has probability `p`."""

    domains = {"p": UNIT}
    support = Range(1.0, whole=True)
    location = "p"
    direction = -1
    concave_links = ("expit", "invprobit", "invcloglog", "exp", "identity")

    def __init__(self, p: Operand) -> None:
        super().__init__(p)

    @staticmethod
    def log_density(y: Symbolic, p: Symbolic) -> Symbolic:
        return log_trials(1, y, p)

    @staticmethod
    def log_survival(y: Symbolic, p: Symbolic) -> Symbolic:
        return xlog(y, complement(p))

    def outcome_rule(self, **arguments: Array) -> tuple[Array, Array]:
        return two_point_rule(1 / arguments["p"], (1 - arguments["p"]) / arguments["p"] ** 2)

    @staticmethod
    def information(p: Symbolic) -> Symbolic:
        return 1 / (p**2 * complement(p))

    @staticmethod
    def draw(rng: np.random.Generator, size: int, p: Array) -> Array:
        return rng.geometric(p, size)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"p": 1 / (y + 0.5)}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array:
        return 1.0 * (y == 1)

    @staticmethod
    def mean(p: Expression) -> Expression:
        return 1 / p

    @staticmethod
    def variance(p: Expression) -> Expression:
        return (1 - p) / p**2


FAMILY = Family("geometric", Geometric, ("logit", "probit", "cloglog"), typical=lambda y: 1 / (y + 0.5))
