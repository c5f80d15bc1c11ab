"""The walls and kinks of a PyMC density: where it drops to zero, and where an absolute value turns it."""

from collections.abc import Iterator

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.compile.ops import TypeCastingOp
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.basic import Alloc, MakeVector, ScalarFromTensor, get_underlying_scalar_constant_value
from pytensor.tensor.elemwise import DimShuffle, Elemwise
from pytensor.tensor.math import All, Sum
from pytensor.tensor.shape import Reshape, SpecifyShape

from bayeskit.bayes.inputs import Tensor
from bayeskit.numerics.arrays import Array

LINEAR = (Sum, MakeVector, DimShuffle, scalar.Add, scalar.Sub, scalar.Neg, scalar.Mul, scalar.TrueDiv, scalar.Cast)
# These pass on their first input.
WRAPPERS = (CheckAndRaise, Alloc, Reshape, SpecifyShape, TypeCastingOp)


def softened(logp: Tensor, flat: Tensor, barrier: Tensor, probes: Array) -> tuple[Tensor, bool] | None:
    """With a log barrier at its walls and its kinks rounded, and whether it has kinks. None if it has neither.

    PyMC checks much that cannot fail, such as that an exponential is positive. Only what the probes cross counts.
    """
    slacks, kinks = list[Tensor](), list[Tensor]()
    for part in _summands(logp):
        slacks += [slack for slack in _slacks(part) if flat in ancestors([slack])]
        kinks += [part] * (isinstance(_operation(part), scalar.Abs) and flat in ancestors([part]))
    if not slacks + kinks:
        return None
    function = pytensor.function([flat], [*slacks, *(kink.owner.inputs[0] for kink in kinks)], mode="FAST_COMPILE")
    found = list(map(np.array, zip(*map(function, probes), strict=True)))
    crossed = [((each < 0).any(axis=0) & (each > 0).any(axis=0)).any() for each in found]
    kinks = [kink for kink, is_crossed in zip(kinks, crossed[len(slacks) :], strict=True) if is_crossed]
    slacks = [slack for slack, is_crossed in zip(slacks, crossed, strict=False) if is_crossed]
    if not slacks + kinks:
        return None
    rounded = graph_replace(logp, {kink: _rounded(kink.owner.inputs[0], barrier) for kink in kinks})
    # The tiny shift keeps finite a row that always lies on its wall, and the cap one that has none.
    walls = (pt.log(pt.minimum(slack, 1e100) + 1e-100).sum() for slack in slacks)
    return rounded + barrier * sum(walls), bool(kinks)


def _rounded(values: Tensor, width: Tensor) -> Tensor:
    squares = pt.switch(values.size > 1, pt.mean(values**2), 1.0)
    return pt.sqrt(values**2 + width**2 * squares + 1e-200)


def _operation(tensor: Tensor) -> object:
    operation = tensor.owner and tensor.owner.op
    return operation.scalar_op if isinstance(operation, Elemwise) else operation


def _impossible_branch(tensor: Tensor) -> int | None:
    """For a switch, which of its inputs is minus infinity."""
    if isinstance(_operation(tensor), scalar.Switch):
        for index in (1, 2):
            value = get_underlying_scalar_constant_value(tensor.owner.inputs[index], raise_not_constant=False)
            if isinstance(value, np.ndarray | np.generic) and value == -np.inf:
                return index
    return None


def _summands(logp: Tensor) -> list[Tensor]:
    """The parts that count in every row. What lies behind an ordinary switch may not."""
    found = {logp: None}
    for part in (pending := [logp]):
        operation, branch = _operation(part), _impossible_branch(part)
        inputs = part.owner.inputs if isinstance(operation, LINEAR) else []
        inputs = part.owner.inputs[:1] if isinstance(operation, WRAPPERS) else inputs
        inputs = [part.owner.inputs[3 - branch]] if branch else inputs
        pending += [each for each in inputs if each not in found]
        found |= dict.fromkeys(inputs)
    return list(found)


def _slacks(part: Tensor) -> Iterator[Tensor]:
    if isinstance(_operation(part), CheckAndRaise):
        for condition in part.owner.inputs[1:]:
            yield from _room(condition, True)
    elif branch := _impossible_branch(part):
        yield from _room(part.owner.inputs[0], branch == 2)


def _room(condition: Tensor, wanted: bool) -> Iterator[Tensor]:
    """Differences that must be positive for a condition to be as wanted."""
    operation = _operation(condition)
    every = (All, MakeVector, scalar.AND) if wanted else (scalar.OR,)
    if isinstance(operation, (*every, ScalarFromTensor, DimShuffle, scalar.Invert)):
        for each in condition.owner.inputs:
            yield from _room(each, wanted != isinstance(operation, scalar.Invert))
    elif isinstance(operation, scalar.GE | scalar.GT | scalar.LE | scalar.LT):
        left, right = condition.owner.inputs
        yield left - right if isinstance(operation, scalar.GE | scalar.GT) == wanted else right - left
