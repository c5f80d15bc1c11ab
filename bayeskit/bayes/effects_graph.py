"""Random effects in PyMC: as variables, or integrated out of one potential."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply

from bayeskit.bayes.conditioning import Evidence
from bayeskit.bayes.inputs import PythonOp, Tensor, data
from bayeskit.bayes.kernel_graph import sparse_product
from bayeskit.bayes.variables import levels_of, safe
from bayeskit.declaration.effects import Effect
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.operations import OPERATIONS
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


def add_conditioned(found: list[Evidence], free: Tensor, tensor: Callable[[Expression], Tensor]) -> dict[str, Tensor]:
    """Each effect as its conditional mean plus a free variable's worth of conditional SDs. Returns the deviations."""
    deviations, size = dict[str, Tensor](), found[0].slopes.shape[1]
    for evidence in found:
        effect, components = evidence.effect, range(len(evidence.effect.names))
        score = data(evidence.offset) - pt.dot(free, data(evidence.slopes[:, :size].toarray().T))
        if (joins := evidence.slopes[:, size:]).nnz:
            score -= sparse_product(joins, pt.concatenate(list(deviations.values())))
        score, count = score.reshape((len(components), -1)), data(len(effect.groups.levels))
        factor = [list(map(tensor, row)) for row in effect.factor]
        columns = [[factor[i][j] for i in components[j:]] for j in components]
        root = _precision_root(evidence.information, columns)
        solved: list[Tensor] = []
        for j in components:
            own = _dot(columns[j], [score[i] for i in components[j:]])
            solved.append((own - _dot(root[j][:j], solved)) / root[j][j])
        moved = [
            part + pm.Flat(f"{safe(name)}_z", shape=(count,)) for name, part in zip(effect.names, solved, strict=True)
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
    entries = [list(map(data, row)) for row in np.moveaxis(information, 0, -1)]
    pulls = [[_dot(row[j:], own) for row in entries] for j, own in enumerate(columns)]
    return cholesky_entries(lambda i, j: 1.0 * (i == j) + _dot(columns[i], pulls[j][i:]), len(columns))


def _dot(left: list[Tensor], right: list[Tensor]) -> Tensor:
    return sum((a * b for a, b in zip(left, right, strict=True)), 0.0)


class MarginalOp(PythonOp):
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


def add_marginal(objective: MixedObjective, free: Tensor) -> None:
    layout, engine = objective.setting.structure.layout, objective.engine

    def tensor(node: Node) -> Tensor:
        if isinstance(node, Call):
            return OPERATIONS[node.function].tensor(pt, *map(tensor, node.arguments))
        if isinstance(node, Predictor):
            return data(node.offset[0]) + pt.dot(data(node.matrix[0]), free[data(node.columns)])
        return pt.as_tensor(node[0], dtype="float64")

    coefficients = pt.dot(free, data(objective.standard(np.eye(layout.size))[:, engine.columns]))
    entries = pt.dot(data(objective.chart.mix), pt.stack(list(map(tensor, objective.chart.trees))))
    inputs = pt.concatenate([coefficients, pt.stack(list(map(tensor, engine.extra))), entries])
    pm.Potential(
        "outcomes, with the effects integrated out", MarginalOp(objective)(inputs)[0] + data(objective.constant)
    )
