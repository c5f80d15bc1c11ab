"""Results as aligned text, CSV and JSON."""

import csv
import io
import json
import math
import textwrap
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import pandas as pd

from bayeskit.results.comparison import Row

MOST_LISTED = 200


class Text(str):
    """Text that a prompt or a notebook shows as it would print."""

    def __repr__(self) -> str:
        return str(self)


def number(value: float, digits: int = 4) -> str:
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value and 1e-4 <= abs(value) < 1e9:
        return f"{value:.{max(digits - 1 - math.floor(math.log10(abs(value))), 0)}f}"
    return f"{value:.{digits}g}"


def digits_for(estimate: float, lower: float, upper: float, least: int = 4) -> int:
    """Enough significant digits to tell an interval's ends apart."""
    width, size = upper - lower, abs(estimate)
    return (
        min(max(least, 3 + math.floor(math.log10(size / width))), 15)
        if 1e-14 * size < width < size < math.inf
        else least
    )


def interval(estimate: float, lower: float, upper: float, lower_status: Any = None, upper_status: Any = None) -> str:
    """A square bracket marks an end at a boundary of the range."""
    if math.isnan(lower):
        return "–"
    digits = digits_for(estimate, lower, upper)
    left, right = "[" if lower_status == "boundary" else "(", "]" if upper_status == "boundary" else ")"
    return f"{left}{number(lower, digits)}, {number(upper, digits)}{right}"


def strength(row: Row) -> str:
    return f"1/{row.k:g}" if math.isnan(row.level) else f"{100 * row.level:g}%"


def cells(row: Row) -> tuple[str, str]:
    """The estimate and the interval."""
    ends = (row.estimate, row.lower, row.upper)
    return number(row.estimate, digits_for(*ends)), interval(*ends, row.lower_status, row.upper_status)


def aligned(header: list[str], rows: list[list[str]], right: set[int]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(
            cell.rjust(width) if index in right else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in (header, *rows)
    ]


def _paragraphs(notes: list[str]) -> list[str]:
    return ["", *(textwrap.fill(note, 100, subsequent_indent="    ") for note in notes)] if notes else []


def fit_cells(table: pd.DataFrame, k: float | None) -> tuple[list[str], list[list[str]], list[str]]:
    """The header, the first rows, and a line on any more."""
    rows = []
    for name, row in zip(table.index[:MOST_LISTED], table.itertuples(index=False), strict=False):
        digits = digits_for(row.estimate, 0, 4 * row.se)
        rows.append([str(name), number(row.estimate, digits), number(row.se)])
        if k is not None:
            rows[-1].append(interval(row.estimate, row.lower, row.upper, row.lower_status, row.upper_status))
    header = ["", "estimate", "se", *([] if k is None else [f"1/{k:g} interval"])]
    return header, rows, [f"… and {len(table) - MOST_LISTED:,} more"] * (len(table) > MOST_LISTED)


def fit_summary(heading: list[str], table: pd.DataFrame, k: float | None, notes: list[str]) -> Text:
    header, rows, more = fit_cells(table, k)
    notes = [*table.attrs.get("notes", ()), *notes]
    return Text("\n".join([*heading, "", *aligned(header, rows, {1, 2}), *more, *_paragraphs(notes)]))


def note_marks(rows: list[Row]) -> dict[str, str]:
    return {note: f"[{index}]" for index, note in enumerate(dict.fromkeys(row.note for row in rows if row.note), 1)}


def as_table(rows: list[Row]) -> str:
    marks, lines, previous = note_marks(rows), [], None
    for row in rows:
        target, previous = row.target * (row.target != previous), row.target
        lines.append([target, row.paradigm, row.method, *cells(row), strength(row), marks.get(row.note, "")])
    table = aligned(["target", "paradigm", "method", "estimate", "interval", "", ""], lines, {3})
    return "\n".join([*table, *_paragraphs([f"{mark} {note}" for note, mark in marks.items()])]) + "\n"


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run a cell that starts like a formula.
        return f"'{value}" if value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")) else value
    return "" if value is None or math.isnan(value) else value if isinstance(value, int) else float(value)


def _json_value(value: Any) -> Any:
    """JSON has no NaN or infinity, so those become null, "inf" and "-inf"."""
    if not isinstance(value, float) or math.isfinite(value):
        return value
    return None if math.isnan(value) else str(value)


def records_as(format: str, records: list[dict[str, Any]]) -> str:
    """As `json` or `csv`."""
    if format == "json":
        plain = [{name: _json_value(value) for name, value in each.items()} for each in records]
        return json.dumps(plain, indent=2, allow_nan=False) + "\n"
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows([records[0], *(map(_csv_cell, each.values()) for each in records)])
    return buffer.getvalue()


FORMATS: dict[str, Callable[[list[Row]], str]] = {
    "table": as_table,
    "csv": lambda rows: records_as("csv", list(map(asdict, rows))),
    "json": lambda rows: records_as("json", list(map(asdict, rows))),
}
