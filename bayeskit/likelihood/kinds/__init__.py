"""Ways of eliminating nuisance parameters, one module each."""

from bayeskit.errors import NotApplicableError, suggestion
from bayeskit.likelihood.kinds import conditional, estimated, marginal, profile
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.quantities import Quantity

KINDS = {kind.name: kind for kind in (profile.KIND, conditional.KIND, marginal.KIND, estimated.KIND)}


def choose(name: str | None, problem: Problem, quantity: Quantity | None) -> Kind:
    """The named kind, or the default for a target or, given None, for a fit."""
    if name is None:
        return next((kind for kind in KINDS.values() if kind.is_default(problem, quantity)), profile.KIND)
    if not isinstance(name, str) or name not in KINDS:
        raise NotApplicableError(f"There is no kind of likelihood named {name!r}. {suggestion(name, KINDS)}")
    return KINDS[name]
