"""Integrals of a log density from normal proposals: Laplace's approximation with its check, and bridge sampling."""

from dataclasses import dataclass

import numpy as np
from arviz_stats.base import array_stats
from scipy import optimize, special

from bayeskit.bayes.laplace import LogDensity, Mode
from bayeskit.declaration.symbolic import HALF_LOG_TWO_PI
from bayeskit.numerics.arrays import Array

# A full covariance is fitted to the draws only if there are this many for each coordinate.
DRAWS_FOR_A_COVARIANCE = 20


def _log_values(density: LogDensity, points: Array) -> Array:
    return np.array([density(point)[0] for point in np.ascontiguousarray(points)])


def _log_standard(whitened: Array) -> Array:
    return -np.sum(whitened**2 / 2 + HALF_LOG_TWO_PI, axis=-1)


@dataclass(frozen=True)
class Weighted:
    """Draws from the normal approximation at a mode, with Pareto-smoothed importance weights that sum to one."""

    points: Array
    weights: Array
    pareto_k: float


def weighted_draws(density: LogDensity, mode: Mode, count: int, rng: np.random.Generator) -> Weighted:
    whitened = rng.normal(size=(count, len(mode.centre)))
    points = mode.to_point(whitened)
    logs = _log_values(density, points) - _log_standard(whitened)
    logs = np.maximum(logs - logs.max(), -700.0)
    if logs.min() > -1e-3:
        # The posterior is normal, and a tail fitted to rounding error would mean nothing.
        return Weighted(points, special.softmax(logs), -np.inf)
    smoothed, shape = array_stats.psislw(-logs)
    return Weighted(points, special.softmax(smoothed), float(shape))


def bridge(density: LogDensity, points: Array, mode: Mode, rng: np.random.Generator) -> tuple[float, float]:
    """The log of the density's integral, from its draws by chain, and that log's Monte Carlo error.

    This is Meng and Wong's (1996) optimal bridge, after Meng and Schilling's (2002) third warp: the first half of each
    chain centres and whitens the density, which is then averaged with its mirror image to remove its skew.
    """
    first, second = np.array_split(points, 2, axis=1)
    frame = _fitted(mode, first.reshape(-1, points.shape[-1]))
    theirs = frame.to_whitened(second.reshape(-1, points.shape[-1]))
    ratios = []
    for whitened in (theirs, rng.normal(size=theirs.shape)):
        mirrored = np.logaddexp(*(_log_values(density, frame.to_point(sign * whitened)) for sign in (1, -1)))
        ratios.append(mirrored - np.log(2) + frame.log_volume - _log_standard(whitened))
    posterior, proposal = ratios

    def shares(log: float) -> tuple[Array, Array]:
        return special.expit(log - posterior), special.expit(proposal - log)

    finite = np.concatenate([posterior, proposal[np.isfinite(proposal)]])
    log = optimize.brentq(lambda log: np.diff(np.mean(shares(log), axis=1))[0], finite.min() - 50, finite.max() + 50)
    inner, outer = shares(log)
    # Frühwirth-Schnatter (2004), with the effective size of the draws.
    size = float(array_stats.ess(inner.reshape(second.shape[:2]), method="mean")) if inner.var() else np.inf
    return log, float(np.sqrt(inner.var() / inner.mean() ** 2 / size + outer.var() / outer.mean() ** 2 / len(outer)))


def _fitted(mode: Mode, points: Array) -> Mode:
    whitened = mode.to_whitened(points)
    if len(points) < DRAWS_FOR_A_COVARIANCE * points.shape[1]:
        return Mode(points.mean(axis=0), mode.basis * whitened.std(axis=0), 0.0)
    root = np.linalg.cholesky(np.atleast_2d(np.cov(whitened.T)))
    return Mode(points.mean(axis=0), mode.basis[:, None] * root if mode.basis.ndim == 1 else mode.basis @ root, 0.0)
