"""Bayes factors: against another model, or against fixed values of some parameters."""

from typing import Any

import numpy as np

from bayeskit.api.arguments import as_list, numbers
from bayeskit.declaration import targets
from bayeskit.declaration.evaluation import parameters_in
from bayeskit.declaration.expressions import Take
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.priors import prior_of
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.likelihood.comparable import require_comparable
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array


def held_at(declaration: Declaration, wanted: Any, null: Any) -> tuple[dict[str, Array], str]:
    """Each parameter's null values, with NaN for elements that stay free; and the hypothesis in words."""
    chosen = [each for item in as_list(wanted) for each in targets.targets(declaration, item)]
    values, held = np.ravel(numbers(null, "null=")), dict[str, Array]()
    if not chosen or len(values) not in (1, len(chosen)):
        raise ModelError(f"null= needs one value, or one for each of the {len(chosen)} targets.")
    for target, value in zip(chosen, np.broadcast_to(values, len(chosen)), strict=True):
        expression = target.expression
        element = expression.children[0] if isinstance(expression, Take) else expression
        if not isinstance(element, Parameter):
            names = " and ".join(dict.fromkeys(repr(each.name) for each in parameters_in(expression)))
            raise NotApplicableError(
                f"A point null fixes parameters themselves, and {target.name!r} is a function of {names}. Name the "
                "parameter, or declare the null as a model of its own and pass that."
            )
        parameter = declaration.parameters[element.name]
        if not (np.isfinite(value) and parameter.range.admits(np.array(value))):
            raise ModelError(
                f"The null value of {target.name!r} must be finite and in {parameter.domain}, not {value:g}."
            )
        own = held.setdefault(parameter.name, np.full(parameter.length, np.nan))
        own[expression.positions if isinstance(expression, Take) else 0] = value
    for name, own in held.items():
        _require_holdable(declaration, declaration.parameters[name], own, len(held) == len(declaration.reported))
    words = [
        f"{target.name} = {value:g}" for target, value in zip(chosen, np.broadcast_to(values, len(chosen)), strict=True)
    ]
    return held, ", ".join(words[:4]) + ", …" * (len(words) > 4)


def _require_holdable(declaration: Declaration, parameter: Parameter, values: Array, is_all: bool) -> None:
    """Elements that are tied together can be held only if nothing is left to sample."""
    tied = [each for each in declaration.reported if parameter.matrix and each.matrix == parameter.matrix]
    if not (parameter.structure or len(tied) > 1 or (prior_of(parameter).is_joint and not parameter.range.whole)):
        return
    if np.isnan(values).any() or not is_all or declaration.effects:
        raise NotApplicableError(
            f"The elements of {parameter.matrix or parameter.name!r} are tied together, so they can be fixed only with "
            "every other parameter. Declare the null as a model of its own and pass that."
        )
    if not parameter.admits(values):
        raise ModelError(f"The null values of {parameter.name!r} must be among the {parameter.domain}.")


def require_same_outcomes(first: Declaration, second: Declaration) -> None:
    kinds = [
        "partial" if each.is_cox else "conditional" if each.is_by_stratum else "profile" for each in (first, second)
    ]
    try:
        if kinds[0] != kinds[1]:
            raise NotApplicableError("These fits cannot be compared: one conditions on strata or on risk sets.")
        require_comparable(kinds[0], Problem(first), Problem(second))
    except NotApplicableError as reason:
        raise NotApplicableError(str(reason).replace("These fits", "These models")) from None
