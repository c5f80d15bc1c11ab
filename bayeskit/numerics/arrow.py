"""Symmetric matrices with a leading diagonal block, and Newton's linear algebra on them."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from bayeskit.numerics.arrays import Array

# Relative to a unit diagonal, curvature below this is rounding error, and within 1e4 of it is unsure.
FLAT = 1e-15


@dataclass(slots=True)
class Arrow:
    """The matrix [[diag(diagonal), cross], [crossᵀ, dense]]. The diagonal block is often empty."""

    diagonal: Array
    cross: Array
    dense: Array

    @classmethod
    def zeros(cls, levels: int, dense: int) -> "Arrow":
        return cls(np.zeros(levels), np.zeros((levels, dense)), np.zeros((dense, dense)))

    @classmethod
    def of(cls, dense: Array) -> "Arrow":
        return cls(np.zeros(0), np.zeros((0, len(dense))), dense)

    @classmethod
    def outer(cls, left: Array, right: Array, levels: int) -> "Arrow":
        """The entries of `left @ right.T` that an arrow can hold."""
        return cls(
            np.sum(left[:levels] * right[:levels], axis=1),
            left[:levels] @ right[levels:].T,
            left[levels:] @ right[levels:].T,
        )

    def plus(self, other: "Arrow", times: float = 1.0) -> "Arrow":
        return Arrow(
            self.diagonal + times * other.diagonal,
            self.cross + times * other.cross,
            self.dense + times * other.dense,
        )

    def plus_diagonal(self, values: Array) -> "Arrow":
        levels = len(self.diagonal)
        return Arrow(self.diagonal + values[:levels], self.cross, self.dense + np.diag(values[levels:]))

    def whole_diagonal(self) -> Array:
        return np.concatenate([self.diagonal, self.dense.diagonal()])

    def whole(self) -> Array:
        if not len(self.diagonal):
            return self.dense
        return np.block([[np.diag(self.diagonal), self.cross], [self.cross.T, self.dense]])

    def dot(self, vector: Array) -> Array:
        head, tail = vector[: len(self.diagonal)], vector[len(self.diagonal) :]
        return np.concatenate([self.diagonal * head + self.cross @ tail, head @ self.cross + self.dense @ tail])

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.dense.sum() + self.diagonal.sum() + self.cross.sum()))


def positive(values: Array) -> Array:
    """Magnitudes that are safe to divide by."""
    return np.where(np.abs(values) > 1e-290, np.abs(values), 1.0)


def inverse_root(matrix: Array) -> tuple[Array, bool, Array | None]:
    """Factor the inverse of a symmetric matrix as `root @ root.T`.

    Eigenvalues that are negative or zero are made positive. Also returns whether none was, and a
    direction of clearly negative curvature if there is one.
    """
    if not len(matrix):
        return matrix, True, None
    scale = positive(matrix.diagonal()) ** -0.5
    scaled = matrix * scale * scale[:, None]
    upper, failed = lapack.dpotrf(scaled)
    if not failed and upper.diagonal().min() ** 2 > 1e4 * FLAT:
        return scale[:, None] * lapack.dtrtri(upper)[0], True, None
    values, vectors = np.linalg.eigh(np.clip(scaled, -1e100, 1e100))
    vectors = scale[:, None] * vectors
    saddle = vectors[:, 0] / np.sqrt(-values[0]) if values[0] < -1e-4 else None
    return vectors / np.sqrt(np.maximum(np.abs(values), FLAT)), False, saddle


class Solver:
    """Solves with an information matrix, on the whole space or on the plane `normal @ x = 0`.

    The diagonal block is eliminated first, so the cost grows linearly with its length.
    """

    def __init__(self, information: Arrow, normal: Array | None = None) -> None:
        self.levels = levels = len(information.diagonal)
        self.own_variance = information.diagonal
        self.regression = information.cross
        schur = information.dense
        if levels:
            self.own_variance = 1 / positive(information.diagonal)
            self.regression = information.cross * self.own_variance[:, None]
            schur = schur - information.cross.T @ self.regression
        self._level_normal: tuple[Array, Array, float] | None = None
        if normal is not None and normal[:levels].any():
            # The levels can always restore the constraint, at a cost that acts as added curvature.
            head, tail = normal[:levels], normal[levels:] - normal[:levels] @ self.regression
            slack = float(head**2 @ self.own_variance)
            self._level_normal = (head, tail, slack)
            schur, normal = schur + np.outer(tail, tail) / slack, None
        plane = None if normal is None else _plane(normal[levels:], schur)
        root, definite, saddle = inverse_root(schur if plane is None else plane.T @ schur @ plane)
        self.root = root if plane is None else plane @ root
        self.definite = definite and bool((information.diagonal > 0).all())
        self.saddle: Array | None = None
        if saddle is not None and not levels:
            self.saddle = saddle if plane is None else plane @ saddle

    def solve(self, right: Array) -> Array:
        """Solve for one vector, or for each row of a matrix."""
        if not self.levels:
            return right @ self.root @ self.root.T
        head = right[..., : self.levels] * self.own_variance
        reduced = right[..., self.levels :] - right[..., : self.levels] @ self.regression
        if self._level_normal:
            normal_head, normal_tail, slack = self._level_normal
            drift = (head @ normal_head)[..., None]
            reduced = reduced - normal_tail * drift / slack
        tail = reduced @ self.root @ self.root.T
        if self._level_normal:
            head = head - (drift + (tail @ normal_tail)[..., None]) / slack * normal_head * self.own_variance
        return np.concatenate([head - tail @ self.regression.T, tail], axis=-1)


def _plane(normal: Array, information: Array) -> Array:
    """A basis of the plane `normal @ x = 0`, made by solving for the coordinate that moves most freely."""
    pivot = int(np.argmax(np.abs(normal) / np.sqrt(positive(information.diagonal()))))
    basis = np.eye(len(normal))
    basis[pivot] = -normal / (normal[pivot] or 1.0)
    return basis[:, np.arange(len(normal)) != pivot]
