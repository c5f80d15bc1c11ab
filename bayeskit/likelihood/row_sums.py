"""A sum of one kernel over rows, with its gradient and Hessian assembled in BLAS."""

from collections.abc import Iterator

import numpy as np

from bayeskit.errors import ModelError
from bayeskit.likelihood.kernels import kernel_of
from bayeskit.likelihood.nodes import Node, Predictor
from bayeskit.numerics.arrays import Array, at_rows, group_sums, spans
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local

# Rows are taken in pieces of about this many numbers, so that temporaries stay in the cache.
PIECE = 32_768

type Piece = tuple[list[Predictor], list[Array], Array]


class RowSum:
    """`sum(weights * node)`, less its `constant`, at points whose first `levels` coordinates are levels."""

    def __init__(self, node: Node, weights: Array, levels: int = 0) -> None:
        self.kernel, self.predictors, self.data = kernel_of(node)
        if not all(isinstance(leaf, Predictor) for leaf in self.predictors):
            raise ModelError(
                "bk.mean or bk.sum of a nonlinear expression in parameters can be a target, "
                "but it cannot stand inside an observation or inside another mean or sum."
            )
        self.weights, self.levels = weights, levels
        self._unweighted = bool((weights == 1).all())

    @property
    def constant(self) -> float:
        return float(np.sum(self.kernel.function(None)(*self.data)[0] * self.weights))

    def per_row(self, points: Array) -> Array:
        """Each row's whole, unweighted value."""
        arguments = [predictor.at(points) for predictor in self.predictors]
        values = self.kernel.function(0)(*arguments, *self.data)[0] + self.kernel.function(None)(*self.data)[0]
        return np.broadcast_to(values, (*points.shape[:-1], len(self.weights)))

    def row_slopes(self, point: Array) -> list[tuple[Predictor, Array]]:
        """Each predictor, with each row's unweighted derivative in it."""
        _, *slopes = self.kernel.function(1)(*(predictor.at(point) for predictor in self.predictors), *self.data)
        rows = [np.nan_to_num(np.broadcast_to(slope, len(self.weights))) for slope in slopes]
        return list(zip(self.predictors, rows, strict=True))

    def values(self, points: Array) -> Array:
        return sum((outputs[0].sum(axis=-1) for _, outputs in self._outputs(points, 0)), np.zeros(points.shape[:-1]))

    def add_slopes(self, points: Array, values: Array, gradients: Array) -> None:
        """Add the value and the gradient at each of several points."""
        for predictors, outputs in self._outputs(points, 1):
            values += outputs[0].sum(axis=-1)
            for predictor, slope in zip(predictors, outputs[1:], strict=True):
                self._add_gradient(predictor, slope, gradients)

    def local(self, point: Array) -> Local:
        local = Local(0.0, np.zeros(len(point)), Arrow.zeros(self.levels, len(point) - self.levels))
        for predictors, outputs in self._outputs(point, 2):
            local.value += float(outputs[0].sum())
            for predictor, slope in zip(predictors, outputs[1:], strict=False):
                self._add_gradient(predictor, slope, local.gradient)
            for (first, second), bend in zip(self.kernel.pairs, outputs[1 + len(predictors) :], strict=True):
                self._add_information(predictors[first], predictors[second], -bend, local.information)
        return local

    def _pieces(self, length: int) -> Iterator[Piece]:
        length = max(length, 1024, self.levels)
        if len(self.weights) <= length:
            yield self.predictors, self.data, self.weights
            return
        for rows in spans(len(self.weights), length):
            data = [at_rows(values, rows) for values in self.data]
            yield [predictor.take(rows) for predictor in self.predictors], data, self.weights[rows]

    def _outputs(self, points: Array, order: int) -> Iterator[tuple[list[Predictor], list[Array]]]:
        """The kernel's outputs, weighted, piece by piece."""
        function, batch = self.kernel.function(order), points.shape[:-1]
        for predictors, data, weights in self._pieces(PIECE // max(4, *batch, 1)):
            outputs = function(*[predictor.at(points) for predictor in predictors], *data)
            shape = (*batch, len(weights))
            for index, output in enumerate(outputs):
                if getattr(output, "shape", None) != shape:
                    output = np.broadcast_to(output, shape) * weights
                elif not self._unweighted:
                    output = output * weights
                outputs[index] = output
            if order and np.isnan(sum(output.sum() for output in outputs[1:])):
                # 0 × ∞ arises where a row does not depend on a predictor, as with a dose of zero to a power.
                outputs[1:] = [np.where(np.isnan(output), 0.0, output) for output in outputs[1:]]
            yield predictors, outputs

    def _add_gradient(self, predictor: Predictor, slope: Array, gradient: Array) -> None:
        totals = slope.sum(axis=-1, keepdims=True) if len(predictor.matrix) == 1 else slope
        gradient[..., predictor.columns] += totals @ predictor.matrix
        if predictor.level is not None:
            codes = np.broadcast_to(predictor.level, slope.shape[-1])
            gradient[..., : self.levels] += group_sums(codes, (slope * predictor.level_weight).T, self.levels).T

    def _add_information(self, first: Predictor, second: Predictor, weight: Array, information: Arrow) -> None:
        left, right = first.matrix, second.matrix
        if len(left) == 1:
            block = left.T * (weight.sum() * right if len(right) == 1 else weight @ right)
        else:
            block = (weight @ left)[:, None] * right if len(right) == 1 else (left.T * weight) @ right
        rows, columns = first.columns[:, None] - self.levels, second.columns - self.levels
        information.dense[rows, columns] += block
        if first is not second:
            information.dense[columns, rows] += block
        for one, other in [(first, second)] if first is second else [(first, second), (second, first)]:
            if one.level is not None:
                codes, scaled = np.broadcast_to(one.level, len(weight)), weight * one.level_weight
                cross = group_sums(codes, scaled[:, None] * other.matrix, self.levels)
                information.cross[:, other.columns - self.levels] += cross
                if other.level is not None:
                    information.diagonal += group_sums(codes, scaled * other.level_weight, self.levels)
