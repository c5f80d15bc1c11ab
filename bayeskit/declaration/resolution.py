"""Tying expressions to data: columns become numbers, and levels become positions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.averaging import Averaging
from bayeskit.declaration.distributions.priors import CorrelatedNormal
from bayeskit.declaration.effects import Effect
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import (
    Apply,
    Average,
    Column,
    Constant,
    DataDependent,
    Dot,
    Expression,
    Fold,
    Latent,
    Pick,
    Reduce,
    Several,
    Stack,
    Take,
    as_expression,
    walk,
    with_children,
)
from bayeskit.declaration.observation import Observation
from bayeskit.declaration.parameters import Parameter
from bayeskit.errors import DataError, ModelError, suggestion
from bayeskit.numerics.arrays import Array
from bayeskit.tables import frames


def grouping(data: pd.DataFrame | None, by: str | tuple[str, ...]) -> pd.Series:
    """The column that a parameter varies by, or the combinations of several."""
    if isinstance(by, str):
        return frames.column(data, by)
    first, *others = (frames.column(data, name).astype("str") for name in by)
    return first.str.cat(others, sep=" × ")


def columns_in(*expressions: Expression, groups: bool = True) -> list[str]:
    """Without `groups`, the columns that only group random effects are left out."""
    names: list[str] = []
    for current in walk(*expressions):
        if isinstance(current, Column):
            names.append(current.name)
        elif isinstance(current, Pick) and isinstance(current.key, Column):
            names.append(current.key.name)
        elif isinstance(current, Parameter) and current.by:
            names.extend([current.by] if isinstance(current.by, str) else current.by)
        elif isinstance(current, Latent) and groups:
            names.extend(current.by)
        elif isinstance(current, DataDependent):
            names.extend(current.columns())
    return list(dict.fromkeys(names))


class Resolver:
    """Resolves expressions against one frame.

    Among `rows`, a `by=` parameter stands for its value in each row; elsewhere for one value a level. Without
    `groups`, no row belongs to a known group, and the deviations are only there to be averaged over or set to zero.
    A mean or sum of columns is always of the model's own rows, which are those of `home` if it is given.
    """

    def __init__(
        self,
        data: pd.DataFrame | None,
        parameters: Mapping[str, Parameter],
        observations: Mapping[str, Observation],
        effects: Sequence[Effect] = (),
        groups: bool = True,
        home: pd.DataFrame | None = None,
    ) -> None:
        self.data, self.parameters, self.observations = data, parameters, observations
        self.effects, self._groups, self._home = effects, groups, data if home is None else home
        self._done: dict[tuple[Any, bool], Expression] = {}
        self.shape = Fold(self._shape)

    def __call__(self, expression: Expression, rows: bool) -> Expression:
        key = (expression.name if isinstance(expression, Parameter) else expression, rows)
        if key not in self._done:
            self._done[key] = resolved = self._resolve(expression, rows)
            self.shape(resolved)
        return self._done[key]

    def _resolve(self, current: Expression, rows: bool) -> Expression:
        match current:
            case Column():
                values = frames.column(self.data, current.name)
                return Constant(frames.numbers(values), current.name, values.index)
            case Parameter():
                return self._parameter(current, rows)
            case Latent():
                return self._latent(current, rows)
            case DataDependent():
                return self(current.on(self.data), rows)
            case Pick():
                vector = self(current.children[0], rows=False)
                return Take(self._positions(current, vector), children=(vector,))
            case Average():
                return self._average(current)
            case Reduce():
                parts = list(walk(current))
                rows = any(isinstance(p, Column) for p in parts) and not any(isinstance(p, Latent) for p in parts)
                if rows and self._home is not self.data:
                    return Resolver(self._home, self.parameters, self.observations, self.effects)(current, rows)
            case Dot():
                rows = False
        return with_children(current, [self(child, rows) for child in current.children])

    def _parameter(self, written: Parameter, rows: bool) -> Expression:
        if written.name not in self.parameters:
            raise ModelError(
                f"{written.name!r} is not a parameter of any observation in this model. "
                f"{suggestion(written.name, self.parameters)}"
            )
        parameter = self.parameters[written.name]
        if not rows or parameter.by is None:
            return parameter
        assert parameter.labels is not None
        return Take(frames.level_codes(grouping(self.data, parameter.by), parameter.labels), children=(parameter,))

    def _latent(self, written: Latent, rows: bool) -> Expression:
        effect = next((effect for effect in self.effects if effect.names == written.names), None)
        if effect is None or not rows:
            raise ModelError(
                f"{written.name!r} is a random effect. It stands for each row's own group inside an observation, and "
                "cannot be indexed, summed or made a target. fit.effects() predicts it, and sample() draws it."
            )
        codes = effect.groups.codes_on(self.data) if self._groups else np.array(0)
        deviation: Expression = Take(codes, children=(effect.deviations[written.index],))
        if codes.min(initial=0) < 0:
            deviation = as_expression(codes >= 0) * deviation
        if effect.is_scaled:
            deviation = self(written.sd, rows) * deviation
        is_centred = isinstance(written.mean, Constant) and not written.mean.value.any()
        return deviation if is_centred else self(written.mean, rows) + deviation

    def labels(self, vector: Expression) -> pd.Index:
        """The levels that a resolved vector runs over, or else its positions."""
        length = self.shape(vector)[0]
        for parameter in parameters_in(vector):
            if (
                (parameter.by or parameter.structure)
                and parameter.length == length
                and not any(isinstance(n, Take) for n in walk(vector))
            ):
                return parameter.labels
        return pd.RangeIndex(length)

    def _positions(self, pick: Pick, vector: Expression) -> Array:
        if len(self.shape(vector)) != 1:
            raise ModelError(f"{pick.children[0]} is not a vector, so it cannot be indexed.")
        labels, key = self.labels(vector), pick.key
        if isinstance(key, slice):
            return np.arange(len(labels))[key]
        if isinstance(key, Column):
            return frames.level_codes(frames.column(self.data, key.name), labels)
        keys = np.atleast_1d(key)
        positions = labels.get_indexer(keys)
        is_positional = isinstance(labels, pd.RangeIndex) or labels.dtype.kind not in "iuf"
        if (positions < 0).any() and keys.dtype.kind in "iu" and is_positional:
            positions = pd.RangeIndex(len(labels)).get_indexer(np.where(keys < 0, keys + len(labels), keys))
        elif (positions < 0).any():
            positions = labels.astype("str").get_indexer(keys.astype(str))
        if (positions < 0).any():
            unknown = keys[positions < 0][0]
            raise ModelError(f"{pick.children[0]} has no element {str(unknown)!r}. {suggestion(unknown, labels)}")
        return positions.reshape(np.shape(key))

    def _average(self, average: Average) -> Expression:
        if average.observation not in self.observations:
            raise ModelError(f"{average} belongs to another model: this one has no {average.observation!r}.")
        observation = self.observations[average.observation]
        mean = observation.response(average.category)
        data, used = self.data, columns_in(mean, groups=False)
        for name, value in average.settings:
            if name not in used:
                raise DataError(
                    f"The mean of {average.observation!r} uses no column {name!r}. {suggestion(name, used)}"
                )
            assert data is not None
            data = data.assign(**{name: value})
        weights = None if observation.weights is None else evaluate(self(observation.weights, rows=True), {})
        weights = weights if weights is not None and len(weights) > 1 else None
        if self.effects and data is not None and used and not has_arrays(mean):
            # Each row is about to be repeated for every node, so equal rows are merged first.
            data, weights = frames.merged_rows(data, used, weights)
        resolver = Resolver(data, self.parameters, self.observations, self.effects, False, self._home)
        per_row = resolver(mean, rows=True)
        if self.effects:
            averaging = Averaging(per_row, self.effects, resolver.shape)
            per_row, weights = averaging.expanded, averaging.row_weights(weights)
        return Reduce("mean", weights, children=(per_row,))

    def _shape(self, current: Expression, shapes: list[tuple[int, ...]]) -> tuple[int, ...]:
        match current:
            case Constant():
                return current.value.shape
            case Parameter():
                return (current.length,) if current.is_vector else ()
            case Take():
                return current.positions.shape
            case Stack():
                return (len(shapes),)
            case Dot():
                if not shapes[0] or shapes[0][-1:] != shapes[1]:
                    raise ModelError(f"In {current}, shapes {shapes[0]} and {shapes[1]} do not match. Check size=.")
                return shapes[0][:-1]
            case Apply() | Several():
                return common_shape(shapes, current)
        common_shape(shapes, current)
        return ()


def has_arrays(written: Expression) -> bool:
    """Whether an expression holds vectors that are not columns, and so cannot be moved to other rows."""
    return any(
        (isinstance(part, Constant) and part.value.ndim)
        or (isinstance(part, Pick) and isinstance(part.key, np.ndarray | slice))
        or (isinstance(part, Parameter) and part.size and not part.structure)
        or isinstance(part, Reduce)
        for part in walk(written)
    )


def common_shape(shapes: list[tuple[int, ...]], where: object) -> tuple[int, ...]:
    if any(len(shape) > 1 for shape in shapes):
        raise ModelError(f"In {where}, a matrix appears outside a product. Use it as matrix @ vector.")
    lengths = sorted({shape[0] for shape in shapes if shape} - {1})
    if len(lengths) > 1:
        raise DataError(f"In {where}, lengths {lengths[0]:,} and {lengths[1]:,} do not match. Give one value per row.")
    return (lengths[0],) if lengths else max(shapes, key=len)


def labelled(parameter: Parameter, data: pd.DataFrame | None) -> Parameter:
    """The parameter with its levels or positions filled in, checked against its prior and its start."""
    if parameter.by is not None:
        parameter = replace(parameter, labels=pd.Index(frames.factor(grouping(data, parameter.by)).categories.array))
    elif parameter.size is not None and parameter.labels is None:
        parameter = replace(parameter, labels=pd.RangeIndex(parameter.size))
    if parameter.start is not None and parameter.start.shape not in ((), (parameter.length,)):
        raise ModelError(f"start= for {parameter.name!r} must have 1 or {parameter.length} values.")
    if isinstance(parameter.prior, CorrelatedNormal) and len(parameter.prior.factor) != parameter.length:
        raise ModelError(
            f"The prior of {parameter.name!r} must have a component for each of {parameter.length} values."
        )
    for name, argument in parameter.prior.arguments.items() if parameter.prior else ():
        assert parameter.prior is not None
        domain = parameter.prior.domains[name]
        if isinstance(argument, Constant) and not (
            argument.value.shape in ((), (parameter.length,)) and domain.admits(argument.value).all()
        ):
            raise ModelError(
                f"{name} in the prior of {parameter.name!r} must be {domain.in_words()}, or {parameter.length} of them."
            )
    return parameter
