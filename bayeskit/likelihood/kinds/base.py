"""What a way of eliminating nuisance parameters provides."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.estimates import Estimates
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.shapes import Shape
from bayeskit.numerics.arrays import Array

NO_NUISANCE = "There is no nuisance parameter: the profile likelihood is already a true one."

type Elimination = Callable[[Problem, Target], Shape]


@dataclass(frozen=True)
class Kind:
    """One kind of likelihood. Its functions raise `NotApplicableError`, with the reason, where it has no place.

    - `eliminate` gives a target's likelihood. `compared` does too, where `compare()` is to show it unasked.
    - `joint` gives the one likelihood of all the parameters that the kind leaves, and `estimates` reads a fit off it.
    - `is_default` says whether the kind takes the place of `profile` for a target, or for a fit if given None.
    - `is_adjusted`: each target's profile is raised to a power of its own, so the joint one is not to be read alone.
    """

    name: str
    summary: str
    eliminate: Elimination
    joint: Callable[[Problem], Likelihood]
    is_default: Callable[[Problem, Target | None], bool] = lambda problem, target: False
    compared: Elimination | None = None
    estimates: Callable[[Problem, Likelihood, Array], Estimates] = lambda problem, likelihood, positions: Estimates(
        likelihood, problem.layout, positions
    )
    is_adjusted: bool = False
    allows_clusters: bool = False

    def refusing(self, refuse: Callable[..., Any]) -> "Kind":
        """What stands for this kind where it has no place. `refuse` raises the reason."""
        return Kind(self.name, self.summary, refuse, refuse)


def profile_of(joint: Callable[[Problem], Likelihood]) -> Elimination:
    """The elimination that maximises a joint likelihood over whatever it still holds."""
    return lambda problem, target: problem.profile(joint(problem), problem.quantity(target))


def no_joint(name: str) -> Callable[[Problem], Likelihood]:
    def refuse(problem: Problem) -> Likelihood:
        raise NotApplicableError(
            f"Each parameter has its own {name} likelihood. Ask for model.likelihood(target, kind='{name}')."
        )

    return refuse
