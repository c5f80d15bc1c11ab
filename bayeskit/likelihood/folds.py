"""Looking for ridges that a nonlinear target hides from a walk that starts at the estimate."""

import numpy as np

from bayeskit.likelihood.tracing import Tracer
from bayeskit.numerics.arrays import Array


def beyond_folds(tracer: Tracer, centre: Array, radius: float) -> list[Array]:
    """Likely points where the target has turned back or jumped, as a ratio does when its denominator changes sign.

    `radius` is the reach of the search, in standard errors.
    """
    if tracer.height.is_linear:
        return []
    moves = _unit_moves(tracer, centre)
    moves = np.vstack([moves * share * radius for share in (-1.3, -0.6, 0.6, 1.3)])
    here = tracer.height.local(centre)
    expected, found = moves @ here.gradient, tracer.height.values(centre + moves) - here.value
    seeds = []
    for side in (-1, 1):
        turned = centre + moves[(side * expected < 0) & (side * found > 0) & np.isfinite(found)]
        turned = turned[np.abs((turned - centre) @ here.gradient) > 0.3 * tracer.spread]
        values = np.nan_to_num(tracer.objective.values(turned), nan=-np.inf) if len(turned) else np.zeros(0)
        if values.max(initial=-np.inf) > tracer.top - 2 * radius**2:
            seeds.append(turned[values.argmax()])
    return seeds


def _unit_moves(tracer: Tracer, centre: Array) -> Array:
    """Moves of one standard error, in every mixture of the contrasts and totals that the target reads."""
    gradients = np.array([part.gradient for part in tracer.height.parts(centre)])
    ridges = tracer.home.anchor.solver.solve(gradients)
    errors = np.sqrt(np.sum(ridges * gradients, axis=1))[:, None] + 1e-300
    variances, axes = np.linalg.eigh((ridges / errors) @ (gradients / errors).T)
    independent = (axes[:, variances > 1e-10] / np.sqrt(variances[variances > 1e-10])).T @ (ridges / errors)
    mixes = np.random.default_rng(0).normal(size=(min(6 * len(independent), 48), len(independent)))
    return mixes / np.linalg.norm(mixes, axis=1)[:, None] @ independent
