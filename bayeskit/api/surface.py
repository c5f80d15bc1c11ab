"""The likelihood of two targets."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.api.arguments import as_list, checked_k, numbers
from bayeskit.api.curve import Curve, ratio
from bayeskit.api.panels import picture_range
from bayeskit.declaration.targets import Target
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.surfaces import Layers, Sheet
from bayeskit.numerics.arrays import Array
from bayeskit.results.comparison import Relief

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

GRID = 41


class Surface:
    """Two targets' joint likelihood relative to its maximum, from `model.likelihood((a, b))`.

    `curves` are the two targets' own likelihoods, which are its silhouettes.
    """

    def __init__(self, problem: Problem, kind: Kind, targets: list[Target]) -> None:
        if kind.is_adjusted:
            raise NotApplicableError("Its adjustment to the sandwich variance belongs to one target at a time.")
        problem = problem.about(*targets)
        self._likelihood, self.kind = kind.joint(problem), kind.name
        self.targets = targets[0].name, targets[1].name
        self._sheet: Layers | Sheet
        if problem.integers:
            self._sheet, shapes = Layers(problem, targets), [kind.eliminate(problem, target) for target in targets]
        else:
            profiles = [problem.profile(self._likelihood, problem.quantity(target)) for target in targets]
            with np.errstate(all="ignore"):
                self._sheet, shapes = Sheet(profiles), list(profiles)
        self.curves = tuple(Curve(shape, kind.name) for shape in shapes)
        self._others = self._likelihood.objective.size + len(problem.integers) - 2

    @property
    def estimate(self) -> tuple[float, float]:
        return self.curves[0].estimate, self.curves[1].estimate

    @property
    def is_true(self) -> bool:
        """Whether this is the density of something observed, with nothing maximised out."""
        return self._likelihood.is_density and not self._others

    @property
    def method(self) -> str:
        text = self._likelihood.method + ", maximised over the other parameters" * bool(self._others)
        return f"{text[0].upper()}{text[1:]}."

    def log(self, first: Any, second: Any = None) -> Any:
        """The log of the relative likelihood. The two values broadcast; a single argument holds pairs."""
        pairs = numbers(first, "A surface")
        if second is not None:
            pairs = np.stack(np.broadcast_arrays(pairs, numbers(second, "A surface")), axis=-1)
        if pairs.shape[-1:] != (2,):
            raise ModelError(f"A surface takes a value of {self.targets[0]!r} and one of {self.targets[1]!r}.")
        logs = self._sheet.log(pairs.reshape(-1, 2)).reshape(pairs.shape[:-1])
        return logs if logs.ndim else float(logs)

    def __call__(self, first: Any, second: Any = None) -> Any:
        return np.exp(self.log(first, second))

    def ratio(self, first: Any, second: Any) -> Any:
        """The strength of the evidence for one pair of values over another."""
        return ratio(self.log(first), self.log(second), f"Both {first} and {second} have likelihood zero")

    def _relief(self, k: float) -> Relief:
        axes, scales = [], []
        for curve in self.curves:
            low, high, is_logarithmic = picture_range([curve], np.ravel(curve.interval(k).pieces), faint=3 * k)
            support = curve._shape.support
            values = (np.geomspace if is_logarithmic else np.linspace)(low, high, GRID)
            axes.append(
                values
                if support is None
                else np.unique(support[np.searchsorted(support, values).clip(0, len(support) - 1)])
            )
            scales.append(is_logarithmic)
        return Relief(
            self.targets, (axes[0], axes[1]), self.log(axes[0][:, None], axes[1]), (scales[0], scales[1]), self.estimate
        )

    @cached_property
    def _usual_relief(self) -> Relief:
        return self._relief(32.0)

    def contour(self, k: float = 8) -> list[Array]:
        """The lines on which the likelihood is 1/k of its largest: for each, an array with a row for each point.

        A closed line ends where it began. Lines are found on a grid, and each point is then solved for.
        """
        k = checked_k(k)
        return self._contour(self._usual_relief if 2 <= k <= 32 else self._relief(k), k)

    def _contour(self, relief: Relief, k: float) -> list[Array]:
        from contourpy import contour_generator

        depths, cutoff = _depth(relief.logs), _depth(-np.log(k))
        lines: Any = contour_generator(z=depths.T).lines(cutoff)
        if not lines:
            return []
        places = np.vstack(lines).round(9)
        cells = np.floor(places).astype(int), np.ceil(places).astype(int)
        ends = [
            np.column_stack([axis[column] for axis, column in zip(relief.axes, cell.T, strict=True)]) for cell in cells
        ]
        misses = [depths[*cell.T] - cutoff for cell in cells]
        points = self._solved(ends[0], ends[1], misses[0], misses[1], cutoff)
        return np.split(points, np.cumsum([len(line) for line in lines])[:-1])

    def _solved(self, first: Array, second: Array, at_first: Array, at_second: Array, cutoff: float) -> Array:
        """Where the depth meets the cut-off between each pair of points, by the Illinois method."""
        points = first.copy()
        is_continuous = np.array([curve._shape.support is None for curve in self.curves])
        pending = np.flatnonzero(((first != second) & is_continuous).any(axis=1))
        with np.errstate(all="ignore"):
            points += np.nan_to_num(at_first / (at_first - at_second))[:, None] * (second - first)
        for _ in range(25):
            if not len(pending):
                break
            share = at_first[pending] / (at_first[pending] - at_second[pending])
            points[pending] = first[pending] + share[:, None] * (second[pending] - first[pending])
            miss = _depth(self.log(points[pending])) - cutoff
            is_past = miss * at_second[pending] < 0
            first[pending] = np.where(is_past[:, None], second[pending], first[pending])
            at_first[pending] = np.where(is_past, at_second[pending], at_first[pending] / 2)
            second[pending], at_second[pending] = points[pending], miss
            pending = pending[np.abs(miss) > 1e-7]
        return points

    def to_xarray(self, first: Any = None, second: Any = None) -> "xarray.Dataset":
        """The surface on a grid of these values, or by default where it is not negligible."""
        import xarray

        axes = [
            self._usual_relief.axes[i] if given is None else np.atleast_1d(given)
            for i, given in enumerate((first, second))
        ]
        logs = self._usual_relief.logs if first is None and second is None else self.log(axes[0][:, None], axes[1])
        return xarray.Dataset(
            {"log_likelihood": (self.targets, logs), "likelihood": (self.targets, np.exp(logs))},
            coords=dict(zip(self.targets, axes, strict=True)),
            attrs={"kind": self.kind, "method": self.method, "is_true": int(self.is_true)},
        )

    def plot(self, k: Any = (8, 32), ax: "Axes | None" = None) -> "Axes":
        """Draw the surface with a contour at 1/k, for one k or for each of several."""
        from bayeskit.reporting.plots import draw_relief, new_axes

        ks = sorted(map(checked_k, as_list(k)))
        relief = self._usual_relief if ks[-1] <= 32 else self._relief(ks[-1])
        ax = ax or new_axes(1)[0]
        draw_relief(ax, relief, {each: self._contour(relief, each) for each in ks})
        return ax

    def __repr__(self) -> str:
        first, second = self.estimate
        title = f"{self.kind.capitalize()} likelihood of {self.targets[0]} and {self.targets[1]}"
        return f"{title}: estimate ({first:.6g}, {second:.6g})"


def _depth(logs: Any) -> Any:
    """The root of the drop, which is nearly linear in each value. It is capped where the likelihood is zero."""
    return np.sqrt(np.minimum(-logs, 800.0))
