"""The partial likelihood, which holds no baseline hazard."""

from dataclasses import replace

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.kinds.base import Kind, profile_of
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.partial import PartialObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.terms import Term


def objective_of(problem: Problem, term: Term) -> PartialObjective:
    hazard, has_strata = term.arguments["log_hazard"], problem.declaration.strata is not None
    if isinstance(hazard, np.ndarray):
        hazard = Predictor(hazard, np.zeros(0, dtype=int), np.zeros((1, 0)))
    if not isinstance(hazard, Predictor) or problem.integers or (problem.block and not has_strata):
        raise NotApplicableError(
            "The log hazard must be linear in bk.real parameters, with any factor of 30 or more levels in a matrix."
        )
    strata = np.broadcast_to(0 if hazard.level is None else hazard.level, len(term.y))
    term = replace(term, arguments=term.arguments | {"log_hazard": replace(hazard, level=None)})
    return PartialObjective(term, problem.layout.size, problem.block, strata)


def joint(problem: Problem) -> Likelihood:
    if not problem.declaration.is_cox:
        raise NotApplicableError("It belongs to Cox models: use family='cox'.")
    # The order of events is not itself the outcome of an experiment, so no 1/k bound is claimed for it.
    return problem.shared(
        "partial",
        lambda: Likelihood(
            objective_of(problem, problem.terms[0]), "Cox's partial likelihood, with Efron's ties", is_density=False
        ),
    )


KIND = Kind(
    "partial",
    "The baseline hazard is removed by Cox's argument.",
    profile_of(joint),
    joint,
    lambda problem, target: problem.declaration.is_cox,
)
