"""Which sort of problem a declaration is."""

from bayeskit.declaration.model import Declaration
from bayeskit.likelihood.equations.problem import EquationProblem
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.problem import Problem


def problem_of(declaration: Declaration) -> Problem:
    if declaration.is_equations:
        return EquationProblem(declaration)
    return MixedProblem(declaration) if declaration.effects else Problem(declaration)
