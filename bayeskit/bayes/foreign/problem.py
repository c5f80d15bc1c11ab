"""A PyMC model, prepared for the likelihood path."""

import warnings
from contextlib import suppress
from functools import cached_property

import numpy as np
import pymc as pm

from bayeskit.bayes.foreign.density import log_likelihood
from bayeskit.bayes.foreign.objective import CompiledObjective
from bayeskit.bayes.foreign.reading import Reading
from bayeskit.errors import BayeskitError, listing
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import parameter_quantity
from bayeskit.likelihood.terms import Term, lower_terms
from bayeskit.numerics.arrays import Array

CANDIDATES = 20
# An end that a prior set is flagged if the 1/FLAGGED interval reaches it.
FLAGGED = 100.0


class ForeignProblem(Problem):
    """Its `rowwise` terms are only the walls of any simplex or ordered vector."""

    is_declared = False

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        super().__init__(reading.declaration)

    def _lowered_terms(self) -> tuple[list[Term], range]:
        return lower_terms(self.declaration, self.layout, block=range(0))

    @property
    def is_by_laplace(self) -> bool:
        return bool(self._reading.latents)

    @cached_property
    def count(self) -> float:
        """The observed values. Those that a Potential holds cannot be counted."""
        reading = self._reading
        cores = [each.owner.op.ndim_supp or 0 for each in reading.model.observed_RVs]
        counts = [np.prod(y.shape[: y.ndim - core] or y.shape) for y, core in zip(reading.observed, cores, strict=True)]
        return float(sum(counts)) if len(reading.parts) == len(counts) else np.nan

    @cached_property
    def full(self) -> Likelihood:
        reading, method = self._reading, "the observed log density of the PyMC model"
        if reading.latents:
            method += (
                f", with {listing(each.name for each in reading.latents)} integrated out by Laplace's approximation"
            )
        with np.errstate(all="ignore"):
            candidates = self._candidates()
            densities = log_likelihood(reading, self.layout, self._probes(candidates))
            rows = int(np.nan_to_num(self.count))
            objective = CompiledObjective(*densities, self.layout, self.rowwise, candidates, rows)
        return Likelihood(objective, method, is_density=not reading.latents)

    def _free(self, values: dict[str, Array]) -> Array:
        """The layout's vectors, from rows of each variable's values. One that is out of range is put mid-range."""
        joined = np.hstack([values[name].reshape(len(values[name]), -1) for name in self._reading.members])
        free = self.layout.free({name: joined[:, self.layout.block(name)] for name in self.layout.parameters})
        return np.where(np.isfinite(free), free, 0.0)

    @cached_property
    def _is_plain(self) -> Array:
        return np.array([not self.layout.parameter_at(j).structure for j in range(self.layout.size)])

    def _probes(self, candidates: Array) -> Array:
        """Points near and far, to show which of the density's walls can be reached."""
        moves = np.random.default_rng(0).normal(size=candidates[::4].shape) * self._is_plain
        return np.vstack([candidates[::2], candidates[::4] + 5 * moves * (1 + np.abs(candidates[::4]))])

    def _candidates(self) -> Array:
        """PyMC's own start, then draws from the priors, and points at the data's own scale. They only begin climbs."""
        reading, rng = self._reading, np.random.default_rng(0)
        first = self._free({name: value[None] for name, value in reading.start.items()})
        found = [first]
        with suppress(Exception), warnings.catch_warnings():  # An improper or custom prior has no draws.
            warnings.simplefilter("ignore")
            variables = [reading.model[name] for name in reading.members]
            draws = pm.draw(variables, CANDIDATES, random_seed=0, mode="FAST_COMPILE")
            found.append(self._free(dict(zip(reading.members, draws, strict=True))))
        is_plain = self._is_plain
        found.append(first + is_plain * rng.normal(size=(CANDIDATES, self.layout.size)))
        if reading.observed:
            outcomes = np.concatenate([y.ravel() for y in reading.observed])
            beyond = [outcomes.min() - np.ptp(outcomes) / 2, outcomes.max() + np.ptp(outcomes) / 2]
            outcomes = np.append(rng.choice(outcomes, 6), beyond * 2)
            values = {name: rng.choice(outcomes, (CANDIDATES, start.size)) for name, start in reading.start.items()}
            is_taken = is_plain & (rng.random((CANDIDATES, self.layout.size)) < max(0.3, 1 / self.layout.size))
            found.append(np.where(is_taken, self._free(values), first))
        return np.vstack(found)

    def separation_note(self, likelihood: Likelihood) -> str:
        return self.shared("prior ends", lambda: self._prior_ends(likelihood))

    def _prior_ends(self, likelihood: Likelihood) -> str:
        """An end that the data leave possible may cut off any target's curve, not only its own parameter's."""
        summit, reached = likelihood.summits[0], []
        errors = np.linalg.norm(likelihood.objective.free(summit.frame.solver.root.T), axis=0)
        for position in range(self.layout.size):
            ends = self._reading.prior_ends.get(name := self.layout.name_at(position), ())
            # An end is at infinity on the unbounded scale, and a small error there rules it out.
            if ends and not (summit.settled and len(likelihood.summits) == 1 and errors[position] < 0.2):
                with suppress(BayeskitError):
                    interval = Profile(likelihood, parameter_quantity(self.layout, position)).interval(np.log(FLAGGED))
                    reached += [f"{name} at {end:g}" for end in ends if end in interval]
        words = " and ".join(reached[:6]) + f" and {len(reached) - 6} more" * (len(reached) > 6)
        return f"A prior, not the data, ends the range of {words}. If values beyond make sense, give ranges=." * bool(
            reached
        )
