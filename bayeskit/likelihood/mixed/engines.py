"""What a way of integrating the effects out provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.linalg import solve_triangular

from bayeskit.errors import NotEstimableError, listing
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.nodes import Node
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local

# A Hessian is differenced from gradients over this share of each input's scale, on both sides or on one.
CENTRAL_STEP, FORWARD_STEP = 1e-4, 1e-6
# From this many numbers in one evaluation, it pays to be sparing with evaluations.
COSTLY = 200_000
EXACT = "the exact likelihood with the random effects integrated out"

type Slopes = tuple[Array, Array, Array]
"""For each point of a batch: the value, its slope in each input, and its slope in each entry of the factor."""


class Engine(ABC):
    """A log-likelihood, less its `constant`, of some inputs and of a square factor of the deviations' covariance.

    - The inputs are the standard coordinates in `columns`, and then the values of the `extra` trees.
    - A batch of factors has the batch as its last axis. The deviations' own factor is `whitener @ factor`, and in these
      units a factor of one moves a typical row by about its own noise.
    - `resolution` is, for each effect, about the least factor that a group's rows can show.
    - `cost` counts the numbers that one evaluation holds.
    """

    columns: Array
    coefficients: Array
    extra: list[Node] = []
    whitener: Array
    resolution: Array
    constant: float
    cost: int

    @abstractmethod
    def at(self, inputs: Array, factors: Array) -> Slopes: ...

    @abstractmethod
    def local(self, inputs: Array, entries: Array, basis: Array) -> Local:
        """In the inputs, and then in the `entries` of a factor along its orthonormal `basis`."""

    @abstractmethod
    def method(self, inputs: Array, factors: Array) -> str:
        """How it is computed, with its error at these points."""

    @property
    def is_costly(self) -> bool:
        return self.cost > COSTLY

    @property
    def enough_gain(self) -> float:
        return 1e-8 * self.is_costly

    def least_squares(self, inputs: Array, factors: Array) -> tuple[Array, Array]:
        """For normal rows: the standard coordinates in `coefficients` at their best, and a root of their covariance."""
        raise NotImplementedError

    def rough(self) -> "Engine":
        """Something cheaper, that is good enough to find a start."""
        return self

    def slopes(self, inputs: Array, entries: Array, basis: Array) -> tuple[Array, Array]:
        return self._batched(self.at, inputs, entries, basis)

    def _batched(
        self, function: Callable[[Array, Array], Slopes], inputs: Array, entries: Array, basis: Array
    ) -> tuple[Array, Array]:
        values, gradients = np.empty(len(inputs)), np.empty((len(inputs), inputs.shape[1] + len(basis)))
        flat = basis.reshape(len(basis), -1)
        for batch in spans(len(inputs), 60_000 // self.cost):
            factors = (flat.T @ entries[batch].T).reshape(*basis.shape[1:], -1)
            values[batch], own, slopes = function(inputs[batch], factors)
            gradients[batch] = np.hstack([own, (flat @ slopes.reshape(flat.shape[1], -1)).T])
        return values, gradients

    def entry_scales(self, entries: Array, basis: Array) -> Array:
        return np.abs(entries) + np.sum(basis**2, axis=2) @ self.resolution

    def wholly_differenced(self, inputs: Array, entries: Array, basis: Array, scales: Array) -> Local:
        return self.differenced(
            lambda points: self.slopes(points[:, : len(inputs)], points[:, len(inputs) :], basis),
            np.concatenate([inputs, entries]),
            np.concatenate([scales, self.entry_scales(entries, basis)]),
        )

    def differenced(self, slopes: Callable[[Array], tuple[Array, Array]], point: Array, scales: Array) -> Local:
        """The information's last rows and columns, one for each of the `scales`. The rest of it is left at zero."""
        count, size = len(scales), len(point)
        steps = (FORWARD_STEP if self.is_costly else CENTRAL_STEP) * scales
        moves = np.eye(count, size, size - count) * steps[:, None]
        values, gradients = slopes(point + np.vstack([np.zeros(size), moves, *[-moves] * (not self.is_costly)]))
        behind, width = (gradients[0], 1) if self.is_costly else (gradients[1 + count :], 2)
        information = np.zeros((size, size))
        information[size - count :] = (behind - gradients[1 : 1 + count]) / (width * steps[:, None])
        information += information.T
        information[size - count :, size - count :] /= 2
        return Local(float(values[0]), gradients[0], Arrow.of(information))


def residual_method(freedom: float) -> str:
    return f"the exact likelihood of the residuals (REML), on {freedom:,.10g} degrees of freedom"


def whitening(structure: Structure, gram: Array, count: float) -> tuple[Array, Array]:
    """An engine's `whitener` and `resolution`, from the mean information of one of `count` rows about its effects."""
    whitener, resolution = np.zeros(gram.shape), np.zeros(len(gram))
    for effect in structure.effects:
        own = structure.columns(effect)
        norms = np.sqrt(gram.diagonal()[own])
        if not (norms > 0).all():
            raise NotEstimableError(f"No row depends on the effect {effect.names[int(norms.argmin())]!r}. Remove it.")
        if np.linalg.eigvalsh(gram[own, own] / norms / norms[:, None])[0] < 1e-13:
            raise NotEstimableError(
                f"The effects {listing(effect.names)} are aliased: one is a combination of the others. Remove it."
            )
        lower = np.linalg.cholesky(gram[own, own][::-1, ::-1]).T[::-1, ::-1]
        whitener[own, own] = solve_triangular(lower, np.eye(len(lower)), lower=True)
        resolution[own] = np.sqrt(len(effect.groups.levels) / count)
    return whitener, resolution
