"""A beta prior on the probability of binomial, Bernoulli, negative binomial or geometric outcomes."""

from typing import Any

import numpy as np
from scipy import stats

from bayeskit.bayes.conjugate.base import Frozen, Part, Update, alike, independent, scaled_parameter
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.declaration.distributions.beta import Beta
from bayeskit.declaration.distributions.binomial import Binomial
from bayeskit.declaration.distributions.geometric import Geometric
from bayeskit.declaration.distributions.negative_binomial import NegativeBinomial
from bayeskit.declaration.distributions.priors import ImproperBeta
from bayeskit.declaration.distributions.uniform import Uniform
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

DISTRIBUTIONS = (Binomial, Bernoulli, NegativeBinomial, Geometric)


def _shapes(prior: Distribution) -> tuple[Any, Any] | None:
    if isinstance(prior, Uniform) and all(
        np.all(getattr(a, "value", None) == end) for a, end in zip(prior.arguments.values(), (0, 1), strict=True)
    ):
        return 1.0, 1.0
    return (prior.arguments["alpha"], prior.arguments["beta"]) if isinstance(prior, Beta | ImproperBeta) else None


def _entries(term: Term, size: int) -> Array:
    positions, multiples = scaled_parameter(term, "p", _chance(term, size) if "mu" in term.arguments else None)
    if (multiples != 1).any():
        raise NotApplicableError(f"p of {term.name!r} is a multiple of a parameter, not the parameter itself.")
    return positions


def _chance(term: Term, size: int) -> nodes.Node:
    """The p of a negative binomial, however its mean n(1 − p)/p was written."""
    points = np.random.default_rng(0).uniform(0.1, 0.9, (3, size))
    for candidate in nodes.predictors(term.arguments["mu"]) if "alpha" in term.known else ():
        p = candidate.at(points)
        if np.allclose(nodes.value(term.arguments["mu"], points), term.known["alpha"] * (1 - p) / p, 1e-10, 0):
            return candidate
    raise NotApplicableError(f"{term.name!r} would need a known n=, and a parameter for p=.")


def _successes_and_failures(term: Term) -> tuple[Any, Any]:
    if term.distribution is NegativeBinomial:
        return term.known["alpha"], term.y
    return (1.0, term.y - 1) if term.distribution is Geometric else (term.y, term.known.get("n", 1.0) - term.y)


def update(part: Part) -> Update:
    size = part.layout.size
    alpha, beta = shapes = part.prior_numbers(_shapes, "a beta")
    for term in part.terms:
        entries = _entries(term, size)
        shapes += [np.bincount(entries, term.weights * counts, size) for counts in _successes_and_failures(term)]

    def predictive(terms: list[Term]) -> Frozen:
        (term,) = terms
        own = shapes[:, alike(_entries(term, size))]
        if term.distribution is Geometric:
            return stats.betanbinom(1, *own, loc=1)
        n = term.known.get("alpha", term.known.get("n", np.ones(1)))
        if (n % 1).any():
            raise NotApplicableError(f"SciPy has it only for a whole n of {term.name!r}. Use predict() for draws.")
        return (stats.betanbinom if term.distribution is NegativeBinomial else stats.betabinom)(
            alike(n.astype(int)), *own
        )

    waits = (term.distribution in (NegativeBinomial, Geometric) for term in part.terms)
    name = "beta-" + " and ".join(dict.fromkeys("negative " * each + "binomial" for each in waits))
    return independent(
        name,
        part,
        lambda entries: stats.beta(*shapes[:, entries]),
        predictive,
        lambda: part.as_priors(Beta, alpha, beta),
    )
