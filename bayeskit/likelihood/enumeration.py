"""Integer parameters: every combination of their values is tried, each with its own fit of the others."""

from functools import cached_property
from math import prod

import numpy as np

from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.targets import Target
from bayeskit.errors import ImpossibleDataError, ModelError, NotEstimableError, listing
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.shapes import Listed, Shape
from bayeskit.numerics.arrays import Array, spans
from bayeskit.results.interval import End, Interval

# The most combinations, and combinations times rows: with no other parameter, and with others to fit at each.
MOST_LISTED = (10_000_000, 1_000_000_000)
MOST_FITTED = (20_000, 100_000_000)


def combinations(declaration: Declaration) -> dict[str, Array]:
    """Each integer parameter's value in every combination, as a column."""
    integers = declaration.integers
    count = prod(int(parameter.range.upper - parameter.range.lower) + 1 for parameter in integers)
    rows = sum(observed.rows for observed in declaration.observed.values())
    most, most_work = MOST_LISTED if len(integers) == len(declaration.parameters) else MOST_FITTED
    if count > most or count * rows > most_work:
        raise ModelError(
            f"There are {count:,} values of {listing(p.name for p in integers)} to try on {rows:,} rows. The limits "
            f"for this model are {most:,} values and {most_work:,} values times rows. Narrow the bounds."
        )
    axes = [np.arange(parameter.range.lower, parameter.range.upper + 1) for parameter in integers]
    return {p.name: grid.reshape(-1, 1) for p, grid in zip(integers, np.meshgrid(*axes, indexing="ij"), strict=True)}


def is_possible(problem: Problem) -> bool:
    """Whether the values that the integers are fixed at leave the data possible."""
    with np.errstate(all="ignore"):
        return all(
            all(term.distribution.domains[name].admits(values).all() for name, values in term.known.items())
            and np.isfinite(RowSum(term.log_density(), term.weights).constant)
            for term in problem.terms
        )


class Enumeration:
    def __init__(self, problem: Problem) -> None:
        self.problem, self.values = problem, combinations(problem.declaration)
        self.count = len(next(iter(self.values.values())))
        self.has_others = len(self.values) < len(problem.layout.parameters)

    @classmethod
    def of(cls, problem: Problem) -> "Enumeration":
        return problem.shared("enumeration", lambda: cls(problem))

    def fixed(self, index: int) -> dict[str, float]:
        return {name: float(column[index, 0]) for name, column in self.values.items()}

    def slice(self, index: int) -> Problem:
        return Problem(self.problem.declaration, self.fixed(index))

    @cached_property
    def logliks(self) -> Array:
        """The supremum at each combination."""
        with np.errstate(all="ignore"):
            logliks = np.array(list(map(self._fitted, range(self.count)))) if self.has_others else self._listed()
        if not np.isfinite(logliks).any():
            raise ImpossibleDataError(
                f"The data are impossible at every value of {listing(self.values)}. Widen the bounds."
            )
        return np.where(np.isnan(logliks), -np.inf, logliks)

    def _listed(self) -> Array:
        points, logliks = self.problem.layout.free(self.values), np.zeros(self.count)
        for term in self.problem.terms:
            total = RowSum(term.walled_density(), term.weights)
            for batch in spans(self.count, 200_000 // min(len(term.y), 1024)):
                logliks[batch] += total.values(points[batch])
            logliks += total.constant
        return logliks

    def _fitted(self, index: int) -> float:
        problem = self.slice(index)
        try:
            return problem.full.loglik if is_possible(problem) else -np.inf
        except ImpossibleDataError:
            return -np.inf

    @cached_property
    def best(self) -> Problem:
        """The model at the likeliest combination, or the first of several."""
        return self.slice(int(np.argmax(self.logliks > self.logliks.max() - 1e-10)))

    def is_listed(self, target: Target) -> bool:
        return all(parameter.name in self.values for parameter in parameters_in(target.expression))

    def grouped(self, target: Target, logs: Array, combine: np.ufunc) -> tuple[Array, Array]:
        """A function of the integers' distinct values, and the `logs` of the combinations that give each."""
        values = np.broadcast_to(evaluate(target.expression, self.values), (self.count, 1))[:, 0]
        order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
        values = values[order]
        with np.errstate(invalid="ignore"):
            starts = np.flatnonzero(np.append(True, ~np.isclose(values[1:], values[:-1], rtol=1e-13, atol=0)))
            return values[starts], combine.reduceat(logs[order], starts)

    def profile(self, target: Target) -> Shape:
        if not self.is_listed(target):
            return Envelope(self, target)
        support, logs = self.grouped(target, self.logliks, np.maximum)
        is_true = not self.has_others and len(support) == self.count
        method = f"the full likelihood at every value of {listing(self.values)}"
        return Listed(
            target.name, support, logs, method + ", maximised over the other parameters" * (not is_true), is_true
        )


class Envelope(Shape):
    """The profile of a continuous target: the highest of its profiles at each combination of the integers."""

    def __init__(self, enumeration: Enumeration, target: Target) -> None:
        self._enumeration, self._target, self.name = enumeration, target, target.name
        self._drops = enumeration.logliks - enumeration.logliks.max()
        self._order = np.argsort(-self._drops.round(10), kind="stable")[: np.isfinite(self._drops).sum()].tolist()
        self._profiles: dict[int, Shape | None] = {}
        scale = enumeration.problem.quantity(target).scale
        self.lower, self.upper = scale.lower, scale.upper

    def _profile(self, index: int) -> Shape | None:
        """None where the integers' values leave the target out of the model, so that its profile is level."""
        if index not in self._profiles:
            problem = self._enumeration.slice(index)
            try:
                self._profiles[index] = problem.profile(problem.full, problem.quantity(self._target))
            except NotEstimableError:
                self._profiles[index] = None
        return self._profiles[index]

    @property
    def method(self) -> str:
        integers = listing(self._enumeration.values)
        return f"the full likelihood, maximised over the other parameters at every value of {integers}"

    @property
    def estimate(self) -> float:
        profile = self._profile(self._order[0])
        return np.nan if profile is None else profile.estimate

    def log(self, values: Array) -> Array:
        logs = np.full(len(values), -np.inf)
        is_inside = (self.lower <= values) & (values <= self.upper)
        for index in self._order:
            unsure = is_inside & (logs < self._drops[index])
            if not unsure.any():
                break
            profile = self._profile(index)
            own = self._drops[index] + (0.0 if profile is None else profile.log(values[unsure]))
            logs[unsure] = np.maximum(logs[unsure], own)
        return logs

    def interval(self, drop: float) -> Interval:
        pieces: list[tuple[End, End]] = []
        for index in self._order:
            if drop + self._drops[index] < 1e-9:
                break
            profile = self._profile(index)
            if profile is None:
                return Interval(((End.of_range(self.lower), End.of_range(self.upper)),))
            pieces += profile.interval(drop + self._drops[index]).ends
        return Interval.union(pieces)
