"""The elementwise operations of expressions, each with its meaning in every backend."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.special
import sympy

from bayeskit.declaration import symbolic
from bayeskit.declaration.ranges import NONNEGATIVE, REAL, UNIT, Range
from bayeskit.numerics import special

COMPARISON, SUM, PRODUCT, POWER, ATOM = range(5)


@dataclass(frozen=True, slots=True)
class Operation:
    """`tensor` takes PyTensor's `tensor` module first, so that declaring a model does not import it.

    `bounds` maps the arguments' ranges to one that holds the result. `link` is the inverse function,
    for the operations that serve as inverse links. `domain` is where the first argument must lie.
    """

    numeric: Callable[..., Any]
    symbolic: Callable[..., Any]
    tensor: Callable[..., Any]
    bounds: Callable[..., Range]
    infix: str | None = None
    precedence: int = ATOM
    link: Callable[..., Any] | None = None
    domain: Range = REAL


def _hull(*values: float) -> Range:
    # The NaN of 0 × ∞ stands for a limit that the other corners already enclose, or for zero.
    corners = [0.0 if np.isnan(value) else float(value) for value in values]
    return Range(min(corners), max(corners))


def _product_bounds(x: Range, y: Range) -> Range:
    return _hull(x.lower * y.lower, x.lower * y.upper, x.upper * y.lower, x.upper * y.upper)


def _reciprocal_bounds(x: Range) -> Range:
    if x.lower < 0 < x.upper:
        return REAL
    return Range(1 / x.upper if x.upper else -np.inf, 1 / x.lower if x.lower else np.inf)


def _magnitude_bounds(x: Range) -> Range:
    return Range(max(x.lower, -x.upper, 0.0), max(-x.lower, x.upper))


def _power_bounds(base: Range, power: Range) -> Range:
    if base.lower < 0 and power.lower == power.upper:
        if power.lower % 2 == 1:
            return REAL
        base = _magnitude_bounds(base)
    if base.lower < 0:
        return REAL
    return _hull(*(np.power(b, p) for b in (base.lower, base.upper) for p in (power.lower, power.upper)))


def _arithmetic(function: Callable[..., Any], infix: str, precedence: int, bounds: Any) -> Operation:
    return Operation(function, function, lambda _, x, y: function(x, y), bounds, infix, precedence)


def _increasing(numeric: Any, exact: Any, tensor: Any, domain: Range = REAL, link: Any = None) -> Operation:
    def bounds(x: Range) -> Range:
        return _hull(*numeric(np.clip([x.lower, x.upper], domain.lower, domain.upper)))

    return Operation(numeric, exact, tensor, bounds, link=link, domain=domain)


def _comparison(test: Any, exact: Any, infix: str) -> Operation:
    def indicator(x: Any, y: Any) -> Any:
        return 1.0 * test(x, y)

    return Operation(indicator, exact, lambda _, x, y: indicator(x, y), lambda *_: UNIT, infix, COMPARISON)


def _odds(p: Any) -> Any:
    return p / (1 - p)


OPERATIONS: dict[str, Operation] = {
    "add": _arithmetic(operator.add, " + ", SUM, lambda x, y: Range(x.lower + y.lower, x.upper + y.upper)),
    "subtract": _arithmetic(operator.sub, " − ", SUM, lambda x, y: Range(x.lower - y.upper, x.upper - y.lower)),
    "multiply": _arithmetic(operator.mul, "·", PRODUCT, _product_bounds),
    "divide": _arithmetic(operator.truediv, " / ", PRODUCT, lambda x, y: _product_bounds(x, _reciprocal_bounds(y))),
    "power": _arithmetic(operator.pow, "^", POWER, _power_bounds),
    "negative": Operation(operator.neg, operator.neg, lambda _, x: -x, lambda x: Range(-x.upper, -x.lower)),
    "reciprocal": Operation(np.reciprocal, lambda x: 1 / x, lambda _, x: 1 / x, _reciprocal_bounds, link=np.reciprocal),
    "abs": Operation(np.abs, symbolic.Magnitude, lambda pt, x: pt.abs(x), _magnitude_bounds),
    "sin": Operation(np.sin, sympy.sin, lambda pt, x: pt.sin(x), lambda _: Range(-1.0, 1.0)),
    "cos": Operation(np.cos, sympy.cos, lambda pt, x: pt.cos(x), lambda _: Range(-1.0, 1.0)),
    "tanh": _increasing(np.tanh, sympy.tanh, lambda pt, x: pt.tanh(x)),
    "exp": _increasing(np.exp, sympy.exp, lambda pt, x: pt.exp(x), link=np.log),
    "log": _increasing(np.log, symbolic.log, lambda pt, x: pt.log(x), NONNEGATIVE),
    "log1p": _increasing(np.log1p, symbolic.Log1p, lambda pt, x: pt.log1p(x), Range(-1.0)),
    "expm1": _increasing(np.expm1, symbolic.Expm1, lambda pt, x: pt.expm1(x)),
    "loggamma": Operation(
        scipy.special.gammaln, symbolic.loggamma, lambda pt, x: pt.gammaln(x), lambda _: REAL, domain=NONNEGATIVE
    ),
    "less": _comparison(operator.lt, lambda x, y: symbolic.Step(y - x), " < "),
    "at_most": _comparison(operator.le, lambda x, y: 1 - symbolic.Step(x - y), " ≤ "),
    "where": Operation(
        np.where,
        symbolic.Where,
        lambda pt, *parts: pt.switch(*parts),
        lambda _, x, y: _hull(x.lower, x.upper, y.lower, y.upper),
    ),
    "sqrt": _increasing(np.sqrt, sympy.sqrt, lambda pt, x: pt.sqrt(x), NONNEGATIVE),
    "odds": _increasing(_odds, lambda p: p / symbolic.complement(p), lambda _, p: _odds(p), UNIT),
    "expit": _increasing(special.expit, symbolic.Expit, lambda pt, x: pt.sigmoid(x), link=scipy.special.logit),
    "logit": _increasing(
        scipy.special.logit,
        symbolic.logit,
        lambda pt, p: pt.log(p) - pt.log1p(-p),
        UNIT,
    ),
    "invprobit": _increasing(
        scipy.special.ndtr,
        symbolic.Ndtr,
        lambda pt, x: pt.erfc(-x / np.sqrt(2)) / 2,
        link=scipy.special.ndtri,
    ),
    "invcloglog": _increasing(
        special.inverse_cloglog,
        symbolic.Cloglog,
        lambda pt, x: -pt.expm1(-pt.exp(x)),
        link=lambda p: np.log(-np.log1p(-p)),
    ),
}
