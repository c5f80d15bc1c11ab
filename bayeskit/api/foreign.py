"""A model that was written in PyMC."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any, NoReturn

import numpy as np
import pymc as pm
import xarray as xr

from bayeskit.api.arguments import generator
from bayeskit.api.base import BaseModel
from bayeskit.api.bayesian_rows import add_rows
from bayeskit.api.findings import Findings
from bayeskit.bayes.diagnostics import check
from bayeskit.bayes.foreign.problem import ForeignProblem
from bayeskit.bayes.foreign.reading import Reading, read
from bayeskit.bayes.influence import Priors
from bayeskit.bayes.nuts import Settings
from bayeskit.bayes.pymc_samplers import require_sampler, run_pymc
from bayeskit.bayes.trees import require_room, values_in
from bayeskit.numerics.arrays import Array


class PyMCModel(BaseModel):
    """A copy of a PyMC model and its data, from `bk.from_pymc`. Its likelihoods are profiles.

    Targets are its free variables, expressions in them, and Deterministics that are elementwise functions of them.
    """

    _reading: Reading

    def __init__(self, model: pm.Model, ranges: Mapping[str, Any], roles: Mapping[str, str]) -> None:
        reading = read(model, ranges, roles)
        self.__dict__.update(_reading=reading, _declaration=reading.declaration)

    @cached_property
    def _problem(self) -> ForeignProblem:
        return ForeignProblem(self._reading)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AttributeError(
            f"A model from PyMC has no {name!r}: it has fit, likelihood, kinds, test, confidence, sample and compare. "
            "For its posterior, use ArviZ on the tree from sample(), or declare the model with bk.Model."
        )

    def __repr__(self) -> str:
        return self._reading.description

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        seed: Any = None,
        *,
        tune: int = 1000,
        target_accept: float | None = None,
        log_likelihood: bool | None = None,
        sampler: str = "nutpie",
        progress: bool | None = None,
    ) -> xr.DataTree:
        """`pm.sample` on the model as it was written, with bayeskit's diagnostics. `ranges` have no part in it."""
        require_sampler(sampler)
        settings, model = Settings(draws, chains, tune, target_accept, progress), self._reading.model
        require_room(self._declaration, (draws + tune) * chains)
        tree = run_pymc(model, settings, sampler, generator(seed), self._reading.initvals)
        if log_likelihood:
            pm.compute_log_likelihood(tree, model=model, progressbar=False)
        tree.attrs["sampler"] = sampler
        check(tree, self._declaration, [each.name for each in self._reading.latents])
        return tree

    def _add_posteriors(self, found: list[Findings], level: float, seed: Any, sampling: dict[str, Any]) -> xr.DataTree:
        tree, reading = self.sample(seed=seed, **sampling), self._reading

        def log_priors() -> Array:
            names = [each.name for each in reading.model.free_RVs if each not in reading.latents]
            logs = pm.stats.compute_log_prior(
                tree, var_names=names, model=reading.model, extend_inferencedata=False, progressbar=False
            )
            return np.dstack([each.to_numpy().reshape(*each.shape[:2], -1) for each in logs.values()]).sum(axis=-1)

        priors = Priors(cache(log_priors), reading.is_cut_off or "prior" in reading.roles.values())
        add_rows(found, tree, values_in(self._declaration, tree), priors, level)
        return tree
