"""Symbolic log densities as PyTensor graphs: for users' distributions, and for tails that underflow in PyMC's own."""

from collections.abc import Callable
from functools import cache, partial
from itertools import combinations
from operator import mul
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply

from bayeskit.bayes.inputs import PythonOp, Tensor
from bayeskit.declaration import symbolic
from bayeskit.declaration.components import stacked
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.ranges import Range
from bayeskit.declaration.symbolic import HALF_LOG_TWO_PI
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.stacks import cholesky_entries


class JetOp(PythonOp):
    """An elementwise function of arguments of one shape, and then its derivative in each."""

    __props__ = ("name",)

    def __init__(self, name: str) -> None:
        self.name = name

    def make_node(self, *inputs: Tensor) -> Apply:
        return Apply(self, list(inputs), [inputs[0].type() for _ in range(len(inputs) + 1)])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        with np.errstate(all="ignore"):
            jet = symbolic.JETS[self.name](*inputs)
            for storage, axes in zip(outputs, [(), *((axis,) for axis in range(len(inputs)))], strict=True):
                storage[0] = np.ascontiguousarray(jet(*axes), dtype=float).reshape(inputs[0].shape)
        for storage in outputs[1:]:
            # Where a tail is all or none of the distribution, an argument is infinite and nothing moves the value.
            storage[0] = np.where(np.isnan(storage[0]), 0.0, storage[0])

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [cotangents[0] * slope for slope in outputs[1:]]


def _jet(name: str, *arguments: Tensor) -> Tensor:
    return JetOp(name)(*pt.broadcast_arrays(*(pt.as_tensor(each).astype("float64") for each in arguments)))[0]


def _operation(name: str) -> Callable[..., Tensor]:
    return partial(OPERATIONS[name].tensor, pt)


def _correlated_normals(*arguments: Tensor) -> Tensor:
    size = round((np.sqrt(1 + 8 * len(arguments)) - 1) / 2)
    correlations, solved = dict(zip(combinations(range(size), 2), arguments[size:], strict=True)), list[Tensor]()
    rows = cholesky_entries(lambda i, j: correlations.get((j, i), 1.0), size)
    for z, (*earlier, own) in zip(arguments, rows, strict=False):
        solved.append((z - sum(map(mul, earlier, solved))) / own)
    return -sum(z**2 / 2 + pt.log(row[-1]) for z, row in zip(solved, rows, strict=True))


def _stirling(_: int, x: Tensor) -> Tensor:
    # Far out the difference would be rounding error, and the series' first term is exact.
    near = pt.minimum(x, 1e4)
    return pt.switch(x < 1e4, pt.gammaln(near) - (near - 0.5) * pt.log(near) + near - HALF_LOG_TWO_PI, 1 / (12 * x))


TENSOR: dict[str, Any] = {
    **{name: _operation(name) for name in ("exp", "log", "sqrt", "sin", "cos", "tanh", "loggamma")},
    **{name: partial(_jet, name) for name in symbolic.JETS},
    "CorrelatedNormals": _correlated_normals,
    "LogSumExp": lambda *parts: pt.logsumexp(stacked(pt, list(parts)), axis=-1),
    "polygamma": lambda _, x: pt.tri_gamma(x),
    "pi": np.pi,
    "E": np.e,
    "Partial": lambda value: value,
    "Abs": pt.abs,
    "Magnitude": pt.abs,
    "Barred": lambda slack: pt.switch(slack >= 0, 0.0, -np.inf),
    "CappedExp": pt.exp,
    "Cloglog": _operation("invcloglog"),
    "Expit": pt.sigmoid,
    "Expm1": pt.expm1,
    "Log1mexp": pt.log1mexp,
    "Log1p": pt.log1p,
    "LogCloglog": lambda x: pt.log1mexp(-pt.exp(x)),
    "LogNdtr": lambda x: pm.logcdf(pm.Normal.dist(), x),
    "Ndtr": _operation("invprobit"),
    "Softplus": pt.softplus,
    "Stirling": _stirling,
    "Step": lambda x: 1.0 * (x > 0),
    "Where": pt.switch,
    "Xlogy": lambda x, y: x * pt.log(pt.switch(pt.eq(x, 0), 1.0, y)),
}


def constrained(within: Range, free: Tensor) -> Tensor:
    """As `Range.constrain`."""
    if within.is_real:
        return free
    if within.is_bounded:
        return within.lower + (within.upper - within.lower) * pt.sigmoid(free)
    return within.lower + pt.exp(free) if within.upper == np.inf else within.upper - pt.exp(-free)


@cache
def _function(law: Any) -> Callable[..., Tensor]:
    return symbolic.numeric(law.log_density, 1 + len(law.domains), TENSOR)


def log_density(law: Any, y: Tensor, *arguments: Tensor) -> Tensor:
    """Minus infinity where an argument leaves its domain."""
    tensors = [pt.as_tensor(each).astype("float64") for each in (y, *arguments)]
    density = _function(law)(*tensors) + pt.zeros_like(tensors[0])
    for argument, domain in zip(tensors[1:], law.domains.values(), strict=True):
        if not domain.is_real:
            density = pt.switch((argument >= domain.lower) & (argument <= domain.upper), density, -np.inf)
    return density
