"""What a way of eliminating nuisance parameters provides."""

from collections.abc import Callable
from dataclasses import dataclass

from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.quantities import Quantity


@dataclass(frozen=True)
class Kind:
    """One kind of likelihood. Its functions raise `NotApplicableError`, with the reason, where it has no place.

    - `eliminate` gives the likelihood to profile, and the target in terms of that likelihood's parameters.
    - `joint` gives the one likelihood of all the parameters that the kind leaves, for `fit`.
    - `is_default` says whether the kind takes the place of `profile` for a target, or for a fit if given None.
    - `is_compared` kinds appear in `compare()` wherever they apply.
    - `is_density` says that the likelihood is the density of something observed.
    """

    name: str
    summary: str
    eliminate: Callable[[Problem, Quantity], tuple[Likelihood, Quantity]]
    joint: Callable[[Problem], Likelihood]
    is_default: Callable[[Problem, Quantity | None], bool] = lambda problem, quantity: False
    is_compared: bool = True
    is_density: bool = True
