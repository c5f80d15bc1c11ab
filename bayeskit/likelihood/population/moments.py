"""The mean and the variance of the unsampled units' total, given the sample, as functions of the parameters."""

from dataclasses import replace
from typing import cast

import numpy as np

from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.effects import Groups
from bayeskit.declaration.populations import Census
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.mixed.integrals import EXACT_MODE
from bayeskit.likelihood.mixed.modes import Mode
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.mixed.pieces import Pieces
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.mixed.rules import around_the_mode, hermite_nodes
from bayeskit.likelihood.mixed.structure import has_effects
from bayeskit.likelihood.nodes import Node, Predictor
from bayeskit.likelihood.objective import Objective
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.numerics.arrays import Array, group_sums
from bayeskit.numerics.arrow import Arrow, positive
from bayeskit.numerics.newton import Local

# Nodes on each axis, by the number of effects in a group; and the most nodes times distinct rows.
NODES, MOST_VALUES = {1: 21, 2: 11, 3: 7}, 2_000_000
# In standard errors, for slopes by differences.
STEP = 1e-3


class Independent:
    """Without random effects, the sample says nothing more of the rest once the parameters are given."""

    def __init__(self, objective: Objective, trees: list[Node], counts: Array) -> None:
        bind = nodes.predictor_mapper(objective.bind)
        self._sums = [RowSum(bind(tree), counts, objective.levels) for tree in trees]
        self._constants = [each.constant for each in self._sums]

    def values(self, points: Array) -> list[Array]:
        return [each.values(points) + own for each, own in zip(self._sums, self._constants, strict=True)]

    def local(self, point: Array) -> list[Local]:
        found = (each.local(point) for each in self._sums)
        return [replace(each, value=each.value + own) for each, own in zip(found, self._constants, strict=True)]


