"""Random effects in PyMC: as variables, or integrated out of one potential."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayeskit.bayes.arrangement import Arrangement
from bayeskit.bayes.densities import Tensor
from bayeskit.bayes.variables import levels_of, safe
from bayeskit.declaration.effects import Effect
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.ranges import Range
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.nodes import Call, Node, Predictor
from bayeskit.numerics.arrays import Array


def add_effect(
    model: pm.Model,
    declaration: Declaration,
    arrangement: Arrangement,
    effect: Effect,
    tensor: Callable[[Expression], Tensor],
) -> dict[str, Tensor]:
    """Each component is normal given those before it. Returns the deviations."""
    model.add_coords(levels := levels_of(effect))
    standard: list[Tensor] = []
    deviations = {}
    for index, (component, row) in enumerate(zip(effect.components, effect.factor, strict=True)):
        *earlier, own = map(tensor, row)
        name, mean = safe(arrangement.free_name(effect, index)), tensor(declaration.by_level(effect, component.mean))
        expected = sum((entry * z for entry, z in zip(earlier, standard, strict=True)), pt.zeros(()))
        if effect in arrangement.centred:
            deviations[component.name] = pm.Normal(name, mean + expected, pt.abs(own), dims=list(levels)) - mean
            standard.append((deviations[component.name] - expected) / own)
        else:
            standard.append(pm.Normal(name, dims=list(levels)))
            deviations[component.name] = expected + own * standard[-1]
            scale = tensor(declaration.by_level(effect, component.sd)) if effect.is_scaled else 1.0
            pm.Deterministic(safe(component.name), mean + scale * deviations[component.name], dims=list(levels))
    return deviations


class MarginalOp(Op):
    """An engine's log-likelihood and its gradient, from its inputs and its factor's entries."""

    def __init__(self, objective: MixedObjective) -> None:
        self.engine, self.basis = objective.engine, objective.chart.basis

    def make_node(self, inputs: Tensor) -> Apply:
        return Apply(self, [inputs], [pt.scalar(), pt.vector()])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        point, count = inputs[0][None], len(self.basis)
        with np.errstate(all="ignore"):
            values, gradients = self.engine.slopes(point[:, :-count], point[:, -count:], self.basis)
        outputs[0][0], outputs[1][0] = np.array(values[0] if np.isfinite(values[0]) else -np.inf), gradients[0]

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [cotangents[0] * outputs[1]]


def add_marginal(objective: MixedObjective, parameters: Mapping[str, Tensor]) -> None:
    layout, engine = objective.setting.structure.layout, objective.engine
    free = pt.concatenate(
        [_unconstrained(p.range, pt.atleast_1d(parameters[name])) for name, p in layout.parameters.items()]
    )

    def tensor(node: Node) -> Tensor:
        if isinstance(node, Call):
            return OPERATIONS[node.function].tensor(pt, *map(tensor, node.arguments))
        if isinstance(node, Predictor):
            return node.offset[0] + pt.dot(node.matrix[0], free[node.columns])
        return pt.as_tensor(node[0], dtype="float64")

    coefficients = pt.dot(free, objective.standard(np.eye(layout.size))[:, engine.columns])
    entries = pt.dot(objective.chart.mix, pt.stack(list(map(tensor, objective.chart.trees))))
    inputs = pt.concatenate([coefficients, pt.stack(list(map(tensor, engine.extra))), entries])
    pm.Potential("outcomes, with the effects integrated out", MarginalOp(objective)(inputs)[0] + objective.constant)


def _unconstrained(within: Range, values: Tensor) -> Tensor:
    if within.is_real:
        return values
    above = pt.log(values - within.lower) if within.lower > -np.inf else 0.0
    return above - (pt.log(within.upper - values) if within.upper < np.inf else 0.0)
