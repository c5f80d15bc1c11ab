"""What a PyMC model's variables are: parameters with their ranges, latents, and the parts of its likelihood."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from numbers import Real
from typing import Any, NoReturn

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.transforms import _default_transform
from pymc.initial_point import make_initial_point_fn
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors

from bayeskit.bayes.foreign.deterministics import as_derived
from bayeskit.bayes.foreign.roles import MOST_PARAMETERS, checked_roles, free_in
from bayeskit.bayes.inputs import Tensor
from bayeskit.declaration.model import Declaration, Origin
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.ranges import NONNEGATIVE, REAL, UNIT, Range
from bayeskit.errors import ModelError, NotApplicableError, listing, suggestion
from bayeskit.numerics.arrays import Array


@dataclass(frozen=True)
class Reading:
    """`members` are the parameters that stand for each free variable in the likelihood, and `start` their values.

    `parts` are the observed variables and Potentials of the likelihood. `prior_ends` name each element with a
    finite end that only its prior gave it. `initvals` are the starting values that the user stated.
    """

    model: pm.Model
    declaration: Declaration
    members: dict[str, list[Parameter]]
    start: dict[str, Array]
    parts: list[Tensor]
    latents: list[Tensor]
    roles: Mapping[str, str]
    prior_ends: dict[str, tuple[float, ...]]
    is_cut_off: bool
    initvals: dict[str, Array]

    @property
    def observed(self) -> list[Array]:
        return [np.asarray(_value(self.model.rvs_to_values[each]), dtype=float) for each in self.model.observed_RVs]

    @property
    def description(self) -> str:
        assert self.declaration.origin is not None
        ranges = [
            f"{each.name} ∈ {each.domain}"
            + f", {each.length:,} values" * each.is_vector
            + "  (from its prior)" * (each.element_names[0] in self.prior_ends)
            for each in self.declaration.reported
        ]
        sections = {
            self.declaration.origin.heading: self.model.str_repr().splitlines(),
            "Parameters of the likelihood": [*ranges, *self.declaration.origin.notes],
        }
        return "\n\n".join("\n  ".join([heading, *lines]) for heading, lines in sections.items())


def _value(tensor: Tensor) -> Array:
    return tensor.data if hasattr(tensor, "data") and not callable(tensor.data) else tensor.eval(mode="FAST_COMPILE")


def read(given: Any, ranges: Any, roles: Any) -> Reading:
    if not isinstance(given, pm.Model):
        raise ModelError(f"from_pymc() takes a pm.Model, not a {type(given).__name__}.")
    if not (isinstance(ranges, Mapping) and isinstance(roles, Mapping)):
        raise ModelError("ranges= and roles= are dicts by name, such as ranges={'b': (0, None)}.")
    if discrete := [each.name for each in given.free_RVs if not each.dtype.startswith("float")]:
        raise NotApplicableError(
            f"A likelihood from PyMC needs continuous parameters, and {listing(discrete)} is discrete. Sum it out, as "
            "pm.Mixture does, or declare the model with bk.integer."
        )
    model, start = _copied(given)
    parts, latents = checked_roles(model, roles, start)
    read_by_likelihood = set(free_in(model, [*parts, *latents])).difference(latents)
    chosen = [each for each in model.free_RVs if each in read_by_likelihood]
    if not 1 <= (size := sum(start[each.name].size for each in chosen)) <= MOST_PARAMETERS:
        raise ModelError(
            f"A likelihood from PyMC may have 1 to {MOST_PARAMETERS} parameters, and this one has {size:,}. "
            "If some are random effects, say so with roles=."
        )
    members, prior_ends, unused = {}, dict[str, tuple[float, ...]](), dict(ranges)
    is_cut_off = False
    for variable in chosen:
        whole = _parameter(model, variable, start[variable.name].shape)
        stated = [_stated(unused.pop(name, ranges.get(variable.name)), name) for name in whole.element_names]
        unused.pop(variable.name, None)
        if whole.structure and any(stated):
            raise ModelError(f"{whole.name!r} ranges over {whole.domain}, which ranges= cannot change.")
        supports = (
            [None] * whole.length if whole.structure else _supports(model, variable, start[variable.name].shape, stated)
        )
        members[variable.name] = _members(
            whole, [own or support or REAL for own, support in zip(stated, supports, strict=True)]
        )
        for name, own, support in zip(whole.element_names, stated, supports, strict=True):
            if support and not own and not support.is_real:
                prior_ends[name] = tuple(end for end in (support.lower, support.upper) if np.isfinite(end))
            is_cut_off |= bool(own and not (support and support.covers(own)))
    for name in unused:
        known = [name for each in members.values() for member in each for name in (member.name, *member.element_names)]
        raise ModelError(f"ranges= names {name!r}, which is no parameter of the likelihood. {suggestion(name, known)}")
    others = [each.name for each in model.free_RVs if each not in read_by_likelihood and each not in latents]
    declaration = _declaration(model, members, parts, latents, others)
    initvals = {each.name: start[each.name] for each, value in given.rvs_to_initial_values.items() if value is not None}
    return Reading(model, declaration, members, start, parts, latents, dict(roles), prior_ends, is_cut_off, initvals)


def _copied(given: pm.Model) -> tuple[pm.Model, dict[str, Array]]:
    """A copy, so that later changes to the user's own do not matter; and a value of each free variable to start at."""
    start, initial = make_initial_point_fn(model=given, return_transformed=False)(0), given.rvs_to_initial_values
    # PyMC copies only a model with no stated starting values.
    given.rvs_to_initial_values = dict.fromkeys(initial)
    try:
        return given.copy(), {name: np.asarray(value, dtype=float) for name, value in start.items()}
    finally:
        given.rvs_to_initial_values = initial


