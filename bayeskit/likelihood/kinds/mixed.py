"""The kinds of likelihood of a model with random effects."""

from dataclasses import replace
from typing import NoReturn, cast

import numpy as np

from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.kinds import marginal, modified, profile
from bayeskit.likelihood.kinds.base import Elimination, Kind
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.mixed import estimates
from bayeskit.likelihood.mixed.linear import Linear
from bayeskit.likelihood.mixed.modified import Modified
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array

REFUSALS = {
    "conditional": "Random effects are integrated out. To condition on each group's total, write strata(group).",
    "partial": "It is for a Cox model.",
    "integrated": "It is not available with random effects. Their other parameters' priors are averaged by sample().",
    "estimated": "It is not available with random effects.",
    "robust": "It is not available with random effects. Drop them and give cluster= instead.",
    "empirical": "It is not available with random effects. Drop them and give cluster= instead.",
    "quasi": "It is not available with random effects. Drop them and give cluster= and correlation= instead.",
    "gee": "It is not available with random effects. Drop them and give cluster= and correlation= instead.",
    "gmm": "It is for equations from bk.equations.",
    "penalized": "Firth's penalty is not available with random effects. A prior does the same job in sample().",
}


def _mixed(problem: Problem) -> MixedProblem:
    return cast("MixedProblem", problem)


def _read(problem: Problem, target: Target) -> set[int]:
    return nodes.positions(problem.as_declared.lowered(target))


def _profile(problem: Problem, target: Target) -> Shape:
    return estimates.profile(_mixed(problem), "full", target)


def _residual(problem: Problem, target: Target) -> Shape:
    if not _read(problem, target).issubset(_mixed(problem).root.restricted.keeps or ()):
        raise NotApplicableError(
            "REML is the likelihood of the residuals, which say nothing about a fixed effect. "
            "Its small-sample answer is kind='modified'."
        )
    return estimates.profile(_mixed(problem), "restricted", target)


def _residual_if_cheap(problem: Problem, target: Target) -> Shape:
    if _mixed(problem).setting.engine.is_costly:
        raise NotApplicableError("On this many groups it is shown only when asked for.")
    return _residual(problem, target)


def _modified(problem: Problem, target: Target) -> Shape:
    coefficients, engine = _mixed(problem).coefficients("With random effects, it"), _mixed(problem).setting.engine
    if not isinstance(engine, Linear):
        raise NotApplicableError(
            "With random effects it needs one residual SD, or known ones, and one SD for each effect."
        )
    if not _read(problem, target).issubset(coefficients.tolist()):
        raise NotApplicableError(
            "With random effects it is for fixed effects. For an SD or a correlation, use kind='marginal' (REML)."
        )
    with np.errstate(all="ignore"):
        return Modified(estimates.profile(_mixed(problem), "full", target), engine)


def _fitted(kind: Kind, attribute: str, eliminate: Elimination) -> Kind:
    def read(problem: Problem, likelihood: Likelihood, positions: Array) -> estimates.MixedEstimates:
        return estimates.MixedEstimates(likelihood, problem.layout, positions, _mixed(problem), attribute)

    return Kind(
        kind.name,
        kind.summary,
        eliminate,
        lambda problem: getattr(problem, attribute),
        compared=eliminate,
        estimates=read,
    )


KINDS = {
    "profile": _fitted(profile.KIND, "full", _profile),
    "marginal": replace(_fitted(marginal.KIND, "restricted", _residual), compared=_residual_if_cheap),
    "modified": replace(modified.KIND, eliminate=_modified),
}


def with_effects(kind: Kind) -> Kind:
    """What stands for a kind in a model with random effects."""

    def refuse(*_: object) -> NoReturn:
        raise NotApplicableError(REFUSALS[kind.name])

    return KINDS.get(kind.name) or kind.refusing(refuse)
