"""The integrated likelihood: the likelihood averaged over the priors of the nuisance parameters."""

from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from bayeskit.declaration.distributions.priors import CorrelatedNormal
from bayeskit.declaration.evaluation import parameters_in
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.priors import log_prior, read_by_prior, require_proper_priors
from bayeskit.declaration.targets import Target
from bayeskit.errors import BayeskitError, NotApplicableError, listing
from bayeskit.likelihood.enumeration import Enumeration, is_possible
from bayeskit.likelihood.integration import Integral
from bayeskit.likelihood.kinds.base import NO_NUISANCE, Kind, no_joint
from bayeskit.likelihood.lines import Line
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.shapes import Listed, Shape
from bayeskit.numerics.arrays import Array

MOST_SUMMED = 200
METHOD = "the full likelihood averaged over the other parameters' priors"


def _require_priors(others: list[Parameter]) -> None:
    if not others:
        raise NotApplicableError(NO_NUISANCE)
    unstated = [parameter.name for parameter in others if parameter.prior is None or parameter.prior_is_default]
    if unstated:
        raise NotApplicableError(
            f"It depends on the priors of {listing(unstated)}, so you must state them: use prior= or with_priors()."
        )
    require_proper_priors(others, "It")
    joint = [p.name for p in others if read_by_prior(p) or isinstance(p.prior, CorrelatedNormal)]
    if joint:
        raise NotApplicableError(f"It needs independent priors, and that of {listing(joint)} is not. Use sample().")
    structured = [parameter.name for parameter in others if parameter.structure]
    if structured:
        raise NotApplicableError(f"It cannot average over {listing(structured)}, whose elements are tied together.")


def _weighted_slices(problem: Problem, summed: list[Parameter]) -> tuple[Enumeration, Array]:
    enumeration = Enumeration.of(problem)
    weights = sum((log_prior(p, enumeration.values) for p in summed), np.zeros(enumeration.count))
    return enumeration, weights


class Integrated(Line):
    """For a function of one continuous parameter."""

    def __init__(self, problem: Problem, target: Target) -> None:
        slices, self._weights = [problem], np.zeros(1)
        if problem.integers:
            enumeration, weights = _weighted_slices(problem, problem.integers)
            if enumeration.count > MOST_SUMMED:
                raise NotApplicableError(
                    f"It can sum over {MOST_SUMMED} values of the integers, not {enumeration.count:,}."
                )
            indices = np.flatnonzero(np.isfinite(enumeration.logliks + weights))
            indices = indices[np.argsort(-enumeration.logliks[indices])]
            slices, self._weights = [enumeration.slice(index) for index in indices.tolist()], weights[indices]
        quantity, layout = slices[0].quantity(target), slices[0].layout
        position = quantity.position(layout.size)
        if (
            quantity.contrast is None
            or position is None
            or any(p.range.whole for p in parameters_in(target.expression))
        ):
            raise NotApplicableError(
                "The target is not a function of one parameter, so the priors do not say what to average over. "
                "Declare the model with the target as a parameter."
            )
        held = layout.parameter_at(position)
        _require_priors([p for p in problem.layout.parameters.values() if p is not held or p.length > 1])
        self._offset = float(quantity.contrast.offset[0])
        self._rate = float(quantity.contrast.coefficients(layout.size)[position])
        self._integrals = [Integral(each, position) for each in slices]
        try:
            seeds, spread = _seeds(slices[0].profile(slices[0].full, quantity))
        except BayeskitError:
            # Proper priors may give a curve where the profile has none.
            seeds, spread = [self._offset], abs(self._rate)
        # A prior at odds with the data moves the peak, and the scan then climbs to it.
        super().__init__(target.name, quantity.scale, seeds, spread)

    def function(self, heights: Array, variant: int = 0) -> Array:
        entries = ((heights - self._offset) / self._rate).tolist()
        logs = np.array([[integral.log(entry, variant) for integral in self._integrals] for entry in entries])
        return logsumexp(logs + self._weights, axis=1)

    @cached_property
    def _error(self) -> float:
        marks = np.append(np.ravel(self.interval(np.log(8)).pieces), self.estimate)
        with np.errstate(all="ignore"):
            heights = self.scale.unconstrain(marks)
            heights = np.append(heights[np.isfinite(heights)], self._seeds[len(self._seeds) // 2])
            return _relative_error(np.array([self.function(heights, variant) for variant in range(3)]))

    @property
    def method(self) -> str:
        return _method(self._integrals[0], self._error)


def _seeds(profile: Profile) -> tuple[list[float], float]:
    """Unless the likelihood has one mode, the curve may have several anywhere that its profile is not negligible."""
    height, spread = profile.anchor
    if profile.whole.objective.unimodal or profile.whole.objective.edges:
        return [height], spread
    ends = profile.quantity.scale.unconstrain(np.array(profile.interval(np.log(1000)).pieces))
    ends = np.where(np.isinf(ends), ends[:, ::-1] + 10 * spread * np.sign(ends), ends)
    return [
        height,
        *(seed for piece in ends if np.isfinite(piece).all() for seed in np.linspace(piece[0], piece[1], 21).tolist()),
    ], spread


def _relative_error(logs: Array) -> float:
    """The most that another rule changes any log ratio among these values."""
    logs = logs[:, np.isfinite(logs).all(axis=0)]
    return max(float(np.ptp(logs[1:] - logs[0], axis=1).max()), 1e-14)


def _method(integral: Integral, error: float) -> str:
    if not integral.size:
        return f"{METHOD}, by an exact sum"
    return f"{METHOD}, by {integral.rule_name}; the numerical error of a log ratio is about {error:.0e}"


def _listed(problem: Problem, target: Target) -> Listed:
    own = {parameter.name for parameter in parameters_in(target.expression)}
    others = [parameter for parameter in problem.layout.parameters.values() if parameter.name not in own]
    _require_priors(others)
    enumeration, logs = _weighted_slices(problem, [parameter for parameter in others if parameter.range.whole])
    if len(own) > 1 or len(enumeration.grouped(target, logs, np.maximum)[0]) < len(
        np.unique(enumeration.values[min(own)])
    ):
        raise NotApplicableError("The target is not a one-to-one function of one parameter.")
    if not enumeration.has_others:
        return Listed(
            target.name,
            *enumeration.grouped(target, logs + enumeration.logliks, np.logaddexp),
            f"{METHOD}, by an exact sum",
            False,
        )

    def integral(index: int, variant: int = 0) -> float:
        fixed = enumeration.slice(index)
        return Integral(fixed, None).log(0.0, variant) if is_possible(fixed) else -np.inf

    with np.errstate(all="ignore"):
        logs += [integral(index) for index in range(enumeration.count)]
        likely = np.flatnonzero(logs > logs.max() - np.log(8))
        checked = [likely[0], int(logs.argmax()), likely[-1]]
        error = _relative_error(np.array([[integral(index, variant) for index in checked] for variant in range(3)]))
    method = _method(Integral(enumeration.slice(checked[1]), None), error)
    return Listed(target.name, *enumeration.grouped(target, logs, np.logaddexp), method, False)


def eliminate(problem: Problem, target: Target) -> Shape:
    if problem.declaration.is_by_stratum:
        raise NotApplicableError("The baselines are eliminated, so they have no priors to average over.")
    if problem.integers and Enumeration.of(problem).is_listed(target):
        return _listed(problem, target)
    return Integrated(problem, target)


KIND = Kind("integrated", "Nuisance parameters are averaged over their priors.", eliminate, no_joint("integrated"))
