"""Which rows a formula uses, and its outcome as numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.parser.types import Term

from bayeskit.declaration.distributions.base import Family
from bayeskit.declaration.formula.design import materialise
from bayeskit.declaration.formula.parsing import Parsed
from bayeskit.errors import DataError, ModelError, listing, suggestion
from bayeskit.tables import frames

# Words that say by themselves which outcome is the event.
WORD_PAIRS = [
    ("no", "yes"),
    ("false", "true"),
    ("n", "y"),
    ("control", "case"),
    ("failure", "success"),
    ("alive", "dead"),
    ("censored", "event"),
    ("0", "1"),
]


def usable_rows(
    frame: pd.DataFrame, names: list[str], weights: str | None, missing: str
) -> tuple[pd.DataFrame, list[str]]:
    """A copy of the named columns on the rows that count, and notes on the rows that do not."""
    if missing not in ("raise", "drop"):
        raise ModelError(f"missing= must be 'raise' or 'drop', not {missing!r}.")
    data = pd.DataFrame({name: frames.column(frame, name).array.copy() for name in names}, frame.index, copy=False)
    notes = []
    if any(values.dtype != np.int64 and values.hasnans for _, values in data.items()):
        gaps = data.isna().to_numpy()
        counts = ", ".join(
            f"{name!r} in {count:,}" for name, count in zip(names, gaps.sum(axis=0), strict=True) if count
        )
        incomplete = gaps.any(axis=1)
        if missing == "raise":
            raise DataError(
                f"Values are missing in {incomplete.sum():,} of {len(data):,} rows: {counts}; the first is "
                f"{frames.place(data.index, int(incomplete.argmax()))}. "
                "Fill them in, or pass missing='drop' to leave those rows out."
            )
        notes.append(f"Dropped {incomplete.sum():,} of {len(data):,} rows with missing values: {counts}.")
        data = data[~incomplete]
    if weights is not None:
        empty = frames.numbers(data[weights]) == 0
        if empty.any():
            notes.append(f"Left out {empty.sum():,} with weight zero.")
            data = data[~empty]
    if not len(data):
        raise DataError(
            f"The data have no rows to use. {' '.join(notes) or 'Check any filter that was applied to them.'}"
        )
    return data, notes


def with_levels(data: pd.DataFrame, levels: Mapping[str, Any]) -> pd.DataFrame:
    """The data with these columns as factors, whose first levels are as given. One is ordered if all are given."""
    if not isinstance(levels, Mapping):
        raise ModelError(
            "levels= is a dict by column, such as {'arm': 'placebo'} or {'pain': ['none', 'mild', 'bad']}."
        )
    factors = {}
    for name, given in levels.items():
        if name not in data.columns:
            raise ModelError(
                f"levels= names {name!r}, which the formula does not use. {suggestion(name, data.columns)}"
            )
        values, first = data[name], [str(each) for each in ([given] if np.isscalar(given) else given)]
        is_whole = {*values.astype("str")} <= {*first}
        found = pd.Index(values.unique().tolist()) if is_whole else frames.factor(values).categories
        by_text = dict(zip(map(str, found), found, strict=True))
        for level in (each for each in first if each not in by_text and not is_whole):
            raise DataError(f"Column {name!r} has no level {level!r}. {suggestion(level, by_text)}")
        order = [by_text[each] for each in dict.fromkeys([*first, *by_text]) if each in by_text]
        factors[name] = pd.Categorical(values.astype(object), order, ordered=is_whole)
    return data.assign(**factors) if factors else data


def with_outcome(data: pd.DataFrame, parsed: Parsed) -> pd.DataFrame:
    """The data with a column for the outcome, computed if the formula transforms it."""
    name = parsed.outcome.expr
    if name in data.columns:
        return data
    inputs = {
        column: frames.numbers(data[column]) if frames.is_temporal(data[column]) else data[column].array
        for column in parsed.columns[name]
    }
    matrix, _ = materialise(ModelSpec(formula=SimpleFormula([Term([parsed.outcome])])), inputs, data.index)
    if matrix.shape[1] != 1:
        raise ModelError(f"The outcome {name!r} makes {matrix.shape[1]} columns, but it must be one column of numbers.")
    return data.assign(**{name: matrix[:, 0]})


def outcome_labels(values: pd.Series, family: Family) -> tuple[Any, ...] | None:
    """The words or codes for the outcome's categories, from the first, if it is not to be read as numbers."""
    is_numeric = values.infer_objects().dtype.kind in "biuf"
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    # An unordered categorical whose words are merely sorted has had no order declared.
    is_declared = is_categorical and (
        values.cat.ordered
        or values.cat.categories.dtype.kind in "biuf"
        or not values.cat.categories.is_monotonic_increasing
    )
    if family.outcome == "ordered" and not (is_numeric or is_declared):
        raise DataError(
            f"The outcome {values.name!r} holds words, whose order is unknown: {listing(values.unique())}. "
            "Recode them as numbers, or give their order with levels=."
        )
    if family.outcome in ("ordered", "categories"):
        levels = tuple(frames.factor(values).categories)
        if len(levels) < 2:
            raise DataError(f"The outcome {values.name!r} has one value, {listing(levels)}. It needs at least two.")
        return levels
    if family.outcome != "binary" or is_numeric:
        return None
    if is_categorical and len(values.cat.categories) == 2:
        return tuple(values.cat.categories)
    levels = _known_words(values) or tuple(frames.factor(values).categories)
    if len(levels) != 2:
        raise DataError(
            f"The outcome {values.name!r} must have two values, but it has {len(levels)}: {listing(levels)}. "
            "Recode it as 0 and 1."
        )
    return levels


def _known_words(values: pd.Series) -> tuple[Any, ...] | None:
    spelling = {str(level).strip().casefold(): level for level in frames.factor(values).categories}
    pair = next((pair for pair in WORD_PAIRS if spelling.keys() <= set(pair)), None)
    return pair and tuple(spelling.get(word, word) for word in pair)


def with_event(data: pd.DataFrame, event: str | None) -> pd.DataFrame:
    """The data with an event column of words, such as yes and no, turned into 1 and 0."""
    if event is None or data[event].infer_objects().dtype.kind in "biuf":
        return data
    words = _known_words(data[event])
    if words is None:
        raise DataError(
            f"The event column {event!r} holds {listing(data[event].unique())}. Recode it as 1 (seen) and 0 (censored)."
        )
    return data.assign(**{event: frames.level_codes(data[event], words)})
