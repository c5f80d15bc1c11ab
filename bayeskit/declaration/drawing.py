"""Random outcomes for one observation: whole, truncated or from a baseline; and times of censoring."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration import symbolic
from bayeskit.declaration.components import stacked
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.ranges import Range
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.numerics.arrays import Array
from bayeskit.tables import frames

TABULATED = 16_384

type Values = dict[str, Array]


def arguments_at(observed: Observed, values: Values) -> Values:
    distribution = observed.distribution
    arguments = {name: evaluate(argument, values) for name, argument in distribution.arguments.items()}
    for name in distribution.other_guesses.keys() & arguments.keys():
        # An infinite dispersion is a limit of the family, which this is to rounding error.
        arguments[name] = np.minimum(arguments[name], 1e18)
    for name, argument in arguments.items():
        domain = distribution.domains[name]
        faulty = ~(domain.admits(argument) & np.isfinite(argument))
        if faulty.any():
            raise ModelError(
                f"These values make {name} of {observed.name!r} {argument[faulty][0]:g}, "
                f"but it must be {domain.in_words()}."
            )
    return arguments


def responses_at(observed: Observed, values: Values) -> Array | None:
    """For an outcome of several categories or components, a row of their probabilities or means for each row."""
    responses = observed.distribution.responses()
    return responses and stacked(np, [np.broadcast_to(evaluate(each, values), observed.rows) for each in responses])  # type: ignore[return-value]


def draw_outcomes(observed: Observed, values: Values, rng: np.random.Generator) -> Array:
    distribution, arguments = observed.distribution, arguments_at(observed, values)
    if observed.truncation is not None:
        after, until = (
            evaluate(end, values) if isinstance(end, Expression) else end
            for end in (observed.truncation.after, observed.truncation.until)
        )
        return draw_between(distribution, arguments, after, until, rng.random(observed.rows))
    if distribution.states_only_moments:
        raise NotApplicableError(f"{distribution.title()} states only moments, so no outcomes can be drawn from it.")
    if not (hasattr(distribution, "draw") or hasattr(distribution, "draw_from")):
        raise NotApplicableError(f"{distribution.title()} has no draw(rng, size, ...) method. Give it one.")
    try:
        responses = responses_at(observed, values)
        if responses is not None:
            return distribution.draw_from(rng, responses, arguments)  # type: ignore[attr-defined]
        outcomes = distribution.draw(rng, observed.rows, *arguments.values())
    except ValueError as error:
        raise ModelError(f"These values are too extreme to simulate {observed.name!r}: {error}.") from None
    support = distribution.support
    if support.closed:
        return outcomes
    # A draw can round onto an end that the support leaves out.
    return np.clip(outcomes, support.lower + np.finfo(float).tiny, np.nextafter(support.upper, 0))


def log_survival_of(distribution: Distribution, arguments: Values) -> Callable[[Array], Array]:
    function, support = symbolic.numeric(distribution.log_survival, 1 + len(arguments)), distribution.support

    def log_survival(y: Array) -> Array:
        logs = function(np.floor(y) if support.whole else y, *arguments.values())
        return np.select([y < support.lower, y >= support.upper], [0.0, -np.inf], logs)

    return log_survival


def _inverse(log_survival: Callable[[Array], Array], support: Range, wanted: Array) -> Array:
    """The least outcome whose log survival is at most `wanted`, by bisection."""
    outcome = np.sinh if support.is_real else replace(support, whole=False).constrain
    low, high = np.full(len(wanted), -700.0), np.full(len(wanted), 700.0)
    for _ in range(64):
        middle = (low + high) / 2
        is_past = ~(log_survival(outcome(middle)) > wanted)
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    return np.floor(outcome(high)) if support.whole else outcome(high)


def draw_between(distribution: Distribution, arguments: Values, after: Array, until: Array, shares: Array) -> Array:
    with np.errstate(all="ignore"):
        log_survival = log_survival_of(distribution, arguments)
        first = log_survival(after)
        wanted = first + np.log1p(shares * np.expm1(log_survival(until) - first))
        return _inverse(log_survival, distribution.support, wanted)


def _tabulated_inverse(log_survival: Callable[[Array], Array], support: Range, wanted: Array) -> Array:
    """The same for many outcomes of one continuous law, by interpolation to about seven digits."""
    first, last = support.unconstrain(_inverse(log_survival, support, np.array([wanted.max(), wanted.min()])))
    grid = np.linspace(first, last, TABULATED)
    return support.constrain(np.interp(np.log(-wanted), np.log(-log_survival(support.constrain(grid))), grid))


def _stated(distribution: Any, role: str, needs: str = "log_survival") -> Values:
    if not (
        isinstance(distribution, Distribution)
        and hasattr(distribution, needs)
        and not parameters_in(*distribution.arguments.values())
    ):
        raise ModelError(f"{role} a distribution with plain numbers such as bk.Weibull(1.5, 10).")
    return {name: evaluate(argument, {}) for name, argument in distribution.arguments.items()}


def draw_from_baseline(observed: Observed, values: Values, baseline: Any, rng: np.random.Generator) -> Array:
    """Times whose survival is the baseline's to the power of each row's hazard ratio, in every stratum."""
    arguments = _stated(baseline, "A Cox model states no baseline, so simulating it needs baseline=:")
    with np.errstate(all="ignore"):
        log_survival = log_survival_of(baseline, arguments)
        hazards = rng.exponential(size=observed.rows) / np.exp(arguments_at(observed, values)["log_hazard"])
        wanted = log_survival(observed.entries) - hazards
        is_one_law = all(len(each) == 1 for each in arguments.values()) and not baseline.support.whole
        is_tabulated = is_one_law and len(wanted) > TABULATED and np.isfinite(np.log(-wanted)).all()
        return (_tabulated_inverse if is_tabulated else _inverse)(log_survival, baseline.support, wanted)


def draw_censoring(observed: Observed, censoring: Any, data: pd.DataFrame | None, rng: np.random.Generator) -> Array:
    """The time at which each row's follow-up ends."""
    if censoring is None:
        raise ModelError(
            f"{observed.name!r} is censored, and the model does not say how. To simulate it, give censoring=: a time, "
            "a column of times, or a distribution of them. For none, give np.inf."
        )
    if isinstance(censoring, Distribution) and np.isinf(observed.entries).all():
        return censoring.draw(rng, observed.rows, *_stated(censoring, "censoring= takes", "draw").values())
    if isinstance(censoring, Distribution):
        arguments = _stated(censoring, "With delayed entry, censoring= takes")
        return draw_between(censoring, arguments, observed.entries, np.full(1, np.inf), rng.random(observed.rows))
    return censoring_times(observed, censoring, data)


def censoring_times(observed: Observed, censoring: Any, data: pd.DataFrame | None) -> Array:
    times = frames.column(data, censoring) if isinstance(censoring, str) else pd.Series(censoring, name="censoring")
    if len(times) not in (1, observed.rows) or times.isna().any():
        raise ModelError(f"censoring= must be one time, or one for each of the {observed.rows:,} rows.")
    return np.broadcast_to(frames.bounds(times), observed.rows)
