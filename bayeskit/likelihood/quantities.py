"""A target as the profiler sees it: a `height` on the whole line, and a scale that turns it into the target."""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from bayeskit.declaration.ranges import Range
from bayeskit.errors import ModelError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.kernels import Kernel, kernel_of
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import Node, Predictor, Total, call
from bayeskit.likelihood.objective import LINK_RANGES, Objective
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.scales import Tabulated, monotone_in_a_ratio, monotone_in_one_contrast
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local

PLAIN_LINKS = ("identity", "exp", "expit")


@dataclass(frozen=True, eq=False)
class Quantity:
    """The target is `scale.constrain(height)`, which is increasing.

    Wherever the target is a monotone function of one linear contrast, `height` is that contrast.
    `is_logarithmic` says that the height is a logarithm or a logit, for which one is a long step.
    `is_ratio` says that it is a quotient whose denominator may change sign.
    """

    name: str
    height: Node
    scale: Range | Tabulated
    is_logarithmic: bool
    is_ratio: bool = False

    @property
    def contrast(self) -> Predictor | None:
        return self.height if isinstance(self.height, Predictor) else None

    def position(self, size: int) -> int | None:
        """The one entry of the layout that the target is a function of, if there is only one."""
        involved = np.flatnonzero(self.contrast.coefficients(size)) if self.contrast is not None else np.zeros(0)
        return int(involved[0]) if len(involved) == 1 else None

    def is_determined_by(self, objective: Objective) -> bool:
        return all(objective.determines(predictor).all() for predictor in nodes.predictors(self.height))


def parameter_quantity(layout: Layout, position: int) -> Quantity:
    within = layout.parameter_at(position).range
    return Quantity(layout.name_at(position), layout.element(position), within, not within.is_real)


def quantity(name: str, node: Node, layout: Layout) -> Quantity:
    form, within = nodes.linear_form(node), nodes.bounds(node)
    if _is_constant(node, layout.size):
        raise ModelError(f"The target {name!r} does not depend on the parameters.")
    with np.errstate(all="ignore"):
        is_plain = form is not None and form[0] in PLAIN_LINKS
        linear = (form[1], LINK_RANGES[form[0]]) if form and is_plain else monotone_in_one_contrast(node, layout.size)
    if linear is not None:
        involved = np.flatnonzero(linear[0].coefficients(layout.size))
        ranged = not any(layout.parameter_at(position).range.is_real for position in involved[:20])
        return Quantity(name, linear[0], linear[1], is_logarithmic=ranged)
    with np.errstate(all="ignore"):
        ratio = monotone_in_a_ratio(node)
    if ratio is not None:
        return Quantity(name, ratio[0], ratio[1], is_logarithmic=False, is_ratio=True)
    above = node if within.lower == 0 else call("subtract", node, within.lower)
    parts = [call("log", above)] * (within.lower > -np.inf)
    parts += [call("negative", call("log", call("subtract", within.upper, node)))] * (within.upper < np.inf)
    height = call("add", *parts) if len(parts) == 2 else parts[0] if parts else node
    return Quantity(name, height, within, is_logarithmic=bool(parts))


def _is_constant(node: Node, size: int) -> bool:
    form = nodes.linear_form(node)
    if form is not None:
        return not form[1].coefficients(size).any()
    points = np.random.default_rng(0).uniform(0.5, 1.5, (4, size)) * np.array([[1.0], [1e-2], [-1e-4], [1e-12]])
    with np.errstate(all="ignore"):
        return bool(np.ptp(nodes.value(node, points)) == 0)


class Height:
    """A quantity's height as a function of one objective's standard coordinates."""

    def __init__(self, node: Node, objective: Objective) -> None:
        self._size, self._levels = objective.size, objective.levels
        self.is_linear = isinstance(node, Predictor)
        self._kernel: Kernel | None
        self._kernel, parts, self._data = (None, [node], []) if self.is_linear else kernel_of(node)
        self._parts = [self._bind(part, objective) for part in parts]

    def _bind(self, part: Predictor | Total, objective: Objective) -> tuple[float, Array | RowSum]:
        if isinstance(part, Predictor):
            return float(part.offset[0]), objective.contrasts(part.coefficients(objective.coordinates.total))
        bind = nodes.predictor_mapper(objective.bind)
        total = RowSum(bind(part.rows), part.weights, self._levels)
        return total.constant, total

    def values(self, points: Array) -> Array:
        inner = [
            offset + (part.values(points) if isinstance(part, RowSum) else points @ part)
            for offset, part in self._parts
        ]
        return inner[0] if self._kernel is None else self._outer(inner, 0)[0]

    def value(self, point: Array) -> float:
        return float(self.values(point))

    def slopes(self, points: Array) -> tuple[Array, Array]:
        """The value and the gradient at each point."""
        if self._kernel is None or any(isinstance(part, RowSum) for _, part in self._parts):
            found = [self.local(point) for point in points]
            return np.array([local.value for local in found]), np.array([local.gradient for local in found])
        contrasts = cast("list[tuple[float, Array]]", self._parts)
        value, *slopes = self._outer([offset + points @ contrast for offset, contrast in contrasts], 1)
        gradients = np.zeros(points.shape)
        for slope, (_, contrast) in zip(slopes, contrasts, strict=True):
            gradients += np.multiply.outer(slope, contrast)
        return value, gradients

    def parts(self, point: Array) -> list[Local]:
        """The contrasts and totals that the height is a function of."""
        flat = Arrow.zeros(self._levels, self._size - self._levels)
        found = []
        for offset, part in self._parts:
            local = part.local(point) if isinstance(part, RowSum) else Local(float(point @ part), part, flat)
            found.append(replace(local, value=local.value + offset))
        return found

    def local(self, point: Array) -> Local:
        parts = self.parts(point)
        if self._kernel is None:
            return parts[0]
        value, *derivatives = (float(output) for output in self._outer([np.array(p.value) for p in parts], 2))
        slopes, bends = np.array(derivatives[: len(parts)]), np.zeros((len(parts), len(parts)))
        for (first, second), bend in zip(self._kernel.pairs, derivatives[len(parts) :], strict=True):
            bends[first, second] = bends[second, first] = bend
        gradients = np.reshape([part.gradient for part in parts], (len(parts), len(point))).T
        information = Arrow.outer(-gradients @ bends, gradients, self._levels)
        for slope, part in zip(slopes, parts, strict=True):
            information = information.plus(part.information, slope)
        return Local(value, gradients @ slopes, information)

    def _outer(self, inner: list[Array], order: int) -> list[Array]:
        assert self._kernel is not None
        data = [values[0] for values in self._data]
        value, *derivatives = self._kernel.function(order)(*inner, *data)
        return [value + self._kernel.function(None)(*data)[0], *derivatives]
