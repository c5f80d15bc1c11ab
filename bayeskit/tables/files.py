"""Reading delimited text as people save it."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import pandas as pd

from bayeskit.errors import DataError, listing

SEPARATORS = ("\t", ";", ",", "|")
LINES_EXAMINED = 200
# "None" is left out on purpose: it is a common name for a level, such as a treatment.
MISSING = ["", ".", "NA", "N/A", "#N/A", "NaN", "NULL", "na", "n/a", "nan", "null"]
DECIMAL_COMMA = re.compile(r"[-+]?\d+(,\d+)?([eE][-+]?\d+)?", re.ASCII)
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})?|0")
NUMBER = re.compile(r"[-+]?[\d.,]+([eE][-+]?\d+)?")


def read_table(path: Path) -> pd.DataFrame:
    """Read a CSV or TSV file. Each row is labelled with its line in the file."""
    text = _text(path)
    try:
        separator, header_line, header = _layout(text, path)
        frame = pd.read_csv(
            io.StringIO(text),
            sep=separator,
            header=0,
            skiprows=header_line,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise DataError(
            f"The rows of {path.name} do not line up ({str(error).strip()}). Quote any cell that holds the separator."
        ) from None
    if not isinstance(frame.index, pd.RangeIndex):
        raise DataError(f"The rows of {path.name} have more cells than its header has names. Name every column.")
    repeated = [name for name, count in Counter(header).items() if name and count > 1]
    if repeated:
        raise DataError(f"{path.name} has more than one column named {listing(repeated)}. Rename one.")
    frame.columns = [str(name).strip() for name in frame.columns]
    frame.index = pd.RangeIndex(header_line + 2, header_line + 2 + len(frame), name="line")
    for name in frame.columns:
        if not pd.api.types.is_numeric_dtype(frame[name]):
            frame[name] = _tidy_text(frame[name], separator)
    return frame.dropna(how="all").apply(_restore_integers)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(
            f"{path.name} is not UTF-8 text (byte {error.start:,}). Save it with the encoding 'CSV UTF-8', "
            "or read it with pandas and pass the frame."
        ) from None
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from None


def _layout(text: str, path: Path) -> tuple[str, int, list[str]]:
    """The separator that cuts most rows alike, and the position and cells of the header."""
    best: tuple[tuple[bool, int], str, int, list[list[str]]] | None = None
    for separator in SEPARATORS:
        records = islice(csv.reader(io.StringIO(text), delimiter=separator), LINES_EXAMINED)
        rows = [[cell.strip() for cell in record] for record in records]
        widths = Counter(len(row) for row in rows if any(row))
        if not widths:
            continue
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]))
        score = (width > 1 and any(len(row) == width and _is_words(row) for row in rows), count)
        if best is None or score > best[0]:
            best = (score, separator, width, rows)
    if best is None:
        raise DataError(f"{path.name} is empty: it has no header and no rows.")
    _, separator, width, rows = best
    filled = [sum(map(bool, row)) for row in rows]
    # A title fills a cell or two, even when a spreadsheet pads it to the table's width.
    enough = max(min(2, max(filled)), max(filled) / 2)
    for position, row in enumerate(rows):
        if len(row) >= width - 1 and filled[position] >= enough and not row[0].startswith("#"):
            following = rows[position + 1 : position + 2]
            if len(row) < width and following and (len(following[0]) < width or _is_words(following[0])):
                continue
            if not any(cell and not NUMBER.fullmatch(cell) for cell in row):
                break
            return separator, position, row
    raise DataError(f"{path.name} has no header. Put the column names on the line above the data.")


def _is_words(row: list[str]) -> bool:
    return any(row) and sum(bool(NUMBER.fullmatch(cell)) for cell in row) <= len(row) // 4


def _tidy_text(column: pd.Series, separator: str) -> pd.Series:
    """Strip padding, and read as numbers what only padding or a decimal comma had made text."""
    cells = column.astype("str").str.strip()
    cells = cells.mask(cells.isin(MISSING))
    distinct = cells.dropna().unique()
    if all(DECIMAL_COMMA.fullmatch(cell) for cell in distinct):
        with_comma = [cell for cell in distinct if "," in cell]
        if with_comma and separator != ";" and all(THOUSANDS.fullmatch(cell) for cell in distinct):
            raise DataError(
                f"Column {column.name!r} holds {with_comma[0]!r}, where the comma may mark decimals or "
                "thousands. Save the numbers with a decimal point and no thousands separator."
            )
        return pd.to_numeric(cells.str.replace(",", "."))
    if all(cell.casefold() in ("true", "false") for cell in distinct):
        return cells.str.casefold().map({"true": 1.0, "false": 0.0})
    try:
        return pd.to_numeric(cells)
    except ValueError:
        return cells


def _restore_integers(column: pd.Series) -> pd.Series:
    """Empty rows turn integers into floats, which would rename the level 1 as 1.0."""
    whole = column.dtype.kind == "f" and ((column % 1 == 0) & (column.abs() < 2**53)).all()
    return column.astype("int64") if whole else column
