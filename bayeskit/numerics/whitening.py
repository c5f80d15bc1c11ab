"""A well-conditioned basis for the columns of a design, and the directions that it cannot see."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from bayeskit.numerics.arrays import Array, spans

# A column is aliased when the part of it that earlier columns do not explain is this small a share of
# the column, or is no larger than the rounding error of the numbers that it was computed from.
ALIASED = 1e-10
ROUNDING = 4e-15

type Block = tuple[Array, Array, Array]
"""Rows of a design: the columns that they fill, their matrix and their weights."""


@dataclass(frozen=True, slots=True)
class Whitening:
    """`design @ basis` has orthonormal columns, `design @ null` is zero and `factor @ basis` is the identity."""

    basis: Array
    factor: Array
    null: Array


def whiten(blocks: list[Block], raw_norms: Array) -> Whitening:
    """Whiten the design that stacks these blocks. `raw_norms` are its column norms before any centring."""
    size = len(raw_norms)
    gram = np.zeros((size, size))
    for columns, matrix, weights in blocks:
        gram[np.ix_(columns, columns)] += weighted_gram(matrix, weights, matrix)
    norms = np.sqrt(gram.diagonal())
    if not size:
        return Whitening(gram, gram, gram)
    if (norms > 1e3 * ROUNDING * raw_norms).all():
        # Cross-products square the condition number, so they serve only designs far from singular.
        upper, failed = linalg.lapack.dpotrf(gram / norms / norms[:, None])
        if not failed and upper.diagonal().min() > 1e-4:
            return Whitening(linalg.lapack.dtrtri(upper)[0] / norms[:, None], upper * norms, np.zeros((size, 0)))
    return _reveal_rank(_triangle(blocks, size), norms, raw_norms)


def weighted_gram(left: Array, weights: Array, right: Array) -> Array:
    """`left.T @ diag(weights) @ right`, in pieces that stay in the cache."""
    if len(weights) == 1:
        return weights[0] * (left.T @ right)
    gram = np.zeros((left.shape[1], right.shape[1]))
    for rows in spans(len(left), 4096):
        gram += (left[rows].T * weights[rows]) @ right[rows]
    return gram


def _triangle(blocks: list[Block], size: int) -> Array:
    """The R of the stacked design's QR factorisation."""
    triangle = np.zeros((size, size))
    for columns, matrix, weights in blocks:
        roots = np.broadcast_to(np.sqrt(weights), len(matrix))
        for rows in spans(len(matrix), max(4096, 4 * size)):
            piece = np.zeros((len(matrix[rows]), size))
            piece[:, columns] = matrix[rows] * roots[rows, None]
            triangle = np.linalg.qr(np.vstack([triangle, piece]), mode="r")
    return triangle


def _reveal_rank(triangle: Array, norms: Array, raw_norms: Array) -> Whitening:
    """Gram–Schmidt in the declared order, so that the later of two equal columns is the one left out."""
    size = len(norms)
    orthonormal, basis, null = np.zeros((size, size)), np.zeros((size, size)), []
    rank = 0
    for column in range(size):
        residual, recipe = triangle[:, column].copy(), np.zeros(size)
        recipe[column] = 1.0
        for _ in range(2):
            shares = residual @ orthonormal[:, :rank]
            residual -= orthonormal[:, :rank] @ shares
            recipe -= basis[:, :rank] @ shares
        length = float(np.linalg.norm(residual))
        if length > ALIASED * norms[column] + ROUNDING * (np.abs(recipe) @ raw_norms):
            orthonormal[:, rank], basis[:, rank] = residual / length, recipe / length
            rank += 1
        else:
            recipe[:column][np.abs(recipe[:column]) * norms[:column] <= 1e-7 * norms[column] + length] = 0.0
            null.append(recipe)
    return Whitening(basis[:, :rank], orthonormal[:, :rank].T @ triangle, np.reshape(null, (-1, size)).T)
