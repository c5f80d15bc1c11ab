"""A posterior's modes, sought from the likelihood's own and from the priors."""

import numpy as np

from bayeskit.bayes.compiled import CompiledPosterior
from bayeskit.bayes.laplace import LONGEST, Mode, find_mode, is_possible, unclimbed
from bayeskit.declaration.drawing import Values
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.priors import prior_of, rough_draws
from bayeskit.errors import BayeskitError, ConvergenceError
from bayeskit.likelihood.enumeration import Enumeration
from bayeskit.likelihood.problem import Problem

PRIOR_STARTS = 8
# A mode with less than exp(-NEGLIGIBLE_MASS) of the largest one's mass gets no chain.
NEGLIGIBLE_MASS = 5.0


def find_modes(density: CompiledPosterior, rng: np.random.Generator) -> list[Mode]:
    """Those that hold any mass, the largest first."""
    declaration, arrangement = density.declaration, density.arrangement
    with np.errstate(all="ignore"):
        candidates, expect_one = _candidates(declaration, arrangement.starts, rng)
        points = density.flatten({name: np.array([values[name] for values in candidates]) for name in candidates[0]})
        possible = [point for point in np.ascontiguousarray(points) if is_possible(density, point)]
        if not possible:
            raise ConvergenceError(
                "No values were found that both the priors and the data allow. Check that the priors cover values "
                "at which every mean and scale is in its range."
            )
        if density.effect_count and (density.size > LONGEST or not arrangement.evidence):
            # The joint mode is too dear to find or, for effects that are merely scaled, far from the posterior's mass.
            chosen = possible[: max(len(arrangement.starts), 1)]
            return [unclimbed(density, point, density.size - density.effect_count) for point in chosen]
        if expect_one:
            # A stated prior at odds with the data can hold a second mode, so the priors' centre is tried too.
            is_stated = any(prior_of(p).is_proper and not p.prior_is_default for p in declaration.reported)
            best = max(possible, key=lambda point: density(point)[0])
            possible = [best, *(point for point in possible[:2] if is_stated and point is not best)]
        return distinct([find_mode(density, point) for point in possible])


def distinct(found: list[Mode]) -> list[Mode]:
    modes: list[Mode] = []
    for mode in sorted(found, key=lambda mode: -mode.log_mass):
        is_new = all(np.linalg.norm(other.to_whitened(mode.centre)) > 2 for other in modes)
        if not modes or (is_new and mode.log_mass > modes[0].log_mass - NEGLIGIBLE_MASS):
            modes.append(mode)
    return modes


def prior_centre(declaration: Declaration, draws: Values) -> Values:
    # A median of shares or of correlations may break their structure, but a mean does not.
    return {
        name: (np.mean if declaration.parameters[name].structure else np.median)(own, axis=0)
        for name, own in draws.items()
    }


def _candidates(declaration: Declaration, fitted: list[Values], rng: np.random.Generator) -> tuple[list[Values], bool]:
    """Parameter values inside the priors' support, the likeliest first, and whether one mode is expected.

    A model with random effects has been `fitted` already, if it can be.
    """
    draws = rough_draws(declaration.reported, rng, 101)
    median = prior_centre(declaration, draws)
    from_prior = [median, *({name: values[i] for name, values in draws.items()} for i in range(PRIOR_STARTS))]
    if declaration.effects:
        return [_within_priors(declaration, values, median) for values in fitted] + from_prior, len(fitted) == 1
    if declaration.is_by_stratum:
        zeros = {each.name: np.zeros(each.length) for each in declaration.reported}
        return [_within_priors(declaration, zeros, median), *from_prior], True
    try:
        problem = Problem(declaration)
        problem = Enumeration.of(problem).best if problem.integers else problem
        objective = problem.full.objective
        points = objective.starts()[:1] if objective.unimodal else [s.anchor.point for s in problem.full.summits[:8]]
    except BayeskitError:
        # A proper prior gives a posterior even where the likelihood has no maximum to start from.
        return from_prior, False
    found = [_within_priors(declaration, problem.layout.natural(objective.free(point)), median) for point in points]
    return found + from_prior, objective.unimodal and not declaration.integers


def _within_priors(declaration: Declaration, values: Values, otherwise: Values) -> Values:
    inside = {}
    for parameter in declaration.reported:
        support, value = prior_of(parameter).prior_range(), (otherwise | values)[parameter.name]
        inside[parameter.name] = np.where(
            (support.lower < value) & (value < support.upper), value, otherwise[parameter.name]
        )
    return inside
