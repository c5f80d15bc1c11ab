"""A table from a file of any format that statisticians keep their data in."""

import codecs
import os
from pathlib import Path

import numpy as np
import pandas as pd

from bayeskit.errors import BayeskitError, DataError, ModelError, listing, suggestion
from bayeskit.tables.cells import LINES_EXAMINED, header_of, is_whole, plain, tidied
from bayeskit.tables.delimited import read_delimited

# The key in a frame's `attrs` that lets its headers be matched without regard to case.
FROM_FILE = "from_file"
SHEETS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
COLUMNAR = (".parquet", ".pq", ".feather", ".arrow")
# Those of Stata, SAS and SPSS, with the name of pyreadstat's reader.
LABELLED = {".dta": "dta", ".sas7bdat": "sas7bdat", ".xpt": "xport", ".sav": "sav", ".zsav": "sav", ".por": "por"}


def read(
    path: str | os.PathLike[str], *, sheet: str | None = None, encoding: str | None = None, decimal: str | None = None
) -> pd.DataFrame:
    """A data file as a frame, just as a model would read it from its path.

    The suffix says whether it is a spreadsheet, Parquet, Stata, SAS or SPSS; anything else is delimited text.
    `sheet` chooses among several. `encoding` is needed beyond Unicode and Windows-1252, and `decimal` (`"."` or `","`)
    where a number such as 1,500 could mean two things.
    """
    path, suffix = Path(path), Path(path).suffix.lower()
    _check_options(suffix, sheet, encoding, decimal)
    try:
        path.open("rb").close()
        if suffix in SHEETS:
            frame = _sheet(path, sheet, decimal)
        elif suffix in COLUMNAR:
            frame = (pd.read_parquet if suffix in (".parquet", ".pq") else pd.read_feather)(path)
        else:
            frame = _labelled(path, encoding) if suffix in LABELLED else read_delimited(path, encoding, decimal)
    except (BayeskitError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each reader has errors of its own for a damaged file.
        reason = getattr(error, "strerror", None) or f"it is damaged, or is not a {suffix} file ({plain(error)[:120]})"
        raise DataError(f"Cannot read {path}: {reason}.") from None
    frame.attrs[FROM_FILE] = True
    return frame


def _check_options(suffix: str, sheet: str | None, encoding: str | None, decimal: str | None) -> None:
    if decimal not in (None, ".", ","):
        raise ModelError(f"decimal= must be '.' or ',', not {decimal!r}.")
    if sheet is not None and suffix not in SHEETS:
        raise ModelError(f"sheet= is for a spreadsheet, whose name ends in one of {listing(SHEETS)}.")
    try:
        codecs.lookup(encoding or "utf-8")
    except (LookupError, TypeError):
        raise ModelError(f"There is no encoding {encoding!r}. Give encoding= a name such as 'cp1251'.") from None


def _sheet(path: Path, name: str | None, decimal: str | None) -> pd.DataFrame:
    """Each row is labelled with its number in the sheet."""
    with pd.ExcelFile(path, engine="calamine") as book:
        if name is not None and name not in book.sheet_names:
            raise DataError(f"{path.name} has no sheet {name!r}. {suggestion(name, book.sheet_names)}")
        sheets = pd.read_excel(
            book, None if name is None else [name], header=None, dtype=object, keep_default_na=False, na_values=[""]
        )
    filled = {title: cells.dropna(axis=1, how="all") for title, cells in sheets.items() if cells.notna().any(axis=None)}
    # A sheet of notes has a single column.
    tables = {title: cells for title, cells in filled.items() if cells.shape[1] > 1} or filled
    if len(tables) != 1:
        choice = f"tables in the sheets {listing(tables)}. Choose one with bk.read(path, sheet=...)"
        raise DataError(f"{path.name} has {choice if tables else 'no header and no rows: it is empty'}.")
    (cells,) = tables.values()
    rows = cells.head(LINES_EXAMINED).fillna("").map(plain).to_numpy().tolist()
    header = header_of(rows, cells.shape[1], path.name)
    frame = cells.iloc[header + 1 :].infer_objects()
    frame.columns = [title or f"Unnamed: {index}" for index, title in enumerate(rows[header])]
    return tidied(frame.set_axis(frame.index + 1), decimal, ".")


def _labelled(path: Path, encoding: str | None) -> pd.DataFrame:
    """Rows are numbered from 1, as these programs show them."""
    import pyreadstat

    reader = getattr(pyreadstat, f"read_{LABELLED[path.suffix.lower()]}")
    # pandas reads Stata's rows many times as fast, but does not say which labels belong to which column.
    is_stata = path.suffix.lower() == ".dta" and not encoding
    frame, facts = reader(str(path), metadataonly=is_stata, **({"encoding": encoding} if encoding else {}))
    frame = pd.read_stata(path, convert_categoricals=False, preserve_dtypes=False) if is_stata else frame
    for name, column in frame.items():
        if pd.api.types.infer_dtype(column) == "string":
            frame[name] = column.str.strip().replace("", np.nan)
        else:
            codes = column.astype("int64") if is_whole(column) else column.infer_objects()
            frame[name] = _with_labels(codes, facts.variable_value_labels.get(name, {}))
    return frame.set_axis(frame.index + 1)


def _with_labels(codes: pd.Series, labels: dict[float, str]) -> pd.Series:
    """Codes that all have labels are a factor, in the codes' order. Those of 0 and 1 serve as they are."""
    used = np.sort(codes.dropna().unique()).tolist() if labels else []
    if {*used} <= {0, 1} or not all(code in labels for code in used):
        return codes
    words = {code: plain(labels[code]) for code in used}
    return codes.map(words).astype(pd.CategoricalDtype(list(dict.fromkeys(words.values())), ordered=True))
