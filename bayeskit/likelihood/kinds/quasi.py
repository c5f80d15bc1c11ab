"""Wedderburn's quasi-likelihood: that of a family's mean and variance alone, over Pearson's dispersion."""

from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.criteria import Criterion
from bayeskit.likelihood.equations.means import MeanModel, fitted
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile

# A dispersion below this share of the outcomes' own is rounding error.
NO_RESIDUALS = 1e-14


def _criterion(problem: Problem) -> Criterion:
    model = MeanModel(problem)
    term, free = model.term, fitted(problem)
    freedom = term.weights.sum() - problem.full.objective.size + (model.keeps is not None)
    means, variances, _ = model.moments(term, free)
    squares, total = (term.weights @ (each**2 / variances) for each in (term.y - means, term.y))
    if freedom <= 0 or not squares > NO_RESIDUALS**2 * total:
        raise NotApplicableError("The model fits every row exactly, so nothing shows the dispersion.")
    dispersion = float(squares / freedom)
    method = f"the quasi-likelihood, over Pearson's dispersion of {dispersion:.4g} on {freedom:,.10g} df"
    objective = model.objective(free, power=1 / dispersion)
    return Criterion(objective, method, model.keeps, dispersion=dispersion, freedom=freedom)


def joint(problem: Problem) -> Likelihood:
    return problem.shared("quasi", lambda: _criterion(problem))


def profile_of_mean(problem: Problem, likelihood: Likelihood, target: Target) -> Profile:
    if likelihood.keeps is not None and not nodes.positions(problem.lowered(target)).issubset(likelihood.keeps):
        raise NotApplicableError("It is for the mean's parameters. The dispersion's estimate is fit.dispersion.")
    return problem.profile(likelihood, problem.quantity(target))


KIND = Kind(
    "quasi",
    "Only the mean and the variance's form are assumed; the dispersion is Pearson's.",
    lambda problem, target: profile_of_mean(problem, joint(problem), target),
    joint,
    is_default=lambda problem, _: not (problem.declaration.has_distribution or problem.declaration.correlation),
)
