"""Gathering what each paradigm says of a target."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bayeskit.api.curve import Curve
from bayeskit.api.panels import likelihood_rows
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError, NotEstimableError
from bayeskit.frequentist.wald import wald
from bayeskit.likelihood import kinds
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array
from bayeskit.results.comparison import Row

if TYPE_CHECKING:
    import xarray


@dataclass
class Findings:
    """All that is known of one target. It has no curves if it is not estimable."""

    target: Target
    curves: list[Curve]
    rows: list[Row]
    draws: Array | None = None


def find_all(
    problem: Problem, targets: list[Target], names: list[str] | None, k: float, level: float, strict: bool
) -> list[Findings]:
    """Unless `strict`, a target that is not estimable gets a row that says so, provided that another is."""
    found, refusals = [], []
    for target in targets:
        try:
            found.append(_find(problem, target, names, k, level))
        except NotEstimableError as reason:
            refusals.append(reason)
            row = Row(target.name, "likelihood", kinds.choose(None, problem, None).name, k=k, note=str(reason))
            found.append(Findings(target, [], [row]))
    if refusals and (strict or len(refusals) == len(targets)):
        raise refusals[0]
    return found


def _find(problem: Problem, target: Target, names: list[str] | None, k: float, level: float) -> Findings:
    """The likelihood and Wald rows of one target."""
    quantity = problem.quantity(target)
    default = Curve(problem, kinds.choose(None, problem, quantity), quantity)
    if names is None:
        curves = [default]
        for kind in kinds.KINDS.values():
            if kind.is_compared and kind.name != default.kind:
                try:
                    curves.append(Curve(problem, kind, quantity))
                except (NotApplicableError, NotEstimableError):
                    continue
    else:
        curves = [
            default if name == default.kind else Curve(problem, kinds.choose(name, problem, quantity), quantity)
            for name in names
        ]
    rows = [row for curve in curves for row in likelihood_rows(curve, k, _note(problem, curve))]
    frequentist = wald(problem, default._profile, level)
    if default.kind != "profile" and not frequentist.note:
        frequentist = replace(frequentist, note=f"From the {default.kind} likelihood.")
    return Findings(target, curves or [default], [*rows, frequentist])


def _note(problem: Problem, curve: Curve) -> str:
    if curve.kind == "profile" and problem.declaration.strata is not None:
        return "Fits one effect for each stratum, which can mislead when strata are small."
    return problem.separation_note(curve._profile.whole) if np.isnan(curve.se) else ""


def add_posteriors(found: list[Findings], declaration: Declaration, tree: "xarray.DataTree", level: float) -> None:
    from bayeskit.bayes.trees import draws_of, parameter_draws

    values = parameter_draws(declaration, tree)
    for findings in found:
        draws = draws_of(findings.target.expression, values).ravel()
        _add_posterior(findings, draws, level, tree.attrs["sampling_problems"])


def _add_posterior(findings: Findings, draws: Array, level: float, problems: str) -> None:
    row = Row(findings.target.name, "bayesian", "mcmc", level=level)
    notes = [
        f"Failed diagnostics: {problems}." * bool(problems),
        "The data do not identify this; the prior does." * (not findings.curves),
    ]
    if np.isnan(draws).any():
        notes.append(f"The target is undefined in {np.isnan(draws).sum():,} draws, so it has no posterior.")
    else:
        estimate, lower, upper = np.quantile(draws, [0.5, (1 - level) / 2, (1 + level) / 2])
        row, findings.draws = replace(row, estimate=estimate, lower=lower, upper=upper), draws
    after_likelihoods = sum(other.paradigm == "likelihood" for other in findings.rows)
    findings.rows.insert(after_likelihoods, replace(row, note=" ".join(filter(None, notes))))
