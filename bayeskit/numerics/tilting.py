"""Empirical likelihood's inner problem: the likeliest weights on some vectors that give them a mean of zero."""

import math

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


def furthest_mean(values: Array, drop: float) -> float:
    """The highest mean of standardised values under weights whose log-likelihood is within `drop` of equal ones.

    Those weights are in proportion to 1 / (1 − t·value) for some t. Newton's method finds it from the drop's root.
    """
    count, pole, goal = len(values), 1 / float(values.max()), math.sqrt(2 * drop)
    tilt = min(goal / math.sqrt(count), pole / 2)
    for _ in range(MOST_STEPS):
        weights = 1 / (1 - tilt * values)
        total, squares, moment = float(weights.sum()), float(weights @ weights), float(weights @ values)
        root = math.sqrt(max(2 * (count * math.log(total / count) - float(np.log(weights).sum())), 1e-300))
        # The slopes in t of the drop and of the mean are both multiples of the weights' own variance.
        spread = count * squares / total - total
        step = (goal - root) * root * tilt / (spread or 1.0)
        if abs(step) < 1e-5 * min(tilt, pole - tilt) or pole - tilt < 1e-14 * pole:
            return moment / total + min(step, pole - tilt) * spread / (total * tilt**2)
        tilt += min(max(step, -tilt / 2), 0.9 * (pole - tilt))
    return moment / total
