"""A table as people lay it out in text or in a sheet: finding its header, and reading its cells."""

import re
import unicodedata
from collections import Counter

import numpy as np
import pandas as pd

from bayeskit.errors import DataError, listing

LINES_EXAMINED = 200
# "None" is left out on purpose: it is a common name for a level, such as a treatment.
MISSING = ["", ".", "NA", "N/A", "#N/A", "NaN", "NULL", "na", "n/a", "nan", "null"]
NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?", re.ASCII)
# A number by its decimal mark, with or without marks between the thousands.
WRITTEN = {
    mark: re.compile(
        rf"[-+]?([1-9]\d{{0,2}}([{other} ']\d{{3}})+|\d*)(\{mark}\d*)?(?<=[\d{mark}])([eE][-+]?\d+)?", re.ASCII
    )
    for mark, other in ((".", ","), (",", "."))
}


def is_words(row: list[str]) -> bool:
    return any(row) and sum(bool(NUMBER.fullmatch(cell)) for cell in row) <= len(row) // 4


def header_of(rows: list[list[str]], width: int, name: str) -> int:
    """The header's position among the first rows of a table that is so wide."""
    filled = [sum(map(bool, row)) for row in rows]
    # A title fills a cell or two, even when a spreadsheet pads it to the table's width.
    enough = max(min(2, max(filled)), max(filled) / 2)
    for position, row in enumerate(rows):
        if len(row) >= width - 1 and filled[position] >= enough and not row[0].startswith("#"):
            following = rows[position + 1 : position + 2]
            if len(row) < width and following and (len(following[0]) < width or is_words(following[0])):
                continue
            if not any(cell and not NUMBER.fullmatch(cell) for cell in row):
                break
            repeated = [cell for cell, count in Counter(map(plain, row)).items() if cell and count > 1]
            if repeated:
                raise DataError(f"{name} has more than one column named {listing(repeated)}. Rename one.")
            return position
    raise DataError(f"{name} has no header. Put the column names on the line above the data.")


def plain(text: object) -> str:
    """With its accents composed, one space between words, and nothing invisible."""
    words = unicodedata.normalize("NFC", str(text)).split()
    return "".join(character for character in " ".join(words) if character.isprintable()).strip()


def tidied(frame: pd.DataFrame, decimal: str | None, likely: str) -> pd.DataFrame:
    """Without empty rows, and with each column of text read as what it holds.

    A column such as 1,500 and 2,250 fits either mark. It is read by the `decimal` mark if that is stated, or by the
    `likely` one if it holds that, and otherwise stays text.
    """
    frame.columns = [plain(name) for name in frame.columns]
    for name in frame.columns:
        if frame[name].dtype.kind == "O":
            codes, distinct = pd.factorize(frame[name])
            frame[name] = _read(pd.Series([plain(cell) for cell in distinct], dtype="str"), decimal, likely).array.take(
                codes, allow_fill=True
            )
    frame = frame.dropna(how="all")
    return frame.astype({name: "int64" for name, column in frame.items() if is_whole(column)})


def _read(cells: pd.Series, decimal: str | None, likely: str) -> pd.Series:
    cells = cells.mask(cells.isin(MISSING))
    signed = cells.str.replace("−", "-")
    filled = signed.dropna().tolist()
    readings = {
        mark: pd.to_numeric(
            signed.str.replace(rf"[^-+\deE{mark}]", "", regex=True).str.replace(",", "."), errors="coerce"
        )
        for mark, pattern in WRITTEN.items()
        if all(map(pattern.fullmatch, filled))
    }
    if len(readings) == 2 and not readings["."].equals(readings[","]):
        mark = decimal or likely * any(likely in cell for cell in filled)
        readings = {mark: readings[mark]} if mark else {}
    if readings:
        return next(iter(readings.values())).astype(float)
    if all(cell.casefold() in ("true", "false") for cell in filled):
        return cells.str.casefold().map({"true": 1.0, "false": 0.0})
    try:
        return pd.to_datetime(cells, format="ISO8601") if all(map(ISO_DATE.fullmatch, filled)) else _infinite(cells)
    except ValueError:
        return cells


def _infinite(cells: pd.Series) -> pd.Series:
    return pd.to_numeric(cells) if cells.str.contains("inf", case=False).any() else cells


def is_whole(column: pd.Series) -> bool:
    """Empty rows turn integers into floats, which would rename the level 1 as 1.0."""
    if column.dtype.kind != "f":
        return False
    values = column.to_numpy(float, na_value=np.nan)
    return bool((values == np.rint(values)).all() and (np.abs(values) < 2**53).all())
