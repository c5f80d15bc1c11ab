"""Estimating equations, which state no more of a row than that some expressions have a mean of zero."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeskit.declaration.components import numbered, own
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.evaluation import parameters_in
from bayeskit.declaration.expressions import Apply, Column, Constant, Expression, as_expression, walk
from bayeskit.declaration.ranges import REAL
from bayeskit.errors import ModelError, NotApplicableError

# The name of the one observation that holds them all.
EQUATIONS = "the equations"
MOST_EQUATIONS = 300
MISTAKEN = {
    "data": "Pass the data first, without a keyword.",
    "start": "A start belongs to its parameter, as in bk.real('slope', start=2).",
    "missing": "Drop incomplete rows first, with data.dropna().",
}


class MeanZero(Distribution):
    """Each equation times each instrument has a mean of zero."""

    states_only_moments = True

    def __init__(self, named: Mapping[str, Any], instruments: Any) -> None:
        if not named:
            raise ModelError("Give each equation a name, as in bk.equations(data, mean=bk.col('y') - bk.real('mu')).")
        for name, equation in named.items():
            if not (isinstance(equation, Expression) and parameters_in(equation)):
                hint = MISTAKEN.get(name, "")
                raise ModelError(f"The equation {name!r} must be an expression that holds a parameter. {hint}".strip())
            if not any(isinstance(e, Column) or (isinstance(e, Constant) and e.value.ndim) for e in walk(equation)):
                raise ModelError(
                    f"The equation {name!r} holds no data. If it defines a function of other parameters, leave it out "
                    "and make that function a target, or name it with derive()."
                )
        given = _instruments(instruments)
        if (count := len(named) * max(len(given), 1)) > MOST_EQUATIONS:
            raise ModelError(f"Equations times instruments may be {MOST_EQUATIONS}, not {count:,}. Drop some.")
        self.names = list(named)
        self.arguments = numbered("equation", named.values()) | numbered("instrument", given)
        self.domains = dict.fromkeys(self.arguments, REAL)

    def require_smooth(self) -> None:
        for name, equation in zip(self.names, own("equation", self.arguments), strict=True):
            rough = (e for e in walk(equation) if isinstance(e, Apply) and e.operation in ("abs", "less", "at_most"))
            for part in filter(parameters_in, rough):
                raise NotApplicableError(
                    f"The equation {name!r} must be smooth in its parameters, and {part} is not. Use a smooth "
                    "function such as bk.tanh or, for a quantile, bk.empirical(values)."
                )

    def lines(self) -> list[str]:
        instruments = ", ".join(map(str, own("instrument", self.arguments)))
        pairs = zip(self.names, own("equation", self.arguments), strict=True)
        lines = [f"{name}: E[{equation}] = 0" for name, equation in pairs]
        return lines + [f"each times the instruments {instruments}"] * bool(instruments)


def _instruments(given: Any) -> list[Expression]:
    found: list[Expression] = []
    for each in [] if given is None else given if isinstance(given, list | tuple) else [given]:
        part = Column(each) if isinstance(each, str) else as_expression(each)
        if parameters_in(part):
            raise ModelError(f"An instrument must be data, but {part} holds a parameter. Write it into an equation.")
        if isinstance(part, Constant) and part.value.ndim == 2:
            labels = map(str, getattr(each, "columns", [f"column {j}" for j in range(part.value.shape[1])]))
            found += [Constant(np.array(v), label, part.index) for v, label in zip(part.value.T, labels, strict=True)]
        else:
            found.append(part)
    return found
