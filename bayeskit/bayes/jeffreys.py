"""Jeffreys's prior in closed form, where it has one: a power of each parameter and of each probability's complement.

That is found from the expected information at a few points, not by matching known models. So it holds for any family
that can be simulated, and however the model was written.
"""

from dataclasses import replace

import numpy as np

from bayeskit.bayes.propriety import holding_others
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.beta import Beta
from bayeskit.declaration.distributions.categorical import Dirichlet
from bayeskit.declaration.distributions.priors import ImproperBeta, Jeffreys, Power
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.ranges import NONNEGATIVE, UNIT
from bayeskit.errors import ImproperPosteriorError, ModelError, NotApplicableError, listing
from bayeskit.likelihood.information import expected_information
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import inverse_root

MOST_PARAMETERS = 500
# In the log density, how closely a closed form must agree at every point.
AGREEMENT = 1e-5


def in_closed_form(declaration: Declaration) -> Declaration:
    """Any parameters that stay marked share the prior in its general form."""
    marked = [parameter for parameter in declaration.reported if isinstance(parameter.prior, Jeffreys)]
    if not marked:
        return declaration
    _require_information(declaration, marked)
    rng, names = np.random.default_rng(0), {parameter.name for parameter in marked}
    is_whole = len(marked) == len(declaration.reported)
    problems = [holding_others(declaration, names, rng) for _ in range(2 - is_whole)]
    try:
        priors = _powers(problems, marked, rng)
    except ImproperPosteriorError:
        raise
    except NotApplicableError as reason:
        raise NotApplicableError(f"This model has no Jeffreys prior. {reason} State other priors.") from None
    if priors is None and not is_whole:
        raise NotApplicableError(
            f"Jeffreys's prior of {listing(names)} has no closed form given the other parameters. "
            "Give it to all of them, with with_priors('jeffreys'), or state other priors."
        )
    replaced = {name: replace(declaration.parameters[name], prior=prior) for name, prior in (priors or {}).items()}
    return replace(declaration, parameters={**declaration.parameters, **replaced})


def _require_information(declaration: Declaration, marked: list[Parameter]) -> None:
    spreads = {str(sd) for effect in declaration.effects for sd in effect.sds}
    if sds := [parameter.name for parameter in marked if parameter.name in spreads]:
        raise ImproperPosteriorError(
            f"The usual Jeffreys prior of an SD, 1/σ, makes the posterior improper for {listing(sds)}: the likelihood "
            "of a random effect's SD does not vanish at zero. Give it a proper prior, such as bk.HalfNormal, or 'flat'."
        )
    if declaration.effects or declaration.is_by_stratum:
        raise NotApplicableError(
            "Jeffreys's prior needs the expected information of a product over rows, which a model with random "
            "effects, strata() or Cox's likelihood has not. Use 'flat' or state priors."
        )
    if (size := sum(parameter.length for parameter in marked)) > MOST_PARAMETERS:
        raise ModelError(
            f"Jeffreys's prior may cover {MOST_PARAMETERS} values, not {size:,}. State it instead: for a binomial "
            "probability it is bk.Beta(0.5, 0.5)."
        )


def _powers(
    problems: list[Problem], marked: list[Parameter], rng: np.random.Generator
) -> dict[str, Distribution] | None:
    """The problems differ in where the other parameters are held, and the same powers must serve in each."""
    count, logs, features = 3 + 2 * sum(_shape(parameter) != "flat" for parameter in marked), [], []
    for problem in problems:
        try:
            free = _probes(problem, count, rng)
            own = np.array([_log_density(problem, each) for each in free])
        except ModelError as error:
            if isinstance(error, ImproperPosteriorError):
                raise
            return None  # The mean leaves its range at some values, as no product of powers would show.
        values = problem.layout.natural(free)
        columns = np.column_stack([_features(parameter, values[parameter.name]) for parameter in marked])
        logs.append(own - own.mean())
        features.append(columns - columns.mean(axis=0))
    wanted, design = np.concatenate(logs), np.vstack(features)
    if not np.isfinite(wanted).all():
        return None
    powers = np.round(2 * np.linalg.lstsq(design, wanted)[0]) / 2 + 0.0
    if np.abs(design @ powers - wanted).max() > AGREEMENT:
        return None
    priors = {each.name: _prior(each, *pair) for each, pair in zip(marked, powers.reshape(-1, 2).tolist(), strict=True)}
    return None if None in priors.values() else priors  # type: ignore[return-value]


def _probes(problem: Problem, count: int, rng: np.random.Generator) -> Array:
    """Points about the first guess: by some standard errors, and by up to one on a link's scale."""
    objective, layout = problem.full.objective, problem.layout
    if not (determined := layout.known(objective.determined())).all():
        raise ImproperPosteriorError(
            f"Jeffreys's prior is zero everywhere, since the rows do not determine "
            f"{listing(map(layout.name_at, np.flatnonzero(~determined).tolist()))}. Remove one, or state priors."
        )
    with np.errstate(all="ignore"):
        start = objective.starts()[0]
        errors = np.nan_to_num(np.linalg.norm(inverse_root(expected_information(problem, start))[0], axis=1))
    steps = np.where(objective.logarithmic, 0.5, 3 * errors) / np.sqrt(objective.size)
    free = objective.free(start + steps * rng.uniform(-2, 2, (count, objective.size)))
    for name, parameter in layout.parameters.items():
        if parameter.structure == "simplex":
            free[:, layout.block(name)] = rng.dirichlet(np.full(parameter.length, 3.0), count)
        elif parameter.structure == "ordered":
            free[:, layout.block(name)] = np.sort(free[:, layout.block(name)])
    return free


def _log_density(problem: Problem, free: Array) -> float:
    """In the parameters as they were declared, up to a constant."""
    layout = problem.layout
    information = expected_information(problem, problem.full.objective.standard(free))
    slopes = np.concatenate([each.range.slope(free[layout.block(name)]) for name, each in layout.parameters.items()])
    with np.errstate(all="ignore"):
        return float(np.linalg.slogdet(information)[1] / 2 - np.log(slopes).sum())


def _shape(parameter: Parameter) -> str:
    return (
        "shares"
        if parameter.structure == "simplex"
        else {NONNEGATIVE: "scale", UNIT: "chance"}.get(parameter.range, "flat")
    )


def _features(parameter: Parameter, values: Array) -> Array:
    """The logs of the values and of their complements, each summed over the elements, or zero where it has no part."""
    shape, zeros = _shape(parameter), np.zeros(len(values))
    own = zeros if shape == "flat" else np.log(values).sum(axis=1)
    return np.column_stack([own, np.log1p(-values).sum(axis=1) if shape == "chance" else zeros])


def _prior(parameter: Parameter, power: float, complement: float) -> Distribution | None:
    match _shape(parameter):
        case "shares":
            return Dirichlet(power + 1) if power > -1 else None
        case "chance":
            return (Beta if min(power, complement) > -1 else ImproperBeta)(power + 1, complement + 1)
        case "scale" if power:
            return Power(power)
    return parameter.with_prior("flat").prior
