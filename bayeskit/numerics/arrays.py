"""Array types and small array helpers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]


def at_rows(values: Array, rows: Array | slice) -> Array:
    """Select rows. An array of length one stands for every row, and is kept."""
    return values if values.shape[0] == 1 else values[rows]


def group_sums(codes: Array, values: Array, groups: int) -> Array:
    """Sum the rows of a vector or a matrix within groups."""
    if values.ndim == 1:
        return np.bincount(codes, values, groups)
    sums = np.empty((groups, values.shape[1]))
    for column in range(values.shape[1]):
        sums[:, column] = np.bincount(codes, values[:, column], groups)
    return sums


def spans(total: int, length: int) -> list[slice]:
    """Cut `total` items into consecutive slices of at most `length`."""
    length = max(length, 1)
    return [slice(start, start + length) for start in range(0, total, length)]


def rounded(value: float, accuracy: float) -> float:
    """Drop the digits that lie below a known accuracy, so that 8e-12 reads as 0."""
    return round(float(value), -int(np.ceil(np.log10(accuracy)))) + 0.0
