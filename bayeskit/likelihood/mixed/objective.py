"""A mixed model's likelihood as an objective: an engine, seen through a chart."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeskit.likelihood import nodes
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.mixed.charts import FLOOR, Chart
from bayeskit.likelihood.mixed.engines import Engine
from bayeskit.likelihood.mixed.inputs import Inputs
from bayeskit.likelihood.mixed.linear import Linear
from bayeskit.likelihood.mixed.restricted import Restricted
from bayeskit.likelihood.mixed.rivals import climbed_elsewhere, varied
from bayeskit.likelihood.mixed.setting import Setting
from bayeskit.likelihood.mixed.structure import has_effects
from bayeskit.likelihood.objective import Objective, RowObjective, linked_predictors, linked_restraint
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.newton import Frame, Level, Local, Smooth


class MixedObjective(Objective):
    """`find_starts` gives its starts, and `best_singular` the highest value with each effect's covariance singular."""

    has_mirrors, has_rivals, unimodal, levels = True, True, False, 0
    advice = (
        "An SD may be running off to infinity, as when the effects and a column together predict every outcome. "
        "Simplify the model, or use sample(), whose priors keep it finite."
    )

    def __init__(
        self,
        setting: Setting,
        engine: Engine,
        coordinates: Coordinates,
        kept: frozenset[int],
        find_starts: Callable[["MixedObjective"], Array],
        best_singular: Callable[[], list[float]] | None = None,
    ) -> None:
        self.setting, self.engine, self.coordinates, self.kept = setting, engine, coordinates, kept
        self._find_starts, self.terms, self.size = find_starts, setting.typical_terms, coordinates.size
        self.chart, self._plain = Chart(setting.spreads, engine.whitener, kept), setting.plain
        self._inputs, self._best_singular = (
            Inputs(self, engine, self.chart),
            best_singular or (lambda: [np.inf] * len(setting.spreads)),
        )
        self.constant = engine.constant + (self._plain.constant if self._plain else 0.0)
        self.enough_gain = engine.enough_gain
        self.has_walls = bool(self._plain and self._plain.has_walls)
        # Normal rows cannot be separated, and add no mode of their own.
        is_normal = isinstance(engine, Linear | Restricted) and self._plain is None
        self._typical = None if is_normal else setting.typical
        trees = [*self.chart.trees, *(nodes.call("exp", tree) for tree in engine.extra)]
        self.linked = [self.bind(part) for part in dict.fromkeys(p for tree in trees for p in linked_predictors(tree))]
        self.has_few_rows = bool(self._typical and self._typical.has_few_rows)
        if self._typical:
            self.linked += self._typical.linked
            self.dispersions = self._typical.dispersions
        self.logarithmic = np.zeros(self.size, dtype=bool)
        for predictor in self.linked:
            self.logarithmic[predictor.columns] = True
        self._last: tuple[Array, Local] | None = None

    def slopes(self, points: Array) -> tuple[Array, Array]:
        (inputs, pulled_back), count = self._inputs.at(points), self._inputs.count
        values, gradients = self.engine.slopes(inputs[:, :count], inputs[:, count:], self.chart.basis)
        gradients = pulled_back(gradients)
        if self._plain:
            own = self._plain.slopes(points)
            values, gradients = values + own[0], gradients + own[1]
        return values, gradients

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        # A start has often just been climbed to, and the next search begins by asking for it again.
        if self._last is None or not np.array_equal(point, self._last[0]):
            count, basis = self._inputs.count, self.chart.basis
            self._last = (
                point.copy(),
                self._inputs.through(lambda x: self.engine.local(x[:count], x[count:], basis), point),
            )
        return self._last[1].plus(self._plain.local(point, barrier)) if self._plain else self._last[1]

    def split(self, points: Array) -> tuple[Array, Array]:
        """The engine's inputs and its factors, each with a first axis for the points."""
        values, count = self._inputs.at(points)[0], self._inputs.count
        return values[:, :count], np.tensordot(values[:, count:], self.chart.basis, 1)

    def placed(self, free: Array, factor: Array, floor: float = FLOOR) -> Array:
        """The point with this factor, and with the layout's other entries as in `free`."""
        free = free.copy()
        for part in self.chart.parts:
            part.place(factor, free, floor * float(self.engine.resolution[part.spread.columns.start]))
        return self.standard(free)

    @cached_property
    def _starts(self) -> Array:
        return self._find_starts(self)

    def starts(self) -> Array:
        return self._starts

    def reach(self, point: Array) -> Array:
        reach, free = super().reach(point), self.free(point)
        for part in self.chart.parts:
            columns = np.flatnonzero(self.coordinates.basis[part.folded].any(axis=0))
            reach[columns] = 3 * (
                np.linalg.norm(free[part.folded]) + np.sqrt(self.engine.resolution[part.spread.columns.start])
            )
        return reach

    def is_mirror(self, frame: Frame, point: Array) -> bool:
        own = self.engine.columns
        return bool((np.abs(point - frame.point)[own] < 0.3 * np.linalg.norm(frame.solver.root[own], axis=1)).all())

    @cached_property
    def rough(self) -> "MixedObjective":
        engine = self.engine.rough()
        return (
            self
            if engine is self.engine
            else MixedObjective(self.setting, engine, self.coordinates, self.kept, self._find_starts)
        )

    def rivals(self, point: Array, value: float, level: Level) -> Array:
        """Other modes lie at or near a singular covariance, so there are none above the best such fit."""
        parts = [part for part, best in zip(self.chart.parts, self._best_singular(), strict=True) if value < best + 0.5]
        return climbed_elsewhere(self, point, varied(self, point, parts), level, 0.0)

    def escaping(self, point: Array | None) -> list[Array]:
        return self._typical.escaping(point) if self._typical else []

    def on_rows(self, rows: list[Array]) -> Objective:
        terms = [term.take(kept) for term, kept in zip(self.setting.terms, rows, strict=True) if kept.any()]
        if not any(map(has_effects, terms)):
            return RowObjective(terms, self.setting.structure.layout, range(0))
        setting = replace(self.setting, terms=terms, whole=self.setting)
        starts = self.free(self.starts())
        return MixedObjective(
            setting, setting.engine, setting.coordinates, self.kept, lambda face: face.standard(starts)
        )

    def restraint(self, centre: Array, unit: Array) -> Smooth:
        return linked_restraint(self, self.linked, centre, unit)

    def sharpness(self, point: Array, is_relative: bool = False) -> float:
        if not isinstance(self.engine, Linear):
            return (
                self._typical.sharpness(point, is_relative)
                if self._typical and self._is_still_rising(point)
                else -np.inf
            )
        shrinkage = np.log(self.engine.unit) - self.split(point[None])[0][0, -1]
        return float(shrinkage) if shrinkage > 10 and self._is_still_rising(point) else -np.inf

    def _is_still_rising(self, point: Array) -> bool:
        return bool(np.abs(self.local(point).gradient[self.logarithmic]).max(initial=0.0) > 0.4)
