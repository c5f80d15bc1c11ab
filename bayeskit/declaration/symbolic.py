"""SymPy functions whose values and derivatives stay accurate at the edges of their range."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.special
import sympy

from bayeskit.numerics import special

type Symbolic = Any

# What generated code calls for each function's name.
NUMERIC: dict[str, Any] = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "loggamma": scipy.special.gammaln,
    "polygamma": special.polygamma,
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

HALF_LOG_TWO_PI = float(np.log(2 * np.pi) / 2)
loggamma = sympy.loggamma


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
