"""Correlation matrices, which are kept as their entries above the diagonal."""

import numpy as np

from bayeskit.numerics.arrays import Array


def correlation_matrices(correlations: Array) -> Array:
    """From the entries above the diagonal, row by row, along the last axis."""
    size = round((1 + np.sqrt(1 + 8 * correlations.shape[-1])) / 2)
    matrices = np.ones((*correlations.shape[:-1], size, size))
    rows, columns = np.triu_indices(size, 1)
    matrices[..., rows, columns] = matrices[..., columns, rows] = correlations
    return matrices


def is_correlation(correlations: Array) -> bool:
    return bool(np.isfinite(correlations).all() and np.linalg.eigvalsh(correlation_matrices(correlations)).min() > 0)
