"""Drawing new outcomes from a declaration."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.distributions.base import Observation
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.expressions import (
    Column,
    Constant,
    Expression,
    Fold,
    Pick,
    as_expression,
    with_children,
)
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.parameters import Parameter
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
    if not (parameter.range.admits(vector) & np.isfinite(vector)).all():
        raise ModelError(f"The value of {parameter.name!r} must be finite and in {parameter.range}, not {value}.")
    return vector


def simulate(declaration: Declaration, given: Any, rng: np.random.Generator) -> Declaration:
    values = parameter_values(declaration, given)
    declaration = _one_row_each(declaration)
    data, observations = declaration.data, dict(declaration.observations)
    for name, observed in declaration.observed.items():
        outcomes, written = _draw(declaration, observed, values, rng), observations[name]
        if isinstance(written.values, Column) and data is not None:
            column = outcomes if written.labels is None else pd.Categorical.from_codes(outcomes, written.labels)
            data = data.assign(**{written.values.name: column})
        else:
            observations[name] = replace(written, values=as_expression(outcomes[0] if observed.is_scalar else outcomes))
    return declaration.retied(data, observations)


def _draw(declaration: Declaration, observed: Observed, values: dict[str, Array], rng: np.random.Generator) -> Array:
    distribution = observed.distribution
    if declaration.strata is not None:
        return draw_given_totals(declaration, values, rng)
    arguments = {name: evaluate(argument, values) for name, argument in distribution.arguments.items()}
    for name, argument in arguments.items():
        domain = distribution.domains[name]
        faulty = ~(domain.admits(argument) & np.isfinite(argument))
        if faulty.any():
            raise ModelError(
                f"These values make {name} of {observed.name!r} {argument[faulty][0]:g}, "
                f"but it must be {domain.in_words()}."
            )
    try:
        outcomes = distribution.draw(rng, observed.rows, **arguments)
    except ValueError as error:
        raise ModelError(f"These values are too extreme to simulate {observed.name!r}: {error}.") from None
    support = distribution.support
    if support.closed:
        return outcomes
    # A draw can round onto an end that the support leaves out.
    return np.clip(outcomes, support.lower + np.finfo(float).tiny, np.nextafter(support.upper, 0))


def _one_row_each(declaration: Declaration) -> Declaration:
    """Repeat each row as often as its weight says, since each of those outcomes is drawn separately."""
    if all(observed.weights is None for observed in declaration.observed.values()):
        return declaration
    (name, observed), *others = declaration.observed.items()
    weights = observed.weights
    if others or weights is None or (weights % 1).any() or weights.sum() > MOST_EXPANDED_ROWS:
        raise ModelError(
            "simulate() draws each weighted row as often as its weight, so it needs a model of one observation "
            f"with whole-number weights that sum to at most {MOST_EXPANDED_ROWS:,}."
        )
    rows = np.repeat(np.arange(observed.rows), weights.astype(int))

    def repeat(current: Expression, children: list[Expression]) -> Expression:
        if isinstance(current, Constant) and current.value.shape[:1] == (observed.rows,):
            return Constant(current.value[rows], current.label)
        if isinstance(current, Pick) and np.shape(current.key if isinstance(current.key, np.ndarray) else 0) == (
            observed.rows,
        ):
            return replace(current, key=current.key[rows])
        return with_children(current, children)

    written, data = declaration.observations[name], declaration.data
    if data is not None and len(data) == observed.rows:
        data = data.iloc[rows].reset_index(drop=True)
        if isinstance(written.weights, Column):
            data = data.assign(**{written.weights.name: 1})
    values = written.values if isinstance(written.values, Column) else as_expression(observed.outcomes[rows])
    expanded = Observation(written.distribution.mapped(Fold(repeat)), values, None, written.labels)
    return declaration.retied(data, {name: expanded})
