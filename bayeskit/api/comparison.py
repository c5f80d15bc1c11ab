"""The three paradigms side by side."""

import os
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from bayeskit.api.findings import Findings
from bayeskit.api.panels import panel
from bayeskit.declaration.description import describe
from bayeskit.errors import ModelError
from bayeskit.likelihood.problem import Problem
from bayeskit.reporting import text
from bayeskit.results.comparison import Panel, Row

if TYPE_CHECKING:
    import xarray
    from matplotlib.figure import Figure

MOST_PANELS = 24
SUFFIXES = (".html", ".csv", ".json")


class Comparison:
    """What each paradigm says of each target, from `model.compare()`.

    `posterior` is the sampler's DataTree, or None if sampling was skipped.
    """

    def __init__(
        self, problem: Problem, findings: list[Findings], posterior: "xarray.DataTree | None", seed: Any
    ) -> None:
        self._declaration, self._findings, self._seed = problem.declaration, findings, seed
        self.posterior = posterior

    @property
    def table(self) -> pd.DataFrame:
        """A row for each target and method, and for each further piece of a likelihood set."""
        return pd.DataFrame([asdict(row) for row in self._rows])

    @property
    def _rows(self) -> list[Row]:
        return [row for findings in self._findings for row in findings.rows]

    @cached_property
    def _panels(self) -> list[Panel]:
        drawn = [findings for findings in self._findings if findings.curves][:MOST_PANELS]
        return [panel(findings.curves, findings.rows, findings.draws) for findings in drawn]

    def plot(self, ax: Any = None) -> "Figure":
        """For each target (the first 24), the curves and the posterior with every interval beneath.

        `ax` is one matplotlib Axes for each target.
        """
        from bayeskit.reporting.plots import draw_panel, new_axes

        axes = new_axes(len(self._panels)) if ax is None else list(np.ravel(ax))
        if len(axes) != len(self._panels):
            raise ModelError(f"ax= must hold {len(self._panels)} axes, one for each target, not {len(axes)}.")
        for each, picture in zip(axes, self._panels, strict=True):
            draw_panel(each, picture)
        return cast("Figure", axes[0].figure)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a self-contained report (`.html`), or the table alone (`.csv`, `.json`)."""
        path = writable(path)
        if path.suffix.lower() == ".html":
            from bayeskit.reporting.report import render

            origin = self._declaration.origin
            title = origin.heading if origin else f"Model of {', '.join(self._declaration.observations)}"
            content = render(title, describe(self._declaration), self._rows, self._panels, self.posterior, self._seed)
        else:
            content = self.to_text(path.suffix.lower()[1:])
        try:
            path.write_text(content, encoding="utf-8")
        except OSError as error:
            raise ModelError(f"Cannot write {path}: {error.strerror}.") from None
        return path

    def to_text(self, format: str = "table") -> str:
        """The table as aligned text, `csv` or `json`."""
        if format not in text.FORMATS:
            raise ModelError(f"format must be one of {', '.join(text.FORMATS)}, not {format!r}.")
        return text.FORMATS[format](self._rows)

    def __repr__(self) -> str:
        return "\n\n".join([self.to_text().rstrip(), *self._declaration.cautions])


def writable(path: str | os.PathLike[str]) -> Path:
    """Check a result's destination, so that a mistake in it is found before the work is done."""
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        raise ModelError(f"Cannot save {path.name!r}: the name must end in {', '.join(SUFFIXES)}.")
    if not path.parent.is_dir():
        raise ModelError(f"Cannot save {path.name!r}: there is no folder {str(path.parent)!r}. Create it first.")
    return path
