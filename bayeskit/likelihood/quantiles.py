"""The empirical likelihood of a quantile, which is a step function with a closed form."""

import numpy as np
from scipy.special import xlogy

from bayeskit.likelihood.shapes import Listed, Stepped
from bayeskit.numerics.arrays import Array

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
