"""Pictures of what repeated samples give: a plan's chances, a confidence curve or band, and a bootstrap."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from scipy.special import ndtr

from bayeskit.reporting.plots import CURVE_STYLES, PARADIGM_COLOURS, framed, new_axes, set_axis

COLOURS = {"strong": CURVE_STYLES[0][0], "weak": PARADIGM_COLOURS["frequentist"], "misleading": "#D55E00"}
DASHES: dict[str, Any] = {"alternative": "-", "null": "--"}


def draw_chances(ax: Axes | None, table: pd.DataFrame, unit: str) -> Axes:
    ax = ax or new_axes(1)[0]
    for true, dashes in DASHES.items():
        own = table.xs(true, level="true").sort_index()
        for name, colour in COLOURS.items():
            ax.plot(
                own.index, own[name], dashes, color=colour, linewidth=1.6, marker="." if own["mc_error"].any() else ""
            )
    ax.set(xlim=(0, None), ylim=(0, 1), ylabel=f"chance ({table.columns.name})")
    ax.set_xlabel(f"n: {unit}", parse_math=False)
    ax.grid(axis="y", color="0.92")
    by_colour = [Line2D([], [], color=colour, linewidth=5, label=name) for name, colour in COLOURS.items()]
    by_dashes = [Line2D([], [], color="black", linestyle=each, label=f"{true} true") for true, each in DASHES.items()]
    return framed(ax, 3, handles=[by_colour[0], by_dashes[0], by_colour[1], by_dashes[1], by_colour[2]])


def draw_bump(ax: Axes | None, table: pd.DataFrame, target: str, cutoff: float, title: str) -> Axes:
    ax, table = ax or new_axes(1)[0], table.sort_index()
    values, chances, errors = table.index.to_numpy(), table["misleading"], 2 * table["mc_error"]
    ax.plot(values, chances, color=COLOURS["misleading"], linewidth=1.8, label=f"this study ({table.columns.name})")
    ax.fill_between(values, (chances - errors).clip(0), chances + errors, color=COLOURS["misleading"], alpha=0.2, lw=0)
    ax.axhline(ndtr(-np.sqrt(2 * cutoff)), color="0.5", linewidth=0.8, linestyle=":", label="peak for a normal mean")
    ax.set(ylim=(0, None), ylabel=f"chance of misleading at k = {np.exp(cutoff):g}")
    ax.set_xlabel(f"alternative value of {target}\n{title}", parse_math=False)
    set_axis(ax, values, is_logarithmic=values[-1] > 4 * values[0] > 0)
    return framed(ax, 3)


def draw_confidence(ax: Axes | None, values: np.ndarray, heights: np.ndarray, facts: dict[str, Any]) -> Axes:
    """`facts` has the target, the method, the level, and whether the axis is logarithmic or discrete."""
    ax, chance = ax or new_axes(1)[0], 1 - facts["level"]
    style = "o" if facts["is_discrete"] and len(values) <= 100 else "-"
    ax.plot(values, heights, style, color=PARADIGM_COLOURS["frequentist"], markersize=3.5, label=facts["method"])
    ax.axhline(chance, color="0.6", linewidth=0.8, linestyle=":", label=f"{100 * facts['level']:g}% limits")
    ax.set(ylim=(0, 1.03), ylabel="two-sided p-value")
    ax.set_xlabel(facts["target"], parse_math=False)
    set_axis(ax, values, facts["is_logarithmic"], facts["is_discrete"])
    return framed(ax, 3)


def draw_replicates(
    ax: Axes | None, ordered: np.ndarray, estimate: float, intervals: pd.DataFrame, target: str
) -> Axes:
    ax, finite, colour = ax or new_axes(1)[0], ordered[np.isfinite(ordered)], PARADIGM_COLOURS["frequentist"]
    low, high = np.quantile(finite, [0.002, 0.998]) if len(finite) else (-1.0, 1.0)
    counts, edges = np.histogram(finite, 40, (low, high))
    ax.stairs(counts / counts.max(initial=1), edges, fill=True, color=CURVE_STYLES[3][0], alpha=0.6, label="replicates")
    ax.axvline(estimate, color="black", linewidth=1, label="estimate")
    depths, room = -0.1 * np.arange(1, len(intervals) + 1), 0.5 * (edges[-1] - edges[0])
    ax.hlines(depths, *intervals.to_numpy().clip(low - room, high + room).T, color=colour, linewidth=2.2)
    ax.set_yticks(depths, [f"{'BCa' if name == 'bca' else name} 95%" for name in intervals.index])
    ax.set_xlabel(target, parse_math=False)
    return framed(ax, 3)


def draw_band(ax: Axes | None, band: pd.DataFrame, level: float) -> Axes:
    """The band's first row is for all values below the least."""
    ax, colour = ax or new_axes(1)[0], CURVE_STYLES[0][0]
    values = band.index.to_numpy()[1:]
    room = 0.05 * (np.ptp(values) or abs(values[0]) or 1.0)
    # Steps too small to see are passed over.
    kept = np.unique([*np.unique((band["cdf"] * 4000).round(), return_index=True)[1], len(band) - 1])
    places = np.append(np.append(values[0] - room, values)[kept], values[-1] + room)
    shown = band.iloc[np.append(kept, -1)]
    label = f"{100 * level:g}% band"
    ax.fill_between(places, shown["lower"], shown["upper"], step="post", color=colour, alpha=0.2, lw=0, label=label)
    ax.step(places, shown["cdf"], where="post", color=colour, linewidth=1.6, label="empirical distribution")
    ax.set(ylim=(-0.02, 1.02), ylabel="share at or below")
    ax.set_xlabel(str(band.index.name), parse_math=False)
    set_axis(ax, places, False)
    return framed(ax, 2)
