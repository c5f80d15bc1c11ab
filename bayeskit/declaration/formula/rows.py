"""Which rows a formula uses, and its outcome as numbers."""

from typing import Any

import pandas as pd
from formulaic import ModelSpec, SimpleFormula
from formulaic.parser.types import Term

from bayeskit.declaration.distributions.base import Family
from bayeskit.declaration.formula.design import materialise
from bayeskit.declaration.formula.parsing import Parsed
from bayeskit.errors import DataError, ModelError, listing
from bayeskit.tables import frames

# Words that say by themselves which outcome is the event.
WORD_PAIRS = [
    ("no", "yes"),
    ("false", "true"),
    ("n", "y"),
    ("control", "case"),
    ("failure", "success"),
    ("0", "1"),
]


def usable_rows(
    frame: pd.DataFrame, names: list[str], weights: str | None, missing: str
) -> tuple[pd.DataFrame, list[str]]:
    """A copy of the named columns on the rows that count, and notes on the rows that do not."""
    if missing not in ("raise", "drop"):
        raise ModelError(f"missing= must be 'raise' or 'drop', not {missing!r}.")
    data = pd.DataFrame({name: frames.column(frame, name).array for name in names}, index=frame.index, copy=True)
    notes = []
    gaps = data.isna().to_numpy()
    if gaps.any():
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


def with_outcome(data: pd.DataFrame, parsed: Parsed) -> pd.DataFrame:
    """The data with a column for the outcome, computed if the formula transforms it."""
    name = parsed.outcome.expr
    if name in data.columns:
        return data
    inputs = {column: data[column].array for column in parsed.columns[name]}
    matrix, _ = materialise(ModelSpec(formula=SimpleFormula([Term([parsed.outcome])])), inputs, data.index)
    if matrix.shape[1] != 1:
        raise ModelError(f"The outcome {name!r} makes {matrix.shape[1]} columns, but it must be one column of numbers.")
    return data.assign(**{name: matrix[:, 0]})


def outcome_labels(values: pd.Series, family: Family) -> tuple[Any, Any] | None:
    """The words for 0 and for 1, if the outcome is binary and given in words."""
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    if not family.takes_words or values.infer_objects().dtype.kind in "biuf":
        return None
    if is_categorical and len(values.cat.categories) == 2:
        return values.cat.categories[0], values.cat.categories[1]
    levels = list(frames.factor(values).categories)
    spelling = {str(level).strip().casefold(): level for level in levels}
    for pair in WORD_PAIRS:
        if spelling.keys() <= set(pair):
            return spelling.get(pair[0], pair[0]), spelling.get(pair[1], pair[1])
    if len(levels) != 2:
        raise DataError(
            f"The outcome {values.name!r} must have two values, but it has {len(levels)}: {listing(levels)}. "
            "Recode it as 0 and 1."
        )
    return levels[0], levels[1]
