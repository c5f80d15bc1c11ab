"""The exact posterior of a model whose parameters are all integers."""

import numpy as np
from scipy.special import logsumexp

from bayeskit.declaration.model import Declaration
from bayeskit.declaration.priors import log_prior
from bayeskit.declaration.targets import Target
from bayeskit.errors import ModelError, listing
from bayeskit.likelihood.enumeration import Enumeration
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array


def is_discrete(declaration: Declaration) -> bool:
    if declaration.effects:
        return False
    return 0 < len(declaration.integers) == len(declaration.parameters)


def log_posterior(problem: Problem) -> tuple[Array, float]:
    """At each combination of the integers; and the log evidence. Each prior is cut off at its parameter's bounds."""
    enumeration = Enumeration.of(problem)
    priors = np.sum([log_prior(each, enumeration.values) for each in problem.integers], axis=0)
    joint = enumeration.logliks + priors
    if not np.isfinite(joint).any():
        raise ModelError(
            f"The priors of {listing(enumeration.values)} rule out every value that the data allow. Widen them."
        )
    return joint - logsumexp(joint), float(logsumexp(joint) - logsumexp(priors))


def marginal(problem: Problem, target: Target) -> tuple[Array, Array]:
    """A target's possible values, and their posterior probabilities."""
    values, logs = Enumeration.of(problem).grouped(target, log_posterior(problem)[0], np.logaddexp)
    return values, np.exp(logs - logsumexp(logs))


def exact_draws(problem: Problem, shape: tuple[int, int], rng: np.random.Generator) -> dict[str, Array]:
    chances = np.exp(log_posterior(problem)[0])
    chosen = rng.choice(len(chances), shape, p=chances / chances.sum())
    return {name: column[chosen].astype(np.int64) for name, column in Enumeration.of(problem).values.items()}
