"""Outcomes against the data sets that a model predicts."""

import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes

from bayeskit.reporting.plots import PARADIGM_COLOURS, framed

COLOUR = PARADIGM_COLOURS["bayesian"]
# Counts with up to this many different values are drawn value by value.
MOST_VALUES = 25


def draw_check(ax: Axes, name: str, sets: np.ndarray, seen: np.ndarray | None, is_whole: bool, source: str) -> None:
    """`sets` has a row for each data set."""
    ends = np.quantile(sets[:, :: max(1, sets.shape[1] // 500)], [0.01, 0.99], method="nearest")
    low, high = (ends[0], ends[1]) if seen is None else (min(ends[0], seen.min()), max(ends[1], seen.max()))
    if sets.shape[1] == 1:
        bins = np.arange(low - 0.5, high + 1) if is_whole and high - low < 200 else np.linspace(low, high, 41)
        weights = np.full(len(sets), 1 / len(sets))
        ax.hist(sets[:, 0], list(bins), weights=weights, color=COLOUR, alpha=0.4, label=f"{source} predictive")
        for value in () if seen is None else seen:
            ax.axvline(value, color="black", label="observed")
        ax.set_ylabel("share of data sets")
    elif is_whole and high - low < MOST_VALUES:
        _draw_shares(ax, np.arange(low, high + 1), sets, seen, source)
    else:
        _draw_cumulative(ax, sets, seen, source)
    if is_whole and ax.get_xscale() == "linear":
        ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    _finish(ax, name)


def draw_rates(ax: Axes, name: str, sets: np.ndarray, seen: np.ndarray) -> None:
    bands = 1 + np.arange(len(seen))
    _draw_bars(ax, bands, sets.T, seen, "posterior")
    ax.set(xticks=bands, ylabel="share of events")
    _finish(ax, f"{name}: rows in equal bands, from the lowest predicted risk")


def _draw_bars(ax: Axes, places: np.ndarray, shares: np.ndarray, seen: np.ndarray | None, source: str) -> None:
    for tail, label in ((0.025, f"{source} predictive, 95%"), (0.25, "50%")):
        lower, upper = np.quantile(shares, [tail, 1 - tail], axis=1)
        ax.bar(places, upper - lower, 0.6, lower, color=COLOUR, alpha=0.2 + tail, label=label)
    if seen is not None:
        ax.plot(places, seen, "o", color="black", label="observed", clip_on=False)
    ax.set_ylim(0, 1.05 * ax.get_ylim()[1])


def _finish(ax: Axes, name: str) -> None:
    ax.set_xlabel(name, parse_math=False)
    framed(ax, 3)


def _draw_shares(ax: Axes, values: np.ndarray, sets: np.ndarray, seen: np.ndarray | None, source: str) -> None:
    shares = np.array([(sets == value).mean(axis=1) for value in values])
    _draw_bars(ax, values, shares, None if seen is None else np.mean(seen == values[:, None], axis=1), source)
    ax.set_ylabel("share of rows")


def _draw_cumulative(ax: Axes, sets: np.ndarray, seen: np.ndarray | None, source: str) -> None:
    ranks = np.unique(np.linspace(0, sets.shape[1] - 1, 300).round().astype(int))
    shares, ordered = (ranks + 0.5) / sets.shape[1], np.sort(sets, axis=1)[:, ranks]
    bands = np.quantile(ordered, [0.025, 0.975, 0.25, 0.75, 0.5], axis=0, method="nearest")
    ax.fill_betweenx(shares, *bands[:2], color=COLOUR, alpha=0.2, linewidth=0, label=f"{source} predictive, 95%")
    ax.fill_betweenx(shares, *bands[2:4], color=COLOUR, alpha=0.35, linewidth=0, label="50%")
    typical = bands[4] if seen is None else np.sort(seen)[ranks]
    if seen is not None:
        ax.plot(typical, shares, color="black", linewidth=1.4, label="observed")
    if np.ptp(bands[:2]) > 50 * np.ptp(typical) > 0:
        # Vague priors span orders of magnitude, which would squeeze the data into a line.
        ax.set_xscale("symlog", linthresh=10 ** np.ceil(np.log10(np.median(np.abs(typical)) or 1.0)))
    ax.set_ylabel("share of rows at or below")
