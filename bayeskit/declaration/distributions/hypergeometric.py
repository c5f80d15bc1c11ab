"""Sampling without replacement."""

from collections.abc import Mapping

import numpy as np

from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import COUNTS
from bayeskit.declaration.symbolic import (
    Symbolic,
    log_choose,
)
from bayeskit.numerics.arrays import Array


class HyperGeometric(Distribution):
    """The marked items among `n` that are drawn from `N`, of which `k` are marked."""

    domains = {"N": COUNTS, "k": COUNTS, "n": COUNTS}
    support = COUNTS

    def __init__(self, N: Operand, k: Operand, n: Operand) -> None:
        super().__init__(N, k, n)

    @staticmethod
    def log_density(y: Symbolic, N: Symbolic, k: Symbolic, n: Symbolic) -> Symbolic:
        return log_choose(k, y) + log_choose(N - k, n - y) - log_choose(N, n)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, N: Array, k: Array, n: Array) -> Array:
        return rng.hypergeometric(k.astype(np.int64), (N - k).astype(np.int64), n.astype(np.int64), size)

    def conflict(self, y: Array, known: Mapping[str, Array]) -> tuple[Array, str]:
        too_many = y > np.minimum(known.get("k", np.inf), known.get("n", np.inf))
        too_few = known.get("n", y) + known.get("k", y) - y > known.get("N", np.inf)
        return too_many | too_few, "a count that N, k and n rule out"

    @staticmethod
    def mean(N: Expression, k: Expression, n: Expression) -> Expression:
        return n * k / N
