"""Finished results with each slope raised to its ratio. Every estimate and limit moves with its target."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayeskit.errors import NotApplicableError
from bayeskit.results.comparison import Meaning, Panel, Record, Row


def _exp(value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(value))


def raised_name(name: str) -> str:
    return f"exp({name})"


def _logarithms(meanings: Sequence[Meaning]) -> set[str]:
    """A slope whose ratio is a target too stays as it is."""
    names = {each.target for each in meanings}
    return {each.target for each in meanings if each.is_logarithm and raised_name(each.target) not in names}


def _raised_row(row: Row) -> Row:
    status = "boundary" if row.lower_status and row.lower == -np.inf else row.lower_status
    note = row.note.replace("The prior has moved", "On the log scale: the prior has moved")
    values = {name: _exp(getattr(row, name)) for name in ("estimate", "lower", "upper")}
    return replace(row, target=raised_name(row.target), lower_status=status, note=note, **values)  # type: ignore[arg-type]


def raised_rows(rows: list[Row], meanings: Sequence[Meaning]) -> list[Row]:
    logarithms = _logarithms(meanings)
    return [_raised_row(row) if row.target in logarithms else row for row in rows]


def raised_meanings(meanings: Sequence[Meaning]) -> list[Meaning]:
    logarithms = _logarithms(meanings)
    return [
        replace(each, target=raised_name(each.target), null=_exp(each.null), is_logarithm=False)
        if each.target in logarithms
        else each
        for each in meanings
    ]


def _raised_panel(panel: Panel) -> Panel:
    values, draws = (None if each is None else np.exp(each.clip(-700, 700)) for each in (panel.values, panel.draws))
    assert values is not None
    rows = list(map(_raised_row, panel.rows))
    return replace(panel, target=raised_name(panel.target), values=values, draws=draws, rows=rows, is_logarithmic=True)


def raised(record: Record) -> Record:
    logarithms = _logarithms(record.meanings)
    return replace(
        record,
        rows=raised_rows(record.rows, record.meanings),
        panels=[_raised_panel(each) if each.target in logarithms else each for each in record.panels],
        meanings=raised_meanings(record.meanings),
    )


def as_ratios(table: pd.DataFrame, nouns: Mapping[str, str]) -> pd.DataFrame:
    """A fit's table. A ratio's standard error would say little, so it keeps that of its logarithm."""
    chosen = np.array([bool(nouns.get(name)) for name in table.index])
    if not chosen.any():
        raise NotApplicableError("This fit has no slope under a logit or log link, so none is the log of a ratio.")
    table = table.copy()
    table.loc[chosen & (table["lower"] == -np.inf), "lower_status"] = "boundary"
    table.loc[chosen, ["estimate", "lower", "upper"]] = table.loc[chosen, ["estimate", "lower", "upper"]].map(_exp)
    noun, *others = sorted({nouns[name] for name in table.index[chosen]}, key=len)
    noun += ", or for an interaction a ratio of those" * bool(others)
    table.attrs["notes"] = [
        f"Each exp(…) is {'an' if noun[0] == 'o' else 'a'} {noun}. Its se is that of its logarithm."
    ]
    return table.set_axis([raised_name(name) if own else name for name, own in zip(table.index, chosen, strict=True)])
