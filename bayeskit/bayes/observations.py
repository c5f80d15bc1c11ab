"""Observed variables in PyMC: its own distributions where they serve, and custom ones around them otherwise."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeskit.bayes.densities import log_density
from bayeskit.bayes.inputs import Tensor
from bayeskit.bayes.variables import safe
from bayeskit.declaration.censoring import incomplete_pieces
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.declaration.distributions.binomial import Binomial
from bayeskit.declaration.distributions.ordinal import OrderedLogistic
from bayeskit.declaration.drawing import draw_between
from bayeskit.declaration.expressions import Apply, Expression
from bayeskit.declaration.observed import Observed
from bayeskit.errors import NotApplicableError
from bayeskit.numerics.arrays import Array

# The PyMC classes that take vectors or matrices in each row.
CORE_FAMILIES = ("Categorical", "Multinomial", "MvNormal", "OrderedLogistic")


def pymc_arguments(distribution: Distribution, tensors: list[Tensor]) -> dict[str, Tensor] | None:
    typed = {
        name: tensor.astype("int64") if domain.whole else tensor
        for (name, domain), tensor in zip(distribution.domains.items(), tensors, strict=True)
    }
    return distribution.pymc_arguments(pt, typed)


def density(distribution: Distribution, y: Tensor, *arguments: Tensor) -> Tensor:
    """PyMC's own log density, if it has the distribution."""
    theirs = pymc_arguments(distribution, list(arguments))
    if theirs is not None:
        return pm.logp(getattr(pm, distribution.title()).dist(**theirs), y)
    named, support = dict(zip(distribution.domains, arguments, strict=True)), distribution.support
    lower, upper = (
        named.get(str(edge), end) for edge, end in zip(distribution.edges, (support.lower, support.upper), strict=True)
    )
    return pt.switch((y >= lower) & (y <= upper), log_density(type(distribution), y, *arguments), -np.inf)


def own_draws(distribution: Distribution) -> Callable[..., Array]:
    def random(*arguments: Array, rng: np.random.Generator, size: Any) -> Array:
        if not distribution.is_proper:
            raise NotApplicableError(f"The prior {distribution} is improper, so nothing can be drawn from it.")
        if not hasattr(distribution, "draw"):
            raise NotApplicableError(f"{distribution.title()} has no draw(rng, size, ...) method. Give it one.")
        return distribution.draw(
            rng, np.broadcast_shapes(*map(np.shape, arguments)) if size is None else size, *arguments
        )

    return random


def add_observation(model: pm.Model, observed: Observed, tensor: Callable[[Expression], Tensor]) -> None:
    name, distribution = safe(observed.name), observed.distribution
    y = observed.outcomes.astype(np.int64) if distribution.support.whole else observed.outcomes
    axes = {f"{name}_row": observed.rows * (not observed.is_scalar), f"{name}_component": distribution.width}
    model.add_coords({dimension: np.arange(length) for dimension, length in axes.items() if length})
    options = {"observed": y[0] if observed.is_scalar else y, "dims": [each for each in axes if axes[each]] or None}
    tensors = [tensor(argument) for argument in distribution.arguments.values()]
    arguments = pymc_arguments(distribution, tensors)
    if arguments is not None and observed.censoring is None and observed.truncation is None:
        if (logit := _stable_logit(distribution, tensor)) is not None:
            arguments = {key: value for key, value in arguments.items() if key != "p"} | {"logit_p": logit}
        family = getattr(pm, distribution.title())
        if observed.weights is None:
            family(
                name,
                **arguments,
                **options,
                **({"compute_p": False} if isinstance(distribution, OrderedLogistic) else {}),
            )
        else:
            _add_weighted(name, family, arguments, observed.weights, distribution.width, options)
    else:
        _add_custom(name, observed, tensors, tensor, options)


def _weighted(weights: Array | None, densities: Tensor) -> Tensor:
    return densities if weights is None else pt.switch(weights > 0, weights * densities, 0.0)


