"""Ways of eliminating nuisance parameters, one module each."""

from collections.abc import Callable
from typing import Any

from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError, suggestion
from bayeskit.likelihood.kinds import (
    conditional,
    empirical,
    estimated,
    gee,
    gmm,
    integrated,
    marginal,
    mixed,
    modified,
    partial,
    penalized,
    profile,
    quasi,
    robust,
)
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.problem import Problem

MODULES = [profile, conditional, marginal, partial, modified, integrated, estimated, robust, penalized]
MODULES += [empirical, quasi, gee, gmm]
KINDS: dict[str, Kind] = {module.KIND.name: module.KIND for module in MODULES}


# The kinds that need no distribution, for equations and for a quasi family.
FOR_EQUATIONS, FOR_MOMENTS = ("gmm", "empirical"), ("quasi", "gee", "robust", "empirical")


def _only(names: tuple[str, ...], require: Callable[[str], Any]) -> dict[str, Kind]:
    def refuse(*_: object) -> Any:
        require("It")

    return {name: kind if name in names else kind.refusing(refuse) for name, kind in KINDS.items()}


def available(problem: Problem) -> dict[str, Kind]:
    declaration = problem.declaration
    if not declaration.has_distribution:
        return _only(FOR_EQUATIONS if declaration.is_equations else FOR_MOMENTS, declaration.require_distribution)
    if not problem.is_declared:
        return _only(("profile",), problem.require_declared)
    return {name: mixed.with_effects(kind) for name, kind in KINDS.items()} if declaration.effects else KINDS


def for_clusters(problem: Problem, target: Target | None) -> Kind:
    """The default kind or, if the model has clusters that it takes no account of, the robust one."""
    default = choose(None, problem, target)
    return KINDS["robust"] if problem.declaration.has_clusters and not default.allows_clusters else default


def choose(name: str | None, problem: Problem, target: Target | None) -> Kind:
    """The named kind, or the default for a target or, given None, for a fit."""
    kinds = available(problem)
    if name is None:
        return next((kind for kind in kinds.values() if kind.is_default(problem, target)), kinds["profile"])
    if not isinstance(name, str) or name not in kinds:
        raise NotApplicableError(f"There is no kind of likelihood named {name!r}. {suggestion(name, kinds)}")
    return kinds[name]
