"""Tying a model's random effects to their groups, and checking them."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayeskit.declaration.effects import Effect, Groups
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import Constant, Expression, Latent, Take, as_expression, walk
from bayeskit.declaration.observation import Observation
from bayeskit.declaration.resolution import Resolver
from bayeskit.errors import DataError, ModelError
from bayeskit.tables import frames


def tie_effects(observations: Mapping[str, Observation], resolver: Resolver) -> tuple[Effect, ...]:
    """The effects, each after any that its own distribution uses. The resolver learns of them as they are found."""
    written: dict[tuple[str, ...], Latent] = {}
    for part in walk(*(part for each in observations.values() for part in each.expressions())):
        if isinstance(part, Latent):
            first = written.setdefault(part.names, part)
            if (first.by, repr(first.children)) != (part.by, repr(part.children)):
                raise _named_twice(part.name)
    taken = {*resolver.parameters, *observations}
    for name in (name for names in written for name in names):
        if name in taken:
            raise _named_twice(name)
        taken.add(name)
    groups = {by: Groups.of(resolver.data, by) for by in dict.fromkeys(each.by for each in written.values())}
    for each in sorted(written.values(), key=lambda each: sum(isinstance(part, Latent) for part in walk(each))):
        resolver.effects = (*resolver.effects, _tied(each, groups[each.by], resolver))
    return tuple(resolver.effects)


def _named_twice(name: str) -> ModelError:
    return ModelError(f"{name!r} names a random effect and something else too. Declare it once, or rename one.")


def _tied(written: Latent, groups: Groups, resolver: Resolver) -> Effect:
    components = tuple(replace(written, index=index) for index in range(len(written.names)))
    if len(groups.levels) < 2 and parameters_in(*(each.sd for each in components)):
        raise DataError(
            f"The rows all have {groups.name} = {str(groups.labels[0])!r}, and one group cannot show how groups vary. "
            f"Remove the random effect {written.name!r}, or check any filter that was applied to the data."
        )
    for argument in written.children:
        _require_constant_within(groups, resolver(argument, rows=True), written.name, resolver)
    sds = tuple(resolver(each.sd, rows=True) for each in components)
    correlations = tuple(resolver(each, rows=True) for each in written.correlations)
    if any(map(resolver.shape, correlations)):
        raise ModelError(f"The correlations of {written.name!r} must be the same in every group.")
    for sd in sds:
        if not parameters_in(sd) and not (evaluate(sd, {}) >= 0).all():
            raise DataError(f"The SD of {written.name!r}, {sd}, is negative in some rows. Correct those.")
    is_scaled = any(map(resolver.shape, sds))
    return Effect(components, groups, (as_expression(1.0),) * len(sds) if is_scaled else sds, correlations, is_scaled)


def _require_constant_within(groups: Groups, argument: Expression, name: str, resolver: Resolver) -> None:
    rows = len(groups.codes)
    if resolver.shape(argument) not in ((), (1,), (rows,)):
        raise DataError(f"In the effect {name!r}, {argument} must be one value, or one for each of the {rows:,} rows.")
    for part in walk(argument) if resolver.shape(argument) else ():
        values = part.value if isinstance(part, Constant) else part.positions if isinstance(part, Take) else np.zeros(0)
        if values.shape[:1] == (rows,):
            differs = (values != values[groups.first_rows[groups.codes]]).reshape(rows, -1).any(axis=1)
            if differs.any():
                source = part.children[0] if isinstance(part, Take) else part
                raise DataError(
                    f"The effect {name!r} has one value for each {groups.name}, but {source} varies within one, at "
                    f"{frames.place(groups.source.index, int(differs.argmax()))}. Add that part outside bk.latent or, "
                    "if labels repeat in different parents, give by= both columns."
                )
