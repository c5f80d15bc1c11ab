"""The posterior of one target: a SciPy distribution, or draws."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize, special

from bayeskit.errors import NotApplicableError, SamplingWarning, warn
from bayeskit.numerics.arrays import Array
from bayeskit.results.interval import End, Interval

# Above this Pareto shape an average of draws cannot be trusted, and above one it has no expectation at all.
HEAVY_TAIL = 0.7


class Marginal(ABC):
    """`method` says in words how it is known. `points` are values in increasing order, and their probabilities."""

    method: str
    is_discrete: bool = False
    ends: tuple[float, float] = (-np.inf, np.inf)
    points: tuple[Array, Array]

    def quantiles(self, shares: Array) -> Array:
        values, chances = self.points
        return values[np.searchsorted(np.cumsum(chances), shares - 1e-12).clip(max=len(values) - 1)]

    def between(self, above: float, below: float) -> float:
        """The probability of lying strictly between."""
        values, chances = self.points
        return float(chances[(above < values) & (values < below)].sum())

    def mode(self) -> float:
        return float(self.points[0][self.points[1].argmax()])

    def densest(self, level: float) -> list[tuple[float, float]]:
        """The likeliest values, until they hold at least this probability."""
        values, chances = self.points
        order, is_in = np.argsort(-chances, kind="stable"), np.zeros(len(values), dtype=bool)
        is_in[order[: np.searchsorted(np.cumsum(chances[order]), level - 1e-12) + 1]] = True
        changes = np.flatnonzero(np.diff(is_in, prepend=False, append=False)).reshape(-1, 2)
        return [(values[start], values[stop - 1]) for start, stop in changes]

    @abstractmethod
    def require_average(self, terms: Array, subject: str) -> None:
        """Check that the sum of these terms, one for each of the `points`, has settled."""

    def interval(self, level: float, is_densest: bool) -> Interval:
        pieces = self.densest(level) if is_densest else [tuple(self.quantiles(np.array([1 - level, 1 + level]) / 2))]
        ends = [
            [End.of_range(float(v)) if v in self.ends else End(float(v), "crossed") for v in each] for each in pieces
        ]
        return Interval(tuple((lower, upper) for lower, upper in ends))


class Listed(Marginal):
    method, is_discrete = "The exact posterior, from every value.", True

    def __init__(self, values: Array, chances: Array) -> None:
        self.points, self.ends = (values, chances), (values[chances > 0][0], values[chances > 0][-1])

    def require_average(self, terms: Array, subject: str) -> None:
        """A finite sum has."""


class Exact(Marginal):
    """A continuous SciPy distribution with one mode or, given a monotone `function`, that function of one."""

    method = ""

    def __init__(self, frozen: Any, function: Callable[[Array], Array] | None = None) -> None:
        self._frozen, self._function = frozen, function or np.asarray
        self._is_rising = bool(np.diff(self._function(frozen.ppf([0.25, 0.75])))[0] > 0)
        self.ends = tuple(np.sort(self._function(np.array(frozen.support(), dtype=float))))

    def at_logits(self, logits: Array) -> Array:
        """The values with these log odds of lying below them. Each tail is taken from its own side."""
        logits = np.atleast_1d(logits if self._is_rising else -logits)
        values, is_low = np.empty(logits.shape), logits < 0
        values[is_low] = self._frozen.ppf(special.expit(logits[is_low]))
        values[~is_low] = self._frozen.isf(special.expit(-logits[~is_low]))
        return self._function(values)

    @cached_property
    def points(self) -> tuple[Array, Array]:  # type: ignore[override]
        """The trapezoid rule on a scale that reaches tails of 10⁻¹⁰⁰."""
        steps = np.linspace(-5.4, 5.4, 10_001)
        logits = 2 * np.sinh(steps)
        chances, values = np.cosh(steps) * special.expit(logits) * special.expit(-logits), self.at_logits(logits)
        return values[np.isfinite(values)], chances[np.isfinite(values)] / chances.sum()

    def quantiles(self, shares: Array) -> Array:
        return self.at_logits(special.logit(shares))

    def _logit_below(self, value: float) -> float:
        lowest, highest = self.at_logits(np.array([-230.0, 230.0]))
        if not lowest < value < highest:
            return np.inf if value > lowest else -np.inf
        return optimize.brentq(
            lambda logit: np.arcsinh(self.at_logits(np.array(logit))[0]) - np.arcsinh(value), -230, 230
        )

    def between(self, above: float, below: float) -> float:
        first, last = map(self._logit_below, (above, below))
        first, last = (-last, -first) if first > 0 else (first, last)
        return max(float(special.expit(last) - special.expit(first)), 0.0)

    def _shortest(self, level: float) -> Array:
        def limits(logit: float) -> Array:
            return self.quantiles(np.minimum((1 - level) * special.expit(logit) + np.array([0, level]), 1.0))

        def width(logit: float) -> float:
            return float(np.nan_to_num(np.ptp(limits(logit)), nan=np.inf, posinf=np.inf))

        best = optimize.minimize_scalar(width, bounds=(-20, 20), method="bounded", options={"xatol": 1e-9}).x
        return limits(min((-np.inf, np.inf, best), key=lambda logit: width(logit) * (1 + 1e-9 * np.isfinite(logit))))

    def densest(self, level: float) -> list[tuple[float, float]]:
        return [tuple(self._shortest(level))]

    def mode(self) -> float:
        lower, upper = self._shortest(1e-3)
        return float(next((end for end in (lower, upper) if end in self.ends), (lower + upper) / 2))

    def require_average(self, terms: Array, subject: str) -> None:
        tails = np.abs(terms[np.r_[:50, -50:0]]).sum()
        if not tails <= 1e-9 * np.abs(terms).sum() < np.inf:
            raise _no_expectation(subject)


class Drawn(Marginal):
    def __init__(self, draws: Array, method: str, is_discrete: bool = False) -> None:
        self.draws, self.method, self.is_discrete = np.sort(draws.ravel()), method, is_discrete
        values, counts = np.unique(self.draws, return_counts=True) if is_discrete else (self.draws, np.ones(draws.size))
        self.points = values, counts / draws.size

    def quantiles(self, shares: Array) -> Array:
        return super().quantiles(shares) if self.is_discrete else np.quantile(self.draws, shares)

    def mode(self) -> float:
        if self.is_discrete:
            return super().mode()
        from arviz_stats.base import array_stats

        # A long tail would leave the density's grid too coarse where the mass is.
        lower, upper = array_stats.hdi(self.draws, 0.98)
        grid, density, _ = array_stats.kde(
            self.draws[(lower <= self.draws) & (self.draws <= upper)], bw="silverman", bw_fct=1.5
        )
        return float(grid[density.argmax()])

    def densest(self, level: float) -> list[tuple[float, float]]:
        if self.is_discrete:
            return super().densest(level)
        from arviz_stats.base import array_stats

        whole = array_stats.hdi(self.draws, level)
        pieces = array_stats.hdi(self.draws, level, method="multimodal_sample")
        pieces = pieces[np.argsort(pieces[:, 0])]
        # A density's wiggles break a set up too, but only by narrow gaps.
        is_gap = pieces[1:, 0] - pieces[:-1, 1] > 0.1 * np.ptp(pieces)
        pieces = np.column_stack([pieces[np.append(True, is_gap), 0], pieces[np.append(is_gap, True), 1]])
        holds = np.diff(np.searchsorted(self.draws, pieces), axis=1).sum() / len(self.draws)
        is_split = np.ptp(pieces, axis=1).sum() < 0.85 * np.ptp(whole) and abs(holds - level) < 0.01
        return list(map(tuple, pieces if is_split else [whole]))

    def require_average(self, terms: Array, subject: str) -> None:
        if not np.isfinite(terms).all():
            raise _no_expectation(subject)
        if not self.is_discrete and len(terms) >= 100 and np.ptp(terms) > 0:
            from arviz_stats.base import array_stats

            if (shape := float(array_stats.pareto_khat(terms[None], r_eff=1))) > HEAVY_TAIL:
                warn(
                    f"{subject} rests on a few extreme draws (Pareto k is {shape:.2f}), and may not exist. "
                    "Use loss='absolute'.",
                    SamplingWarning,
                )


def _no_expectation(subject: str) -> NotApplicableError:
    return NotApplicableError(f"{subject} is not finite, since the posterior's tail is too heavy. Use loss='absolute'.")
