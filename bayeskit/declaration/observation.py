"""A distribution with its outcomes, as the user wrote them."""

import re
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskit.declaration.expressions import Column, Constant, Expression, Operand, Several, as_expression
from bayeskit.errors import DataError, ModelError, NotApplicableError, suggestion
from bayeskit.tables import frames

if TYPE_CHECKING:
    from bayeskit.declaration.distributions.base import Distribution

CORRELATIONS = {name: name for name in ("independent", "exchangeable", "ar1")} | {"independence": "independent"}


@dataclass(frozen=True, eq=False)
class Observation:
    """`labels` are the words that stand for 0, 1 and so on in the data. `least` and `most` truncate the outcome.

    The rest are as in `Distribution.observe`.
    """

    distribution: "Distribution"
    values: Expression | None
    weights: Expression | None = None
    labels: tuple[Any, ...] | None = None
    event: Expression | None = None
    lower: Expression | None = None
    upper: Expression | None = None
    least: Expression | None = None
    most: Expression | None = None
    cluster: Expression | None = None
    correlation: str | None = None
    time: Expression | None = None

    def clustered(self, cluster: Operand, correlation: Any = None, time: Operand = None) -> "Observation":
        name = correlation and CORRELATIONS.get(re.sub(r"\W", "", str(correlation).casefold()))
        if correlation is not None and not name:
            known = dict.fromkeys(CORRELATIONS.values())
            raise ModelError(f"There is no working correlation {correlation!r}. {suggestion(correlation, known)}")
        if name and cluster is None:
            raise ModelError("correlation= is that of the rows in one cluster. Name their column with cluster=.")
        if time is not None and name != "ar1":
            raise ModelError("time= orders the rows for correlation='ar1'. Leave it out, or ask for that.")
        return replace(self, cluster=_groups(cluster, "cluster"), correlation=name, time=_groups(time, "time"))

    def _data(self) -> dict[str, Expression]:
        parts = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: part for name, part in parts.items() if isinstance(part, Expression)}

    def expressions(self) -> list[Expression]:
        return [*self.distribution.arguments.values(), *self._data().values()]

    def mapped(self, function: Callable[[Expression], Expression]) -> "Observation":
        changed: dict[str, Any] = {name: function(part) for name, part in self._data().items()}
        return replace(self, distribution=self.distribution.mapped(function), **changed)

    @property
    def is_censored(self) -> bool:
        return any(part is not None for part in (self.event, self.lower, self.upper))

    @property
    def is_truncated(self) -> bool:
        return self.least is not None or self.most is not None

    def responses(self) -> dict[Any, Expression] | None:
        """The mean of each component, or the probability of each category, by its label."""
        parts = self.distribution.responses()
        if parts is None:
            return None
        labels: Any = self.labels or range(len(parts))
        if isinstance(self.values, Several) and all(isinstance(part, Column) for part in self.values.children):
            labels = map(str, self.values.children)
        return dict(zip(labels, parts, strict=True))

    def response(self, category: Any = None) -> Expression:
        """The mean response, or that of one category or component."""
        responses = self.responses()
        if responses is None and category is None:
            return self.distribution.mean_response()
        by_text = {str(label): part for label, part in (responses or {}).items()}
        if category is None or str(category) not in by_text:
            raise ModelError(f"Say which of the outcome's categories, with category=. {suggestion(category, by_text)}")
        return by_text[str(category)]


def observation(
    distribution: "Distribution",
    values: Operand,
    event: Operand,
    lower: Operand,
    upper: Operand,
    truncated: Any,
    weights: Operand,
) -> Observation:
    title = distribution.title()
    if distribution.structure is not None:
        raise NotApplicableError(f"{title} serves only as a prior, for a bk.{distribution.structure} parameter.")
    if (lower is not None or upper is not None) and (values is not None or event is not None):
        raise ModelError("Give either values (with event= if some are censored), or lower= and upper=, not both.")
    if event is not None and values is None:
        raise ModelError("event= needs the values that it describes.")
    if truncated is not None and not (isinstance(truncated, tuple | list) and len(truncated) == 2):
        raise ModelError("truncated= is a pair (lower, upper), with None for an open end, such as (1, None).")
    least, most = truncated or (None, None)
    return Observation(
        distribution,
        _several(values, distribution.width, title) if distribution.width else _numbers_or_column(values),
        _numbers_or_column(weights),
        event=_numbers_or_column(event),
        lower=_bound(lower),
        upper=_bound(upper),
        least=_bound(least),
        most=_bound(most),
    )


def _numbers_or_column(values: Operand) -> Expression | None:
    if isinstance(values, str):
        return Column(values)
    return None if values is None else as_expression(values)


def _several(values: Operand, width: int, title: str) -> Expression | None:
    if values is None:
        return None
    if isinstance(values, list | tuple) and all(isinstance(each, str | Expression) for each in values):
        parts = [Column(each) if isinstance(each, str) else each for each in values]
    else:
        whole = as_expression(values)
        is_numbers = isinstance(whole, Constant) and whole.value.ndim
        parts = [Constant(column, None, whole.index) for column in whole.value.T] if is_numbers else []  # type: ignore[attr-defined]
    if len(parts) != width:
        raise DataError(
            f"Each outcome of this {title} has {width} components, but {len(parts) or 1:,} were given. "
            "Pass a matrix with a row for each outcome, or a list of column names."
        )
    return Several(children=tuple(parts))


def _bound(values: Operand) -> Expression | None:
    """Unlike other numbers, a bound may be missing or infinite."""
    if values is None or isinstance(values, str | Expression):
        return _numbers_or_column(values)
    if np.ndim(values) > 1:
        raise ModelError("A bound must be one number, or one for each row.")
    series = values if isinstance(values, pd.Series) else pd.Series(np.atleast_1d(values), name="a bound")
    numbers = frames.bounds(series).reshape(np.shape(values))
    return Constant(numbers, None, values.index if isinstance(values, pd.Series) else None)


def _groups(labels: Operand, option: str) -> Expression | None:
    if labels is None or isinstance(labels, str | Column):
        return _numbers_or_column(labels)
    if isinstance(labels, Expression) or np.ndim(labels) != 1:
        raise ModelError(f"{option}= must be a column's name, or a label for each row.")
    return Constant(frames.factor(pd.Series(np.asarray(labels), name=option)).codes.astype(float), option)
