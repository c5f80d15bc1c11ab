"""The profile likelihood of many data sets on one design, maximised together in arrays."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayeskit.declaration.censoring import Window
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.rows import Drawn, Outcomes, on_rows, row_columns
from bayeskit.declaration.targets import Target
from bayeskit.likelihood import nodes
from bayeskit.likelihood.kinds import partial
from bayeskit.likelihood.modes import can_hide_modes, is_regression
from bayeskit.likelihood.objective import Objective, RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.scores import terms_of
from bayeskit.likelihood.stacked import Stacked, added, dense
from bayeskit.likelihood.terms import Term
from bayeskit.likelihood.totals import is_summable
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.distinct import row_codes
from bayeskit.numerics.many_maxima import Levels, Locals, many_maxima
from bayeskit.replicates.sums import Hazards, Heights, Squares

# Past these, one fit outweighs the cost of making it separately.
MOST_PARAMETERS, MOST_PRODUCTS = 40, 20_000_000
# Replicates are maximised in pieces of about this many outcomes, which stay in the cache.
PIECE = 65_536
# On a log scale, a maximum this far from the start may be on its way to infinity, and is no start for the next.
FAR = 6.0
# Operations that keep a target rising or falling with each of its parts, so that its level sets have one branch.
MONOTONE = ("add", "subtract", "negative", "exp", "log", "expit", "logit", "odds", "invprobit", "invcloglog", "sqrt")

type Sums = Sequence[Callable[[Array, Array], Locals]]


def _has_no_folds(node: nodes.Node) -> bool:
    if not isinstance(node, nodes.Call):
        return _has_no_folds(node.rows) if isinstance(node, nodes.Total) else True
    varying = [each for each in node.arguments if not isinstance(each, np.ndarray)]
    is_positive = all(nodes.bounds(each).lower >= 0 for each in varying)
    is_scaled = len(varying) == 1 and (node.function == "multiply" or varying[0] is node.arguments[0])
    is_monotone = node.function in MONOTONE or (node.function in ("multiply", "divide") and (is_positive or is_scaled))
    return is_monotone and all(map(_has_no_folds, varying))


def _has_one_smooth_mode(objective: Objective) -> bool:
    if objective.has_walls or not isinstance(objective, RowObjective):
        return False
    terms = objective.terms
    return objective.unimodal or (is_regression(terms) and not can_hide_modes(terms) and not objective.has_few_rows)


class Batch:
    """For a problem whose outcomes stand for any that its design might give."""

    def __init__(self, problem: Problem, target: Target, objective: Objective) -> None:
        self._problem, self._objective, self.quantity = problem, objective, problem.quantity(target)
        problem.require_estimable(self.quantity, objective)
        self._height = Heights(self.quantity.height, objective)
        self._weighed: list[tuple[Term, Stacked | Squares]] = []
        self._feeds: dict[str, _Feed] = {}

    @classmethod
    def of(cls, problem: Problem, target: Target, kind: str) -> "Batch | None":
        declaration, size = problem.declaration, problem.layout.size
        if declaration.effects or problem.integers or problem.block or kind not in ("profile", "partial"):
            return None
        if size > MOST_PARAMETERS or problem.count * size**2 > MOST_PRODUCTS:
            return None
        if not _has_no_folds(problem.quantity(target).height):
            return None
        if kind == "partial":
            return cls(problem, target, partial.joint(problem).objective)
        objective = RowObjective(problem.terms, problem.layout, problem.block) if not declaration.is_cox else None
        return cls(problem, target, objective) if objective and _has_one_smooth_mode(objective) else None

    def _stacked(self, term: Term) -> Stacked | Squares:
        bound, size = term.with_predictors(self._objective.bind), self._objective.size
        return (
            Squares(bound, size) if Squares.suits(bound) else Stacked(RowSum(bound.log_density(), term.weights), size)
        )

    def with_weights(self, weights: dict[str, Array]) -> Callable[[slice], Sums] | None:
        """The problem's own outcomes, with each row counted so many times in each replicate."""
        if self._problem.declaration.is_cox:
            return None
        self._weighed = self._weighed or [(term, self._stacked(term)) for term in self._problem.rowwise]
        return lambda own: [stacked.fed({}, weights[term.name][own][:, term.rows]) for term, stacked in self._weighed]

    def takes_outcomes(self) -> bool:
        """Whether each outcome enters its density as a plain number."""
        observed = self._problem.declaration.observed.values()
        if self._problem.declaration.is_cox:
            return all(each.truncation is None for each in observed)
        return all(
            not (each.distribution.width or each.truncation)
            and [piece.law for piece in each.distribution.pieces(each.outcomes)] == [type(each.distribution)]
            for each in observed
        )

    def feed(self, name: str, is_censored: bool = False) -> "_Feed":
        if name not in self._feeds:
            self._feeds[name] = _Feed(
                self._problem, self._problem.declaration.observed[name], is_censored, self._stacked
            )
        return self._feeds[name]

    def with_outcomes(self, outcomes: Outcomes) -> Callable[[slice], Sums]:
        if self._problem.declaration.is_cox:
            (drawn,), term = outcomes.values(), self._problem.rowwise[0]
            predictor, rows = self._objective.bind(term.arguments["log_hazard"]), len(term.y)
            design = np.broadcast_to(dense(predictor, self._objective.size), (rows, self._objective.size))
            seen = np.ones(drawn.y.shape, dtype=bool) if drawn.seen is None else drawn.seen
            centred, offset = design - design.mean(axis=0), np.broadcast_to(predictor.offset, rows)
            return lambda own: [Hazards(centred, offset, drawn.y[own], seen[own])]
        feeds = {name: self.feed(name, drawn.seen is not None) for name, drawn in outcomes.items()}
        return self.with_cells({name: feed.reduced(outcomes[name]) for name, feed in feeds.items()})

    def with_cells(self, means: Outcomes) -> Callable[[slice], Sums]:
        """From each cell's mean outcome."""
        feeds = {name: self.feed(name) for name in means}
        return lambda own: [part for name, each in means.items() for part in feeds[name].sums(each[own])]

    def curves(self, sums: Callable[[slice], Sums], count: int, start: Array, values: Array, tops: bool) -> Array:
        """For each replicate, its log-likelihood at each of the target's values and then its estimate.

        Without `tops` there is no estimate, and the logs are relative to nothing. NaN where a search is needed.
        """
        heights, found = self.quantity.scale.unconstrain(values), np.full((count, len(values) + tops), np.nan)
        if not (np.isfinite(heights).all() and np.isfinite(start).all()):
            return found
        columns = sum(feed.cells for feed in self._feeds.values()) or sum(len(term.y) for term in self._problem.rowwise)
        levels = [Levels(self._height.locals, height, self._height.is_linear) for height in heights.tolist()]
        home = self._objective.standard(start.copy())
        for own in spans(count, int(PIECE // columns)):
            found[own] = self._piece(sums(own), np.tile(home, (len(found[own]), 1)), [*levels, *[None] * tops])
        return found

    def _piece(self, parts: Sums, homes: Array, levels: list[Levels | None]) -> Array:
        def function(points: Array, which: Array) -> Locals:
            return added([part(points, which) for part in parts])

        found, points, logarithmic = np.empty((len(homes), len(levels))), homes, self._objective.logarithmic
        for index, level in enumerate(levels):
            is_near = (np.abs(points - homes) * logarithmic).max(axis=1, keepdims=True) < FAR
            starts = np.where(is_near, points, homes)
            found[:, index], points, informations = many_maxima(function, starts, logarithmic, level)
        if levels[-1] is None:
            found[:, :-1] = np.minimum(found[:, :-1] - found[:, -1:], 0.0)
            estimates = self.quantity.scale.constrain(self._height.values(points))
            # Beside log ratios an estimate only gives them their sign, which a rough one does too.
            found[:, -1] = np.where(len(levels) > 1 or self._is_isolated(informations), estimates, np.nan)
        return found

    def slopes(self, sums: Callable[[slice], Sums], count: int, free: Array, direction: Array) -> Array:
        """Each replicate's score at one point of the layout, along one of its directions."""
        point, move = self._objective.standard(np.array([free, direction]))
        return sum(part(np.tile(point, (count, 1)), np.arange(count))[1] @ move for part in sums(slice(None)))  # type: ignore[return-value]

    def _is_isolated(self, informations: Array) -> Array:
        """A maximum at infinity, or one that a resample has left aliased, is all but level in some direction."""
        diagonals = np.abs(np.diagonal(informations, axis1=1, axis2=2))
        units = np.where(self._objective.logarithmic, 1.0, np.nanmax(diagonals, axis=0, initial=1e-300) ** -0.5)
        return np.linalg.eigvalsh(np.nan_to_num(informations * units * units[:, None]))[:, 0] > 1e-5


def cell_codes(observed: Observed) -> Array:
    """Each row's number among the distinct rows, in their order of appearance."""
    arguments = observed.distribution.arguments.values()
    columns = [column for each in arguments for column in row_columns(each, observed.rows)]
    return row_codes(columns) if columns else np.zeros(observed.rows, dtype=int)


class _Feed:
    """Turns one observation's outcomes into sums. Rows that are alike and say no more than their total form a cell."""

    def __init__(
        self, problem: Problem, observed: Observed, is_censored: bool, stack: Callable[[Term], Stacked | Squares]
    ) -> None:
        observed, self._averages = replace(observed, censoring=None), None
        if is_summable(type(observed.distribution), observed.known) and not is_censored:
            codes = cell_codes(observed)
            counts, first = np.bincount(codes), np.unique(codes, return_index=True)[1]
            if len(counts) < observed.rows:
                self._averages = sparse.csr_array((1 / counts[codes], (np.arange(observed.rows), codes)))
                observed = replace(on_rows(observed, first), weights=counts.astype(float))
        self.cells, (self._term,) = observed.rows, terms_of(problem, observed)
        self._exact = stack(self._term)
        if is_censored:
            window = Window(np.ones(self.cells), np.full(self.cells, np.inf), np.ones(self.cells, dtype=bool))
            (beyond,) = terms_of(problem, replace(observed, censoring=window))
            self._ends, self._beyond = window.after, stack(beyond)

    def reduced(self, drawn: Drawn) -> Drawn:
        return drawn if self._averages is None else Drawn(drawn.y @ self._averages)

    def sums(self, drawn: Drawn) -> Sums:
        if drawn.seen is None:
            return [self._exact.fed({id(self._term.y): drawn.y})]
        return [
            self._exact.fed({id(self._term.y): drawn.y}, 1.0 * drawn.seen),
            self._beyond.fed({id(self._ends): drawn.y}, 1.0 - drawn.seen),
        ]
