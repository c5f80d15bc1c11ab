"""The product of independent studies' likelihoods for one quantity."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from bayeskit.declaration.ranges import Range
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.lines import Line
from bayeskit.likelihood.shapes import Listed, Shape
from bayeskit.numerics.arrays import Array


def pooled(name: str, shapes: Sequence[Shape]) -> Shape:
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
    return f"the product of {len(shapes):,} independent likelihoods, each with its own nuisance parameters ({listed})"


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
        # The product has its modes among the studies' own likely values.
        with np.errstate(all="ignore"):
            marks = [np.array([shape.estimate, *np.ravel(shape.interval(np.log(8)).pieces)]) for shape in shapes]
            heights = [own[np.isfinite(own)] for own in map(scale.unconstrain, marks)]
            low, high = scale.unconstrain(np.clip(self.window, scale.lower, scale.upper))
        precision = sum((4 / np.ptp(own)) ** 2 for own in heights if len(own) > 1 and np.ptp(own))
        seeds = np.unique(np.clip(np.concatenate(heights), low, high)) if sum(map(len, heights)) else np.zeros(1)
        if len(seeds) > 40:
            seeds = np.quantile(seeds, np.linspace(0, 1, 40), method="nearest")
        super().__init__(name, scale, seeds.tolist(), precision**-0.5 if precision else 1.0)

    def function(self, heights: Array) -> Array:
        values = np.clip(self.scale.constrain(heights), *self.window)
        return np.sum([shape.log(values) for shape in self._shapes], axis=0)

    @property
    def method(self) -> str:
        return _method(self._shapes)

    @property
    def is_true(self) -> bool:
        return all(shape.is_true for shape in self._shapes)
