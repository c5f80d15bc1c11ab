"""The likelihood of counts given each stratum's total, which holds no stratum effect."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import gammaln

from bayeskit.declaration.components import own
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.parameters import MOST_CELLS
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.nodes import Predictor, call
from bayeskit.likelihood.objective import NEARLY_CERTAIN, Objective, escape_signs
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.given_totals import Multinomial, NoncentralHypergeometric, Strata
from bayeskit.numerics.newton import Local

# Strata are batched with others of a like size, in batches of about this many rows.
BATCH = 20_000


@dataclass(frozen=True)
class Batch:
    """Strata that share one law. `rows` are their positions, `codes` their numbers."""

    law: type[Multinomial] | type[NoncentralHypergeometric]
    rows: Array
    codes: Array
    strata: Strata
    counts: Array
    sizes: Array

    def at(self, predictor: Array) -> Multinomial | NoncentralHypergeometric:
        return self.law(self.strata, self.counts, self.sizes, predictor)


class GivenTotals:
    """Binomial counts, or Poisson counts if `trials` is None, in strata numbered by `codes`.

    `constants` completes each stratum's log density. A stratum whose total fixes every row is in no batch.
    """

    def __init__(self, codes: Array, y: Array, trials: Array | None, weights: Array) -> None:
        require_whole(weights)
        counts, sizes = weights * y, weights * (1.0 if trials is None else trials)
        self.totals, capacity = np.bincount(codes, counts), np.bincount(codes, sizes)
        if trials is None:
            self.informative = self.totals > 0
            constants = gammaln(self.totals + 1) - np.bincount(codes, weights * gammaln(y + 1))
            classes = np.zeros(len(capacity), dtype=int)
        else:
            self.informative = (self.totals > 0) & (self.totals < capacity)
            ways = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1) if (trials > 1).any() else 0 * y
            constants = np.bincount(codes, weights * ways)
            # With one case, the law is that of a single multinomial draw, which is far cheaper.
            classes = np.where(self.totals == 1, 0, 1 + np.searchsorted([8, 24], capacity))
        self.constants = constants * self.informative
        self.batches: list[Batch] = []
        used = np.flatnonzero(self.informative[codes] & (sizes > 0))
        used = used[np.argsort(codes[used], kind="stable")]
        for size_class in np.unique(classes[self.informative]):
            rows = used[classes[codes[used]] == size_class]
            starts = np.flatnonzero(np.diff(codes[rows], prepend=-1))
            cuts = starts[1:][np.diff(starts // BATCH) > 0]
            for part in np.split(rows, cuts):
                numbers, lengths = np.unique(codes[part], return_counts=True)
                law = NoncentralHypergeometric if size_class else Multinomial
                self.batches.append(Batch(law, part, numbers, Strata(lengths), counts[part], sizes[part]))

    def densities_and_scores(self, predictor: Array) -> tuple[Array, Array]:
        """Each stratum's log density, and its derivative in each row's predictor."""
        densities, scores = self.constants.copy(), np.zeros(len(predictor))
        with np.errstate(all="ignore"):
            for batch in self.batches:
                law = batch.at(predictor[batch.rows])
                densities[batch.codes] += law.log_density
                scores[batch.rows] = law.score
        return densities, scores


def require_whole(weights: Array) -> None:
    if (weights % 1).any():
        raise NotApplicableError("A conditional likelihood counts rows, so its weights must be whole numbers.")


def trials_of(term: Term) -> Array | None:
    return None if term.distribution is Poisson else np.broadcast_to(term.known.get("n", 1.0), len(term.y))


def given_totals(term: Term, block: range) -> tuple[GivenTotals, Array]:
    assert term.location is not None and term.location[1].level is not None
    codes = np.broadcast_to(term.location[1].level - block.start, len(term.y))
    return GivenTotals(codes, term.y, trials_of(term), term.weights), codes


class ConditionalObjective(Objective):
    """The conditional log-likelihood of a canonical term whose levels are its strata.

    Its points hold no levels. The `coordinates` still do, so that columns are centred within strata.
    """

    levels, unimodal, has_walls = 0, True, False
    # What `constant` holds beyond the strata's own constants.
    added = 0.0

    def __init__(self, term: Term, total: int, block: range) -> None:
        given, codes = given_totals(term, block)
        if not given.informative[codes].all():
            term = term.take(given.informative[codes])
            given, _ = given_totals(term, block)
        self.terms = [term] if len(term.y) else []
        self.coordinates = Coordinates([(term.predictors[0], term.weights) for term in self.terms], total, block)
        self.size = self.coordinates.size - self.coordinates.levels
        self.logarithmic = np.ones(self.size, dtype=bool)
        self.constant = float(given.constants.sum())
        self._batches: list[tuple[Batch, Array, Array]] = []
        if self.terms:
            predictor = self.bind(term.predictors[0])
            design = np.broadcast_to(predictor.matrix, (len(term.y), self.size))
            offset = np.broadcast_to(predictor.offset, len(term.y))
            self._batches = [(each, np.asfortranarray(design[each.rows]), offset[each.rows]) for each in given.batches]

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        local = Local(0.0, np.zeros(self.size), Arrow.zeros(0, self.size))
        for batch, design, offset in self._batches:
            law = batch.at(design @ point + offset)
            local.value += float(law.log_density.sum())
            local.gradient += law.score @ design
            local.information.dense += law.information(design)
        return local

    def slopes(self, points: Array) -> tuple[Array, Array]:
        values, gradients = np.zeros(len(points)), np.zeros(points.shape)
        for batch, design, offset in self._batches:
            for index, point in enumerate(points):
                law = batch.at(design @ point + offset)
                values[index] += law.log_density.sum()
                gradients[index] += law.score @ design
        return values, gradients

    def starts(self) -> Array:
        return np.zeros((1, self.size))

    def escaping(self, point: Array | None) -> list[Array]:
        signs = [escape_signs(term) for term in self.terms]
        for batch, design, offset in self._batches if point is not None else ():
            signs[0][batch.rows] *= np.abs(batch.at(design @ point + offset).score) < NEARLY_CERTAIN
        return signs

    def on_rows(self, rows: list[Array]) -> "ConditionalObjective":
        kept = self.terms[0].take(np.flatnonzero(rows[0]))
        face = ConditionalObjective(kept, self.coordinates.total, self.coordinates.block)
        face.constant += self.added
        return face

    def determined(self) -> Array:
        determined, block = super().determined(), self.coordinates.block
        determined[block.start : block.stop] = False
        return determined

    def contrasts(self, coefficients: Array) -> Array:
        return super().contrasts(coefficients)[..., self.coordinates.levels :]

    def bind(self, predictor: Predictor) -> Predictor:
        bound = super().bind(predictor)
        return replace(bound, columns=bound.columns - self.coordinates.levels, level=None)

    def free(self, points: Array) -> Array:
        return super().free(np.concatenate([np.zeros((*points.shape[:-1], self.coordinates.levels)), points], axis=-1))


def as_choices(term: Term, size: int, constant: float) -> ConditionalObjective:
    """A softmax term with linear log odds as Poisson counts, one a category, given each row's total.

    In this form a category can be separated from a row without the rest of that row.
    """
    rows, logits = len(term.y), own("logit_p", term.arguments)
    if rows * len(logits) * size > MOST_CELLS:
        raise ModelError(
            f"Some estimates are infinite, and finding which needs {rows * len(logits) * size:,} cells. The limit "
            f"is {MOST_CELLS:,}. Merge the rare levels or categories."
        )
    matrix, offsets = np.zeros((len(logits), rows, size)), np.zeros((len(logits), rows))
    for category, logit in enumerate(logits):
        offsets[category] = logit.offset if isinstance(logit, Predictor) else logit
        if isinstance(logit, Predictor):
            matrix[category][:, logit.columns] = logit.matrix
    counts = np.concatenate([column * term.weights for column in own("n", term.arguments)])
    predictor = Predictor(
        offsets.ravel(), np.arange(size), matrix.reshape(-1, size), size + np.tile(np.arange(rows), len(logits))
    )
    stacked = Term(term.name, Poisson, counts, {"mu": call("exp", predictor)}, np.ones(len(counts)))
    objective = ConditionalObjective(stacked, size + rows, range(size, size + rows))
    objective.added, objective.constant = constant - objective.constant, constant
    return objective
