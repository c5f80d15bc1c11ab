"""What is saved of a curve."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bayeskit.results.interval import Interval


@dataclass(frozen=True, eq=False)
class CurveTable:
    """The relative log-likelihood `logs` at `values`, which span the `window`. It is zero beyond the `ends`.

    A spline through them runs along the `axis`, asinh((h − centre) / unit), where h is the value's logit within
    the ends, or its logarithm or itself if they are not finite. Without an axis, no other value is possible,
    unless it `is_stepped`: it is then as high between two values as at the lower of them.
    `error` is the spline's largest measured error, relative where the log-likelihood is below −1.
    """

    target: str
    kind: str
    method: str
    note: str
    is_true: bool
    estimate: float
    se: float
    intervals: dict[float, Interval]
    values: NDArray[np.float64]
    logs: NDArray[np.float64]
    ends: tuple[float, float]
    window: tuple[float, float]
    axis: NDArray[np.float64] | None = None
    centre: float = 0.0
    unit: float = 1.0
    error: float = 0.0
    is_stepped: bool = False
