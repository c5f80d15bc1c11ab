"""A curve that no longer needs its model or its data: a spline with a known range and a measured error."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from bayeskit.declaration.ranges import Range
from bayeskit.errors import ConvergenceError, ModelError
from bayeskit.likelihood.lines import Line
from bayeskit.likelihood.shapes import Listed, Shape, Stepped
from bayeskit.numerics.arrays import Array
from bayeskit.results.curve_table import CurveTable
from bayeskit.results.interval import Interval

# How far down a saved curve reaches, in log-likelihood: ten standard errors, or less if it cannot be followed so far.
DEPTHS = (50.0, 20.0, 8.0, 4.0)
# Intervals that are saved as they were solved for.
USUAL_K = (8.0, 16.0, 32.0)
TOLERANCE = 1e-7
MOST_KNOTS = 500
# What stands for a likelihood of zero between two pieces.
FLOOR = -750.0


def _spline(axis: Array, logs: Array) -> Callable[[Array], Array]:
    from scipy.interpolate import make_interp_spline

    return make_interp_spline(axis, logs, k=5)


def tabulated(shape: Shape, kind: str, within: tuple[float, float] | None) -> CurveTable:
    if isinstance(shape, Interpolant) and within is None:
        return shape.table
    intervals = {k: shape.interval(np.log(k)) for k in USUAL_K}
    facts = (shape.name, kind, shape.method, shape.note, shape.is_true, shape.estimate, shape.standard_error, intervals)
    if shape.support is not None or len(shape.jumps):
        values, ends = shape.jumps if shape.support is None else shape.support, (shape.lower, shape.upper)
        return CurveTable(*facts, values, shape.log(values), ends, ends, is_stepped=shape.support is None)
    with np.errstate(all="ignore"):
        ends, window = _reach(shape, within)
        scale = Range(*ends)
        marks = scale.unconstrain(np.array([shape.estimate, *np.ravel(intervals[USUAL_K[0]].pieces)]))
        marks = marks[np.isfinite(marks)]
        centre = float(marks[0]) if len(marks) else 0.0
        unit = float(np.abs(marks[marks != centre] - centre).min(initial=np.inf))
        unit = unit if np.isfinite(unit) else 1.0 if not scale.is_real else abs(centre) or 1.0

        def logs_at(axis: Array) -> Array:
            logs = shape.log(np.clip(scale.constrain(centre + unit * np.sinh(axis)), *window))
            return np.where(np.isinf(logs), FLOOR, logs)

        limits = np.arcsinh((scale.unconstrain(np.array(window)) - centre) / unit)
        first, last = (limit if np.isfinite(limit) else _levelled(logs_at, np.sign(limit)) for limit in limits)
        axis, logs, error = _refined(logs_at, np.linspace(first, last, 25))
        values = np.clip(scale.constrain(centre + unit * np.sinh(axis)), *window)
    return CurveTable(*facts, values, logs, ends, window, axis, centre, unit, error)


def _reach(shape: Shape, within: tuple[float, float] | None) -> tuple[tuple[float, float], tuple[float, float]]:
    """The ends of the values that have any likelihood, and the part of that range which is saved."""
    if within is not None and not (np.shape(within) == (2,) and within[0] < within[1]):
        raise ModelError(f"within= must be a pair (lower, upper), not {within!r}.")
    outer: Interval | None = None
    for depth in DEPTHS:
        with suppress(ConvergenceError):
            outer = outer or _as_far_as_known(shape, depth)
    outer = outer or shape.interval(np.log(max(USUAL_K)))
    (low, high), wanted = outer.status, within or (np.inf, -np.inf)
    lower, upper = outer.lower if low != "crossed" else shape.lower, outer.upper if high != "crossed" else shape.upper
    # Only a curve that stays above zero at an end can be tabulated right up to it.
    first = min(outer.lower, wanted[0] if wanted[0] > lower else outer.lower)
    last = max(outer.upper, wanted[1] if wanted[1] < upper else outer.upper)
    return (lower, upper), (first, last)


def _as_far_as_known(shape: Shape, depth: float) -> Interval:
    edges = np.array([edge for edge in shape.window if shape.lower < edge < shape.upper])
    return shape.interval(min(depth, -0.999 * shape.log(edges).max()) if len(edges) else depth)


def _levelled(logs_at: Callable[[Array], Array], side: float) -> float:
    """How far along the axis a curve that runs to an end of its range has stopped changing."""
    previous = np.inf
    for distance in np.arange(2.0, 30.0):
        value = logs_at(np.array([side * distance]))[0]
        if abs(value - previous) < TOLERANCE:
            break
        previous = value
    return side * distance


def _refined(logs_at: Callable[[Array], Array], axis: Array) -> tuple[Array, Array, float]:
    """Knots are added wherever the spline misses a midpoint. The error is the last miss that was measured."""
    logs, misses = logs_at(axis), np.full(len(axis) - 1, np.inf)
    for _ in range(16):
        highest = np.maximum(logs[1:], logs[:-1])
        cells = np.flatnonzero((misses > TOLERANCE * (1 - highest)) & (highest != FLOOR))
        if not len(cells) or len(axis) + len(cells) > MOST_KNOTS:
            break
        middles = (axis[cells] + axis[cells + 1]) / 2
        found = logs_at(middles)
        misses[cells] = np.abs(found - _spline(axis, logs)(middles))
        axis, logs = np.insert(axis, cells + 1, middles), np.insert(logs, cells + 1, found)
        misses = np.insert(misses, cells, misses[cells])
    # A new knot moves the spline in the cells beside it too, so the error is measured afresh, off the knots.
    probes = axis[:-1] + 0.4 * np.diff(axis)
    found = logs_at(probes)
    errors = np.abs(found - _spline(axis, logs)(probes)) / np.maximum(-found, 1.0)
    return axis, logs, max(float(errors[found != FLOOR].max()), 1e-12)


class Interpolant(Line):
    def __init__(self, table: CurveTable) -> None:
        assert table.axis is not None
        self.table, self.window, self._curve = table, table.window, _spline(table.axis, table.logs)
        self._reach = table.axis[[0, -1]]
        heights = table.centre + table.unit * np.sinh(table.axis[1:-1])
        super().__init__(table.target, Range(*table.ends), heights.tolist(), table.unit / 2)

    def function(self, heights: Array) -> Array:
        return self._curve(np.clip(np.arcsinh((heights - self.table.centre) / self.table.unit), *self._reach))

    @property
    def _top(self) -> float:
        return 0.0

    @property
    def estimate(self) -> float:
        return self.table.estimate

    @property
    def standard_error(self) -> float:
        return self.table.se

    @property
    def is_true(self) -> bool:
        return self.table.is_true

    @property
    def note(self) -> str:
        return self.table.note

    @property
    def method(self) -> str:
        return (
            f"{self.table.method}; saved as a spline from {self.window[0]:.6g} to {self.window[1]:.6g}, with a "
            f"measured error of {self.table.error:.0e} in the log-likelihood (relative, below −1)"
        )

    def interval(self, drop: float) -> Interval:
        saved = (interval for k, interval in self.table.intervals.items() if np.log(k) == drop)
        return next(saved, None) or super().interval(drop)


def restored(table: CurveTable) -> Shape:
    if table.axis is None:
        points = Listed(table.target, table.values, table.logs, table.method, table.is_true)
        return Stepped(points, table.note) if table.is_stepped else points
    return Interpolant(table)
