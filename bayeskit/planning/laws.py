"""The law of the log likelihood ratio for the alternative over the null, when one of them is true."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri, gammainc, gammaincc, nctdtr, ndtr, stdtrit

from bayeskit.errors import BayeskitError
from bayeskit.numerics.arrays import Array

# A ratio that is this near a cut-off is on it, as 2³ is on 8.
TIE = 1e-8


class Law(ABC):
    """`count` is the number of replicates, or zero for an exact law. `failed` is the share that gives no ratio.

    Where the outcomes are few and whole, one more event moves the log ratio by about `step`.
    """

    method = "a closed form"
    count, failed, step = 0, 0.0, 0.0
    error: BayeskitError | None = None

    @abstractmethod
    def above(self, cutoff: float) -> float:
        """The chance of at least this log ratio."""

    def below(self, cutoff: float) -> float:
        return 1 - self.above(cutoff)

    def critical(self, size: float) -> float:
        """The lowest cut-off that is reached with no more than this chance."""
        from scipy.optimize import brentq

        reach = 1.0
        while not self.above(reach) <= size <= self.above(-reach) and reach < 1e300:
            reach *= 4
        return brentq(lambda cutoff: self.above(cutoff) - size, -reach, reach, xtol=1e-13, maxiter=1000)


@dataclass
class Normal(Law):
    """The hypotheses are `distance` standard errors apart, and the truth is `place` of them from the null."""

    distance: float
    place: float

    def above(self, cutoff: float) -> float:
        d = self.distance
        return float(ndtr((d * self.place - d**2 / 2 - cutoff) / abs(d)))

    def below(self, cutoff: float) -> float:
        return Normal(self.distance, self.distance - self.place).above(-cutoff)


@dataclass
class Student(Normal):
    """The same with the SD maximised out. A ratio is reached inside a sphere, so its chance is a noncentral χ²'s."""

    rows: float
    freedom: float

    def power(self, size: float) -> float:
        """That of the one-sided t test."""
        return float(1 - np.nan_to_num(nctdtr(self.freedom, abs(self.place), -stdtrit(self.freedom, size))))

    def above(self, cutoff: float) -> float:
        if abs(cutoff) < 1e-9:
            return super().above(0.0)
        if cutoff < 0:
            return 1 - self.below(cutoff)
        d, excess = self.distance, np.expm1(min(2 * cutoff / self.rows, 300))
        radius, centre = abs(d) * np.sqrt(1 + excess) / excess, abs(self.place - d * (1 + excess) / excess)
        if radius**2 < 1e6 + 100 * self.freedom:
            from scipy.stats import ncx2

            return float(ncx2.cdf(radius**2, self.freedom + 1, centre**2))
        # So large a sphere is nearly flat across the residuals, over which Gauss's rule is then exact to rounding.
        places, weights = np.polynomial.hermite_e.hermegauss(41)
        squares = chdtri(self.freedom, np.clip(ndtr(places), 1e-300, 1))
        return float(weights @ ndtr(np.sqrt(radius**2 - squares) - centre) / weights.sum())

    def below(self, cutoff: float) -> float:
        if cutoff > 0:
            return 1 - self.above(cutoff)
        return Student(self.distance, self.distance - self.place, self.rows, self.freedom).above(-cutoff)


@dataclass
class OfGamma(Law):
    """`constant` plus `slope` times a standard gamma quantity."""

    constant: float
    slope: float
    shape: float

    def _tails(self, cutoff: float) -> tuple[float, float]:
        point = max((cutoff - self.constant) / self.slope, 0.0)
        lower, upper = float(gammainc(self.shape, point)), float(gammaincc(self.shape, point))
        return (upper, lower) if self.slope > 0 else (lower, upper)

    def above(self, cutoff: float) -> float:
        return self._tails(cutoff)[0]

    def below(self, cutoff: float) -> float:
        return self._tails(cutoff)[1]


class Listed(Law):
    """Log ratios with their chances, or with none if they are simulated. A failed one is NaN, and reaches nothing."""

    def __init__(self, ratios: Array, chances: Array | None, error: BayeskitError | None) -> None:
        self.method = "simulation" if chances is None else "enumeration"
        self.count, self.error = len(ratios) if chances is None else 0, error
        self._ratios, self._chances = ratios, np.ones(len(ratios)) if chances is None else chances
        self._whole = self.count or 1.0
        self.failed = self._share(np.isnan(ratios))

    def _share(self, chosen: Array) -> float:
        return float(self._chances @ chosen) / self._whole

    def above(self, cutoff: float) -> float:
        return self._share(self._ratios >= cutoff - TIE)

    def below(self, cutoff: float) -> float:
        return self._share(self._ratios <= cutoff + TIE)

    def critical(self, size: float) -> float:
        order = np.argsort(-self._ratios)
        passed = int(np.searchsorted(np.cumsum(self._chances[order]), size * self._whole * (1 + 1e-12), "right"))
        return float(np.nan_to_num(self._ratios[order[min(passed, len(order) - 1)]], nan=-1e300) + 10 * TIE)
