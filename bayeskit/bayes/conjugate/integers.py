"""Any prior on parameters that are all integers, by trying every value."""

import numpy as np
from scipy import stats

from bayeskit.bayes.conjugate.base import Frozen, Update
from bayeskit.bayes.discrete import exact_draws, log_posterior, marginal
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.priors import Chances
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array


def update(problem: Problem) -> Update:
    def frozen(position: Array) -> Frozen:
        return stats.rv_discrete(name="discrete", values=marginal(problem, problem.element(int(position))))()

    def predictive(terms: list[Term]) -> Frozen:
        raise NotApplicableError("There is no closed form for it. Use predict() for draws.")

    def draw(rng: np.random.Generator, count: int) -> Array:
        values = exact_draws(problem, (1, count), rng)
        return np.hstack([values[name][0] for name in problem.layout.parameters])

    def priors() -> dict[str, Distribution]:
        parameter, *others = problem.integers
        if others:
            raise NotApplicableError(
                "A joint posterior of several integers cannot be a prior. Put all rows in one model."
            )
        return {parameter.name: Chances(int(parameter.range.lower), log_posterior(problem)[0])}

    positions = np.arange(problem.layout.size)
    return Update("every value", positions, positions, 0.0, frozen, predictive, draw, priors)
