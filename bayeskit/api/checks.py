"""Predictive checks: the outcomes beside data sets that the priors, or the posterior, would give."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from bayeskit.api.arguments import checked_count
from bayeskit.bayes import predictive
from bayeskit.bayes.batches import Values, count_of, shape_of
from bayeskit.bayes.trees import CHAIN_AND_DRAW, as_dataset, by_row, chains_and_draws
from bayeskit.bayes.variables import safe
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.priors import draw_priors, require_proper_priors
from bayeskit.declaration.simulation import one_row_each
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array
from bayeskit.reporting import text
from bayeskit.results.comparison import is_unusual

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Unless asked for more, a check draws up to this many data sets and this many values in all.
USUAL_SETS, USUAL_VALUES = 1000, 20_000_000
MOST_PANELS = 12


def replicates(declaration: Declaration, draws: int | None) -> int:
    rows = sum(observed.count for observed in declaration.observed.values())
    return int(np.clip(USUAL_VALUES // rows, 40, USUAL_SETS)) if draws is None else checked_count(draws, "draws")


def prior_check(declaration: Declaration, draws: int | None, rng: np.random.Generator) -> "PredictiveCheck":
    require_proper_priors(declaration.reported, "A prior predictive check")
    count = replicates(declaration, draws)
    predictive.require_few(count, sum(each.length for each in (*declaration.reported, *declaration.deviations)))
    values = {name: own[None] for name, own in draw_priors(declaration.reported, rng, count).items()}
    return in_new_groups(declaration, values, "prior", rng)


def in_new_groups(declaration: Declaration, values: Values, source: str, rng: np.random.Generator) -> "PredictiveCheck":
    drawn = dict(values)
    for effect in declaration.effects:
        drawn |= predictive.fresh_deviations(effect, drawn, rng)
    return PredictiveCheck(declaration, declaration.unscaled_values(drawn), source, rng)


def compared(drawn: Array, actual: float) -> tuple[float, ...]:
    """A statistic as observed; its median and central 95% over the data sets; and the share of those above it."""
    above = np.mean(np.sign(drawn - actual) * ~np.isclose(drawn, actual, 1e-12, 0) + 1) / 2
    return float(actual), *np.quantile(drawn, [0.5, 0.025, 0.975]).tolist(), float(above)


class PredictiveCheck:
    """Data sets drawn from the model, from `model.prior_predictive()` or a posterior's `check()`.

    `tree` holds them for ArviZ. They are never censored, so censored outcomes are not set beside them.
    `too_extreme` counts the draws that overflow or leave a mean's range. They are NaN there, and left out elsewhere.
    """

    def __init__(self, declaration: Declaration, values: Values, source: str, rng: np.random.Generator) -> None:
        self._source, drawn, seen = source, xr.Dataset(coords=chains_and_draws(values)), xr.Dataset()
        expanded = one_row_each(declaration).unscaled
        predictive.require_few(count_of(values), sum(observed.rows for observed in expanded.observed.values()))
        self._is_whole, is_lost = {}, np.zeros(shape_of(values), dtype=bool)
        for name, observed in expanded.observed.items():
            name, outcomes = safe(name), predictive.where_possible(expanded, observed, values, rng)
            is_lost |= np.isnan(outcomes).reshape(*is_lost.shape, -1).any(axis=-1)
            rows, self._is_whole[name] = {f"{name}_row": np.arange(observed.rows)}, observed.distribution.support.whole
            drawn[name] = xr.DataArray(outcomes, rows, [*CHAIN_AND_DRAW, *rows, f"{name}_component"][: outcomes.ndim])
            if observed.y is not None and observed.censoring is None:
                seen[name] = by_row(observed.y.astype(outcomes.dtype), name, rows)
        self._is_kept, self.too_extreme = ~is_lost.ravel(), int(is_lost.sum())
        if is_lost.all():
            raise ModelError(f"Every draw from the {source} makes a mean or a scale impossible. Narrow the priors.")
        groups = {source: as_dataset(declaration, values), f"{source}_predictive": drawn, "observed_data": seen}
        self.tree = xr.DataTree.from_dict(groups)

    def _columns(self) -> Iterator[tuple[str, Array, Array | None, bool]]:
        """For each outcome or component: its name, its data sets, what was seen, and whether it is a count."""
        for name, drawn in self.tree[f"{self._source}_predictive"].items():
            seen, sets = (
                self.tree["observed_data"].get(name),
                drawn.to_numpy().reshape(-1, *drawn.shape[2:])[self._is_kept],
            )
            for index in np.ndindex(sets.shape[2:]):
                label, own = f"{name}{list(index) or ''}", (..., *index)
                yield label, sets[own], None if seen is None else seen.to_numpy()[own], self._is_whole[name]

    @property
    def table(self) -> pd.DataFrame:
        """Statistics of each outcome: as `observed`, and their median and central 95% over the data sets.

        `above` is the share of data sets with a larger value, ties counting half. Near 0 or 1, the data are unusual.
        """
        rows = {}
        for name, sets, seen, is_whole in self._columns():
            statistics: dict[str, Any] = {"mean": np.mean, "sd": np.std, "min": np.min, "max": np.max}
            statistics = statistics if sets.shape[1] > 1 else {"value": np.mean}
            statistics |= {"zeros": lambda y, axis: np.mean(y == 0, axis)} if is_whole and sets.shape[1] > 1 else {}
            for word, statistic in statistics.items():
                with np.errstate(all="ignore"):
                    own, actual = statistic(sets, axis=-1), np.nan if seen is None else statistic(seen, axis=-1)
                    rows[name, word] = compared(own, actual)
        index = pd.MultiIndex.from_tuples(rows, names=["outcome", "statistic"])
        return pd.DataFrame(list(rows.values()), index, ["observed", "median", "lower", "upper", "above"], dtype=float)

    def plot(self, ax: Any = None) -> "Figure":
        """For each outcome (the first 12), what was seen against the range of the data sets."""
        from bayeskit.reporting.checks import draw_check
        from bayeskit.reporting.plots import axes_for

        columns = list(self._columns())[:MOST_PANELS]
        axes = axes_for(ax, len(columns), "outcome")
        for each, column in zip(axes, columns, strict=True):
            draw_check(each, *column, self._source)
        return cast("Figure", axes[0].figure)

    def __repr__(self) -> str:
        rows = []
        for row in self.table.itertuples():
            cells = text.number(row.observed), text.number(row.median), text.interval(row.median, row.lower, row.upper)
            rows.append([*row.Index, *cells, "unusual" * is_unusual(float(row.above))])
        sizes = self.tree[self._source].sizes
        title = f"{self._source.capitalize()} predictive check, on {sizes['chain'] * sizes['draw']:,} data sets"
        title += f", less {self.too_extreme:,} that were too extreme to simulate" * bool(self.too_extreme)
        return "\n".join([title, *text.aligned(["", "", "observed", "median", "central 95%", ""], rows, {2, 3})])
