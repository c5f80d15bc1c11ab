"""Ways of eliminating nuisance parameters, one module each."""

from typing import Any

from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError, suggestion
from bayeskit.likelihood.kinds import (
    conditional,
    estimated,
    integrated,
    marginal,
    mixed,
    modified,
    partial,
    penalized,
    profile,
    robust,
)
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.problem import Problem

MODULES = (profile, conditional, marginal, partial, modified, integrated, estimated, robust, penalized)
KINDS: dict[str, Kind] = {module.KIND.name: module.KIND for module in MODULES}


def _undeclared(kind: Kind) -> Kind:
    def refuse(problem: Problem, *_: Target) -> Any:
        problem.require_declared("It")

    return kind if kind.name == "profile" else Kind(kind.name, kind.summary, refuse, refuse)


def available(problem: Problem) -> dict[str, Kind]:
    if not problem.is_declared:
        return {name: _undeclared(kind) for name, kind in KINDS.items()}
    return {name: mixed.with_effects(kind) for name, kind in KINDS.items()} if problem.declaration.effects else KINDS


def choose(name: str | None, problem: Problem, target: Target | None) -> Kind:
    """The named kind, or the default for a target or, given None, for a fit."""
    kinds = available(problem)
    if name is None:
        return next((kind for kind in kinds.values() if kind.is_default(problem, target)), kinds["profile"])
    if not isinstance(name, str) or name not in kinds:
        raise NotApplicableError(f"There is no kind of likelihood named {name!r}. {suggestion(name, kinds)}")
    return kinds[name]
