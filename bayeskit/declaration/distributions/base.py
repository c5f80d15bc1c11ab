"""What every distribution declares, and what it means to observe one."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, Self, cast

import numpy as np

from bayeskit.declaration.distributions.law import Constraint, Law, Piece
from bayeskit.declaration.expressions import Constant, Expression, Operand, as_expression
from bayeskit.declaration.observation import Observation, observation
from bayeskit.declaration.ranges import NONNEGATIVE, Range, named_range
from bayeskit.declaration.symbolic import Log1mexp, Symbolic, numeric
from bayeskit.errors import ModelError, NotApplicableError, listing
from bayeskit.numerics.arrays import Array


class Distribution(Law):
    """A distribution, for use as a prior or, through `observe`, as a likelihood.

    To add your own, subclass it with `domains`, `support`, `log_density` and, to simulate, `draw`. Each range is
    `"real"`, `"positive"`, `"nonnegative"`, `"probability"`, `"count"` or a pair of numbers. Optional too:

    - `log_survival` or `log_cdf`, for censoring and truncation; `mean`, for prediction.
    - `variance`, for the predictive likelihood of a population's total.
    - `information_matrix`, the Fisher information of one outcome as a list of rows, for Jeffreys's prior.
    - `location`, the argument that a formula's predictor sets.
    - `edges`, the names of the arguments (or None) that bound an outcome from below and from above.
    """

    edges: ClassVar[tuple[str | None, str | None]] = (None, None)
    # Whether outcomes grow (1) or shrink (−1) with the location.
    direction: ClassVar[int] = 1
    # The structure of the parameter that this is a prior for, if it is for no other.
    structure: ClassVar[str | None] = None
    # As a prior: whether it integrates to one, and whether `log_prior` takes the place of a `log_density`.
    is_proper: ClassVar[bool] = True
    is_joint: ClassVar[bool] = False
    # Such a one gives no likelihood, posterior or random outcomes.
    states_only_moments: ClassVar[bool] = False
    # The argument that counts the trials, if `mean` is that of one of them.
    trials: ClassVar[str | None] = None
    # The number of components in each row's outcome, or zero for one plain number.
    width: int = 0

    # Random outcomes, from a generator, their number and an array for each argument.
    draw: ClassVar[Callable[..., Array]]
    # log P(Y > y) and log P(Y ≤ y), called as `log_density` is.
    log_survival: ClassVar[Callable[..., Symbolic]]
    log_cdf: ClassVar[Callable[..., Symbolic]]
    # The Fisher information of one outcome about the location, where that is the only unknown argument.
    information: ClassVar[Callable[..., Symbolic]]
    # The same about every pair of arguments, as a list of rows. An entry with no closed form is None.
    information_matrix: ClassVar[Callable[..., list[list[Symbolic]]]]
    # What `predict` and `average` report, from an expression for each argument.
    mean: ClassVar[Callable[..., Expression]]
    # That of an outcome, called in the same way.
    variance: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls) -> None:
        own = vars(cls)
        for name in ("log_density", "log_survival", "log_cdf", "draw", "mean", "variance", "information_matrix"):
            if name in own and not (isinstance(own[name], staticmethod) or cls.is_joint):
                setattr(cls, name, staticmethod(own[name]))
        for given, other in (("log_survival", "log_cdf"), ("log_cdf", "log_survival")):
            if given in own and other not in own:
                tail = getattr(cls, given)
                setattr(cls, other, staticmethod(lambda *arguments, tail=tail: Log1mexp(tail(*arguments))))
        if "domains" in own:
            cls.domains = {name: named_range(each, f"{name} of {cls.title()}") for name, each in cls.domains.items()}
        cls.support = named_range(cls.support, f"The support of {cls.title()}", is_outcome=True)
        cls.is_density = not (cls.states_only_moments or cls.support.whole)

    def __init__(self, *arguments: Operand, **named: Operand) -> None:
        if not hasattr(self, "domains"):
            raise ModelError(f"{self.title()} must list its arguments, such as domains = {{'sigma': 'positive'}}.")
        if not self.is_built_in():
            _check_formulas(cast("type", type(self)))
        given = dict(zip(self.domains, arguments, strict=False)) | named
        if given.keys() != self.domains.keys() or len(arguments) + len(named) != len(given):
            raise ModelError(f"{self.title()} takes the arguments {listing(self.domains)}, each once.")
        self.arguments = {name: as_expression(given[name]) for name in self.domains}
        for name, argument in self.arguments.items():
            if isinstance(argument, Constant) and argument.value.ndim == 0:
                domain = self.domains[name]
                if not domain.admits(argument.value):
                    raise ModelError(f"{name} of {self.title()} must be {domain.in_words()}, not {argument}.")

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("bayeskit.")

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> dict[str, Any] | None:
        """The arguments of PyMC's class of this title, or None if the density is to be built from `log_density`."""
        return arguments if self.is_built_in() else None

    def conflict(self, y: Array, known: Mapping[str, Array]) -> tuple[Array, str] | None:
        """The outcomes that the known arguments rule out, and what is wrong with them."""
        lower, upper = (known.get(str(name), sign * np.inf) for name, sign in zip(self.edges, (-1, 1), strict=True))
        return ((y < lower) | (y > upper), "a value beyond the distribution's own limits") if any(self.edges) else None

    def pieces(self, y: Array) -> list[Piece]:
        """The laws whose sum is the log density of these outcomes. The arguments must be resolved."""
        slacks = [sign * (y - self.arguments[name]) for name, sign in zip(self.edges, (1, -1), strict=True) if name]
        return [Piece(type(self), y, self.arguments), *(Piece(Constraint, y, {"slack": slack}) for slack in slacks)]

    def outcome_rule(self, **arguments: Array) -> tuple[Array, Array] | None:
        """A few outcomes, with weights, that average a score's square and its slope exactly: one of each a row."""
        return None

    def mean_response(self) -> Expression:
        if not hasattr(self, "mean"):
            remedy = "" if self.is_built_in() else " Give the class a mean(...) method."
            raise NotApplicableError(f"A {self.title()} outcome has no mean response to predict or average.{remedy}")
        return as_expression(self.mean(*self.arguments.values()))

    def moments(self) -> tuple[Expression, Expression]:
        """The mean and the variance of an outcome."""
        mean = self.mean_response()
        if not hasattr(self, "variance"):
            remedy = "" if self.is_built_in() else " Give the class a variance(...) method."
            raise NotApplicableError(f"The variance of a {self.title()} outcome is not known.{remedy}")
        variance = as_expression(self.variance(*self.arguments.values()))
        return mean if self.trials is None else self.arguments[self.trials] * mean, variance

    def summed(self, count: Operand) -> "Distribution | None":
        """The distribution of the sum of so many independent outcomes, if it is of a known family."""
        return None

    def responses(self) -> list[Expression] | None:
        """For an outcome of several categories or components, the probability or the mean of each."""
        return None

    def prior_range(self) -> Range:
        if not any(self.edges):
            return self.support
        lower, upper = (plain(self.arguments[name]) if name else None for name in self.edges)
        return Range(
            self.support.lower if lower is None else float(lower.min()),
            self.support.upper if upper is None else float(upper.max()),
        )

    def log_prior(self, values: Array, *arguments: Array) -> Array:
        """The log density of a parameter's values, whose elements lie along the last axis."""
        logs = _numeric_density(cast("type", type(self)))(values, *arguments) + np.zeros(values.shape)
        is_inside = self.support.admits(values) & ~np.isnan(logs)
        if any(self.edges):
            is_inside &= ~cast("Any", self.conflict(values, dict(zip(self.domains, arguments, strict=True))))[0]
        return np.where(is_inside, logs, -np.inf).sum(axis=-1)

    def mapped(self, function: Callable[[Expression], Expression]) -> Self:
        changed = copy.copy(self)
        changed.arguments = {name: function(argument) for name, argument in self.arguments.items()}
        return changed

    def observe(
        self,
        values: Operand = None,
        *,
        event: Operand = None,
        lower: Operand = None,
        upper: Operand = None,
        truncated: tuple[Operand, Operand] | None = None,
        weights: Operand = None,
        cluster: Operand = None,
        correlation: str | None = None,
        time: Operand = None,
    ) -> Observation:
        """Attach outcomes: numbers or a column. Without any they are not yet collected, and `simulate` fills them in.

        - `event` is 1 where the value was seen, and 0 where the outcome is only known to exceed it.
        - `lower` and `upper` take the place of values: each outcome lies between them, ends included. An end that
          is missing or infinite is open, and equal ends are an exact value.
        - `truncated=(lower, upper)` says that only outcomes between those, ends included, could have been recorded.
        - `weights` are frequencies. `cluster` groups the rows for the `robust` likelihood.
        - `correlation` asks for GEE with this working correlation in each cluster: `independent`, `exchangeable` or
          `ar1`. For the last, each distinct value of `time` is one visit; without it, a cluster's rows are in order.
        """
        written = observation(self, values, event, lower, upper, truncated, weights)
        return written.clustered(cluster, correlation, time)

    def __repr__(self) -> str:
        return f"{self.title()}({', '.join(f'{name}={value}' for name, value in self.arguments.items())})"


