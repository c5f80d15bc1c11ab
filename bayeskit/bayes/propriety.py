"""Refusing improper priors under which the posterior is known to be improper too.

Each test holds the parameters that have proper priors, and any random effects, at some ordinary value. It then looks
for a direction in the others along which the posterior does not fall off. Passing them all is no proof of propriety.
"""

from collections.abc import Collection, Iterator
from typing import NoReturn

import numpy as np

from bayeskit.declaration.distributions.priors import Jeffreys
from bayeskit.declaration.effects import Effect
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.priors import integer_chances, prior_of, rough_draws
from bayeskit.errors import BayeskitError, ImproperPosteriorError, UnboundedLikelihoodError, listing
from bayeskit.likelihood import kinds
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.objective import escape_signs
from bayeskit.likelihood.prior_trees import prior_tree
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.numerics.arrays import Array, group_sums

# Pairs of distances at which a tail is probed on a logarithmic scale. The near one serves if the far one overflows.
FAR, NEAR = np.array([40.0, 60.0]), np.array([9.0, 13.0])
# A log density that falls by less than this between the two of a pair is level.
LEVEL = 0.02
MOST_PROBED = 100


def _ordinary_values(declaration: Declaration, rng: np.random.Generator) -> dict[str, Array]:
    draws = rough_draws(declaration.reported, rng, 21)
    values = {
        p.name: draws[p.name][0] if p.structure else np.median(draws[p.name], axis=0) for p in declaration.reported
    }
    # Zero would be no ordinary value for an effect: it would hide any parameter that multiplies it.
    return values | {each.name: 0.1 * rng.normal(size=each.length) for each in declaration.deviations}


def holding_others(
    declaration: Declaration, free: Collection[str], rng: np.random.Generator, stated: dict[str, Array] | None = None
) -> Problem:
    """The likelihood of these parameters, with the others near their priors' centres or as `stated`."""
    values = _ordinary_values(declaration, rng) | (stated or {})
    return Problem(declaration, {name: value for name, value in values.items() if name not in free})


def require_proper_posterior(declaration: Declaration) -> None:
    improper = [p for p in declaration.reported if not (prior_of(p).is_proper or isinstance(p.prior, Jeffreys))]
    unscaled, rng = declaration.unscaled, np.random.default_rng(0)
    spreads = {each.name for effect in unscaled.effects for each in parameters_in(*effect.sds)}
    others = [each for each in improper if each.name not in spreads]
    real = {each.name for each in others if each.range.is_real}
    with np.errstate(all="ignore"):
        for integers in _integer_ends(declaration) if real else ():
            _require_no_level_direction(holding_others(unscaled, real, rng, integers))
        if others:
            _require_falling_tails(holding_others(unscaled, {each.name for each in others}, rng), others)
        for effect in unscaled.effects if len(others) < len(improper) else ():
            for name, sd in zip(effect.names, effect.sds, strict=True):
                _require_enough_groups(unscaled, effect, name, sd, improper, real)


def _integer_ends(declaration: Declaration) -> Iterator[dict[str, Array]]:
    """Nothing; and then each integer at its least and its greatest, where a change point leaves one side empty."""
    yield {}
    for parameter in declaration.integers:
        values, chances = integer_chances(parameter)
        yield from ({parameter.name: values[chances > 0][[end]]} for end in (0, -1))


def _refuse(names: Collection[str], cause: str) -> NoReturn:
    raise ImproperPosteriorError(
        f"The posterior would be improper: {cause}. Give {listing(names)} a proper prior with with_priors()."
    )


def _likelihood(problem: Problem) -> Likelihood:
    return kinds.choose(None, problem, None).joint(problem) if problem.declaration.is_by_stratum else problem.full


def _names(problem: Problem, chosen: Array) -> list[str]:
    layout = problem.layout
    return [layout.name_at(j) for j in np.flatnonzero(chosen).tolist() if not layout.parameter_at(j).eliminated]


def _require_no_level_direction(problem: Problem) -> None:
    try:
        likelihood = _likelihood(problem)
        separation = likelihood.maximum.separation
    except BayeskitError:
        return
    determined = problem.layout.known(likelihood.objective.determined())
    if aliased := _names(problem, ~determined):
        given = "".join(f" if {p.name} is {problem.fixed[p.name][0]:g}" for p in problem.declaration.integers[:1])
        _refuse(aliased, f"the rows do not determine {listing(aliased)}{given}, and neither does a flat prior")
    if separation is not None and (names := _names(problem, ~separation.face.determined()[: len(determined)])):
        cause = f"under separation the likelihood levels off towards infinity in {listing(names)}, as a flat prior does"
        _refuse(names, cause)


