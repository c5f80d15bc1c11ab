"""The likelihood of one target."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.api.arguments import checked_k, numbers
from bayeskit.api.panels import likelihood_rows, panel
from bayeskit.errors import ModelError
from bayeskit.likelihood.interpolants import tabulated
from bayeskit.likelihood.shapes import Shape
from bayeskit.results.interval import Interval
from bayeskit.storage.files import writable

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes


class Curve:
    """A target's likelihood relative to its maximum, from `model.likelihood`, `bk.combine` or `bk.load`.

    While the model is at hand, every value and limit is computed from it, never read off a grid.
    """

    def __init__(self, shape: Shape, kind: str) -> None:
        self._shape, self._kind = shape, kind
        self._intervals: dict[float, Interval] = {}
        # A target that has no answer is refused here, not at its first use.
        shape.estimate  # noqa: B018

    @property
    def target(self) -> str:
        return self._shape.name

    @property
    def kind(self) -> str:
        return self._kind

    @property
    def estimate(self) -> float:
        """The likeliest value. It may be infinite, and is NaN where many values are equally likely."""
        return self._shape.estimate

    @property
    def se(self) -> float:
        """The standard error from this curve's curvature, or NaN if its maximum is not a smooth one."""
        return self._shape.standard_error

    @property
    def is_true(self) -> bool:
        """Whether this is the density of something observed, with nothing maximised out.

        Only then is the chance of misleading evidence of strength k at most 1/k.
        """
        return self._shape.is_true

    @property
    def method(self) -> str:
        """How the curve is computed, in words, with the error of any approximation."""
        text = self._shape.method
        return f"{text[0].upper()}{text[1:]}. {self._shape.note}".rstrip()

    def log(self, values: Any) -> Any:
        """The log of the relative likelihood at one value or at each of several."""
        array = numbers(values, "A curve")
        logs = self._shape.log(array.ravel()).reshape(array.shape)
        return logs if array.ndim else float(logs)

    def __call__(self, values: Any) -> Any:
        """The relative likelihood: one at the estimate, and zero outside the target's range."""
        return np.exp(self.log(values))

    def ratio(self, first: Any, second: Any) -> Any:
        """The strength of the evidence for `first` over `second`."""
        return ratio(
            self.log(first), self.log(second), f"Both {first} and {second} have likelihood zero for {self.target!r}"
        )

    def interval(self, k: float = 8) -> Interval:
        """The values with at least 1/k of the largest likelihood."""
        k = checked_k(k)
        if k not in self._intervals:
            self._intervals[k] = self._shape.interval(float(np.log(k)))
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

    def save(self, path: str | os.PathLike[str], within: tuple[float, float] | None = None) -> Path:
        """Write the curve, and none of the data, to a `.nc` file for `bk.load` and `bk.combine`.

        It covers about ten standard errors on each side, and also `within=(lower, upper)` if that is given.
        """
        path = writable(path, [".nc"])
        from bayeskit.storage import netcdf

        netcdf.write(path, tabulated(self._shape, self.kind, within))
        return path

    def plot(self, k: float = 8, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve with its 1/k interval."""
        from bayeskit.reporting.plots import draw_panel, new_axes

        ax = ax or new_axes(1)[0]
        draw_panel(ax, panel([self], likelihood_rows(self, checked_k(k)), None))
        return ax

    def __repr__(self) -> str:
        kind = self.kind.upper() if self.kind in ("gee", "gmm") else self.kind.capitalize()
        title = f"{kind} likelihood of {self.target}"
        return f"{title}: estimate {self.estimate:.6g}, 1/8 interval {self.interval()}"

    def _repr_html_(self) -> str:
        from bayeskit.reporting.pages import curve_picture

        return curve_picture(repr(self), panel([self], likelihood_rows(self, 8.0), None))


def ratio(above: Any, below: Any, both_zero: str) -> Any:
    if np.any(np.isinf(above) & np.isinf(below)):
        raise ModelError(f"{both_zero}, so they have no ratio.")
    with np.errstate(over="ignore"):
        return np.exp(above - below)
