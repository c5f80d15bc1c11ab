"""The questions that are answered by repeating a study, which needs a distribution to draw from."""

from typing import TYPE_CHECKING, Any, cast

import numpy as np

from bayeskit.api.arguments import (
    as_list,
    checked_count,
    checked_k,
    checked_level,
    checked_replicates,
    numbers,
    run_of,
)
from bayeskit.api.calibration import PILOTS, Calibration, Trial, prepared
from bayeskit.api.confidence_rows import Methods
from bayeskit.api.declared import Declared
from bayeskit.api.plan import Plan, hypotheses_of
from bayeskit.declaration import targets
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.simulation import one_row_each, simulated_values
from bayeskit.errors import ModelError
from bayeskit.planning.designs import design_of, on_design
from bayeskit.planning.planner import Planner
from bayeskit.replicates.studies import Study

if TYPE_CHECKING:
    from bayeskit.api.model import Model

MOST_CALIBRATED = 100_000_000


class Repeatable(Declared):
    """Each method takes `replicates`, a `seed`, `workers` (−1 for all cores) and `progress`.

    Whatever draws outcomes takes `censoring` and `baseline`, as `simulate` does.
    """

    def plan(
        self,
        target: Any,
        null: float,
        alternative: float,
        k: Any = 8,
        truth: Any = None,
        seed: Any = None,
        *,
        kind: str | None = None,
        design: Any = None,
        censoring: Any = None,
        baseline: Distribution | None = None,
        simulate: bool = False,
        replicates: int | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Plan:
        """The chances of misleading, weak and strong evidence between two values of a target, at any size of study.

        `k` is the ratio that counts as strong, or `{"null": ..., "alternative": ...}` for that in favour of each.
        `truth` gives the other parameters, which are used to simulate and are still eliminated as `kind` says.
        `design` is a frame of other rows, or the shares of the declared ones. `simulate=True` takes no exact route.
        """
        declaration, shares = on_design(self._declaration, design)
        hypotheses = hypotheses_of(declaration, target, (null, alternative), k, truth)
        sizes, run = design_of(declaration, shares, censoring, baseline), run_of(seed, workers, progress)
        return Plan(Planner(sizes, hypotheses, kind, run, checked_replicates(replicates), simulate))

    def calibrate(
        self,
        target: Any,
        truth: Any,
        k: float = 8,
        level: float = 0.95,
        seed: Any = None,
        *,
        n: int | None = None,
        against: Any = None,
        kinds: Any = None,
        methods: Any = None,
        posterior: bool | None = None,
        censoring: Any = None,
        baseline: Distribution | None = None,
        replicates: int | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Calibration:
        """The bias, error, coverage, width and rate of misleading of each row of `compare()`, at a known truth.

        `truth` gives every parameter. The rows are the model's own, or `n` as in `plan`. `against` holds false
        values that evidence might favour. The posterior is left out if `posterior` is False or a prior is missing.
        """
        declaration, run, count = self._declaration, run_of(seed, workers, progress), checked_replicates(replicates)
        wanted = targets.target(declaration, target)
        values = simulated_values(declaration, truth)
        if n is None:
            study = Study.of(one_row_each(declaration), censoring, baseline)
        else:
            study = design_of(declaration, {}, censoring, baseline).study(checked_count(n, "n"))
        if (count or 1000) * study.rows > MOST_CALIBRATED:
            raise ModelError(f"Replicates times rows may be {MOST_CALIBRATED:,}. Lower replicates= or n=.")
        true = float(evaluate(wanted.expression, values)[0])
        trial = Trial(
            cast("Model", self)._of,
            study,
            wanted,
            true,
            checked_k(k),
            Methods.of(methods, checked_level(level), 0),
            [],
            np.zeros(0),
        )
        false = None if against is None else np.ravel(numbers(against, "against="))
        pilots = study.draw(values, PILOTS, np.random.SeedSequence(0))
        trial = prepared(trial, pilots, None if kinds is None else as_list(kinds), posterior, false)
        return Calibration(trial, lambda total: study.draw(values, total, run.stream(0)), run, count)
