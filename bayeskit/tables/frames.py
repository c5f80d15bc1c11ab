"""Frames from what users pass, and checked columns from frames."""

import os
import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping
from typing import Any, TypeGuard

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from bayeskit.errors import DataError, DataWarning, listing, suggestion, warn
from bayeskit.tables.cells import WRITTEN, plain
from bayeskit.tables.files import FROM_FILE, read

type Data = Any
"""A pandas or polars frame, a mapping from names to arrays, or the path of a file that `read` takes."""

DAY = pd.Timedelta(days=1)
LOCAL_DATE = re.compile(r"\d{1,4}[-/. ]+(\d{1,2}|[^\W\d]{3,9})[-/. ]+\d{2,4}( .*)?|[^\W\d]{3,9}\.? \d{1,2},? \d{4}")
WITH_UNIT = re.compile(r"[-+]?\d[\d.,]*\s*([^\d\s.,].*)")
# A few values with a unit are the arms of a trial. More than this, or than half of the rows, are measurements.
MOST_DOSES = 10


def is_path(data: Data) -> TypeGuard[str | os.PathLike[str]]:
    return isinstance(data, str | os.PathLike)


def as_frame(data: Data) -> pd.DataFrame:
    """The data as a pandas frame, which may share memory with them."""
    if is_path(data):
        return read(data)
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if hasattr(data, "to_pandas") and hasattr(data, "schema"):
        # Only a polars Enum declares an order; a Categorical's is an accident of the rows.
        unordered = [name for name, kind in data.schema.items() if str(kind).startswith("Categorical")]
        return data.to_pandas().astype(dict.fromkeys(unordered, "str"))
    raise DataError(
        f"Data must be a pandas or polars frame, a dict of arrays or a file's path, not {type(data).__name__}."
    )


def _from_mapping(data: Mapping[str, Any]) -> pd.DataFrame:
    # Columns pair up by position: aligning Series on their indexes would invent or reorder rows.
    columns = {name: value.array if isinstance(value, pd.Series) else value for name, value in data.items()}
    try:
        return pd.DataFrame(columns, index=[0] if columns and all(map(np.isscalar, columns.values())) else None)
    except ValueError:
        shapes = ", ".join(f"{name!r} has {np.size(value)}" for name, value in data.items())
        raise DataError(f"Columns must be flat and of one length, but {shapes} values.") from None