@cache
def _numeric_density(distribution: Any) -> Callable[..., Array]:
    return numeric(distribution.log_density, 1 + len(distribution.domains))


@cache
def _check_formulas(distribution: Any) -> None:
    """Try a user's functions on symbols now, so that a slip in one is reported where it was made."""
    title, names = distribution.title(), ["y", *distribution.domains]
    for name in ("log_density", *(name for name in ("log_survival", "log_cdf") if name in vars(distribution))):
        try:
            function = numeric(lambda *symbols, name=name: getattr(distribution, name)(*symbols) + 0, len(names))
            with np.errstate(all="ignore"):
                function(*np.full((len(names), 1), 0.5))
        except (TypeError, AttributeError, NameError, ModelError) as error:
            raise ModelError(
                f"{title} needs a {name}({', '.join(names)}), with no self, that returns a formula in arithmetic and "
                f"bk functions such as bk.log and bk.where. NumPy, SciPy and `if` cannot be used in it. ({error})"
            ) from None


def one_of(title: str, **ways: Any) -> None:
    """Check that exactly one of several ways to give an argument was used."""
    if sum(way is not None for way in ways.values()) != 1:
        raise ModelError(f"{title} needs exactly one of {' and '.join(f'{name}=' for name in ways)}.")


def plain(value: Operand) -> Any:
    """Numbers as an array and anything else as an expression, so that arithmetic on numbers gives numbers."""
    expression = as_expression(value)
    return expression.value if isinstance(expression, Constant) else expression


