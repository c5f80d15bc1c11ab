"""Objectives: log-likelihoods in standard coordinates, which is all that the profiler knows of a model."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial, reduce

import numpy as np

from bayeskit.declaration.components import own
from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.declaration.distributions.categorical import Softmax
from bayeskit.declaration.distributions.law import Constraint
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.ranges import NONNEGATIVE, REAL, UNIT
from bayeskit.likelihood import nodes
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.modes import can_hide_modes, dispersions, has_one_mode, is_regression
from bayeskit.likelihood.nodes import Call, Node, Predictor
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.stacked import Stacked, added
from bayeskit.likelihood.starts import starting_points
from bayeskit.likelihood.sufficiency import rotated
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow, Solver, positive
from bayeskit.numerics.many_maxima import many_maxima
from bayeskit.numerics.newton import Frame, Level, Local, Smooth

# A row whose outcome is predicted to within this may be on its way to certainty.
NEARLY_CERTAIN = 1e-6
# With fewer rows than this for each parameter, heavy tails and mixtures often have modes that only a profile meets.
ROWS_FOR_ONE_MODE = 15
# Up to so many rows times parameters squared, a climb costs little more than its calls, and many can share those.
MOST_SCOUTED = 20_000
LINK_RANGES = {"identity": REAL, "exp": NONNEGATIVE, "expit": UNIT, "invprobit": UNIT, "invcloglog": UNIT}


type Slopes = Callable[[Array], tuple[Array, Array]]


class Objective(ABC):
    """A log-likelihood, less its `constant`, with derivatives.

    - `unimodal`: known to have no second mode, with or without a linear constraint.
    - `has_walls`: some points lie outside the domain, and `local` can add a barrier that keeps clear of them.
    - `has_cliffs`: it is NaN beyond some surface, where there is no likelihood. No barrier keeps clear of that.
    - `has_kinks`: the barrier also smooths a kink, and without one there is no Hessian.
    - `hides_modes`: under a constraint there may well be a mode that the free maximum gives no sign of.
    - `dispersions`: the layout's entries that the rest are concave given, but that may add a mode or run off.
    - `patience`: the Newton steps that are spent on a constrained maximum that lies at infinity.
    - `enough_gain`: a Newton step that promises less than this is taken on trust, since a Hessian is costly.
    - `logarithmic`: the coordinates that act through an exponential.
    - `has_mirrors`: changing some coordinates' signs changes nothing. Its `rivals` are then a profile's restarts.
    - `has_one_ridge`: though it is not known to be `unimodal`, its data are too many for a second ridge nearby.
    - `has_rivals`: a limit stands only if none of its `rivals` climbs higher.
    - `settles_on_levels`: even if its maximum is at infinity, that with the target held is not.
    """

    terms: list[Term]
    coordinates: Coordinates
    size: int
    levels: int
    constant: float
    unimodal: bool
    has_walls: bool
    has_cliffs: bool = False
    has_kinks: bool = False
    has_one_ridge: bool = False
    has_rivals: bool = False
    hides_modes: bool = False
    has_mirrors: bool = False
    settles_on_levels: bool = False
    dispersions: list[int] = []
    patience: int = 100
    advice: str = "Give rough values with start=, or simplify the model."
    enough_gain: float = 0.0
    logarithmic: Array

    @property
    def rows(self) -> int:
        return sum(len(term.y) for term in self.terms)

    @cached_property
    def has_few_rows(self) -> bool:
        """Rows that could be fitted with certainty, such as counts of zero, say little and do not count."""
        return sum(term.weights @ (escape_signs(term) == 0) for term in self.terms) < ROWS_FOR_ONE_MODE * self.size

    @abstractmethod
    def local(self, point: Array, barrier: float = 0.0) -> Local: ...

    @abstractmethod
    def slopes(self, points: Array) -> tuple[Array, Array]:
        """The value and the gradient at each point."""

    def values(self, points: Array) -> Array:
        return self.slopes(points)[0]

    def stand_in(self, frame: Frame) -> Slopes | None:
        """Something far cheaper than `slopes` that agrees with it to second order at this point, if there is one."""
        return None

    @abstractmethod
    def starts(self) -> Array:
        """Points inside the domain to climb from, the most promising first."""

    def scouted(self, starts: Array) -> Array:
        """Where a quick climb from each start comes to rest, or NaN."""
        return np.full(starts.shape, np.nan)

    def reach(self, point: Array) -> Array:
        """For each coordinate but the levels, a move that would change the model altogether, if one is known."""
        return np.where(self.logarithmic[self.levels :], 1.0, np.inf)

    def is_mirror(self, frame: Frame, point: Array) -> bool:
        """Whether a maximum that is as high as this frame's is the same one, but for signs."""
        return False

    def rivals(self, point: Array, value: float, level: Level) -> Array:
        """Starts that may lead from a constrained maximum of this value to a higher one."""
        return np.zeros((0, self.size))

    def escaping(self, point: Array | None) -> list[Array]:
        """For each term's rows, the direction in which the linear predictor would make the outcome certain.

        It is zero where there is none, and where the outcome is not nearly certain at `point`.
        """
        return []

    def on_rows(self, rows: list[Array]) -> "Objective":
        """The same objective on some of each term's rows. It is needed only if some are `escaping`."""
        raise NotImplementedError

    def sharpness(self, point: Array, is_relative: bool = False) -> float:
        """The log of the largest ratio of a continuous outcome to the spread that is fitted to it.

        If `is_relative`, an outcome counts as no larger than the range of all of them.
        """
        return -np.inf

    @property
    def edges(self) -> list[Term]:
        """The constraints that keep each outcome inside a range that depends on the parameters."""
        return []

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

    def standard(self, free: Array) -> Array:
        unused = [(0, 0)] * (free.ndim - 1) + [(0, self.coordinates.total - free.shape[-1])]
        return self.coordinates.standard(np.pad(free, unused))[..., self.coordinates.size - self.size :]


