"""The sums of many replicates that have a form of their own: normal rows, risk sets and a target's height."""

from collections.abc import Callable

import numpy as np

from bayeskit.likelihood.nodes import Predictor, linear_form
from bayeskit.likelihood.quantities import Height
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.stacked import Stacked, dense
from bayeskit.likelihood.sufficiency import is_scalar, normal_linear_mean
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.many_maxima import Locals


class Squares:
    """A normal term with a linear mean and one SD, which passes over the rows only once."""

    def __init__(self, term: Term, size: int) -> None:
        self._term, self._size, mean = term, size, term.arguments["mu"]
        self._design = np.broadcast_to(dense(mean, size), (len(term.y), size))
        self._products = (self._design[:, :, None] * self._design[:, None]).reshape(len(term.y), -1)
        # Residuals from a typical fit keep their digits when they are squared.
        self._centre = np.linalg.lstsq(self._design, term.y - mean.offset)[0]
        self._fitted, sigma = self._design @ self._centre + mean.offset, term.arguments["sigma"]
        self._log_sigma = (
            Predictor.scalar(0, 0.0, np.log(sigma[0])) if isinstance(sigma, np.ndarray) else sigma.arguments[0]
        )

    @staticmethod
    def suits(term: Term) -> bool:
        if normal_linear_mean(term) is None or not is_scalar(sigma := term.arguments["sigma"]):
            return False
        return isinstance(sigma, np.ndarray) or (linear_form(sigma) or "?")[0] == "exp"

    def fed(self, changed: dict[int, Array], weights: Array | None = None) -> Callable[[Array, Array], Locals]:
        term, size, (axis,) = self._term, self._size, dense(self._log_sigma, self._size)
        residuals = np.atleast_2d(changed.get(id(term.y), term.y) - self._fitted)
        weights = np.atleast_2d(term.weights if weights is None else weights)
        weighted = weights * residuals
        sums = (
            weights.sum(axis=1),
            (weights @ self._products).reshape(-1, size, size),
            weighted @ self._design,
            np.vecdot(weighted, residuals),
        )

        def locals(points: Array, which: Array) -> Locals:
            count, gram, cross, total = (each if len(each) == 1 else each[which] for each in sums)
            moves, logs = points - self._centre, points @ axis + self._log_sigma.offset
            precision, left = np.exp(-2 * logs), cross - np.matvec(gram, moves)
            squares, slopes = precision * (total - np.vecdot(cross + left, moves)), precision[:, None] * left
            shared = slopes[:, :, None] * axis + squares[:, None, None] / 2 * np.outer(axis, axis)
            informations = precision[:, None, None] * gram + 2 * (shared + shared.mT)
            return -squares / 2 - count * logs, slopes + np.outer(squares - count, axis), informations

        return locals


class Hazards:
    """Cox's partial likelihood for times without ties, strata or delayed entry."""

    def __init__(self, design: Array, offset: Array, times: Array, seen: Array) -> None:
        order = np.lexsort((seen, -times))
        self._design, self._offset, self._seen = design[order], offset[order], np.take_along_axis(seen, order, 1)
        ordered = np.take_along_axis(times, order, 1)
        self.has_ties = ((np.diff(ordered) == 0) & self._seen[:, :-1]).any(axis=1)

    def __call__(self, points: Array, which: Array) -> Locals:
        design, seen = self._design[which], self._seen[which]
        logs = np.matvec(design, points) + self._offset[which]
        logs -= logs.max(axis=1, keepdims=True)
        risks = np.exp(logs)
        totals = risks.cumsum(axis=1)
        means = (risks[..., None] * design).cumsum(axis=1) * (seen / totals)[..., None]
        expected = risks * (seen / totals)[:, ::-1].cumsum(axis=1)[:, ::-1]
        values = np.sum(seen * (logs - np.log(totals)), axis=1) + np.where(self.has_ties[which], np.nan, 0.0)
        return values, np.vecmat(seen - expected, design), (design.mT * expected[:, None]) @ design - means.mT @ means


class Heights(Height):
    """A height with its derivatives at many points."""

    def locals(self, points: Array) -> Locals:
        parts = [self._part_at(points, offset, part) for offset, part in self._parts]
        if self._kernel is None:
            return parts[0]
        value, *derivatives = (np.broadcast_to(each, len(points)) for each in self._outer([p[0] for p in parts], 2))
        slopes = list(zip(derivatives, parts, strict=False))
        informations = sum(slope[:, None, None] * part[2] for slope, part in slopes)
        for (first, second), bend in zip(self._kernel.pairs, derivatives[len(parts) :], strict=True):
            product = bend[:, None, None] * parts[first][1][:, :, None] * parts[second][1][:, None]
            informations = informations - (product if first == second else product + product.mT)
        return value, np.sum([slope[:, None] * part[1] for slope, part in slopes], axis=0), np.asarray(informations)

    def _part_at(self, points: Array, offset: float, part: Array | RowSum) -> Locals:
        if isinstance(part, RowSum):
            values, gradients, informations = Stacked(part, self._size).locals(points, {}, None)
            return values + offset, gradients, informations
        return points @ part + offset, np.broadcast_to(part, points.shape), np.zeros((1, self._size, self._size))
