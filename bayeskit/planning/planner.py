"""The law of the evidence at any size of study, by the best route that the model allows."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from cachetools import LRUCache

from bayeskit.declaration.drawing import Values
from bayeskit.declaration.targets import Target
from bayeskit.errors import BayeskitError, ModelError
from bayeskit.likelihood import kinds
from bayeskit.likelihood.problems import problem_of
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.lattices import TooLargeError
from bayeskit.planning.cells import Cells, Grid
from bayeskit.planning.closed_forms import closed_forms
from bayeskit.planning.designs import Design
from bayeskit.planning.laws import Law, Listed
from bayeskit.replicates.analyses import Analysis
from bayeskit.replicates.running import Found, Run

NULL, ALTERNATIVE = 0, 1
# The usual number of replicates: together, and one by one.
USUAL_REPLICATES = {True: 10_000, False: 1_000}
MOST_DRAWN = 5_000_000_000


@dataclass(frozen=True)
class Hypotheses:
    """The target's `values` under the null and the alternative, and every parameter's.

    `cutoffs` are the log ratios at which evidence for each is strong.
    """

    target: Target
    values: Array
    truths: tuple[Values, Values]
    cutoffs: tuple[float, float]

    def chances(self, law: Law, true: int, margin: float = 0.0) -> tuple[float, float]:
        """Those of misleading and of strong evidence."""
        reached = law.below(-self.cutoffs[NULL] - margin), law.above(self.cutoffs[ALTERNATIVE] + margin)
        return reached[1 - true], reached[true]


class Planner:
    """With `replicates` of None it takes the usual number. If it `simulates`, it takes no exact route."""

    def __init__(
        self,
        design: Design,
        hypotheses: Hypotheses,
        kind: str | None,
        run: Run,
        replicates: int | None,
        simulates: bool,
    ) -> None:
        self.design, self.hypotheses, self.run = design, hypotheses, run
        self._replicates, self.simulates = replicates, simulates
        size = design.template.declaration.reported_count
        self.modest = max(min(10 * size + 20, design.most), design.least)
        self.kind, shape = self._tried(kind)
        self.is_true = shape.is_true
        self._analyses: LRUCache = LRUCache(2)
        self._laws: LRUCache = LRUCache(64)

    def _tried(self, kind: str | None) -> tuple[str, Shape]:
        """A kind or a target that no data of this design would suit is refused at once."""
        design, target, errors = self.design, self.hypotheses.target, []
        for attempt, n in enumerate([self.modest, self.modest, max(design.declared, 4 * self.modest)]):
            try:
                study = design.study(min(n, design.most))
                outcomes = study.draw(self.hypotheses.truths[attempt % 2], 1, np.random.SeedSequence(attempt))
                problem = problem_of(study.holding(outcomes, 0))
                chosen = kinds.choose(kind, problem, target)
                return chosen.name, chosen.eliminate(problem, target)
            except BayeskitError as error:
                errors.append(error)
        raise errors[0]

    def analysis(self, n: int) -> Analysis:
        if n not in self._analyses:
            study, truth = self.design.study(n), self.hypotheses.truths[ALTERNATIVE]
            pilot = study.holding(study.draw(truth, 1, np.random.SeedSequence(0)), 0)
            self._analyses[n] = Analysis(study, pilot, self.hypotheses.target, self.kind, truth)
        return self._analyses[n]

    def replicates(self, analysis: Analysis) -> int:
        count = self._replicates or USUAL_REPLICATES[analysis.is_batched]
        if count * analysis.study.rows > MOST_DRAWN:
            raise ModelError(
                f"{count:,} replicates of {analysis.study.rows:,} rows pass the limit of {MOST_DRAWN:,} outcomes. "
                "Lower replicates=, or move the hypotheses further apart."
            )
        return count

    def law(self, n: int, true: int, share: float = 1.0, of_root: bool = False) -> Law:
        """That of the log ratio, or of the likelihood root at the null. A simulation runs a `share` of itself."""
        if (n, true, of_root, share) not in self._laws:
            law = self.laws(n, true, self.hypotheses.values[: 2 - of_root], share)[0]
            self._laws[n, true, of_root, share if law.count else 1.0] = self._laws[n, true, of_root, share] = law
        return self._laws[n, true, of_root, share]

    def has_best_test(self, n: int) -> bool:
        """Whether a test of the ratio, or of its pivot, has a size that depends on no other parameter."""
        hypotheses, parameters = self.hypotheses, self.design.template.declaration.parameters.values()
        with np.errstate(all="ignore"):
            is_pivotal = not self.simulates and closed_forms(
                self.analysis(n), hypotheses.truths[NULL], hypotheses.values
            )
        return bool(is_pivotal) or sum(each.length for each in parameters) == 1

    def laws(self, n: int, true: int, values: Array, share: float = 1.0) -> list[Law]:
        """Of what `Found.compared` gives at these values."""
        analysis, truth = self.analysis(n), self.hypotheses.truths[true]
        if not self.simulates:
            with np.errstate(all="ignore"):
                closed = len(values) > 1 and closed_forms(analysis, truth, values)
                if exact := closed or self._enumerated(analysis, truth, values):
                    return exact
        count, block = max(int(self.replicates(analysis) * share), 1), analysis.block(analysis.is_batched)
        found = self.run.map(partial(_simulated, analysis, truth, values), count, block, true)
        return [Listed(ratios, None, found.error) for ratios in found.values.T]

    def _enumerated(self, analysis: Analysis, truth: Values, values: Array) -> list[Law] | None:
        cells = Cells.of(analysis)
        with suppress(TooLargeError):
            if cells:
                grid = Grid.empty(cells.count).plus(cells.counts(truth))
                places, totals = grid.likely()
                found, chances = cells.log_ratios(totals, values, self.run), grid.chances.ravel()[places]
                laws = [Listed(ratios, chances, found.error) for ratios in found.values.T]
                laws[0].step = _step(totals, found.values[:, 0], chances)
                return [*laws]
        return None


def _simulated(
    analysis: Analysis, truth: Values, values: Array, replicates: range, seed: np.random.SeedSequence
) -> Found:
    return analysis.curves(analysis.study.draw(truth, len(replicates), seed), values).compared(values)


def _step(totals: Array, ratios: Array, chances: Array) -> float:
    used = np.flatnonzero(np.isfinite(ratios))[:5000]
    roots = np.sqrt(chances[used])
    design = np.column_stack([np.ones(len(used)), totals[used] - totals[0]])
    return float(np.abs(np.linalg.lstsq(design * roots[:, None], ratios[used] * roots)[0][1:]).max())
