"""The product of independent studies' likelihoods for one quantity."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from bayeskit.declaration.ranges import Range
from bayeskit.errors import NotApplicableError, listing
from bayeskit.likelihood.lines import Line
from bayeskit.likelihood.shapes import Listed, Shape
from bayeskit.numerics.arrays import Array

MOST_SEEDS = 60


def pooled(name: str, shapes: Sequence[Shape]) -> Shape:
    if any(len(shape.jumps) for shape in shapes):
        raise NotApplicableError("A quantile's curve is a step function, which cannot be pooled. Pool the values.")
    supports = [shape.support for shape in shapes if shape.support is not None]
    if not supports:
        return Pooled(name, shapes)
    support = reduce(np.intersect1d, supports)
    logs = sum(shape.log(support) for shape in shapes) if len(support) else support
    if not np.isfinite(logs).any():
        raise _contradictory(name)
    return Listed(name, support, np.asarray(logs), _method(shapes), all(shape.is_true for shape in shapes))


def _contradictory(name: str) -> NotApplicableError:
    return NotApplicableError(f"No value of {name!r} is possible in every study. Check that they share its scale.")


def _method(shapes: Sequence[Shape]) -> str:
    methods = list(dict.fromkeys(shape.method for shape in shapes))
    listed = " | ".join(methods[:3]) + " | …" * (len(methods) > 3)
    names = listing(dict.fromkeys(shape.name for shape in shapes))
    return f"the product of {len(shapes):,} likelihoods of {names}, each with its own nuisance parameters ({listed})"


class Pooled(Line):
    def __init__(self, name: str, shapes: Sequence[Shape]) -> None:
        self._shapes, self.name = shapes, name
        scale = Range(max(shape.lower for shape in shapes), min(shape.upper for shape in shapes))
        self.window = max(shape.window[0] for shape in shapes), min(shape.window[1] for shape in shapes)
        if not scale.lower < scale.upper:
            raise _contradictory(name)
        if not self.window[0] < self.window[1]:
            raise NotApplicableError(
                f"The studies disagree so much about {name!r} that their saved ranges do not meet. Check that they "
                "share its scale, or save each again with a wider within=(lower, upper)."
            )
        # The product has its modes among the studies' own likely values, and may have valleys between them.
        with np.errstate(all="ignore"):
            pieces = [scale.unconstrain(np.array(shape.interval(np.log(8)).pieces)) for shape in shapes]
            estimates = scale.unconstrain(np.array([shape.estimate for shape in shapes]))
            low, high = scale.unconstrain(np.clip(self.window, scale.lower, scale.upper))
            widths = np.array([np.nan_to_num(np.diff(own), nan=np.inf, posinf=np.inf).min() for own in pieces])
            precision = float(np.sum((4 / widths[widths > 0]) ** 2))
        spread, marks = precision**-0.5 if precision else 1.0, np.concatenate([estimates, *map(np.ravel, pieces)])
        marks = np.clip(marks[np.isfinite(marks)] if np.isfinite(marks).any() else np.zeros(1), low, high)
        across = np.linspace(marks.min(), marks.max(), int(min(np.ptp(marks) / spread, MOST_SEEDS)) + 2)
        seeds = np.append(across, np.quantile(marks, np.linspace(0, 1, MOST_SEEDS), method="nearest"))
        super().__init__(name, scale, seeds.tolist(), spread)

    def function(self, heights: Array) -> Array:
        values = np.clip(self.scale.constrain(heights), *self.window)
        return np.sum([shape.log(values) for shape in self._shapes], axis=0)

    @property
    def method(self) -> str:
        return _method(self._shapes)

    @property
    def is_true(self) -> bool:
        return all(shape.is_true for shape in self._shapes)
