"""A PyMC model's log density as a function of one flat vector, and that vector as parameter values."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import join_nonshared_inputs

from bayeskit.bayes.graph import to_pymc
from bayeskit.bayes.variables import Variable, safe, variables
from bayeskit.declaration.model import Declaration
from bayeskit.numerics.arrays import Array


class CompiledPosterior:
    """The flat vector holds PyMC's own unconstrained value variables, so the density includes their Jacobians."""

    def __init__(self, declaration: Declaration) -> None:
        self._model = model = to_pymc(declaration, derived=False)
        self._variables: list[Variable] = []
        for variable in variables(declaration):
            is_split = model[variable.name] in model.deterministics
            self._variables += [Variable(safe(m.name), [m], None) for m in variable.members] if is_split else [variable]
        values = [model.rvs_to_values[model[variable.name]] for variable in self._variables]
        shapes = [() if variable.labels is None else (len(variable.labels),) for variable in self._variables]
        self._ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
        self.size = int(self._ends[-1])
        point = {value.name: np.zeros(shape) for value, shape in zip(values, shapes, strict=True)}
        (logp,), flat = join_nonshared_inputs(point, [model.logp()], values)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Numba will use object mode")
            self._function = pm.compile(
                [flat], [logp, pt.grad(pm.pytensorf.rewrite_pregrad(logp), flat)], trust_input=True
            )
            self(np.zeros(self.size))

    def __call__(self, point: Array) -> tuple[float, Array]:
        value, gradient = self._function(point)
        return float(value), gradient

    def _transformed(self, variable: Variable, way: str, values: Array) -> Array:
        random = self._model[variable.name]
        transform: Any = self._model.rvs_to_transforms[random]
        if transform is None:
            return values
        return getattr(transform, way)(pt.as_tensor(values, dtype="float64"), *random.owner.inputs).eval(
            mode="FAST_COMPILE"
        )

    def flatten(self, values: Mapping[str, Array]) -> Array:
        """One point for each row of the values."""
        parts = [self._transformed(variable, "forward", variable.join(values)) for variable in self._variables]
        return np.column_stack(parts)

    def natural(self, points: Array) -> dict[str, Array]:
        values: dict[str, Array] = {}
        for variable, part in zip(self._variables, np.split(points, self._ends[:-1], axis=-1), strict=True):
            values |= variable.split(
                self._transformed(variable, "backward", part[..., 0] if variable.labels is None else part)
            )
        return values
