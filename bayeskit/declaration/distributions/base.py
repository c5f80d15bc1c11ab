"""What every distribution declares, and what it means to observe one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from bayeskit.declaration.expressions import Column, Constant, Expression, Operand, as_expression
from bayeskit.declaration.ranges import REAL, Range
from bayeskit.declaration.symbolic import Symbolic
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.numerics.arrays import Array


class Distribution:
    """A distribution, for use as a prior or, through `observe`, as a likelihood.

    A subclass states everything that any layer needs to know about it:

    - `domains`: its arguments, in order, and the values that each may take; `support`: those of an outcome.
    - `location`: the argument that carries a linear predictor, and `concave_links`: the inverse links
      under which the likelihood of such a model has one mode.
    - `is_smooth`: whether the log density is twice differentiable in its arguments.
    """

    domains: ClassVar[dict[str, Range]]
    support: ClassVar[Range] = REAL
    location: ClassVar[str | None] = None
    concave_links: ClassVar[tuple[str, ...]] = ()
    is_smooth: ClassVar[bool] = True
    # The log density with every constant, from SymPy symbols for the outcome and each argument.
    log_density: ClassVar[Callable[..., Symbolic]]
    # Random outcomes, from a generator, their number and an array for each argument.
    draw: ClassVar[Callable[..., Array]]

    def __init__(self, *arguments: Operand) -> None:
        self.arguments = dict(zip(self.domains, map(as_expression, arguments), strict=True))
        for name, argument in self.arguments.items():
            if isinstance(argument, Constant) and argument.value.ndim == 0:
                domain = self.domains[name]
                if not domain.admits(argument.value):
                    raise ModelError(f"{name} of {self.title()} must be {domain.in_words()}, not {argument}.")

    @classmethod
    def title(cls) -> str:
        """The name that is printed, which is also that of PyMC's class."""
        return cls.__name__

    @classmethod
    def pymc_arguments(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        return arguments

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        """Rough values of the arguments, strictly inside their domains: per row for the location."""
        return {}

    @classmethod
    def rising(cls, y: Array, known: Mapping[str, Array]) -> Array | None:
        """+1 for rows that become certain at the top of the location's domain, −1 at its bottom, else 0."""
        return None

    @classmethod
    def conflict(cls, y: Array, known: Mapping[str, Array]) -> tuple[Array, str] | None:
        """The outcomes that the known arguments rule out, and what is wrong with them."""
        return None

    @classmethod
    def is_vacuous(cls, known: Mapping[str, Array]) -> Array:
        """The rows whose outcome is certain whatever the parameters."""
        return np.zeros(1, dtype=bool)

    def mean_response(self) -> Expression:
        """What `predict` and `average` report."""
        raise NotApplicableError(f"A {self.title()} outcome has no mean response to predict or average.")

    def prior_range(self) -> Range:
        return self.support

    def mapped(self, function: Callable[[Expression], Expression]) -> Self:
        changed = object.__new__(type(self))
        changed.arguments = {name: function(argument) for name, argument in self.arguments.items()}
        return changed

    def observe(self, values: Operand = None, *, weights: Operand = None) -> "Observation":
        """Attach outcomes: numbers or a column. `weights` are frequencies.

        Without values the outcome is not yet collected, and `simulate` can fill it in.
        """
        return Observation(self, _numbers_or_column(values), _numbers_or_column(weights))

    def __repr__(self) -> str:
        return f"{self.title()}({', '.join(f'{name}={value}' for name, value in self.arguments.items())})"


def _numbers_or_column(values: Operand) -> Expression | None:
    if isinstance(values, str):
        return Column(values)
    return None if values is None else as_expression(values)


def one_of(title: str, **ways: Any) -> None:
    """Check that exactly one of several ways to give an argument was used."""
    if sum(way is not None for way in ways.values()) != 1:
        raise ModelError(f"{title} needs exactly one of {' and '.join(f'{name}=' for name in ways)}.")


def plain(value: Operand) -> Any:
    """Numbers as an array and anything else as an expression, so that arithmetic on numbers gives numbers."""
    expression = as_expression(value)
    return expression.value if isinstance(expression, Constant) else expression


def spread(y: Array) -> Array:
    """A positive scale for outcomes, even when they are all alike."""
    return np.atleast_1d(np.std(y) or np.abs(y).max() or 1.0)


@dataclass(frozen=True, eq=False)
class Observation:
    """A distribution with its outcomes. `labels` are the words that stand for 0 and 1 in the data."""

    distribution: Distribution
    values: Expression | None
    weights: Expression | None = None
    labels: tuple[Any, Any] | None = None

    def expressions(self) -> list[Expression]:
        data = [part for part in (self.values, self.weights) if part is not None]
        return [*self.distribution.arguments.values(), *data]


@dataclass(frozen=True)
class Family:
    """How a formula uses a distribution.

    `build` takes the mean response, then by keyword the trials if it `needs_trials` and each of `extras`.
    An extra is a positive parameter, listed with its default prior given a generous scale for the outcome.
    `links` begins with the default; `strata_links` are those under which stratum effects can be eliminated.
    """

    name: str
    build: Callable[..., Distribution]
    links: tuple[str, ...]
    extras: Mapping[str, Callable[[float], Distribution]] = field(default_factory=dict)
    strata_links: tuple[str, ...] = ()
    needs_trials: bool = False
    takes_words: bool = False
