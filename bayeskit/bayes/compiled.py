"""A PyMC model's log density as a function of one flat vector, and that vector as parameter values."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.replace import graph_replace, vectorize_graph

from bayeskit.bayes.arrangement import arranged, drawn_back
from bayeskit.bayes.inputs import Compiled, Tensor, data, with_gradient
from bayeskit.bayes.sampling_graph import PLAIN, SamplingGraph
from bayeskit.bayes.variables import Variable, safe
from bayeskit.declaration.model import Declaration
from bayeskit.likelihood.enumeration import combinations
from bayeskit.numerics.arrays import Array


class CompiledPosterior:
    """The flat vector holds unconstrained values, so the density includes their Jacobians, and every constant.

    It ends with `effect_count` entries for the random effects, which are about standard normal. It leaves out any
    elements that are `held`, and `natural` is then not to be used.
    """

    def __init__(self, declaration: Declaration, held: Mapping[str, Array] | None = None) -> None:
        self.declaration, self.arrangement = declaration, arranged(declaration)
        with pm.Model() as model:
            graph = SamplingGraph(declaration, model, self.arrangement, held or {})
        self._model, self._plain, self._pinned = model, graph.plain, graph.pinned
        self._variables = [each for each in graph.variables if not each.members[0].range.whole]
        self._deviations = [] if self.arrangement.marginal else declaration.deviations
        self.effect_count = sum(deviation.length for deviation in self._deviations)
        lengths = {PLAIN: int(np.isnan(self._pinned).sum())}
        lengths |= {each.name: each.length - (each.members[0].structure == "simplex") for each in self._variables}
        lengths |= {f"{safe(each.name)}_z": each.length for each in self._deviations}
        self._ends = np.cumsum(list(lengths.values()))
        self.size, self.flat = int(self._ends[-1]), pt.vector("flat")
        parts = {}
        for (name, length), end in zip(lengths.items(), self._ends, strict=True):
            value, part = model.rvs_to_values[model[name]], self.flat[data(end - length) : data(end)]
            parts[value] = pt.specify_shape(part, value.type.shape) if value.ndim else part[0]
        self._integers = combinations(declaration) if declaration.integers else {}
        deviations = model.replace_rvs_by_values([graph.parameters[each.name] for each in self._deviations])
        self._joint, *self._drawn = graph_replace(
            [self._at_every_integer(model.logp()), *deviations], parts, strict=False
        )
        self.logp = pt.logsumexp(self._joint) if self._integers else self._joint

    @cached_property
    def _function(self) -> Compiled:
        return with_gradient(self.flat, self.logp, [self._joint] * bool(self._integers) + self._drawn, self.size)

    @property
    def is_native(self) -> bool:
        """Whether it runs without the interpreter's lock."""
        return self._function.is_native

    def _at_every_integer(self, logp: Tensor) -> Tensor:
        """The integers are summed out for NUTS, and drawn back exactly afterwards."""
        model = self._model
        columns = {
            model.rvs_to_values[model[safe(name)]]: pt.as_tensor(column[:, 0].astype(np.int64))
            for name, column in self._integers.items()
        }
        return vectorize_graph(pm.pytensorf.rewrite_pregrad(logp), columns) if columns else logp

    def __call__(self, point: Array) -> tuple[float, Array]:
        outputs = self._function(point)
        return float(outputs[0]), outputs[1]

    def _transformed(self, variable: Variable, way: str, values: Array) -> Array:
        random = self._model[variable.name]
        transform: Any = self._model.rvs_to_transforms[random]
        if transform is None:
            return values
        tensor = getattr(transform, way)(pt.as_tensor(values, dtype="float64"), *random.owner.inputs)
        return tensor.eval(mode="FAST_COMPILE")

    def flatten(self, values: Mapping[str, Array]) -> Array:
        """One point for each row of the values."""
        parts = [self._plain.free(values)[:, np.isnan(self._pinned)]] if self._plain.size else []
        parts += [self._transformed(variable, "forward", variable.join(values)) for variable in self._variables]
        return np.column_stack([*parts, np.zeros((len(parts[0]), self.effect_count))])

    def by_name(self, points: Array) -> dict[str, Array]:
        """The entries of each parameter, still unconstrained."""
        plain, *parts = np.split(points, self._ends[:-1], axis=-1)
        owners = np.array([name for name, block in self._plain.positions.items() for _ in block])[
            np.isnan(self._pinned)
        ]
        named = {safe(name): plain[..., owners == name] for name in self._plain.parameters}
        return named | {variable.name: part for variable, part in zip(self._variables, parts, strict=False)}

    def natural(self, points: Array, rng: np.random.Generator) -> dict[str, Array]:
        """Every parameter and deviation. Those that the vector leaves out are drawn, exactly, given each point."""
        plain, *parts = np.split(points, self._ends[:-1], axis=-1)
        values = self._plain.natural(plain)
        for variable, part in zip(self._variables, parts, strict=False):
            values |= variable.split(
                self._transformed(variable, "backward", part[..., 0] if variable.labels is None else part)
            )
        if self._integers or self._deviations:
            values |= self._left_out(points, rng)
        return values | (drawn_back(self.arrangement.marginal, values, rng) if self.arrangement.marginal else {})

    def _left_out(self, points: Array, rng: np.random.Generator) -> dict[str, Array]:
        values = {each.name: np.empty((*points.shape[:-1], each.length)) for each in self._deviations}
        chosen = np.zeros(points.shape[:-1], dtype=int)
        for index in np.ndindex(chosen.shape):
            outputs = list(self._function(np.ascontiguousarray(points[index]))[2:])
            if self._integers:
                joint = outputs.pop(0)
                chosen[index] = np.nanargmax(joint + rng.gumbel(size=len(joint)))
            for draws, output in zip(values.values(), outputs, strict=True):
                draws[index] = output
        return values | {name: column[chosen].astype(np.int64) for name, column in self._integers.items()}
