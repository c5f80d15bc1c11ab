"""Random effects in PyMC: as variables, or integrated out of one potential."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op

from bayeskit.bayes.conditioning import Evidence
from bayeskit.bayes.densities import Tensor
from bayeskit.bayes.variables import levels_of, safe
from bayeskit.declaration.effects import Effect
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.ranges import Range
from bayeskit.declaration.symbolic import HALF_LOG_TWO_PI
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.nodes import Call, Node, Predictor
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.stacks import cholesky_entries


def add_effect(
    model: pm.Model, declaration: Declaration, effect: Effect, is_centred: bool, tensor: Callable[[Expression], Tensor]
) -> dict[str, Tensor]:
    """Each component is normal given those before it. Returns the deviations."""
    model.add_coords(levels := levels_of(effect))
    standard: list[Tensor] = []
    deviations = {}
    for component, row in zip(effect.components, effect.factor, strict=True):
        *earlier, own = map(tensor, row)
        name, mean = safe(component.name), tensor(declaration.by_level(effect, component.mean))
        expected = _dot(earlier, standard)
        if is_centred:
            deviations[component.name] = pm.Normal(name, mean + expected, pt.abs(own), dims=list(levels)) - mean
            standard.append((deviations[component.name] - expected) / own)
        else:
            standard.append(pm.Normal(f"{name}_z", dims=list(levels)))
            deviations[component.name] = expected + own * standard[-1]
            pm.Deterministic(name, mean + deviations[component.name], dims=list(levels))
    return deviations


def add_conditioned(
    found: list[Evidence],
    declaration: Declaration,
    parameters: Mapping[str, Tensor],
    tensor: Callable[[Expression], Tensor],
) -> dict[str, Tensor]:
    """Each effect as its conditional mean plus a free variable's worth of conditional SDs. Returns the deviations."""
    free, deviations = _free(declaration, parameters), dict[str, Tensor]()
    size = sum(parameter.length for parameter in declaration.parameters.values())
    for evidence in found:
        effect, components = evidence.effect, range(len(evidence.effect.names))
        score, joins = (
            evidence.offset - pt.dot(evidence.slopes[:, :size].toarray(), free),
            evidence.slopes[:, size:].tocoo(),
        )
        if joins.nnz:
            score = score[joins.row].inc(-joins.data * pt.concatenate(list(deviations.values()))[joins.col])
        count, factor = len(effect.groups.levels), [list(map(tensor, row)) for row in effect.factor]
        columns = [[factor[i][j] for i in components[j:]] for j in components]
        root = _precision_root(evidence.information, columns)
        solved: list[Tensor] = []
        for j in components:
            own = _dot(columns[j], [score[i * count : (i + 1) * count] for i in components[j:]])
            solved.append((own - _dot(root[j][:j], solved)) / root[j][j])
        moved = [
            part + pm.Flat(f"{safe(name)}_z", shape=count) for name, part in zip(effect.names, solved, strict=True)
        ]
        standard: list[Tensor] = []
        for j in reversed(components):
            standard.insert(0, (moved[j] - _dot([root[i][j] for i in components[j + 1 :]], standard)) / root[j][j])
        prior = sum(-pt.sum(z**2 / 2 + pt.log(root[j][j]) + HALF_LOG_TWO_PI) for j, z in enumerate(standard))
        pm.Potential(f"{safe(effect.names[0])}_prior", prior)
        deviations |= {name: _dot(row, standard[: len(row)]) for name, row in zip(effect.names, factor, strict=True)}
    return deviations


def _precision_root(information: Array, columns: list[list[Tensor]]) -> list[list[Tensor]]:
    """The Cholesky factor of I + LᵀAL in each group, where `columns` are those of L from the diagonal down."""
    pulls = [[_dot(list(row[j:]), own) for row in np.moveaxis(information, 0, -1)] for j, own in enumerate(columns)]
    return cholesky_entries(lambda i, j: 1.0 * (i == j) + _dot(columns[i], pulls[j][i:]), len(columns))


def _dot(left: list[Tensor], right: list[Tensor]) -> Tensor:
    return sum((a * b for a, b in zip(left, right, strict=True)), 0.0)


def _free(declaration: Declaration, parameters: Mapping[str, Tensor]) -> Tensor:
    """The layout's vector."""
    parts = declaration.parameters.items()
    return pt.concatenate(
        [_unconstrained(parameter.range, pt.atleast_1d(parameters[name])) for name, parameter in parts]
    )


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
    layout, engine, free = (
        objective.setting.structure.layout,
        objective.engine,
        _free(objective.setting.declaration, parameters),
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
