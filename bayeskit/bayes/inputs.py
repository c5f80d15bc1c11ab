"""Graphs whose data are inputs, so that one compiled function serves every model of the same form.

A constant would be compiled in, and each new data set would then miss Numba's disk cache.
"""

import warnings
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from cachetools import LRUCache
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.op import Op
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors

from bayeskit.numerics.arrays import Array

type Tensor = Any

_COMPILED: LRUCache[Hashable, Any] = LRUCache(64)


class PythonOp(Op):
    """It runs in the interpreter, and may hold data. A graph with one is neither kept nor run in threads."""


def data(values: Any) -> Tensor:
    """An input of any length."""
    # Numba compiles anew for each memory order, and for arrays that are read-only.
    return pytensor.shared(np.require(values, requirements=["C", "W"]), borrow=True)


def by_row(values: Any) -> Tensor:
    """The same, but that one value on the last axis stands for every row."""
    tensor = data(values)
    return pt.specify_broadcastable(tensor, -1) if np.shape(values)[-1:] == (1,) else tensor


@dataclass(frozen=True)
class Compiled:
    """Gives a log density, its gradient and then any further outputs. It may be called from several threads."""

    function: Any
    arrays: tuple[Array, ...]
    is_native: bool

    def __call__(self, point: Array) -> tuple[Array, ...]:
        return self.function(point, *self.arrays)


def with_gradient(flat: Tensor, logp: Tensor, others: list[Tensor], size: int) -> Compiled:
    variables = list(ancestors([logp, *others]))
    shared = [each for each in variables if isinstance(each, SharedVariable)]
    is_native = not any(isinstance(each.owner.op, PythonOp) for each in variables if each.owner)
    key = _form(variables, [logp, *others]) if is_native else None
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.filterwarnings("ignore", "(?s).*object mode")
        function = _COMPILED.get(key) or _compile(flat, [logp, *others], shared, is_native)
        compiled = Compiled(function, tuple(each.get_value(borrow=True) for each in shared), is_native)
        with suppress(np.linalg.LinAlgError, ZeroDivisionError):
            compiled(np.full(size, 0.1))  # Numba compiles at the first call.
    if is_native:
        _COMPILED[key] = function
    return compiled


def _form(variables: list[Tensor], outputs: list[Tensor]) -> Hashable:
    """Equal for graphs that differ only in their data."""
    places = {variable: place for place, variable in enumerate(variables)}

    def entry(variable: Tensor) -> Any:
        if variable.owner:
            return variable.owner.op, variable.index, *(places[each] for each in variable.owner.inputs)
        return variable.signature() if isinstance(variable, Constant) else (type(variable), variable.type)

    return *map(entry, variables), *(places[output] for output in outputs)


def _compile(flat: Tensor, outputs: list[Tensor], shared: list[Tensor], is_native: bool) -> Any:
    inputs = [each.type() for each in shared]
    logp, *others = graph_replace(outputs, dict(zip(shared, inputs, strict=True)))
    logp = pm.pytensorf.rewrite_pregrad(logp)
    gradient = pt.grad(logp, flat, disconnected_inputs="ignore")
    outputs = [pt.switch(pt.isnan(logp), -np.inf, logp), gradient, *others]
    function = pm.compile([flat, *inputs], outputs, mode="NUMBA", on_unused_input="ignore")
    # As in nutpie's own route, Numba's function is called without PyTensor's wrapper, which is not thread-safe.
    jitted = function.vm.jit_fn
    jitted.targetoptions["nogil"] = is_native
    return jitted
