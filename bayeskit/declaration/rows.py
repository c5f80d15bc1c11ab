"""A declaration on chosen rows or groups, any of which may be repeated; and with other outcomes."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.censoring import Window
from bayeskit.declaration.effects import Groups
from bayeskit.declaration.expressions import (
    Constant,
    Dot,
    Expression,
    Fold,
    Pick,
    Reduce,
    Stack,
    Take,
    with_children,
)
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observation import Observation
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.resolution import columns_in
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array, at_rows
from bayeskit.tables import frames


@dataclass(frozen=True)
class Drawn:
    """One observation's outcomes, perhaps with a first axis for replicates. Those not `seen` are right-censored."""

    y: Array
    seen: Array | None = None

    def __getitem__(self, key: Any) -> "Drawn":
        return Drawn(self.y[key], None if self.seen is None else self.seen[key])


type Outcomes = dict[str, Drawn]


def with_outcomes(observed: Observed, drawn: Drawn) -> Observed:
    y = np.asarray(drawn.y, dtype=float)
    if drawn.seen is None or drawn.seen.all():
        return replace(observed, y=y, censoring=None)
    window = Window(y, np.full(len(y), np.inf), ~drawn.seen)
    return replace(observed, y=y + observed.distribution.support.whole * ~drawn.seen, censoring=window)


def row_columns(resolved: Expression, count: int) -> list[Array]:
    """All that varies over the `count` rows of a resolved argument."""
    match resolved:
        case Constant() if resolved.value.shape[:1] == (count,):
            return list(resolved.value.reshape(count, -1).T)
        case Take() if resolved.positions.shape == (count,):
            return [resolved.positions]
        case Dot() if resolved.children[0].value.ndim == 2:  # type: ignore[attr-defined]
            return row_columns(resolved.children[0], count)
        case Parameter() | Stack():
            return [np.arange(count)] * (isinstance(resolved, Stack) or resolved.length == count > 1)
        case Take() | Dot() | Reduce():
            return []
    return [column for child in resolved.children for column in row_columns(child, count)]


def on_rows(observed: Observed, rows: Array) -> Observed:
    """The parameters stay as they are, even one that no row now reads."""

    @cache
    def chosen(current: Any) -> Any:
        if observed.rows == 1:
            return current
        match current:
            case Constant() if current.value.shape[:1] == (observed.rows,):
                return Constant(current.value[rows], current.label)
            case Take() if current.positions.shape == (observed.rows,):
                return replace(current, positions=current.positions[rows])
            case Dot() if current.children[0].value.ndim == 2:  # type: ignore[attr-defined]
                return with_children(current, [chosen(current.children[0]), current.children[1]])
            case Parameter() | Stack() if row_columns(current, observed.rows):
                return Take(rows, children=(current,))
            case Take() | Dot() | Reduce() | Parameter():
                return current
        return with_children(current, [chosen(child) for child in current.children])

    def window(old: Window | None) -> Window | None:
        if old is None:
            return None
        after, until = (end[rows] if isinstance(end, np.ndarray) else chosen(end) for end in (old.after, old.until))
        return Window(after, until, old.rows[rows]) if old.rows[rows].any() else None

    per_row: dict[str, Any] = {
        name: values[rows] for name in ("y", "weights", "clusters") if (values := getattr(observed, name)) is not None
    }
    return replace(
        observed,
        distribution=observed.distribution.mapped(chosen),
        known={name: at_rows(values, rows) for name, values in observed.known.items()},
        rows=len(rows),
        is_scalar=False,
        censoring=window(observed.censoring),
        truncation=window(observed.truncation),
        **per_row,
    )


def written_on_rows(written: Observation, rows: Array, count: int) -> Observation:
    """With the arrays that have `count` rows cut to these. Its columns are the caller's to cut."""

    def chosen(current: Expression, children: list[Expression]) -> Expression:
        if isinstance(current, Constant) and current.value.shape[:1] == (count,):
            return Constant(current.value[rows], current.label)
        if isinstance(current, Pick) and isinstance(current.key, np.ndarray) and current.key.shape == (count,):
            return replace(current, key=current.key[rows])
        return with_children(current, children)

    return written.mapped(Fold(chosen))


