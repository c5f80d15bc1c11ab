"""A PyMC model's observed log density, compiled as a function of a layout's unconstrained vector."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import graph_replace

from bayeskit.bayes.densities import constrained
from bayeskit.bayes.foreign.edges import softened
from bayeskit.bayes.foreign.latents import Integrated
from bayeskit.bayes.foreign.reading import Reading
from bayeskit.bayes.inputs import Compiled, Tensor, with_gradient
from bayeskit.bayes.laplace import LogDensity
from bayeskit.errors import NotApplicableError, listing
from bayeskit.likelihood.layout import Layout
from bayeskit.numerics.arrays import Array

MOST_LATENTS = 2000


@dataclass(frozen=True)
class Softened:
    """A density with walls or kinks, eased by a barrier. Differences of its gradient would straddle them.

    `function` takes the point, a direction and the barrier, and is the slope in that direction.
    """

    function: Compiled
    has_kinks: bool

    def __call__(self, point: Array, barrier: float) -> tuple[float, Array]:
        _, slopes, value = self.function(np.concatenate([point, np.zeros(len(point)), [barrier]]))
        return float(value), slopes[len(point) : -1]

    def bends(self, point: Array, barrier: float, direction: Array) -> Array:
        """The Hessian times a direction."""
        return _products(self.function, point, direction, barrier=barrier)


def log_likelihood(reading: Reading, layout: Layout, probes: Array) -> tuple[LogDensity, Softened | None]:
    """Any latents are integrated out on PyMC's own unconstrained scale."""
    flat = pt.vector("flat")
    logp, start = _graph(reading, layout, flat)
    size, barrier = layout.size + len(start), pt.scalar("barrier")
    try:
        joint = partial(_guarded, with_gradient(flat, logp, [], size))
        if len(start):
            bends, twists = (partial(_products, _directional(logp, flat, barrier, size, order)) for order in (1, 2))
            return Integrated(joint, bends, twists, layout.size, start), None
    except (NullTypeGradError, NotImplementedError) as error:
        raise NotApplicableError(
            f"PyTensor cannot differentiate the density of {listing(each.name for each in reading.parts)} ({error}). "
            "Give its Op a gradient."
        ) from None
    # An Op with no second derivative still has its smooth maximum, if that is clear of the walls.
    with suppress(NullTypeGradError, NotImplementedError, np.linalg.LinAlgError):
        if eased := softened(logp, flat, barrier, probes):
            return joint, Softened(_directional(eased[0], flat, barrier, size), eased[1])
    return joint, None


def _directional(logp: Tensor, flat: Tensor, barrier: Tensor, size: int, order: int = 1) -> Compiled:
    """The derivative along each of so many directions in turn, as a function of a point, them and the barrier."""
    whole, slope = pt.vector("point, directions and barrier"), rewrite_pregrad(logp)
    for index in range(1, order + 1):
        slope = pt.dot(pt.grad(slope, flat, disconnected_inputs="ignore"), whole[index * size : (index + 1) * size])
    slope, logp = graph_replace([slope, logp], {flat: whole[:size], barrier: whole[-1]}, strict=False)
    return with_gradient(whole, slope, [logp], (order + 1) * size + 1)


def _products(directional: Compiled, point: Array, *directions: Array, barrier: float = 0.0) -> Array:
    """The gradient of that derivative. For one direction, it is the Hessian times that."""
    return directional(np.concatenate([point, *directions, [barrier]]))[1][: len(point)]


def _graph(reading: Reading, layout: Layout, flat: Tensor) -> tuple[Tensor, Array]:
    """The log density of the layout's vector and then of the latents; and where those start."""
    model = remove_value_transforms(reading.model, [reading.model[name] for name in reading.members])
    values = {}
    for name, members in reading.members.items():
        elements = pt.concatenate([_elements(layout, member.name, flat) for member in members])
        values[model.rvs_to_values[model[name]]] = elements.reshape(reading.start[name].shape)
    end, starts = layout.size, [np.zeros(0)]
    for latent in (model[each.name] for each in reading.latents):
        start, transform = reading.start[latent.name], model.rvs_to_transforms[latent]
        if transform is not None:
            start = transform.forward(pt.as_tensor(start), *latent.owner.inputs).eval(mode="FAST_COMPILE")
        values[model.rvs_to_values[latent]] = flat[end : (end := end + start.size)].reshape(start.shape)
        starts.append(start.ravel())
    if end - layout.size > MOST_LATENTS:
        raise NotApplicableError(
            f"A PyMC model may have {MOST_LATENTS:,} latent values, not {end - layout.size:,}. Use bk.latent."
        )
    logp = model.logp(vars=[model[each.name] for each in (*reading.parts, *reading.latents)])
    typed = {value: pt.specify_shape(part, value.type.shape).astype(value.dtype) for value, part in values.items()}
    return graph_replace(logp, typed, strict=False), np.concatenate(starts)


def _elements(layout: Layout, name: str, flat: Tensor) -> Tensor:
    parameter, own = layout.parameters[name], flat[layout.block(name)]
    if parameter.structure == "simplex":
        return pt.concatenate([own[:-1], 1 - own[:-1].sum(keepdims=True)])
    return constrained(parameter.range, own)


def _guarded(function: Compiled, point: Array) -> tuple[float, Array]:
    try:
        value, gradient = function(np.ascontiguousarray(point))
    except (np.linalg.LinAlgError, ZeroDivisionError):
        return -np.inf, np.zeros(len(point))
    return float(value), gradient
