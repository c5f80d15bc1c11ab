"""Exact tails from the sum of the rows that depend on the target and on nothing else."""

from collections.abc import Callable

import numpy as np

from bayeskit.declaration.distributions.exponential import Exponential
from bayeskit.declaration.distributions.gamma import Gamma, GammaByMean
from bayeskit.declaration.distributions.hypergeometric import HyperGeometric
from bayeskit.declaration.targets import Target
from bayeskit.frequentist.pivots import GammaPivot, line_of
from bayeskit.frequentist.tails import Counted, OnHeights, Pair
from bayeskit.likelihood import nodes
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.enumeration import Enumeration
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.shapes import Listed, Shape
from bayeskit.likelihood.terms import Term
from bayeskit.likelihood.totals import COUNTS, Count, is_summable
from bayeskit.numerics.arrays import Array
from bayeskit.results.interval import End, Interval

# In steps from the estimate: where a statistic's law is checked to move one way with the target.
PROBES = np.sinh(np.linspace(-3, 3, 13))
# Each family's shape and rate.
WAITS: dict[type, Callable[..., Pair]] = {
    Exponential: lambda lam: (np.ones(1), lam),
    Gamma: lambda alpha, beta: (alpha, beta),
    GammaByMean: lambda mu, shape: (shape, shape / mu),
}
NAMES = {"binomial": "Clopper and Pearson's", "Poisson": "Garwood's"}


class OwnRows:
    """The `terms` hold the rows that only the target moves."""

    def __init__(self, terms: list[Term], line: Callable[[Array], Array]) -> None:
        self.terms, self._line = terms, line
        self.y, self.weights = (np.concatenate([getattr(term, part) for term in terms]) for part in ("y", "weights"))

    def arguments(self, heights: Array) -> list[dict[str, Array]]:
        points = self._line(heights)
        return [{name: nodes.value(node, points) for name, node in term.arguments.items()} for term in self.terms]

    def joined(self, parts: list[Array | float], heights: Array) -> Array:
        """Something from each term, with a row for each height and a column for each row."""
        shapes = ((len(heights), len(term.y)) for term in self.terms)
        return np.hstack([np.broadcast_to(part, shape) for part, shape in zip(parts, shapes, strict=True)])

    def counts(self, heights: Array) -> Count:
        each = [COUNTS[t.distribution](**own) for t, own in zip(self.terms, self.arguments(heights), strict=True)]
        size, p, shift = (self.joined([getattr(e, name) for e in each], heights) for name in ("size", "p", "shift"))
        return Count(each[0].family if len({e.family for e in each}) == 1 else "", size, p, shift)

    def waits(self, heights: Array) -> Pair:
        each = [WAITS[t.distribution](**own) for t, own in zip(self.terms, self.arguments(heights), strict=True)]
        return self.joined([shape for shape, _ in each], heights), self.joined([rate for _, rate in each], heights)


def own_rows(problem: Problem, contrast: Predictor) -> OwnRows | None:
    """None unless there are some, and the other rows say nothing of the contrast."""
    size = problem.layout.size
    axis, direction = contrast.coefficients(size), np.random.default_rng(0).normal(size=size)
    directions = np.array([direction - axis * (axis @ direction) / (axis @ axis), axis / np.linalg.norm(axis)])
    masks = []
    for term in problem.terms:
        moves = sum((np.abs(part.along(directions)) for part in term.predictors), np.zeros((2, len(term.y))))
        masks.append(moves[0] < 1e-12 * moves[1])
    if not any(mask.any() for mask in masks):
        return None
    others = [
        term.take(np.flatnonzero(~mask)) for term, mask in zip(problem.terms, masks, strict=True) if not mask.all()
    ]
    weighted = [(part, term.weights) for term in others for part in term.predictors]
    if weighted and Coordinates(weighted, size, problem.block).determines(contrast).all():
        return None
    own = [term.take(np.flatnonzero(mask)) for term, mask in zip(problem.terms, masks, strict=True) if mask.any()]
    return OwnRows(own, line_of(contrast, size))


def _is_monotone(values: Array) -> bool:
    changes = np.diff(values)
    return bool(np.isfinite(values).all() and changes.any() and ((changes >= 0).all() or (changes <= 0).all()))


def _are_proportional(rows: Array) -> bool:
    return bool(np.allclose(rows / rows[:, :1], rows[0] / rows[0, 0], rtol=1e-9, atol=0))


class Summed(Counted):
    """`beyond` gives, at heights, the chances that the statistic is at least a value and that it is less."""

    def __init__(
        self, shape: Shape, like: tuple, total: float, beyond: Callable[[Array, float], Pair], is_rising: bool
    ) -> None:
        super().__init__(shape.name, shape.estimate, *like)
        self._total, self._beyond, self._order = total, beyond, 1 if is_rising else -1

    def with_and_without(self, heights: Array) -> tuple[Pair, Pair]:
        (at_least, fewer), (more, at_most) = (self._beyond(heights, self._total + step) for step in (0, 1))
        return (at_least, at_most)[:: self._order], (more, fewer)[:: self._order]  # type: ignore[return-value]

    def statistic(self, value: float) -> tuple[str, float, tuple[float, ...]]:
        return "count", self._total, ()