def reads_frame(declaration: Declaration, name: str) -> bool:
    """Whether an observation has one row for each of the frame's."""
    data = declaration.data
    uses_columns = bool(columns_in(*declaration.observations[name].expressions()))
    return uses_columns and data is not None and declaration.observed[name].rows == len(data)


def groupings(declaration: Declaration) -> list[Groups]:
    by = None if declaration.strata is None else declaration.strata.by
    strata = [Groups.of(declaration.data, (by,) if isinstance(by, str) else by)] if by else []
    return [*(effect.groups for effect in declaration.effects), *strata]


def is_within(inner: Array, outer: Array) -> bool:
    """Whether each group of `inner` lies in one group of `outer`."""
    homes = np.zeros(inner.max() + 1, dtype=outer.dtype)
    homes[inner] = outer
    return bool((homes[inner] == outer).all())


@dataclass(frozen=True)
class Units:
    """The independent groups of a model's rows. `codes` has each row's."""

    name: str
    codes: Array

    @classmethod
    def of(cls, declaration: Declaration, labels: Any = None) -> "Units | None":
        """Those given; or else the clusters, the matched strata or the outermost of the first effect's groups."""
        if labels is not None:
            return cls._given(declaration, labels)
        for name, observed in declaration.observed.items():
            if observed.clusters is not None:
                written = declaration.observations[name].cluster
                return cls(getattr(written, "name", "cluster"), pd.factorize(observed.clusters.codes)[0])
        found = [] if declaration.is_cox else groupings(declaration)
        outer = [each for each in found if is_within(found[0].codes, each.codes)]
        outermost = min(outer, key=lambda each: len(each.levels), default=None)
        return cls(outermost.name, outermost.codes) if outermost else None

    @classmethod
    def _given(cls, declaration: Declaration, labels: Any) -> "Units":
        rows = max(each.rows for each in declaration.observed.values())
        if isinstance(labels, str) and declaration.data is not None and labels in declaration.data:
            labels = frames.column(declaration.data, labels)
        if np.shape(labels) != (rows,):
            raise ModelError(
                f"cluster= must be a column that the model uses, or a label for each of its {rows:,} rows. "
                "A formula keeps a further column if it is given to bk.formula as cluster=."
            )
        values = pd.Series(np.asarray(labels), name=getattr(labels, "name", None) or "cluster")
        return cls(str(values.name), frames.factor(values).codes.astype(np.intp))

    @property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    def rows_of(self, picks: Array) -> tuple[Array, Array]:
        """The rows of these groups in turn, and the place in the turn of each."""
        sizes = np.bincount(self.codes)
        places = np.repeat(np.arange(len(picks)), sizes[picks])
        within = np.arange(len(places)) - (np.cumsum(sizes[picks]) - sizes[picks])[places]
        return np.argsort(self.codes, kind="stable")[(np.cumsum(sizes) - sizes)[picks][places] + within], places


def on_groups(declaration: Declaration, units: Units, picks: Array) -> Declaration:
    """A group that is picked twice becomes two, and so does every group or stratum inside it."""
    (rows, places), count = units.rows_of(picks), len(units.codes)
    nested = [each for each in groupings(declaration) if is_within(each.codes, units.codes)]
    if not (nested or declaration.effects):
        observed = {name: on_rows(each, rows) for name, each in declaration.observed.items() if each.rows == count}
        for name, each in observed.items():
            observed[name] = each if each.clusters is None else replace(each, clusters=pd.Categorical(places))
        return replace(declaration, observed={**declaration.observed, **observed})
    assert declaration.data is not None
    written = declaration.observations.values()
    predictors = columns_in(*(part for each in written for part in each.expressions()), groups=False)
    labels = {}
    for groups in nested:
        column = next((name for name in groups.by if name not in predictors), groups.by[-1])
        own = frames.factor(frames.column(declaration.data, column))
        labels[column] = pd.factorize(places * len(own.categories) + own.codes[rows])[0]
    clusters = {each.cluster.name: places for each in written if hasattr(each.cluster, "name")}  # type: ignore[union-attr]
    data = declaration.data.iloc[rows].reset_index(drop=True).assign(**labels | clusters)
    observations = {name: written_on_rows(each, rows, count) for name, each in declaration.observations.items()}
    return replace(declaration, derived={}).retied(data, observations)
