"""The uniform distribution."""

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, plain
from bayeskit.declaration.expressions import Constant, Operand
from bayeskit.declaration.ranges import REAL, Range
from bayeskit.declaration.symbolic import Symbolic, log
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array


class Uniform(Distribution):
    """Uniform between `lower` and `upper`."""

    domains = {"lower": REAL, "upper": REAL}
    is_smooth = False

    def __init__(self, lower: Operand = 0.0, upper: Operand = 1.0) -> None:
        super().__init__(lower, upper)
        first, last = self.arguments.values()
        if isinstance(first, Constant) and isinstance(last, Constant) and not np.all(first.value < last.value):
            raise ModelError(f"Uniform needs lower < upper, not {first} and {last}.")

    @staticmethod
    def log_density(y: Symbolic, lower: Symbolic, upper: Symbolic) -> Symbolic:
        return -log(upper - lower)

    @staticmethod
    def draw(rng: np.random.Generator, size: int, lower: Array, upper: Array) -> Array:
        return rng.uniform(lower, upper, size)

    def prior_range(self) -> Range:
        return Range(float(np.min(plain(self.arguments["lower"]))), float(np.max(plain(self.arguments["upper"]))))
