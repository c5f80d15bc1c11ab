"""Objectives: log-likelihoods in standard coordinates, which is all that the profiler knows of a model."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property, partial, reduce

import numpy as np

from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.likelihood import nodes
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import Call, Node, Predictor
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.starts import starting_points
from bayeskit.likelihood.sufficiency import rotated
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow, Solver, positive
from bayeskit.numerics.newton import Local, Smooth

# A row whose outcome is predicted to within this may be on its way to certainty.
NEARLY_CERTAIN = 1e-6
# The ends of its range, as signs, that each inverse link reaches only at infinity.
ENDS_AT_INFINITY = {"expit": (-1, 1), "invprobit": (-1, 1), "invcloglog": (-1, 1), "exp": (-1, 0)}


class Objective(ABC):
    """A log-likelihood, less its `constant`, with derivatives.

    - `unimodal`: known to have no second mode, with or without a linear constraint.
    - `has_walls`: some points lie outside the domain, and `local` can add a barrier that keeps clear of them.
    - `logarithmic`: the coordinates that act through an exponential.
    """

    terms: list[Term]
    coordinates: Coordinates
    size: int
    levels: int
    constant: float
    unimodal: bool
    has_walls: bool
    logarithmic: Array

    @abstractmethod
    def local(self, point: Array, barrier: float = 0.0) -> Local: ...

    @abstractmethod
    def slopes(self, points: Array) -> tuple[Array, Array]:
        """The value and the gradient at each point."""

    def values(self, points: Array) -> Array:
        return self.slopes(points)[0]

    @abstractmethod
    def starts(self) -> Array:
        """Points inside the domain to climb from, the most promising first."""

    @abstractmethod
    def escaping(self, point: Array | None) -> list[Array]:
        """For each term's rows, the direction in which the linear predictor would make the outcome certain.

        It is zero where there is none, and where the outcome is not nearly certain at `point`.
        """

    @abstractmethod
    def on_rows(self, rows: list[Array]) -> "Objective":
        """The same objective on some of each term's rows."""

    def sharpness(self, point: Array) -> float:
        """The log of the largest ratio of a continuous outcome to the spread that is fitted to it."""
        return -np.inf

    def restraint(self, centre: Array, unit: Array) -> Smooth:
        """A gentle pull towards `centre`, which keeps a search finite."""
        return partial(_logarithmic_pull, centre, unit, 1.0, self.levels)

    def identifies(self, function: Smooth, point: Array) -> bool:
        """Whether a function of the point is determined by the distribution of the outcomes."""
        return True

    def determines(self, predictor: Predictor) -> Array:
        return self.coordinates.determines(predictor)

    def determined(self) -> Array:
        return self.coordinates.determined()

    def contrasts(self, coefficients: Array) -> Array:
        return self.coordinates.contrasts(coefficients)

    def bind(self, predictor: Predictor) -> Predictor:
        return self.coordinates.bind(predictor)

    def free(self, points: Array) -> Array:
        return self.coordinates.free(points)


def escape_signs(term: Term) -> Array:
    location = term.location
    rising = term.distribution.rising(term.y, term.known)
    if rising is None or location is None or location[0] not in ENDS_AT_INFINITY:
        return np.zeros(len(term.y))
    return np.clip(rising, *ENDS_AT_INFINITY[location[0]])


