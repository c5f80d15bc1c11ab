"""A model's evidence, the density of its outcomes averaged over its priors: exact, or by bridge sampling."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayeskit.bayes.conjugate import solve
from bayeskit.bayes.discrete import is_discrete
from bayeskit.declaration.distributions.base import plain
from bayeskit.declaration.expressions import Constant
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.priors import (
    integer_chances,
    log_mass_in_order,
    log_prior,
    prior_of,
    read_by_prior,
    require_proper_priors,
)
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.terms import lower_terms
from bayeskit.numerics.arrays import Array
from bayeskit.results.evidence import Evidence

type Held = Mapping[str, Array]
"""For some parameters, a value for each element that a null hypothesis fixes, and NaN for the others."""


def evidence(declaration: Declaration, held: Held, sampling: dict[str, Any], rng: np.random.Generator) -> Evidence:
    """The parameters that are not held keep their priors, given any held values that those read."""
    require_proper_priors(declaration.reported, "A model's evidence, and so a Bayes factor,")
    is_known = len(held) == len(declaration.reported) and not any(np.isnan(each).any() for each in held.values())
    if is_known and not (declaration.effects or declaration.is_by_stratum):
        return Evidence(_log_likelihood(declaration, held), 0.0, "exact")
    with suppress(NotApplicableError):
        return Evidence(_exact(declaration, held), 0.0, "exact")
    if any(declaration.parameters[name].range.whole for name in held):
        raise NotApplicableError("Beside continuous parameters, read an integer's probabilities from sample().")
    return _bridged(declaration, held, sampling, rng)


def _log_likelihood(declaration: Declaration, held: Held) -> float:
    with np.errstate(all="ignore"):
        terms = (term.informative() for term in lower_terms(declaration, Layout([]), fixed=held)[0])
        total = sum(RowSum(term.walled_density(), term.weights).per_row(np.zeros(0)) @ term.weights for term in terms)
    return float(np.nan_to_num(total, nan=-np.inf, neginf=-np.inf))


def _exact(declaration: Declaration, held: Held) -> float:
    if not is_discrete(declaration) and not any(np.isnan(values).any() for values in held.values()):
        return solve(declaration, held).log_evidence
    solution = solve(declaration)
    if not held:
        return solution.log_evidence
    # For one element with an independent prior, the ratio of its posterior to its prior (Dickey and Savage).
    (name, values), *others = held.items()
    parameter, (index, *more) = declaration.parameters[name], np.flatnonzero(~np.isnan(values))
    if others or more or read_by_prior(parameter):
        raise NotApplicableError("It has no closed form.")
    position, null = solution.layout.positions[name][index], values[index]
    exact = solution.update_of(position).marginal(np.array(position))
    with np.errstate(all="ignore"):
        if parameter.range.whole:
            possible, chances = integer_chances(parameter)
            ratio = exact.logpmf(null) - np.log(chances[possible == null][0])
        else:
            own = prior_of(parameter).mapped(
                lambda each: Constant(np.broadcast_to(plain(each), parameter.length)[index])
            )
            ratio = exact.logpdf(null) - log_prior(replace(parameter, prior=own), {name: np.array([null])})
    if np.isnan(ratio):
        raise NotApplicableError("The prior is zero or infinite at the null value.")
    return solution.log_evidence + float(ratio)


def _bridged(declaration: Declaration, held: Held, sampling: dict[str, Any], rng: np.random.Generator) -> Evidence:
    from bayeskit.bayes.compiled import CompiledPosterior
    from bayeskit.bayes.diagnostics import check_points
    from bayeskit.bayes.importance import bridge
    from bayeskit.bayes.nuts import Settings, run_nuts
    from bayeskit.bayes.starts import find_modes
    from bayeskit.bayes.trees import require_room

    settings = Settings(**sampling)
    require_room(declaration, (settings.draws + settings.tune) * settings.chains)
    density = CompiledPosterior(declaration, held)
    if not density.size:
        return Evidence(density(np.zeros(0))[0], 0.0, "exact")
    modes = find_modes(density, rng)
    points, statistics = run_nuts(density, modes, settings, density.is_native, rng)
    problems = check_points(density.by_name(points), statistics)
    with np.errstate(all="ignore"):
        log, error = bridge(density, points, modes[0], rng)
    ordered, its_error = log_mass_in_order(declaration.reported, rng)
    return Evidence(log - ordered, float(np.hypot(error, its_error)), "bridge sampling", problems)
