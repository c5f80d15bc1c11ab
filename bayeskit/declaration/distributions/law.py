"""What the likelihood path needs to know of a log density, and the pieces that an observation is made of."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.ranges import NONNEGATIVE, REAL, Range
from bayeskit.declaration.symbolic import Barred, Symbolic
from bayeskit.numerics.arrays import Array


class Law:
    """One row's contribution to a log-likelihood: a distribution's density, or a part of one.

    - `domains`: its arguments, in order, and the values that each may take; `support`: those of an outcome.
    - `location`: the argument that carries a linear predictor, and `concave_links`: the inverse links
      under which the likelihood of such a model has one mode.
    - `other_guesses`: values of a further argument that between them lead to every mode that it can add.
    - `has_heavy_tails`: a mode may fit any subset of the rows closely and ignore the rest.
    - `is_density`: it is the density of a continuous outcome, and so can rise without bound.
    - `precision`: an argument whose terms cancel, so that rounding stops the density rising before the fit is exact.
    - `has_linear_score`: the location is the mean (of one trial), and its score is a multiple of the residual.
    - `dispersion`: an argument that only scales that score, and so has no part in the location's estimate.
    - `rounded`: for a law with a kink, one with a further argument, the `width` over which that is smoothed.
    """

    domains: dict[str, Range]
    support: ClassVar[Range] = REAL
    location: ClassVar[str | None] = None
    concave_links: ClassVar[tuple[str, ...]] = ()
    other_guesses: ClassVar[dict[str, tuple[float, ...]]] = {}
    has_heavy_tails: ClassVar[bool] = False
    is_density: ClassVar[bool] = False
    precision: ClassVar[str | None] = None
    has_linear_score: ClassVar[bool] = False
    dispersion: ClassVar[str | None] = None
    rounded: ClassVar["type[Law] | None"] = None

    # The log density with every constant, from SymPy symbols for the outcome and each argument.
    log_density: ClassVar[Callable[..., Symbolic]]

    @classmethod
    def title(cls) -> str:
        """The name that is printed. For a distribution, it is also that of PyMC's class."""
        return cls.__name__

    @classmethod
    def is_concave_in(cls, argument: str, link: str) -> bool:
        return argument == cls.location and link in cls.concave_links

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        """Rough values of the arguments, strictly inside their domains: per row for the location."""
        return {}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array | None:
        """+1 for rows that become certain at the top of the location's domain, −1 at its bottom, else 0."""
        return None

    @classmethod
    def is_vacuous(cls, known: Mapping[str, Array]) -> Array:
        """The rows whose outcome is certain whatever the parameters."""
        return np.zeros(1, dtype=bool)


class Constraint(Law):
    """No more than the demand that `slack` is not negative: the edge of a support, or an order."""

    domains = {"slack": NONNEGATIVE}
    location = "slack"
    concave_links = ("identity",)

    @staticmethod
    def log_density(y: Symbolic, slack: Symbolic) -> Symbolic:
        return Barred(slack)


@dataclass(frozen=True, eq=False)
class Piece:
    """A law that applies to the marked `rows` of an observation, or to all. `y` has a value for every row."""

    law: type[Law]
    y: Array
    arguments: Mapping[str, Expression | Array]
    rows: Array | None = None