def scale_from(title: str, sigma: Operand, **precision: Operand) -> Operand:
    """`sigma` or, by the one other way to give it, its inverse square. It is one if neither is given."""
    (given,) = precision.values()
    if given is None:
        return 1.0 if sigma is None else sigma
    one_of(title, sigma=sigma, **precision)
    return plain(given) ** -0.5


def spread(y: Array) -> Array:
    """A positive scale for outcomes, even when they are all alike."""
    return np.atleast_1d((np.ptp(y) and np.std(y)) or np.abs(y).max() or 1.0)


def two_point_rule(mean: Array, variance: Array) -> tuple[Array, Array]:
    """Enough for a density whose score is linear in the outcome."""
    return mean + np.array([[-1.0], [1.0]]) * np.sqrt(variance), np.full((2, 1), 0.5)


@dataclass(frozen=True)
class Extra:
    """A family's further parameter, with its default prior given a generous scale for the outcome.

    That scale is taken after the link if the parameter `is_linked`.
    """

    prior: Callable[[float], Distribution] | None
    range: Range = NONNEGATIVE
    is_linked: bool = False


@dataclass(frozen=True)
class Family:
    """How a formula uses a distribution.

    `build` takes the mean response, then by keyword any trials and each of `extras`.
    `links` begins with the default; `strata_links` are those under which stratum effects can be eliminated.

    `outcome` is `number`, or says how words are read: `binary`, `ordered` (`build` then takes the predictor and
    `cut`) or `categories` (it takes a list of predictors). A `hazard` has no intercept.
    `typical` turns outcomes into rough mean responses, for scaling the default priors.
    `ratio` is what a coefficient's exponential is called under a log link.
    """

    name: str
    build: Callable[..., Distribution]
    links: tuple[str, ...]
    extras: Mapping[str, Extra] = field(default_factory=dict)
    strata_links: tuple[str, ...] = ()
    needs_trials: bool = False
    allows_trials: bool = False
    outcome: str = "number"
    typical: Callable[[Array], Array] | None = None
    ratio: str = "mean ratio"
