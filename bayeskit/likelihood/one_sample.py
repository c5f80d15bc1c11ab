"""One sample's empirical likelihoods that need no profiler: a quantile's, and the mean's."""

import numpy as np
from scipy.special import xlogy

from bayeskit.likelihood.shapes import Listed, Shape, Stepped
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.tilting import furthest_mean, tilts
from bayeskit.results.interval import End, Interval

HULL = "The empirical likelihood is zero outside the convex hull: below the least value, and above the greatest."


def quantile_shape(name: str, values: Array, counts: Array, share: float) -> Stepped:
    """From the distinct values in order, and how often each occurs.

    A value is a quantile if the weight below it is at most the share, and that up to it is at least the share.
    """
    total, up_to = counts.sum(), np.cumsum(counts)
    below = np.clip(share * total, up_to - counts, up_to)
    logs = xlogy(below, share * total / np.maximum(below, 1e-300))
    logs += xlogy(total - below, (1 - share) * total / np.maximum(total - below, 1e-300))
    return Stepped(
        Listed(name, values, logs, f"the empirical likelihood of a quantile of {total:,} values", False), HULL
    )


class MeanShape(Shape):
    """Of values that are not all alike."""

    def __init__(self, name: str, values: Array) -> None:
        self.name, self.lower, self.upper = name, float(values.min()), float(values.max())
        self._values, self._mean = values, float(values.mean())
        centred = values - self._mean
        self._spread = float(np.sqrt(centred @ centred / len(values)))
        self._standard = centred / self._spread

    @property
    def estimate(self) -> float:
        return self._mean

    @property
    def standard_error(self) -> float:
        return self._spread / np.sqrt(len(self._values))

    @property
    def method(self) -> str:
        return f"the empirical likelihood of the mean of {len(self._values):,} values"

    @property
    def note(self) -> str:
        return HULL

    def log(self, values: Array) -> Array:
        logs, counts = np.full(len(values), -np.inf), np.ones(len(self._values))
        inside = np.flatnonzero((self.lower < values) & (values < self.upper))
        for batch in (inside[each] for each in spans(len(inside), 200_000 // len(counts))):
            divisors = tilts((self._values - values[batch, None, None]) / self._spread, counts)[1]
            logs[batch] = np.nan_to_num(-np.log(divisors).sum(axis=1), nan=-np.inf)
        return np.minimum(logs, 0.0)

    def interval(self, drop: float) -> Interval:
        lower, upper = (
            self._mean + side * self._spread * furthest_mean(side * self._standard, drop) for side in (-1, 1)
        )
        return Interval(((End(max(lower, self.lower), "crossed"), End(min(upper, self.upper), "crossed")),))