class Grouped:
    """Each sampled group's effects follow their law given its outcomes, and each other group's their own.

    Slopes are central differences, which give the Hessian's diagonal too. The rest of it only speeds a search.
    """

    def __init__(self, problem: MixedProblem, trees: list[Node], census: Census) -> None:
        self._objective = objective = cast("MixedObjective", problem.full.objective)
        setting, self._trees, self._counts = objective.setting, trees, census.counts
        self._structure, self._bound = setting.structure, {e: objective.bind(e) for e in nodes.predictors(*trees)}
        pieces = Pieces(
            setting.structure, list(filter(has_effects, setting.terms)), setting.coordinates, objective.engine
        )
        self._rows, self._columns = pieces.whole(), pieces.columns
        self._codes = [_codes(factor.groups, census) for factor in setting.structure.factors]
        mean, variance = trees
        is_linear = isinstance(mean, Predictor) and not any(each.effects for each in nodes.predictors(variance))
        self.is_normal = is_linear and pieces.is_exact and isinstance(census.written.distribution, Normal)
        if self.is_normal:
            design = setting.structure.random(mean, len(census.counts)) * census.counts
            parts = zip(self._codes, self._rows.pattern.columns, self._rows.pattern.counts, strict=True)
            self._designs = [group_sums(c, design[own].T, max(c.max() + 1, seen)).T for c, own, seen in parts]
        else:
            self._require_few()
        anchor = problem.full.summits[0].anchor
        self._steps = STEP * np.minimum(
            positive(anchor.information.whole_diagonal()) ** -0.5, objective.reach(anchor.point)
        )

    def _require_few(self) -> None:
        width = self._structure.width
        if len(self._codes) > 1 or width not in NODES:
            raise NotApplicableError(
                f"Beyond a normal linear model it allows one grouping factor, with up to {max(NODES)} effects. "
                "The posterior has no such limit."
            )
        if (count := NODES[width] ** width * len(self._counts)) > MOST_VALUES:
            raise ModelError(
                f"The rest's distinct rows times the nodes may be {MOST_VALUES:,}, not {count:,}. Round its columns, "
                "so that more rows are alike."
            )

    def values(self, points: Array) -> list[Array]:
        factors = np.moveaxis(self._objective.split(points)[1], 0, -1)
        mode = Mode(self._rows, points[:, self._columns], factors, EXACT_MODE)
        factors = np.tensordot(self._objective.engine.whitener, factors, 1)
        return (self._normal if self.is_normal else self._by_quadrature)(points, mode, factors)

    def local(self, point: Array) -> list[Local]:
        moves, found = np.diag(self._steps), []
        for values in self.values(np.vstack([point, point + moves, point - moves])):
            ahead, behind = values[1:].reshape(2, -1)
            bends = (2 * values[0] - ahead - behind) / self._steps**2
            found.append(Local(float(values[0]), (ahead - behind) / (2 * self._steps), Arrow.of(np.diag(bends))))
        return found

    def _by_row(self, points: Array, deviations: dict[str, Array]) -> list[Array]:
        """Each row's mean and variance, times its count."""

        def at(predictor: Predictor) -> Array:
            effects = (own * deviations[name] for name, own in predictor.effects.items() if deviations)
            return sum(effects, self._bound[predictor].at(points))

        return [nodes.value(tree, points) * self._counts for tree in map(nodes.predictor_mapper(at), self._trees)]

    def _normal(self, points: Array, mode: Mode, factors: Array) -> list[Array]:
        mean, variance = (each.sum(axis=-1) + np.zeros(len(points)) for each in self._by_row(points, {}))
        pattern, seen = self._rows.pattern, []
        for design, own, count in zip(self._designs, pattern.columns, pattern.counts, strict=True):
            loadings = np.einsum("jkb,jg->kbg", factors[own, own], design)
            seen.append(loadings[:, None, :, :count])
            variance += np.sum(loadings[..., count:] ** 2, axis=(0, 2))
        for loadings, effects, solved in zip(seen, mode.effects, mode.factorisation.solve(seen), strict=True):
            mean += np.sum(loadings * effects, axis=(0, 1, 3))
            variance += np.sum(loadings * solved, axis=(0, 1, 3))
        return [mean, variance]

    def _by_quadrature(self, points: Array, mode: Mode, factors: Array) -> list[Array]:
        (codes,), counts = self._codes, (NODES[self._structure.width],) * self._structure.width
        rule, (plain, logs) = around_the_mode(mode, counts), hermite_nodes(counts)
        # The last place stands for every group that was not sampled.
        effects = np.concatenate([rule.effects, np.broadcast_to(plain, (*rule.effects.shape[:-1], 1))], axis=-1)
        unseen = np.broadcast_to(logs - np.sum(plain**2, axis=0) / 2, (*effects.shape[1:-1], 1))
        logs = np.concatenate([mode.log_integrand(rule.effects, 0)[0] + rule.logs, unseen], axis=-1)
        shares = np.exp(np.fmax(logs - np.fmax.reduce(logs, axis=0), -745.0))
        shares /= shares.sum(axis=0)
        last, groups, moments = effects.shape[-1] - 1, int(codes.max()) + 1, []
        for index, point in enumerate(points):
            deviations = np.tensordot(factors[..., index], effects[:, :, index], 1)[..., np.minimum(codes, last)]
            values = self._by_row(point, dict(zip(self._structure.names, deviations, strict=True)))
            means, variances = (group_sums(codes, np.broadcast_to(e, deviations.shape[1:]).T, groups).T for e in values)
            own = shares[:, index, np.minimum(np.arange(groups), last)]
            centres = np.sum(own * means, axis=0)
            moments.append([centres.sum(), np.sum(own * (variances + (means - centres) ** 2))])
        return list(np.transpose(moments))


def _codes(groups: Groups, census: Census) -> Array:
    """Each row's group. Those that were not sampled are numbered after the rest."""
    codes = groups.codes_on(census.rest).copy()
    if (is_new := codes < 0).any():
        codes[is_new] = len(groups.levels) + Groups.of(census.rest[is_new], groups.by).codes
    return codes
