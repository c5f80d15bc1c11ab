"""Enumerating a study's sufficient statistics: the total count in each cell of rows that are alike."""

from dataclasses import dataclass

import numpy as np

from bayeskit.declaration.drawing import Values, arguments_at
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.rows import Drawn, Outcomes, on_rows
from bayeskit.likelihood.kinds import FOR_MOMENTS
from bayeskit.likelihood.kinds.conditional import canonical_link
from bayeskit.likelihood.totals import COUNTS, Count, is_summable
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.lattices import TooLargeError
from bayeskit.replicates.analyses import Analysis
from bayeskit.replicates.batches import cell_codes
from bayeskit.replicates.running import Found, Run

MOST_CELLS, MOST_TOTALS = 8, 2_000_000
# The most likelihoods that an enumeration may need: together, and one by one.
MOST_TOGETHER, MOST_SEPARATELY = 50_000, 2_000
# The outcomes that are left out have no more than this chance in all.
LEFT_OUT = 1e-12


@dataclass(frozen=True)
class Grid:
    """The `chances` of the cells' totals, on an axis for each that begins at its `firsts`."""

    firsts: Array
    chances: Array

    @classmethod
    def empty(cls, cells: int) -> "Grid":
        return cls(np.zeros(cells), np.ones((1,) * cells))

    def plus(self, counts: list[Count]) -> "Grid":
        firsts, chances = self.firsts.copy(), self.chances
        for axis, count in enumerate(counts):
            first, own = _chances(count)
            if chances.size / chances.shape[axis] * (chances.shape[axis] + len(own)) > MOST_TOTALS:
                raise TooLargeError
            if chances.shape[axis] == 1:
                chances = chances * np.expand_dims(own, (*range(axis), *range(axis + 1, chances.ndim)))
            else:
                chances = np.apply_along_axis(np.convolve, axis, chances, own)
            margin = chances.sum(axis=tuple(j for j in range(chances.ndim) if j != axis))
            kept = np.flatnonzero(margin >= 1e-18 * margin.max())
            firsts[axis] += first + kept[0]
            chances = chances.take(range(kept[0], kept[-1] + 1), axis)
        return Grid(firsts, chances)

    def likely(self) -> tuple[Array, Array]:
        """The flat positions that are not left out, likeliest first, and their totals."""
        flat = self.chances.ravel()
        order = np.argsort(flat)
        order = order[np.cumsum(flat[order]) > LEFT_OUT][::-1]
        return order, self.firsts + np.column_stack(np.unravel_index(order, self.chances.shape))


def _chances(count: Count) -> tuple[float, Array]:
    if not count.size:
        return 0.0, np.ones(1)
    mean, variance, least = map(float, (*count.moments(), count.shift))
    reach = 10 * np.sqrt(variance) + 40 * max(variance / (mean - least or 1.0), 1.0)
    if not reach < MOST_TOTALS:
        raise TooLargeError
    totals = np.arange(max(np.floor(mean - reach), least), mean + reach)
    above, below = count.tails(totals)
    chances = np.where(totals[:-1] < mean, np.diff(below), -np.diff(above))
    first, last = np.flatnonzero(chances > 1e-18)[[0, -1]].tolist()
    return float(totals[first]), chances[first : last + 1]


