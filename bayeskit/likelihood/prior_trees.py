"""A prior's log density as a tree over a layout's unconstrained vector, with a row for each element."""

import numpy as np

from bayeskit.declaration.distributions.law import Constraint
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.priors import prior_of
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.lowering import Lowering, compact, suits_levels
from bayeskit.likelihood.nodes import Call, Node, call, summed


def prior_tree(parameter: Parameter, layout: Layout, by_level: bool = False) -> Node:
    """It includes the Jacobian of the parameter's range in the layout. `by_level` spares a long vector a matrix."""
    prior, within, lower = prior_of(parameter), layout.parameters[parameter.name].range, Lowering(layout)
    values, free = lower(parameter), Lowering(layout, natural=True)(parameter)
    arguments = {name: lower(argument) for name, argument in prior.arguments.items()}
    parts: list[Node] = [Call(type(prior), (values, *arguments.values()))]
    for name, sign in zip(prior.edges, (1.0, -1.0), strict=True):
        if name:
            parts.append(call(Constraint, 0.0, call("multiply", sign, call("subtract", values, arguments[name]))))
    if within.is_bounded:
        parts += [call("log", call("expit", side)) for side in (free, call("negative", free))]
        parts.append(np.log([within.upper - within.lower]))
    elif not within.is_real:
        parts.append(free if within.upper == np.inf else call("negative", free))
    tree, own = summed(parts), layout.positions[parameter.name]
    return compact([tree], own if by_level and suits_levels([tree], own) else range(0))[0]
