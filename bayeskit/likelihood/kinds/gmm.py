"""The method of moments and GMM, with curves that are adjusted to their sandwich variance."""

from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.equations.moments import solved
from bayeskit.likelihood.equations.problem import EquationProblem
from bayeskit.likelihood.kinds.robust import sandwiched
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.problem import Problem


def joint(problem: Problem) -> Likelihood:
    if not isinstance(problem, EquationProblem):
        raise NotApplicableError("It is for equations from bk.equations. For a model's own scores, use kind='robust'.")
    return problem.shared("gmm", lambda: solved(problem.squares, problem.system))


KIND = sandwiched(
    "gmm",
    "The equations are brought as near to zero as they can be, and the variance is the sandwich.",
    joint,
    is_default=lambda problem, _: problem.declaration.is_equations,
)
