"""A PyMC model's observed log density, compiled as a function of a layout's unconstrained vector."""

import warnings

import numpy as np
import pytensor.tensor as pt
from pymc.model.transform.conditioning import remove_value_transforms
from pymc.pytensorf import rewrite_pregrad
from pytensor.gradient import NullTypeGradError
from pytensor.graph.replace import graph_replace

from bayeskit.bayes.densities import constrained
from bayeskit.bayes.foreign.latents import Integrated
from bayeskit.bayes.foreign.reading import Reading
from bayeskit.bayes.inputs import Compiled, Tensor, with_gradient
from bayeskit.bayes.laplace import LogDensity
from bayeskit.errors import NotApplicableError, listing
from bayeskit.likelihood.layout import Layout
from bayeskit.numerics.arrays import Array

MOST_LATENTS = 2000


def log_likelihood(reading: Reading, layout: Layout) -> LogDensity:
    """Any latents are integrated out on PyMC's own unconstrained scale."""
    model = remove_value_transforms(reading.model, [reading.model[name] for name in reading.members])
    flat, values = pt.vector("flat"), {}
    for name, members in reading.members.items():
        elements = pt.concatenate([_elements(layout, member.name, flat) for member in members])
        values[model.rvs_to_values[model[name]]] = elements.reshape(reading.start[name].shape)
    end, starts = layout.size, []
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
    logp = graph_replace(logp, typed, strict=False)
    try:
        joint = _warmed(with_gradient(flat, logp, []), end)
        if not starts:
            return lambda point: _plain(joint, point)
        both = pt.vector("point and direction")
        slope = pt.dot(pt.grad(rewrite_pregrad(logp), flat), both[end:])
        bends = _warmed(with_gradient(both, graph_replace(slope, {flat: both[:end]}), []), 2 * end)
    except (NullTypeGradError, NotImplementedError) as error:
        raise NotApplicableError(
            f"PyTensor cannot differentiate the density of {listing(each.name for each in reading.parts)} ({error}). "
            "Give its Op a gradient."
        ) from None
    return Integrated(
        lambda point: _plain(joint, point),
        lambda point, direction: bends(np.concatenate([point, direction]))[1][:end],
        layout.size,
        np.concatenate(starts),
    )


def _elements(layout: Layout, name: str, flat: Tensor) -> Tensor:
    parameter, own = layout.parameters[name], flat[layout.block(name)]
    if parameter.structure == "simplex":
        return pt.concatenate([own[:-1], 1 - own[:-1].sum(keepdims=True)])
    return constrained(parameter.range, own)


def _warmed(function: Compiled, size: int) -> Compiled:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "(?s).*object mode")
        function(np.full(size, 0.1))
    return function


def _plain(function: Compiled, point: Array) -> tuple[float, Array]:
    try:
        value, gradient = function(np.ascontiguousarray(point))
    except (np.linalg.LinAlgError, ZeroDivisionError):
        return -np.inf, np.zeros(len(point))
    return float(value), gradient
