"""Empirical likelihood's inner problem: the likeliest weights on some vectors that give them a mean of zero."""

import numpy as np

from bayeskit.numerics.arrays import Array

MOST_STEPS = 100
# No divisor may lose more than this share in one step, which then always gains, with no search along it.
LARGEST_FALL = 0.6
# A step that promises less than this leaves an error of about its square.
LAST_GAIN = 1e-8
# Zero counts as on the hull if it is within this share of the vectors' size.
ON_THE_HULL = 1e-13


def tilts(vectors: Array, counts: Array) -> tuple[Array, Array]:
    """The λ that maximises Σ counts·log(1 + λ·vector), and those divisors 1 + λ·vector.

    `vectors` has axes (batch, component, unit). A unit's weight is its count over its divisor. Both are NaN where
    zero is not inside the vectors' convex hull.
    """
    batch, size, _ = vectors.shape
    found, divisors = np.full((batch, size), np.nan), np.full((batch, len(counts)), np.nan)
    active, tilt, own = np.arange(batch), np.zeros((batch, size)), np.ones((batch, len(counts)))
    roots, ridge = np.sqrt(counts), 1 + 1e-14 * np.eye(size)
    scaled = vectors = vectors * roots
    for _ in range(MOST_STEPS):
        slopes = scaled @ roots
        steps = np.linalg.solve(scaled @ scaled.mT * ridge + 1e-300 * np.eye(size), slopes[..., None])[..., 0]
        moves = (steps[:, None] @ scaled)[:, 0] / roots
        falls, rises, gains = -moves.min(axis=1), moves.max(axis=1), np.vecdot(steps, slopes)
        shares = (LARGEST_FALL / np.maximum(falls, LARGEST_FALL))[:, None]
        tilt, own = tilt + shares * steps, own * (1 + shares * moves)
        is_done = gains < LAST_GAIN
        # A direction in which no divisor falls separates zero from every vector.
        is_going = ~is_done & (falls > ON_THE_HULL * rises)
        if not is_going.all():
            found[active[is_done]], divisors[active[is_done]] = tilt[is_done], own[is_done]
            if not is_going.any():
                break
            active, tilt, own, vectors = active[is_going], tilt[is_going], own[is_going], vectors[is_going]
        scaled = vectors / own[:, None]
    return found, divisors