def _declaration(
    model: pm.Model, members: dict[str, list[Parameter]], parts: list[Tensor], latents: list[Tensor], others: list[str]
) -> Declaration:
    def redeclare(data: Any) -> NoReturn:
        raise NotApplicableError("Change a PyMC model's data with pm.set_data, and call from_pymc again.")

    derived = as_derived(model, members)
    left = [each.name for each in model.deterministics if each.name not in derived]
    findings = {
        "Integrated out, by Laplace's approximation": [each.name for each in latents],
        "Only in priors, so not in the likelihood": others,
        "Not targets, being no short elementwise function of the parameters": left,
    }
    notes = tuple(f"{finding}: {listing(names)}." for finding, names in findings.items() if names)
    origin = Origin(f"PyMC model of {', '.join(each.name for each in parts)}", (), notes, redeclare)
    parameters = {member.name: member for each in members.values() for member in each}
    return Declaration(None, {}, parameters, {}, derived, origin)


def _transform(model: pm.Model, variable: Tensor) -> Any:
    return model.rvs_to_transforms[variable] or _default_transform(variable.owner.op, variable)


def _parameter(model: pm.Model, variable: Tensor, shape: tuple[int, ...]) -> Parameter:
    """With a label for each element, but no range yet."""
    if not shape:
        return Parameter(variable.name)
    dims = model.named_vars_to_dims.get(variable.name) or [None] * len(shape)
    axes = [model.coords.get(dim) or range(length) for dim, length in zip(dims, shape, strict=True)]
    labels = pd.Index([",".join(map(str, cell)) for cell in product(*axes)])
    labels = labels if labels.is_unique else pd.Index(list(map(str, range(len(labels)))))
    transform = _transform(model, variable)
    structure = {type(transforms.simplex): "simplex", type(transforms.ordered): "ordered"}.get(type(transform))
    if structure and (
        len(shape) > 1 or getattr(transform, "positive", False) or not getattr(transform, "ascending", True)
    ):
        raise _unknown_range(variable, transform)
    return Parameter(variable.name, by=str(dims[0]), size=len(labels), labels=labels, structure=structure)


def _unknown_range(variable: Tensor, transform: Any) -> NotApplicableError:
    return NotApplicableError(
        f"The elements of {variable.name!r} are tied together by PyMC's {transform.name} transform, which bayeskit "
        "cannot search. Build it from plain variables, such as SDs and a correlation."
    )


def _supports(model: pm.Model, variable: Tensor, shape: tuple[int, ...], stated: list[Range | None]) -> list[Any]:
    """The prior's range for each element. None if that depends on other variables, and so must be stated."""
    transform, count = _transform(model, variable), int(np.prod(shape))
    plain = {type(None): REAL, type(transforms.log): NONNEGATIVE, type(transforms.logodds): UNIT}
    plain |= {type(transforms.log_exp_m1): NONNEGATIVE, type(transforms.circular): Range(-np.pi, np.pi)}
    if type(transform) in plain:
        return [plain[type(transform)]] * count
    if not hasattr(transform, "args_fn"):
        raise _unknown_range(variable, transform)
    ends = transform.args_fn(*variable.owner.inputs)
    if set(model.free_RVs).intersection(ancestors([end for end in ends if isinstance(end, Variable)])):
        if all(stated):
            return [None] * count
        raise ModelError(f"The prior's range for {variable.name!r} depends on other variables. Give one with ranges=.")
    lower, upper = (
        np.broadcast_to(side * np.inf if end is None else _value(pt.as_tensor(end)), shape).ravel()
        for side, end in zip((-1, 1), ends, strict=True)
    )
    return [Range(float(low), float(high)) for low, high in zip(lower, upper, strict=True)]


def _stated(given: Any, name: str) -> Range | None:
    if given is None:
        return None
    is_pair = isinstance(given, tuple | list) and len(given) == 2
    ends = [side * np.inf if end is None else end for side, end in zip((-1, 1), given, strict=True)] if is_pair else []
    if not (is_pair and all(isinstance(end, Real) for end in ends) and ends[0] < ends[1]):
        raise ModelError(f"The range of {name!r} must be (lower, upper), with None for no limit, not {given!r}.")
    return Range(float(ends[0]), float(ends[1]))


def _members(whole: Parameter, ranges: list[Range]) -> list[Parameter]:
    """Elements with different ranges are parameters of their own, as a formula term's coefficients are."""
    if len(set(ranges)) == 1:
        return [replace(whole, range=ranges[0])]
    return [Parameter(name, own, term=whole.name) for name, own in zip(whole.element_names, ranges, strict=True)]
