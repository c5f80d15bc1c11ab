"""Gathering what each paradigm says of a target."""

from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.api.curve import Curve
from bayeskit.api.panels import likelihood_rows, panel
from bayeskit.declaration.description import describe
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError, NotEstimableError
from bayeskit.frequentist.wald import wald
from bayeskit.likelihood import kinds
from bayeskit.likelihood.kinds.robust import has_clusters
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array
from bayeskit.results.comparison import Record, Row

if TYPE_CHECKING:
    import xarray


MOST_PANELS = 24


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
    default = curve_of(problem, target, None)
    if names is None:
        curves = [default]
        for kind in kinds.available(problem).values():
            if kind.compared and kind.name != default.kind:
                with suppress(NotApplicableError, NotEstimableError):
                    curves.append(Curve(kind.compared(problem, target), kind.name))
    else:
        curves = [default if name == default.kind else curve_of(problem, target, name) for name in names]
    rows = [row for curve in curves for row in likelihood_rows(curve, k, _note(problem, curve))]
    basis = next((curve for curve in curves if curve.kind == "robust" and has_clusters(problem)), default)
    frequentist = wald(problem, basis._shape, level)
    if basis.kind != "profile" and not frequentist.note:
        frequentist = replace(frequentist, note=f"From the {basis.kind} likelihood.")
    return Findings(target, curves or [default], [*rows, frequentist])


def curve_of(problem: Problem, target: Target, kind: str | None) -> Curve:
    chosen = kinds.choose(kind, problem, target)
    try:
        return Curve(chosen.eliminate(problem, target), chosen.name)
    except NotApplicableError as reason:
        raise NotApplicableError(f"There is no {chosen.name} likelihood of {target.name!r}. {reason}") from None


def _note(problem: Problem, curve: Curve) -> str:
    if curve.kind == "profile" and problem.declaration.strata is not None:
        return "Fits one effect for each stratum, which can mislead when strata are small."
    if has_clusters(problem) and curve.kind != "robust":
        return "Takes no account of the clusters."
    is_by_laplace = isinstance(problem, MixedProblem) and problem.is_by_laplace
    notes = ["By Laplace's approximation." * is_by_laplace, curve._shape.note if np.isnan(curve.se) else ""]
    return " ".join(filter(None, notes))


def add_posteriors(found: list[Findings], problem: Problem, tree: "xarray.DataTree", level: float) -> None:
    from bayeskit.bayes.discrete import exact_quantiles, is_discrete
    from bayeskit.bayes.trees import draws_of, values_in

    declaration, shares = problem.declaration, np.array([0.5, (1 - level) / 2, (1 + level) / 2])
    values, problems = values_in(declaration, tree), tree.attrs["sampling_problems"]
    for findings in found:
        draws, row = (
            draws_of(findings.target.expression, values).ravel(),
            Row(findings.target.name, "bayesian", "mcmc", level=level),
        )
        notes = [
            f"Failed diagnostics: {problems}." * bool(problems),
            "The data do not identify this; the prior does." * (not findings.curves),
            "Takes no account of the clusters." * has_clusters(problem),
        ]
        if np.isnan(draws).any():
            notes.append(f"The target is undefined in {np.isnan(draws).sum():,} draws, so it has no posterior.")
        else:
            if is_discrete(declaration):
                row, quantiles = replace(row, method="conjugate"), exact_quantiles(problem, findings.target, shares)
                notes.append("The exact posterior, from every value.")
            else:
                is_listed = findings.curves and findings.curves[0]._shape.support is not None
                quantiles = np.quantile(draws, shares, method="inverted_cdf" if is_listed else "linear")
            row, findings.draws = replace(row, estimate=quantiles[0], lower=quantiles[1], upper=quantiles[2]), draws
        after_likelihoods = sum(other.paradigm == "likelihood" for other in findings.rows)
        findings.rows.insert(after_likelihoods, replace(row, note=" ".join(filter(None, notes))))


def record_of(declaration: Declaration, found: list[Findings], tree: "xarray.DataTree | None", seed: Any) -> Record:
    packages = ["bayeskit", "numpy", "scipy", *(["pymc", "nutpie", "arviz"] if tree is not None else [])]
    drawn = [findings for findings in found if findings.curves][:MOST_PANELS]
    return Record(
        declaration.origin.heading if declaration.origin else f"Model of {', '.join(declaration.observations)}",
        describe(declaration),
        declaration.cautions,
        ", ".join(f"{package} {version(package)}" for package in packages),
        str(seed) if isinstance(seed, int) and tree is not None else "",
        [row for findings in found for row in findings.rows],
        [panel(findings.curves, findings.rows, findings.draws) for findings in drawn],
        tree,
    )
