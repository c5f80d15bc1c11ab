"""The likelihood of one target."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.api.arguments import checked_k
from bayeskit.api.panels import likelihood_rows, panel
from bayeskit.errors import ModelError
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import Quantity
from bayeskit.results.interval import Interval

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes


class Curve:
    """A target's likelihood relative to its maximum, from `model.likelihood(target)`.

    Every value and limit is computed from the model when asked for, never read off a grid.
    """

    def __init__(self, problem: Problem, kind: Kind, quantity: Quantity) -> None:
        self._problem, self._kind = problem, kind
        self._profile = Profile(*kind.eliminate(problem, quantity))
        self._intervals: dict[float, Interval] = {}
        self._profile.peak  # noqa: B018  A target that has no answer is refused here, not at its first use.

    @property
    def target(self) -> str:
        return self._profile.quantity.name

    @property
    def kind(self) -> str:
        return self._kind.name

    @property
    def estimate(self) -> float:
        """The likeliest value. It may be infinite, and is NaN where many values are equally likely."""
        return self._profile.estimate

    @property
    def se(self) -> float:
        """The standard error from this curve's curvature, or NaN if its maximum is not a smooth one."""
        return self._profile.standard_error

    @property
    def is_true(self) -> bool:
        """Whether this is the density of something observed, with nothing maximised out.

        Only then is the chance of misleading evidence of strength k at most 1/k.
        """
        return self._kind.is_density and self._nothing_maximised

    @property
    def _nothing_maximised(self) -> bool:
        return self._profile.whole.objective.size == 1 and self._profile.quantity.contrast is not None

    @property
    def method(self) -> str:
        """How the curve is computed, in words."""
        likelihood = self._profile.whole
        text = likelihood.method + ("." if self._nothing_maximised else ", maximised over the other parameters.")
        return " ".join(filter(None, [text[0].upper() + text[1:], self._problem.separation_note(likelihood)]))

    def log(self, values: Any) -> Any:
        """The log of the relative likelihood at one value or at each of several."""
        try:
            array = np.asarray(values, dtype=float)
        except (TypeError, ValueError):
            array = np.array(np.nan)
        if np.isnan(array).any():
            raise ModelError(f"A curve takes numbers that are not NaN, but got {values!r}.")
        logs = self._profile.log(array.ravel()).reshape(array.shape)
        return logs if array.ndim else float(logs)

    def __call__(self, values: Any) -> Any:
        """The relative likelihood: one at the estimate, and zero outside the target's range."""
        return np.exp(self.log(values))

    def ratio(self, first: Any, second: Any) -> Any:
        """The strength of the evidence for `first` over `second`."""
        above, below = self.log(first), self.log(second)
        if np.any(np.isinf(above) & np.isinf(below)):
            raise ModelError(
                f"Both {first} and {second} have likelihood zero for {self.target!r}, so they have no ratio."
            )
        with np.errstate(over="ignore"):
            return np.exp(above - below)

    def interval(self, k: float = 8) -> Interval:
        """The values with at least 1/k of the largest likelihood."""
        k = checked_k(k)
        if k not in self._intervals:
            self._intervals[k] = self._profile.interval(k)
        return self._intervals[k]

    def to_xarray(self, values: Any = None) -> "xarray.Dataset":
        """The curve at `values`, or by default across the range where it is not negligible."""
        import xarray

        values = panel([self], [], None).values if values is None else np.atleast_1d(values)
        logs = self.log(values)
        facts = {"target": self.target, "kind": self.kind, "method": self.method, "estimate": self.estimate}
        return xarray.Dataset(
            {"log_likelihood": ("value", logs), "likelihood": ("value", np.exp(logs))},
            coords={"value": values},
            attrs=facts | {"is_true": int(self.is_true)},
        )

    def plot(self, k: float = 8, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve with its 1/k interval."""
        from bayeskit.reporting.plots import draw_panel, new_axes

        ax = ax or new_axes(1)[0]
        draw_panel(ax, panel([self], likelihood_rows(self, checked_k(k)), None))
        return ax

    def __repr__(self) -> str:
        title = f"{self.kind.capitalize()} likelihood of {self.target}"
        return f"{title}: estimate {self.estimate:.6g}, 1/8 interval {self.interval()}"