def _require_falling_tails(problem: Problem, parameters: list[Parameter]) -> None:
    """Along one parameter's axis, allowing for the width that flat coefficients have there."""
    layout = problem.layout
    try:
        likelihood = _likelihood(problem)
        objective = likelihood.objective
        start = objective.free(objective.starts()[0])[: layout.size]
    except (BayeskitError, IndexError):
        return
    if not problem.declaration.effects:
        _require_bounded(likelihood, parameters)
    flat = np.array([j for each in parameters if each.range.is_real for j in layout.positions[each.name]], dtype=int)
    axes = objective.standard(1.0 * (flat[: 2 * MOST_PROBED, None] == np.arange(layout.size)))

    def logs_at(parameter: Parameter, position: int, distances: Array) -> Array:
        free, is_real = np.tile(start, (2, 1)), parameter.range.is_real
        lengths = np.exp(np.abs(distances) / 2) * (1 + abs(start[position]))
        free[:, position] += np.copysign(lengths, distances) if is_real else distances
        points = objective.standard(free)
        logs = objective.values(points) + RowSum(prior_tree(parameter, layout), np.ones(parameter.length)).values(free)
        if is_real or not len(axes) or not np.isfinite(logs).all():
            return logs + np.log(lengths) * is_real
        informations = (objective.local(point).information for point in points)
        return logs - [np.linalg.slogdet(np.array(list(map(each.dot, axes))) @ axes.T)[1] / 2 for each in informations]

    # A likelihood that is concave in flat coefficients can level off only by separation.
    probed = [each for each in parameters if not (each.range.is_real and (objective.unimodal or each.structure))]
    for parameter, position in [(each, j) for each in probed for j in layout.positions[each.name]][:MOST_PROBED]:
        if not layout.known(objective.determined())[position]:
            _refuse([name := layout.name_at(position)], f"the rows do not determine {name!r}")
        for side in (-1, 1):
            logs = logs_at(parameter, position, side * FAR)
            logs = logs if np.isfinite(logs).all() else logs_at(parameter, position, side * NEAR)
            if np.isfinite(logs).all() and logs[0] > -1e12 and logs[1] - logs[0] > -LEVEL:
                _refuse_tail(parameter, layout.name_at(position), side)


def _refuse_tail(parameter: Parameter, name: str, side: int, detail: str = "") -> NoReturn:
    end = parameter.range.upper if side > 0 else parameter.range.lower
    _refuse([name], f"the likelihood does not fall fast enough for this prior as {name!r} goes to {end:g}{detail}")


def _require_bounded(likelihood: Likelihood, parameters: list[Parameter]) -> None:
    scales = [each.name for each in parameters if not each.range.is_real]
    try:
        if scales and likelihood.objective.unimodal:
            likelihood.maximum  # noqa: B018
    except UnboundedLikelihoodError:
        _refuse(scales, "the model can fit the outcomes exactly, so nothing keeps their spread from zero")
    except BayeskitError:
        return


def _require_enough_groups(
    declaration: Declaration, effect: Effect, name: str, sd: Expression, improper: list[Parameter], flat: set[str]
) -> None:
    """An SD's likelihood is level towards zero. Far out it falls by one power for each group, at best."""
    values, count = _ordinary_values(declaration, np.random.default_rng(0)), len(effect.groups.levels)
    read = {each.name for each in parameters_in(sd)}
    for parameter, index in [(each, j) for each in improper if each.name in read for j in range(each.length)][
        :MOST_PROBED
    ]:
        prior = RowSum(prior_tree(parameter, Layout([parameter])), np.ones(parameter.length))
        for side in (-1, 1):
            free = np.tile(parameter.range.unconstrain(values[parameter.name]), (2, 1))
            free[:, index] = side * FAR
            sds = evaluate(sd, values | {parameter.name: parameter.range.constrain(free)})
            rises = np.broadcast_to(np.nan_to_num(np.diff(np.log(np.abs(sds)), axis=0)[0]).clip(0), count)
            if not np.ptp(sds, axis=0).any():
                continue  # This element is another effect's SD.
            powers = _powers(declaration, effect, name, rises > 0, flat) if rises.any() else 0
            if np.diff(prior.values(free))[0] - powers * rises.max() > -LEVEL:
                few = f", since {(rises > 0).sum()} levels of {effect.groups.name} say too little"
                _refuse_tail(parameter, parameter.element_names[index], side, few if rises.any() else ", as for 1/σ")


def _powers(declaration: Declaration, effect: Effect, name: str, chosen: Array, flat: set[str]) -> int:
    """The chosen groups that a huge effect would misfit, less the flat coefficients that it could stand in for."""
    layout, count = Layout(declaration.parameters.values()), len(chosen)
    terms = Structure(declaration, layout).terms
    pairs = [(term, part) for term in terms for part in term.predictors if name in part.effects]
    if not pairs:
        return int(chosen.sum())
    codes = np.concatenate([effect.groups.codes[term.rows] for term, _ in pairs])
    own = np.concatenate([np.broadcast_to(part.effects[name], len(term.y)) for term, part in pairs]) * chosen[codes]
    signs = np.concatenate([escape_signs(term) for term, _ in pairs]) * np.sign(own)
    # A group whose outcomes are all at one extreme is fitted by any effect large enough.
    misfits = np.abs(group_sums(codes, signs, count)) < group_sums(codes, 1.0 * (own != 0), count)
    positions = [j for each in flat for j in layout.positions[each]]
    if not positions:
        return int(misfits.sum())
    design = np.vstack([part.design(len(term.y), layout.size)[:, positions].toarray() for term, part in pairs])
    design /= np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    squares = np.maximum(group_sums(codes, own**2, count), 1e-300)[:, None]
    within = design - own[:, None] * (group_sums(codes, own[:, None] * design, count) / squares)[codes]
    return int(misfits.sum() - np.linalg.matrix_rank(design, 1e-10) + np.linalg.matrix_rank(within, 1e-10))
