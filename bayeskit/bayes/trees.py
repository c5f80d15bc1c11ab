"""Posterior draws as the DataTree that ArviZ reads, and back."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr

from bayeskit.bayes.strata_graph import stratum_densities
from bayeskit.bayes.variables import levels_of, plain_labels, safe, variables
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.expressions import Constant, Expression, Take, walk
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.strata import stratified
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.terms import lower_terms, row_densities
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.special import quotient

# Unless asked for, pointwise log-likelihoods are stored only up to this many values (200 MB).
MOST_POINTWISE_VALUES = 25_000_000
CHAIN_AND_DRAW = ("chain", "draw")
PYMC_NAMES = {
    "depth": "tree_depth",
    "maxdepth_reached": "reached_max_treedepth",
    "logp": "lp",
    "mean_tree_accept": "acceptance_rate",
}

type Values = Mapping[str, Array]
type Outcomes = tuple[str, dict[str, Any], Array, Array | None]
"""An observation's name, its coordinate, its values, and their log-likelihood in each draw if wanted."""


def build_tree(
    declaration: Declaration,
    values: Values,
    statistics: xr.Dataset,
    log_likelihood: bool | None,
    centred: frozenset[str] = frozenset(),
) -> xr.DataTree:
    """`values` holds each parameter's draws by chain, draw and element."""
    posterior = xr.Dataset(coords={name: statistics[name] for name in CHAIN_AND_DRAW})
    for variable in variables(declaration):
        labels = {} if variable.labels is None else {variable.dimension: variable.labels}
        posterior[variable.name] = _labelled(variable.join(values), labels)
    resolver = declaration.resolver()
    for name, expression in declaration.derived.items():
        resolved = resolver(expression, rows=False)
        draws = draws_of(resolved, values)
        labels = {f"{safe(name)}_dim": plain_labels(resolver.labels(resolved))} if resolver.shape(resolved) else {}
        posterior[safe(name)] = _labelled(draws if labels else draws[..., 0], labels)
    posterior.update(_effects(declaration.unscaled, values, centred))
    kept = [
        name
        for name in (*PYMC_NAMES, *PYMC_NAMES.values(), "diverging", "energy", "energy_error", "step_size", "n_steps")
        if name in statistics
    ]
    groups = {
        "posterior": posterior,
        "sample_stats": statistics[kept].rename({name: PYMC_NAMES[name] for name in kept if name in PYMC_NAMES}),
    }
    if log_likelihood is None:
        log_likelihood = statistics["diverging"].size * _pointwise_size(declaration) <= MOST_POINTWISE_VALUES
    groups["observed_data"], pointwise = xr.Dataset(), xr.Dataset()
    outcomes = _by_stratum if declaration.is_by_stratum else _by_row
    for name, coordinate, y, densities in outcomes(declaration.unscaled, values, log_likelihood):
        dimensions = [*coordinate, *[f"{name}_component"] * (y.ndim - 1)]
        groups["observed_data"][name] = xr.DataArray(y, coordinate, dimensions)
        if densities is not None:
            pointwise[name] = _labelled(densities, coordinate)
    if pointwise:
        groups["log_likelihood"] = pointwise.assign_coords(posterior[list(CHAIN_AND_DRAW)].coords)
    return xr.DataTree.from_dict(groups)


def _effects(declaration: Declaration, values: Values, centred: frozenset[str]) -> dict[str, xr.DataArray]:
    """The effects, then the PyMC graph's other free variables, which its predictive draws would otherwise redraw."""
    effects, others = {}, {}
    for effect in declaration.effects:
        standard: list[Array] = []
        for component, row in zip(effect.components, effect.factor, strict=True):
            draws = draws_of(declaration.by_level(effect, component), values)
            effects[safe(component.name)] = _labelled(draws, levels_of(effect))
            if component.name not in centred:
                *earlier, own = (evaluate(entry, values) for entry in row)
                left = values[component.name] - sum(entry * z for entry, z in zip(earlier, standard, strict=True))
                standard.append(quotient(left, own))
                others[f"{safe(component.name)}_z"] = _labelled(standard[-1], levels_of(effect))
    for variable in variables(declaration, joint=True):
        if variable.members[0].matrix and len(variable.members) > 1:
            others[variable.name] = _labelled(variable.join(values), {variable.dimension: variable.labels})
    return effects | others


