"""The residual likelihood of normal rows whose SDs vary, so that no cross-products can be stored.

The full likelihood is quadratic in the coefficients, so differences of its gradient in them are exact at any length.
They give the coefficients' information, and that determinant's slope in everything else.
"""

import numpy as np

from bayeskit.declaration.symbolic import HALF_LOG_TWO_PI
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.mixed.engines import Engine, Slopes, residual_method
from bayeskit.likelihood.mixed.integrals import Integral
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import Local
from bayeskit.numerics.whitening import weighted_gram


class Restricted(Engine):
    """`means` are the terms with every deviation at zero, and `near` is a vector of the layout near the maximum."""

    def __init__(self, full: Integral, coordinates: Coordinates, means: list[Term], near: Array) -> None:
        self._full, self.whitener, self.resolution = full, full.whitener, full.resolution
        bound = [(coordinates.bind(term.arguments["mu"]), term.weights) for term in means]
        self.coefficients = np.unique(np.concatenate([mean.columns for mean, _ in bound]))
        self._is_coefficient = np.isin(full.columns, self.coefficients)
        others = coordinates.standard(np.eye(coordinates.total))[:, full.columns[~self._is_coefficient]].T
        self.columns, self.extra = (
            full.columns[:0],
            [Predictor.scalar(np.flatnonzero(row), row[row != 0]) for row in others],
        )
        gram = np.zeros((coordinates.size,) * 2)
        for mean, weights in bound:
            design = np.broadcast_to(mean.matrix, (len(weights), len(mean.columns)))
            gram[np.ix_(mean.columns, mean.columns)] += weighted_gram(design, weights, design)
        count = len(self.coefficients)
        self.constant = (
            full.constant + count * HALF_LOG_TWO_PI + np.linalg.slogdet(gram[np.ix_(*[self.coefficients] * 2)])[1] / 2
        )
        self._freedom = sum(float(term.weights.sum()) for term in means) - count
        self._origin, self.cost = coordinates.standard(near)[self.coefficients], full.cost * (2 * count + 1)

    def method(self, inputs: Array, factors: Array) -> str:
        return residual_method(self._freedom)

    def _at(self, inputs: Array, factors: Array, coefficients: Array) -> Slopes:
        """At several sets of coefficients for each of the batch. They make the second axis, or the factor's last."""
        batch, count = coefficients.shape[:2]
        whole = np.empty((batch, count, len(self._full.columns)))
        whole[..., self._is_coefficient], whole[..., ~self._is_coefficient] = coefficients, inputs[:, None]
        values, own, slopes = self._full.at(whole.reshape(batch * count, -1), np.repeat(factors, count, -1))
        return values.reshape(batch, count), own.reshape(whole.shape), slopes.reshape(*factors.shape, count)

    def least_squares(self, inputs: Array, factors: Array) -> tuple[Array, Array]:
        steps = self._full.scales[self._is_coefficient]
        tried = self._origin + np.vstack([0 * steps, np.diag(steps)])
        scores = self._at(inputs, factors, np.tile(tried, (len(inputs), 1, 1)))[1][..., self._is_coefficient]
        values, vectors = np.linalg.eigh(np.nan_to_num((scores[:, :1] - scores[:, 1:]) / steps[:, None]))
        root = vectors / np.sqrt(values)[:, None]
        return self._origin + (scores[:, :1] @ root @ root.mT)[:, 0], root

    def at(self, inputs: Array, factors: Array) -> Slopes:
        coefficients, root = self.least_squares(inputs, factors)
        count = root.shape[1]
        moves = np.concatenate([np.zeros((len(root), 1, count)), root.mT, -root.mT], axis=1)
        values, own, slopes = self._at(inputs, factors, coefficients[:, None] + moves)
        weights = np.append(1 - count, np.full(2 * count, 0.5))
        logs = np.linalg.slogdet(root)[1]
        return values[:, 0] + logs, (weights @ own)[:, ~self._is_coefficient], slopes @ weights

    def local(self, inputs: Array, entries: Array, basis: Array) -> Local:
        return self.wholly_differenced(inputs, entries, basis, self._full.scales[~self._is_coefficient])
