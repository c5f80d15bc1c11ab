"""Every parameter's value under a hypothesis about a target."""

from typing import Any

import numpy as np

from bayeskit.declaration.drawing import Values
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import Take
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.simulation import simulated_values
from bayeskit.declaration.targets import Target
from bayeskit.errors import ModelError, listing
from bayeskit.numerics.arrays import Array

# Where a parameter is tried, on its unbounded scale.
TRIALS = np.concatenate([[-np.inf], -np.logspace(12, -9, 211), [0.0], np.logspace(-9, 12, 211), [np.inf]])

type Element = tuple[Parameter, int]


def by_element(declaration: Declaration, truth: Any) -> dict[str, Any]:
    """The truth with each whole vector split into its elements."""
    if not (truth is None or hasattr(truth, "items")):
        raise ModelError("truth= gives the other parameters' values by name, such as {'sigma': 1} or fit.estimates.")
    given = {} if truth is None else dict(truth.items())
    for parameter in declaration.reported:
        if parameter.is_vector and parameter.name in given:
            own = given.pop(parameter.name)
            if hasattr(own, "items"):
                given |= {f"{parameter.name}[{label}]": value for label, value in own.items()}
            elif np.size(own) in (1, parameter.length):
                given |= dict(
                    zip(parameter.element_names, np.broadcast_to(own, parameter.length).tolist(), strict=True)
                )
            else:
                raise ModelError(f"In truth=, {parameter.name!r} needs {parameter.length} numbers.")
    return given


def _moving(target: Target) -> dict[str, Element]:
    """The elements that the target depends on."""
    rng, parameters = np.random.default_rng(0), parameters_in(target.expression)
    values = {each.name: each.range.constrain(rng.uniform(0.1, 0.2, each.length)) for each in parameters}
    moving, value = {}, evaluate(target.expression, values)
    for parameter in parameters:
        for index, name in enumerate(parameter.element_names):
            changed = values[parameter.name] * np.where(np.arange(parameter.length) == index, 1.01, 1.0)
            if not np.array_equal(
                evaluate(target.expression, values | {parameter.name: changed}), value, equal_nan=True
            ):
                moving[name] = parameter, index
    return moving


def truth_at(declaration: Declaration, target: Target, truth: Any, value: float) -> Values:
    """The one parameter of the target's that the truth leaves out takes whatever value gives the target this one."""
    given, moving = by_element(declaration, truth), _moving(target)
    left = list(moving) if len(moving) == 1 else [name for name in moving if name not in given]
    if len(left) != 1:
        raise ModelError(
            f"{target.name!r} depends on {listing(moving)}. In truth=, give all of them but one, which each hypothesis "
            f"then sets. {f'It leaves out {listing(left)}.' if left else 'Drop that one from it.'}"
        )
    (parameter, index), needed = moving[left[0]], [n for each in declaration.reported for n in each.element_names]
    if missing := [name for name in needed if name not in given and name != left[0]]:
        raise ModelError(
            f"Simulating needs a true value of {listing(missing)}. Give truth={{{missing[0]!r}: ...}}, or with pilot "
            "data truth=model.fit().estimates."
        )
    if target.expression is parameter or (
        isinstance(target.expression, Take) and target.expression.children[0] is parameter
    ):
        if parameter.structure == "simplex":
            others = [name for name in parameter.element_names if name != left[0]]
            given |= {name: given[name] * (1 - value) / sum(given[each] for each in others) for name in others}
        return simulated_values(declaration, given | {left[0]: value})
    if parameter.structure or parameter.range.whole:
        raise ModelError(f"A hypothesis cannot set {left[0]!r} through {target.name!r}. Plan for another target.")
    values = simulated_values(declaration, given | {left[0]: float(parameter.range.constrain(np.array(0.5)))})
    return simulated_values(declaration, given | {left[0]: _solved(target, values, (parameter, index), value)})


def _solved(target: Target, values: Values, element: Element, wanted: float) -> float:
    from scipy.optimize import brentq

    parameter, index = element

    def miss(free: Array | float) -> float:
        own = np.where(
            np.arange(parameter.length) == index, parameter.range.constrain(np.array(free)), values[parameter.name]
        )
        return float(evaluate(target.expression, values | {parameter.name: own})[0] - wanted)

    misses = np.array([miss(free) for free in TRIALS])
    known = np.flatnonzero(~np.isnan(misses) & (misses != 0) & np.isfinite(TRIALS))
    changes = np.flatnonzero(np.diff(np.sign(misses[known])))
    roots = [
        brentq(lambda free: np.arctan(miss(free)), *TRIALS[known[[j, j + 1]]], xtol=1e-300, rtol=1e-15, maxiter=2000)
        for j in changes
    ]
    # A change of sign may be a pole.
    roots = [root for root in roots if abs(miss(root)) < 1e-8 * (1 + abs(wanted))] or list(TRIALS[misses == 0][:1])
    if len(roots) != 1:
        name = parameter.element_names[index]
        raise ModelError(
            f"With the others as in truth=, {'several values' if roots else 'no value'} of {name!r} would make "
            f"{target.name!r} {wanted:g}. Change truth= or the hypothesis."
        )
    return float(parameter.range.constrain(np.array(roots[0])))
