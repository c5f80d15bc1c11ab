"""Row kernels: a tree's value and derivatives in its predictors, differentiated once by SymPy."""

from collections.abc import Callable
from functools import cache, lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import sympy

from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.symbolic import generated
from bayeskit.errors import ModelError
from bayeskit.likelihood.nodes import Call, Node, leaves
from bayeskit.numerics.arrays import Array

MOST_PREDICTORS = 45
MOST_OPERATIONS = 120

type Form = tuple[Any, ...]


class Kernel:
    """Functions of the predictors and then the data. They hold generated symbols only, never users' names."""

    def __init__(self, form: Form, predictors: int, data: int) -> None:
        self.symbols = {"predictor": sympy.symbols(f"a:{predictors}"), "data": sympy.symbols(f"d:{data}")}
        self._constant, self.varying = sympy.sympify(self._expression(form)).as_independent(
            *self.symbols["predictor"], as_Add=True
        )
        self.pairs = list(combinations_with_replacement(range(predictors), 2))
        self._functions: dict[tuple[int | None, tuple[int, ...]], Callable[..., list[Array]]] = {}
        self._all = tuple(range(predictors))
        self.is_quadratic_in = cache(self._is_quadratic_in)

    def _expression(self, form: Form) -> Any:
        head, *rest = form
        if head in self.symbols:
            return self.symbols[head][rest[0]]
        if head == "number":
            return sympy.Rational(rest[0]) if (2 * rest[0]).is_integer() else sympy.Float(rest[0], 17)
        function = OPERATIONS[head].symbolic if isinstance(head, str) else head.log_density
        return function(*map(self._expression, rest))

    def function(self, order: int | None, among: tuple[int, ...] | None = None) -> Callable[..., list[Array]]:
        """Gives the value, then derivatives up to `order`. With None, gives the terms that hold only data.

        The derivatives are in every predictor, or in those that it is to be differentiated `among`.
        """
        key = order, self._all if among is None else among
        if key not in self._functions:
            outputs = [self._constant] if order is None else self._derivatives(order, key[1])
            arguments = [*(() if order is None else self.symbols["predictor"]), *self.symbols["data"]]
            self._functions[key] = generated(arguments, outputs)
        return self._functions[key]

    def _derivatives(self, order: int, among: tuple[int, ...]) -> list[Any]:
        symbols = [self.symbols["predictor"][index] for index in among]
        slopes = [self.varying.diff(symbol) for symbol in symbols] if order else []
        bends = [slope.diff(symbol) for i, slope in enumerate(slopes) for symbol in symbols[i:]] if order == 2 else []
        return [self.varying, *slopes, *bends]

    def _is_quadratic_in(self, among: tuple[int, ...]) -> bool:
        return bool(
            self.varying.is_polynomial(*(symbols := [self.symbols["predictor"][i] for i in among]))
        ) and not any(bend.has(*symbols) for bend in self._derivatives(2, among)[1 + len(among) :])


_kernel = lru_cache(maxsize=512)(Kernel)


def kernel_of(node: Node) -> tuple[Kernel, list[Node], list[Array]]:
    """The kernel for a tree's shape, with the tree's predictors (or totals) and data in the kernel's order."""
    found = list(leaves(node))
    data = [leaf for leaf in found if isinstance(leaf, np.ndarray)]
    varying = [leaf for leaf in found if not isinstance(leaf, np.ndarray)]
    names = {id(leaf): ("data", index) for index, leaf in enumerate(data)}
    names |= {id(leaf): ("predictor", index) for index, leaf in enumerate(varying)}
    operations = 0

    def form(current: Node) -> Form:
        nonlocal operations
        if not isinstance(current, Call):
            return names[id(current)]
        operations += 1
        last = current.arguments[-1]
        if current.function == "power" and isinstance(last, np.ndarray) and len(last) == 1:
            # A literal exponent differentiates to a power, where a symbolic one would divide by the base.
            return ("power", form(current.arguments[0]), ("number", float(last[0])))
        return (current.function, *map(form, current.arguments))

    shape = form(node)
    if len(varying) > MOST_PREDICTORS or operations > MOST_OPERATIONS:
        raise ModelError(
            f"An expression may join {MOST_PREDICTORS} linear parts by {MOST_OPERATIONS} nonlinear operations, but "
            f"this one has {len(varying)} and {operations}. Use vectors (size=, by=) for repeated parts."
        )
    return _kernel(shape, len(varying), len(data)), varying, data