def match_case(frame: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """In a frame that came from a file, respell the headers that differ from one of `names` only by letter case."""
    wanted = set(names) if frame.attrs.get(FROM_FILE) else set()
    spelling = {}
    for name in wanted.difference(frame.columns):
        alike = [header for header in frame.columns if str(header).casefold() == plain(name).casefold()]
        if len(alike) == 1 and alike[0] not in wanted:
            spelling[alike[0]] = name
    return frame.rename(columns=spelling) if spelling else frame


def column(frame: pd.DataFrame | None, name: str) -> pd.Series:
    if frame is None:
        raise DataError(f"The model uses column {name!r} but has no data. Pass them first: bk.Model(data, ...).")
    if name not in frame.columns:
        raise DataError(f"The data have no column {name!r}. {suggestion(name, frame.columns)}")
    values = frame[name]
    if isinstance(values, pd.DataFrame):
        raise DataError(f"The data have more than one column named {name!r}. Rename one.")
    return values


def place(index: pd.Index | None, position: int) -> str:
    """Name a row as its owner knows it: a file's line, a frame's label or a position."""
    if index is None:
        return f"position {position}"
    return f"{'line' if index.name == 'line' else 'row'} {index[position]}"


def count_and_place(faulty: np.ndarray, index: pd.Index | None, what: str) -> str:
    count, first = int(faulty.sum()), place(index, int(faulty.argmax()))
    return f"1 {what} value, at {first}" if count == 1 else f"{count:,} {what} values, the first at {first}"


def require_complete(values: pd.Series) -> None:
    missing = values.isna().to_numpy()
    if missing.any():
        raise DataError(
            f"Column {values.name!r} has {count_and_place(missing, values.index, 'missing')}. Fill or drop those rows."
        )


def is_temporal(values: pd.Series) -> bool:
    return values.dtype.kind in "mM" or (
        values.dtype == object and infer_dtype(values) in ("date", "datetime", "timedelta")
    )


def _in_days(values: pd.Series) -> pd.Series:
    if values.dtype.kind == "m" or infer_dtype(values) == "timedelta":
        return pd.to_timedelta(values) / DAY
    return (pd.to_datetime(values, utc=True) - pd.Timestamp(0, tz="UTC")) / DAY


def numbers(values: pd.Series) -> np.ndarray:
    """A column as finite floats. Durations are in days, and dates in days since 1970."""
    if values.dtype.kind == "c":
        raise DataError(f"Column {values.name!r} holds complex numbers. Give their real parts, or their sizes.")
    if is_temporal(values):
        values = _in_days(values)
    if values.dtype.kind not in "biuf":
        require_complete(values)
        parsed = pd.to_numeric(values.astype(object), errors="coerce")
        if parsed.isna().any():
            raise _not_a_number(values, parsed.isna().to_numpy(), "Correct that cell, or leave it empty.")
        values = parsed
    floats = values.to_numpy(dtype=float, na_value=np.nan)
    if not np.isfinite(floats).all():
        require_complete(values)
        raise DataError(
            f"Column {values.name!r} has {count_and_place(np.isinf(floats), values.index, 'infinite')}. "
            "Correct or drop those rows."
        )
    return floats


def _not_a_number(values: pd.Series, faulty: np.ndarray, remedy: str) -> DataError:
    first = int(faulty.argmax())
    if all(pattern.fullmatch(str(values.iloc[first])) for pattern in WRITTEN.values()):
        remedy = "Its mark may stand for decimals or thousands. Save plain numbers, or use bk.read(path, decimal=...)."
    return DataError(
        f"Column {values.name!r} should hold numbers, but {place(values.index, first)} "
        f"holds {values.iloc[first]!r}. {remedy}"
    )


def reject_stray_words(values: pd.Series) -> None:
    """Refuse to read as a factor a column that is evidently numbers with a slip in it."""
    codes, distinct = pd.factorize(values)
    dates = np.array([bool(LOCAL_DATE.fullmatch(str(cell))) for cell in distinct])
    if dates[codes].mean() > 0.5:
        first = int(dates[codes].argmax() if dates.all() else dates[codes].argmin())
        raise DataError(
            f"Column {values.name!r} holds dates as text, and {place(values.index, first)} holds "
            f"{values.iloc[first]!r}. Write each as in 2024-01-31, or write C({values.name}) if they are a factor."
        )
    words = np.array([not _reads_as_number(cell) for cell in distinct])
    if words.all() and len(distinct) > min(MOST_DOSES, max(len(values) / 2, 3)):
        units = {(found := WITH_UNIT.fullmatch(str(cell))) and found[1] for cell in distinct}
        if len(units) == 1 and None not in units:
            remedy = f"Remove the unit from each cell, or write C({values.name}) if the column is a factor."
            raise _not_a_number(values, words[codes], remedy)
    if words[codes].mean() < 0.5:
        remedy = f"Correct that cell, or write C({values.name}) if the column is a factor."
        if words.any():
            raise _not_a_number(values, words[codes], remedy)
        if (marked := pd.Series(distinct).astype("str").str.contains(r"\d[.,]\d{3}$").to_numpy()).any():
            raise _not_a_number(values, marked[codes], remedy)
        raise DataError(
            f"Column {values.name!r} holds numbers stored as text, such as {distinct[0]!r}. Convert them "
            f"to numbers, or write C({values.name}) if the column is a factor."
        )


def _reads_as_number(cell: object) -> bool:
    try:
        float(str(cell).strip("$€£%<> ").replace(",", "").replace("−", "-").replace("\xa0", "").replace(" ", ""))
    except ValueError:
        return False
    return not isinstance(cell, str) or any(character.isdigit() for character in cell)


def factor(values: pd.Series) -> pd.Categorical:
    """A column's levels that occur: in their declared order if they have one, and otherwise sorted."""
    require_complete(values)
    if isinstance(values.dtype, pd.CategoricalDtype):
        declared = values.array.remove_unused_categories()
        if alike := _alike(declared.categories):
            warn(f"Column {values.name!r} has the levels {alike}, which are taken as different groups.", DataWarning)
        return declared
    codes, levels = _counted(values) or pd.factorize(values, sort=True)
    if levels.dtype.kind == "f" and (levels % 1 == 0).all():
        levels = levels.astype("int64")
    if alike := _alike(levels):
        raise DataError(
            f"Column {values.name!r} has levels that differ only by case or spaces (or a full stop, or encoding): "
            f"{alike}. Spell them alike. If they are different groups, list them all with levels=, "
            "or make the column categorical."
        )
    return pd.Categorical.from_codes(codes, levels, validate=False)


def _alike(levels: pd.Index) -> str:
    """The first levels that may be one, as a listing."""
    if levels.dtype.kind in "biufmM":
        return ""
    folded = pd.Index(
        [plain(unicodedata.normalize("NFKC", str(each))).replace(" ", "").strip(".").casefold() for each in levels]
    )
    return listing(levels[folded == folded[folded.duplicated()][0]]) if folded.has_duplicates else ""


def _counted(values: pd.Series) -> tuple[np.ndarray, pd.Index] | None:
    """The codes and levels of whole numbers in a narrow range, which need no hashing."""
    if values.dtype != np.int64 or len(values) < 1000:
        return None
    numbers = values.to_numpy()
    least = int(numbers.min())
    if int(numbers.max()) - least > 4 * len(numbers):
        return None
    shifted = numbers - least if least else numbers
    is_present = np.bincount(shifted) > 0
    return shifted if is_present.all() else (np.cumsum(is_present) - 1)[shifted], pd.Index(
        np.flatnonzero(is_present) + least
    )


def merged_rows(frame: pd.DataFrame, names: list[str], weights: np.ndarray | None) -> tuple[pd.DataFrame, np.ndarray]:
    """The first of each set of rows that are alike in the named columns, and each set's total weight."""
    codes = np.zeros(len(frame), dtype=int)
    if names:
        codes = frame.groupby(names, sort=False, observed=True).ngroup().to_numpy()
    return frame.iloc[np.unique(codes, return_index=True)[1]], np.bincount(codes, weights)


def level_codes(values: pd.Series, levels: Collection[Any]) -> np.ndarray:
    """The position of each value among levels that were fixed earlier."""
    require_complete(values)
    codes = (levels if isinstance(levels, pd.Index) else pd.Index(list(levels))).get_indexer(values)
    if (codes < 0).any():
        unseen = values[codes < 0].unique()
        is_retyped = str(unseen[0]) in map(str, levels)
        remedy = (
            "The model has it as a number and these data as text, or the reverse."
            if is_retyped
            else suggestion(unseen[0], levels)
        )
        raise DataError(
            f"Column {values.name!r} has the level {listing(unseen)}, which the model has not seen. {remedy}"
        )
    return codes


def bounds(values: pd.Series) -> np.ndarray:
    """A column as floats that may be missing or infinite, as the open end of a range is."""
    values = _in_days(values) if is_temporal(values) else values
    parsed = pd.to_numeric(values.astype(object), errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    is_word = np.isnan(parsed) & values.notna().to_numpy()
    if is_word.any():
        raise _not_a_number(values, is_word, "Correct that cell, or leave it empty for an open end.")
    return parsed
