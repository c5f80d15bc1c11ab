"""A target's estimate in data sets like the one at hand."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from bayeskit.api.arguments import checked_choice, checked_level
from bayeskit.errors import NotApplicableError, ReplicateWarning, warn
from bayeskit.frequentist.resampling import Scheme
from bayeskit.replicates.running import Run
from bayeskit.reporting import text
from bayeskit.results.interval import End, Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INTERVALS = ("normal", "basic", "percentile", "bca")
SCHEMES = ("rows", "clusters", "parametric")


class Bootstrap:
    """From `model.bootstrap()`. `replicates` has every estimate: NaN for the `failed` ones, and perhaps infinite."""

    def __init__(self, scheme: Scheme, estimate: float, run: Run, count: int) -> None:
        self._scheme, self._run, self.estimate = scheme, run, estimate
        self.target, self.resample = scheme.analysis.target.name, scheme.name
        found = run.map(scheme.estimates, count, scheme.block)
        self.replicates = found.values[:, 0]
        self._sorted = np.sort(self.replicates[~np.isnan(self.replicates)])
        self.failed = count - len(self._sorted)
        cause = str(found.error or "Many values were equally likely.")
        if len(self._sorted) < 2:
            raise NotApplicableError(f"No bootstrap replicate of {self.target!r} has an estimate. {cause}")
        if self.failed:
            warn(f"{self.failed:,} of {count:,} replicates failed, and are left out. {cause}", ReplicateWarning)

    @property
    def note(self) -> str:
        infinite = np.isinf(self._sorted).sum()
        facts = f"; {self.failed:,} failed" * bool(self.failed) + f"; {infinite:,} are infinite" * bool(infinite)
        return f"From {len(self.replicates):,} {self._scheme.words}{facts}."

    @property
    def bias(self) -> float:
        with np.errstate(invalid="ignore"):
            return float(self._sorted.mean() - self.estimate)

    @property
    def se(self) -> float:
        return float(self._sorted.std(ddof=1)) if np.isfinite(self._sorted).all() else np.inf

    @cached_property
    def acceleration(self) -> float:
        with np.errstate(all="ignore"):
            return self._scheme.acceleration(self._run, len(self.replicates))

    def _quantiles(self, shares: np.ndarray) -> np.ndarray:
        """The (B + 1)p-th smallest, to the nearest whole place."""
        return self._sorted[
            np.clip(np.rint((len(self._sorted) + 1) * shares).astype(int) - 1, 0, len(self._sorted) - 1)
        ]

    def _corrected(self, normals: np.ndarray) -> np.ndarray:
        slack = 1e-6 * np.subtract(*np.nan_to_num(self._quantiles(np.array([0.75, 0.25])), posinf=1.0, neginf=-1.0))
        below = np.mean([np.mean(self._sorted < self.estimate + side * abs(slack)) for side in (-1, 1)])
        if not 0 < below < 1:
            raise NotApplicableError("Every replicate is on one side of the estimate, so its bias cannot be corrected.")
        shifted = ndtri(below) + normals
        return ndtr(ndtri(below) + shifted / np.maximum(1 - self.acceleration * shifted, 1e-9))

    def interval(self, method: str = "bca", level: float = 0.95) -> Interval:
        """`normal` (less the bias), `basic` (pivotal), `percentile` or `bca`. The first two depend on the scale."""
        shares = (1 + checked_level(level) * np.array([-1.0, 1.0])) / 2
        checked_choice(method, "bootstrap interval", INTERVALS)
        if np.isclose(self._sorted[0], self._sorted[-1], rtol=1e-9, atol=0):
            raise NotApplicableError("Every replicate has the same estimate, so they show no spread. Use 'exact'.")
        if method != "percentile" and not np.isfinite(self.estimate + (self.se if method == "normal" else 0.0)):
            raise NotApplicableError("It needs finite estimates. Use 'percentile', or kind='penalized'.")
        if method == "normal":
            ends = self.estimate - self.bias + ndtri(shares) * self.se
        elif method == "basic":
            ends = 2 * self.estimate - self._quantiles(shares[::-1])
        else:
            ends = self._quantiles(shares if method == "percentile" else self._corrected(ndtri(shares)))
        lower, upper = (End(end, "crossed" if np.isfinite(end) else "unbounded") for end in ends.tolist())
        return Interval(((lower, upper),))

    def intervals(self, level: float = 0.95) -> pd.DataFrame:
        """A row for each method. One that does not apply is NaN, and `interval` says why."""
        table = pd.DataFrame(np.nan, pd.Index(INTERVALS, name="method"), ["lower", "upper"])
        for method in INTERVALS:
            with suppress(NotApplicableError):
                table.loc[method] = list(self.interval(method, level))
        return table

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """A histogram of the replicates, over the 95% intervals."""
        from bayeskit.reporting.sampling_plots import draw_replicates

        return draw_replicates(ax, self._sorted, self.estimate, self.intervals(), self.target)

    def __repr__(self) -> str:
        rows = [[method, text.interval(self.estimate, *ends)] for method, *ends in self.intervals().itertuples()]
        facts = ", ".join(f"{name} {text.number(getattr(self, name))}" for name in ("estimate", "bias", "se"))
        return "\n".join(
            [f"Bootstrap of {self.target}: {facts}", self.note, "", *text.aligned(["", "95% interval"], rows, set())]
        )