class Adjusted(Objective):
    """Another objective with something added, in the same coordinates."""

    def __init__(self, base: Objective) -> None:
        self.base, self.terms = base, []
        for name in ("coordinates", "size", "levels", "constant", "unimodal", "has_walls", "has_kinks", "logarithmic"):
            setattr(self, name, getattr(base, name))
        for name in ("restraint", "determined", "contrasts", "bind", "free"):
            setattr(self, name, getattr(base, name))

    @property
    def rows(self) -> int:
        return self.base.rows

    def starts(self) -> Array:
        return self.base.starts()


def escape_signs(term: Term) -> Array:
    location = term.location
    rising = term.distribution.rising(term.y, term.known)
    if rising is None or location is None or location[0] not in LINK_RANGES:
        return np.zeros(len(term.y))
    # A link reaches an end of the location's domain at infinity if its own range ends there too.
    reach, domain = LINK_RANGES[location[0]], term.distribution.domains[str(term.distribution.location)]
    return np.clip(rising, -1.0 * (reach.lower == domain.lower), 1.0 * (reach.upper == domain.upper))


class RowObjective(Objective):
    """The sum of the terms' log densities over their rows, times a `power`."""

    def __init__(
        self,
        terms: list[Term],
        layout: Layout,
        block: range,
        coordinates: Coordinates | None = None,
        power: float = 1.0,
    ) -> None:
        self.terms, self.layout, self._power = terms, layout, power
        weighted = [(predictor, term.weights) for term in terms for predictor in term.predictors]
        self.coordinates = coordinates or Coordinates(weighted, layout.size, block)
        self.size, self.levels = self.coordinates.size, self.coordinates.levels
        self.bound = [term.with_predictors(self.coordinates.bind) for term in terms]
        self._summed = [
            rotated(term) for term in self.bound if not (term.distribution is Constraint and term.predictors)
        ]
        self._sums = [RowSum(term.log_density(), power * term.weights, self.levels) for term in self._summed]
        self._rounded_sums: dict[float, list[RowSum]] = {}
        # A row that stands for many presses harder on its wall. A barrier to match keeps the Hessian in bounds.
        walls = [(term.walls(), np.minimum(term.weights * term.known.get("n", 1.0), 1e3)) for term in self.bound]
        self._walls = [RowSum(wall, weights, self.levels) for wall, weights in walls if wall is not None]
        self.has_kinks = any(term.distribution.rounded for term in terms)
        self.has_walls = bool(self._walls) or self.has_kinks
        self.constant = sum(part.constant for part in self._sums)
        self.unimodal = has_one_mode(terms)
        self.dispersions = dispersions(terms)
        if not self.unimodal and is_regression(terms):
            # A truncated family's limit is approached slowly but surely. A nonlinear mean's ends in rounding error.
            self.patience = 400
        self.hides_modes = not self.unimodal and self.has_few_rows and can_hide_modes(terms)
        self.logarithmic = np.zeros(self.size, dtype=bool)
        arguments = (node for term in self.bound for node in term.arguments.values())
        logits = [
            predictor for term in self.bound if issubclass(term.distribution, Softmax) for predictor in term.predictors
        ]
        self.linked = list(
            dict.fromkeys([*(predictor for node in arguments for predictor in linked_predictors(node)), *logits])
        )
        for predictor in self.linked:
            self.logarithmic[predictor.columns] = True
            self.logarithmic[: self.levels] |= predictor.level is not None

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        if not self._sums:
            return Local(0.0, np.zeros(0), Arrow.zeros(0, 0))
        first, *others = self._rounded(barrier) if barrier and self.has_kinks else self._sums
        local = first.local(point)
        for part in others:
            local = local.plus(part.local(point))
        for wall in self._walls:
            if barrier:
                local = local.plus(wall.local(point), barrier)
            else:
                local.value += float(0 * wall.values(point))  # NaN beyond the wall
        return local

    @property
    def edges(self) -> list[Term]:
        return [
            term for term in self.bound if term.distribution is Constraint and term.rows is not None and term.predictors
        ]

    def _rounded(self, width: float) -> list[RowSum]:
        if width not in self._rounded_sums:
            terms = (term.rounded(width) for term in self._summed)
            self._rounded_sums[width] = [RowSum(term.log_density(), term.weights, self.levels) for term in terms]
        return self._rounded_sums[width]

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

    def begin_at(self, point: Array) -> None:
        """Climb only from this point, which is known to lie at or beside the maximum."""
        self._starts = point[None]

    def scouted(self, starts: Array) -> Array:
        if self.has_walls or self.levels or len(starts) < 8 or self.rows * self.size**2 > MOST_SCOUTED:
            return super().scouted(starts)
        sums = [Stacked(part, self.size).fed({}) for part in self._sums]
        return many_maxima(lambda *at: added([each(*at) for each in sums]), starts, self.logarithmic, most=25)[1]

    def _row_densities(self, term: Term, point: Array) -> Array:
        return RowSum(term.log_density(), term.weights, self.levels).per_row(point)

    def escaping(self, point: Array | None) -> list[Array]:
        signs = [escape_signs(term) for term in self.bound]
        if point is None:
            return signs
        return [
            sign * (np.abs(self._row_densities(term, point)) < NEARLY_CERTAIN) if sign.any() else sign
            for term, sign in zip(self.bound, signs, strict=True)
        ]

    def on_rows(self, rows: list[Array]) -> "RowObjective":
        terms = [term.take(kept) for term, kept in zip(self.terms, rows, strict=True) if kept.any()]
        return RowObjective(terms, self.layout, self.coordinates.block, power=self._power)

    def restraint(self, centre: Array, unit: Array) -> Smooth:
        return linked_restraint(self, self.linked, centre, unit)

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

    def sharpness(self, point: Array, is_relative: bool = False) -> float:
        sharpest = -np.inf
        for term in self.bound:
            unknown = term.arguments.keys() - term.known.keys()
            has_fixed_spread = term.known and unknown <= {term.distribution.location}
            # Under heavy tails, a scale of zero that fits just half of the rows is a finite supremum.
            may_level_off = is_relative and term.distribution.has_heavy_tails
            if term.distribution.is_density and not (has_fixed_spread or may_level_off):
                columns = own("y", term.arguments) or [term.y]
                sizes = sum(np.log(_sizes(y, is_relative)) for y in columns)
                sharpest = max(sharpest, float(np.max(self._row_densities(term, point) + sizes)))
            if term.distribution.precision in unknown and not is_relative:
                sharpest = max(
                    sharpest, float(np.log(nodes.value(term.arguments[term.distribution.precision], point).max()))
                )
        return sharpest


