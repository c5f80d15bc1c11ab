"""Sums over rows, with their derivatives, for many replicates at once."""

from dataclasses import dataclass, field

import numpy as np

from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.quantities import Height
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.many_maxima import Locals


def dense(predictor: Predictor, size: int) -> Array:
    matrix = np.zeros((len(predictor.matrix), size))
    matrix[:, predictor.columns] = predictor.matrix
    return matrix


def _over_rows(values: Array, matrix: Array) -> Array:
    return (values.sum(axis=1, keepdims=True) if len(matrix) == 1 else values) @ matrix


class Stacked:
    """A row sum without levels, in which some of the data and the weights may differ by replicate."""

    def __init__(self, total: RowSum, size: int) -> None:
        self.total, self._size, self._function = total, size, total.kernel.function(2)
        self._matrices = matrices = [dense(predictor, size) for predictor in total.predictors]
        self._products = []
        for first, second in total.kernel.pairs:
            product = matrices[first][:, :, None] * matrices[second][:, None]
            self._products.append(-(product if first == second else product + product.mT).reshape(len(product), -1))

    def locals(self, points: Array, changed: dict[int, Array], weights: Array | None) -> Locals:
        """`changed` holds data by the id of what they stand in for."""
        total, count = self.total, len(self._matrices)
        predictors = (points @ m.T + p.offset for m, p in zip(self._matrices, total.predictors, strict=True))
        outputs = self._function(*predictors, *(changed.get(id(each), each) for each in total.data))
        outputs = [np.broadcast_to(each, (len(points), len(total.weights))) for each in outputs]
        if weights is not None or (total.weights != 1).any():
            outputs = [each * (total.weights if weights is None else weights) for each in outputs]
        gradients = sum(map(_over_rows, outputs[1 : 1 + count], self._matrices), np.zeros(points.shape))
        bends = sum(map(_over_rows, outputs[1 + count :], self._products), np.zeros((len(points), self._size**2)))
        return outputs[0].sum(axis=1), gradients, bends.reshape(-1, self._size, self._size)


@dataclass(frozen=True)
class Fed:
    """A sum with the data and the weights of each replicate."""

    stacked: Stacked
    changed: dict[int, Array] = field(default_factory=dict)
    weights: Array | None = None

    def __call__(self, points: Array, which: Array) -> Locals:
        changed = {key: values[which] for key, values in self.changed.items()}
        return self.stacked.locals(points, changed, None if self.weights is None else self.weights[which])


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
