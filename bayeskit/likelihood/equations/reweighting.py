"""A search over the units' weights, which finds the ridges of an empirical likelihood that a climb cannot reach.

Such a ridge is often an island, with no likelihood between it and the one that leads from the estimates. Any positive
weights give a root inside the hull, so this search never meets that gap.
"""

import numpy as np

from bayeskit.likelihood.equations.systems import System
from bayeskit.numerics.arrays import Array

STARTS, ROUNDS, HALVINGS = 40, 14, 12


def reweighted_roots(system: System, root: Array, direction: Array, drop: float) -> Array:
    """From random weights, roots that go as far in a direction as weights within `drop` of equal ones allow, or NaN."""
    counts, axes = system.units.counts, np.eye(system.count)
    points, shares = np.tile(root, (STARTS, 1)), np.ones((STARTS, len(counts)))
    goals = np.random.default_rng(0).gamma(0.5, size=shares.shape) * 2
    for round in range(ROUNDS + 2):
        shares += (goals - shares) * (0.4 if round < 3 else 0.7 if round < ROUNDS else 1.0)
        values, weights = system.at(points), shares * counts
        jacobians = np.stack([values.gradients(np.tile(axis, (STARTS, 1)), weights) for axis in axes], axis=1)
        is_sound = np.isfinite(np.linalg.slogdet(jacobians)[1])
        influences = -np.linalg.solve(np.where(is_sound[:, None, None], jacobians, axes), values.vectors)
        points = points + np.where(is_sound[:, None], (influences @ weights[..., None])[..., 0], np.nan)
        if 2 <= round < ROUNDS:
            goals = _favouring(direction @ influences, counts, drop)
    return points


def _favouring(gains: Array, counts: Array, drop: float) -> Array:
    """For each row of gains, the multiples of the counts that have the highest mean gain within the drop."""
    gaps = (gains.max(axis=1, keepdims=True) - gains) / np.ptp(gains, axis=1, keepdims=True)
    offsets, step = np.full((len(gains), 1), -2.0), 6.0
    for _ in range(HALVINGS):
        shares = 1 / (gaps + np.exp(offsets))
        shares *= counts.sum() / (shares @ counts)[:, None]
        offsets += np.where(np.log(shares) @ counts < -drop, step, -step)[:, None]
        step /= 2
    shares = 1 / (gaps + np.exp(offsets + 2 * step))
    return shares * counts.sum() / (shares @ counts)[:, None]
