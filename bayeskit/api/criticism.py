"""The checks of a posterior that a report holds."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from bayeskit.api.checks import MOST_PANELS
from bayeskit.api.posterior import Posterior
from bayeskit.declaration.targets import Target
from bayeskit.errors import BayeskitError
from bayeskit.results.comparison import Check, Record, Sensitivity, Statistic

if TYPE_CHECKING:
    from bayeskit.api.base import BaseModel
    from bayeskit.api.model import Model

# What is kept for each picture: so many data sets, at so many ranks.
SETS, RANKS = 400, 500
# Power-scaling needs each row's density in each draw. Past so many, it makes do with fewer draws, down to the least.
MOST_DENSITIES, LEAST_DRAWS = 100_000_000, 400


def criticised(record: Record, model: "BaseModel", targets: list[Target]) -> Record:
    if not model._problem.is_declared:
        return replace(record, omissions=("Predictive checks and prior sensitivity need a model from bayeskit.",))
    tree, rows = record.posterior, sum(each.rows for each in model._declaration.observed.values())
    draws = tree["posterior"].sizes["chain"] * tree["posterior"].sizes["draw"]
    step = max(min(rows * draws // MOST_DENSITIES, draws // LEAST_DRAWS), 1)
    posterior = Posterior(cast("Model", model), tree.isel(draw=slice(None, None, step), missing_dims="ignore"))
    for noun, add in (("predictive check", _with_checks), ("prior sensitivity", _with_sensitivities)):
        try:
            record = add(record, posterior, targets)
        except BayeskitError as reason:
            record = replace(record, omissions=(*record.omissions, f"There is no {noun}. {reason}"))
    return record


def _thinned(values: np.ndarray) -> np.ndarray:
    count = values.shape[-1]
    ranks = ((np.arange(min(count, RANKS)) + 0.5) * count / min(count, RANKS)).astype(int)
    return np.sort(values)[..., ranks].astype(float)


def _with_checks(record: Record, posterior: Posterior, targets: list[Target]) -> Record:
    observed = posterior._declaration.observed.values()
    if all(each.censoring is not None for each in observed):
        reason = "There is no predictive check, since the model does not say how the outcomes came to be censored."
        return replace(record, omissions=(*record.omissions, reason))
    check = posterior.check(seed=0)
    columns = [(name, sets, seen, is_whole) for name, sets, seen, is_whole in check._columns() if seen is not None]
    checks = [
        Check(name, _thinned(sets[:SETS]), _thinned(seen), whole) for name, sets, seen, whole in columns[:MOST_PANELS]
    ]
    table = check.table.dropna(subset="observed").loc[[each.name for each in checks]]
    statistics = [Statistic(*key, *map(float, values)) for key, *values in table.itertuples()]
    return replace(record, checks=checks, statistics=statistics)


def _with_sensitivities(record: Record, posterior: Posterior, targets: list[Target]) -> Record:
    if not targets:
        return record
    rows = zip(targets, posterior._sensitivity(targets).itertuples(), strict=True)
    found = [Sensitivity(target.name, float(row.prior), float(row.likelihood), row.diagnosis) for target, row in rows]
    return replace(record, sensitivities=found)
