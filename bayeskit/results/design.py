"""An estimate by design."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class DesignEstimate:
    """From a survey's `total()` or `mean()`. The limits are Student's at this `level`, on `df` degrees of freedom.

    Where the `variance` cannot be estimated it is NaN, as are the limits, and the `note` says why.
    """

    target: str
    method: str
    estimate: float
    variance: float
    df: int
    level: float
    lower: float
    upper: float
    note: str

    @property
    def se(self) -> float:
        return math.sqrt(self.variance) if self.variance >= 0 else math.nan

    def __repr__(self) -> str:
        limits = f", se {self.se:.6g}, {100 * self.level:g}% interval ({self.lower:.7g}, {self.upper:.7g})"
        return f"The {self.target} ({self.method}): {self.estimate:.7g}{limits * (self.variance >= 0)}\n{self.note}"
