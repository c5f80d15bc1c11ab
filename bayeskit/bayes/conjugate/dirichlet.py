"""A Dirichlet prior on the probabilities of multinomial or categorical outcomes."""

import numpy as np
from scipy import stats

from bayeskit.bayes.conjugate.base import Frozen, Part, Update, alike
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.categorical import Categorical, Dirichlet, Share
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

DISTRIBUTIONS = (Categorical,)


def _concentrations(prior: Distribution) -> tuple[object, float] | None:
    return (prior.arguments["a"], 0.0) if isinstance(prior, Dirichlet) else None


def _entry(term: Term, part: Part) -> int:
    """The share that a category's probability is."""
    positions, point = part.positions, np.zeros(part.layout.size)
    point[positions] = np.random.default_rng(0).dirichlet(np.ones(len(positions)))
    if term.distribution is Share and len(part.parameters) == 1:
        found = np.isclose(nodes.value(term.arguments["p"], point)[:, None], point[positions], 1e-11, 0).all(axis=0)
        if found.any():
            return int(positions[found.argmax()])
    raise NotApplicableError(f"The probabilities of {term.name!r} are not the elements of one bk.simplex.")


def update(part: Part) -> Update:
    entries, positions = [_entry(term, part) for term in part.terms], part.positions
    a = part.prior_numbers(_concentrations, "a Dirichlet")[0]
    a += np.bincount(entries, [term.weights @ term.y for term in part.terms], part.layout.size)
    total, exact = a[positions].sum(), stats.dirichlet(a[positions])

    def marginal(entries: Array) -> Frozen:
        return exact if np.ndim(entries) else stats.beta(a[entries], total - a[entries])

    def predictive(terms: list[Term]) -> Frozen:
        """A category is one trial, as counts."""
        return stats.dirichlet_multinomial(
            a[[_entry(term, part) for term in terms]], alike(terms[0].known["n"].astype(int))
        )

    return Update(
        "Dirichlet-multinomial",
        positions,
        exact.mean(),
        float(exact.logpdf(exact.mean())),
        marginal,
        predictive,
        lambda rng, count: rng.dirichlet(a[positions], count),
        lambda: part.as_priors(Dirichlet, a),
    )
