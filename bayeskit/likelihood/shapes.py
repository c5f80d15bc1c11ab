"""What every one-target likelihood answers, however it is computed; and those that are listed at a few values."""

from abc import ABC, abstractmethod

import numpy as np

from bayeskit.numerics.arrays import Array
from bayeskit.results.interval import End, Interval


class Shape(ABC):
    """The likelihood of the target `name`, which lies between `lower` and `upper`."""

    name: str
    lower: float
    upper: float
    # The target's only possible values, if it has few. The values outside which a saved curve is unknown.
    support: Array | None = None
    window: tuple[float, float] = (-np.inf, np.inf)
    # Where a step function steps.
    jumps: Array = np.zeros(0)

    @property
    @abstractmethod
    def estimate(self) -> float: ...

    @property
    def standard_error(self) -> float:
        return np.nan

    @property
    @abstractmethod
    def method(self) -> str:
        """How it is computed, as a phrase."""

    @property
    def is_true(self) -> bool:
        """Whether it is the density of something observed, with nothing maximised out."""
        return False

    @property
    def note(self) -> str:
        return ""

    @abstractmethod
    def log(self, values: Array) -> Array:
        """The log-likelihood relative to its maximum: minus infinity outside the target's range."""

    @abstractmethod
    def interval(self, drop: float) -> Interval:
        """The values whose log-likelihood is within `drop` of the maximum."""


class Listed(Shape):
    """A likelihood at each of a target's possible values. Where several are likeliest, the lowest is the estimate."""

    support: Array

    def __init__(self, name: str, support: Array, logs: Array, method: str, is_true: bool) -> None:
        self.name, self.support, self.logs = name, support, logs - logs.max()
        self.lower, self.upper = float(support[0]), float(support[-1])
        self._method, self._is_true = method, is_true

    @property
    def method(self) -> str:
        return self._method

    @property
    def is_true(self) -> bool:
        return self._is_true

    @property
    def estimate(self) -> float:
        return float(self.support[np.argmax(self.logs > -1e-10)])

    def log(self, values: Array) -> Array:
        slack = np.where(np.isfinite(values), 1e-12 * np.abs(values), 0.0)
        nearest = np.minimum(np.searchsorted(self.support, values - slack), len(self.support) - 1)
        return np.where(np.abs(self.support[nearest] - values) <= slack, self.logs[nearest], -np.inf)

    def interval(self, drop: float) -> Interval:
        def end(index: int, outer: int) -> End:
            # The data may rule out the next value altogether, as they do a total below the count that was seen.
            is_last = not 0 <= outer < len(self.logs) or self.logs[outer] == -np.inf
            return End(float(self.support[index]), "boundary" if is_last else "crossed")

        changes = np.flatnonzero(np.diff(self.logs >= -drop - 1e-10, prepend=False, append=False)).reshape(-1, 2)
        return Interval(tuple((end(start, start - 1), end(stop - 1, stop)) for start, stop in changes.tolist()))


class Stepped(Shape):
    """A step function with one mode: between two of its listed `points`, it is as high as the lower of them."""

    def __init__(self, points: Listed, note: str) -> None:
        self.points, self._note, self.jumps = points, note, points.support
        self.name, self.lower, self.upper = points.name, points.lower, points.upper

    @property
    def method(self) -> str:
        return self.points.method

    @property
    def note(self) -> str:
        return self._note

    @property
    def estimate(self) -> float:
        return self.points.estimate

    def log(self, values: Array) -> Array:
        logs = np.concatenate([[-np.inf], self.points.logs, [-np.inf]])
        after, before = (np.searchsorted(self.jumps, values, side) for side in ("left", "right"))
        return np.minimum(logs[after + 1], logs[before])

    def interval(self, drop: float) -> Interval:
        return self.points.interval(drop)