def independent_tree(declaration: Declaration, values: Values, log_likelihood: bool | None) -> xr.DataTree:
    """For draws that are independent, and so need no diagnostics."""
    shape = next(iter(values.values())).shape[:2]
    coordinates = dict(zip(CHAIN_AND_DRAW, map(np.arange, shape), strict=True))
    statistics = xr.Dataset({"diverging": (CHAIN_AND_DRAW, np.zeros(shape, dtype=bool))}, coordinates)
    tree = build_tree(declaration, values, statistics, log_likelihood)
    tree.attrs["sampling_problems"] = ""
    return tree


def values_in(declaration: Declaration, tree: xr.DataTree) -> dict[str, Array]:
    """The draws of each parameter, and of the deviations of `declaration.unscaled`."""
    posterior, values, unscaled = tree["posterior"], dict[str, Array](), declaration.unscaled
    for variable in variables(declaration):
        draws = posterior[variable.name].to_numpy()
        values |= variable.split(draws if variable.labels is None else draws.reshape(*draws.shape[:2], -1))
    for effect in unscaled.effects:
        for component in effect.components:
            mean = draws_of(unscaled.by_level(effect, component.mean), values)
            values[component.name] = posterior[safe(component.name)].to_numpy() - mean
    return values


def draws_of(expression: Expression, values: Values) -> Array:
    """A resolved expression in each draw. An average is taken within each draw, over all of its rows."""
    parts = list(walk(expression))
    rows = [len(part.value) for part in parts if isinstance(part, Constant) and part.value.ndim]
    rows += [part.positions.size for part in parts if isinstance(part, Take)]
    batches = in_batches(values, max(rows, default=1))
    return joined([_for_each_draw(evaluate(expression, batch), batch) for batch in batches], values)


def _for_each_draw(found: Array, batch: Values) -> Array:
    return np.broadcast_to(found, (len(next(iter(batch.values()))), found.shape[-1]))


def in_batches(values: Values, rows: int) -> Iterator[dict[str, Array]]:
    """The draws, a few at a time, so that draws times rows stays small."""
    flat = {name: draws.reshape(-1, draws.shape[-1]) for name, draws in values.items()}
    for batch in spans(len(next(iter(flat.values()))), max(16, 500_000 // rows)):
        yield {name: draws[batch] for name, draws in flat.items()}


def joined(batches: list[Array], values: Values) -> Array:
    """Results for the batches, by chain and draw again."""
    return np.concatenate(batches).reshape(*next(iter(values.values())).shape[:2], *batches[0].shape[1:])


def _labelled(draws: Array, labels: dict[str, Any]) -> xr.DataArray:
    return xr.DataArray(draws, dims=[*CHAIN_AND_DRAW, *labels], coords=labels)


def _pointwise_size(declaration: Declaration) -> float:
    if declaration.strata is not None:
        return declaration.strata.length
    return sum(max(observed.rows, observed.count) for observed in declaration.observed.values())


def _by_stratum(declaration: Declaration, values: Values, pointwise: bool) -> Iterator[Outcomes]:
    parts, draws = stratified(declaration), None
    # With one stratum there is nothing to leave out.
    if pointwise and declaration.strata is not None:
        draws = joined(list(map(stratum_densities(parts), in_batches(values, parts.observed.rows))), values)
    yield safe(parts.observed.name), {"stratum": plain_labels(parts.labels)}, parts.totals, draws


def _by_row(declaration: Declaration, values: Values, pointwise: bool) -> Iterator[Outcomes]:
    layout = Layout(declaration.parameters.values())
    terms = []
    if pointwise:
        terms = (
            Structure(declaration, layout).conditional_terms()
            if declaration.effects
            else lower_terms(declaration, layout)[0]
        )
        layout = Layout([*declaration.parameters.values(), *declaration.deviations])
    for name, observed in declaration.observed.items():
        rows, weights, draws = np.arange(observed.rows), observed.frequencies, None
        if pointwise:
            own = [term for term in terms if term.name == name and term.rows is not None]
            with np.errstate(all="ignore"):
                batches = in_batches(values, len(rows))
                draws = joined([row_densities(own, len(rows), layout.free(batch)) for batch in batches], values)
            if (weights % 1).any():
                draws *= weights
            elif (weights != 1).any():
                # Leaving one out means one of the rows that a frequency stands for.
                rows = np.repeat(rows, weights.astype(int))
                draws = draws[..., rows]
        yield safe(name), {f"{safe(name)}_row": np.arange(len(rows))}, observed.outcomes[rows], draws
