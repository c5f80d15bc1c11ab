"""The confidence methods that come from tails, by name."""

from collections.abc import Callable

from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.frequentist.exact import exact
from bayeskit.frequentist.roots import LikelihoodRatio, ModifiedRoot, Score
from bayeskit.frequentist.tails import Counted, Tails
from bayeskit.frequentist.wald import Wald
from bayeskit.likelihood import kinds
from bayeskit.likelihood.kinds.conditional import CHEAP_EDGES
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.shapes import Shape

METHODS = ("wald", "exact", "mid_p", "likelihood_ratio", "score", "r_star")
FROM_CURVES: dict[str, Callable[[Problem, Shape], Tails]] = {
    "wald": Wald,
    "likelihood_ratio": LikelihoodRatio,
    "score": Score,
}


def basis_kind(problem: Problem, target: Target | None, kind: str | None) -> str:
    """The likelihood that a large-sample method works from: the default one, made robust if there are clusters."""
    name = (kinds.for_clusters(problem, target) if kind is None else kinds.choose(kind, problem, target)).name
    if name in ("estimated", "integrated"):
        raise NotApplicableError(f"The {name} likelihood has no known large-sample law, so it gives no test.")
    return name


def tails_of(
    problem: Problem, target: Target, method: str, kind: str | None = None, shape: Shape | None = None
) -> Tails:
    """`shape` is the likelihood of that `kind`, if it is at hand."""
    if method in FROM_CURVES:
        kind = basis_kind(problem, target, kind)
        tails = FROM_CURVES[method](problem, shape or kinds.choose(kind, problem, target).eliminate(problem, target))
        tails.source = f"From the {kind} likelihood." * (kind != "profile")
        tails.note = tails.note or tails.source
        return tails
    if method == "r_star":
        if problem.declaration.has_clusters:
            raise NotApplicableError("It takes no account of the clusters. Use a bootstrap.")
        return ModifiedRoot(problem, kinds.choose("profile", problem, target).eliminate(problem, target))
    found = exact(problem, target)
    if method == "mid_p" and not isinstance(found, Counted):
        raise NotApplicableError("The statistic is continuous, so its exact tails have no steps to halve. Use 'exact'.")
    return found.mid_p() if method == "mid_p" and isinstance(found, Counted) else found


def usual_tails(problem: Problem, target: Target) -> Tails:
    """The exact ones if they are cheap, and otherwise the likelihood ratio's."""
    try:
        return exact(problem, target, CHEAP_EDGES)
    except NotApplicableError:
        return tails_of(problem, target, "likelihood_ratio")
