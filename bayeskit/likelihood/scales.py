"""Recognising a target as a monotone function of one linear contrast or of one ratio, however it was written."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayeskit.declaration.ranges import REAL, Range
from bayeskit.likelihood import nodes
from bayeskit.likelihood.kernels import kernel_of
from bayeskit.likelihood.nodes import Call, Node, Predictor
from bayeskit.numerics.arrays import Array, rounded

_MAGNITUDES = np.logspace(-12, 18, 1801)
HEIGHTS = np.concatenate([-_MAGNITUDES[::-1], [0.0], _MAGNITUDES])


@dataclass(frozen=True, eq=False)
class Tabulated:
    """An increasing function on the whole line. The table only brackets values for the inverse."""

    function: Node
    heights: Array
    values: Array
    lower: float
    upper: float

    def constrain(self, heights: Array) -> Array:
        with np.errstate(all="ignore"):
            values = nodes.value(self.function, np.asarray(heights, dtype=float)[..., None])[..., 0]
        return np.where(heights < self.heights[0], self.lower, np.where(heights > self.heights[-1], self.upper, values))

    def unconstrain(self, values: Array) -> Array:
        index = np.clip(np.searchsorted(self.values, values), 1, len(self.values) - 1)
        low, high = self.heights[index - 1], self.heights[index]
        for _ in range(52):
            middle = (low + high) / 2
            below = self.constrain(middle) < values
            low, high = np.where(below, middle, low), np.where(below, high, middle)
        inside = (self.lower < values) & (values < self.upper)
        return np.select([inside, values == self.lower, values == self.upper], [high, -np.inf, np.inf], np.nan)

    def slope(self, heights: Array) -> Array:
        step = 1e-6 * np.maximum(np.abs(heights), 1e-3)
        return (self.constrain(heights + step) - self.constrain(heights - step)) / (2 * step)


def monotone_in_one_contrast(node: Node, total: int) -> tuple[Predictor, Tabulated] | None:
    parts = [leaf for leaf in nodes.leaves(node) if not isinstance(leaf, np.ndarray)]
    if not all(isinstance(part, Predictor) for part in parts):
        return None
    matrix = np.array([part.coefficients(total) for part in parts])
    columns = np.flatnonzero(matrix.any(axis=0))
    matrix, offsets = matrix[:, columns], np.array([part.offset[0] for part in parts])
    if not len(columns):
        return None
    direction = matrix[0] if len(parts) == 1 else _steady_gradient(node, matrix, offsets)
    if direction is None:
        return None
    origin = float(offsets[0]) if len(parts) == 1 else 0.0
    for sign in (1.0, -1.0):
        # Along the line on which the contrast equals the height, each part is linear in the height.
        rates = matrix @ direction / (direction @ direction)
        lines = {
            id(part): Predictor.scalar(0, sign * rate, offset - rate * origin)
            for part, rate, offset in zip(parts, rates, offsets, strict=True)
        }
        scale = _tabulate(nodes.leaf_mapper(lambda leaf, lines=lines: lines.get(id(leaf), leaf))(node))  # type: ignore[misc]
        if scale is not None:
            return Predictor.scalar(columns, sign * direction, sign * origin), scale
    return None


def monotone_in_a_ratio(node: Node) -> tuple[Call, Tabulated | Range] | None:
    """The ratio that a target is a monotone function of, if its denominator may be of either sign."""
    for inner in nested(node):
        if (
            getattr(inner, "function", None) == "divide"
            and (below := nodes.bounds(inner.arguments[1])).lower < 0 < below.upper
        ):
            found, (above, under) = monotone_in(node, inner), inner.arguments
            return found and (
                nodes.call("divide", above if found[0] > 0 else nodes.call("negative", above), under),
                found[1],
            )
    return None


def nested(node: Node) -> Iterator[Node]:
    """The tree, and each subtree that it is a function of alone."""
    while node is not None:
        yield node
        varying = [argument for argument in getattr(node, "arguments", ()) if not isinstance(argument, np.ndarray)]
        node = varying[0] if len(varying) == 1 else None


def monotone_in(node: Node, inner: Node) -> tuple[float, Tabulated | Range] | None:
    """A sign, and the increasing function that turns that sign times a nested subtree into the tree."""
    if inner is node:
        return 1.0, REAL

    def around(current: Node, line: Predictor) -> Node:
        if current is inner or not isinstance(current, Call):
            return line if current is inner else current
        return Call(current.function, tuple(around(argument, line) for argument in current.arguments))

    for sign in (1.0, -1.0):
        if (scale := _tabulate(around(node, Predictor.scalar(0, sign)))) is not None:
            return sign, scale
    return None


def _steady_gradient(node: Node, matrix: Array, offsets: Array) -> Array | None:
    """The gradient's direction, if it is the same at several unrelated points."""
    kernel, _, data = kernel_of(node)
    norms = np.abs(matrix).max(axis=0)
    wanted = np.random.default_rng(0).uniform(0.2, 1.2, (4, len(matrix))) - offsets
    points = np.linalg.lstsq(matrix / norms, wanted.T)[0]
    slopes = kernel.function(1)(*((matrix / norms) @ points + offsets[:, None]), *data)[1:]
    gradients = np.array(np.broadcast_arrays(*slopes, np.zeros(4))[:-1]).T @ (matrix / norms)
    gradients /= gradients[:, [np.abs(gradients[0]).argmax()]]
    if not (np.abs(gradients - gradients[0]) < 1e-10).all():
        return None
    return gradients[0].round(13) * norms


def _tabulate(function: Node) -> Tabulated | None:
    values = nodes.value(function, HEIGHTS[:, None])[:, 0]
    defined = np.flatnonzero(~np.isnan(values))
    if len(defined) < 2 or len(defined) != defined[-1] - defined[0] + 1:
        return None
    heights, values = HEIGHTS[defined], values[defined]
    typical = np.abs(values[np.isfinite(values) & (np.abs(np.abs(heights) - 1) < 0.5)]).max(initial=0.0)
    slack = 1e-12 * (typical + np.where(np.isfinite(values[1:]), np.abs(values[1:]), 0.0))
    if not typical or not values[0] < values[-1] or (values[1:] < values[:-1] - slack).any():
        return None
    ends = []
    for last, before, sign in ((0, 1, -1), (-1, -2, 1)):
        if abs(values[last] - values[before]) <= 1e-13 * typical:
            ends.append(rounded(values[last], 1e-13 * typical))
        elif np.isinf(values[before]) or heights[last] == HEIGHTS[last]:
            ends.append(sign * np.inf)
        else:
            return None  # The function stops short, as the logarithm of a real parameter does at zero.
    return Tabulated(function, heights, np.maximum.accumulate(values), *ends)
