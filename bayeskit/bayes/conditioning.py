"""A normal approximation to what the outcomes say of each group's effects, from which the sampler measures them.

An effect that is measured from its conditional mean, in conditional SDs, is centred where its group's rows say much
and scaled from a standard normal where they say little. It changes only the sampler's coordinates.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayeskit.declaration.effects import Effect
from bayeskit.declaration.model import Declaration
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.numerics.arrays import Array


@dataclass(frozen=True)
class Evidence:
    """In one effect's deviations d, the log-likelihood is about `score @ d − d @ information @ d / 2` for each group.

    The score is `offset − slopes @ others`, where those are the layout's vector and then the deviations of every effect
    that comes before this one. Those that come after it are integrated out.
    """

    effect: Effect
    information: Array
    offset: Array
    slopes: sparse.csr_array


def evidence_of(declaration: Declaration, structure: Structure, values: dict[str, Array]) -> list[Evidence]:
    """For each effect, those with the fewest groups first, near these values of the parameters and deviations."""
    layout, ends = structure.layout, np.cumsum([deviation.length for deviation in declaration.deviations])
    blocks = np.split(layout.size + np.arange(ends[-1]), ends[:-1])
    places = {deviation.name: block for deviation, block in zip(declaration.deviations, blocks, strict=True)}
    effects = sorted(declaration.effects, key=lambda effect: len(effect.groups.levels))
    order = np.concatenate([np.arange(layout.size), *(places[name] for effect in effects for name in effect.names)])
    point = np.nan_to_num(np.concatenate([layout.free(values), *(values[name] for name in places)]))
    score, information = _quadratic(structure, point)
    score, information, found = score[order], information[order][:, order], []
    for effect in reversed(effects):
        width, count = len(effect.names), len(effect.groups.levels)
        start = len(score) - width * count
        own, slopes = information[start:, start:], information[start:, :start]
        rows, columns = np.broadcast_arrays(*_block_places(width, count))
        variances, axes = np.linalg.eigh(own[rows.ravel(), columns.ravel()].reshape(rows.shape))
        blocks_of_information = axes * np.maximum(variances, 0.0)[:, None] @ axes.mT
        # Whatever joins two of its own groups is held at its value here.
        held = point[order[start : len(score)]]
        kept = sparse.csr_array((blocks_of_information.ravel(), (rows.ravel(), columns.ravel())), own.shape)
        offset = score[start:] + kept @ held + slopes @ point[order[:start]]
        found.append(Evidence(effect, blocks_of_information, offset, slopes))
        factor = effect.factors(values)
        given = factor @ np.linalg.inv(np.eye(width) + factor.mT @ blocks_of_information @ factor) @ factor.mT
        regression = slopes.T @ sparse.csr_array((given.ravel(), (rows.ravel(), columns.ravel())), own.shape)
        score = score[:start] - regression @ (score[start:] + kept @ held) + slopes.T @ held
        information = (information[:start, :start] - regression @ slopes).tocsr()
    return found[::-1]


def _block_places(width: int, count: int) -> tuple[Array, Array]:
    places = np.arange(count)[:, None] + count * np.arange(width)
    return places[:, :, None], places[:, None]


def _quadratic(structure: Structure, point: Array) -> tuple[Array, sparse.csr_array]:
    """The score and the information of the outcomes given the effects."""
    score, information = np.zeros(len(point)), sparse.csr_array((len(point),) * 2)
    for term in structure.conditional_terms():
        rows, total = len(term.y), RowSum(term.log_density(), term.weights)
        designs = [part.design(rows, len(point)) for part in total.predictors]
        _, *outputs = total.kernel.function(2)(*(part.at(point) for part in total.predictors), *total.data)
        outputs = [np.nan_to_num(output * term.weights, posinf=0.0, neginf=0.0) for output in outputs]
        for design, slope in zip(designs, outputs, strict=False):
            score += slope @ design
        for (first, second), bend in zip(total.kernel.pairs, outputs[len(designs) :], strict=True):
            block = designs[first].T @ sparse.diags_array(-bend) @ designs[second]
            information += block if first == second else block + block.T
    return score, information.tocsr()
