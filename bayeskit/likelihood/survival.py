"""The fitted chance of outlasting each of several times, on any rows."""

import numpy as np

from bayeskit.declaration.drawing import log_survival_of
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.observation import Observation
from bayeskit.declaration.resolution import Resolver, grouping
from bayeskit.declaration.strata import stratified, without_strata
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.partial import risk_sets
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.risk_sets import Efron
from bayeskit.tables import frames


def survival(
    problem: Problem, written: Observation, values: dict[str, Array], resolver: Resolver, times: Array
) -> Array:
    """A row for each time, and a column for each row of the data or one for all."""
    declaration, data = problem.declaration, resolver.data
    distribution = written.distribution.mapped(lambda argument: resolver(without_strata(argument), rows=True))
    arguments = {name: evaluate(argument, values) for name, argument in distribution.arguments.items()}
    with np.errstate(all="ignore"):
        if declaration.is_cox:
            strata = declaration.strata
            codes = (
                frames.level_codes(grouping(data, strata.by), stratified(declaration).labels)
                if strata is not None and strata.by
                else np.zeros(1, dtype=int)
            )
            return np.exp(-np.exp(_log_baseline(problem, values, codes, times) + arguments["log_hazard"]))
        if not hasattr(distribution, "log_survival"):
            raise NotApplicableError(f"{distribution.title()} has no log_survival, so it gives no survival curve.")
        return np.exp(log_survival_of(distribution, arguments)(times[:, None]))


def _log_baseline(problem: Problem, values: dict[str, Array], codes: Array, times: Array) -> Array:
    """The log of each of these strata's cumulative hazard, by Breslow's estimate with Efron's ties."""
    parts = stratified(problem.declaration)
    observed = parts.observed
    sets = risk_sets(observed.outcomes, observed.events, observed.entries, parts.codes, observed.frequencies)
    steps = Efron(
        sets, np.broadcast_to(evaluate(parts.predictor, values), observed.rows)[sets.order, None]
    ).log_hazards()
    logs = np.empty((len(times), len(codes)))
    for code in np.unique(codes):
        own = slice(*np.searchsorted(sets.slot_strata, [code, code + 1]))
        cumulative = np.logaddexp.accumulate(np.append(-np.inf, steps[own]))
        logs[:, codes == code] = cumulative[np.searchsorted(sets.slot_times[own], times, "right"), None]
    return logs
