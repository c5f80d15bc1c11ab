"""Gathering what each paradigm says of a target."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from bayeskit.api.confidence_rows import Methods
from bayeskit.api.curve import Curve
from bayeskit.api.panels import likelihood_rows
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError, NotEstimableError
from bayeskit.likelihood import kinds
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array
from bayeskit.results.comparison import Row


@dataclass
class Shown:
    """What a comparison shows of one quantity. It has no curves if that has no likelihood."""

    name: str
    curves: list[Curve]
    rows: list[Row]
    draws: Array | None = None


@dataclass(kw_only=True)
class Findings(Shown):
    """The same for a function of a model's parameters."""

    target: Target


def find_all(
    problem: Problem, targets: list[Target], names: list[str] | None, k: float, methods: Methods, strict: bool
) -> list[Findings]:
    """Unless `strict`, a target that is not estimable gets a row that says so, provided that another is."""
    found, refusals = [], []
    for target in targets:
        try:
            found.append(_find(problem, target, names, k, methods, strict))
        except NotEstimableError as reason:
            refusals.append(reason)
            row = Row(target.name, "likelihood", kinds.choose(None, problem, None).name, k=k, note=str(reason))
            found.append(Findings(target.name, [], [row], target=target))
    if refusals and (strict or len(refusals) == len(targets)):
        raise refusals[0]
    return found


def compared_curves(problem: Problem, target: Target, default: Curve) -> list[Curve]:
    """The default likelihood, and each other that applies and is cheap."""
    curves = [default]
    for kind in kinds.available(problem).values():
        if kind.compared and kind.name != default.kind:
            with suppress(NotApplicableError, NotEstimableError):
                curves.append(Curve(kind.compared(problem, target), kind.name))
    return curves


def _find(
    problem: Problem, target: Target, names: list[str] | None, k: float, methods: Methods, strict: bool
) -> Findings:
    """The likelihood and frequentist rows of one target."""
    default = curve_of(problem, target, None)
    if names is None:
        curves = compared_curves(problem, target, default)
    else:
        curves = [default if name == default.kind else curve_of(problem, target, name) for name in names]
    rows = [row for curve in curves for row in likelihood_rows(curve, k, _note(problem, curve))]
    frequentist = methods.rows(problem, target, [default, *curves], is_whole=names is None, strict=strict)
    return Findings(target.name, curves or [default], [*rows, *frequentist], target=target)


def curve_of(problem: Problem, target: Target, kind: str | None) -> Curve:
    chosen = kinds.choose(kind, problem, target)
    try:
        return Curve(chosen.eliminate(problem, target), chosen.name)
    except NotApplicableError as reason:
        raise NotApplicableError(f"There is no {chosen.name} likelihood of {target.name!r}. {reason}") from None


def _note(problem: Problem, curve: Curve) -> str:
    if curve.kind == "profile" and problem.declaration.strata is not None:
        return "Fits one effect for each stratum, which can mislead when strata are small."
    if problem.declaration.has_clusters and not kinds.KINDS[curve.kind].allows_clusters:
        return "Takes no account of the clusters."
    is_remarked = np.isnan(curve.se) or not problem.is_declared or curve.kind == "empirical"
    notes = ["By Laplace's approximation." * problem.is_by_laplace, curve._shape.note * bool(is_remarked)]
    notes.append(kinds.robust.lone_cluster_note(problem, kinds.KINDS[curve.kind]))
    return " ".join(filter(None, notes))
