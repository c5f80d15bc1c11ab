"""Likelihood curves and a posterior, overlaid, with every interval beneath them."""

import math
import textwrap
from typing import Any

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from scipy import ndimage, special

from bayeskit.errors import ModelError
from bayeskit.reporting.text import strength
from bayeskit.results.comparison import Panel, Relief, Row

# Okabe and Ito's colours, which colour-blind readers can tell apart. Dashes tell the curves apart in print.
CURVE_STYLES = [
    ("#0072B2", "-"),
    ("#009E73", "--"),
    ("#CC79A7", "-."),
    ("#56B4E9", ":"),
    ("#E69F00", "--"),
    ("#000000", "-."),
]
PARADIGM_COLOURS = {"bayesian": "#D55E00", "frequentist": "#555555"}
METHOD_NAMES = {
    "mcmc": "posterior",
    "conjugate": "exact posterior",
    "laplace": "approximation",
    "wald": "Wald",
    "mid_p": "mid-p",
    "r_star": "r*",
    "likelihood_ratio": "likelihood ratio",
    "bootstrap_normal": "normal bootstrap",
    "bootstrap_basic": "basic bootstrap",
    "bootstrap_percentile": "percentile",
    "bootstrap_bca": "BCa",
    "gee": "GEE",
    "gmm": "GMM",
    "horvitz_thompson": "Horvitz–Thompson",
    "hajek": "Hájek",
    "stratified_cluster": "stratified cluster",
}
SHADING = LinearSegmentedColormap.from_list("shading", ["white", "#8CC3E3"])
PANEL_SIZE = (6.0, 4.0)
MOST_DOTS = 100
BAR_SPACING = 0.11


def new_axes(count: int) -> list[Axes]:
    from matplotlib import pyplot

    columns = 1 if count == 1 else 2 if count <= 4 else 3
    rows = math.ceil(count / columns)
    figure = pyplot.figure(figsize=(PANEL_SIZE[0] * columns, PANEL_SIZE[1] * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def axes_for(given: Any, count: int, noun: str) -> list[Axes]:
    """The user's axes, or else new ones."""
    axes = new_axes(count) if given is None else list(np.ravel(given))
    if len(axes) != count:
        raise ModelError(f"ax= must hold {count} axes, one for each {noun}, not {len(axes)}.")
    return axes


def draw_panel(ax: Axes, panel: Panel) -> None:
    colours = {}
    for index, (kind, heights) in enumerate(panel.curves.items()):
        colours[kind], dashes = CURVE_STYLES[index % len(CURVE_STYLES)]
        style = "o" if panel.is_discrete and len(heights) <= MOST_DOTS else dashes
        ax.plot(
            panel.values,
            heights,
            style,
            color=colours[kind],
            linewidth=1.8,
            markersize=3.5,
            label=METHOD_NAMES.get(kind, kind),
        )
    if panel.draws is not None:
        _draw_posterior(ax, panel, panel.draws)
    if panel.prior is not None:
        _draw_prior(ax, panel, panel.prior)
    methods = list(dict.fromkeys((row.method, strength(row)) for row in panel.rows))
    depths = {method: -BAR_SPACING * (index + 1) for index, (method, _) in enumerate(methods)}
    for row in panel.rows:
        _draw_interval(
            ax,
            panel,
            row,
            depths[row.method],
            colours.get(row.method) or PARADIGM_COLOURS.get(row.paradigm, "black"),
        )
    cutoffs = {1 / row.k: f"1/{row.k:g}" for row in panel.rows if row.k > 1}
    for cutoff in cutoffs:
        ax.axhline(cutoff, color="0.6", linewidth=0.7, linestyle=":", zorder=0)
    ax.axhline(0, color="0.75", linewidth=0.7, zorder=0)
    is_bare = not panel.curves and panel.draws is None
    ticks = {} if is_bare else {0.5: "0.5", 1.0: "1"} | cutoffs
    ticks |= {depths[method]: f"{METHOD_NAMES.get(method, method)} {label}" for method, label in methods}
    ax.set_yticks(list(ticks), list(ticks.values()), parse_math=False)
    ax.set_ylim(min(depths.values(), default=0) - BAR_SPACING / 1.5, -BAR_SPACING / 3 if is_bare else 1.05)
    ax.set_ylabel("relative to the maximum" * (not is_bare), loc="top")
    ax.yaxis.set_label_coords(-0.11, 1.0)  # Above the intervals' long labels, not beyond them.
    ax.set_xlabel(textwrap.shorten(panel.target, 70) if " " in panel.target else panel.target, parse_math=False)
    set_axis(ax, panel.values, panel.is_logarithmic, panel.is_discrete)
    framed(ax, 4)


def set_axis(ax: Axes, values: np.ndarray, is_logarithmic: bool, is_discrete: bool = False) -> None:
    low, high = values[[0, -1]] + np.array([-0.5, 0.5]) * (values[0] == values[-1] and not is_logarithmic)
    if is_logarithmic:
        ax.set_xscale("log")
        _plain_log_ticks(ax.xaxis, low, high)
        margin = (high / low) ** 0.02
        ax.set_xlim(low / margin, high * margin)
    else:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10], integer=is_discrete))
        ax.set_xlim(low - 0.02 * (high - low), high + 0.02 * (high - low))


