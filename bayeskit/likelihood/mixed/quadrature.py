"""Each group's integral over its effects by a rule of nodes, with its derivatives."""

import numpy as np
from scipy import sparse

from bayeskit.likelihood.mixed.modes import Mode
from bayeskit.likelihood.mixed.rules import Rule
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.stacks import plus_identity, product, transposed


class Quadrature:
    """For one grouping factor. `values` holds each group's log integral, for each of the mode's batch."""

    def __init__(self, mode: Mode, rule: Rule, order: int) -> None:
        self.mode, self.rule, rows = mode, rule, mode.rows
        self._sums, self._effects = rows.pattern.levels[0], rule.effects
        logs, self._jets, self._at_rows = mode.log_integrand(rule.effects, order)
        logs += rule.logs
        # A far node may overflow, where the integrand is nothing anyway.
        top = np.fmax.reduce(logs, axis=0)
        self._shares = np.exp(np.fmax(logs - top, -745.0))
        totals = self._shares.sum(axis=0)
        self._shares /= totals
        self.values = top + np.log(totals)
        if order and self._shares.min() < 1e-200:
            for piece, jet in zip(rows.pieces, self._jets, strict=True):
                matters = np.take(self._shares, self._sums.codes[piece.rows], -1) > 1e-200
                jet.update({key: np.where(matters, output, 0.0) for key, output in jet.items() if key})

    def _row_shares(self) -> list[Array]:
        return [np.take(self._shares, self._sums.codes[piece.rows], -1) for piece in self.mode.rows.pieces]

    def gradient(self) -> tuple[Array, Array]:
        """With the nodes held, which is all of it once the rule has converged."""
        by_row, by_loading = [], []
        for piece, jet, shares in zip(self.mode.rows.pieces, self._jets, self._row_shares(), strict=True):
            weighted = {k: jet[(k,)] * shares for k in range(len(piece.predictors))}
            by_row.append({k: own.sum(axis=0) for k, own in weighted.items()})
            effects = self._at_rows[..., piece.rows]
            by_loading.append({k: np.einsum("kbn,qkbn->qbn", weighted[k], effects) for k in piece.designs})
        return self.mode.gradient(by_row, by_loading)

    def movement(self, nodes: Array) -> tuple[Array, Array]:
        """For these standard nodes around the mode, the part of the gradient that comes from their following it."""
        mode, root = self.mode, self.mode.factorisation.root
        slopes = (self._sums(mode.scores(self._jets)) - self._effects) * self._shares
        moments = plus_identity(product(nodes, transposed(product(root, slopes))))
        lower = moments * (np.tri(len(root)) - np.eye(len(root)) / 2)[..., None, None]
        by_curvature = -product(transposed(root), product(lower + transposed(lower), root)) / 2
        return mode.movement({(0, 0): by_curvature}, [slopes.sum(axis=1, keepdims=True)], is_direct=False)

    def information(self, size: int) -> Array:
        """In one point's `size` inputs and factor: the mean information less the scores' variance (Louis, 1982)."""
        rows, width = self.mode.rows, self.mode.rows.width
        information = np.zeros((size + width**2,) * 2)
        scores = np.zeros((len(information), *self._shares[:, 0].shape))
        for piece, jet, shares, counts in zip(
            rows.pieces, self._jets, self._row_shares(), rows.row_counts, strict=True
        ):
            # Each predictor moves along a design: with the inputs as it is, and with the factor times an effect.
            moves: list[tuple[int, Array, Array, int | None]] = [
                (
                    k,
                    predictor.columns,
                    np.broadcast_to(predictor.matrix.T, (len(predictor.columns), len(piece.weights))),
                    None,
                )
                for k, predictor in enumerate(piece.predictors)
            ]
            moves += [
                (k, size + width * np.arange(width) + j, z, j) for k, z in piece.designs.items() for j in range(width)
            ]
            effects, weights = self._at_rows[:, :, 0][..., piece.rows], shares[:, 0] * counts
            for index, (k, columns, design, j) in enumerate(moves):
                sums = self._weighted_sums(self._sums.codes[piece.rows], design, jet[(k,)][:, 0])
                scores[columns] += sums if j is None else sums * self._effects[j, :, 0]
                own = weights if j is None else weights * effects[j]
                for later, (m, others, other, i) in enumerate(moves[index:]):
                    bends = np.einsum("kn,kn->n", own if i is None else own * effects[i], jet[k, m][:, 0])
                    block = (design * bends) @ other.T
                    information[np.ix_(columns, others)] -= block
                    information[np.ix_(others, columns)] -= block.T * bool(later)
        scores -= np.sum(scores * self._shares[:, 0], axis=1, keepdims=True)
        flat = (scores * np.sqrt(self._shares[:, 0] * rows.counts)).reshape(len(scores), -1)
        return information - flat @ flat.T

    def _weighted_sums(self, codes: Array, design: Array, values: Array) -> Array:
        """For each of the design's rows and each node, the sum within each group of their product."""
        count, (width, length) = self._sums.count, design.shape
        places = (codes[:, None] + count * np.arange(width)).ravel()
        matrix = sparse.csc_array((design.T.ravel(), places, width * np.arange(length + 1)), (width * count, length))
        return (matrix @ values.T).reshape(width, count, len(values)).swapaxes(1, 2)