class RowObjective(Objective):
    """The sum of the terms' log densities over their rows."""

    def __init__(self, terms: list[Term], layout: Layout, block: range) -> None:
        self.terms, self.layout = terms, layout
        weighted = [(predictor, term.weights) for term in terms for predictor in term.predictors]
        self.coordinates = Coordinates(weighted, layout.size, block)
        self.size, self.levels = self.coordinates.size, self.coordinates.levels
        self.bound = [term.with_predictors(self.coordinates.bind) for term in terms]
        self._sums = [RowSum(term.log_density(), term.weights, self.levels) for term in map(rotated, self.bound)]
        # A row that stands for many presses harder on its wall. A barrier to match keeps the Hessian in bounds.
        walls = [(term.walls(), np.minimum(term.weights * term.known.get("n", 1.0), 1e3)) for term in self.bound]
        self._walls = [RowSum(wall, weights, self.levels) for wall, weights in walls if wall is not None]
        self.has_walls = bool(self._walls)
        self.constant = sum(part.constant for part in self._sums)
        self.unimodal = _is_generalised_linear(terms)
        self.logarithmic = np.zeros(self.size, dtype=bool)
        arguments = (node for term in self.bound for node in term.arguments.values())
        self._linked = list(dict.fromkeys(predictor for node in arguments for predictor in _linked(node)))
        for predictor in self._linked:
            self.logarithmic[predictor.columns] = True
            self.logarithmic[: self.levels] |= predictor.level is not None

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        if not self._sums:
            return Local(0.0, np.zeros(0), Arrow.zeros(0, 0))
        local = self._sums[0].local(point)
        for part in self._sums[1:]:
            local = local.plus(part.local(point))
        for wall in self._walls:
            if barrier:
                local = local.plus(wall.local(point), barrier)
            else:
                local.value += float(0 * wall.values(point))  # NaN beyond the wall
        return local

    def slopes(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self._inside(points), np.zeros(points.shape)
        for part in self._sums:
            part.add_slopes(points, values, gradients)
        return values, gradients

    def values(self, points: Array) -> Array:
        return sum((part.values(points) for part in self._sums), self._inside(points))

    def _inside(self, points: Array) -> Array:
        """Zero inside the walls, and NaN beyond them."""
        return sum((0 * wall.values(points) for wall in self._walls), np.zeros(len(points)))

    @cached_property
    def _starts(self) -> Array:
        return starting_points(self)

    def starts(self) -> Array:
        return self._starts

    def _row_densities(self, term: Term, point: Array) -> Array:
        return RowSum(term.log_density(), term.weights, self.levels).per_row(point)

    def escaping(self, point: Array | None) -> list[Array]:
        signs = [escape_signs(term) for term in self.bound]
        if point is None:
            return signs
        return [
            sign * (self._row_densities(term, point) > -NEARLY_CERTAIN) if sign.any() else sign
            for term, sign in zip(self.bound, signs, strict=True)
        ]

    def on_rows(self, rows: list[Array]) -> "RowObjective":
        terms = [term.take(kept) for term, kept in zip(self.terms, rows, strict=True) if kept.any()]
        return RowObjective(terms, self.layout, self.coordinates.block)

    def restraint(self, centre: Array, unit: Array) -> Smooth:
        # Behind a link the pull acts on each row, like half a success in one more trial. A pull on the
        # coordinates alone could hold a row at certainty, where the likelihood is too flat to draw it back.
        pulls = []
        for predictor in self._linked:
            moved = replace(predictor, offset=predictor.offset - predictor.at(centre))
            weights = np.full(len(moved), min(1.0, 100 / len(moved)))
            pulls.append(RowSum(nodes.call(Bernoulli, 0.5, nodes.call("expit", moved)), weights, self.levels))
        elsewhere = partial(_logarithmic_pull, centre, unit, np.where(self.logarithmic, 1e-3, 1.0), self.levels)
        return lambda point: reduce(Local.plus, (pull.local(point) for pull in pulls), elsewhere(point))

    def identifies(self, function: Smooth, point: Array) -> bool:
        # Its gradient must be a combination of the arguments' gradients, at least at one typical point.
        places = np.vstack([point, self.starts()])
        for place in places + 1e-3 * np.random.default_rng(0).normal(size=places.shape) * (places == 0):
            squares = Arrow.zeros(self.levels, self.size - self.levels)
            for term in self.bound:
                for node in (node for node in term.arguments.values() if not isinstance(node, np.ndarray)):
                    values = nodes.value(node, place)
                    misfit = nodes.call(Normal, values, node, float(np.abs(values).max()) or 1.0)
                    squares = squares.plus(RowSum(misfit, term.weights, self.levels).local(place).information)
            gradient = function(place).gradient
            if squares.is_finite() and gradient @ Solver(squares).solve(gradient) < 1e9 * np.sum(
                gradient**2 / positive(squares.whole_diagonal())
            ):
                return True
        return False

    def sharpness(self, point: Array) -> float:
        sharpest = -np.inf
        for term in self.bound:
            spread_is_known = term.known and term.known.keys() | {term.distribution.location} == term.arguments.keys()
            if not term.distribution.support.whole and not spread_is_known:
                sizes = np.where(term.y != 0, np.abs(term.y), np.abs(term.y).max() or 1.0)
                sharpest = max(sharpest, float(np.max(self._row_densities(term, point) + np.log(sizes))))
        return sharpest


def _logarithmic_pull(centre: Array, unit: Array, strength: Array | float, levels: int, point: Array) -> Local:
    """A pull that grows only as the logarithm of the distance, so that a wrong unit does little harm."""
    squares = ((point - centre) / unit) ** 2
    weight = strength / (1 + squares) / unit**2
    information = Arrow.zeros(levels, len(point) - levels).plus_diagonal(weight)
    return Local(-float(np.sum(strength * np.log1p(squares))) / 2, -weight * (point - centre), information)


def _linked(node: Node) -> list[Predictor]:
    if not isinstance(node, Call):
        return []
    if node.function in ENDS_AT_INFINITY and isinstance(node.arguments[0], Predictor):
        return [node.arguments[0]]
    return [predictor for argument in node.arguments for predictor in _linked(argument)]


def _is_generalised_linear(terms: list[Term]) -> bool:
    """Whether each location is linear under a concave link, with at most one dispersion parameter in all."""
    dispersions: set[tuple[int, ...]] = set()
    for term in terms:
        for name, node in term.arguments.items():
            if isinstance(node, np.ndarray):
                continue
            form = nodes.linear_form(node)
            if form is None:
                return False
            link, predictor = form
            if name == term.distribution.location:
                if link not in term.distribution.concave_links:
                    return False
            elif len(predictor.matrix) > 1 or predictor.level is not None or not term.distribution.concave_links:
                return False
            else:
                dispersions.add(tuple(predictor.columns))
    return len(dispersions) <= 1
