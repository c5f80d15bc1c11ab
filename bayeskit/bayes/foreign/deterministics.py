"""A PyMC model's Deterministics as derived quantities, where they are elementwise functions of its parameters."""

from contextlib import suppress
from functools import partial, reduce

import numpy as np
import pymc as pm
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.subtensor import Subtensor

from bayeskit.bayes.inputs import Tensor
from bayeskit.declaration import functions
from bayeskit.declaration.evaluation import parameters_in
from bayeskit.declaration.expressions import Expression, Stack, apply, as_expression
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.resolution import Resolver
from bayeskit.errors import BayeskitError, NotApplicableError

# By the class of PyTensor's scalar operation.
OPERATIONS = {"Add": "add", "Sub": "subtract", "Mul": "multiply", "TrueDiv": "divide", "Pow": "power"}
OPERATIONS |= {"Neg": "negative", "Sigmoid": "expit", "GammaLn": "loggamma"}
OPERATIONS |= {
    name: name.lower() for name in ("Exp", "Log", "Log1p", "Expm1", "Sqrt", "Abs", "Sin", "Cos", "Tanh", "Reciprocal")
}


def as_derived(model: pm.Model, members: dict[str, list[Parameter]]) -> dict[str, Expression]:
    """One with more values than any parameter has is a value for each row, and so no target."""
    parameters = {member.name: member for each in members.values() for member in each}
    resolver, derived = Resolver(None, parameters, {}), {}
    longest = max(sum(member.length for member in each) for each in members.values())
    for deterministic in model.deterministics:
        with suppress(BayeskitError, RecursionError):
            expression = _expression(model, members, deterministic)
            if deterministic.ndim <= 1 and np.prod(resolver.shape(resolver(expression, rows=False))) <= longest:
                derived[deterministic.name] = expression
    return {name: each for name, each in derived.items() if parameters_in(each)}


def _expression(model: pm.Model, members: dict[str, list[Parameter]], tensor: Tensor) -> Expression:
    if tensor in model.free_RVs and tensor.name in members and tensor.ndim <= 1:
        own = members[tensor.name]
        return own[0] if len(own) == 1 else Stack(children=tuple(own))
    if not set(model.basic_RVs).intersection(ancestors([tensor])):
        return as_expression(np.squeeze(tensor.eval(mode="FAST_COMPILE")))
    operation, inputs = tensor.owner.op, tensor.owner.inputs
    name = type(operation.scalar_op).__name__ if isinstance(operation, Elemwise) else None
    if name in OPERATIONS:
        parts = [_expression(model, members, each) for each in inputs]
        return apply(OPERATIONS[name], *parts) if len(parts) == 1 else reduce(partial(apply, OPERATIONS[name]), parts)
    if tensor.ndim <= 1 and tensor not in model.basic_RVs:
        first = _expression(model, members, inputs[0])
        if isinstance(operation, DimShuffle | TypeCastingOp) or name in ("Identity", "Cast"):
            return first
        if name == "Sqr":
            return first**2
        if isinstance(operation, Sum):
            return functions.sum(first)
        if isinstance(operation, Subtensor) and not tensor.ndim and hasattr(inputs[1], "data"):
            return first[int(inputs[1].data)]
    raise NotApplicableError(f"{operation} has no counterpart.")
