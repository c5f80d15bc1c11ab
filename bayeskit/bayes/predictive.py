"""Outcomes drawn once for each draw of the parameters: on the model's own rows, or on new ones."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayeskit.bayes.batches import Values, count_of, draws_of, in_batches, in_each_draw, joined, shape_of
from bayeskit.declaration.components import stacked
from bayeskit.declaration.drawing import draw_outcomes
from bayeskit.declaration.effects import Effect, Groups
from bayeskit.declaration.expressions import Constant, Expression
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observation import Observation
from bayeskit.declaration.observed import Observed, tie
from bayeskit.declaration.populations import Census
from bayeskit.declaration.rows import on_rows
from bayeskit.declaration.strata import draw_given_totals
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.numerics.arrays import Array

MOST_PREDICTED, MOST_TOTALLED = 200_000_000, 5_000_000_000


def fresh_deviations(effect: Effect, values: Values, rng: np.random.Generator) -> dict[str, Array]:
    standard = rng.normal(size=(*shape_of(values), len(effect.groups.levels), len(effect.names), 1))
    return dict(zip(effect.names, np.moveaxis((effect.factors(values) @ standard)[..., 0], -1, 0), strict=True))


def _as_declared(declaration: Declaration, values: Values) -> dict[str, Array]:
    """From the deviations of `declaration.unscaled`."""
    values = dict(values)
    for effect in (effect for effect in declaration.effects if effect.is_scaled):
        for component in effect.components:
            values[component.name] = values[component.name] / draws_of(
                declaration.by_level(effect, component.sd), values
            )
    return values


def on_new_rows(
    declaration: Declaration, data: pd.DataFrame, values: Values, rng: np.random.Generator
) -> tuple[Declaration, Values]:
    """A group that the model has seen keeps its own effects, and a new one gets new ones in each draw."""
    values, effects = _as_declared(declaration, values), []
    for effect in declaration.effects:
        effects.append(moved := replace(effect, groups=Groups.of(data, effect.groups.by)))
        seen = effect.groups.codes_on(data)[moved.groups.first_rows]
        for name, fresh in fresh_deviations(moved, values, rng).items():
            values[name] = np.where(seen >= 0, values[name][..., seen], fresh)
    return replace(declaration, data=data, effects=tuple(effects), home=declaration.data), values


def bare(written: Observation) -> Observation:
    """With its outcomes yet to come: whole, but truncated as declared."""
    return Observation(written.distribution, None, least=written.least, most=written.most)


def uncollected(declaration: Declaration, name: str, rows: int) -> Observed:
    return replace(tie(name, bare(declaration.observations[name]), declaration.resolver()), rows=rows)


def require_few(draws: int, rows: int) -> None:
    if draws * rows > MOST_PREDICTED:
        raise ModelError(
            f"{draws:,} draws for {rows:,} rows is past the limit of {MOST_PREDICTED:,} values. "
            "Ask for fewer with draws=, or for fewer rows."
        )


def mean_draws(means: list[Expression], values: Values, rows: int) -> Array:
    """By chain, draw, row and mean."""
    batches = in_batches(values, rows * len(means))
    return joined([stacked(np, [in_each_draw(mean, batch, rows) for mean in means]) for batch in batches], values)


def outcome_draws(declaration: Declaration, observed: Observed, values: Values, rng: np.random.Generator) -> Array:
    """By chain, draw and row. With `strata()` each stratum keeps its total."""
    if declaration.is_cox:
        raise NotApplicableError("A Cox model leaves its baseline out, so it predicts no times. Use family='weibull'.")
    found = []
    for batch in in_batches(values, observed.rows):
        count = len(next(iter(batch.values())))
        if declaration.strata is None:
            drawn = draw_outcomes(_end_to_end(observed, batch, count), {}, rng)
            found.append(drawn.reshape(count, observed.rows, *drawn.shape[1:]))
        else:
            each = ({name: draws[index] for name, draws in batch.items()} for index in range(count))
            found.append(np.array([draw_given_totals(declaration, one, rng) for one in each]))
    return joined(found, values)


def total_draws(declaration: Declaration, census: Census, values: Values, rng: np.random.Generator) -> Array:
    """The sum of a new outcome for each unit that was not sampled, by chain and draw."""
    counts = census.counts
    is_summed = census.written.distribution.summed(1.0) is not None
    if count_of(values) * (drawn := len(counts) if is_summed else int(counts.sum())) > MOST_TOTALLED:
        raise ModelError(
            f"{count_of(values):,} draws for {drawn:,} units is past the limit of {MOST_TOTALLED:,} outcomes. "
            "Sample fewer with draws=, or leave the posterior out."
        )
    totals = []
    for batch in in_batches(values, max(drawn // 8, 1), least=1):
        on_rest, own = on_new_rows(declaration, census.rest, {name: v[None] for name, v in batch.items()}, rng)
        observed = uncollected(on_rest, census.name, len(counts))
        if (summed := observed.distribution.summed(Constant(counts))) is not None:
            observed = replace(observed, distribution=summed)
        else:
            observed = on_rows(observed, np.repeat(np.arange(len(counts)), counts.astype(int)))
        totals.append(outcome_draws(on_rest, observed, own, rng)[0].sum(axis=-1))
    return joined(totals, values)


def where_possible(declaration: Declaration, observed: Observed, values: Values, rng: np.random.Generator) -> Array:
    """As `outcome_draws`, but NaN in a draw whose values are too extreme to simulate from, as vague priors give."""
    try:
        return outcome_draws(declaration, observed, values, rng)
    except ModelError:
        shape, width = shape_of(values), observed.distribution.width
        if shape == (1, 1):
            return np.full((1, 1, observed.rows, *[width] * bool(width)), np.nan)
    axis = int(shape[1] > 1)
    halves = [{name: np.array_split(draws, 2, axis)[half] for name, draws in values.items()} for half in (0, 1)]
    return np.concatenate([where_possible(declaration, observed, half, rng) for half in halves], axis)


def _end_to_end(observed: Observed, batch: Values, count: int) -> Observed:
    """The rows of every draw as one long observation with known arguments."""

    def known(part: Expression | Array) -> Constant:
        return Constant(
            in_each_draw(part if isinstance(part, Expression) else Constant(part), batch, observed.rows).ravel()
        )

    window = observed.truncation and replace(
        observed.truncation, after=known(observed.truncation.after), until=known(observed.truncation.until)
    )
    return replace(
        observed, distribution=observed.distribution.mapped(known), truncation=window, rows=count * observed.rows
    )
