"""Finding non-centred effects in a PyMC model, however they are written.

Such an effect can do whatever its SD does, in a way that depends on their values: the slope of the observations'
arguments in the SD is a combination of their slopes in the effect, with weights that change from point to point.
"""

from collections.abc import Callable

import numpy as np
import pymc as pm
from pytensor.compile.ops import ViewOp
from pytensor.graph.replace import graph_replace
from pytensor.tensor.math import Sum

from bayeskit.bayes.inputs import Tensor
from bayeskit.numerics.arrays import Array

# What may be left over of a slope, and the least change in the weights, both relative.
RESIDUAL, CHANGE = 1e-5, 0.05


def scaled_variables(
    model: pm.Model, arguments: list[Tensor], variables: list[Tensor], start: dict[str, Array]
) -> list[Tensor]:
    """Those of the `variables` that can stand in so for another of them."""
    owners = np.repeat(np.arange(len(variables)), [start[each.name].size for each in variables])
    if not arguments or len(variables) < 2 or len(owners) < 3:
        return []
    with np.errstate(all="ignore"):
        function, origin = (
            _as_function(model, arguments, variables, start),
            np.hstack([start[v.name].ravel() for v in variables]),
        )
        slopes = [_slopes(function, origin, seed) for seed in (0, 1)]
    if not np.isfinite(slopes).all():
        return []
    lengths = np.bincount(owners)
    alone = [
        index
        for index in range(len(variables))
        if _stands_in(slopes, owners == index, lengths[owners] < lengths[index])
    ]
    if alone:
        return [variables[index] for index in alone]
    # Several may do it between them, as the parts of a concatenation do. Those that are not needed are let go.
    for index in np.flatnonzero(lengths == 1):
        if _stands_in(slopes, chosen := owners != index, owners == index):
            for other in np.argsort(-lengths, kind="stable"):
                fewer = chosen & (owners != other)
                chosen = fewer if _stands_in(slopes, fewer, owners == index) else chosen
            if chosen.sum() >= 3:
                return [variables[other] for other in np.unique(owners[chosen])]
    return []


def _as_function(
    model: pm.Model, arguments: list[Tensor], variables: list[Tensor], start: dict[str, Array]
) -> Callable[[Array], Array]:
    inputs = {each: each.type() for each in model.free_RVs}
    observed = {each: model.rvs_to_values[each] for each in model.observed_RVs}
    outputs = graph_replace(arguments, inputs | observed, strict=False)
    compiled = pm.compile(list(inputs.values()), outputs, mode="FAST_COMPILE", on_unused_input="ignore")
    ends = np.cumsum([start[each.name].size for each in variables])[:-1]

    def function(point: Array) -> Array:
        values = start | {each.name: part for each, part in zip(variables, np.split(point, ends), strict=True)}
        given = (values[each.name].reshape(start[each.name].shape).astype(each.dtype) for each in inputs)
        return np.concatenate([np.ravel(each) for each in compiled(*given)])

    return function


def rows_of(potential: Tensor) -> Tensor:
    """The terms of a Potential that is a sum."""
    while potential.owner and isinstance(potential.owner.op, Sum | ViewOp):
        potential = potential.owner.inputs[0]
    return potential


def _slopes(function: Callable[[Array], Array], origin: Array, seed: int) -> Array:
    """At a point as far from the origin as it can be without a link saturating. Every row has the same length."""
    here, sizes = function(origin), np.where(origin == 0, 1.0, np.abs(origin))
    is_kept = np.isfinite(here)

    def straight_share(move: Array) -> float:
        for share in 0.2 ** np.arange(20):
            whole, half = ((function(origin + part * share * move) - here)[is_kept] for part in (1.0, 0.5))
            if np.linalg.norm(whole - 2 * half) <= 0.3 * np.linalg.norm(whole):
                break
        return float(share)

    sizes = sizes * [straight_share(move) for move in np.diag(sizes / 2)]
    move = sizes * np.random.default_rng(seed).uniform(-0.5, 0.5, len(origin))
    point = origin + straight_share(move) * move
    slopes = np.column_stack([function(point + step) - function(point - step) for step in np.diag(3e-4 * sizes)])[
        is_kept
    ]
    slopes /= 6e-4 * sizes
    return slopes / np.maximum(np.linalg.norm(slopes * sizes, axis=1, keepdims=True), 1e-300)


def _stands_in(slopes: list[Array], chosen: Array, others: Array) -> bool:
    """Whether the chosen elements can stand in for any one of the others."""
    if not (chosen.any() and others.any()):
        return False
    weights, fits = [], []
    for own in slopes:
        norms = np.maximum(np.linalg.norm(own[:, chosen], axis=0), 1e-300)
        design, wanted = own[:, chosen] / norms, own[:, others]
        solved = np.linalg.lstsq(design, wanted, rcond=1e-7)[0]
        fits.append(np.linalg.norm(design @ solved - wanted, axis=0) < RESIDUAL * np.linalg.norm(wanted, axis=0))
        weights.append(solved / norms[:, None])
    first, second = (each * norms[:, None] for each in weights)
    changes = np.linalg.norm(first - second, axis=0) > CHANGE * np.linalg.norm(first, axis=0)
    return bool((fits[0] & fits[1] & changes).any())
