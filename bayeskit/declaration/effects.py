"""Random effects: as they are written, and tied to their groups."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.components import own
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.multivariate_normal import MvNormal
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.expressions import Column, Expression, Latent, Operand
from bayeskit.declaration.parameters import Parameter
from bayeskit.errors import DataError, ModelError
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.correlations import correlation_matrices
from bayeskit.numerics.stacks import cholesky_entries
from bayeskit.tables import frames

MOST_NODES = 201


def latent(name: str | Sequence[str], distribution: Distribution, *, by: Any) -> Any:
    """A random effect, with one value for each level of the column `by` or each combination of a list of columns.

    It is part of the sampling model, so likelihoods integrate it out. Its mean and SD may use parameters, columns
    that are constant within each group, and other effects. A `bk.MvNormal` gives a tuple of correlated effects, under
    a list of names or as `name[0]`, `name[1]` and so on.
    """
    if type(distribution) not in (Normal, MvNormal):
        raise ModelError(
            f"The effect {name!r} must be a bk.Normal or a bk.MvNormal. For a positive one, use bk.exp of a normal one."
        )
    width, names = distribution.width, tuple(name) if isinstance(name, list | tuple) else (name,)
    if width and isinstance(name, str):
        names = tuple(f"{name}[{index}]" for index in range(width))
    if len(set(names)) != max(width, 1) or not all(isinstance(each, str) and each for each in names):
        raise ModelError(f"An effect needs a name, or a different one for each of its components, not {name!r}.")
    columns = tuple(
        each.name if isinstance(each, Column) else each for each in (by if isinstance(by, list | tuple) else [by])
    )
    if not columns or not all(isinstance(each, str) for each in columns):
        raise ModelError(f"by= for {name!r} must be the name of a column of the model's data, or a list of them.")
    arguments = distribution.arguments
    parts = [own(key, arguments) for key in ("mu", "sigma", "corr")] if width else [list(arguments.values())]
    children = tuple(part for group in parts for part in group)
    components = tuple(Latent(names, index, columns, children=children) for index in range(len(names)))
    return components if width else components[0]


def checked_quadrature(nodes: Any) -> int | None:
    if nodes is None:
        return None
    if isinstance(nodes, bool) or not (isinstance(nodes, Integral) and 1 <= int(nodes) <= MOST_NODES):
        raise ModelError(
            f"quadrature= must be a whole number of nodes from 1 (Laplace) to {MOST_NODES}, not {nodes!r}. "
            "Leave it out to raise the nodes until the result is stable."
        )
    return int(nodes)


@dataclass(frozen=True, eq=False)
class Groups:
    """The levels of one or several columns, and each row's."""

    by: tuple[str, ...]
    levels: pd.Index
    codes: Array
    source: pd.DataFrame

    @classmethod
    def of(cls, data: pd.DataFrame | None, by: tuple[str, ...]) -> "Groups":
        factors = [frames.factor(frames.column(data, name)) for name in by]
        assert data is not None
        codes, levels = factors[0].codes.astype(np.intp), pd.Index(factors[0].categories.array, name=by[0])
        if len(factors) > 1:
            for factor in factors[1:]:
                combined = codes * len(factor.categories) + factor.codes
                _, first, codes = np.unique(combined, return_index=True, return_inverse=True)
            levels = pd.MultiIndex.from_arrays([np.asarray(factor[first]) for factor in factors], names=by)
        return cls(by, levels, codes, data)

    @property
    def name(self) -> str:
        return ":".join(self.by)

    @cached_property
    def labels(self) -> pd.Index:
        if len(self.by) == 1:
            return self.levels
        return pd.Index([":".join(map(str, level)) for level in self.levels], name=self.name)

    @cached_property
    def first_rows(self) -> Array:
        first = np.zeros(len(self.levels), dtype=np.intp)
        first[self.codes[::-1]] = np.arange(len(self.codes))[::-1]
        return first

    def codes_on(self, data: pd.DataFrame | None) -> Array:
        """Each row's level, or −1 for a group that is new."""
        if data is self.source:
            return self.codes
        columns = [frames.column(data, name) for name in self.by]
        for position, values in enumerate(columns):
            frames.require_complete(values)
            known = self.levels.get_level_values(position).unique()
            unseen = values[known.get_indexer(values) < 0].drop_duplicates()
            is_respelt = _folded(unseen).isin(_folded(known))
            if is_respelt.any() and not isinstance(self.source[values.name].dtype, pd.CategoricalDtype):
                raise DataError(
                    f"Column {values.name!r} has the level {unseen[is_respelt].tolist()[0]!r}, which differs from one "
                    "of the model's groups only by its type, case or spaces. Write them alike, or rename the new group."
                )
        return self.levels.get_indexer(columns[0] if len(columns) == 1 else pd.MultiIndex.from_arrays(columns))


def _folded(levels: Any) -> pd.Index:
    return pd.Index(levels).astype("str").str.strip().str.casefold().str.removesuffix(".0")


@dataclass(frozen=True, eq=False)
class Effect:
    """One set of correlated effects. In each row, a component is its mean plus its group's *deviation*.

    The deviations have mean zero, and these `sds` and `correlations`, which are resolved scalars. If the written SDs
    vary from group to group, the effect `is_scaled`: its deviations have SDs of one, and are multiplied by those.
    """

    components: tuple[Latent, ...]
    groups: Groups
    sds: tuple[Expression, ...]
    correlations: tuple[Expression, ...]
    is_scaled: bool

    @property
    def names(self) -> tuple[str, ...]:
        return self.components[0].names

    @cached_property
    def deviations(self) -> list[Parameter]:
        count = len(self.groups.levels)
        return [Parameter(name, size=count, labels=pd.RangeIndex(count), is_deviation=True) for name in self.names]

    def correlation(self, first: int, second: int) -> Operand:
        pairs = list(combinations(range(len(self.names)), 2))
        return 1.0 if first == second else self.correlations[pairs.index((min(first, second), max(first, second)))]

    @cached_property
    def factor(self) -> list[list[Expression]]:
        """The rows of the lower Cholesky factor of the deviations' covariance."""
        rows = zip(self.sds, cholesky_entries(self.correlation, len(self.names)), strict=True)
        return [[sd if isinstance(entry, float) else sd * entry for entry in row] for sd, row in rows]

    def factors(self, values: Mapping[str, Array]) -> Array:
        """The factor at these values, in the last two axes. The one before is for the groups, if it differs by them."""
        entries = np.broadcast_arrays(*(evaluate(entry, values) for row in self.factor for entry in row))
        factors = np.zeros((*entries[0].shape, len(self.names), len(self.names)))
        factors[..., *np.tril_indices(len(self.names))] = np.stack(entries, axis=-1)
        return factors

    def draw(self, values: Mapping[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """New deviations for every group. The covariance may be singular."""
        sds, correlations = (
            np.array([evaluate(part, values)[0] for part in parts]) for parts in (self.sds, self.correlations)
        )
        variances, axes = np.linalg.eigh(np.nan_to_num(correlation_matrices(correlations)))
        if not (np.isfinite(sds).all() and sds.min() >= 0 and variances.min() > -1e-7):
            raise ModelError(
                f"These values give {self.names[0]!r} no distribution: each SD must be finite and at least zero, "
                "and the correlations must be possible together."
            )
        root = sds[:, None] * axes * np.sqrt(np.maximum(variances, 0.0))
        return dict(zip(self.names, root @ rng.normal(size=(len(sds), len(self.groups.levels))), strict=True))
