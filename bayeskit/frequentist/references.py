"""Tests whose reference is the likelihood ratio itself, in other data sets that the hypothesis might have given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from bayeskit.declaration.model import Declaration
from bayeskit.declaration.rows import Outcomes
from bayeskit.declaration.simulation import one_row_each
from bayeskit.frequentist.joint import Hypothesis
from bayeskit.likelihood.problems import problem_of
from bayeskit.replicates.analyses import Analysis
from bayeskit.replicates.running import Found, Run
from bayeskit.replicates.studies import Study


@dataclass(frozen=True)
class Reference:
    """The `roots` of twice the log ratio, signed if there is one target. If it `is_whole`, there are no others."""

    roots: Found
    note: str
    is_whole: bool = False

    def p_value(self, observed: float, alternative: str) -> float:
        """A replicate that failed counts against rejecting."""
        roots = self.roots.values[:, 0]
        excess = {"greater": roots - observed, "less": observed - roots}.get(alternative, np.abs(roots) - abs(observed))
        # A root near zero has half the digits of its log ratio.
        reached = np.count_nonzero(~(excess < -1e-7 - 1e-7 / max(abs(observed), 1e-4)))
        return reached / len(roots) if self.is_whole else (reached + 1) / (len(roots) + 1)


class Roots:
    """The statistic of other data sets on the hypothesis's own design."""

    def __init__(
        self, hypothesis: Hypothesis, declaration: Declaration, censoring: Any = None, baseline: Any = None
    ) -> None:
        self.targets, self.values, self.kind = hypothesis.targets, hypothesis.values, hypothesis.kind
        self.truth, self.study = hypothesis.truth(), Study.of(declaration, censoring, baseline)
        self.analysis = Analysis(self.study, declaration, self.targets[0], self.kind, self.truth)

    @property
    def block(self) -> int:
        return self.analysis.block(len(self.targets) == 1 and self.analysis.is_batched)

    def of_declared(self, declare: Callable[[int], Declaration], count: int) -> Found:
        if len(self.targets) == 1:
            return self.analysis.completed(None, count, declare, self.values).compared(self.values)

        def root(index: int) -> list[float]:
            return [np.sqrt(Hypothesis(problem_of(declare(index)), self.targets, self.values, self.kind).deviance())]

        return Found.one_by_one(root, range(count), 1)

    def of_outcomes(self, outcomes: Outcomes, count: int) -> Found:
        if len(self.targets) == 1:
            return self.analysis.curves(outcomes, self.values).compared(self.values)
        return self.of_declared(partial(self.study.holding, outcomes), count)

    def drawn(self, replicates: range, seed: np.random.SeedSequence) -> Found:
        return self.of_outcomes(self.study.draw(self.truth, len(replicates), seed), len(replicates))


def simulated(hypothesis: Hypothesis, run: Run, count: int, censoring: Any, baseline: Any) -> Reference:
    roots = Roots(hypothesis, one_row_each(hypothesis.problem.declaration), censoring, baseline)
    return Reference(run.map(roots.drawn, count, roots.block), f"From {count:,} data sets drawn under the hypothesis.")
