"""Finding the exact confidence method for a target, where it has one."""

from collections.abc import Callable

import numpy as np

from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.frequentist.conditional import conditional_tails
from bayeskit.frequentist.pivots import normal_pivot, without_unrelated
from bayeskit.frequentist.sums import of_own_rows
from bayeskit.frequentist.tails import OnHeights
from bayeskit.likelihood.exact import MOST_EDGES
from bayeskit.likelihood.kinds import conditional
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile


def unconditional(problem: Problem, target: Target) -> OnHeights | None:
    """From a pivot, or from a sum whose law holds no other parameter."""
    declaration = problem.declaration
    if not problem.is_declared or declaration.effects or declaration.is_cox or problem.declaration.has_clusters:
        return None
    with np.errstate(all="ignore"):
        own = without_unrelated(problem, target)
        return (None if own.integers else normal_pivot(own, target)) or of_own_rows(own, target)


def exact(
    problem: Problem, target: Target, budget: int = MOST_EDGES, given: Callable[[], Profile] | None = None
) -> OnHeights:
    """`given` supplies the target's conditional likelihood, if that is at hand or is known not to be."""
    problem.require_declared("It")
    if found := unconditional(problem, target):
        return found
    if problem.declaration.effects or problem.declaration.has_clusters or not conditional.canonical_link(problem):
        raise NotApplicableError(
            "It needs a normal linear model; a binomial, Poisson, negative binomial, hypergeometric or exponential "
            "sample; or a logistic or log-linear contrast. All must be of independent, uncensored rows. "
            "Use 'r_star' or 'likelihood_ratio'."
        )
    try:
        with np.errstate(all="ignore"):
            profile = given() if given else conditional.eliminate(problem, target, budget)
            return conditional_tails(problem, profile, budget)
    except NotApplicableError as reason:
        raise NotApplicableError(str(reason).replace("kind='modified'", "'r_star'")) from None
