"""The normal approximation to a posterior, with its check."""

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import xarray as xr

from bayeskit.api.beliefs import Belief
from bayeskit.bayes.batches import Values
from bayeskit.bayes.compiled import CompiledPosterior
from bayeskit.bayes.importance import weighted_draws
from bayeskit.bayes.laplace import LONGEST, polished
from bayeskit.bayes.marginals import HEAVY_TAIL
from bayeskit.bayes.starts import find_modes
from bayeskit.bayes.trees import independent_tree, require_room
from bayeskit.declaration.priors import log_mass_in_order, require_proper_priors
from bayeskit.declaration.symbolic import HALF_LOG_TWO_PI
from bayeskit.errors import ConvergenceError, NotApplicableError, SamplingWarning, warn

if TYPE_CHECKING:
    from bayeskit.api.model import Model

# With fewer effective draws than this share, the weights show the approximation to be poor even if their tail is light.
LEAST_EFFICIENCY = 0.5


class LaplaceApproximation(Belief):
    """A normal distribution at the posterior's mode, on each parameter's unbounded scale, from `model.laplace()`.

    Its draws are weighted by the true posterior as a check. `efficiency` is their effective share, one if the
    approximation is exact. `pareto_k` is the shape of the weights' tail: above 0.7 not even they can correct it.
    `problems` says what failed, and is empty if nothing did. `mode` is a Series by name.
    """

    _method = "laplace"

    def __init__(self, model: "Model", draws: int, correct: bool, rng: np.random.Generator) -> None:
        super().__init__(model)
        declaration, self._rng, self._is_corrected = self._declaration, rng, correct
        if declaration.integers:
            raise NotApplicableError("An integer parameter has no normal approximation. Use sample().")
        require_room(declaration, draws)
        density = CompiledPosterior(declaration)
        if density.size > LONGEST or (density.effect_count and not density.arrangement.evidence):
            raise NotApplicableError(
                f"Laplace's approximation takes up to {LONGEST} parameters and effects, with a likelihood that has a "
                f"maximum. This model has {density.size:,}. Use sample()."
            )
        first, *others = find_modes(density, rng)
        with np.errstate(all="ignore"):
            if (mode := polished(density, first)) is None:
                raise ConvergenceError("The posterior has no smooth mode to approximate it at. Use sample().")
            weighted = weighted_draws(density, mode, draws, rng)
        chosen = rng.choice(draws, draws, p=weighted.weights) if correct else slice(None)
        self._drawn, self._centred = density.natural(weighted.points[chosen][None], rng), density.arrangement.centred
        at_mode = density.natural(mode.centre[None, None], rng)
        names = [name for parameter in declaration.reported for name in parameter.element_names]
        self.mode = pd.Series(
            np.concatenate([at_mode[each.name][0, 0] for each in declaration.reported]), names, name="mode"
        )
        self._log_mass = mode.log_mass + density.size * HALF_LOG_TWO_PI
        self.pareto_k, self.efficiency = weighted.pareto_k, float(1 / np.sum(weighted.weights**2) / draws)
        is_poor = self.efficiency < LEAST_EFFICIENCY and not correct
        # Weights that hardly vary say nothing by the shape of their tail.
        is_heavy = not self.pareto_k <= HEAVY_TAIL and self.efficiency < 0.99
        failures = [
            "the posterior has more than one mode" * bool(others),
            f"its importance weights have Pareto k {self.pareto_k:.2f}" * is_heavy,
            f"only {self.efficiency:.0%} of its draws are effective" * is_poor,
        ]
        self.problems = "; ".join(filter(None, failures))
        if self.problems:
            warn(f"Laplace's approximation failed its check: {self.problems}. Use sample().", SamplingWarning)

    @property
    def _values(self) -> Values:
        return self._drawn

    @cached_property
    def log_evidence(self) -> float:
        """Laplace's approximation to the log evidence. `model.evidence()` gives one with an error."""
        require_proper_priors(self._declaration.reported, "A model's evidence")
        return float(self._log_mass - log_mass_in_order(self._declaration.reported, self._rng)[0])

    @cached_property
    def tree(self) -> xr.DataTree:
        """The draws as one chain, for ArviZ."""
        tree = independent_tree(self._declaration, self._drawn, False, self._centred)
        tree.attrs["sampling_problems"] = self.problems
        return tree

    def __repr__(self) -> str:
        title = "Laplace's approximation" + ", corrected by importance resampling" * self._is_corrected
        verdict = f"Failed: {self.problems}." if self.problems else "Passed."
        check = (
            f"Check: {self.efficiency:.0%} of the draws are effective, and Pareto k is {self.pareto_k:.2f}. {verdict}"
        )
        return "\n".join([title, *self._summary(), check])
