"""The three paradigms side by side."""

import os
import textwrap
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from bayeskit.api.records import AsRatios, Source
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.reporting import text
from bayeskit.reporting.readings import readings
from bayeskit.storage.files import writable, write_atomically

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

SUFFIXES = (".html", ".csv", ".json", ".nc")


class Comparison:
    """What each paradigm says of each target, from `model.compare()`.

    `posterior` is the sampler's DataTree, or None if sampling was skipped.
    """

    def __init__(self, source: Source) -> None:
        self._source, self._rows = source, source.rows
        self.posterior: xarray.DataTree | None = source.posterior

    @property
    def table(self) -> pd.DataFrame:
        """A row for each target and method, and for each further piece of a likelihood set."""
        return pd.DataFrame([asdict(row) for row in self._rows])

    def plot(self, ax: Any = None) -> "Figure":
        """For each target (the first 24), the curves and the posterior with every interval beneath.

        `ax` is one matplotlib Axes for each target.
        """
        from bayeskit.reporting.plots import axes_for, draw_panel

        panels = self._source.drawn.panels
        axes = axes_for(ax, len(panels), "target")
        for each, picture in zip(axes, panels, strict=True):
            draw_panel(each, picture)
        return cast("Figure", axes[0].figure)

    def forest(self, ax: Any = None) -> "Figure":
        """The targets' intervals in one picture, or in one for each value of no effect. Ratios have a log axis."""
        from bayeskit.reporting.forest import draw_forests

        return draw_forests(ax, self._rows, self._source.meanings)

    def ratios(self) -> "Comparison":
        """The comparison with a formula's slopes as odds, rate, risk, hazard or time ratios, drawn on log axes.

        The `null` of `compare()` is of the slope, so it is the logarithm of a ratio.
        """
        if not any(each.ratio for each in self._source.meanings):
            raise NotApplicableError(
                "No target here is a slope under a logit or log link, so none is the logarithm of a ratio. "
                "Ask compare() for a target such as 'exp(x)'."
            )
        return Comparison(AsRatios(self._source))

    def summary(self) -> text.Text:
        """A reading of the evidence on each target, in plain words."""
        found = readings(self._rows, self._source.meanings)
        return text.Text("\n\n".join(textwrap.fill(f"{each.title}: {each.words}", 100) for each in found))

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a self-contained report (`.html`), the table alone (`.csv`, `.json`), or all for `bk.load` (`.nc`)."""
        path = writable(path, SUFFIXES)
        if path.suffix.lower() == ".nc":
            from bayeskit.storage import netcdf

            netcdf.write(path, self._source.whole)
        elif path.suffix.lower() == ".html":
            from bayeskit.reporting.report import render

            write_atomically(path, render(self._source.whole).encode())
        else:
            write_atomically(path, self.to_text(path.suffix.lower()[1:]).encode())
        return path

    def to_text(self, format: str = "table") -> str:
        """The table as aligned text, `csv` or `json`."""
        if format not in text.FORMATS:
            raise ModelError(f"format must be one of {', '.join(text.FORMATS)}, not {format!r}.")
        return text.FORMATS[format](self._rows)

    def __repr__(self) -> str:
        return "\n\n".join([self.to_text().rstrip(), *self._source.cautions])

    def _repr_html_(self) -> str:
        from bayeskit.reporting.pages import comparison_table

        return comparison_table(self._rows, self._source.cautions)
