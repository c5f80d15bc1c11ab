"""Several targets' intervals on one axis."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeskit.reporting.plots import CURVE_STYLES, METHOD_NAMES, PANEL_SIZE, PARADIGM_COLOURS, axes_for, set_axis
from bayeskit.reporting.text import strength
from bayeskit.results.comparison import Meaning, Row

MOST_TARGETS = 40
# Shapes tell the paradigms apart where colours cannot.
STYLES = {
    "likelihood": (CURVE_STYLES[0][0], "o", -0.22),
    "bayesian": (PARADIGM_COLOURS["bayesian"], "s", 0.0),
    "frequentist": (PARADIGM_COLOURS["frequentist"], "D", 0.22),
}


@dataclass(frozen=True)
class Forest:
    """Targets with one `null`, and for each its label and the rows of one method from each paradigm."""

    null: float
    label: str
    rows: list[tuple[str, list[Row]]]

    @property
    def size(self) -> tuple[float, float]:
        return PANEL_SIZE[0], 1.2 + 0.5 * len(self.rows)


def forests(rows: list[Row], meanings: Sequence[Meaning]) -> list[Forest]:
    """Targets with no value of no effect, such as intercepts and SDs, are left out unless there are no others."""
    chosen = ([each for each in meanings if not math.isnan(each.null)] or list(meanings))[:MOST_TARGETS]
    groups: dict[str, list[Meaning]] = {}
    for each in chosen:
        # A population's total would leave its mean no room on one axis.
        groups.setdefault(f"{each.null} {bool(each.ratio)} {each.target.startswith('total of ')}", []).append(each)
    return [
        Forest(own[0].null, _label(own), [(e.label or e.target, _shown(rows, e)) for e in own])
        for own in groups.values()
    ]


def _label(meanings: list[Meaning]) -> str:
    nouns = dict.fromkeys(f"{'log ' * each.is_logarithm}{each.ratio}" for each in meanings)
    return " or ".join(filter(None, nouns)) or "value"


def _shown(rows: list[Row], meaning: Meaning) -> list[Row]:
    own = [row for row in rows if row.target == meaning.target]
    own = [row for row in own if not math.isnan(row.lower)] or own
    # The last of a paradigm's rows is shown. By default that is its exact one, if it has one.
    methods = {row.paradigm: row.method for row in own} | {"likelihood": meaning.kind}
    return [row for row in own if row.method == methods[row.paradigm]]


def draw_forests(given: Any, rows: list[Row], meanings: Sequence[Meaning]) -> Figure:
    found = forests(rows, meanings)
    if given is None:
        from matplotlib import pyplot

        heights = [each.size[1] for each in found]
        figure = pyplot.figure(figsize=(PANEL_SIZE[0], sum(heights)), layout="constrained")
        given = figure.subplots(len(found), height_ratios=heights)
    axes = axes_for(given, len(found), "value of no effect")
    for ax, forest in zip(axes, found, strict=True):
        draw_forest(ax, forest)
    return cast("Figure", axes[0].figure)


def draw_forest(ax: Axes, forest: Forest) -> None:
    rows = [row for _, own in forest.rows for row in own]
    marks = np.array([forest.null, *(value for row in rows for value in (row.estimate, row.lower, row.upper))])
    is_logarithmic = bool(forest.null == 1 and np.nanmin(marks) >= 0)
    low, high = _ends(marks, is_logarithmic)
    names: dict[str, dict[str, None]] = {paradigm: {} for paradigm in STYLES}
    for place, (_, own) in enumerate(forest.rows):
        for row in own:
            (colour, marker, shift), ends = STYLES[row.paradigm], np.clip([row.lower, row.upper], low, high)
            ax.plot(ends, [place + shift] * 2, color=colour, linewidth=1.8, solid_capstyle="butt")
            for is_beyond, end, arrow in ((row.lower < low, low, "<"), (row.upper > high, high, ">")):
                ax.plot([end] * bool(is_beyond), [place + shift] * bool(is_beyond), arrow, color=colour, markersize=5)
            if low <= row.estimate <= high:
                ax.plot(row.estimate, place + shift, marker, color=colour, markersize=4.5, markerfacecolor="white")
            names[row.paradigm][f"{METHOD_NAMES.get(row.method, row.method)} {strength(row)}"] = None
    for paradigm, (colour, marker, _) in STYLES.items():
        if names[paradigm]:
            ax.plot(
                [],
                [],
                f"{marker}-",
                color=colour,
                markersize=4.5,
                markerfacecolor="white",
                label=" or ".join(names[paradigm]),
            )
    if not math.isnan(forest.null):
        ax.axvline(forest.null, color="0.6", linewidth=0.8, zorder=0)
    labels = [textwrap.fill(name, 26, max_lines=3, placeholder="…") for name, _ in forest.rows]
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlabel=forest.label)
    set_axis(ax, np.array([low, high]), is_logarithmic)
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.tick_params(axis="y", length=0)
    ax.legend(frameon=False, fontsize="small", loc="lower right", bbox_to_anchor=(1.0, 1.0), ncols=3, columnspacing=1)


def _ends(marks: np.ndarray, is_logarithmic: bool) -> tuple[float, float]:
    """An open end is given some room to run into."""
    with np.errstate(divide="ignore"):
        placed = np.log(marks) if is_logarithmic else marks
    finite = placed[np.isfinite(placed)] if np.isfinite(placed).any() else np.zeros(1)
    room = (np.ptp(finite) or 1.0) * np.where([(placed == -np.inf).any(), (placed == np.inf).any()], 0.2, 0.02)
    ends = np.array([finite.min() - room[0], finite.max() + room[1]])
    low, high = np.exp(ends) if is_logarithmic else ends
    return low, high
