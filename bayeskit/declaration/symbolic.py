"""SymPy functions whose values and derivatives stay accurate at the edges of their range."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.special
import sympy
from sympy.printing.str import StrPrinter

from bayeskit.numerics import jets, special, tails

type Symbolic = Any

# What generated code calls for each function's name.
NUMERIC: dict[str, Any] = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "Abs": np.abs,
    "Where": np.where,
    "pi": np.pi,
    "E": np.e,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "loggamma": scipy.special.gammaln,
    "polygamma": special.polygamma,
    "Partial": lambda jet, *axes: jet(*axes),
}


def _function(name: str, numeric: Callable[..., Any], *partials: Callable[..., Symbolic]) -> Any:
    """Define a function by its NumPy form and its derivative in each argument."""
    NUMERIC[name] = numeric
    return type(name, (sympy.Function,), {"fdiff": lambda self, index=1: partials[index - 1](*self.args)})


Expit: Any = _function("Expit", special.expit, lambda x: Expit(x) * Expit(-x))
Softplus = _function("Softplus", special.softplus, Expit)
Ndtr = _function("Ndtr", scipy.special.ndtr, lambda x: sympy.exp(-(x**2) / 2) / np.sqrt(2 * np.pi))
Mills: Any = _function("Mills", special.mills, lambda x: -Mills(x) * (x + Mills(x)))
LogNdtr = _function("LogNdtr", scipy.special.log_ndtr, Mills)
CappedExp: Any = _function("CappedExp", special.capped_exp, lambda x: CappedExp(x))
Cloglog = _function("Cloglog", special.inverse_cloglog, lambda x: sympy.exp(x - CappedExp(x)))
Hazard: Any = _function("Hazard", special.cloglog_hazard, lambda x: Hazard(x) * (1 - CappedExp(x) - Hazard(x)))
LogCloglog = _function("LogCloglog", special.log_inverse_cloglog, Hazard)
Quotient: Any = _function("Quotient", special.quotient, lambda x, y: 1 / y, lambda x, y: -Quotient(x, y**2))
Xlogy = _function("Xlogy", scipy.special.xlogy, lambda x, y: sympy.log(y), Quotient)
Sign = _function("Sign", np.sign, lambda x: sympy.S.Zero)
Magnitude = _function("Magnitude", np.abs, Sign)
Log1p = _function("Log1p", np.log1p, lambda x: 1 / (1 + x))

Expm1 = _function("Expm1", np.expm1, sympy.exp)
Log1mexp = _function("Log1mexp", special.log1mexp, lambda x: -OddsOfExp(x))
OddsOfExp: Any = _function("OddsOfExp", lambda x: 1 / np.expm1(-x), lambda x: OddsOfExp(x) * (1 + OddsOfExp(x)))
# t − w log t at its least t above |x|, up to a constant: within about w of |x|, and smooth.
RoundedMagnitude = _function("RoundedMagnitude", special.rounded_magnitude, lambda x, w: RoundedSign(x, w))
RoundedSign: Any = _function(
    "RoundedSign",
    lambda x, w: x / (w + np.hypot(x, w)),
    lambda x, w: w / sympy.sqrt(x**2 + w**2) / (w + sympy.sqrt(x**2 + w**2)),
)
Barred = _function("Barred", special.barred, lambda x: sympy.S.Zero)
Step = _function("Step", lambda x: 1.0 * (x > 0), lambda x: sympy.S.Zero)
Stirling: Any = _function("Stirling", special.stirling, lambda *_: sympy.S.Zero, lambda n, x: Stirling(n + 1, x))


class Where(sympy.Function):
    """`Where(test, a, b)`. What is not chosen may be undefined."""

    def _eval_derivative(self, symbol: Symbolic) -> Symbolic:
        test, *choices = self.args
        return Where(test, *(choice.diff(symbol) for choice in choices))


def indicator(test: Symbolic) -> Symbolic:
    """1 where an inequality between symbols holds, and otherwise 0."""
    return Step(test.gts - test.lts) if test.rel_op in ("<", ">") else 1 - Step(test.lts - test.gts)


class Partial(sympy.Function):
    """`Partial(jet, *axes)` is a jet's derivative in those arguments. The jet itself is then computed once."""

    def _eval_derivative(self, symbol: Symbolic) -> Symbolic:
        jet, *axes = self.args
        slopes = ((axis, argument.diff(symbol)) for axis, argument in enumerate(jet.args) if argument.has(symbol))
        return sympy.Add(*(Partial(jet, *sorted([*axes, axis])) * slope for axis, slope in slopes))


