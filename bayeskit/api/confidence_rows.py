"""A comparison's frequentist rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from bayeskit.api.arguments import as_list, checked_choice, run_of
from bayeskit.api.bootstrap import INTERVALS, Bootstrap
from bayeskit.api.curve import Curve
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError, NotEstimableError
from bayeskit.frequentist.exact import exact
from bayeskit.frequentist.methods import METHODS, tails_of
from bayeskit.frequentist.resampling import USUAL_REPLICATES, scheme_of
from bayeskit.frequentist.tails import Tails
from bayeskit.likelihood.kinds import KINDS
from bayeskit.likelihood.kinds.conditional import CHEAP_EDGES
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.replicates.running import Run
from bayeskit.results.comparison import Row
from bayeskit.results.interval import Interval

ROW_METHODS = (*METHODS, *(f"bootstrap_{name}" for name in INTERVALS))


def for_clusters(curves: list[Curve], has_clusters: bool) -> Curve:
    """The first curve or, if there are clusters, the first that allows for them."""
    return next((each for each in curves if has_clusters and KINDS[each.kind].allows_clusters), curves[0])


@dataclass(frozen=True)
class Methods:
    """The confidence methods to show. With no `names`: Wald's, and the exact one where it exists and is cheap."""

    names: list[str] | None
    level: float
    run: Run | None = None
    replicates: int = USUAL_REPLICATES

    @classmethod
    def of(cls, given: Any, level: float, seed: Any) -> "Methods":
        if given is None:
            return cls(None, level)
        names = list(dict.fromkeys(checked_choice(each, "confidence method", ROW_METHODS) for each in as_list(given)))
        return cls(names, level, run_of(seed) if set(names).difference(METHODS) else None)

    def rows(self, problem: Problem, target: Target, curves: list[Curve], is_whole: bool, strict: bool) -> list[Row]:
        """The default curve comes first. If they are `is_whole`, the curves hold any conditional one that is cheap.

        Unless `strict`, a method that does not apply gets a row that says why, as Wald's always does.
        """
        basis = for_clusters(curves, problem.declaration.has_clusters)
        bootstrap, rows = cache(lambda: self._bootstrap(problem, target, curves[0])), []
        for name in ["wald"] if self.names is None else self.names:
            try:
                rows += self._one(problem, target, name, basis, bootstrap)
            except NotApplicableError as reason:
                if strict and name != "wald":
                    raise NotApplicableError(f"There is no {name} interval of {target.name!r}. {reason}") from None
                rows.append(Row(target.name, "frequentist", name, basis.estimate, level=self.level, note=str(reason)))
        if self.names is None:
            with suppress(NotApplicableError, NotEstimableError):
                rows += self._of_tails(exact(problem, target, CHEAP_EDGES, _conditional(curves) if is_whole else None))
        return rows

    def _bootstrap(self, problem: Problem, target: Target, default: Curve) -> Bootstrap:
        if not problem.declaration.is_equations:
            problem.require_declared("A bootstrap")
        assert self.run is not None
        scheme = scheme_of(problem, target, default.kind, None, None, (None, None))
        return Bootstrap(scheme, default.estimate, self.run, self.replicates)

    def _one(
        self, problem: Problem, target: Target, name: str, basis: Curve, resample: Callable[[], Bootstrap]
    ) -> list[Row]:
        if name not in METHODS:
            found = resample()
            return self._pieces(
                target.name, name, found.estimate, found.interval(name.partition("_")[2], self.level), found.note
            )
        return self._of_tails(tails_of(problem, target, name, basis.kind, basis._shape))

    def _of_tails(self, tails: Tails) -> list[Row]:
        return self._pieces(tails.name, tails.method, tails.estimate, tails.interval(self.level), tails.note)

    def _pieces(self, target: str, method: str, estimate: float, interval: Interval, note: str) -> list[Row]:
        return [
            Row(target, "frequentist", method, estimate, *piece, level=self.level, note=note)
            for piece in interval.pieces
        ]


def _conditional(curves: list[Curve]) -> Callable[[], Profile]:
    def given() -> Profile:
        for curve in curves:
            if curve.kind == "conditional":
                return cast("Profile", curve._shape)
        raise NotApplicableError("It has no conditional likelihood that is cheap.")

    return given
