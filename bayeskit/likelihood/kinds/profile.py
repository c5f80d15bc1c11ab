"""The profile likelihood."""

from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.quantities import Quantity


def eliminate(problem: Problem, quantity: Quantity) -> tuple[Likelihood, Quantity]:
    problem.require_estimable(quantity, problem.full.objective)
    return problem.full, quantity


KIND = Kind("profile", "Nuisance parameters are maximised out.", eliminate, lambda problem: problem.full)
