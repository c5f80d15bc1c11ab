"""The variables of a PyMC model whose place, in the likelihood or in the prior, only its author knows."""

from collections.abc import Mapping

import pymc as pm
from pytensor.graph.traversal import ancestors

from bayeskit.bayes.foreign.scaled import rows_of, scaled_variables
from bayeskit.bayes.inputs import Tensor
from bayeskit.errors import ModelError, listing, suggestion
from bayeskit.numerics.arrays import Array

# Each Hessian costs two gradients for every parameter.
MOST_PARAMETERS = 250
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


def _varying(model: pm.Model, parts: list[Tensor]) -> list[Tensor]:
    """The arguments that hold a free variable. A Potential that is one number shows nothing of its rows."""
    rows = (rows_of(each) if each in model.potentials else each for each in parts)
    arguments = _arguments(model, [each for each in rows if each.ndim or each in model.basic_RVs])
    return [each for each in arguments if getattr(each, "dtype", "").startswith("float") and _free(model, [each])]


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
    undecided = [each for each in model.free_RVs if each in read and each.name not in roles]
    doubtful = [each for each in undecided if free_in(model, [each])]
    if not doubtful and sum(start[each.name].size for each in undecided) <= MOST_PARAMETERS:
        doubtful = scaled_variables(model, _varying(model, [*parts, *latents]), undecided, start)
    if unstated := [each.name for each in doubtful]:
        raise ModelError(
            f"{listing(unstated)} may be hierarchical: drawn from a distribution that other variables set, or scaled "
            f"by one. Say what each is: roles={{{unstated[0]!r}: 'latent'}} integrates it out as a random effect, and "
            "'parameter' maximises over it and ignores its distribution."
        )
    return parts, latents
