"""Places from which to look for a posterior's modes."""

import numpy as np

from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.model import Declaration
from bayeskit.errors import BayeskitError
from bayeskit.likelihood.enumeration import Enumeration
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array

PRIOR_STARTS = 8

type Values = dict[str, Array]


def candidate_starts(
    declaration: Declaration, fitted: list[Values], rng: np.random.Generator
) -> tuple[list[Values], bool]:
    """Parameter values inside the priors' support, the likeliest first, and whether one mode is expected.

    A model with random effects has been `fitted` already, if it can be.
    """
    draws = _prior_draws(declaration, rng, 101)
    # A median of shares or of correlations may break their structure, but a mean does not.
    median = {
        name: (np.mean if declaration.parameters[name].structure else np.median)(own, axis=0)
        for name, own in draws.items()
    }
    from_prior = [median, *({name: values[i] for name, values in draws.items()} for i in range(PRIOR_STARTS))]
    if declaration.effects:
        return [_within_priors(declaration, values, median) for values in fitted] + from_prior, len(fitted) == 1
    if declaration.is_by_stratum:
        return from_prior, True
    try:
        problem = Problem(declaration)
        problem = Enumeration.of(problem).best if problem.integers else problem
        objective = problem.full.objective
        with np.errstate(all="ignore"):
            points = (
                objective.starts()[:1] if objective.unimodal else [s.anchor.point for s in problem.full.summits[:8]]
            )
    except BayeskitError:
        # A proper prior gives a posterior even where the likelihood has no maximum to start from.
        return from_prior, False
    found = [_within_priors(declaration, problem.layout.natural(objective.free(point)), median) for point in points]
    return found + from_prior, objective.unimodal and not declaration.integers


def _prior_draws(declaration: Declaration, rng: np.random.Generator, count: int) -> Values:
    draws: Values = {}
    for parameter in sorted(
        declaration.reported, key=lambda p: bool(p.prior and parameters_in(*p.prior.arguments.values()))
    ):
        assert parameter.prior is not None
        arguments = {name: evaluate(argument, draws) for name, argument in parameter.prior.arguments.items()}
        drawn = parameter.prior.draw(rng, (count, parameter.length), *arguments.values())
        draws[parameter.name] = np.sort(drawn) if parameter.structure == "ordered" else drawn
    return draws


def _within_priors(declaration: Declaration, values: Values, otherwise: Values) -> Values:
    inside = {}
    for parameter in declaration.reported:
        assert parameter.prior is not None
        support, value = parameter.prior.prior_range(), (otherwise | values)[parameter.name]
        inside[parameter.name] = np.where(
            (support.lower < value) & (value < support.upper), value, otherwise[parameter.name]
        )
    return inside
