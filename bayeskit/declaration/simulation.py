"""Drawing new outcomes from a declaration."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, repeat
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.drawing import draw_censoring, draw_from_baseline, draw_outcomes
from bayeskit.declaration.expressions import Column, Constant, Expression, Several
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observation import Observation
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.rows import Drawn, Outcomes, written_on_rows
from bayeskit.declaration.strata import draw_given_totals
from bayeskit.errors import ModelError, listing, suggestion
from bayeskit.numerics.arrays import Array

MOST_EXPANDED_ROWS = 20_000_000


def parameter_values(declaration: Declaration, given: Any) -> dict[str, Array]:
    """A vector for each parameter, from values by parameter or by element. Stratum effects are zero."""
    if not hasattr(given, "items"):
        raise ModelError("Give the parameters' values as a dict or a Series by name, such as fit.estimates.")
    remaining = dict(given.items())
    values = {
        name: np.zeros(parameter.length) if parameter.eliminated else _take_value(parameter, remaining)
        for name, parameter in declaration.parameters.items()
    }
    for name in remaining:
        raise ModelError(f"There is no parameter {name!r}. {suggestion(name, values)}")
    return values


def _take_value(parameter: Parameter, remaining: dict[str, Any]) -> Array:
    if parameter.name in remaining:
        value = remaining.pop(parameter.name)
        if parameter.by and isinstance(value, Mapping | pd.Series):
            value = pd.Series(value).reindex(parameter.labels)
    else:
        missing = [name for name in parameter.element_names if name not in remaining]
        if missing:
            raise ModelError(f"A value is needed for {listing(missing)}. Give one for every parameter, by name.")
        value = [remaining.pop(name) for name in parameter.element_names]
    try:
        vector = np.broadcast_to(np.asarray(value, dtype=float), parameter.length)
    except (TypeError, ValueError):
        raise ModelError(f"{parameter.name!r} needs {parameter.length} number{'s' * (parameter.length > 1)}.") from None
    if not parameter.admits(vector):
        raise ModelError(f"The value of {parameter.name!r} must be finite and in {parameter.domain}, not {value}.")
    return vector


def simulate(
    declaration: Declaration, given: Any, rng: np.random.Generator, censoring: Any = None, baseline: Any = None
) -> Declaration:
    values = simulated_values(declaration, given)
    declaration = one_row_each(declaration)
    return holding(declaration, draw_all(declaration, values, repeat(rng), censoring, baseline))


def simulated_values(declaration: Declaration, given: Any) -> dict[str, Array]:
    return parameter_values(declaration, _without_idle_correlations(declaration, given))


def draw_all(
    declaration: Declaration,
    values: dict[str, Array],
    streams: Iterator[np.random.Generator],
    censoring: Any,
    baseline: Any,
) -> Outcomes:
    """One set of outcomes. Each effect, observation and censoring takes the next of the `streams`."""
    for effect in declaration.effects:
        values = values | effect.draw(values, next(streams))
    if baseline is not None and not declaration.is_cox:
        raise ModelError("baseline= belongs with a Cox model. This one states its whole distribution.")
    any_censored, drawn = any(written.is_censored for written in declaration.observations.values()), {}
    for name, observed in declaration.observed.items():
        if declaration.is_cox:
            y = draw_from_baseline(observed, values, baseline, next(streams))
        elif declaration.strata is not None:
            y = draw_given_totals(declaration, values, next(streams))
        else:
            y = draw_outcomes(observed, values, next(streams))
        drawn[name] = Drawn(y)
        if declaration.observations[name].is_censored or (censoring is not None and not any_censored):
            if observed.distribution.width:
                raise ModelError(f"An outcome of {name!r} has several components, so it takes no censoring=.")
            ends = draw_censoring(observed, censoring, declaration.data, next(streams))
            drawn[name] = Drawn(
                np.minimum(y, np.floor(ends) if observed.distribution.support.whole else ends), y <= ends
            )
    return drawn


def holding(declaration: Declaration, outcomes: Outcomes) -> Declaration:
    """The declaration as it would have been written for these outcomes."""
    columns = dict[str, Any]()
    observations = {
        name: _holding(written, outcomes[name][0 if declaration.observed[name].is_scalar else slice(None)], columns)
        for name, written in declaration.observations.items()
    }
    return declaration.retied(None if declaration.data is None else declaration.data.assign(**columns), observations)


def _without_idle_correlations(declaration: Declaration, given: Any) -> Any:
    """A fit has no estimate of the correlation with an effect whose SD is zero, and any value will do."""
    if not hasattr(given, "items"):
        return given
    given = dict(given.items())
    for effect in declaration.effects:
        for pair, correlation in zip(
            combinations(effect.components, 2), effect.components[0].correlations, strict=True
        ):
            if str(correlation) in given and any(np.all(given.get(str(each.sd)) == 0) for each in pair):
                given[str(correlation)] = 0.0
    return given


def _stored(written: Expression | None, new: Array, columns: dict[str, Any], labels: Any = None) -> Expression:
    """What stands for the new values: the same column, which is to be overwritten, or else the numbers."""
    if isinstance(written, Column):
        columns[written.name] = new if labels is None else pd.Categorical.from_codes(new, labels, len(labels) > 2)
        return written
    return Constant(np.asarray(new, dtype=float))


def _holding(written: Observation, drawn: Drawn, columns: dict[str, Any]) -> Observation:
    times, seen = drawn.y, drawn.seen
    if written.distribution.width:
        parts = written.values.children if written.values is not None else [None] * times.shape[-1]
        stored = (_stored(part, new, columns) for part, new in zip(parts, times.T, strict=True))
        return replace(written, values=Several(children=tuple(stored)))
    if seen is None:
        return replace(written, values=_stored(written.values, times, columns, written.labels))
    is_whole = written.distribution.support.whole
    if written.values is None and written.is_censored:
        lower, upper = times + is_whole * ~seen, np.where(seen, times, np.inf)
        return replace(
            written, lower=_stored(written.lower, lower, columns), upper=_stored(written.upper, upper, columns)
        )
    return replace(
        written, values=_stored(written.values, times, columns), event=_stored(written.event, 1 * seen, columns)
    )


def one_row_each(declaration: Declaration) -> Declaration:
    """Repeat each row as often as its weight says, since each of those outcomes is drawn separately."""
    if all(observed.weights is None for observed in declaration.observed.values()):
        return declaration
    (name, observed), *others = declaration.observed.items()
    weights = observed.weights
    if others or weights is None or (weights % 1).any() or weights.sum() > MOST_EXPANDED_ROWS:
        raise ModelError(
            "Each weighted row is drawn as often as its weight, which needs a model of one observation "
            f"with whole-number weights that sum to at most {MOST_EXPANDED_ROWS:,}."
        )
    rows = np.repeat(np.arange(observed.rows), weights.astype(int))
    written, data = declaration.observations[name], declaration.data
    if data is not None and len(data) == observed.rows:
        data = data.iloc[rows].reset_index(drop=True)
        if isinstance(written.weights, Column):
            data = data.assign(**{written.weights.name: 1})
    expanded = replace(written_on_rows(written, rows, observed.rows), weights=None)
    if observed.is_scalar:
        expanded = _holding(replace(expanded, values=None), Drawn(observed.outcomes[rows]), {})
    return declaration.retied(data, {name: expanded})
