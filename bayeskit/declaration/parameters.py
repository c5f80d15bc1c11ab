"""Parameters: the constructor sets the range, and the prior is kept apart from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.categorical import Dirichlet
from bayeskit.declaration.distributions.from_scipy import from_scipy
from bayeskit.declaration.distributions.multivariate_normal import MOST_COMPONENTS, LKJCorr, MvNormal
from bayeskit.declaration.distributions.priors import CorrelatedNormal, Flat, Jeffreys
from bayeskit.declaration.distributions.uniform import DiscreteUniform, Uniform
from bayeskit.declaration.expressions import Column, Constant, Expression, Latent, walk
from bayeskit.declaration.ranges import CORRELATION, NONNEGATIVE, REAL, UNIT, Range
from bayeskit.errors import ModelError, NotApplicableError, suggestion
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.correlations import correlation_matrices, is_correlation

LONGEST_VECTOR = 10_000_000
# Limits on a dense design: its columns, and its columns times its rows.
MOST_COLUMNS = 2000
MOST_CELLS = 400_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Parameter(Expression):
    """An unknown scalar or vector. A model knows its parameters by name.

    `labels` are a vector's levels or positions, filled in by the model. `term` is the formula term that a
    coefficient belongs to. An `eliminated` parameter holds the effects of `strata()`. A `structure` ties a
    vector's elements together: `simplex`, `ordered` or `correlation`. A formula's correlations are scalars, and those
    of one `matrix` share a prior. One that `is_deviation` is no parameter of the model, but a random effect's.
    """

    name: str
    range: Range = REAL
    prior: Distribution | None = None
    start: Array | None = None
    by: str | tuple[str, ...] | None = None
    size: int | None = None
    labels: pd.Index | None = None
    term: str | None = None
    eliminated: bool = False
    prior_is_default: bool = False
    structure: str | None = None
    matrix: str | None = None
    is_deviation: bool = False

    def __getitem__(self, key: Any) -> Expression:
        if self.structure == "correlation" and isinstance(key, tuple):
            key = ",".join(map(str, sorted(key)))
        return super().__getitem__(key)

    def admits(self, values: Array) -> bool:
        """Whether one value for each element lies in the range and has the structure."""
        may_be_infinite = np.isfinite(self.range.lower)
        if not (self.range.admits(values) & (np.isfinite(values) | may_be_infinite)).all():
            return False
        if self.structure == "simplex":
            return bool((values >= 0).all() and abs(values.sum() - 1) < 1e-6)
        if self.structure == "ordered":
            return bool((np.diff(values) >= 0).all())
        return self.structure is None or is_correlation(values * (1 - 1e-9))

    @property
    def domain(self) -> str:
        words = {
            "simplex": "shares that sum to 1",
            "ordered": "increasing values",
            "correlation": "correlation matrices",
        }
        return words[self.structure] if self.structure else "whole numbers in " * self.range.whole + str(self.range)

    @property
    def is_vector(self) -> bool:
        return self.by is not None or self.size is not None

    @property
    def length(self) -> int:
        return 1 if self.labels is None else len(self.labels)

    @cached_property
    def element_names(self) -> list[str]:
        return [self.name] if self.labels is None else [f"{self.name}[{label}]" for label in self.labels]

    def with_prior(self, given: Any) -> "Parameter":
        """From a distribution, the word `flat` or `jeffreys`, or a frozen SciPy distribution."""
        prior = _named_prior(self, given) if isinstance(given, str) else _stated_prior(self, given)
        return replace(self, prior=prior, prior_is_default=False)


def _named_prior(parameter: Parameter, word: str) -> Distribution:
    within, name = parameter.range, word.strip().casefold()
    if name == "jeffreys" and within.whole:
        raise NotApplicableError(
            f"Jeffreys's prior needs a likelihood that is smooth in {parameter.name!r}, an integer. Name the others."
        )
    if name == "jeffreys":
        return Jeffreys.on(within)
    if name != "flat":
        raise ModelError(f"There is no prior named {word!r}. {suggestion(word, ['flat', 'jeffreys'])}")
    if parameter.structure == "correlation" or parameter.matrix:
        return LKJCorr()
    if parameter.structure == "simplex":
        return Dirichlet(1.0)
    return _uniform(within) if within.is_bounded else Flat.on(within)


def _uniform(within: Range) -> Distribution:
    return (DiscreteUniform if within.whole else Uniform)(within.lower, within.upper)


def _stated_prior(parameter: Parameter, given: Any) -> Distribution:
    prior = given if isinstance(given, Distribution) else from_scipy(given)
    if prior is None:
        raise ModelError(
            f"The prior of {parameter.name!r} must be a distribution such as bk.Normal(0, 1), 'flat' or 'jeffreys'. "
            "To carry an exact posterior forward, pass the whole of it: model.with_priors(exact)."
        )
    prior = CorrelatedNormal.of(prior) if isinstance(prior, MvNormal) else prior
    if not isinstance(prior, Jeffreys):
        _check_prior(parameter, prior)
    return prior


def _check_prior(parameter: Parameter, prior: Distribution) -> None:
    is_plain = all(isinstance(argument, Constant) for argument in prior.arguments.values())
    parts = walk(*prior.arguments.values())
    if not is_plain and (
        parameter.range.whole
        or any(prior.edges)
        or isinstance(prior, LKJCorr)
        or any(isinstance(part, Column | Latent) or getattr(part, "range", REAL).whole for part in parts)
    ):
        raise ModelError(f"The prior of {parameter.name!r} must have plain numbers as its arguments.")
    if parameter.matrix and isinstance(prior, LKJCorr):
        return
    if prior.structure != (None if parameter.structure == "ordered" else parameter.structure):
        wanted = {"simplex": "bk.Dirichlet", "correlation": "bk.LKJCorr"}.get(str(parameter.structure))
        raise ModelError(
            f"{prior} cannot be the prior of {parameter.name!r}. Use {wanted or 'one for a single number'}."
        )
    is_whole = hasattr(prior, "log_density") and (hasattr(prior, "draw") or not prior.is_proper)
    if prior.width or not (prior.is_joint or is_whole) or (parameter.structure == "ordered" and prior.is_joint):
        raise ModelError(f"The prior of {parameter.name!r} must be a distribution of one number, with a draw method.")
    if isinstance(prior, LKJCorr) and prior.n not in (None, len(correlation_matrices(np.zeros(parameter.length)))):
        raise ModelError(f"n of LKJCorr must be the size of {parameter.name!r}. For the shape, write eta=.")
    if prior.support.whole != parameter.range.whole:
        own, other = ("an integer", "continuous") if parameter.range.whole else ("continuous", "discrete")
        raise ModelError(f"{parameter.name!r} is {own}, but its prior {prior} is {other}.")
    # An integer's prior is cut off at the parameter's bounds.
    if not (parameter.range.whole or parameter.range.covers(prior.prior_range())):
        example = "bk.Beta or bk.Uniform" if parameter.range.is_bounded else "bk.HalfNormal or bk.Gamma"
        example = "bk.LKJCorr(eta=2)" if parameter.matrix else example
        raise ModelError(
            f"The prior {prior} spreads over {prior.prior_range()}, but {parameter.name!r} lies in "
            f"{parameter.range}. Choose a prior inside that range, such as {example}."
        )


def _declare(name: str, within: Range, prior: Any, start: Any, by: Any, size: Any) -> Parameter:
    if not isinstance(name, str) or not name:
        raise ModelError(f"A parameter's name must be text, not {name!r}.")
    by = by.name if isinstance(by, Column) else by
    if by is not None and not isinstance(by, str):
        raise ModelError(f"by= for {name!r} must be the name of a column of the model's data.")
    if by is not None and size is not None:
        raise ModelError(f"Give {name!r} either by= or size=, not both.")
    if size is not None and not (isinstance(size, Integral) and 1 <= int(size) <= LONGEST_VECTOR):
        raise ModelError(f"size= for {name!r} must be a whole number from 1 to {LONGEST_VECTOR:,}, not {size!r}.")
    if start is not None:
        start = np.array(start)
        if start.dtype.kind not in "iuf" or not replace(within, closed=False).admits(start).all():
            raise ModelError(f"start= for {name!r} must lie strictly inside {within}.")
    parameter = Parameter(name, within, start=start, by=by, size=None if size is None else int(size))
    if prior is not None:
        return parameter.with_prior(prior)
    if within.is_bounded:
        return replace(parameter, prior=_uniform(within), prior_is_default=True)
    return parameter


def real(
    name: str,
    *,
    prior: Distribution | str | None = None,
    start: Any = None,
    by: str | None = None,
    size: int | None = None,
) -> Parameter:
    """A parameter on the whole line. `by=` gives one value per level of a column, and `size=` a vector."""
    return _declare(name, REAL, prior, start, by, size)


def positive(
    name: str,
    *,
    prior: Distribution | str | None = None,
    start: Any = None,
    by: str | None = None,
    size: int | None = None,
) -> Parameter:
    """A parameter from zero upwards. Its estimate may be exactly zero."""
    return _declare(name, NONNEGATIVE, prior, start, by, size)


def probability(
    name: str,
    *,
    prior: Distribution | str | None = None,
    start: Any = None,
    by: str | None = None,
    size: int | None = None,
) -> Parameter:
    """A parameter from zero to one, with a uniform prior unless another is given."""
    return _declare(name, UNIT, prior, start, by, size)


def bounded(
    name: str,
    lower: float,
    upper: float,
    *,
    prior: Distribution | str | None = None,
    start: Any = None,
    by: str | None = None,
    size: int | None = None,
) -> Parameter:
    """A parameter between two numbers. If both are finite, its prior is uniform unless another is given."""
    if not (isinstance(lower, Real) and isinstance(upper, Real) and lower < upper):
        raise ModelError(f"The bounds of {name!r} must be numbers with lower < upper, not {lower!r} and {upper!r}.")
    return _declare(name, Range(float(lower), float(upper)), prior, start, by, size)


def integer(name: str, lower: int, upper: int, *, prior: Distribution | str | None = None) -> Parameter:
    """A whole number from `lower` to `upper`. Every value is tried. Its prior is uniform unless another is given."""
    if not (all(isinstance(end, Real) and end % 1 == 0 for end in (lower, upper)) and lower < upper):
        raise ModelError(
            f"The bounds of {name!r} must be finite whole numbers with lower < upper, not {lower!r} and {upper!r}."
        )
    return _declare(name, Range(float(lower), float(upper), whole=True), prior, None, None, None)


def _structured(
    name: str, structure: str, size: Any, within: Range, default: Distribution | None, prior: Any, start: Any
) -> Parameter:
    least, most = (
        (1, MOST_COLUMNS)
        if structure == "ordered"
        else (2, MOST_COLUMNS if structure == "simplex" else MOST_COMPONENTS)
    )
    if not (isinstance(size, Integral) and least <= int(size) <= most):
        raise ModelError(f"The size of {name!r} must be a whole number from {least} to {most:,}, not {size!r}.")
    labels = pd.RangeIndex(size)
    if structure == "correlation":
        labels = pd.Index([f"{first},{second}" for first, second in combinations(labels, 2)])
    parameter = replace(
        _declare(name, within, None, start, None, len(labels)),
        labels=labels,
        structure=structure,
        prior=default,
        prior_is_default=default is not None,
    )
    if parameter.start is not None and not (
        parameter.start.shape == labels.shape and parameter.admits(parameter.start)
    ):
        raise ModelError(f"start= for {name!r} must be {len(labels)} values among the {parameter.domain}.")
    return parameter if prior is None else parameter.with_prior(prior)


def simplex(name: str, size: int, *, prior: Distribution | str | None = None, start: Any = None) -> Parameter:
    """`size` probabilities that sum to one. Its prior is uniform unless a `bk.Dirichlet` is given."""
    return _structured(name, "simplex", size, REAL, Dirichlet(1.0), prior, start)


def ordered(name: str, size: int, *, prior: Distribution | str | None = None, start: Any = None) -> Parameter:
    """`size` real values in increasing order. A prior applies to each, and is then restricted to that order."""
    return _structured(name, "ordered", size, REAL, None, prior, start)


def correlation(name: str, size: int, *, prior: Distribution | str | None = None, start: Any = None) -> Parameter:
    """The correlations among `size` variables, as `name[0,1]` and so on. Its prior is uniform, or a `bk.LKJCorr`."""
    return _structured(name, "correlation", size, CORRELATION, LKJCorr(), prior, start)
