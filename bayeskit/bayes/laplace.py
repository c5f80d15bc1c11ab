"""A posterior's modes and their curvature, from its gradient alone. NUTS then runs in whitened coordinates."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local, maximise

type LogDensity = Callable[[Array], tuple[float, Array]]

# A differenced Hessian costs two gradients a coordinate, so longer vectors are left to the sampler's own scaling.
LONGEST = 250


@dataclass(frozen=True, slots=True)
class Mode:
    """Near `centre`, `centre + basis @ w` is roughly standard normal in w. A vector stands for a diagonal basis."""

    centre: Array
    basis: Array
    log_mass: float

    @property
    def log_volume(self) -> float:
        return float(np.log(self.basis).sum() if self.basis.ndim == 1 else np.linalg.slogdet(self.basis)[1])

    def to_point(self, whitened: Array) -> Array:
        return self.centre + (whitened * self.basis if self.basis.ndim == 1 else whitened @ self.basis.T)

    def to_whitened(self, point: Array) -> Array:
        move = point - self.centre
        return move / self.basis if self.basis.ndim == 1 else np.linalg.solve(self.basis, move.T).T

    def to_slopes(self, gradient: Array) -> Array:
        return gradient * self.basis if self.basis.ndim == 1 else gradient @ self.basis


def is_possible(density: LogDensity, point: Array) -> bool:
    value, gradient = density(point)
    return bool(np.isfinite(value + gradient.sum()))


def unclimbed(density: LogDensity, start: Array, measured: int) -> Mode:
    """The start itself, with a scale for each of its first `measured` axes. The rest are taken to be standard."""
    scales = np.ones(len(start))
    for index in range(min(measured, LONGEST)):
        scales[index] = axis_unit(density, start, 1.0 * (np.arange(len(start)) == index))
    return Mode(start, scales, density(start)[0])


def find_mode(density: LogDensity, start: Array) -> Mode:
    """Climb from a point of finite density. The answer only steers the sampler, so it need not be exact."""
    if len(start) > LONGEST:
        return Mode(start, np.ones(len(start)), density(start)[0])
    mode = Mode(start, np.diag([axis_unit(density, start, axis) for axis in np.eye(len(start))]), density(start)[0])
    origin = np.zeros(len(start))
    # Differences are accurate only in coordinates that are already roughly white, so whitening is repeated.
    for _ in range(12):
        ascent = maximise(partial(_differenced, density, mode), origin, origin > 0, tolerance=1e-2, steps=4)
        if ascent is None:
            break
        root = ascent.frame.solver.root
        lengths = np.linalg.svd(root, compute_uv=False)
        if not ascent.frame.solver.definite:
            root = root * np.minimum(1.0, 1e3 / np.linalg.norm(root, axis=0))
        basis = mode.basis @ root
        mode = Mode(mode.to_point(ascent.frame.point), basis, ascent.value + np.linalg.slogdet(basis)[1])
        if ascent.converged and 0.5 < lengths.min() <= lengths.max() < 2:
            break
    return mode


def polished(density: LogDensity, mode: Mode) -> Mode | None:
    """The mode itself and its exact curvature, or None if it is not a smooth maximum."""
    origin = np.zeros(len(mode.centre))
    local = partial(_differenced, density, mode, steps=(1e-4, 1e-6))
    ascent = maximise(local, origin, origin > 0, tolerance=1e-14, steps=30)
    if ascent is None or not (ascent.converged and ascent.frame.solver.definite):
        return None
    basis = mode.basis @ ascent.frame.solver.root
    return Mode(mode.to_point(ascent.frame.point), basis, ascent.value + np.linalg.slogdet(basis)[1])


def axis_unit(density: LogDensity, point: Array, axis: Array) -> float:
    """A step along one axis over which the log density bends by about one."""
    step, slope = 1e-3, density(point)[1] @ axis
    for _ in range(20):
        value, gradient = density(point + step * axis)
        bend = abs(gradient @ axis - slope) * step if np.isfinite(value + gradient.sum()) else np.inf
        if 0.1 < bend < 10:
            break
        step *= np.clip(np.float64(bend) ** -0.5, 0.03, 30)
    return step


def _differenced(
    density: LogDensity, mode: Mode, whitened: Array, steps: tuple[float, ...] = (0.05, 1e-3, 1e-5)
) -> Local:
    point = mode.to_point(whitened)
    value, gradient = density(point)
    bends = np.zeros((len(point), len(point)))
    for index, direction in enumerate(mode.basis.T if np.isfinite(value) else ()):
        for step in steps:
            (below, behind), (above, ahead) = (
                density(point - step * direction),
                density(point + step * direction),
            )
            bends[index] = (behind - ahead) @ mode.basis / (2 * step) + 0 * (below + above)
            if np.isfinite(bends[index]).all():
                break
    return Local(value, gradient @ mode.basis, Arrow.of((bends + bends.T) / 2))
