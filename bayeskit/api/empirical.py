"""The empirical distribution of one sample, and what it says of its mean and quantiles with no distribution assumed."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import chdtri

from bayeskit.api.arguments import as_list, checked_choice, checked_k, checked_level, numbers
from bayeskit.api.comparison import Comparison
from bayeskit.api.curve import Curve
from bayeskit.api.findings import Shown
from bayeskit.api.panels import likelihood_rows
from bayeskit.api.records import Gathered, Heading
from bayeskit.errors import DataError, ModelError, NotApplicableError
from bayeskit.likelihood.one_sample import HULL, MeanShape, quantile_shape
from bayeskit.reporting import text
from bayeskit.results.comparison import Row
from bayeskit.results.interval import End, Interval
from bayeskit.tables import frames

if TYPE_CHECKING:
    from matplotlib.axes import Axes

QUARTILES = (0.25, 0.5, 0.75)
UNNAMED = "the values"


class EmpiricalDistribution:
    """Independent values from one distribution, of which nothing else is assumed. From `bk.empirical`.

    A `share` lies strictly between 0 and 1, and 0.5 gives the median.
    """

    def __init__(self, name: str, values: np.ndarray) -> None:
        self._name, self._values, self.size = name, values, len(values)

    @cached_property
    def _sorted(self) -> np.ndarray:
        return np.sort(self._values)

    def cdf(self, values: Any) -> Any:
        """The share of the sample that is at most each value."""
        shares = np.searchsorted(self._sorted, numbers(values, "cdf()"), side="right") / self.size
        return shares if np.ndim(shares) else float(shares)

    def _margin(self, level: float) -> float:
        return float(np.sqrt(np.log(2 / (1 - checked_level(level))) / (2 * self.size)))

    def band(self, level: float = 0.95) -> pd.DataFrame:
        """The `cdf` from each value up to the next, with limits that all hold at once with at least this chance.

        They are Dvoretzky, Kiefer and Wolfowitz's, with Massart's constant. The first row is for below the least value.
        """
        values = np.append(-np.inf, np.unique(self._sorted))
        shares, margin = self.cdf(values), self._margin(level)
        columns = {"cdf": shares, "lower": np.maximum(shares - margin, 0), "upper": np.minimum(shares + margin, 1)}
        return pd.DataFrame(columns, pd.Index(values, name=self._name))

    def quantile(self, share: float = 0.5) -> float:
        """The least value at which `cdf` reaches the share."""
        return float(self._sorted[max(int(np.ceil(checked_level(share, "share", 0.5) * self.size - 1e-9)) - 1, 0)])

    def interval(self, share: float = 0.5, level: float = 0.95) -> Interval:
        """Two of the values that enclose a quantile with at least this chance. With too few, an end is `unbounded`."""
        from scipy.stats import quantile_test

        test = quantile_test(self._sorted, q=self._sorted[0], p=checked_level(share, "share", 0.5))
        lower, upper = (
            End.of_range(side * np.inf) if np.isnan(value) else End(float(value), "crossed")
            for value, side in zip(test.confidence_interval(checked_level(level)), (-1, 1), strict=True)
        )
        return Interval(((lower, upper),))

    def likelihood(self, target: float | str = 0.5) -> Curve:
        """The empirical likelihood of the `"mean"`, or of the quantile at a share, which steps at each value."""
        if isinstance(target, str) and checked_choice(target, "target other than a share", ("mean",)):
            if not np.ptp(self._values):
                raise NotApplicableError("The values are all alike, so nothing shows how far their mean may be out.")
            return Curve(MeanShape(f"mean of {self._name}", self._values), "empirical")
        share = checked_level(target, "share", 0.5)
        name = f"{'median' if share == 0.5 else f'{share:g} quantile'} of {self._name}"
        return Curve(quantile_shape(name, *np.unique(self._sorted, return_counts=True), share), "empirical")

    def compare(self, target: Any = QUARTILES, k: float = 8, level: float = 0.95) -> Comparison:
        """The empirical likelihood and a confidence interval of a target as in `likelihood`, or of each of a list."""
        found, k, level = {}, checked_k(k), checked_level(level)
        for each in as_list(target) or QUARTILES:
            curve = self.likelihood(each)
            if isinstance(each, str):
                method, note = "likelihood_ratio", "From the empirical likelihood. It covers less on few values."
                lower, upper = curve.interval(np.exp(chdtri(1, 1 - level) / 2))
            else:
                method, note = "exact", "From the order statistics. It covers at least as often as stated."
                lower, upper = self.interval(each, level)
            row = Row(curve.target, "frequentist", method, curve.estimate, lower, upper, level=level, note=note)
            found[curve.target] = Shown(curve.target, [curve], [*likelihood_rows(curve, k, HULL), row])
        used = (f"{self._name}: {self.size:,} values",)
        return Comparison(Gathered(list(found.values()), Heading(f"Distribution of {self._name}", self.__repr__, used)))

    def plot(self, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """Draw the distribution function within its band."""
        from bayeskit.reporting.sampling_plots import draw_band

        return draw_band(ax, self.band(level), level)

    def __repr__(self) -> str:
        rows = [Row("", "", "", self.quantile(share), *self.interval(share)) for share in QUARTILES]
        lines = [[f"  {share:g}", *text.cells(row)] for share, row in zip(QUARTILES, rows, strict=True)]
        title = f"Empirical distribution of {self._name}: {self.size:,} values; 95% band ±{self._margin(0.95):.3g}"
        return "\n".join([title, *text.aligned(["", "quantile", "95% interval"], lines, {1})])


def empirical(data: Any, column: str | None = None) -> EmpiricalDistribution:
    """The empirical distribution of some values, or of a `column` of a frame or a file."""
    if column is not None:
        values = frames.column(frames.match_case(frames.as_frame(data), [column]), column)
    elif isinstance(data, pd.DataFrame) or np.ndim(data) != 1:
        raise ModelError("bk.empirical takes a list of values, or data and a column's name: bk.empirical(data, 'y').")
    elif (
        isinstance(data, np.ndarray)
        and data.dtype.kind == "f"
        and len(data)
        and np.isfinite(np.ma.filled(data, np.nan)).all()
    ):
        # Making a Series would take longer than an interval does.
        return EmpiricalDistribution(UNNAMED, np.array(data, dtype=float))
    else:
        values = data if isinstance(data, pd.Series) else pd.Series(data).infer_objects()
        values = values.rename(getattr(data, "name", None) or UNNAMED)
    if not len(values):
        raise DataError("There are no values. Check any filter that was applied to the data.")
    return EmpiricalDistribution(str(values.name), frames.numbers(values).copy())
