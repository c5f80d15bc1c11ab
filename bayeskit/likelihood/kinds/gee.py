"""Generalised estimating equations, with curves that are adjusted to their sandwich variance."""

from bayeskit.likelihood.equations.generalised import Generalised
from bayeskit.likelihood.kinds.quasi import profile_of_mean
from bayeskit.likelihood.kinds.robust import sandwiched
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.problem import Problem


def joint(problem: Problem) -> Likelihood:
    return problem.shared("gee", lambda: Generalised(problem).criterion())


KIND = sandwiched(
    "gee",
    "Only the mean is assumed; rows are weighted by a working correlation, and the variance is the sandwich.",
    joint,
    profile_of_mean,
    is_default=lambda problem, _: problem.declaration.correlation is not None,
)