class Cells:
    def __init__(self, analysis: Analysis, codes: dict[str, Array]) -> None:
        self._analysis, self._codes = analysis, codes
        self._sizes = {name: np.bincount(own) for name, own in codes.items()}
        self._firsts = {name: np.unique(own, return_index=True)[1] for name, own in codes.items()}
        self.count = sum(map(len, self._sizes.values()))

    @classmethod
    def of(cls, analysis: Analysis) -> "Cells | None":
        study, declaration = analysis.study, analysis.study.declaration
        reads_residuals = analysis.kind in FOR_MOMENTS
        if declaration.effects or declaration.is_by_stratum or study.censoring is not None or reads_residuals:
            return None
        observed = declaration.observed.values()
        if not all(is_summable(type(each.distribution), each.known) and not each.truncation for each in observed):
            return None
        codes = {each.name: cell_codes(each) for each in observed}
        return cls(analysis, codes) if sum(own.max() + 1 for own in codes.values()) <= MOST_CELLS else None

    def counts(self, values: Values) -> list[Count]:
        """The law of each cell's total."""
        counts = []
        for name, observed in self._analysis.study.declaration.observed.items():
            for first, size in zip(self._firsts[name], self._sizes[name].tolist(), strict=True):
                arguments = arguments_at(on_rows(observed, first[None]), values)
                one = COUNTS[type(observed.distribution)](**arguments)
                counts.append(Count(one.family, one.size[0], one.p[0], one.shift).times(size))
        return counts

    def log_ratios(self, totals: Array, values: Array, run: Run, share: float = 1.0) -> Found:
        """As `Found.compared` gives them. Totals come likeliest first; `share` is of the budget."""
        chosen, copies, shifts = self._representatives(totals, values)
        analysis = self._analysis
        if len(chosen) > share * (MOST_TOGETHER if analysis.is_batched else MOST_SEPARATELY):
            raise TooLargeError
        block = 8192 if analysis.is_batched else analysis.block(False)
        found = run.map(_AtTotals(self, totals[chosen], values), len(chosen), block)
        return Found(found.compared(values).values[copies] + shifts, found.error)

    def _representatives(self, totals: Array, values: Array) -> tuple[Array, Array, Array | float]:
        """In a canonical model, totals with the same nuisance statistics have ratios that differ by a known amount."""
        analysis, everything = self._analysis, np.arange(len(totals))
        problem, quantity = analysis.problem, analysis.problem.quantity(analysis.target)
        heights = quantity.scale.unconstrain(values)
        is_tilted = analysis.kind in ("profile", "conditional", "modified", "penalized") and canonical_link(problem)
        if not is_tilted or quantity.contrast is None or np.isinf(heights).any() or len(values) == 1:
            return everything, everything, 0.0
        axis = quantity.contrast.coefficients(problem.layout.size)
        step, other = axis / (axis @ axis), np.random.default_rng(0).normal(size=len(axis))
        directions = np.array([step, other - step * (axis @ other)])
        moves = [
            np.broadcast_to(term.predictors[0].along(directions), (2, len(term.y)))[:, self._firsts[term.name]]
            if term.predictors
            else np.zeros((2, len(self._firsts[term.name])))
            for term in problem.rowwise
        ]
        own, nuisance = np.hstack(moves) @ (totals - totals[0]).T
        order = np.argsort(nuisance)
        groups = np.empty(len(totals), dtype=int)
        groups[order] = np.cumsum(
            np.diff(nuisance[order], prepend=-np.inf) > 1e-13 * (np.ptp(nuisance) + 1e3 * np.abs(other).max())
        )
        _, chosen, copies = np.unique(groups, return_index=True, return_inverse=True)
        return chosen, copies, np.outer(own - own[chosen][copies], heights[1:] - heights[0])

    def _split(self, totals: Array) -> dict[str, Array]:
        cuts = np.cumsum([len(each) for each in self._sizes.values()])[:-1]
        return dict(zip(self._sizes, np.split(totals, cuts, axis=-1), strict=True))

    def _holding(self, totals: Array) -> Declaration:
        """With each total spread evenly over its cell's rows."""
        outcomes: Outcomes = {}
        for name, own in self._split(totals).items():
            codes, sizes = self._codes[name], self._sizes[name]
            turns = np.argsort(np.argsort(codes, kind="stable")) - (np.cumsum(sizes) - sizes)[codes]
            outcomes[name] = Drawn(((own[codes] + turns) // sizes[codes])[None])
        return self._analysis.study.holding(outcomes, 0)

    def curves(self, totals: Array, values: Array) -> Found:
        analysis = self._analysis
        means = {name: Drawn(own / self._sizes[name]) for name, own in self._split(totals).items()}
        sums = analysis.batch.with_cells(means) if analysis.batch and analysis.is_batched else None
        return analysis.completed(sums, len(totals), lambda index: self._holding(totals[index]), values)


@dataclass(frozen=True)
class _AtTotals:
    cells: Cells
    totals: Array
    values: Array

    def __call__(self, replicates: range, seed: np.random.SeedSequence) -> Found:
        return self.cells.curves(self.totals[replicates.start : replicates.stop], self.values)
