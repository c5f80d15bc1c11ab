"""A beta prior on the probability of binomial or Bernoulli outcomes."""

from typing import Any

import numpy as np
from scipy import stats

from bayeskit.bayes.conjugate.base import Frozen, Update, alike, prior_arguments, scaled_parameter
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.declaration.distributions.beta import Beta
from bayeskit.declaration.distributions.binomial import Binomial
from bayeskit.declaration.distributions.uniform import Uniform
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

DISTRIBUTIONS = (Binomial, Bernoulli)


def _shapes(prior: Distribution) -> tuple[Any, Any] | None:
    if isinstance(prior, Uniform) and all(
        np.all(getattr(a, "value", None) == end) for a, end in zip(prior.arguments.values(), (0, 1), strict=True)
    ):
        return 1.0, 1.0
    return (prior.arguments["alpha"], prior.arguments["beta"]) if isinstance(prior, Beta) else None


def _entries(term: Term) -> Array:
    positions, multiples = scaled_parameter(term, "p")
    if (multiples != 1).any():
        raise NotApplicableError(f"p of {term.name!r} is a multiple of a parameter, not the parameter itself.")
    return positions


def update(terms: list[Term], layout: Layout, positions: Array) -> Update:
    before = prior_arguments(layout, positions, _shapes, "a beta")
    alpha, beta = (shape.copy() for shape in before)
    for term in terms:
        alpha += np.bincount(_entries(term), term.weights * term.y, layout.size)
        beta += np.bincount(_entries(term), term.weights * (term.known.get("n", 1.0) - term.y), layout.size)

    def marginal(entries: Array) -> Frozen:
        return stats.beta(alpha[entries], beta[entries])

    def predictive(term: Term) -> Frozen:
        entries = alike(_entries(term))
        return stats.betabinom(alike(term.known.get("n", np.ones(1)).astype(int)), alpha[entries], beta[entries])

    point = marginal(positions).mean()
    log_ratio = stats.beta.logpdf(point, before[0][positions], before[1][positions]) - marginal(positions).logpdf(point)
    return Update("beta-binomial", positions, point, float(log_ratio.sum()), marginal, predictive)
