"""A declaration's posterior draws, checked and labelled."""

import numpy as np
import xarray as xr

from bayeskit.bayes.compiled import CompiledPosterior
from bayeskit.bayes.diagnostics import check
from bayeskit.bayes.discrete import exact_draws, is_discrete
from bayeskit.bayes.graph import to_pymc
from bayeskit.bayes.nuts import Settings, run_nuts
from bayeskit.bayes.pymc_samplers import require_sampler, run_pymc
from bayeskit.bayes.starts import find_modes
from bayeskit.bayes.trees import build_tree, independent_tree, require_room, values_in
from bayeskit.declaration.model import Declaration
from bayeskit.likelihood.problem import Problem


def sample(
    declaration: Declaration, settings: Settings, sampler: str, rng: np.random.Generator, log_likelihood: bool | None
) -> xr.DataTree:
    require_sampler(sampler)
    require_room(declaration, (settings.draws + settings.tune) * settings.chains)
    if sampler != "nutpie":
        model = to_pymc(declaration)
        theirs = run_pymc(model, settings, sampler, rng)
        values, statistics = values_in(declaration, theirs), theirs["sample_stats"].to_dataset()
        centred = frozenset(variable.name for variable in model.free_RVs)
    elif is_discrete(declaration):
        values = exact_draws(Problem(declaration), (settings.chains, settings.draws), rng)
        return independent_tree(declaration, values, log_likelihood)
    else:
        density = CompiledPosterior(declaration)
        points, statistics = run_nuts(density, find_modes(density, rng), settings, density.is_native, rng)
        values, centred = density.natural(points, rng), density.arrangement.centred
    tree = build_tree(declaration, values, statistics, log_likelihood, centred)
    tree.attrs["sampler"] = sampler
    check(tree, declaration)
    return tree
