"""Posterior draws as the DataTree that ArviZ reads, and back."""

from collections.abc import Iterator, Mapping

import numpy as np
import xarray as xr

from bayeskit.bayes.strata_graph import stratum_densities
from bayeskit.bayes.variables import plain_labels, safe, variables
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.expressions import Constant, Expression, Take, walk
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.strata import stratified
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.terms import lower_terms
from bayeskit.numerics.arrays import Array, spans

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


def build_tree(
    declaration: Declaration, values: Values, statistics: xr.Dataset, log_likelihood: bool | None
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
        labels = (
            {f"{safe(name)}_dim": plain_labels(resolver.labels(resolved))} if resolver.shape(resolved) else {}
        )
        posterior[safe(name)] = _labelled(draws if labels else draws[..., 0], labels)
    kept = [
        name
        for name in (*PYMC_NAMES, "diverging", "energy", "energy_error", "step_size", "n_steps")
        if name in statistics
    ]
    groups = {
        "posterior": posterior,
        "sample_stats": statistics[kept].rename(
            {name: PYMC_NAMES[name] for name in kept if name in PYMC_NAMES}
        ),
    }
    groups["observed_data"], pointwise = _observations(declaration, values, log_likelihood)
    if pointwise:
        groups["log_likelihood"] = pointwise.assign_coords(posterior[list(CHAIN_AND_DRAW)].coords)
    return xr.DataTree.from_dict(groups)


def parameter_draws(declaration: Declaration, tree: xr.DataTree) -> dict[str, Array]:
    values: dict[str, Array] = {}
    for variable in variables(declaration):
        values |= variable.split(tree["posterior"][variable.name].to_numpy())
    return values


def draws_of(expression: Expression, values: Values) -> Array:
    """A resolved expression in each draw. An average is taken within each draw, over all of its rows."""
    parts = list(walk(expression))
    rows = [len(part.value) for part in parts if isinstance(part, Constant) and part.value.ndim]
    rows += [part.positions.size for part in parts if isinstance(part, Take)]
    return _joined([evaluate(expression, batch) for batch in _batches(values, max(rows, default=1))], values)


def _batches(values: Values, rows: int) -> Iterator[dict[str, Array]]:
    """The draws, a few at a time, so that draws times rows stays small."""
    flat = {name: draws.reshape(-1, draws.shape[-1]) for name, draws in values.items()}
    for batch in spans(len(next(iter(flat.values()))), max(16, 500_000 // rows)):
        yield {name: draws[batch] for name, draws in flat.items()}


def _joined(batches: list[Array], values: Values) -> Array:
    return np.concatenate(batches).reshape(*next(iter(values.values())).shape[:2], -1)


def _labelled(draws: Array, labels: dict[str, list]) -> xr.DataArray:
    return xr.DataArray(draws, dims=[*CHAIN_AND_DRAW, *labels], coords=labels)


def _observations(
    declaration: Declaration, values: Values, wanted: bool | None
) -> tuple[xr.Dataset, xr.Dataset]:
    """The observed data, and their log-likelihood in each draw: by stratum, or else by row."""
    observed_data, pointwise = xr.Dataset(), xr.Dataset()
    count = int(np.prod(next(iter(values.values())).shape[:2]))
    strata = declaration.strata
    if wanted is None:
        rows = sum(max(each.rows, each.count) for each in declaration.observed.values())
        rows = rows if strata is None else strata.length
        wanted = count * rows <= MOST_POINTWISE_VALUES
    if strata is not None:
        parts = stratified(declaration)
        name, labels = safe(parts.observed.name), {"stratum": plain_labels(strata.labels)}
        observed_data[name] = xr.DataArray(parts.totals, dims="stratum", coords=labels)
        if wanted:
            densities = stratum_densities(parts)
            pointwise[name] = _labelled(
                _joined([densities(batch) for batch in _batches(values, parts.observed.rows)], values), labels
            )
        return observed_data, pointwise
    layout = Layout(declaration.parameters.values())
    for term in lower_terms(declaration, layout)[0]:
        # Leaving one out means one of the rows that a frequency stands for.
        is_whole = wanted and not (term.weights % 1).any()
        rows = (
            np.repeat(np.arange(len(term.y)), term.weights.astype(int))
            if is_whole
            else np.arange(len(term.y))
        )
        name, labels = safe(term.name), {f"{safe(term.name)}_row": np.arange(len(rows))}
        observed_data[name] = xr.DataArray(term.y[rows], dims=list(labels), coords=labels)
        if wanted:
            density = RowSum(term.log_density(), term.weights)
            with np.errstate(all="ignore"):
                draws = _joined(
                    [density.per_row(layout.free(batch)) for batch in _batches(values, len(term.y))], values
                )
            pointwise[name] = _labelled(draws[..., rows] if is_whole else draws * term.weights, labels)
    return observed_data, pointwise
