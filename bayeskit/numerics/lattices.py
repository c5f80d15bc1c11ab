"""Values that are whole multiples of a step, and distributions on them."""

from dataclasses import dataclass

import numpy as np

from bayeskit.numerics.arrays import Array

NOTHING = 1e-290


class TooLargeError(Exception):
    """An exact sum would take more work than was allowed."""


def lattice(column: Array) -> Array | None:
    """The column as whole numbers with no common factor, if a multiple of it is that."""
    sizes = np.abs(column)
    if not sizes.any():
        return column.astype(np.int64)
    ratios = column / sizes[sizes > 1e-9 * sizes.max()].min()
    trials = np.arange(1, 1001)[:, None] * ratios[:: len(ratios) // 50 + 1]
    for multiple in 1 + np.flatnonzero(np.abs(trials - trials.round()).max(axis=1) < 1e-7):
        whole = (multiple * ratios).round()
        if np.abs(multiple * ratios - whole).max() < 1e-7:
            return whole.astype(np.int64)
    return None


def lattice_step(values: Array) -> float | None:
    """The largest step that all the values are whole multiples of, if there is one."""
    distinct = np.unique(np.abs(values))
    whole = lattice(distinct)
    return None if whole is None or not whole.any() else float(distinct[-1] / whole[-1])


@dataclass(frozen=True)
class Lattice:
    """The `chances` of the whole numbers from `first` upwards."""

    first: int
    chances: Array

    @classmethod
    def of(cls, values: Array, chances: Array, most: float) -> "Lattice":
        if np.ptp(values) > most / 100:
            raise TooLargeError
        return cls(int(values.min()), np.bincount((values - values.min()).astype(int), chances)).trimmed()

    @property
    def steps(self) -> Array:
        return self.first + np.arange(len(self.chances))

    def trimmed(self) -> "Lattice":
        first, last = np.flatnonzero(self.chances > NOTHING)[[0, -1]].tolist()
        return Lattice(self.first + first, self.chances[first : last + 1])

    def plus(self, other: "Lattice") -> "Lattice":
        """The law of an independent sum. Direct convolution keeps the small chances' digits, which an FFT loses."""
        return Lattice(self.first + other.first, np.convolve(self.chances, other.chances)).trimmed()
