"""A gamma prior on the rate of Poisson counts or of exponential times."""

from typing import Any

import numpy as np
from scipy import stats

from bayeskit.bayes.conjugate.base import Frozen, Update, alike, prior_arguments, scaled_parameter
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.exponential import Exponential
from bayeskit.declaration.distributions.gamma import Gamma
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

DISTRIBUTIONS = (Poisson, Exponential)


def _shape_and_rate(prior: Distribution) -> tuple[Any, Any] | None:
    if isinstance(prior, Exponential):
        return 1.0, prior.arguments["lam"]
    return (prior.arguments["alpha"], prior.arguments["beta"]) if isinstance(prior, Gamma) else None


def _entries_and_multiples(term: Term) -> tuple[Array, Array]:
    return scaled_parameter(term, str(term.distribution.location))


def update(terms: list[Term], layout: Layout, positions: Array) -> Update:
    before = prior_arguments(layout, positions, _shape_and_rate, "a gamma")
    shape, rate = (values.copy() for values in before)
    for term in terms:
        entries, multiples = _entries_and_multiples(term)
        events, exposure = (term.y, multiples) if term.distribution is Poisson else (1.0, multiples * term.y)
        shape += np.bincount(entries, term.weights * events, layout.size)
        rate += np.bincount(entries, term.weights * exposure, layout.size)

    def marginal(entries: Array) -> Frozen:
        return stats.gamma(shape[entries], scale=1 / rate[entries])

    def predictive(term: Term) -> Frozen:
        entries, multiples = map(alike, _entries_and_multiples(term))
        if term.distribution is Poisson:
            return stats.nbinom(shape[entries], rate[entries] / (rate[entries] + multiples))
        return stats.lomax(shape[entries], scale=rate[entries] / multiples)

    point = marginal(positions).mean()
    log_ratio = stats.gamma.logpdf(point, before[0][positions], scale=1 / before[1][positions]) - marginal(
        positions
    ).logpdf(point)
    name = "gamma-" + " and ".join(
        dict.fromkeys("Poisson" if t.distribution is Poisson else "exponential" for t in terms)
    )
    return Update(name, positions, point, float(log_ratio.sum()), marginal, predictive)
