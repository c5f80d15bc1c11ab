"""A sum over rows, with its derivatives, at many points or on many data sets at once."""

from collections.abc import Callable

import numpy as np

from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.many_maxima import Locals


def dense(predictor: Predictor, size: int) -> Array:
    matrix = np.zeros((len(predictor.matrix), size))
    matrix[:, predictor.columns] = predictor.matrix
    return matrix


def _over_rows(values: Array, matrix: Array) -> Array:
    if len(matrix) == 1:
        return values.sum(axis=1, keepdims=True) @ matrix
    return values @ matrix if values.strides[0] else values[:1] @ matrix


class Stacked:
    """A row sum without levels, in which some of the data and the weights may differ by replicate."""

    def __init__(self, total: RowSum, size: int) -> None:
        self.total, self._size, self._function = total, size, total.kernel.function(2)
        self._matrices = matrices = [dense(predictor, size) for predictor in total.predictors]
        self._products = []
        for first, second in total.kernel.pairs:
            product = matrices[first][:, :, None] * matrices[second][:, None]
            self._products.append(-(product if first == second else product + product.mT).reshape(len(product), -1))

    def fed(self, changed: dict[int, Array], weights: Array | None = None) -> Callable[[Array, Array], Locals]:
        """With each replicate's weights, and its data by the id of what they stand in for."""

        def locals(points: Array, which: Array) -> Locals:
            def own(values: Array) -> Array:
                return values if len(values) == len(which) else values[which]

            data = {key: own(values) for key, values in changed.items()}
            return self.locals(points, data, None if weights is None else own(weights))

        return locals

    def locals(self, points: Array, changed: dict[int, Array], weights: Array | None) -> Locals:
        total, count = self.total, len(self._matrices)
        # Searches that begin at one point share all that does not depend on their data.
        distinct = points[:1] if (points == points[0]).all() else points
        pairs = zip(self._matrices, total.predictors, strict=True)
        predictors = (distinct @ m.T + p.offset if p.offset.any() else distinct @ m.T for m, p in pairs)
        outputs = self._function(*predictors, *(changed.get(id(each), each) for each in total.data))
        shape = len(points), len(total.weights)
        outputs = [each if np.shape(each) == shape else np.broadcast_to(each, shape) for each in outputs]
        if weights is not None or (total.weights != 1).any():
            outputs = [each * (total.weights if weights is None else weights) for each in outputs]
        gradients = sum(map(_over_rows, outputs[1 : 1 + count], self._matrices), np.zeros(points.shape))
        bends = sum(map(_over_rows, outputs[1 + count :], self._products), np.zeros((len(points), self._size**2)))
        return outputs[0].sum(axis=1), gradients, bends.reshape(-1, self._size, self._size)


def added(parts: list[Locals]) -> Locals:
    return parts[0] if len(parts) == 1 else tuple(map(sum, zip(*parts, strict=True)))  # type: ignore[return-value]
