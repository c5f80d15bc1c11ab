"""Special functions that stay finite and accurate in the tails.

Callers silence floating-point warnings: an overflow on the way to a right answer is expected.
"""

import numpy as np
from scipy import special

from bayeskit.numerics.arrays import Array

LARGEST_EXPONENT = 600.0


def expit(x: Array) -> Array:
    # About three times as fast as scipy.special.expit, because NumPy's exp is vectorised.
    return 1 / (1 + np.exp(-x))


def softplus(x: Array) -> Array:
    if np.max(x, initial=0.0) < LARGEST_EXPONENT:
        return np.log1p(np.exp(x))
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


def mills(x: Array) -> Array:
    """The normal density over the normal distribution function."""
    return np.sqrt(2 / np.pi) / special.erfcx(-x / np.sqrt(2))


def capped_exp(x: Array) -> Array:
    """exp, held short of infinity so that zero times it is zero."""
    return np.exp(np.minimum(x, LARGEST_EXPONENT))


def inverse_cloglog(x: Array) -> Array:
    return -np.expm1(-capped_exp(x))


def log_inverse_cloglog(x: Array) -> Array:
    return np.where(x < -40, x, np.log(inverse_cloglog(x)))


def cloglog_hazard(x: Array) -> Array:
    """The derivative of `log_inverse_cloglog`."""
    return 1 / special.exprel(capped_exp(x))


def quotient(x: Array, y: Array) -> Array:
    """x / y, and zero wherever x is zero."""
    return np.where(x == 0, 0.0, np.divide(x, y))


def polygamma(order: int, x: Array) -> Array:
    if order == 0:
        return special.digamma(x)
    return (-1) ** (order + 1) * special.gamma(order + 1) * special.zeta(order + 1, x)


def log1mexp(x: Array) -> Array:
    """log(1 − exp(x)), for x below zero."""
    return np.where(x < -0.7, np.log1p(-np.exp(x)), np.log(-np.expm1(x)))


def rounded_magnitude(x: Array, width: Array) -> Array:
    excess = np.hypot(x, width) - width
    return excess - width * np.log1p(excess / (2 * width))


def barred(slack: Array) -> Array:
    """The log of the indicator that a slack is not negative."""
    return np.where(slack >= 0, 0.0, -np.inf)


# Stirling's series in odd powers of 1/x, which is exact to rounding from STIRLING_FROM.
STIRLING_SERIES = np.array([1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360])
STIRLING_FROM = 12.0


def stirling(order: int, x: Array) -> Array:
    """What Stirling's formula leaves of log Γ(x), or its first or second derivative."""
    x = np.asarray(x, dtype=float)
    result, is_small = np.empty(x.shape), x < STIRLING_FROM
    small, inverse = x[is_small], 1 / x[~is_small]
    if order == 0:
        result[is_small] = special.gammaln(small) - (small - 0.5) * np.log(small) + small - np.log(2 * np.pi) / 2
    elif order == 1:
        result[is_small] = special.digamma(small) - np.log(small) + 0.5 / small
    else:
        result[is_small] = polygamma(1, small) - 1 / small - 0.5 / small**2
    series, square = 0.0, inverse * inverse
    for coefficient in _STIRLING_DERIVATIVES[order]:
        series = series * square + coefficient
    result[~is_small] = series * inverse * (1.0, inverse, square)[order]
    return result


_STIRLING_DERIVATIVES = [
    ((-1) ** order * special.poch(np.arange(1, 12, 2), order) * STIRLING_SERIES)[::-1].tolist() for order in range(3)
]
