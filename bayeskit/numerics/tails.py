"""Logarithms of tail probabilities that neither underflow nor round to zero.

Positive arguments are given by their logarithms, on which these functions vary evenly enough to be differenced.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from bayeskit.numerics.arrays import Array
from bayeskit.numerics.special import expit, softplus

UNDERFLOW = 1e-280


def _log_tail(tail: Array, other: Callable[..., Array], far: Callable[..., Array], *arguments: Array) -> Array:
    """The log of `tail`: by way of the `other` tail where it is near one, and by `far` where it underflows."""
    tail, *arguments = np.broadcast_arrays(np.atleast_1d(tail), *arguments)  # type: ignore[assignment]
    result, is_large, is_lost = np.log(tail), tail > 0.9, tail < UNDERFLOW
    if is_large.any():
        result[is_large] = np.log1p(-other(*(each[is_large] for each in arguments)))
    if is_lost.any():
        result[is_lost] = far(*(each[is_lost] for each in arguments))
    return result


def _continued_fraction(first: Array, parts: Callable[[int], tuple[Array, Array]]) -> Array:
    """first + a₁ / (b₁ + a₂ / (b₂ + …)). Where a tail underflows, its fraction converges within these terms."""
    rest = np.zeros_like(first)
    for index in range(40, 0, -1):
        above, below = parts(index)
        rest = above / (below + rest)
    return first + rest


def log_gamma_above(log_shape: Array, log_x: Array) -> Array:
    def far(a: Array, x: Array) -> Array:
        fraction = _continued_fraction(x + 1 - a, lambda i: (i * (a - i), x + 2 * i + 1 - a))
        return a * np.log(x) - x - special.gammaln(a) - np.log(fraction)

    shape, x = np.exp(log_shape), np.exp(log_x)
    return _log_tail(special.gammaincc(shape, x), special.gammainc, far, shape, x)


def log_gamma_below(log_shape: Array, log_x: Array) -> Array:
    def far(a: Array, x: Array, log_x: Array) -> Array:
        return a * log_x - x - special.gammaln(a + 1) + np.log(special.hyp1f1(1, a + 1, x))

    shape, x = np.exp(log_shape), np.exp(log_x)
    return _log_tail(special.gammainc(shape, x), lambda a, x, _: special.gammaincc(a, x), far, shape, x, log_x)


def _beta_below(a: Array, b: Array, logit: Array) -> Array:
    a, b, logit = np.broadcast_arrays(a, b, np.atleast_1d(logit))
    result, is_high = np.empty(logit.shape), logit > 0
    result[~is_high] = special.betainc(a[~is_high], b[~is_high], expit(logit[~is_high]))
    result[is_high] = special.betaincc(b[is_high], a[is_high], expit(-logit[is_high]))
    return result


def log_beta_below(log_a: Array, log_b: Array, logit: Array) -> Array:
    def far(a: Array, b: Array, logit: Array) -> Array:
        def parts(index: int) -> tuple[Array, Array]:
            m = index // 2
            above = -(a + m) * (a + b + m) if index % 2 else m * (b - m)
            return above * expit(logit) / ((a + index - 1) * (a + index)), np.ones(1)

        front = -a * softplus(-logit) - b * softplus(logit) - np.log(a) - special.betaln(a, b)
        return front - np.log(_continued_fraction(np.ones_like(a), parts))

    a, b = np.exp(log_a), np.exp(log_b)
    return _log_tail(_beta_below(a, b, logit), lambda a, b, logit: _beta_below(b, a, -logit), far, a, b, logit)


def log_student_below(log_freedom: Array, t: Array) -> Array:
    def far(freedom: Array, t: Array) -> Array:
        return log_beta_below(np.log(freedom / 2), np.log(np.array(0.5)), np.log(freedom / t**2)) - np.log(2)

    freedom = np.exp(log_freedom)
    return _log_tail(special.stdtr(freedom, t), lambda freedom, t: special.stdtr(freedom, -t), far, freedom, t)


def log_laplace_below(z: Array) -> Array:
    return np.where(z < 0, z - np.log(2), np.log1p(-np.exp(-z) / 2))
