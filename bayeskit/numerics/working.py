"""Working correlations of the rows in a cluster. The rows are sorted by cluster and then by visit.

Each is estimated as in R's geepack: by least squares on the products of every pair of scaled residuals.
"""

import numpy as np

from bayeskit.numerics.arrays import Array

# Pairs whose correlation is below this have no part in its estimate.
NEGLIGIBLE = 1e-14


class Independent:
    """`clusters` numbers each row's from zero. The correlation must lie strictly between `least` and one."""

    least = -1.0

    def __init__(self, clusters: Array, visits: Array) -> None:
        self.clusters, self.visits, self.sizes = clusters, visits, np.bincount(clusters)
        self._firsts = np.cumsum(self.sizes) - self.sizes

    def sums(self, values: Array) -> Array:
        """Within each cluster, along the last axis."""
        return np.add.reduceat(values, self._firsts, axis=-1)

    def estimate(self, residuals: Array, previous: float) -> float:
        """From residuals whose mean square is one."""
        return 0.0

    def whitened(self, values: Array, correlation: float) -> Array:
        """Times an inverse root of the correlation matrix, along the last axis."""
        return values


class Exchangeable(Independent):
    def __init__(self, clusters: Array, visits: Array) -> None:
        super().__init__(clusters, visits)
        self.least = -1 / max(int(self.sizes.max()) - 1, 1)

    def estimate(self, residuals: Array, previous: float) -> float:
        sums = self.sums(residuals)
        return float(sums @ sums - residuals @ residuals) / max(float(self.sizes @ (self.sizes - 1)), 1.0)

    def whitened(self, values: Array, correlation: float) -> Array:
        shares = (1 - np.sqrt((1 - correlation) / (1 + (self.sizes - 1) * correlation))) / self.sizes
        return (values - np.repeat(self.sums(values) * shares, self.sizes, axis=-1)) / np.sqrt(1 - correlation)


class Autoregressive(Independent):
    """Rows that are so many visits apart have the correlation to that power."""

    def _lags(self, offset: int) -> Array:
        """The visits from each row to the one that is so many rows later, or zero if that is another cluster's."""
        return (self.visits[offset:] - self.visits[:-offset]) * (self.clusters[offset:] == self.clusters[:-offset])

    def estimate(self, residuals: Array, previous: float) -> float:
        reach = np.log(NEGLIGIBLE) / np.log(max(abs(previous), 0.5))
        products, counts = np.zeros((2, np.ptp(self.visits) + 1))
        for offset in range(1, int(min(self.sizes.max(), reach))):
            lags = self._lags(offset)
            products += np.bincount(lags, residuals[offset:] * residuals[:-offset], len(counts))
            counts += np.bincount(lags, minlength=len(counts))
        lags = 1 + np.flatnonzero(counts[1:])
        return _least_squares(lags, products[lags], counts[lags], previous or 0.5) if len(lags) else 0.0

    def whitened(self, values: Array, correlation: float) -> Array:
        lags = self._lags(1)
        carried = np.append(0.0, correlation ** np.arange(1, lags.max(initial=0) + 1))[lags]
        whitened = values.copy()
        whitened[..., 1:] = (values[..., 1:] - carried * values[..., :-1]) / np.sqrt(1 - carried**2)
        return whitened


def _least_squares(lags: Array, products: Array, counts: Array, correlation: float) -> float:
    """Gauss–Newton steps on the sums of the products at each lag. They stop early at a value that is out of range."""
    for _ in range(50):
        slopes = lags * correlation ** (lags - 1)
        step = slopes @ (products - counts * correlation**lags) / (slopes**2 @ counts + 1e-300)
        correlation += float(np.clip(step, -0.1, 0.1))
        if abs(step) < 1e-12 or abs(correlation) > 1.1:
            break
    return correlation


WORKING = {"independent": Independent, "exchangeable": Exchangeable, "ar1": Autoregressive}
