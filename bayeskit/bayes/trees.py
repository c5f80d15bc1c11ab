"""Posterior draws as the DataTree that ArviZ reads, and back."""

from typing import Any

import numpy as np
import xarray as xr

from bayeskit.bayes.batches import Values, count_of, draws_of, shape_of
from bayeskit.bayes.pointwise import Pointwise, can_leave_out, pointwise
from bayeskit.bayes.variables import levels_of, plain_labels, safe, variables
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.model import Declaration
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.special import quotient

# Unless asked for, pointwise log-likelihoods are stored only up to the first number of values (200 MB).
STORED_UNASKED, MOST_STORED = 25_000_000, 1_000_000_000
CHAIN_AND_DRAW = ("chain", "draw")
PYMC_NAMES = {
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "logp": "lp",
    "mean_tree_accept": "acceptance_rate",
}


def require_room(declaration: Declaration, draws: int) -> None:
    stored = draws * (10 + sum(parameter.length for parameter in (*declaration.reported, *declaration.deviations)))
    if stored > MOST_STORED:
        raise ModelError(
            f"This run would hold {stored:,} values, and the limit is {MOST_STORED:,}. Ask for fewer draws."
        )


def build_tree(
    declaration: Declaration,
    values: Values,
    statistics: xr.Dataset,
    log_likelihood: bool | None,
    centred: frozenset[str] = frozenset(),
) -> xr.DataTree:
    """`values` holds each parameter's draws by chain, draw and element."""
    names = (*PYMC_NAMES, *PYMC_NAMES.values(), "diverging", "energy", "energy_error", "step_size", "n_steps")
    kept = [name for name in names if name in statistics]
    parts = pointwise(declaration, repeated=False)
    if log_likelihood is None:
        log_likelihood = count_of(values) * sum(part.repeats.sum() for part in parts) <= STORED_UNASKED
    parts = pointwise(declaration, repeated=True) if log_likelihood else parts
    groups = {
        "posterior": as_dataset(declaration, values, centred),
        "sample_stats": statistics[kept].rename({name: PYMC_NAMES[name] for name in kept if name in PYMC_NAMES}),
        "observed_data": xr.Dataset({part.name: by_row(part.outcomes, part.name, part.coordinate) for part in parts}),
    }
    if log_likelihood and can_leave_out(declaration):
        groups["log_likelihood"] = log_likelihoods(parts, values, slice(None))
    return xr.DataTree.from_dict(groups)


def as_dataset(declaration: Declaration, values: Values, centred: frozenset[str] = frozenset()) -> xr.Dataset:
    draws = xr.Dataset(coords=chains_and_draws(values))
    for variable in variables(declaration):
        labels = {} if variable.labels is None else {variable.dimension: variable.labels}
        draws[variable.name] = labelled(variable.join(values), labels)
    resolver = declaration.resolver()
    for name, expression in declaration.derived.items():
        resolved = resolver(expression, rows=False)
        own = draws_of(resolved, values)
        labels = {f"{safe(name)}_dim": plain_labels(resolver.labels(resolved))} if resolver.shape(resolved) else {}
        draws[safe(name)] = labelled(own if labels else own[..., 0], labels)
    return draws.assign(_effects(declaration.unscaled, values, centred))


def chains_and_draws(values: Values) -> dict[str, Array]:
    return dict(zip(CHAIN_AND_DRAW, map(np.arange, shape_of(values)), strict=True))


def by_row(outcomes: Array, name: str, coordinate: dict[str, Any]) -> xr.DataArray:
    return xr.DataArray(outcomes, coordinate, [*coordinate, f"{name}_component"][: outcomes.ndim])


def log_likelihoods(parts: list[Pointwise], values: Values, rows: slice) -> xr.Dataset:
    if (size := count_of(values) * sum(len(part.labels[rows]) for part in parts)) > MOST_STORED:
        raise ModelError(
            f"The pointwise log-likelihood would hold {size:,} values, and the limit is {MOST_STORED:,}. "
            "model.posterior(tree).loo() needs none stored, and its log_likelihood(rows=) gives some of the rows."
        )
    chosen = (part for part in parts if len(part.labels[rows]))
    draws = {part.name: labelled(part.block(values, rows), {part.dimension: part.labels[rows]}) for part in chosen}
    return xr.Dataset(draws, chains_and_draws(values))


def _effects(declaration: Declaration, values: Values, centred: frozenset[str]) -> dict[str, xr.DataArray]:
    """The effects, then the PyMC graph's other free variables, which its predictive draws would otherwise redraw."""
    effects, others = {}, {}
    for effect in declaration.effects:
        standard: list[Array] = []
        for component, row in zip(effect.components, effect.factor, strict=True):
            draws = draws_of(declaration.by_level(effect, component), values)
            effects[safe(component.name)] = labelled(draws, levels_of(effect))
            if component.name not in centred:
                *earlier, own = (evaluate(entry, values) for entry in row)
                left = values[component.name] - sum(entry * z for entry, z in zip(earlier, standard, strict=True))
                standard.append(quotient(left, own))
                others[f"{safe(component.name)}_z"] = labelled(standard[-1], levels_of(effect))
    for variable in variables(declaration, joint=True):
        if variable.members[0].matrix and len(variable.members) > 1:
            others[variable.name] = labelled(variable.join(values), {variable.dimension: variable.labels})
    return effects | others


def independent_tree(
    declaration: Declaration, values: Values, log_likelihood: bool | None, centred: frozenset[str] = frozenset()
) -> xr.DataTree:
    """For draws that are independent, and so need no diagnostics."""
    diverging = np.zeros(shape_of(values), dtype=bool)
    statistics = xr.Dataset({"diverging": (CHAIN_AND_DRAW, diverging)}, chains_and_draws(values))
    tree = build_tree(declaration, values, statistics, log_likelihood, centred)
    tree.attrs["sampling_problems"] = ""
    return tree


def values_in(declaration: Declaration, tree: xr.DataTree) -> dict[str, Array]:
    """The draws of each parameter, and of the deviations of `declaration.unscaled`."""
    posterior, values, unscaled = tree["posterior"], dict[str, Array](), declaration.unscaled
    for variable in variables(declaration):
        draws = posterior[variable.name].transpose(*CHAIN_AND_DRAW, ...).to_numpy()
        values |= variable.split(draws if variable.labels is None else draws.reshape(*draws.shape[:2], -1))
    for effect in unscaled.effects:
        for component in effect.components:
            mean = draws_of(unscaled.by_level(effect, component.mean), values)
            values[component.name] = posterior[safe(component.name)].to_numpy() - mean
    return values


def labelled(draws: Array, labels: dict[str, Any]) -> xr.DataArray:
    return xr.DataArray(draws, dims=[*CHAIN_AND_DRAW, *labels], coords=labels)
