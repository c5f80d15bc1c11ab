"""Ways of eliminating nuisance parameters, one module each."""

from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError, suggestion
from bayeskit.likelihood.kinds import (
    conditional,
    estimated,
    integrated,
    marginal,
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


def choose(name: str | None, problem: Problem, target: Target | None) -> Kind:
    """The named kind, or the default for a target or, given None, for a fit."""
    if name is None:
        return next((kind for kind in KINDS.values() if kind.is_default(problem, target)), profile.KIND)
    if not isinstance(name, str) or name not in KINDS:
        raise NotApplicableError(f"There is no kind of likelihood named {name!r}. {suggestion(name, KINDS)}")
    return KINDS[name]
