"""A gamma prior on the rate of Poisson counts or of exponential times."""

from typing import Any, cast

import numpy as np
from scipy import stats

from bayeskit.bayes.conjugate.base import Frozen, Part, Update, alike, independent, scaled_parameter
from bayeskit.declaration.censoring import window_law
from bayeskit.declaration.distributions.base import Distribution, plain
from bayeskit.declaration.distributions.exponential import Exponential
from bayeskit.declaration.distributions.gamma import Gamma
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.distributions.priors import Flat, Power
from bayeskit.declaration.ranges import NONNEGATIVE
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

DISTRIBUTIONS = (Poisson, Exponential)
# A time that is censored on the right adds to the exposure, and a delayed entry takes from it.
SURVIVALS = {window_law(cast("type", Exponential), (True, False), sign): sign for sign in (1, -1)}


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


def _events_and_times(term: Term) -> tuple[Any, Any]:
    if term.distribution in DISTRIBUTIONS:
        return (term.y, 1.0) if term.distribution is Poisson else (1.0, term.y)
    if term.distribution not in SURVIVALS or "> end" not in term.known:
        raise NotApplicableError(f"{term.name!r} may only be censored on the right, and truncated at a known entry.")
    return 0.0, SURVIVALS[term.distribution] * term.known["> end"]


def update(part: Part) -> Update:
    shape, rate = part.prior_numbers(shape_and_rate, "a gamma")
    for term in part.terms:
        (events, times), (entries, multiples) = _events_and_times(term), _entries_and_multiples(term)
        shape += np.bincount(entries, term.weights * events, part.layout.size)
        rate += np.bincount(entries, term.weights * multiples * times, part.layout.size)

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
