"""One target's likelihood in each of a study's replicates: together where the model allows, or else one by one."""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np

from bayeskit.declaration.drawing import Values
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.rows import Outcomes
from bayeskit.declaration.targets import Target
from bayeskit.errors import BayeskitError, NotEstimableError, UninformativeError
from bayeskit.likelihood import kinds
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.problems import problem_of
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array
from bayeskit.replicates.batches import Batch, Sums
from bayeskit.replicates.running import Found
from bayeskit.replicates.studies import Study

# The replicates in a block: batched, and one by one. A batched block holds at most so many outcomes.
TOGETHER, SEPARATELY, MOST_OUTCOMES = 512, 20, 2**21


@dataclass(frozen=True, eq=False)
class Analysis:
    """`pilot` is the study with typical outcomes, and `start` typical values of the parameters."""

    study: Study
    pilot: Declaration
    target: Target
    kind: str
    start: Values

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @cached_property
    def problem(self) -> Problem:
        return problem_of(self.pilot)

    @cached_property
    def batch(self) -> Batch | None:
        with suppress(BayeskitError), np.errstate(all="ignore"):
            return Batch.of(self.problem, self.target, self.kind)
        return None

    @cached_property
    def is_batched(self) -> bool:
        """Whether new outcomes can be taken together."""
        return self.batch is not None and self.batch.takes_outcomes()

    def block(self, is_batched: bool) -> int:
        fitting = 2 ** int(np.log2(max(MOST_OUTCOMES / self.study.rows, 1)))
        return min(TOGETHER if is_batched else SEPARATELY, fitting)

    def shape(self, declaration: Declaration) -> Shape:
        problem = problem_of(declaration)
        return kinds.choose(self.kind, problem, self.target).eliminate(problem, self.target)

    def curves(self, outcomes: Outcomes, values: Array) -> Found:
        """Each replicate's log-likelihood at these values. With under two it is relative, and the estimate follows."""
        count = len(next(iter(outcomes.values())).y)
        sums = self.batch.with_outcomes(outcomes) if self.batch and self.is_batched else None

        def fingerprint(index: int) -> bytes:
            return b"".join(
                part[index].tobytes() for e in outcomes.values() for part in (e.y, e.seen) if part is not None
            )

        return self.completed(sums, count, lambda index: self.study.holding(outcomes, index), values, fingerprint)

    def completed(
        self,
        sums: Callable[[slice], Sums] | None,
        count: int,
        declare: Callable[[int], Declaration],
        values: Array,
        fingerprint: Callable[[int], Hashable] = int,
    ) -> Found:
        """Whatever the batch leaves unsettled goes to the profiler, once for each `fingerprint`."""
        tops = len(values) < 2
        found = np.full((count, len(values) + tops), np.nan)
        if self.batch and sums:
            found = self.batch.curves(sums, count, self.problem.layout.free(self.start), values, tops)
        left = np.flatnonzero(np.isnan(found).any(axis=1))
        firsts = dict[Hashable, int]()
        distinct, copies = np.unique([firsts.setdefault(fingerprint(e), e) for e in left.tolist()], return_inverse=True)
        rest = Found.one_by_one(lambda e: self._curve(declare(e), values, tops), distinct.tolist(), found.shape[1])
        found[left] = rest.values[copies]
        return Found(found, rest.error)

    def _curve(self, declaration: Declaration, values: Array, tops: bool) -> list[float]:
        try:
            shape = self.shape(declaration)
            return [*(shape.log(values) if len(values) else ()), *([shape.estimate] if tops else [])]
        except (NotEstimableError, UninformativeError):
            if not len(values):
                raise
            return [0.0] * len(values) + [np.nan] * tops
