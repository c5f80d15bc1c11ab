"""A model that is only estimating equations."""

from typing import Any, NoReturn

from bayeskit.api.declared import Declared
from bayeskit.declaration.model import declare_equations
from bayeskit.tables.frames import Data


class Equations(Declared):
    """Estimating equations with their data, from `bk.equations`. Its kinds are `gmm`, the default, and `empirical`."""

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise AttributeError(
            f"Estimating equations have no {name!r}: they have fit, likelihood, kinds, test, confidence, compare, "
            "bootstrap, derive and with_data. A posterior, a plan or a simulation needs a distribution, from bk.Model."
        )


def equations(
    data: Data = None, /, *, instruments: Any = None, weights: Any = None, cluster: Any = None, **named: Any
) -> Equations:
    """A model that says only that each named expression, in parameters and columns, has a mean of zero.

    With `instruments`, a list of columns, numbers and expressions or a matrix, each equation is multiplied by each of
    them. No constant is added: list 1 for that. `weights` are frequencies, and `cluster` groups dependent rows.
    """
    return Equations._of(declare_equations(data, named, instruments, weights, cluster))
