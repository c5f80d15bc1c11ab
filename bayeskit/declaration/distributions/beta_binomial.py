"""Successes in trials whose probability varies between rows."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeskit.declaration.distributions.base import Distribution, Family, plain
from bayeskit.declaration.distributions.beta import FAMILY as BETA
from bayeskit.declaration.distributions.binomial import Binomial
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import COUNTS, POSITIVE, UNIT
from bayeskit.declaration.symbolic import (
    Symbolic,
    complement,
    log_rising,
)
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array


class BetaBinomial(Distribution):
    """Successes in `n` trials with a Beta(`alpha`, `beta`) probability (or its mean `mu`, and `kappa`, their sum)."""

    domains = {"n": COUNTS, "mu": UNIT, "kappa": POSITIVE}
    support = COUNTS
    trials = "n"
    location = "mu"
    concave_links = ("expit", "invprobit", "invcloglog")
    other_guesses = {"kappa": (0.3, 300.0)}

    def __init__(
        self, n: Operand, alpha: Operand = None, beta: Operand = None, *, mu: Operand = None, kappa: Operand = None
    ) -> None:
        if alpha is not None and beta is not None and mu is None and kappa is None:
            alpha, beta = plain(alpha), plain(beta)
            mu, kappa = alpha / (alpha + beta), alpha + beta
        elif alpha is not None or beta is not None or mu is None or kappa is None:
            raise ModelError("BetaBinomial needs alpha= and beta=, or mu= and kappa=.")
        super().__init__(n, mu, kappa)

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        n, mu, kappa = arguments.values()
        return {"n": n, "alpha": mu * kappa, "beta": (1 - mu) * kappa}

    @staticmethod
    def log_density(y: Symbolic, n: Symbolic, mu: Symbolic, kappa: Symbolic) -> Symbolic:
        excess = log_rising(mu * kappa, y) + log_rising(complement(mu) * kappa, n - y) - log_rising(kappa, n)
        return Binomial.log_density(y, n, mu) + excess

    @staticmethod
    def draw(rng: np.random.Generator, size: int, n: Array, mu: Array, kappa: Array) -> Array:
        return Binomial.draw(rng, size, n, rng.beta(mu * kappa, (1 - mu) * kappa, size))

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        return {"mu": Binomial.guess(y, known)["p"], "kappa": np.array([8.0])}

    rising = Binomial.rising
    is_vacuous = Binomial.is_vacuous
    conflict = Binomial.conflict

    @staticmethod
    def mean(n: Expression, mu: Expression, kappa: Expression) -> Expression:
        return mu

    @staticmethod
    def variance(n: Expression, mu: Expression, kappa: Expression) -> Expression:
        return n * mu * (1 - mu) * (1 + (n - 1) / (kappa + 1))


FAMILY = Family(
    "beta_binomial",
    lambda mean, trials, kappa: BetaBinomial(trials, mu=mean, kappa=kappa),
    BETA.links,
    BETA.extras,
    needs_trials=True,
)
