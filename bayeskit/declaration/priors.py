"""All of a model's priors together: their order, their density and draws from them."""

from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter

import numpy as np
from scipy import special

from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.parameters import Parameter
from bayeskit.errors import ModelError, NotApplicableError, listing
from bayeskit.numerics.arrays import Array

# The most values that are drawn in search of those that are in order.
MOST_TRIED = 50_000_000

type Values = Mapping[str, Array]


def prior_of(parameter: Parameter) -> Distribution:
    assert parameter.prior is not None
    return parameter.prior


def read_by_prior(parameter: Parameter) -> list[str]:
    """The other parameters that its prior's arguments hold."""
    return [each.name for each in parameters_in(*parameter.prior.arguments.values())] if parameter.prior else []


def in_order(parameters: Iterable[Parameter]) -> list[Parameter]:
    """Each after those that its prior reads."""
    named = {parameter.name: parameter for parameter in parameters}
    try:
        order = TopologicalSorter({name: read_by_prior(each) for name, each in named.items()}).static_order()
        return [named[name] for name in order if name in named]
    except CycleError as error:
        raise ModelError(
            f"The priors of {listing(error.args[1][1:])} read each other in a circle. Give one of them plain numbers."
        ) from None


def with_their_priors(parameters: Mapping[str, Parameter], names: Iterable[str]) -> list[Parameter]:
    """The named parameters, and all that are needed to draw from their priors."""
    needed = list(dict.fromkeys(names))
    for name in needed:
        needed += [other for other in read_by_prior(parameters[name]) if other not in needed]
    return [parameters[name] for name in needed]


def prior_arguments(parameter: Parameter, values: Values) -> list[Array]:
    return [evaluate(argument, values) for argument in prior_of(parameter).arguments.values()]


def log_prior(parameter: Parameter, values: Values) -> Array:
    """Not yet scaled up for an integer's bounds or a vector's order. Leading axes of `values` are kept."""
    with np.errstate(all="ignore"):
        return prior_of(parameter).log_prior(values[parameter.name], *prior_arguments(parameter, values))


def integer_chances(parameter: Parameter) -> tuple[Array, Array]:
    """Each value within the bounds, and its chance."""
    values = np.arange(parameter.range.lower, parameter.range.upper + 1)
    return values, special.softmax(log_prior(parameter, {parameter.name: values[:, None]}))


def require_proper_priors(parameters: Iterable[Parameter], subject: str) -> None:
    improper = [parameter.name for parameter in parameters if not prior_of(parameter).is_proper]
    if improper:
        raise NotApplicableError(
            f"{subject} needs proper priors, and that of {listing(improper)} is improper or has no known constant. "
            "State proper ones with with_priors()."
        )


def rough_draws(parameters: Iterable[Parameter], rng: np.random.Generator, count: int) -> dict[str, Array]:
    """Values that the priors allow, to start a search from."""
    draws = _unordered(parameters, rng, count)
    return draws | {each.name: np.sort(draws[each.name]) for each in parameters if each.structure == "ordered"}


def _unordered(parameters: Iterable[Parameter], rng: np.random.Generator, count: int) -> dict[str, Array]:
    draws: dict[str, Array] = {}
    for parameter in in_order(parameters):
        prior, shape = prior_of(parameter), (count, parameter.length)
        if parameter.range.whole:
            values, chances = integer_chances(parameter)
            draws[parameter.name] = rng.choice(values, shape, p=chances).astype(np.int64)
        elif prior.is_proper:
            draws[parameter.name] = prior.draw(rng, shape, *prior_arguments(parameter, draws))
        elif parameter.structure == "simplex":
            draws[parameter.name] = rng.dirichlet(np.ones(parameter.length), count)
        else:
            draws[parameter.name] = prior.prior_range().constrain(rng.normal(size=shape))
    return draws


def _kept_in_order(
    parameters: list[Parameter], rng: np.random.Generator, count: int
) -> tuple[dict[str, Array], float, float]:
    """At least `count` draws, the log of the chance that unrestricted ones are in order, and that log's error."""
    found, tried, size = list[dict[str, Array]](), 0, sum(parameter.length for parameter in parameters)
    while (kept := sum(len(draws[parameters[0].name]) for draws in found)) < count:
        batch = min(max(count, tried), 5_000_000 // size + 1)
        draws, is_kept, log_share = _unordered(parameters, rng, batch), np.ones(batch, dtype=bool), 0.0
        for parameter in (each for each in parameters if each.structure == "ordered"):
            if any(argument.shape[-1] > 1 for argument in prior_arguments(parameter, draws)):
                is_kept &= (np.diff(draws[parameter.name]) >= 0).all(axis=1)
            else:
                # Every order of exchangeable values is equally likely.
                draws[parameter.name].sort()
                log_share -= special.gammaln(parameter.length + 1)
        found.append({name: values[is_kept] for name, values in draws.items()})
        tried += batch
        if tried * size > MOST_TRIED and not is_kept.all() and (kept + is_kept.sum()) < count:
            raise NotApplicableError(
                "Draws from the prior of an ordered vector are too seldom in order. Give every element the same prior."
            )
    joined = {name: np.concatenate([draws[name] for draws in found]) for name in found[0]}
    return joined, log_share + float(np.log(kept / tried)), float(np.sqrt(1 / kept - 1 / tried))


def draw_priors(parameters: list[Parameter], rng: np.random.Generator, count: int) -> dict[str, Array]:
    return {name: values[:count] for name, values in _kept_in_order(parameters, rng, count)[0].items()}


def log_mass_in_order(parameters: list[Parameter], rng: np.random.Generator) -> tuple[float, float]:
    """What `log_prior` of the ordered vectors integrates to, and its Monte Carlo error."""
    if not any(parameter.structure == "ordered" for parameter in parameters):
        return 0.0, 0.0
    return _kept_in_order(parameters, rng, 4000)[1:]
