"""The value that a target tends to when the maximum is at infinity or on a wall."""

import numpy as np

from bayeskit.likelihood import nodes
from bayeskit.likelihood.climbing import heading
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.nodes import Node
from bayeskit.numerics.arrays import Array

STRIDES = np.array([0.0, 1, 3, 10, 30, *np.logspace(2, 7, 6)])


def limit_under_separation(likelihood: Likelihood, height: Node, unit: float) -> float:
    """Follow the ray on which the separated rows become certain. NaN if a neighbouring ray leads elsewhere.

    The path that found it is far too short for a ratio of coefficients, which settles only as one over the distance.
    """
    face, trail = likelihood.finite, likelihood.summits[0].trail
    assert trail is not None
    coordinates, summit = face.objective.coordinates, face.summits[0]
    seen = face.objective.free(summit.point[None] if summit.trail is None else summit.trail)

    def along(points: Array, bases: Array) -> Array:
        path = likelihood.objective.free(points)
        unseen = path - coordinates.free(coordinates.standard(path))
        ray = unseen[-1] + STRIDES[:, None] * (unseen[-1] - unseen[0])
        return np.array([_limit(nodes.value(height, base + ray)[:, 0], unit) for base in bases])

    limits = along(trail, seen)
    sign = heading(limits, unit) if len(limits) > 1 else 0.0
    if sign or np.isinf(limits[-1]):
        return float(sign * np.inf if sign else limits[-1])
    nudge = 1e-5 * np.abs(trail[-1] - trail[0]).max() * np.random.default_rng(0).normal(size=trail.shape)
    return float(limits[-1]) if abs(along(trail + nudge, seen[-1:])[0] - limits[-1]) < 1e-8 * unit else np.nan


def _limit(values: Array, unit: float) -> float:
    values = values[~np.isnan(values)]
    if len(values) < 4:
        # Rounding has taken over within a few strides, so only the first value can be trusted.
        return values[-1 if np.isinf(values[-1]) else 0] if len(values) else np.nan
    changes = np.abs(np.diff(values))
    settled = np.flatnonzero(changes <= 1e-10 * unit)
    if len(settled) or np.isinf(values[-1]):
        return values[settled[0] + 1 if len(settled) else -1]
    if changes[-1] < 0.5 * changes[-2]:
        # The last strides grow tenfold, so a remainder of order one over the distance is a ninth of the last change.
        return values[-1] + (values[-1] - values[-2]) / 9
    return np.sign(values[-1] - values[-2]) * np.inf


def is_on_wall(likelihood: Likelihood) -> bool:
    """Whether the likelihood is still rising where a wall of its domain stops it."""
    summit = likelihood.summits[0]
    if summit.settled or not likelihood.objective.has_walls or likelihood.objective.has_kinks:
        return likelihood.objective.has_kinks
    with np.errstate(all="ignore"):
        walled = likelihood.objective.local(summit.point, 1e-10).information.whole_diagonal()
        free = likelihood.objective.local(summit.point).information.whole_diagonal()
    return bool((np.abs(walled - free) > 1e-3 * np.abs(summit.anchor.information.whole_diagonal())).any())
