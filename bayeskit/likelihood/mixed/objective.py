"""A mixed model's likelihood as an objective: an engine, seen through a chart."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from bayeskit.likelihood import nodes
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.mixed.charts import Chart, Part
from bayeskit.likelihood.mixed.engines import Engine
from bayeskit.likelihood.mixed.linear import Linear
from bayeskit.likelihood.mixed.restricted import Restricted
from bayeskit.likelihood.mixed.setting import Setting
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.objective import Objective, RowObjective, linked_predictors, linked_restraint
from bayeskit.likelihood.quantities import Height
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Frame, Level, Local, Smooth, maximise

# In resolutions: how far from a boundary a search begins.
FLOOR = 0.3
# From this many groups for each of its components, an effect is not expected to add a mode.
MANY_GROUPS = 50
# Below this many, a wide covariance of rank one, at some angle, may fit a group or two exactly.
VERY_FEW_GROUPS, ANGLES = 7, np.pi * (np.arange(6) + 0.5) / 6
# The gain at which a search for another mode stops.
ROUGH_GAIN = 1e-4


class Inputs:
    """An engine's inputs, and then its factor's entries, as functions of an objective's points."""

    def __init__(self, objective: "MixedObjective") -> None:
        engine, chart, total = objective.engine, objective.chart, objective.coordinates.total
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


class MixedObjective(Objective):
    """`find_starts` gives its starts, and `best_singular` the highest value with each effect's covariance singular."""

    has_mirrors, unimodal, levels = True, False, 0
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
        self._inputs, self._best_singular = Inputs(self), best_singular or (lambda: [np.inf] * len(setting.spreads))
        self.constant = engine.constant + (self._plain.constant if self._plain else 0.0)
        self.enough_gain = engine.enough_gain
        self.has_walls = bool(self._plain and self._plain.has_walls)
        # Normal rows cannot be separated, and add no mode of their own.
        is_normal = isinstance(engine, Linear | Restricted) and self._plain is None
        self._typical = None if is_normal else setting.typical
        trees = [*self.chart.trees, *(nodes.call("exp", tree) for tree in engine.extra)]
        self.linked = [self.bind(part) for part in dict.fromkeys(p for tree in trees for p in linked_predictors(tree))]
        self.has_few_rows = False
        if self._typical:
            self.linked += self._typical.linked
            self.dispersions, self.has_few_rows = self._typical.dispersions, self._typical.has_few_rows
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
        starts = self.varied(point, parts)
        return self.climbed_elsewhere(point, starts, level, 0.0)

    def climbed_elsewhere(self, point: Array, starts: Array, level: Level | None, drop: float) -> Array:
        """Where rough climbs from the starts end, unless that is back at this maximum or `drop` below it."""
        found = []
        value = self.rough.values(point[None])[0] if len(starts) else np.nan
        for start in starts:
            start = level.project(start) if level else start
            ascent = (
                None
                if start is None
                else maximise(
                    self.rough.local, start, self.logarithmic, level, steps=25, has_mirrors=True, enough=ROUGH_GAIN
                )
            )
            if ascent is not None:
                lead = ascent.frame.local.value + ascent.frame.gain - value
                is_another = lead < -10 * ROUGH_GAIN or not self.is_mirror(ascent.frame, point)
                if lead > ROUGH_GAIN / 10 or (drop and lead > -drop and is_another):
                    found.append(ascent.frame.point)
        return np.reshape(found, (len(found), self.size))

    def varied(self, point: Array, parts: list[Part]) -> Array:
        """The point with each of these covariances lifted clear of being singular and, if its groups are few, also
        nearly nothing, much wider, or with one component nearly gone."""
        if not parts:
            return np.zeros((0, self.size))
        free, factor, found = self.free(point), self.split(point[None])[1][0], []
        for part in (part for part in parts if part.folded):
            own, resolution = part.spread.columns, self.engine.resolution[part.spread.columns.start]
            least, block = FLOOR * resolution * np.eye(part.spread.width), np.nan_to_num(factor[own, own])
            size, changed = (
                np.linalg.norm(block) + resolution,
                [np.linalg.cholesky(block @ block.T * (1 + 1e-9 * np.eye(len(block))) + least**2)],
            )
            count = len(part.spread.effect.groups.levels)
            if count < MANY_GROUPS * part.spread.width and not self.engine.is_costly:
                changed = [least, 3 * size * np.eye(len(block))]
                for row in self.engine.whitener[own, own] if part.spread.width > 1 else ():
                    changed.append(size * (np.eye(len(row)) - np.outer(row, row) / (row @ row)) + least)
                for angle in ANGLES if part.spread.width == 2 and count < VERY_FEW_GROUPS else ():
                    changed.append(least + 4 * size * np.outer([np.cos(angle), np.sin(angle)], [1, 0]))
            elif np.linalg.svd(block, compute_uv=False).min() > least[0, 0]:
                continue
            for each in changed:
                moved = factor.copy()
                moved[own, own] = each
                found.append(self.placed(free, moved))
        return np.reshape(found, (len(found), self.size))

    def escaping(self, point: Array | None) -> list[Array]:
        return self._typical.escaping(point) if self._typical else []

    def on_rows(self, rows: list[Array]) -> Objective:
        terms = [term.take(kept) for term, kept in zip(self.setting.terms, rows, strict=True) if kept.any()]
        if not any(map(self.setting.structure.has_effects, terms)):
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