def _plain_log_ticks(axis: Axis, low: float, high: float) -> None:
    subs = (1, 1.5, 2, 3, 5, 7) if high < 15 * low else (1, 2, 5) if high < 2000 * low else (1,)
    axis.set_major_locator(
        ticker.LogLocator(subs=subs) if high > 4 * low else ticker.MaxNLocator(5, steps=[1, 2, 5, 10])
    )
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axis.set_minor_formatter(ticker.NullFormatter())


def draw_relief(ax: Axes, relief: Relief, contours: dict[float, list[np.ndarray]]) -> None:
    ax.pcolormesh(*relief.axes, np.exp(relief.logs.T / 2), shading="gouraud", cmap=SHADING, vmin=0, vmax=1)
    for index, (k, lines) in enumerate(contours.items()):
        for number, line in enumerate(lines):
            dashes = CURVE_STYLES[index % len(CURVE_STYLES)][1]
            ax.plot(*line.T, dashes, color=CURVE_STYLES[0][0], linewidth=1.6, label=None if number else f"1/{k:g}")
    if np.isfinite(relief.estimate).all():
        ax.plot(
            *relief.estimate,
            "+",
            color="black",
            markersize=9,
            label="estimate",
            scalex=False,
            scaley=False,
            clip_on=False,
        )
    for name, axis, values, is_logarithmic, target in zip(
        "xy", (ax.xaxis, ax.yaxis), relief.axes, relief.is_logarithmic, relief.targets, strict=True
    ):
        ax.set(**{f"{name}scale": "log" if is_logarithmic else "linear", f"{name}lim": values[[0, -1]]})
        axis.set_label_text(target, parse_math=False)
        if is_logarithmic:
            _plain_log_ticks(axis, *values[[0, -1]])
    framed(ax, 4)


def _draw_posterior(ax: Axes, panel: Panel, draws: np.ndarray) -> None:
    """The density along the axis as drawn, scaled to a maximum of one."""
    from arviz_stats.base import array_stats

    shown = draws[(panel.values[0] <= draws) & (draws <= panel.values[-1])]
    if panel.is_discrete and len(panel.values) <= MOST_DOTS and len(shown):
        values, counts = np.unique(shown, return_counts=True)
        ax.vlines(
            values, 0, counts / counts.max(), PARADIGM_COLOURS["bayesian"], alpha=0.35, linewidth=3, label="posterior"
        )
        return
    if len(np.unique(shown)) < 10:
        return
    grid, density, _ = array_stats.kde(np.log(shown) if panel.is_logarithmic else shown, bw="silverman", bw_fct=1.3)
    grid, colour = np.exp(grid) if panel.is_logarithmic else grid, PARADIGM_COLOURS["bayesian"]
    ax.fill_between(grid, density / density.max(), color=colour, alpha=0.22, linewidth=0, label="posterior", zorder=1)


def _draw_prior(ax: Axes, panel: Panel, draws: np.ndarray) -> None:
    """Scaled to its own maximum, which may lie outside the picture."""
    style: dict[str, Any] = {
        "color": PARADIGM_COLOURS["frequentist"],
        "linestyle": "--",
        "linewidth": 1.3,
        "label": "prior",
    }
    if panel.is_discrete:
        values, counts = np.unique(draws, return_counts=True)
        ax.plot(values, counts / counts.max(), **style)
        return
    axis = np.log if panel.is_logarithmic else np.asarray
    with np.errstate(all="ignore"):
        placed = axis(draws)
    # Quantiles' spacings give a density that needs no bandwidth, and so suits edges and heavy tails alike.
    shares = special.expit(np.linspace(-1, 1, 53) * np.log(max(len(draws) / 1000, 30)))
    edges = np.quantile(placed[np.isfinite(placed)], shares)
    heights = np.diff(shares) / np.maximum(np.diff(edges), 1e-300)
    places = np.r_[edges[0], (edges[1:] + edges[:-1]) / 2, edges[-1]]
    smooth = ndimage.gaussian_filter1d(np.r_[heights[0], heights, heights[-1]], 1.0, mode="nearest")
    ax.plot(panel.values, np.interp(axis(panel.values), places, smooth / smooth.max(), 0, 0), **style)


def _draw_interval(ax: Axes, panel: Panel, row: Row, depth: float, colour: str) -> None:
    low, high = panel.values[[0, -1]]
    if math.isnan(row.lower):
        place = row.estimate if low <= row.estimate <= high else low
        side = -1 if place > (math.sqrt(low * high) if panel.is_logarithmic else (low + high) / 2) else 1
        style: dict[str, Any] = {
            "ha": "left" if side > 0 else "right",
            "va": "center",
            "color": colour,
            "fontsize": "small",
        }
        ax.annotate("no interval", (place, depth), (8 * side, 0), textcoords="offset points", **style)
    ax.plot(
        np.clip([row.lower, row.upper], low, high),
        [depth, depth],
        color=colour,
        linewidth=2.2,
        solid_capstyle="butt",
    )
    for beyond, edge, arrow in ((row.lower < low, low, "<"), (row.upper > high, high, ">")):
        if beyond:
            ax.plot(edge, depth, arrow, color=colour, markersize=6)
    if low <= row.estimate <= high:
        ax.plot(
            row.estimate,
            depth,
            "o",
            color=colour,
            markersize=5.5,
            markerfacecolor="white",
            markeredgewidth=1.6,
        )


def framed(ax: Axes, columns: int, **legend: Any) -> Axes:
    """Open the axes at the top and right, and set the legend above them."""
    ax.spines[["top", "right"]].set_visible(False)
    if legend or ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False, fontsize="small", loc="lower center", bbox_to_anchor=(0.5, 1), ncols=columns, **legend)
    return ax
