"""The checks of a posterior that a report holds."""

from dataclasses import replace
from typing import TYPE_CHECKING, cast

import numpy as np

from bayeskit.api.checks import MOST_PANELS, compared, in_new_groups, replicates
from bayeskit.api.posterior import Posterior
from bayeskit.bayes.batches import shape_of, thinned
from bayeskit.declaration.targets import Target
from bayeskit.errors import BayeskitError
from bayeskit.results.comparison import Check, Record, Sensitivity, Statistic

if TYPE_CHECKING:
    from bayeskit.api.base import BaseModel
    from bayeskit.api.model import Model

# What is kept for each picture: so many data sets, at so many ranks.
SETS, RANKS = 400, 500
ROWS_A_BAND, MOST_BANDS = 15, 10
# Power-scaling needs each row's density in each draw. Past so many, it makes do with fewer draws, down to the least.
MOST_DENSITIES, LEAST_DRAWS = 100_000_000, 400


def criticised(record: Record, model: "BaseModel", targets: list[Target]) -> Record:
    if not model._problem.is_declared:
        return replace(record, omissions=("Predictive checks and prior sensitivity need a model from bayeskit.",))
    tree, rows = record.posterior, sum(each.rows for each in model._declaration.observed.values())
    draws = tree["posterior"].sizes["chain"] * tree["posterior"].sizes["draw"]
    step = max(min(rows * draws // MOST_DENSITIES, draws // LEAST_DRAWS), 1)
    posterior = Posterior(cast("Model", model), tree.isel(draw=slice(None, None, step), missing_dims="ignore"))
    steps = [("predictive check", _with_checks)]
    if targets:
        steps.append(("prior sensitivity", _with_sensitivities))
    for noun, add in steps:
        try:
            record = add(record, posterior, targets)
        except BayeskitError as reason:
            record = replace(record, omissions=(*record.omissions, f"There is no {noun}. {reason}"))
    return record


def _ranked(values: np.ndarray) -> np.ndarray:
    count = values.shape[-1]
    ranks = ((np.arange(min(count, RANKS)) + 0.5) * count / min(count, RANKS)).astype(int)
    return np.sort(values)[..., ranks].astype(float)


def _with_checks(record: Record, posterior: Posterior, targets: list[Target]) -> Record:
    observed = posterior._declaration.observed.values()
    if all(each.censoring is not None for each in observed):
        reason = "There is no predictive check, since the model does not say how the outcomes came to be censored."
        return replace(record, omissions=(*record.omissions, reason))
    declaration, values = posterior._declaration, posterior._values
    # A group's fitted effect has followed its own outcomes, which would make them look extreme within bands of risk.
    some = thinned(values, -(-replicates(declaration, None) // shape_of(values)[0]))
    check = in_new_groups(declaration, some, "posterior", np.random.default_rng(0))
    checks, statistics, table = list[Check](), list[Statistic](), check.table
    for name, sets, seen, is_whole in [each for each in check._columns() if each[2] is not None][:MOST_PANELS]:
        assert seen is not None
        if is_whole and len(seen) >= 2 * ROWS_A_BAND and sets.min() == 0 and max(sets.max(), seen.max()) == 1:
            checks.append(_by_risk(name, sets, seen))
            statistics += _end_bands(checks[-1])
        else:
            checks.append(Check(name, _ranked(sets[:SETS]), _ranked(seen), "counts" if is_whole else "values"))
            statistics += [Statistic(name, word, *map(float, row)) for word, *row in table.loc[name].itertuples()]
    return replace(record, checks=checks, statistics=statistics)


def _by_risk(name: str, sets: np.ndarray, seen: np.ndarray) -> Check:
    """Any model reproduces the overall share of events, so they are counted in bands of the predicted risk."""
    # The sets that rank the rows cannot also judge them: their noise would push the end bands outwards.
    risks, sets = sets[::2].mean(axis=0), sets[1::2]
    bands = np.array_split(np.argsort(risks, kind="stable"), min(len(seen) // ROWS_A_BAND, MOST_BANDS))
    drawn, actual = (
        np.stack([each[..., rows].mean(axis=-1) for rows in bands], axis=-1) for each in (sets[:SETS], seen)
    )
    return Check(name, drawn, actual, "rates")


def _end_bands(check: Check) -> list[Statistic]:
    return [
        Statistic(check.name, f"rate at the {word} risk", *compared(check.sets[:, band], check.seen[band]))
        for word, band in (("lowest", 0), ("highest", -1))
    ]


def _with_sensitivities(record: Record, posterior: Posterior, targets: list[Target]) -> Record:
    if not targets:
        return record
    rows = zip(targets, posterior._sensitivity(targets).itertuples(), strict=True)
    found = [Sensitivity(target.name, float(row.prior), float(row.likelihood), row.diagnosis) for target, row in rows]
    return replace(record, sensitivities=found)
