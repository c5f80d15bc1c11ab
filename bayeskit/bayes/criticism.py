"""Leave-one-out cross-validation and power-scaling, by ArviZ, from a block of rows at a time."""

import gc
import warnings
from dataclasses import replace
from typing import Any

import arviz as az
import numpy as np
import xarray as xr
from scipy import special

from bayeskit.bayes.batches import Values, count_of
from bayeskit.bayes.pointwise import Pointwise
from bayeskit.bayes.trees import CHAIN_AND_DRAW, chains_and_draws
from bayeskit.declaration.distributions.priors import Jeffreys
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.priors import log_prior
from bayeskit.errors import SamplingWarning, warn
from bayeskit.numerics.arrays import Array


def loo(parts: list[Pointwise], values: Values, posterior: xr.Dataset) -> Any:
    """As `az.loo` gives for all the observations' rows together, but without the weights, which are as large."""
    sizes = az.ess(posterior, method="mean")
    efficiency = float(np.nanmean(np.hstack([each.values.ravel() for each in sizes.values()]))) / count_of(values)
    found, columns = None, []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for block, repeats in (each for part in parts for each in part.blocks(values)):
            pointwise = xr.Dataset({"outcomes": ([*CHAIN_AND_DRAW, "row"], block)})
            found = az.loo(xr.DataTree.from_dict({"log_likelihood": pointwise}), pointwise=True, reff=efficiency)
            fitted = special.logsumexp(block, axis=(0, 1)) - np.log(count_of(values))
            columns.append(np.repeat([found.elpd_i, found.pareto_k, fitted], repeats, axis=1))
            if len(columns) % 2 == 0:
                gc.collect()  # Trees are cycles of references, and would keep their blocks.
    assert found is not None
    dimension = parts[0].dimension if len(parts) == 1 else "row"
    scores, shapes, fitted = (xr.DataArray(each, dims=dimension) for each in np.hstack(columns))
    if doubtful := int((shapes > found.good_k).sum()):
        warn(
            f"LOO is unreliable for {doubtful:,} of {len(shapes):,} rows, whose Pareto k is above "
            f"{found.good_k:.2f}: each moves the posterior too much. See .pareto_k, or try heavier tails.",
            SamplingWarning,
        )
    return replace(
        found,
        elpd=float(scores.sum()),
        se=float(np.sqrt(len(scores) * scores.var(ddof=min(1, len(scores) - 1)))),
        p=float((fitted - scores).sum()),
        log_weights=None,
        n_data_points=len(scores),
        warning=bool(doubtful),
        elpd_i=scores,
        pareto_k=shapes,
    )


def log_priors(declaration: Declaration, values: Values) -> Array:
    """Their total in each draw, up to a constant. A random effect's distribution is no prior."""
    total = sum(log_prior(parameter, values) for parameter in declaration.reported)
    if any(isinstance(parameter.prior, Jeffreys) for parameter in declaration.reported):
        from bayeskit.bayes.jeffreys_graph import log_densities

        total = total + log_densities(declaration, values)
    return np.asarray(total)


def totals(declaration: Declaration, parts: list[Pointwise], values: Values) -> dict[str, xr.Dataset]:
    """The two groups that power-scaling reads. It needs only their totals."""
    likelihood = sum(block @ repeats for part in parts for block, repeats in part.blocks(values))
    groups = {"log_likelihood": likelihood, "log_prior": log_priors(declaration, values)}
    return {
        name: xr.Dataset({"total": (CHAIN_AND_DRAW, each)}, chains_and_draws(values)) for name, each in groups.items()
    }
