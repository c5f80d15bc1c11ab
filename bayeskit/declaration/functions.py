"""The functions that users write expressions with."""

from collections.abc import Callable

import sympy

from bayeskit.declaration import symbolic
from bayeskit.declaration.expressions import Column, Expression, Operand, Reduce, apply, as_expression
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.errors import ModelError


def col(name: str) -> Expression:
    """A column of the model's data."""
    if not isinstance(name, str):
        raise ModelError(f"bk.col takes a column's name, not {type(name).__name__}.")
    return Column(name)


def _elementwise(name: str, meaning: str) -> Callable[[Operand], Expression]:
    def function(x: Operand, /) -> Expression:
        # A user's own log density is written with these too, and is called on symbols.
        return OPERATIONS[name].symbolic(x) if isinstance(x, sympy.Expr) else apply(name, x)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    return function


exp = _elementwise("exp", "The exponential.")
log = _elementwise("log", "The natural logarithm.")
log1p = _elementwise("log1p", "log(1 + x), accurate for small x.")
expm1 = _elementwise("expm1", "exp(x) − 1, accurate for small x.")
loggamma = _elementwise("loggamma", "The logarithm of the gamma function.")
sqrt = _elementwise("sqrt", "The square root.")
sin = _elementwise("sin", "The sine.")
cos = _elementwise("cos", "The cosine.")
tanh = _elementwise("tanh", "The hyperbolic tangent.")
odds = _elementwise("odds", "p / (1 − p).")
logit = _elementwise("logit", "The log odds.")
expit = _elementwise("expit", "The inverse of logit.")
invprobit = _elementwise("invprobit", "The standard normal distribution function.")
invcloglog = _elementwise("invcloglog", "1 − exp(−exp(x)).")


def where(test: Operand, if_true: Operand, if_false: Operand, /) -> Expression:
    """One of two values in each row, by a comparison of columns, numbers and integer parameters."""
    if isinstance(test, sympy.Rel):
        return symbolic.Where(symbolic.indicator(test), if_true, if_false)
    return apply("where", test, if_true, if_false)


def mean(x: Operand, /) -> Expression:
    """The mean over the rows if `x` uses a column, and otherwise over a vector's elements."""
    return Reduce("mean", children=(as_expression(x),))


def sum(x: Operand, /) -> Expression:
    """The sum over the rows if `x` uses a column, and otherwise over a vector's elements."""
    return Reduce("sum", children=(as_expression(x),))


UNARY: dict[str, Callable[[Operand], Expression]] = {
    function.__name__: function
    for function in (
        exp,
        log,
        log1p,
        expm1,
        loggamma,
        sqrt,
        sin,
        cos,
        tanh,
        odds,
        logit,
        expit,
        invprobit,
        invcloglog,
        mean,
        sum,
    )
} | {"abs": lambda x: abs(as_expression(x))}