def linked_restraint(objective: Objective, linked: list[Predictor], centre: Array, unit: Array) -> Smooth:
    """Behind a link the pull acts on each row, like half a success in one more trial.

    A pull on the coordinates alone could hold a row at certainty, where the likelihood is too flat to draw it back.
    """
    pulls, levels = [], objective.levels
    for predictor in linked:
        moved = replace(predictor, offset=predictor.offset - predictor.at(centre))
        weights = np.full(len(moved), min(1.0, 100 / len(moved)))
        pulls.append(RowSum(nodes.call(Bernoulli, 0.5, nodes.call("expit", moved)), weights, levels))
    elsewhere = partial(_logarithmic_pull, centre, unit, np.where(objective.logarithmic, 1e-3, 1.0), levels)
    return lambda point: reduce(Local.plus, (pull.local(point) for pull in pulls), elsewhere(point))


def _logarithmic_pull(centre: Array, unit: Array, strength: Array | float, levels: int, point: Array) -> Local:
    """A pull that grows only as the logarithm of the distance, so that a wrong unit does little harm."""
    squares = ((point - centre) / unit) ** 2
    weight = strength / (1 + squares) / unit**2
    information = Arrow.zeros(levels, len(point) - levels).plus_diagonal(weight)
    return Local(-float(np.sum(strength * np.log1p(squares))) / 2, -weight * (point - centre), information)


def linked_predictors(node: Node) -> list[Predictor]:
    if not isinstance(node, Call):
        return []
    if node.function in LINK_RANGES and isinstance(node.arguments[0], Predictor):
        return [node.arguments[0]]
    return [predictor for argument in node.arguments for predictor in linked_predictors(argument)]


def _sizes(y: Array, is_relative: bool) -> Array:
    sizes = np.where(y != 0, np.abs(y), np.abs(y).max() or 1.0)
    return np.minimum(sizes, np.ptp(y) or np.inf) if is_relative else sizes
