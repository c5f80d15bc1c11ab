"""How parameters are named and grouped in PyMC and ArviZ: one variable for each term or parameter."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeskit.declaration.effects import Effect
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.parameters import Parameter
from bayeskit.errors import ModelError, listing
from bayeskit.numerics.arrays import Array


def safe(name: str) -> str:
    """A name that PyMC and xarray accept: they reserve the slash, and `chain` and `draw`."""
    return f"{name}_" if name in ("chain", "draw") else name.replace("/", "∕")


@dataclass(frozen=True, eq=False)
class Variable:
    """A parameter, or the coefficients of a term. `labels` is None for a scalar."""

    name: str
    members: list[Parameter]
    labels: list[Any] | None

    @property
    def dimension(self) -> str:
        return f"{self.name}_dim"

    @property
    def length(self) -> int:
        return sum(member.length for member in self.members)

    def join(self, values: Mapping[str, Array]) -> Array:
        joined = np.concatenate([values[member.name] for member in self.members], axis=-1)
        return joined[..., 0] if self.labels is None else joined

    def split(self, joined: Array) -> dict[str, Array]:
        if len(self.members) == 1:
            return {self.members[0].name: joined[..., None] if self.labels is None else joined}
        return {member.name: joined[..., [index]] for index, member in enumerate(self.members)}


def plain_labels(labels: Any) -> list[Any]:
    return [label if isinstance(label, int | float | str) else str(label) for label in labels.tolist()]


def levels_of(effect: Effect) -> dict[str, list[Any]]:
    return {f"{safe(effect.groups.name)}_level": plain_labels(effect.groups.labels)}


def variables(declaration: Declaration, joint: bool = False) -> list[Variable]:
    """If `joint`, the several correlations of a formula's term are one variable, as their prior needs."""
    groups: dict[str, list[Parameter]] = {}
    for parameter in declaration.reported:
        groups.setdefault((joint and parameter.matrix) or parameter.term or parameter.name, []).append(parameter)
    found = []
    for name, members in groups.items():
        labels = None if members[0].labels is None else plain_labels(members[0].labels)
        if members[0].name != name:
            # With these labels ArviZ prints a coefficient under its own name, such as race[T.other].
            is_simple = all(member.name.startswith(f"{name}[") for member in members)
            labels = [member.name[len(name) + 1 : -1] if is_simple else member.name for member in members]
        found.append(Variable(safe(name), members, labels))
    return found


def require_priors(declaration: Declaration) -> None:
    if not declaration.reported:
        raise ModelError("This model has no parameter, so it has no posterior. It serves as the null in fit.versus().")
    lacking = [parameter for parameter in declaration.reported if parameter.prior is None]
    if lacking:
        first = lacking[0]
        example = (
            "bk.Normal(0, 10)"
            if first.range.is_real
            else "bk.HalfNormal(10)"
            if first.range.lower == 0
            else "bk.Uniform(lower, upper)"
        )
        raise ModelError(
            f"A posterior needs a prior for {listing(parameter.name for parameter in lacking)}. Give prior= where "
            f"each is declared, or call model.with_priors({{{first.name!r}: {example}}}) with scales that suit the "
            "data. Likelihoods need none: compare(posterior=False)."
        )
