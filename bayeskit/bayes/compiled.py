"""A PyMC model's log density as a function of one flat vector, and that vector as parameter values."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.pytensorf import join_nonshared_inputs
from pytensor.graph.replace import vectorize_graph

from bayeskit.bayes.arrangement import arranged, drawn_back
from bayeskit.bayes.graph import for_sampling
from bayeskit.bayes.variables import Variable, safe, variables
from bayeskit.declaration.model import Declaration
from bayeskit.likelihood.enumeration import combinations
from bayeskit.numerics.arrays import Array


class CompiledPosterior:
    """The flat vector holds PyMC's own unconstrained value variables, so the density includes their Jacobians.

    It ends with `effect_count` entries for the random effects, which are about standard normal.
    """

    def __init__(self, declaration: Declaration) -> None:
        self.arrangement = arranged(declaration)
        model, deviations = for_sampling(declaration, self.arrangement)
        self._model, self._deviations = model, list(deviations)
        self._variables: list[Variable] = []
        for variable in (each for each in variables(declaration, joint=True) if not each.members[0].range.whole):
            is_split = model[variable.name] in model.deterministics
            self._variables += [Variable(safe(m.name), [m], None) for m in variable.members] if is_split else [variable]
        values = [model.rvs_to_values[model[variable.name]] for variable in self._variables]
        shapes = [
            () if variable.labels is None else (len(variable.labels) - (variable.members[0].structure == "simplex"),)
            for variable in self._variables
        ]
        self.effect_count = 0
        for deviation in declaration.deviations if deviations else ():
            values.append(model.rvs_to_values[model[f"{safe(deviation.name)}_z"]])
            shapes.append((deviation.length,))
            self.effect_count += deviation.length
        self._ends = np.cumsum([np.prod(shape, dtype=int) for shape in shapes])
        self.size = int(self._ends[-1])
        point = {value.name: np.zeros(shape) for value, shape in zip(values, shapes, strict=True)}
        self._integers = combinations(declaration) if declaration.integers else {}
        outputs = [self._at_every_integer(model.logp()), *model.replace_rvs_by_values(list(deviations.values()))]
        (joint, *held), flat = join_nonshared_inputs(point, outputs, values)
        logp = pt.logsumexp(joint) if self._integers else joint
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Numba will use object mode")
            gradient = pt.grad(pm.pytensorf.rewrite_pregrad(logp), flat, disconnected_inputs="ignore")
            self._function = pm.compile([flat], [logp, gradient, *held], trust_input=True)
            self._joint = pm.compile([flat], joint) if self._integers else None
            self(np.zeros(self.size))

    def _at_every_integer(self, logp: Any) -> Any:
        """The integers are summed out for NUTS, and drawn back exactly afterwards."""
        model = self._model
        columns = {
            model.rvs_to_values[model[safe(name)]]: pt.as_tensor(column[:, 0].astype(np.int64))
            for name, column in self._integers.items()
        }
        return vectorize_graph(pm.pytensorf.rewrite_pregrad(logp), columns) if columns else logp

    def _drawn_integers(self, points: Array, rng: np.random.Generator) -> dict[str, Array]:
        if self._joint is None:
            return {}
        joints = map(self._joint, points.reshape(-1, self.size))
        chosen = np.reshape([np.nanargmax(joint + rng.gumbel(size=len(joint))) for joint in joints], points.shape[:-1])
        return {name: column[chosen].astype(np.int64) for name, column in self._integers.items()}

    def __call__(self, point: Array) -> tuple[float, Array]:
        value, gradient, *_ = self._function(point)
        return float(value), gradient

    def _transformed(self, variable: Variable, way: str, values: Array) -> Array:
        random = self._model[variable.name]
        transform: Any = self._model.rvs_to_transforms[random]
        if transform is None:
            return values
        tensor = getattr(transform, way)(pt.as_tensor(values, dtype="float64"), *random.owner.inputs)
        return tensor.eval(mode="FAST_COMPILE")

    def flatten(self, values: Mapping[str, Array]) -> Array:
        """One point for each row of the values."""
        parts = [self._transformed(variable, "forward", variable.join(values)) for variable in self._variables]
        return np.column_stack([*parts, np.zeros((len(parts[0]), self.effect_count))])

    def natural(self, points: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Every parameter and deviation. Those that the vector leaves out are drawn, exactly, given each point."""
        values, parts = self._drawn_integers(points, rng), iter(np.split(points, self._ends[:-1], axis=-1))
        for variable, part in zip(self._variables, parts, strict=False):
            values |= variable.split(
                self._transformed(variable, "backward", part[..., 0] if variable.labels is None else part)
            )
        drawn = [self._function(point)[2:] for point in points.reshape(-1, self.size)] if self._deviations else []
        for name, draws in zip(self._deviations, zip(*drawn, strict=True), strict=True):
            values[name] = np.reshape(draws, (*points.shape[:-1], -1))
        return values | (drawn_back(self.arrangement.marginal, values, rng) if self.arrangement.marginal else {})
