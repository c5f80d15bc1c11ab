"""Reading delimited text as people save it."""

import csv
import io
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd

from bayeskit.errors import DataError
from bayeskit.tables.cells import LINES_EXAMINED, MISSING, header_of, is_words, tidied

SEPARATORS = ("\t", ";", ",", "|")
# Characters, which are enough for the lines that are examined.
EXAMINED = 1_000_000
# Among more code pages than these, a few accented letters cannot tell which is meant.
USUAL_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def read_delimited(path: Path, encoding: str | None, decimal: str | None) -> pd.DataFrame:
    """Each row is labelled with its line in the file."""
    text = _text(path, encoding)
    try:
        separator, header_line = _layout(text[:EXAMINED], path)
        has_commas = decimal == "," or (decimal is None and separator != "," and bool(re.search(r"\d,\d", text)))
        frame = pd.read_csv(
            io.BytesIO(text.encode()),
            sep=separator,
            header=0,
            skiprows=header_line,
            skipinitialspace=True,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=MISSING,
            low_memory=False,
            # Beside decimal commas, 1.500 may be fifteen hundred.
            dtype="str" if has_commas else None,
        )
    except (csv.Error, pd.errors.ParserError) as error:
        raise DataError(
            f"The rows of {path.name} do not line up ({str(error).strip()}). Quote any cell that holds the separator."
        ) from None
    if not isinstance(frame.index, pd.RangeIndex):
        raise DataError(f"The rows of {path.name} have more cells than its header has names. Name every column.")
    frame.index = pd.RangeIndex(header_line + 2, header_line + 2 + len(frame), name="line")
    return tidied(frame, decimal, "," * (separator == ";") if has_commas else ".")


def _text(path: Path, encoding: str | None) -> str:
    found = charset_normalizer.from_path(
        path, threshold=1.0, cp_isolation=[encoding] if encoding else USUAL_ENCODINGS
    ).best()
    if found is None:
        raise DataError(
            f"{path.name} is not text in {encoding or 'UTF-8, UTF-16 or Windows-1252'}. Save it as 'CSV UTF-8', "
            "or name its encoding, as in bk.read(path, encoding='cp1251')."
        )
    return str(found).replace("\r\n", "\n").replace("\r", "\n")


def _layout(text: str, path: Path) -> tuple[str, int]:
    """The separator that cuts most rows alike, and the position of the header."""
    best: tuple[tuple[bool, int], str, int, list[list[str]]] | None = None
    for separator in SEPARATORS:
        records = islice(csv.reader(io.StringIO(text), delimiter=separator), LINES_EXAMINED)
        rows = [[cell.strip() for cell in record] for record in records]
        widths = Counter(len(row) for row in rows if any(row))
        if not widths:
            continue
        width, count = max(widths.items(), key=lambda item: (item[1], item[0]))
        score = (width > 1 and any(len(row) == width and is_words(row) for row in rows), count)
        if best is None or score > best[0]:
            best = (score, separator, width, rows)
    if best is None:
        raise DataError(f"{path.name} is empty: it has no header and no rows.")
    _, separator, width, rows = best
    return separator, header_of(rows, width, path.name)