def _add_weighted(
    name: str, family: Any, arguments: dict[str, Tensor], weights: Array, width: int, options: dict[str, Any]
) -> None:
    def unweighted(*values_then_size: Tensor) -> Tensor:
        *values, size = values_then_size
        return family.dist(**dict(zip(arguments, values, strict=True)), size=size)

    def logp(outcomes: Tensor, *values: Tensor) -> Tensor:
        densities = pm.logp(unweighted(*values, None), outcomes)
        return _weighted(weights, densities).reshape(densities.shape)

    cores = {"p": "(k)", "cutpoints": "(k)", "mu": "(k)", "cov": "(k,k)"} if family.__name__ in CORE_FAMILIES else {}
    signature = f"{','.join(cores.get(key, '()') for key in arguments)}->({'k' * bool(width)})"
    pm.CustomDist(name, *arguments.values(), dist=unweighted, logp=logp, signature=signature, **options)


def _add_custom(
    name: str,
    observed: Observed,
    tensors: list[Tensor],
    tensor: Callable[[Expression], Tensor],
    options: dict[str, Any],
) -> None:
    """Censored rows and truncation take their tails from the symbolic forms, since PyMC's underflow far out."""
    distribution, count = observed.distribution, len(tensors)
    exact = np.arange(observed.rows) if observed.censoring is None else np.flatnonzero(~observed.censoring.rows)
    own = len(distribution.pieces(observed.outcomes))
    pieces = incomplete_pieces(distribution, observed.outcomes, observed.censoring, observed.truncation)[own:]
    ends = [] if observed.truncation is None else [observed.truncation.after, observed.truncation.until]
    # Whatever the density reads must reach it as one of its inputs.
    inputs = [*distribution.arguments.values(), *ends]
    inputs += [
        part for piece in pieces for part in piece.arguments.values() if not any(part is each for each in inputs)
    ]
    places = {id(part): index for index, part in enumerate(inputs)}

    def logp(outcomes: Tensor, *values: Tensor) -> Tensor:
        def at(value: Tensor, rows: Array) -> Tensor:
            return pt.broadcast_to(value, (observed.rows,))[rows]

        densities, seen = pt.zeros(observed.rows), [at(value, exact) for value in values[:count]]
        if len(exact):
            densities = densities[exact].inc(density(distribution, at(outcomes, exact), *seen))
        for piece in pieces:
            rows = np.arange(observed.rows) if piece.rows is None else np.flatnonzero(piece.rows)
            parts = (at(values[places[id(part)]], rows) for part in piece.arguments.values())
            densities = densities[rows].inc(log_density(piece.law, piece.y[rows], *parts))
        return _weighted(observed.weights, densities).reshape(outcomes.shape)

    def random(*values: Array, rng: np.random.Generator, size: Any) -> Array:
        """Outcomes as they would be without censoring."""
        size = np.broadcast_shapes(*map(np.shape, values)) if size is None else size
        if not ends:
            return own_draws(distribution)(*values[:count], rng=rng, size=size)
        *arguments, after, until = (np.broadcast_to(value, size).ravel() for value in values[: count + 2])
        named = dict(zip(distribution.domains, arguments, strict=True))
        return draw_between(distribution, named, after, until, rng.random(len(after))).reshape(size)

    given = [
        tensor(part) if isinstance(part, Expression) else part[0] if observed.is_scalar else part for part in inputs
    ]
    dtype = "int64" if distribution.support.whole else "float64"
    pm.CustomDist(name, *given, logp=logp, random=random, dtype=dtype, **options)


def _stable_logit(distribution: Distribution, tensor: Callable[[Expression], Tensor]) -> Tensor | None:
    """The log odds under a link whose probability rounds to one well within the data's range."""
    p = distribution.arguments["p"] if isinstance(distribution, Bernoulli | Binomial) else None
    if not isinstance(p, Apply) or p.operation not in ("expit", "invprobit", "invcloglog"):
        return None
    predictor = tensor(p.children[0])
    if p.operation == "invprobit":
        return pm.logcdf(pm.Normal.dist(), predictor) - pm.logcdf(pm.Normal.dist(), -predictor)
    return predictor if p.operation == "expit" else pt.log1mexp(-pt.exp(predictor)) + pt.exp(predictor)
