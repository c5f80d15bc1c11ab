"""Laplace's approximation to the integral over a PyMC model's latent variables, with its gradient."""

from collections.abc import Callable

import numpy as np
from scipy import linalg

from bayeskit.bayes.laplace import LogDensity
from bayeskit.declaration.symbolic import HALF_LOG_TWO_PI
from bayeskit.numerics.arrays import Array

MOST_STEPS = 100


class Integrated:
    """`joint` is of the first `size` entries and then the latents. `bends` gives its Hessian times a direction, and
    `twists` its third derivatives times two.

    Latents that share no row of the Hessian have one colour, and a single product gives all of their columns.
    Every search for their mode begins at `start`, so that nothing depends on the order of calls.
    """

    def __init__(
        self, joint: LogDensity, bends: Callable[..., Array], twists: Callable[..., Array], size: int, start: Array
    ) -> None:
        self._joint, self._bends, self._twists, self._size, self.start = joint, bends, twists, size, start
        self._pattern = np.zeros((0, 0), dtype=bool)

    def _colour(self, point: Array) -> None:
        rng, size = np.random.default_rng(0), self._size
        pattern = np.eye(len(self.start), dtype=bool)
        for _ in range(2):
            near = point + np.append(1e-3 * rng.normal(size=size), 0.3 * rng.normal(size=len(self.start)))
            pattern |= np.array([self._product(near, axis)[size:] != 0 for axis in np.eye(len(self.start))])
        meets, colours = (pattern.astype(np.float32) @ pattern.astype(np.float32)) > 0, np.full(len(pattern), -1)
        for index, others in enumerate(meets):
            colours[index] = np.setdiff1d(np.arange(index + 1), colours[others])[0]
        self._pattern, self._colours = pattern, colours
        self._directions = 1.0 * (colours == np.arange(colours.max() + 1)[:, None])

    def _product(self, point: Array, direction: Array) -> Array:
        return self._bends(point, np.concatenate([np.zeros(self._size), direction]))

    def _information(self, point: Array) -> Array:
        products = np.array([self._product(point, direction)[self._size :] for direction in self._directions])
        return np.where(self._pattern, -products[self._colours], 0.0)

    def mode(self, parameters: Array) -> tuple[Array, Array] | None:
        """The whole point, and the Cholesky factor of the latents' information there."""
        point, size, is_last = np.concatenate([parameters, self.start]), self._size, False
        value, gradient = self._joint(point)
        if not self._pattern.size and np.isfinite(value):
            self._colour(point)
        for _ in range(MOST_STEPS if np.isfinite(value) else 0):
            if not np.isfinite(information := self._information(point)).all():
                return None
            factor, failed = linalg.lapack.dpotrf(information, lower=True)
            if failed:
                bends, axes = np.linalg.eigh(information)
                step = axes @ (gradient[size:] @ axes / np.maximum(np.abs(bends), 1e-8 * np.abs(bends).max() + 1e-300))
            else:
                step = linalg.cho_solve((factor, True), gradient[size:], check_finite=False)
            gain = gradient[size:] @ step
            if gain < 1e-20 or is_last:
                return None if failed else (point, factor)
            is_last = gain < 1e-9 and not failed
            for share in 0.5 ** np.arange(60):
                trial = np.concatenate([parameters, point[size:] + share * step])
                found = self._joint(trial)
                if found[0] >= value or is_last:
                    break
            else:
                is_last = True
            point, (value, gradient) = trial, found
        return None

    def __call__(self, parameters: Array) -> tuple[float, Array]:
        if (found := self.mode(parameters)) is None:
            return -np.inf, np.zeros(self._size)
        (point, factor), size = found, self._size
        value, gradient = self._joint(point)
        inverse = linalg.cho_solve((factor, True), np.eye(len(factor)), check_finite=False)
        # The slope of the log determinant is a trace of third derivatives, with one product for each colour.
        pairs = np.stack([self._directions, self._directions @ (inverse * self._pattern)], axis=1)
        slopes = np.sum([self._twists(point, *pair) for pair in np.pad(pairs, [(0, 0), (0, 0), (size, 0)])], axis=0) / 2
        # The gradient in the latents is zero but for rounding, which a small SD magnifies, so it is allowed for.
        through_the_mode = self._product(point, inverse @ (slopes + gradient)[size:])[:size]
        value += len(factor) * HALF_LOG_TWO_PI - np.log(factor.diagonal()).sum()
        return float(value), gradient[:size] + slopes[:size] + through_the_mode
