"""A gamma prior on the rate of Poisson counts or of exponential times."""

from typing import Any

import numpy as np
from scipy import stats

from bayeskit.bayes.conjugate.base import Frozen, Part, Update, alike, independent, scaled_parameter
from bayeskit.declaration.distributions.base import Distribution, plain
from bayeskit.declaration.distributions.exponential import Exponential
from bayeskit.declaration.distributions.gamma import Gamma
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.distributions.priors import Flat, Power
from bayeskit.declaration.ranges import NONNEGATIVE
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

DISTRIBUTIONS = (Poisson, Exponential)


def shape_and_rate(prior: Distribution) -> tuple[Any, Any] | None:
    """An improper power has a rate of zero."""
    if isinstance(prior, Exponential):
        return 1.0, prior.arguments["lam"]
    if isinstance(prior, Power):
        return plain(prior.arguments["exponent"]) + 1, 0.0
    if isinstance(prior, Flat) and prior.support == NONNEGATIVE:
        return 1.0, 0.0
    return (prior.arguments["alpha"], prior.arguments["beta"]) if isinstance(prior, Gamma) else None


def _entries_and_multiples(term: Term) -> tuple[Array, Array]:
    return scaled_parameter(term, str(term.distribution.location))


def update(part: Part) -> Update:
    shape, rate = part.prior_numbers(shape_and_rate, "a gamma")
    for term in part.terms:
        entries, multiples = _entries_and_multiples(term)
        events, exposure = (term.y, multiples) if term.distribution is Poisson else (1.0, multiples * term.y)
        shape += np.bincount(entries, term.weights * events, part.layout.size)
        rate += np.bincount(entries, term.weights * exposure, part.layout.size)

    def marginal(entries: Array) -> Frozen:
        return stats.gamma(shape[entries], scale=1 / rate[entries])

    def predictive(terms: list[Term]) -> Frozen:
        entries, multiples = map(alike, _entries_and_multiples(terms[0]))
        if terms[0].distribution is Poisson:
            return stats.nbinom(shape[entries], rate[entries] / (rate[entries] + multiples))
        return stats.lomax(shape[entries], scale=rate[entries] / multiples)

    names = dict.fromkeys("Poisson" if term.distribution is Poisson else "exponential" for term in part.terms)
    return independent(
        "gamma-" + " and ".join(names), part, marginal, predictive, lambda: part.as_priors(Gamma, shape, rate)
    )
