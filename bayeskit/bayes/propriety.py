"""Refusing improper priors under which the posterior is known to be improper too.

Each test holds the parameters that have proper priors at a typical value, and looks for a direction in the others along
which the posterior does not fall off. Passing them all is no proof that it is proper.
"""

from collections.abc import Collection
from typing import NoReturn

import numpy as np

from bayeskit.declaration.distributions.priors import Jeffreys
from bayeskit.declaration.effects import Effect
from bayeskit.declaration.evaluation import parameters_in
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.priors import prior_of, rough_draws
from bayeskit.errors import BayeskitError, ImproperPosteriorError, UnboundedLikelihoodError, listing
from bayeskit.likelihood import kinds
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.prior_trees import prior_tree
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.numerics.arrays import Array, group_sums
from bayeskit.numerics.arrow import Arrow

# How far from the start a tail is probed on a logarithmic scale, and the fall per unit below which it is level.
FAR, LEVEL = np.array([40.0, 60.0]), 1e-3
MOST_PROBED = 100


def holding_others(declaration: Declaration, free: Collection[str], rng: np.random.Generator) -> Problem:
    """The likelihood of these parameters, with the others near their priors' centres and every random effect zero."""
    draws = rough_draws(declaration.reported, rng, 21)
    fixed = {each.name: np.zeros(each.length) for each in declaration.deviations}
    for parameter in (each for each in declaration.reported if each.name not in free):
        own = draws[parameter.name]
        fixed[parameter.name] = own[0] if parameter.structure else np.median(own, axis=0)
    return Problem(declaration, fixed)


def require_proper_posterior(declaration: Declaration) -> None:
    improper = [p for p in declaration.reported if not (prior_of(p).is_proper or isinstance(p.prior, Jeffreys))]
    spreads = {each.name for effect in declaration.effects for each in parameters_in(*effect.sds)}
    real = {each.name for each in improper if each.range.is_real and each.name not in spreads}
    with np.errstate(all="ignore"):
        if real:
            _require_no_level_direction(holding_others(declaration, real, np.random.default_rng(0)))
        if others := [each for each in improper if each.name not in spreads]:
            _require_falling_tails(
                holding_others(declaration, {p.name for p in others}, np.random.default_rng(0)), others
            )
        for effect in declaration.effects:
            _require_enough_groups(declaration, effect, improper, real)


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
        determined = problem.layout.known(likelihood.objective.determined())
        aliased = _names(problem, ~determined)
        separation = None if aliased else likelihood.maximum.separation
    except BayeskitError:
        return
    if aliased:
        _refuse(aliased, f"the rows do not determine {listing(aliased)}, and neither does a flat prior")
    if separation is not None and (
        names := _names(problem, determined & ~separation.face.determined()[: len(determined)])
    ):
        _refuse(
            names,
            f"under separation the likelihood levels off towards infinity in {listing(names)}, as a flat prior does",
        )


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
    flat = [j for each in parameters if each.range.is_real for j in layout.positions[each.name]]
    is_narrow = 0 < len(flat) <= 2 * MOST_PROBED
    axes = objective.standard(_axes(flat, layout.size)) if is_narrow else np.zeros((0, objective.size))
    # A likelihood that is concave in flat coefficients can level off only by separation.
    probed = [each for each in parameters if not (each.range.is_real and (objective.unimodal or each.structure))]
    for parameter, position in [(each, j) for each in probed for j in layout.positions[each.name]][:MOST_PROBED]:
        if not layout.known(objective.determined())[position]:
            _refuse([layout.name_at(position)], f"no row depends on {layout.name_at(position)!r}")
        prior = RowSum(prior_tree(parameter, layout), np.ones(parameter.length))
        for side, end in ((-1, parameter.range.lower), (1, parameter.range.upper)):
            free = np.tile(start, (2, 1))
            free[:, position] += side * (
                np.exp(FAR / 2) * (1 + abs(start[position])) if parameter.range.is_real else FAR
            )
            logs = objective.values(objective.standard(free)) + prior.values(free)
            if parameter.range.is_real:
                logs += FAR / 2
            elif is_narrow and np.isfinite(logs).all():
                logs -= [_log_root(objective.local(point).information, axes) for point in objective.standard(free)]
            if np.isfinite(logs).all() and logs[0] > -1e12 and logs[1] - logs[0] > -LEVEL * np.ptp(FAR):
                name = layout.name_at(position)
                _refuse([name], f"the likelihood does not fall fast enough for this prior as {name!r} goes to {end:g}")


def _axes(positions: list[int], size: int) -> Array:
    return 1.0 * (np.array(positions)[:, None] == np.arange(size))


def _log_root(information: Arrow, axes: Array) -> float:
    return float(np.linalg.slogdet(np.array([information.dot(axis) for axis in axes]) @ axes.T)[1] / 2)


def _require_bounded(likelihood: Likelihood, parameters: list[Parameter]) -> None:
    scales = [each.name for each in parameters if not each.range.is_real]
    try:
        if scales and likelihood.objective.unimodal:
            likelihood.maximum  # noqa: B018
    except UnboundedLikelihoodError:
        _refuse(scales, "the model can fit the outcomes exactly, so nothing keeps their spread from zero")
    except BayeskitError:
        return


def _require_enough_groups(declaration: Declaration, effect: Effect, improper: list[Parameter], flat: set[str]) -> None:
    """Far out the likelihood of an SD falls, at best, as one power for each group that flat coefficients leave."""
    for name, sd in zip(effect.names, effect.sds, strict=True):
        for parameter in (each for each in improper if each.name == str(sd)):
            groups = len(effect.groups.levels)
            if groups - _between_groups(declaration, effect, name, flat) <= 1:
                _refuse(
                    [parameter.name], f"{groups} levels of {effect.groups.name} are too few for a flat prior on an SD"
                )


def _between_groups(declaration: Declaration, effect: Effect, name: str, flat: set[str]) -> int:
    """The number of flat coefficients that one effect could stand in for."""
    layout = Layout(declaration.parameters.values())
    pairs = [
        (term, part)
        for term in Structure(declaration, layout).terms
        for part in term.predictors
        if name in part.effects
    ]
    if not pairs or not flat:
        return 0
    positions = [j for each in flat for j in layout.positions[each]]
    design = np.vstack([part.design(len(term.y), layout.size)[:, positions].toarray() for term, part in pairs])
    own = np.concatenate([np.broadcast_to(part.effects[name], len(term.y)) for term, part in pairs])
    codes, count = np.concatenate([effect.groups.codes[term.rows] for term, _ in pairs]), len(effect.groups.levels)
    design /= np.maximum(np.linalg.norm(design, axis=0), 1e-300)
    fitted = (
        group_sums(codes, own[:, None] * design, count) / np.maximum(group_sums(codes, own**2, count), 1e-300)[:, None]
    )
    within = design - own[:, None] * fitted[codes]
    return int(np.linalg.matrix_rank(design, 1e-10) - np.linalg.matrix_rank(within, 1e-10))