class OverIntegers(Summed):
    """For a whole-number target, which must be one of the `possible` values."""

    possible: Array

    def at(self, values: Array) -> Pair:
        greater, less = super().at(np.clip(values, self.possible[0], self.possible[-1]))
        return np.where(values < self.possible[0], 0.0, greater), np.where(values > self.possible[-1], 0.0, less)

    def interval(self, level: float) -> Interval:
        from bisect import bisect_left

        def tail(side: int, value: float) -> float:
            return float(self.at(np.array([value]))[side][0])

        chance, last = (1 - level) / 2, len(self.possible) - 1
        first = min(bisect_left(self.possible, True, key=lambda value: tail(0, value) > chance), last)
        final = max(bisect_left(self.possible, True, key=lambda value: tail(1, value) <= chance) - 1, 0)
        lower, upper = (
            End(float(self.possible[j]), "boundary" if j in (0, last) else "crossed") for j in (first, final)
        )
        return Interval(((lower, upper),))


def _counted(rows: OwnRows, probes: Array) -> tuple[str, Callable[[Array, float], Pair], Array] | None:
    """The total's family, its tails, and its mean at the probes."""
    (term, *others), weights = rows.terms, rows.weights
    if term.distribution is HyperGeometric and not others and weights.sum() == 1:
        from scipy.stats import hypergeom

        def drawn(heights: Array, total: float) -> Pair:
            law = hypergeom(*(np.ravel(each) for each in rows.arguments(heights)[0].values()))
            return law.sf(total - 1), law.cdf(total - 1)

        return "hypergeometric", drawn, drawn(probes, term.y[0])[0] + drawn(probes, term.y[0] + 1)[0]
    is_one_count = not others and weights.sum() == 1 and term.distribution in COUNTS
    if not (is_one_count or all(is_summable(each.distribution, each.known) for each in rows.terms)):
        return None
    each = rows.counts(probes)
    if not (each.family and np.allclose(each.p, each.p[:, :1], rtol=1e-12, atol=0) and _are_proportional(each.size)):
        return None

    def total(heights: Array) -> Count:
        parts = rows.counts(heights)
        return Count(parts.family, parts.size @ weights, parts.p[:, 0], parts.shift @ weights)

    return each.family, lambda heights, count: total(heights).tails(count), total(probes).moments()[0]


def _waited(problem: Problem, target: Target, rows: OwnRows, probes: Array) -> GammaPivot | None:
    shapes, rates = rows.waits(probes)
    if np.ptp(shapes, axis=0).any() or not (_are_proportional(rates) and _is_monotone(rates[:, 0]) and rows.y.any()):
        return None
    profile, shape = problem.profile(problem.full, problem.quantity(target)), float(shapes[0] @ rows.weights)
    return GammaPivot(profile, profile.estimate, lambda h: rows.waits(h)[1] @ (rows.weights * rows.y), shape, shape)


def of_own_rows(problem: Problem, target: Target) -> OnHeights | None:
    quantity = problem.quantity(target)
    laws = {term.distribution for term in problem.terms}
    if quantity.contrast is None or laws.isdisjoint({*COUNTS, *WAITS, HyperGeometric}):
        return None
    rows = own_rows(problem, quantity.contrast)
    if rows is None or (rows.weights % 1).any():
        return None
    if problem.integers:
        return _of_integer(problem, target, rows)
    if any(term.slacks() for term in rows.terms):
        return None
    profile = problem.profile(problem.full, quantity)
    probes = profile.anchor[0] + profile.anchor[1] * PROBES
    if all(term.distribution in WAITS for term in rows.terms):
        return _waited(problem, target, rows, probes)
    return _summed(Summed, profile, (quantity.scale, profile.anchor), rows, probes)


def _summed[T: Summed](sort: type[T], shape: Shape, like: tuple, rows: OwnRows, probes: Array) -> T | None:
    found = _counted(rows, probes)
    if found is None or not _is_monotone(found[2]):
        return None
    family, beyond, means = found
    tails = sort(shape, like, float(rows.weights @ rows.y), beyond, bool(means[-1] > means[0]))
    is_named = family in NAMES and sort is Summed
    tails.note = f"From the {family} tails{f' ({NAMES[family]} method)' if is_named else ''}."
    return tails


def _of_integer(problem: Problem, target: Target, rows: OwnRows) -> OnHeights | None:
    if len(problem.layout.parameters) > 1 or problem.layout.size > 1 or target.name not in problem.layout.parameters:
        return None
    shape = Enumeration.of(problem).profile(target)
    assert isinstance(shape, Listed)
    possible = shape.support[np.isfinite(shape.logs)]
    probes = np.unique(possible[np.linspace(0, len(possible) - 1, 13).astype(int)])
    tails = _summed(OverIntegers, shape, (problem.integers[0].range, (shape.estimate, 1.0)), rows, probes)
    if tails is not None:
        tails.possible = possible
    return tails
