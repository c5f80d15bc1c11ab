"""Cox's partial likelihood as an objective."""

from functools import cached_property

import numpy as np
from scipy import sparse

from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.errors import NotApplicableError, NotEstimableError
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.nodes import Predictor, call
from bayeskit.likelihood.objective import NEARLY_CERTAIN, Objective
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local
from bayeskit.numerics.risk_sets import Efron, RiskSets

MOST_EVENTS = 50_000_000


def risk_sets(times: Array, events: Array, entries: Array, strata: Array, weights: Array) -> RiskSets:
    if (weights % 1).any() or weights @ events > MOST_EVENTS:
        raise NotApplicableError(
            f"Efron's ties count events, so weights must be whole numbers that give at most {MOST_EVENTS:,} of them."
        )
    # A row of weight zero is never at risk.
    return RiskSets(times, (events > 0) & (weights > 0), np.where(weights > 0, entries, times), strata, weights)


class PartialObjective(Objective):
    """For a Cox term whose log hazard is linear. `strata` numbers the rows that share a baseline.

    `block` is where the layout holds the strata's effects, on which nothing here depends.
    """

    levels, unimodal, has_walls, constant = 0, True, False, 0.0

    def __init__(self, term: Term, total: int, block: range, strata: Array) -> None:
        self._term, self._strata = term, strata
        predictor, rows = term.arguments["log_hazard"], len(term.y)
        events, entries = (np.broadcast_to(term.known[name], rows) for name in ("event", "entry"))
        if not events @ term.weights:
            raise NotEstimableError(
                f"No row of {term.name!r} has an event, so there is nothing to compare. Check event=."
            )
        self.sets = sets = risk_sets(term.y, events, entries, strata, term.weights)
        # Only differences between rows that are ever at risk together count.
        matrix = np.broadcast_to(predictor.matrix, (rows, len(predictor.columns)))[sets.order]
        matrix -= matrix[sets.group_starts][sets.groups]
        offset = np.broadcast_to(predictor.offset, rows)[sets.order]
        self._relative = Predictor(offset, predictor.columns, matrix)
        self.coordinates = Coordinates([(self._relative, sets.weights)], total, block)
        self.size = self.coordinates.size
        self.logarithmic = np.ones(self.size, dtype=bool)
        self.design = np.ascontiguousarray(self.bind(self._relative).matrix)

    @property
    def rows(self) -> int:
        return len(self.design)

    def at(self, points: Array) -> Efron:
        return Efron(self.sets, self.design @ points.T + self._relative.offset[:, None])

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        law = self.at(point[None])
        return Local(float(law.value[0]), law.score[:, 0] @ self.design, Arrow.of(law.information(self.design)))

    def slopes(self, points: Array) -> tuple[Array, Array]:
        laws = (self.at(points[batch]) for batch in spans(len(points), 200_000 // self.rows))
        values, gradients = zip(*((law.value, law.score.T @ self.design) for law in laws), strict=True)
        return np.concatenate(values), np.concatenate(gradients)

    def starts(self) -> Array:
        return np.zeros((1, self.size))

    @cached_property
    def _pairs(self) -> tuple[Array, Array]:
        return self.sets.dominances()

    @cached_property
    def terms(self) -> list[Term]:  # type: ignore[override]
        """For finding separation: that each event came before the others at risk."""
        (above, below), matrix = self._pairs, self._relative.matrix
        lead = Predictor(np.zeros(1), self._relative.columns, matrix[above] - matrix[below])
        ones = np.ones(len(above))
        return [Term(self._term.name, Bernoulli, ones, {"p": call("expit", lead)}, ones)]

    def escaping(self, point: Array | None) -> list[Array]:
        if point is None:
            return [np.ones(len(self._pairs[0]))]
        hazards, far = self.design @ point, -np.log(NEARLY_CERTAIN) / 2
        # A lead that is only a chain of shorter ones may be separated too, so one long lead puts all to the test.
        return [np.ones(len(self._pairs[0]))] if np.ptp(hazards) > far and not self._is_sharp(point) else []

    def _is_sharp(self, point: Array) -> bool:
        return bool(np.linalg.eigvalsh(self.local(point).information.dense).min() > NEARLY_CERTAIN)

    def on_rows(self, rows: list[Array]) -> "PartialObjective":
        """Rows that no remaining pair links never compete again, which is to say that they are in different strata."""
        from scipy.sparse.csgraph import connected_components

        above, below = (self.sets.order[ends[rows[0]]] for ends in self._pairs)
        links = sparse.coo_array((np.ones(len(above)), (above, below)), (len(self._strata),) * 2)
        return PartialObjective(
            self._term, self.coordinates.total, self.coordinates.block, connected_components(links, directed=False)[1]
        )
