"""Tests of a hypothesis, by name."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc

from bayeskit.errors import ModelError, NotApplicableError, ReplicateWarning, warn
from bayeskit.frequentist.exact import unconditional
from bayeskit.frequentist.joint import Hypothesis
from bayeskit.frequentist.methods import METHODS, tails_of, usual_tails
from bayeskit.frequentist.permutation import permuted
from bayeskit.frequentist.pivots import Studentised
from bayeskit.frequentist.references import Reference, simulated
from bayeskit.frequentist.resampling import USUAL_REPLICATES
from bayeskit.frequentist.roots import require_regular
from bayeskit.frequentist.tails import Tails
from bayeskit.likelihood import kinds
from bayeskit.replicates.running import Run
from bayeskit.results.significance import HypothesisTest

TESTS = (*METHODS, "f", "permutation", "bootstrap")


@dataclass(frozen=True)
class Testing:
    """The last five are for a p-value that is simulated."""

    hypothesis: Hypothesis
    alternative: str
    run: Run
    replicates: int | None
    shuffle: str | None
    censoring: Any
    baseline: Any

    def by(self, method: str | None) -> HypothesisTest:
        hypothesis, is_single = self.hypothesis, len(self.hypothesis.targets) == 1
        if self.alternative != "two-sided" and (not is_single or method == "f"):
            raise ModelError("A test of several targets, or an F test, has no one direction. Leave alternative= out.")
        if method in ("permutation", "bootstrap"):
            return self._resampled(method)
        if method in ("wald", "score", "r_star") and hypothesis.ends:
            raise NotApplicableError(
                "Its law fails at an end of a range. Use 'likelihood_ratio', which allows for that."
            )
        if is_single and method != "f":
            problem, (target,) = hypothesis.problem, hypothesis.targets
            tails = tails_of(problem, target, method, hypothesis.kind) if method else usual_tails(problem, target)
            return self._likelihood_ratio(tails) if tails.method == "likelihood_ratio" else self._of_tails(tails)
        return self._joint(method or self._usual_joint())

    def _result(self, method: str, p_value: float, *statistic: Any, note: str = "") -> HypothesisTest:
        found = HypothesisTest(str(self.hypothesis), self.alternative, method, float(p_value), *statistic)
        return replace(found, note=note)

    def _of_tails(self, tails: Tails) -> HypothesisTest:
        values = self.hypothesis.values
        p_value, (symbol, statistic, freedom) = tails.p_values(values, self.alternative)[0], tails.statistic(values[0])
        return self._result(tails.method, p_value, symbol, statistic, *freedom, note=tails.note)

    def _is_linear(self) -> bool:
        problem, targets = self.hypothesis.problem, self.hypothesis.targets
        if self.hypothesis.kind == "empirical":
            return False
        return all(isinstance(unconditional(problem, target), Studentised) for target in targets)

    def _usual_joint(self) -> str:
        return "wald" if self.hypothesis.is_adjusted else "f" if self._is_linear() else "likelihood_ratio"

    def _joint(self, method: str) -> HypothesisTest:
        hypothesis, count = self.hypothesis, len(self.hypothesis.targets)
        require_regular(hypothesis.problem)
        if method in ("f", "exact") and not self._is_linear():
            raise NotApplicableError("It is for linear contrasts of a normal linear model. Use 'likelihood_ratio'.")
        if method in ("mid_p", "r_star") or (hypothesis.is_adjusted and method != "wald"):
            raise NotApplicableError(f"It is for one target at a time. Use {self._usual_joint()!r}.")
        if method == "likelihood_ratio":
            return self._likelihood_ratio(None)
        if method == "score":
            statistic, which = hypothesis.score()
            return self._result(
                method, chdtrc(count, statistic), "χ²", statistic, count, note=f"With the {which} information."
            )
        statistic, freedom = hypothesis.wald()
        if np.isinf(freedom):
            return self._result(method, chdtrc(count, statistic), "χ²", statistic, count, note=self._source)
        return self._result(method, fdtrc(count, freedom, statistic / count), "F", statistic / count, (count, freedom))

    @property
    def _source(self) -> str:
        return f"From the {self.hypothesis.kind} likelihood." * (self.hypothesis.kind != "profile")

    def _likelihood_ratio(self, tails: Tails | None) -> HypothesisTest:
        hypothesis, freedom = self.hypothesis, self.hypothesis.freedom
        if tails and not (hypothesis.ends or hypothesis.idle):
            return self._of_tails(tails)
        statistic = tails.statistic(hypothesis.values[0])[1] if tails else hypothesis.deviance()
        chance, note = hypothesis.chance(statistic), self._source
        if (
            tails
            and hypothesis.ends
            and self.alternative == ("less" if hypothesis.values[0] == tails.lower else "greater")
        ):
            chance = 1.0
        is_resolved = 1 / (self._count + 1) < chance < 1
        if hypothesis.idle or (hypothesis.ends > 1 and is_resolved):
            cause = (
                f"{', '.join(hypothesis.idle)} drops out" if hypothesis.idle else "several values are at ends of ranges"
            )
            found = self._resampled("bootstrap")
            return replace(found, method="likelihood_ratio", note=f"No χ² law holds, since {cause}. {found.note}")
        if hypothesis.ends:
            law = "p is at most that of " * (hypothesis.ends > 1) + "an even mixture of χ²"
            note = f"At an end of the range: {law} on {freedom - 1} and {freedom} df. {note}".strip()
        return self._result("likelihood_ratio", chance, "χ²", statistic, freedom, note=note)

    @property
    def _count(self) -> int:
        return self.replicates or USUAL_REPLICATES

    def _resampled(self, method: str) -> HypothesisTest:
        hypothesis, root = self.hypothesis, self._root()
        hypothesis.problem.require_declared("Simulating its p-value")
        reference: Reference = (
            permuted(hypothesis, self.run, self._count, self.shuffle)
            if method == "permutation"
            else simulated(hypothesis, self.run, self._count, self.censoring, self.baseline)
        )
        p_value, count = reference.p_value(root, self.alternative), len(reference.roots.values)
        failed, note = int(np.isnan(reference.roots.values).sum()), reference.note
        if failed:
            note += f" {failed:,} failed, and count as extreme."
            warn(f"{failed:,} of {count:,} replicates failed. {reference.roots.error}", ReplicateWarning)
        error = 0.0 if reference.is_whole else float(np.sqrt(p_value * (1 - p_value) / count))
        result = self._result(method, p_value, "2 log LR", root**2, note=f"{note} {self._source}".strip())
        return replace(result, replicates=count * (not reference.is_whole), failed=failed, mc_error=error)

    def _root(self) -> float:
        hypothesis, (target, *others) = self.hypothesis, self.hypothesis.targets
        if others:
            return float(np.sqrt(hypothesis.deviance()))
        shape = kinds.choose(hypothesis.kind, hypothesis.problem, target).eliminate(hypothesis.problem, target)
        return float(np.copysign(np.sqrt(-2 * shape.log(hypothesis.values)[0]), shape.estimate - hypothesis.values[0]))
