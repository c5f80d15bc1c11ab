"""The variables of a PyMC model whose place, in the likelihood or in the prior, only its author knows."""

from collections.abc import Mapping

import pymc as pm
from pymc.distributions.distribution import support_point
from pymc.distributions.transforms import _default_transform
from pytensor.graph.traversal import ancestors
from pytensor.scalar import Mul, TrueDiv
from pytensor.tensor.math import Dot

from bayeskit.bayes.inputs import Tensor
from bayeskit.errors import ModelError, listing, suggestion
from bayeskit.numerics.arrays import Array

VARIABLE_ROLES, POTENTIAL_ROLES = ("latent", "parameter"), ("likelihood", "prior")


def _graph_of(model: pm.Model, tensors: list[Tensor]) -> list[Tensor]:
    """All that they are computed from, back to the random variables."""
    return list(ancestors(tensors, blockers=model.basic_RVs))


def _arguments(model: pm.Model, parts: list[Tensor]) -> list[Tensor]:
    """A Potential itself, or what a random variable's distribution is given."""
    return [part for each in parts for part in (each.owner.inputs if each in model.basic_RVs else [each])]


def _free(model: pm.Model, tensors: list[Tensor]) -> list[Tensor]:
    return [each for each in _graph_of(model, tensors) if each in model.free_RVs]


def free_in(model: pm.Model, parts: list[Tensor]) -> list[Tensor]:
    """The free variables that the densities of these read directly."""
    return _free(model, _arguments(model, parts))


def checked_roles(
    model: pm.Model, roles: Mapping[str, str], start: dict[str, Array]
) -> tuple[list[Tensor], list[Tensor]]:
    """The parts of the likelihood, and the latent variables."""
    choices = {each.name: VARIABLE_ROLES for each in model.free_RVs} | {
        each.name: POTENTIAL_ROLES for each in model.potentials
    }
    for name, role in roles.items():
        if name not in choices:
            raise ModelError(
                f"roles= names {name!r}, which is no free variable or Potential. {suggestion(name, choices)}"
            )
        if role not in choices[name]:
            raise ModelError(f"The role of {name!r} is {' or '.join(map(repr, choices[name]))}, not {role!r}.")
    if unstated := [each.name for each in model.potentials if each.name not in roles]:
        raise ModelError(
            f"A Potential may belong to the likelihood or to the prior. Say which for {listing(unstated)}: "
            f"roles={{{unstated[0]!r}: 'likelihood'}} counts it, and 'prior' leaves it out."
        )
    parts = [*model.observed_RVs, *(each for each in model.potentials if roles[each.name] == "likelihood")]
    if not parts:
        raise ModelError("This PyMC model observes nothing, so it has no likelihood. Give a variable observed=.")
    latents = [each for each in model.free_RVs if roles.get(each.name) == "latent"]
    read = free_in(model, [*parts, *latents])
    doubtful = {*(each for each in read if free_in(model, [each])), *_scaled_vectors(model, [*parts, *latents], start)}
    if unstated := [each.name for each in model.free_RVs if each in doubtful and each.name not in roles]:
        raise ModelError(
            f"{listing(unstated)} may be hierarchical: drawn from a distribution that other variables set, or scaled "
            f"by one. Say what each is: roles={{{unstated[0]!r}: 'latent'}} integrates it out as a random effect, and "
            "'parameter' maximises over it and ignores its distribution."
        )
    return parts, latents


def _scaled_vectors(model: pm.Model, parts: list[Tensor], start: dict[str, Array]) -> list[Tensor]:
    """Vectors that are centred on zero and multiplied by another free variable, as a non-centred effect is."""
    found = []
    for tensor in (each for each in _graph_of(model, _arguments(model, parts)) if each.owner):
        operation = getattr(tensor.owner.op, "core_op", tensor.owner.op)
        if isinstance(operation, Dot) or isinstance(getattr(operation, "scalar_op", None), Mul | TrueDiv):
            sides = [_free(model, [side]) for side in tensor.owner.inputs]
            if sum(map(bool, sides)) > 1:
                # A side with several variables is a sum such as a whole predictor, not a standardised effect.
                lone = [side[0] for side in sides if len(side) == 1]
                found += [each for each in lone if start[each.name].size > 1 and _is_standardised(model, each)]
    return found


def _is_standardised(model: pm.Model, variable: Tensor) -> bool:
    """Whether its prior is on the whole line about zero. Any stated starting value has no part in that."""
    if free_in(model, [variable]) or _default_transform(variable.owner.op, variable) is not None:
        return False
    try:
        return not support_point(variable).eval(mode="FAST_COMPILE").any()
    except NotImplementedError:
        return True
