"""Log densities of two statistics, as functions of the one parameter that each depends on and up to a constant."""

import numpy as np
from scipy.special import logsumexp

from bayeskit.numerics.arrays import Array


def _log_integral(log_integrand: Array, step: Array | float) -> Array:
    return logsumexp(log_integrand, axis=-1) + np.log(step)


def noncentral_t(t: float, freedom: float, noncentrality: Array) -> Array:
    """The density is exp(−δ²/2) ∫ x^ν exp(a x − x²/2) dx, with a = δ t / √(ν + t²). The rule is exact to rounding."""
    a = noncentrality * t / np.hypot(t, np.sqrt(freedom))
    root = np.sqrt(a**2 + 4 * (freedom + 1))
    mode = np.where(a > 0, (a + root) / 2, 2 * (freedom + 1) / (root - a))
    width = (mode**2 + freedom + 1) ** -0.5
    logs = width[:, None] * np.arange(-40, 12, 0.125)
    change = mode[:, None] * np.expm1(logs)
    around = (freedom + 1) * (logs - np.expm1(logs)) - change**2 / 2
    unexplained = noncentrality**2 * freedom / (freedom + t**2)
    return (freedom + 1) * np.log(mode) - (mode - a) ** 2 / 2 - unexplained / 2 + _log_integral(around, width)


def sample_correlation(r: float, freedom: float, logit: Array) -> Array:
    """At ρ = tanh(logit / 2), from sums of squares on ν degrees of freedom.

    The density is (1 − ρ²)^(ν/2) ∫ (cosh w − ρ r)^(−ν) dw over w > 0 (Fisher, 1915).
    """
    z, observed = logit / 2, np.arctanh(r)
    log_cosh = np.logaddexp(z, -z)
    log_gap = np.logaddexp(z - observed, observed - z) - log_cosh - np.log(np.cosh(observed))  # of 1 − ρ r
    # With sinh(w/2) = s √(gap/2), the integrand is (1 + s²)^(−ν) / √(1 + s² gap/2); and then s = sinh(u) / √ν.
    u = np.arange(0.05, 25, 0.1)
    squares = np.sinh(u) ** 2 / freedom
    inner = np.log(np.cosh(u)) - freedom * np.log1p(squares) - np.log1p(squares * np.exp(log_gap)[:, None] / 2) / 2
    return -freedom * log_cosh + (0.5 - freedom) * log_gap + _log_integral(inner, 1.0)
