"""One of several categories, and counts of them."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from bayeskit.declaration.components import components, numbered, own, stacked
from bayeskit.declaration.distributions.base import Distribution, Family, one_of
from bayeskit.declaration.distributions.law import Law, Piece
from bayeskit.declaration.expressions import Expression, Operand, apply, total
from bayeskit.declaration.ranges import COUNTS, NONNEGATIVE, POSITIVE, REAL, UNIT
from bayeskit.declaration.symbolic import (
    Symbolic,
    log_sum_exp,
    xlog,
)
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array

MOST_CATEGORIES = 500
# With log odds, every pair of categories has a term in the Hessian.
MOST_LOGITS = 40


class Share(Law):
    """What the count of one category adds. `ways` is the log of the multinomial coefficient, or zero."""

    domains = {"p": NONNEGATIVE, "n": COUNTS, "ways": REAL}
    support = COUNTS
    location = "p"
    concave_links = ("identity", "exp", "expit")

    @staticmethod
    def log_density(y: Symbolic, p: Symbolic, n: Symbolic, ways: Symbolic) -> Symbolic:
        return xlog(y, p) + ways

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"p": np.atleast_1d((y.mean() + 0.5 / len(y)) / (known["n"].mean() + 1 / len(y)))}


class Softmax(Law):
    """Counts of categories given their log odds. The outcome is the log of the multinomial coefficient."""

    @staticmethod
    def log_density(ways: Symbolic, *arguments: Symbolic) -> Symbolic:
        logits, counts = arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]
        return ways + sum(n * eta for n, eta in zip(counts, logits, strict=True)) - sum(counts) * log_sum_exp(*logits)

    @classmethod
    def is_concave_in(cls, argument: str, link: str) -> bool:
        return link == "identity"


@cache
def _softmax(count: int) -> type[Softmax]:
    return type(
        "Categorical", (Softmax,), {"domains": numbered("logit_p", [REAL] * count) | numbered("n", [REAL] * count)}
    )


class Categories(Distribution):
    """An outcome that is one of `count` categories, numbered from 0."""

    support = COUNTS
    count: int

    def _set_count(self, count: int, most: int) -> None:
        if not 2 <= count <= most:
            raise ModelError(f"This {self.title()} may have 2 to {most} categories, not {count:,}. Merge some.")
        self.count = count

    def conflict(self, y: Array, known: Mapping[str, Array]) -> tuple[Array, str]:
        return y >= self.count, f"a category beyond the last, {self.count - 1} (they count from 0),"

    def rule_from(self, chances: Array, arguments: dict[str, Array]) -> tuple[Array, Array]:
        """As `outcome_rule`, given each row's `responses`."""
        return np.arange(self.count, dtype=float)[:, None], chances.T

    def draw_from(self, rng: np.random.Generator, chances: Array, arguments: dict[str, Array]) -> Array:
        """Outcomes, given each row's `responses`."""
        return np.sum(rng.random((len(chances), 1)) > chances.cumsum(axis=1)[:, :-1], axis=1)


class Categorical(Categories):
    """A category from 0, with probabilities `p` or log odds `logit_p`: a vector, or a list of expressions."""

    def __init__(self, p: Operand = None, *, logit_p: Operand = None) -> None:
        self._declare({}, p, logit_p)

    def _declare(self, others: dict[str, Operand], p: Operand, logit_p: Operand) -> None:
        one_of(self.title(), p=p, logit_p=logit_p)
        name, given, domain = ("p", p, UNIT) if logit_p is None else ("logit_p", logit_p, REAL)
        parts = numbered(name, components(given, f"{name} of {self.title()}"))
        self._set_count(len(parts), MOST_CATEGORIES if logit_p is None else MOST_LOGITS)
        self.domains = dict.fromkeys(others, COUNTS) | dict.fromkeys(parts, domain)
        Distribution.__init__(self, **others, **parts)

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        logits = own("logit_p", arguments)
        p = pt.special.softmax(stacked(pt, logits), axis=-1) if logits else stacked(pt, own("p", arguments))
        return {"p": p} | {name: arguments[name] for name in arguments.keys() & {"n"}}

    def pieces(self, y: Array) -> list[Piece]:
        return self._count_pieces(1.0 * (y[:, None] == np.arange(self.count)))

    def _count_pieces(self, counts: Array) -> list[Piece]:
        totals = counts.sum(axis=1)
        ways = gammaln(totals + 1) - gammaln(counts + 1).sum(axis=1)
        if logits := own("logit_p", self.arguments):
            return [Piece(_softmax(self.count), ways, numbered("logit_p", logits) | numbered("n", counts.T))]
        return [
            Piece(Share, column, {"p": p, "n": totals, "ways": np.zeros(1) if index else ways})
            for index, (column, p) in enumerate(zip(counts.T, own("p", self.arguments), strict=True))
        ]

    def responses(self) -> list[Expression]:
        logits = own("logit_p", self.arguments)
        others = [
            [apply("exp", other - eta) for j, other in enumerate(logits) if j != i] for i, eta in enumerate(logits)
        ]
        return [1 / (1 + total(odds)) for odds in others] or own("p", self.arguments)


class Multinomial(Categorical):
    """The counts of each category in `n` trials. `p` and `logit_p` are as for `Categorical`."""

    def __init__(self, n: Operand, p: Operand = None, *, logit_p: Operand = None) -> None:
        self._declare({"n": n}, p, logit_p)
        self.width = self.count

    def pieces(self, y: Array) -> list[Piece]:
        return self._count_pieces(y)

    def conflict(self, y: Array, known: Mapping[str, Array]) -> tuple[Array, str]:
        if "n" not in known:
            raise ModelError("n of Multinomial must be data: it is the sum of the counts.")
        return y.sum(axis=1) != known["n"], "counts that do not sum to n"

    def rule_from(self, chances: Array, arguments: dict[str, Array]) -> tuple[Array, Array]:
        n = arguments["n"][:, None]
        return n * chances + np.sqrt(n) * (np.eye(self.count)[:, None] - chances), chances.T

    def draw_from(self, rng: np.random.Generator, chances: Array, arguments: dict[str, Array]) -> Array:
        return rng.multinomial(arguments["n"].astype(np.int64), chances / chances.sum(axis=1, keepdims=True))


class Dirichlet(Distribution):
    """A prior for a `bk.simplex`, with a concentration in `a` for each element, or one for all."""

    domains = {"a": POSITIVE}
    support = UNIT
    structure = "simplex"
    is_joint = True

    def __init__(self, a: Operand) -> None:
        super().__init__(a)

    @staticmethod
    def draw(rng: np.random.Generator, size: tuple[int, int], a: Array) -> Array:
        if np.ndim(a) > 1:
            return np.array([rng.dirichlet(np.broadcast_to(row, size[1])) for row in a])
        return rng.dirichlet(np.broadcast_to(a, size[1]), size[0])

    def log_prior(self, values: Array, *arguments: Array) -> Array:
        a = arguments[0] + np.zeros(values.shape[-1])
        return np.sum(xlogy(a - 1, values) - gammaln(a), axis=-1) + gammaln(a.sum(axis=-1))


FAMILY = Family("categorical", lambda etas: Categorical(logit_p=etas), ("softmax",), outcome="categories")
