"""The Laplace distribution."""

import numpy as np

from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.expressions import Operand
from bayeskit.declaration.ranges import POSITIVE, REAL
from bayeskit.declaration.symbolic import Magnitude, Symbolic, log
from bayeskit.numerics.arrays import Array


class Laplace(Distribution):
    """Laplace, with centre `mu` and scale `b`."""

    domains = {"mu": REAL, "b": POSITIVE}
    is_smooth = False

    def __init__(self, mu: Operand, b: Operand) -> None:
        super().__init__(mu, b)

    @staticmethod
    def log_density(y: Symbolic, mu: Symbolic, b: Symbolic) -> Symbolic:
        return -Magnitude(y - mu) / b - log(b) - np.log(2)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, mu: Array, b: Array) -> Array:
        return rng.laplace(mu, b, size)
