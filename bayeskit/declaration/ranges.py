"""Ranges of values, and the smooth map from the whole line onto each."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from bayeskit.errors import ModelError, listing
from bayeskit.numerics.arrays import Array


@dataclass(frozen=True, slots=True)
class Range:
    """`closed` says whether data may lie on a finite end, and `whole` that only integers belong."""

    lower: float = -np.inf
    upper: float = np.inf
    closed: bool = True
    whole: bool = False

    @property
    def is_real(self) -> bool:
        return self.lower == -np.inf and self.upper == np.inf

    @property
    def is_bounded(self) -> bool:
        return bool(np.isfinite(self.upper - self.lower))

    def covers(self, other: "Range") -> bool:
        return self.lower <= other.lower and other.upper <= self.upper

    def admits(self, values: Array) -> Array:
        if self.closed:
            inside = (self.lower <= values) & (values <= self.upper)
        else:
            inside = (self.lower < values) & (values < self.upper)
        return inside & (values == np.rint(values)) if self.whole else inside

    def constrain(self, free: Array) -> Array:
        if self.is_real or self.whole:
            return free
        if self.is_bounded:
            return np.where(free == np.inf, self.upper, self.lower + (self.upper - self.lower) * expit(free))
        with np.errstate(over="ignore"):
            return self.lower + np.exp(free) if self.upper == np.inf else self.upper - np.exp(-free)

    def unconstrain(self, values: Array) -> Array:
        """The inverse of `constrain`: infinite at the ends and NaN beyond them."""
        if self.is_real or self.whole:
            return values
        with np.errstate(divide="ignore", invalid="ignore"):
            above = np.log(values - self.lower) if self.lower > -np.inf else 0.0
            return above - (np.log(self.upper - values) if self.upper < np.inf else np.zeros_like(values))

    def slope(self, free: Array) -> Array:
        """The derivative of `constrain`."""
        if self.is_real or self.whole:
            return np.ones_like(free)
        if self.is_bounded:
            return (self.upper - self.lower) * expit(free) * expit(-free)
        with np.errstate(over="ignore"):
            return np.exp(free if self.upper == np.inf else -free)

    def bend(self, free: Array) -> Array:
        """The derivative of the logarithm of `slope`."""
        if self.is_real:
            return np.zeros_like(free)
        return expit(-free) - expit(free) if self.is_bounded else np.full_like(free, 1 if self.upper == np.inf else -1)

    def in_words(self) -> str:
        if self.is_real:
            return "a whole number" if self.whole else "any finite number"
        noun = "a whole number" if self.whole else "a number"
        if self.upper == np.inf:
            return f"{noun} {'of at least' if self.closed else 'above'} {self.lower:g}"
        if self.whole and self.upper - self.lower == 1:
            return f"{self.lower:g} or {self.upper:g}"
        return f"{noun} {'' if self.closed else 'strictly '}between {self.lower:g} and {self.upper:g}"

    def __str__(self) -> str:
        left = "(−∞" if self.lower == -np.inf else f"[{self.lower:g}"
        right = "∞)" if self.upper == np.inf else f"{self.upper:g}]"
        return f"{left}, {right}"


REAL = Range()
NONNEGATIVE = Range(0.0)
POSITIVE = Range(0.0, closed=False)
UNIT = Range(0.0, 1.0)
OPEN_UNIT = Range(0.0, 1.0, closed=False)
COUNTS = Range(0.0, whole=True)
BINARY = Range(0.0, 1.0, whole=True)
CORRELATION = Range(-1.0, 1.0)
NAMED = {"real": REAL, "positive": POSITIVE, "nonnegative": NONNEGATIVE, "probability": UNIT, "count": COUNTS}


def named_range(given: Range | str | tuple[float, float], role: str, is_outcome: bool = False) -> Range:
    """A range as a user states it for a distribution of their own."""
    if isinstance(given, Range):
        return given
    if isinstance(given, tuple) and len(given) == 2 and given[0] < given[1]:
        return Range(float(given[0]), float(given[1]), closed=not is_outcome)
    if not isinstance(given, str) or given not in NAMED:
        raise ModelError(f"{role} must be a pair (lower, upper) or one of {listing(NAMED)}, not {given!r}.")
    return OPEN_UNIT if is_outcome and given == "probability" else NAMED[given]
