"""The chain rule from an objective's points to its engine's inputs."""

from collections.abc import Callable

import numpy as np

from bayeskit.likelihood.mixed.charts import Chart
from bayeskit.likelihood.mixed.engines import Engine
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.objective import Objective
from bayeskit.likelihood.quantities import Height
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local, Smooth


class Inputs:
    """An engine's inputs, and then its factor's entries, as functions of an objective's points."""

    def __init__(self, objective: Objective, engine: Engine, chart: Chart) -> None:
        total = objective.coordinates.total
        trees, self.count = [*engine.extra, *chart.trees], len(engine.columns) + len(engine.extra)
        mix = np.eye(len(engine.columns) + len(trees))
        mix[self.count :, self.count :] = chart.mix
        offsets, slopes = np.zeros(len(mix)), np.zeros((len(mix), objective.size))
        slopes[np.arange(len(engine.columns)), engine.columns] = 1.0
        self._curved: list[tuple[Array, Height]] = []
        for index, tree in enumerate(trees, len(engine.columns)):
            if isinstance(tree, Predictor):
                offsets[index], slopes[index] = tree.offset[0], objective.contrasts(tree.coefficients(total))
            elif isinstance(tree, np.ndarray):
                offsets[index] = tree[0]
            else:
                self._curved.append((mix[:, index], Height(tree, objective)))
        self._offsets, self._slopes = mix @ offsets, mix @ slopes

    def at(self, points: Array) -> tuple[Array, Callable[[Array], Array]]:
        """Their values, and what turns gradients in them into gradients in the points."""
        values, curved = self._offsets + points @ self._slopes.T, []
        for weights, height in self._curved:
            own, slopes = height.slopes(points)
            values += np.outer(own, weights)
            curved.append((weights, slopes))
        return values, lambda gradients: sum(
            ((gradients @ weights)[:, None] * slopes for weights, slopes in curved), gradients @ self._slopes
        )

    def through(self, function: Smooth, point: Array) -> Local:
        """A function of them, as one of the point."""
        curved = [(weights, height.local(point)) for weights, height in self._curved]
        inner = function(sum((weights * own.value for weights, own in curved), self._offsets + self._slopes @ point))
        slopes = sum((np.outer(weights, own.gradient) for weights, own in curved), self._slopes)
        information = slopes.T @ inner.information.dense @ slopes
        for weights, own in curved:
            information += (inner.gradient @ weights) * own.information.dense
        return Local(inner.value, inner.gradient @ slopes, Arrow.of(information))
