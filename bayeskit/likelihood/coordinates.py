"""Standard coordinates: centred, whitened, and without the directions that no row can see."""

from dataclasses import replace

import numpy as np

from bayeskit.errors import ModelError
from bayeskit.likelihood.nodes import Predictor
from bayeskit.numerics.arrays import Array, group_sums
from bayeskit.numerics.whitening import whiten

type Weighted = tuple[Predictor, Array]


class Coordinates:
    """A linear map from standard coordinates, in which all searches run, to a layout's unconstrained vector.

    A standard point holds the levels that have rows, then the whitened combinations of all other parameters.
    Units, origins and collinearity therefore do not affect a search, and aliased directions are absent.
    """

    def __init__(self, predictors: list[Weighted], total: int, block: range) -> None:
        self.total, self.block = total, block
        self.dense = np.r_[: block.start, block.stop : total]
        shares = [(predictor, weights / weights.sum()) for predictor, weights in predictors]
        self._find_level_shift(shares)
        self._find_centre(shares)
        blocks, raw = [], np.zeros(len(self.dense))
        for predictor, share in shares:
            columns, matrix = self._centred(predictor)
            blocks.append((columns, matrix, share if len(matrix) > 1 else np.ones(1)))
            raw[self._dense_positions(predictor.columns)] += _mean_squares(predictor.matrix, share)
        self._whitening = whitening = whiten(blocks, np.sqrt(raw))
        self.basis = self._uncentred(whitening.basis)
        self.levels = len(self.present)
        self.size = self.levels + self.basis.shape[1]
        self.null = self._null_directions(np.sqrt(raw))

    def _dense_positions(self, columns: Array) -> Array:
        return np.where(columns >= self.block.stop, columns - len(self.block), columns)

    def _find_level_shift(self, shares: list[Weighted]) -> None:
        """Regress every column on the levels, so that it can be centred within them."""
        count = len(self.block)
        squares, products = np.zeros(count), np.zeros((count, len(self.dense)))
        for predictor, share in shares:
            if predictor.level is not None:
                codes = np.broadcast_to(predictor.level - self.block.start, len(share))
                weighted = share * predictor.level_weight
                squares += group_sums(codes, weighted * predictor.level_weight, count)
                sums = group_sums(codes, weighted[:, None] * predictor.matrix, count)
                products[:, self._dense_positions(predictor.columns)] += sums
        self._has_rows = squares > 0
        self.present = self.block.start + np.flatnonzero(self._has_rows)
        self.absent = self.block.start + np.flatnonzero(~self._has_rows)
        self._shift = -products / np.where(self._has_rows, squares, 1.0)[:, None]

    def _find_centre(self, shares: list[Weighted]) -> None:
        """Find an intercept in the largest design, and the means that it will absorb."""
        self._intercept, self._means = -1, np.zeros(len(self.dense))
        if not shares or len(self.present):
            return
        predictor, share = max(shares, key=lambda item: item[0].matrix.size)
        matrix, positions = predictor.matrix, self._dense_positions(predictor.columns)
        for column in np.flatnonzero((matrix[:20] == matrix[0]).all(axis=0) & (matrix[0] != 0)):
            if len(matrix) > 1 and (matrix[:, column] == matrix[0, column]).all():
                self._intercept = positions[column]
                self._means[positions] = share @ matrix / matrix[0, column]
                self._means[self._intercept] = 0.0
                return

    def _centred(self, predictor: Predictor) -> tuple[Array, Array]:
        own, matrix = self._dense_positions(predictor.columns), predictor.matrix
        if predictor.level is not None:
            involved = np.flatnonzero(self._shift.any(axis=0))
            change = self._shift[:, involved][predictor.level - self.block.start] * predictor.level_weight[:, None]
        elif self._intercept in own:
            involved = own if not np.delete(self._means, own).any() else np.flatnonzero(self._means)
            intercept = matrix[:, np.flatnonzero(own == self._intercept)[0], None]
            change = -(intercept[:1] if (intercept == intercept[0]).all() else intercept) * self._means[involved]
        else:
            return own, matrix
        if np.array_equal(involved, own):
            return own, matrix + change
        columns = np.union1d(own, involved)
        centred = np.zeros((max(len(matrix), len(change)), len(columns)))
        centred[:, np.searchsorted(columns, own)] = matrix
        centred[:, np.searchsorted(columns, involved)] += change
        return columns, centred

    def _uncentred(self, directions: Array) -> Array:
        directions = directions.copy()
        if self._intercept >= 0:
            directions[self._intercept] -= self._means @ directions
        return directions

    def _null_directions(self, raw_norms: Array) -> Array:
        """The aliased directions in the layout's vector, with rounding error cleared from their baselines."""
        centred = self._whitening.null
        null = np.zeros((self.total, centred.shape[1]))
        if centred.size:
            null[self.dense] = self._uncentred(centred)
            null[self.block.start : self.block.stop] = self._shift @ centred
            spreads = np.linalg.norm(self._whitening.factor, axis=0)
            noise = (1e-9 * spreads + 1e-13 * raw_norms) @ np.abs(centred)
            null[self.present] *= np.abs(null[self.present]) > noise
            if self._intercept >= 0:
                baseline = null[self.dense[self._intercept]]
                baseline *= np.abs(baseline) * raw_norms[self._intercept] > noise
        return null

    def bind(self, predictor: Predictor) -> Predictor:
        """The same predictor as a function of standard coordinates."""
        if self.block and any(column in self.block for column in predictor.columns.tolist()):
            raise ModelError("Inside bk.mean or bk.sum, each row may read only one level of a long vector.")
        positions, matrix = self._centred(predictor)
        basis = self._whitening.basis[positions]
        used = np.flatnonzero(basis.any(axis=0))
        # Column-major, which is what the products over rows read fastest.
        bound = Predictor(predictor.offset, self.levels + used, (basis[:, used].T @ matrix.T).T)
        if predictor.level is None or not self.levels:
            return bound
        codes = np.maximum(np.cumsum(self._has_rows) - 1, 0)[predictor.level - self.block.start]
        return replace(bound, level=codes, level_weight=predictor.level_weight)

    def contrasts(self, coefficients: Array) -> Array:
        """Linear functions of the layout's vector, as linear functions of standard coordinates."""
        dense = coefficients[..., self.dense] + coefficients[..., self.block.start : self.block.stop] @ self._shift
        return np.concatenate([coefficients[..., self.present], dense @ self.basis], axis=-1)

    def free(self, points: Array) -> Array:
        """Standard points as the layout's vectors."""
        free = np.zeros((*points.shape[:-1], self.total))
        free[..., self.dense] = dense = points[..., self.levels :] @ self.basis.T
        free[..., self.block.start : self.block.stop] = dense @ self._shift.T
        free[..., self.present] += points[..., : self.levels]
        return free

    def standard(self, free: Array) -> Array:
        """The layout's vectors as standard points."""
        dense = free[..., self.dense]
        levels = free[..., self.present] - dense @ self._shift[self._has_rows].T
        if self._intercept >= 0:
            dense[..., self._intercept] += dense @ self._means
        return np.concatenate([levels, dense @ self._whitening.factor.T], axis=-1)

    def drift(self, predictor: Predictor) -> Array:
        """How far each row of a predictor moves along each aliased direction."""
        null = self.null[predictor.columns]
        moved, size = predictor.matrix @ null, np.abs(predictor.matrix) @ np.abs(null)
        if predictor.level is not None:
            through_level = self.null[predictor.level] * predictor.level_weight[:, None]
            moved, size = moved + through_level, size + np.abs(through_level)
        return np.where(np.abs(moved) > 1e-10 * size, moved, 0.0)

    def determines(self, predictor: Predictor) -> Array:
        """Whether the rows that built these coordinates determine each row of a predictor."""
        unseen = np.zeros(1, dtype=bool)
        if self.null.size:
            unseen = self.drift(predictor).any(axis=1)
        if self.absent.size:
            unseen = unseen | predictor.matrix[:, np.isin(predictor.columns, self.absent)].any(axis=1)
            if predictor.level is not None:
                unseen = unseen | (~self._has_rows[predictor.level - self.block.start] & (predictor.level_weight != 0))
        return ~unseen

    def determined(self) -> Array:
        """Whether the rows determine each entry of the layout's vector."""
        determined = ~self.null.any(axis=1)
        determined[self.absent] = False
        return determined


def _mean_squares(matrix: Array, share: Array) -> Array:
    return matrix[0] ** 2 if len(matrix) == 1 else np.einsum("i,ij,ij->j", share, matrix, matrix)
