"""Normal priors on the coefficients of a normal linear model with known variance, a single mean included."""

from typing import Any

import numpy as np
from scipy import linalg, stats

from bayeskit.bayes.conjugate.base import Frozen, Update, alike, prior_arguments
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.parameters import MOST_CELLS, MOST_COLUMNS
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array

DISTRIBUTIONS = (Normal,)


def _mean_and_sd(prior: Distribution) -> tuple[Any, Any] | None:
    return (prior.arguments["mu"], prior.arguments["sigma"]) if isinstance(prior, Normal) else None


def _linear_parts(term: Term, positions: Array) -> tuple[Array, Array, Array]:
    """The design in the entries at `positions`, the offset and the SD of each row."""
    mean, rows = term.arguments["mu"], len(term.y)
    if "sigma" not in term.known:
        raise NotApplicableError(f"The SD of {term.name!r} is a parameter, and it would have to be known.")
    if not isinstance(mean, Predictor):
        raise NotApplicableError(f"The mean of {term.name!r} is not linear in the parameters.")
    if len(positions) > MOST_COLUMNS or rows * len(positions) > MOST_CELLS:
        raise NotApplicableError(
            f"The normal form takes up to {MOST_COLUMNS:,} coefficients, and {MOST_CELLS:,} times the rows."
        )
    design = np.zeros((rows, len(positions)))
    design[:, np.searchsorted(positions, mean.columns)] = mean.matrix
    if mean.level is not None:
        design[np.arange(rows), np.searchsorted(positions, mean.level)] += mean.level_weight
    return design, np.broadcast_to(mean.offset, rows), np.broadcast_to(term.known["sigma"], rows)


def update(terms: list[Term], layout: Layout, positions: Array) -> Update:
    parts = [_linear_parts(term, positions) for term in terms]
    prior_mean, prior_sd = (
        values[positions] for values in prior_arguments(layout, positions, _mean_and_sd, "a normal")
    )
    # The prior is one more row for each coefficient. QR keeps the accuracy that cross-products would lose.
    rows = [np.column_stack([np.diag(1 / prior_sd), prior_mean / prior_sd])]
    for term, (design, offset, sd) in zip(terms, parts, strict=True):
        rows.append(np.column_stack([design, term.y - offset]) * (np.sqrt(term.weights) / sd)[:, None])
    triangle = np.linalg.qr(np.vstack(rows), mode="r")[: len(positions)]
    root = linalg.solve_triangular(triangle[:, :-1], np.eye(len(positions)))
    mean = root @ triangle[:, -1]

    def marginal(entries: Array) -> Frozen:
        index = np.searchsorted(positions, entries)
        if not np.ndim(entries):
            return stats.norm(mean[index], np.linalg.norm(root[index]))
        lower = np.linalg.qr(root[index].T, mode="r").T
        return stats.multivariate_normal(mean[index], stats.Covariance.from_cholesky(lower * np.sign(lower.diagonal())))

    def predictive(term: Term) -> Frozen:
        design, offset, sd = _linear_parts(term, positions)
        return stats.norm(
            alike(offset + np.sum(design * mean, axis=1)),
            alike(np.hypot(sd, np.linalg.norm(design @ root, axis=1))),
        )

    log_posterior = np.log(np.abs(triangle.diagonal())).sum() - len(positions) * np.log(2 * np.pi) / 2
    log_ratio = stats.norm.logpdf(mean, prior_mean, prior_sd).sum() - log_posterior
    name = "normal-normal" if len(positions) == 1 else "normal linear with known variance"
    return Update(name, positions, mean, float(log_ratio), marginal, predictive)
