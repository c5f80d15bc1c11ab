"""A comparison's Bayesian rows."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import xarray as xr

from bayeskit.api.beliefs import drawn_marginal, posterior_row
from bayeskit.api.conjugate import Conjugate
from bayeskit.api.findings import Findings
from bayeskit.bayes.batches import Values, draws_of
from bayeskit.bayes.criticism import log_priors
from bayeskit.bayes.influence import Priors, influence
from bayeskit.bayes.trees import values_in
from bayeskit.declaration.priors import prior_of
from bayeskit.errors import NotApplicableError
from bayeskit.results.comparison import Row

if TYPE_CHECKING:
    from bayeskit.api.model import Model


def add_declared(found: list[Findings], model: "Model", tree: xr.DataTree, level: float) -> None:
    declaration, exact = model._bayesian, None
    with suppress(NotApplicableError):
        exact = Conjugate(model)
    values = values_in(declaration, tree)
    cut_off = any(not (p.structure or prior_of(p).prior_range().covers(p.range)) for p in declaration.reported)
    priors = Priors(cache(lambda: log_priors(declaration, values)), cut_off)
    caution = "Takes no account of the clusters." * model._problem.declaration.has_clusters
    add_rows(found, tree, values, priors, level, caution, exact)


def failure_note(tree: xr.DataTree) -> str:
    problems = tree.attrs["sampling_problems"]
    return f"Failed diagnostics: {problems}." * bool(problems)


def add_rows(
    found: list[Findings],
    tree: xr.DataTree,
    values: Values,
    priors: Priors,
    level: float,
    caution: str = "",
    exact: Conjugate | None = None,
) -> None:
    failed = failure_note(tree)
    for findings in found:
        target, draws = findings.target, draws_of(findings.target.expression, values).ravel()
        try:
            # Draws that came straight from the exact posterior are no MCMC.
            rows = [posterior_row(target.name, drawn_marginal(target, draws, failed), "mcmc", level)] * (
                "sampler" in tree.attrs
            )
            rows += [posterior_row(target.name, exact._marginal(target), "conjugate", level)] if exact else []
        except NotApplicableError as reason:
            rows, remark = [Row(target.name, "bayesian", "mcmc", level=level, note=failed)], str(reason)
        else:
            findings.draws, remark = draws, "The data do not identify this; the prior does."
            if findings.curves:
                curve, k = findings.curves[0], findings.rows[0].k
                is_moot = failed and not exact
                remark = "" if is_moot else influence(curve._shape, curve.interval(k), k, rows[-1], draws, priors)
        place = sum(row.paradigm == "likelihood" for row in findings.rows)
        findings.rows[place:place] = [
            replace(row, note=" ".join(filter(None, (row.note, remark, caution)))) for row in rows
        ]
