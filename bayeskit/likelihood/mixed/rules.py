"""Where a group's nodes go. Gauss–Hermite nodes around the mode serve unless the integrand is far from a bell."""

from dataclasses import dataclass
from functools import cache, lru_cache, reduce

import numpy as np
from scipy.special import roots_hermitenorm

from bayeskit.declaration.symbolic import HALF_LOG_TWO_PI
from bayeskit.likelihood.mixed.modes import Mode
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.stacks import product, transposed

# A Gauss–Hermite node this far out has no weight left in floating point.
FURTHEST = 36.0
# The standard normal has no mass that matters beyond this, and nor has a group this far past its mode.
WHOLE_RANGE, PAST_THE_MODE = 8.0, 5.0
# A cliff is found by this many rounds of looking more closely, each at this many points.
ZOOMS, ZOOM_POINTS = 6, 33


@dataclass(frozen=True)
class Rule:
    """`effects` has axes (component, node, batch, group). `logs` are of the weights, over √2π for each axis."""

    name: str
    effects: Array
    logs: Array


@cache
def _axis(count: int) -> tuple[Array, Array]:
    nodes, weights = roots_hermitenorm(count)
    nodes, weights = nodes[np.abs(nodes) < FURTHEST], weights[np.abs(nodes) < FURTHEST]
    return nodes, np.log(weights / weights.sum()) + nodes**2 / 2


def _grid(axes: list[Array]) -> Array:
    return np.array([axis.ravel() for axis in np.meshgrid(*axes, indexing="ij")])[:, :, None, None]


@lru_cache(maxsize=256)
def hermite_nodes(counts: tuple[int, ...]) -> tuple[Array, Array]:
    nodes, logs = zip(*map(_axis, counts), strict=True)
    return _grid(list(nodes)), reduce(np.add.outer, logs).reshape(-1, 1, 1)


def around_the_mode(mode: Mode, counts: tuple[int, ...]) -> Rule:
    nodes, logs = hermite_nodes(counts)
    effects = mode.effects[0] + product(transposed(mode.factorisation.root), nodes)
    return Rule("adaptive Gauss–Hermite quadrature", effects, logs - mode.factorisation.logs / 2 + 0 * mode.values)


def _range(mode: Mode) -> tuple[Array, Array]:
    centre = np.nan_to_num(mode.effects[0])
    return np.minimum(centre - PAST_THE_MODE, -WHOLE_RANGE), np.maximum(centre + PAST_THE_MODE, WHOLE_RANGE)


def across_the_range(mode: Mode, counts: tuple[int, ...]) -> Rule:
    """Under heavy tails there may be a mode wherever the effects fit some of a group's rows."""
    lower, upper = _range(mode)
    steps = (upper - lower) / (np.reshape(counts, (-1, 1, 1, 1)) - 1)
    effects = lower + steps * _grid([np.arange(count) for count in counts])
    return Rule("the trapezoid rule over their whole range", effects, np.sum(np.log(steps) - HALF_LOG_TWO_PI, axis=0))


def cliff(mode: Mode) -> Array:
    """For one effect, where each group's integrand bends most.

    A group whose outcomes are all alike has a cliff there, which a large SD makes far narrower than the bell beside it.
    """
    (lower, upper), points = _range(mode), _grid([np.linspace(0, 1, ZOOM_POINTS)])
    for _ in range(ZOOMS):
        effects = lower + (upper - lower) * points
        logs = mode.log_integrand(effects, 0)[0]
        heights = np.exp(np.fmax(logs - np.fmax.reduce(logs, axis=0), -745.0))
        sharpest = np.abs(np.diff(heights, 2, axis=0)).argmax(axis=0)[None, None]
        lower, upper = (np.take_along_axis(effects, sharpest + side, axis=1) for side in (0, 2))
    return (lower + upper) / 2


def around_a_cliff(mode: Mode, centre: Array, count: int) -> Rule:
    """The trapezoid rule on an inverse sinh scale, whose steps are fine at the centre and grow away from it."""
    steepest = np.max([np.abs(part).max(axis=(0, 2)) for own in mode.loadings for part in own.values()], axis=0)
    scale = np.minimum(2 / steepest[:, None], np.fmax(mode.factorisation.root[0, 0], 1e-12))
    lower, upper = (np.arcsinh((end - centre) / scale) for end in _range(mode))
    places = lower + (upper - lower) * _grid([np.linspace(0, 1, count)])
    logs = np.log(scale * np.cosh(places) * (upper - lower) / (count - 1))[0] - HALF_LOG_TWO_PI
    return Rule("the trapezoid rule on an inverse sinh scale", centre + scale * np.sinh(places), logs)
