"""The three paradigms side by side."""

import os
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from bayeskit.errors import ModelError
from bayeskit.reporting import text
from bayeskit.results.comparison import Record, Row
from bayeskit.storage.files import writable, write_atomically

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

SUFFIXES = (".html", ".csv", ".json", ".nc")


class Comparison:
    """What each paradigm says of each target, from `model.compare()`.

    `posterior` is the sampler's DataTree, or None if sampling was skipped.
    """

    def __init__(
        self,
        record: Callable[[], Record],
        rows: list[Row],
        cautions: tuple[str, ...],
        posterior: "xarray.DataTree | None",
    ) -> None:
        # The whole record holds the pictures, which are computed only if they are needed.
        self._make_record, self._rows, self._cautions, self.posterior = record, rows, cautions, posterior

    @cached_property
    def _record(self) -> Record:
        return self._make_record()

    @property
    def table(self) -> pd.DataFrame:
        """A row for each target and method, and for each further piece of a likelihood set."""
        return pd.DataFrame([asdict(row) for row in self._rows])

    def plot(self, ax: Any = None) -> "Figure":
        """For each target (the first 24), the curves and the posterior with every interval beneath.

        `ax` is one matplotlib Axes for each target.
        """
        from bayeskit.reporting.plots import draw_panel, new_axes

        axes = new_axes(len(self._record.panels)) if ax is None else list(np.ravel(ax))
        if len(axes) != len(self._record.panels):
            raise ModelError(f"ax= must hold {len(self._record.panels)} axes, one for each target, not {len(axes)}.")
        for each, picture in zip(axes, self._record.panels, strict=True):
            draw_panel(each, picture)
        return cast("Figure", axes[0].figure)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a self-contained report (`.html`), the table alone (`.csv`, `.json`), or all for `bk.load` (`.nc`)."""
        path = writable(path, SUFFIXES)
        if path.suffix.lower() == ".nc":
            from bayeskit.storage import netcdf

            netcdf.write(path, self._record)
        elif path.suffix.lower() == ".html":
            from bayeskit.reporting.report import render

            write_atomically(path, render(self._record).encode())
        else:
            write_atomically(path, self.to_text(path.suffix.lower()[1:]).encode())
        return path

    def to_text(self, format: str = "table") -> str:
        """The table as aligned text, `csv` or `json`."""
        if format not in text.FORMATS:
            raise ModelError(f"format must be one of {', '.join(text.FORMATS)}, not {format!r}.")
        return text.FORMATS[format](self._rows)

    def __repr__(self) -> str:
        return "\n\n".join([self.to_text().rstrip(), *self._cautions])