# The classes in `numerics.jets` that stand behind each name.
JETS: dict[str, Callable[..., jets.Jet]] = {}


def _jet(name: str, jet: Callable[..., jets.Jet]) -> Callable[..., Symbolic]:
    NUMERIC[name] = JETS[name] = jet
    opaque = type(name, (sympy.Function,), {})
    return lambda *arguments: Partial(opaque(*arguments))


def _differenced(function: Callable[..., Any], scales: Callable[..., Any]) -> Callable[..., Symbolic]:
    return _jet(function.__name__, partial(jets.Differenced, function, scales))


def _log_spread(log_shape: Any) -> Any:
    """About the SD of the logarithm of a gamma value, or one if that is less."""
    return (1 + np.exp(log_shape)) ** -0.5


log_sum_exp = _jet("LogSumExp", jets.LogSumExp)
correlated_normals = _jet("CorrelatedNormals", jets.CorrelatedNormals)
log_gamma_above = _differenced(tails.log_gamma_above, lambda shape, _: [_log_spread(shape)] * 2)
log_gamma_below = _differenced(tails.log_gamma_below, lambda shape, _: [_log_spread(shape)] * 2)
log_beta_below = _differenced(tails.log_beta_below, lambda a, b, _: [_log_spread(np.minimum(a, b))] * 3)
log_student_below = _differenced(tails.log_student_below, lambda _, t: [1.0, 0.5 + np.abs(t) / 2])
log_laplace_below = _differenced(tails.log_laplace_below, lambda _: [1e-2])

HALF_LOG_TWO_PI = float(np.log(2 * np.pi) / 2)
loggamma = sympy.loggamma
trigamma = partial(sympy.polygamma, 1)


def _known_log(x: Symbolic) -> Symbolic | None:
    """The logarithm of something that is positive by construction, without forming the thing itself."""
    if isinstance(x, sympy.exp):
        return x.args[0]
    if isinstance(x, Expit):
        return -Softplus(-x.args[0])
    if isinstance(x, Ndtr):
        return LogNdtr(x.args[0])
    if isinstance(x, Cloglog):
        return LogCloglog(x.args[0])
    return None


def log(x: Symbolic) -> Symbolic:
    factors = sympy.Mul.make_args(x)
    logs = [_known_log(factor) for factor in factors]
    rest = sympy.Mul(*(factor for factor, known in zip(factors, logs, strict=True) if known is None))
    return sympy.Add(*(known for known in logs if known is not None)) + sympy.log(rest)


def xlog(times: Symbolic, x: Symbolic) -> Symbolic:
    """`times * log(x)`, and zero wherever `times` is zero."""
    known = _known_log(x)
    return Xlogy(times, x) if known is None else times * known


def complement(p: Symbolic) -> Symbolic:
    """1 − p, keeping its accuracy where p is near one."""
    if isinstance(p, Expit | Ndtr):
        return p.func(-p.args[0])
    if isinstance(p, Cloglog):
        return sympy.exp(-CappedExp(p.args[0]))
    return 1 - p


def log_trials(successes: Symbolic, trials: Symbolic, p: Symbolic) -> Symbolic:
    """The log probability of one particular sequence of trials."""
    if isinstance(p, Expit):
        return successes * p.args[0] - trials * Softplus(p.args[0])
    return xlog(successes, p) + xlog(trials - successes, complement(p))


def logit(p: Symbolic) -> Symbolic:
    return p.args[0] if isinstance(p, Expit) else log(p) - log(complement(p))


def log_choose(n: Symbolic, k: Symbolic) -> Symbolic:
    return loggamma(n + 1) - loggamma(k + 1) - loggamma(n - k + 1)


def log_rising(a: Symbolic, count: Symbolic) -> Symbolic:
    """log Γ(a + count) − log Γ(a) − count log a, which goes smoothly to zero as `a` grows without bound."""
    a += 1e-100  # So that a count of zero still gives zero where `a` has underflowed.
    return (a + count - sympy.S.Half) * Log1p(count / a) - count + Stirling(0, a + count) - Stirling(0, a)


def numeric(function: Callable[..., Symbolic], count: int, names: dict[str, Any] = NUMERIC) -> Callable[..., Any]:
    """A symbolic function of `count` arguments as one of arrays, or of whatever the functions in `names` take."""
    symbols = sympy.symbols(f"x:{count}")
    return generated(symbols, function(*symbols), names)


def generated(symbols: Any, outputs: Symbolic, names: dict[str, Any] = NUMERIC) -> Callable[..., Any]:
    return sympy.lambdify(symbols, outputs, modules=[names], printer=StrPrinter, cse=True, docstring_limit=0)
