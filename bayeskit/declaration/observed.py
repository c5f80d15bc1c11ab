"""An observation tied to its data and checked against its distribution."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from bayeskit.declaration.censoring import End, Window, incomplete_pieces
from bayeskit.declaration.components import own
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.cox import Cox
from bayeskit.declaration.distributions.law import Piece
from bayeskit.declaration.distributions.mean_zero import MeanZero
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import Column, Constant, Expression, Several, total, walk
from bayeskit.declaration.observation import Observation
from bayeskit.declaration.ranges import BINARY, NONNEGATIVE, Range
from bayeskit.declaration.resolution import Resolver, common_shape
from bayeskit.errors import DataError, DataWarning, ModelError, NotApplicableError, listing, warn
from bayeskit.numerics.arrays import Array
from bayeskit.tables import frames


@dataclass(frozen=True, eq=False)
class Observed:
    """`distribution` has resolved arguments; `known` holds those that are data. `y` is None until collected.

    `y` has a column for each component of an outcome that has several. In a censored row it is a typical value.
    `visits` number the distinct times in order.
    """

    name: str
    distribution: Distribution
    known: dict[str, Array]
    y: Array | None
    weights: Array | None
    rows: int
    is_scalar: bool
    censoring: Window | None = None
    truncation: Window | None = None
    clusters: pd.Categorical | None = None
    visits: Array | None = None

    @property
    def outcomes(self) -> Array:
        if self.y is None:
            raise DataError(f"{self.name!r} has no outcomes yet. Pass them to .observe(values), or call simulate().")
        return self.y

    @property
    def frequencies(self) -> Array:
        return np.ones(self.rows) if self.weights is None else self.weights

    @property
    def count(self) -> float:
        """The number of rows, each counted as often as its weight says."""
        return float(self.rows if self.weights is None else self.weights.sum())

    @property
    def events(self) -> Array:
        return np.ones(self.rows) if self.censoring is None else 1.0 - self.censoring.rows

    @property
    def entries(self) -> Array:
        """The known values that the outcomes had to exceed."""
        after = None if self.truncation is None else self.truncation.after
        return after if isinstance(after, np.ndarray) else np.full(self.rows, -np.inf)

    def pieces(self) -> list[Piece]:
        if isinstance(self.distribution, Cox):
            return [
                Piece(Cox, self.outcomes, self.distribution.arguments | {"event": self.events, "entry": self.entries})
            ]
        return incomplete_pieces(self.distribution, self.outcomes, self.censoring, self.truncation)


def tie(name: str, observation: Observation, resolver: Resolver) -> Observed:
    resolved = _resolved(observation, resolver)
    distribution, values = resolved.distribution, resolved.values
    shape = common_shape([resolver.shape(part) for part in resolved.expressions()], repr(name))
    rows = shape[0] if shape else 1
    if not rows:
        raise DataError(f"{name!r} has no rows. Check any filter that was applied to the data.")
    observed = Observed(name, distribution, _known(name, distribution), None, None, rows, not shape)
    _check_shares(observed)
    if resolved.weights is not None:
        weights = np.broadcast_to(_checked(resolved.weights, NONNEGATIVE, f"A weight of {name!r}"), rows)
        if not weights.any():
            raise DataError(f"{name!r} has no rows: every weight is zero.")
        observed = replace(observed, weights=weights)
    if values is not None:
        observed = replace(observed, y=_outcomes(observed, values, may_be_censored=resolved.event is not None))
    elif isinstance(distribution, MeanZero):
        observed = replace(observed, y=np.zeros(rows))
    if observation.cluster is not None:
        observed = replace(observed, clusters=_labels(observed, observation.cluster, "cluster labels", resolver))
    if observation.time is not None:
        observed = replace(observed, visits=_visits(observed, observation.time, resolver))
    if resolved.is_censored or resolved.is_truncated:
        observed = _Incomplete(observed, resolved).tied()
    return observed


def _labels(observed: Observed, written: Expression, noun: str, resolver: Resolver) -> pd.Categorical:
    if isinstance(written, Column):
        labels = frames.factor(frames.column(resolver.data, written.name))
    else:
        labels = pd.Categorical(evaluate(written, {}))
    if len(labels) != observed.rows:
        raise DataError(f"{observed.name!r} has {len(labels):,} {noun} for {observed.rows:,} rows. Give one a row.")
    return labels


def _visits(observed: Observed, time: Expression, resolver: Resolver) -> Array:
    assert observed.clusters is not None
    column = frames.column(resolver.data, time.name) if isinstance(time, Column) else None
    if column is not None and is_string_dtype(column) and not isinstance(column.dtype, pd.CategoricalDtype):
        raise DataError(
            f"Column {column.name!r} holds words, whose order is unknown: {listing(column.unique(), 4)}. "
            "Number the visits, or give their order with levels=."
        )
    visits = _labels(observed, time, "times", resolver).codes.astype(np.int64)
    places = observed.clusters.codes.astype(np.int64) * 2 * (last := visits.max() + 1) + visits
    is_repeat, gaps = pd.Index(places).duplicated(), np.diff(np.sort(places))
    if is_repeat.any():
        row = int(is_repeat.argmax())
        raise DataError(
            f"Cluster {str(observed.clusters[row])!r} has two rows at one value of {time}, the second at "
            f"{frames.place(None if column is None else column.index, row)}. Give each visit one row, or check that "
            "no two subjects share a label."
        )
    if (gaps < last).any() and (usual := np.median(gaps[gaps < last])) > 2:
        warn(
            f"Each distinct value of {time} counts as a visit, so a cluster's rows are typically {usual:,.0f} visits "
            "apart. If they are each subject's own dates or ages, give the visit's number instead.",
            DataWarning,
        )
    return visits


def _resolved(observation: Observation, resolver: Resolver) -> Observation:
    bounds = (observation.lower, observation.upper, observation.least, observation.most)

    def resolve(part: Expression) -> Expression:
        if isinstance(part, Column):
            values = frames.column(resolver.data, part.name)
            if any(part is bound for bound in bounds):
                return Constant(frames.bounds(values), part.name, values.index)
            if part is observation.values and observation.labels is not None:
                return Constant(frames.level_codes(values, observation.labels).astype(float), part.name, values.index)
        return resolver(part, rows=True)

    return replace(observation, cluster=None, time=None).mapped(resolve)


def _known(name: str, distribution: Distribution) -> dict[str, Array]:
    known = {}
    for argument, expression in distribution.arguments.items():
        domain, parameters = distribution.domains[argument], parameters_in(expression)
        if not parameters:
            known[argument] = _checked(expression, domain, f"{argument} of {name!r}", distribution.title())
        elif domain.whole and not all(parameter.range.whole for parameter in parameters):
            raise ModelError(
                f"{argument} of {name!r} must be data or a bk.integer, not {expression}: it is a whole number."
            )
    return known


def _check_shares(observed: Observed) -> None:
    """The probabilities of a categorical outcome must sum to one whatever the parameters."""
    shares = own("p", observed.distribution.arguments)
    if not shares:
        return
    rng, values = np.random.default_rng(0), {}
    for parameter in parameters_in(*shares):
        drawn = parameter.range.constrain(rng.uniform(-2, -1, parameter.length))
        values[parameter.name] = drawn / drawn.sum() if parameter.structure == "simplex" else drawn
    if (np.abs(evaluate(total(shares), values) - 1) > 1e-6).any():
        raise ModelError(
            f"The probabilities p of {observed.name!r} do not sum to one. Use a bk.simplex, or give logit_p=."
        )


def _outcomes(observed: Observed, values: Expression, may_be_censored: bool) -> Array:
    name, distribution, rows = observed.name, observed.distribution, observed.rows
    allowed = replace(distribution.support, closed=True) if may_be_censored else distribution.support
    parts = values.children if isinstance(values, Several) else [values]
    columns = [_checked(part, allowed, f"The outcome {name!r}", distribution.title()) for part in parts]
    if any(len(column) != rows for column in columns):
        raise DataError(f"{name!r} has 1 outcome for {rows:,} rows. Give one outcome per row.")
    y = np.column_stack(columns) if isinstance(values, Several) else columns[0]
    conflict = distribution.conflict(y, observed.known)
    if conflict:
        _refuse(
            conflict[0],
            values,
            f"The outcome {name!r} has {conflict[1]}",
            "Check that row against the distribution's other arguments, and that no two are swapped.",
        )
    return y


def _refuse(faulty: Array, source: Expression | None, fault: str, remedy: str) -> None:
    if faulty.any():
        index = None if source is None else _index(source, len(faulty))
        raise DataError(f"{fault} at {frames.place(index, int(faulty.argmax()))}. {remedy}")


class _Incomplete:
    """Reads an observation's censoring and truncation into windows, and checks them against the outcomes."""

    def __init__(self, observed: Observed, written: Observation) -> None:
        self.observed, self.written, self.support = observed, written, observed.distribution.support
        self.source = next((part for part in (written.values, written.lower, written.upper) if part is not None), None)

    def tied(self) -> Observed:
        observed, written, distribution = self.observed, self.written, self.observed.distribution
        if isinstance(distribution, Cox):
            has_unknown_entry = written.least is not None and parameters_in(written.least)
            if has_unknown_entry or any(part is not None for part in (written.lower, written.upper, written.most)):
                raise NotApplicableError("Cox's likelihood allows only right censoring (event=) and delayed entry.")
        elif not hasattr(distribution, "log_survival"):
            raise NotApplicableError(
                f"{observed.name!r} cannot be censored or truncated: {distribution.title()} has no log_survival."
            )
        y, censoring = self._censoring()
        truncation = None
        if written.is_truncated:
            truncation = self._window(written.least, written.most, np.ones(observed.rows, dtype=bool), "truncated=")
            censoring = self._within(y, censoring, truncation)
        return replace(observed, y=y, censoring=censoring, truncation=truncation)

    def _refuse(self, faulty: Array, fault: str, remedy: str) -> None:
        _refuse(faulty, self.source, f"The outcome {self.observed.name!r} {fault}", remedy)

    def _end(self, bound: Expression | None, side: int) -> End:
        if bound is not None and parameters_in(bound):
            return bound - 1 if side < 0 and self.support.whole else bound
        values = np.full(1, np.nan) if bound is None else evaluate(bound, {})
        is_open = np.isnan(values) | (values <= self.support.lower if side < 0 else values >= self.support.upper)
        if self.support.whole:
            values = np.ceil(values) - 1 if side < 0 else np.floor(values)
        return np.broadcast_to(np.where(is_open, side * np.inf, values), self.observed.rows)

    def _window(self, lower: Expression | None, upper: Expression | None, rows: Array, option: str) -> Window:
        window = Window(self._end(lower, -1), self._end(upper, 1), rows)
        if isinstance(window.after, np.ndarray) and isinstance(window.until, np.ndarray):
            room = np.minimum(window.until, self.support.upper) - np.maximum(
                window.after, self.support.lower - self.support.whole
            )
            self._refuse(rows & ~(room > 0), f"has no possible value within {option}", "Check that lower < upper.")
        return window

    def _censoring(self) -> tuple[Array | None, Window | None]:
        written, rows, support = self.written, self.observed.rows, self.support
        if not written.is_censored:
            return self.observed.y, None
        if written.event is not None:
            y = self.observed.outcomes
            remedy = "Recode it as 1 where the value was seen and 0 where it is censored."
            seen = _checked(written.event, BINARY, f"The event of {self.observed.name!r}", remedy=remedy) == 1
            lower, upper = y + support.whole * ~seen, np.where(seen, y, np.inf)
        else:
            if parameters_in(*(part for part in (written.lower, written.upper) if part is not None)):
                raise ModelError("lower= and upper= must be data. For a limit that is a parameter, use truncated=.")
            lower, upper = (
                np.broadcast_to(np.nan if part is None else evaluate(part, {}), rows)
                for part in (written.lower, written.upper)
            )
        is_exact = lower == upper
        self._refuse(is_exact & ~support.admits(lower), f"is not {support.in_words()}", "Correct or drop that row.")
        window = self._window(Constant(lower), Constant(upper), ~is_exact, "its censoring bounds")
        ends = np.array([window.after, window.until])
        with np.errstate(all="ignore"):
            typical = np.where(np.isfinite(ends), ends, 0.0).sum(axis=0) / np.isfinite(ends).sum(axis=0)
        y = np.where(is_exact, lower, np.ceil(typical) if support.whole else typical)
        if np.isnan(y).all():
            raise DataError(f"No row of {self.observed.name!r} has a bound that excludes anything.")
        return np.where(np.isnan(y), np.nanmedian(y), y), window if window.rows.any() else None

    def _within(self, y: Array | None, censoring: Window | None, truncation: Window) -> Window | None:
        """The censored windows, less whatever the truncation rules out."""
        after, until = (
            end if isinstance(end, np.ndarray) else side * np.inf
            for end, side in ((truncation.after, -1), (truncation.until, 1))
        )
        if y is None:
            return None
        is_cox = isinstance(self.observed.distribution, Cox)
        is_outside = (y <= after if self.support.whole or is_cox else y < after) | (y > until)
        if censoring is not None and not is_cox:
            if isinstance(truncation.after, Expression) or isinstance(truncation.until, Expression):
                raise NotApplicableError("A censored outcome can only be truncated at known values.")
            censoring = Window(np.maximum(censoring.after, after), np.minimum(censoring.until, until), censoring.rows)
            is_outside = np.where(censoring.rows, censoring.after >= censoring.until, is_outside)
        fault = f"is not after its entry (or lower truncation) {self.written.least}"
        if self.written.most is not None:
            fault = "is outside truncated="
        self._refuse(is_outside, fault, "Correct or drop that row.")
        return censoring


def _checked(
    expression: Expression,
    allowed: Range,
    role: str,
    title: str | None = None,
    remedy: str = "Check for missing-value codes, or choose a distribution that allows such values.",
) -> Array:
    if parameters_in(expression):
        raise ModelError(f"{role} must be data, but {expression} holds a parameter.")
    values = evaluate(expression, {})
    faulty = ~(allowed.admits(values) & np.isfinite(values))
    if faulty.any():
        first, count = int(faulty.argmax()), int(faulty.sum())
        source = f"column {expression.label!r}" if isinstance(expression, Constant) and expression.label else "it"
        raise DataError(
            f"{role} must be {allowed.in_words()}{f' for a {title} distribution' if title else ''}, but {source} is "
            f"{values[first]:g}{' (negative)' * bool(values[first] < 0)} "
            f"at {frames.place(_index(expression, len(values)), first)}"
            f"{f', and wrong in {count - 1:,} more' * (count > 1)}. {remedy}"
        )
    return values


def _index(expression: Expression, rows: int) -> pd.Index | None:
    indexes = (part.index for part in walk(expression) if isinstance(part, Constant) and part.index is not None)
    return next((index for index in indexes if len(index) == rows), None)
