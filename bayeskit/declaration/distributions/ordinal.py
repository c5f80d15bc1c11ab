"""Ordered categories, by proportional odds."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from bayeskit.declaration.components import components, numbered, own, stacked
from bayeskit.declaration.distributions.base import Family
from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.declaration.distributions.categorical import Categories
from bayeskit.declaration.distributions.law import Constraint, Law, Piece
from bayeskit.declaration.expressions import Expression, Operand, apply, total
from bayeskit.declaration.ranges import REAL
from bayeskit.declaration.symbolic import (
    Log1mexp,
    Symbolic,
)
from bayeskit.numerics.arrays import Array

MOST_LEVELS = 100


class Side(Law):
    """Whether the outcome is below a cut."""

    domains, support, location, concave_links = Bernoulli.domains, Bernoulli.support, "p", ("expit",)
    log_density = staticmethod(Bernoulli.log_density)
    rising = Bernoulli.rising

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"p": (y + 1) / 3}


class Gap(Law):
    """log(1 − exp(−gap)): all that a middle category adds to being above one cut and below the next."""

    domains = {"gap": REAL}
    location = "gap"
    concave_links = ("identity",)

    @staticmethod
    def log_density(y: Symbolic, gap: Symbolic) -> Symbolic:
        return Log1mexp(-gap)

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"gap": np.ones(1)}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array:
        return np.ones(len(y))


class OrderedLogistic(Categories):
    """A category from 0, with P(Y ≤ j) = expit(cutpoints[j] − eta)."""

    def __init__(self, eta: Operand, cutpoints: Operand) -> None:
        cuts = numbered("cutpoints", components(cutpoints, "cutpoints of OrderedLogistic"))
        self.domains = dict.fromkeys(["eta", *cuts], REAL)
        self._set_count(len(cuts) + 1, MOST_LEVELS)
        super().__init__(eta, **cuts)

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        return {"eta": arguments["eta"], "cutpoints": stacked(pt, own("cutpoints", arguments))}

    def pieces(self, y: Array) -> list[Piece]:
        eta, *cuts = self.arguments.values()
        above, below = (total([(y == j + shift) * cut for j, cut in enumerate(cuts)]) for shift in (0, 1))
        ones, top = np.ones(len(y)), len(cuts)
        pieces = [
            Piece(Side, ones, {"p": apply("expit", above - eta)}, y < top),
            Piece(Side, 0 * ones, {"p": apply("expit", below - eta)}, y > 0),
            Piece(Gap, ones, {"gap": above - below}, (y > 0) & (y < top)),
        ]
        # A category that is seen holds its cuts apart by itself.
        unseen = set(range(1, top)).difference(np.unique(y).tolist())
        return pieces + [Piece(Constraint, y, {"slack": cuts[j] - cuts[j - 1]}) for j in sorted(unseen)]

    def responses(self) -> list[Expression]:
        eta, *cuts = self.arguments.values()
        at_most = [apply("expit", cut - eta) for cut in cuts]
        between = [upper - lower for lower, upper in pairwise(at_most)]
        return [at_most[0], *between, apply("expit", eta - cuts[-1])]


FAMILY = Family("ordinal", lambda eta, cut: OrderedLogistic(eta, cut), ("logit",), outcome="ordered")
