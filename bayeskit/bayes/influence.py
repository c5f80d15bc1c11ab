"""Saying in words what the priors have done to an answer that the likelihood gives alone."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from bayeskit.errors import BayeskitError
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array
from bayeskit.results.comparison import Row
from bayeskit.results.interval import Interval

# A median with less of the likelihood than this is over 0.8 standard errors from the estimate.
MOVED = 0.7
# A posterior interval this much narrower than the likelihood's has over five times its information.
NARROWED = 0.4
# The least change in a target's median, in its SDs for each unit of the priors' power, that is taken for a pull.
PULL = 0.1


@dataclass(frozen=True)
class Priors:
    """`logs` gives their log density in each draw. They are `cut_off` if any rules out values that are in range."""

    logs: Callable[[], Array]
    cut_off: bool


def influence(shape: Shape, likely: Interval, k: float, posterior: Row, draws: Array, priors: Priors) -> str:
    """Averaging over other parameters moves a median too, so priors are blamed only if they pull that way."""
    if "unbounded" in likely.status:
        ends = [word for word, status in zip(("lower", "upper"), likely.status, strict=True) if status == "unbounded"]
        return f"The data set no {' or '.join(ends)} limit, so that part of this interval comes from the prior."
    ratio = (posterior.upper - posterior.lower) / special.ndtri((1 + posterior.level) / 2)
    ratio /= (likely.upper - likely.lower) / np.sqrt(2 * np.log(k)) or np.nan
    is_narrowed = likely.status == ("crossed", "crossed") and len(likely.ends) == 1 and ratio < NARROWED
    support, move = _support(shape, likely, k, posterior.estimate), posterior.estimate - shape.estimate
    if support < MOVED and (is_narrowed or priors.cut_off or np.sign(move) * _pull(draws, priors.logs()) > PULL):
        share = f"{100 * support:.2g}%" if support > 1e-3 else "under 0.1%"
        return (
            f"The prior has moved the answer {'up' if move > 0 else 'down'}, away from the likelihood: the posterior "
            f"median, {posterior.estimate:.4g}, has {share} of the support that the data give to {shape.estimate:.4g}."
        )
    return "The prior makes this interval far narrower than the data alone would." * bool(is_narrowed)


def _support(shape: Shape, likely: Interval, k: float, median: float) -> float:
    """The relative likelihood of the median. It is not computed where the interval shows it to be high."""
    limit = likely.upper if median > shape.estimate else likely.lower
    if not np.isfinite(shape.estimate) or abs(median - shape.estimate) * np.sqrt(2 * np.log(k)) <= 0.4 * abs(
        limit - shape.estimate
    ):
        return 1.0
    try:
        return float(np.exp(shape.log(np.array([median]))[0]))
    except BayeskitError:
        return 1.0 if median in likely else 1 / k


def _pull(draws: Array, logs: Array) -> float:
    """Raising the priors to a power moves a mean by its covariance with their logarithm. Ranks tame heavy tails."""
    scores = special.ndtri(stats.rankdata(draws.ravel()) / (draws.size + 1))
    return float(np.mean(scores * (logs.ravel() - logs.mean())))
