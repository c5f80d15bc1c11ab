"""The likelihood of any smooth family with its effects integrated out: by quadrature, or by Laplace's method."""

import copy
from functools import cached_property

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.mixed.engines import EXACT, Engine, Slopes
from bayeskit.likelihood.mixed.ladders import MOST_AROUND_ONE_MODE, RUNGS, Ladder
from bayeskit.likelihood.mixed.modes import Mode, Rows
from bayeskit.likelihood.mixed.pieces import Pieces
from bayeskit.likelihood.mixed.quadrature import Quadrature
from bayeskit.likelihood.mixed.rules import around_the_mode, hermite_nodes
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local

# A rule is stable when the one before it differs by no more than this, in all, over a share of the groups.
STABLE, ROUGHLY_STABLE = 1e-6, 2e-2
# About this many rows stay in the cache, by the number of axes that have nodes.
SHARE = {0: 10_000, 1: 2000, 2: 400}
# A row costs far more here than a stored cross-product does.
COSTLY_ROWS = 20_000
# The gains at which a mode counts as found, where the value depends on it and where it only places the nodes.
EXACT_MODE, ROUGH_MODE = 1e-20, 1e-3
# Under heavy tails, a group of more rows than this is taken to have one mode that matters.
MOST_ROWS_FOR_MANY_MODES = 200


class Integral(Engine):
    """`nodes` is the user's choice, if any. `units` are as in `Pieces`."""

    def __init__(
        self,
        structure: Structure,
        terms: list[Term],
        coordinates: Coordinates,
        nodes: int | None,
        units: Array | Engine,
    ) -> None:
        self._structure, pieces = structure, Pieces(structure, terms, coordinates, units)
        self.columns, self.constant, self.scales = pieces.columns, pieces.constant, pieces.scales
        self.whitener, self.resolution = pieces.whitener, pieces.resolution
        self.is_exact, self._is_sharp = pieces.is_exact, pieces.is_sharp
        self._is_small = len(structure.factors) == 1 and structure.width in RUNGS
        if nodes not in (None, 1) and not (self._is_small or self.is_exact):
            raise NotApplicableError(
                f"quadrature={nodes} needs one grouping factor with one or two effects. Leave it out, for Laplace's."
            )
        self.nodes = nodes if self._is_small and not self.is_exact else 1
        self._has_heavy_tails = any(term.distribution.has_heavy_tails for term in terms)
        self._shares = pieces.shares(
            SHARE[0 if self.nodes == 1 else structure.width] // (1 + 3 * self._has_heavy_tails)
        )
        self.cost = max(share.cost for share in self._shares)

    @property
    def is_costly(self) -> bool:
        return sum(share.cost for share in self._shares) > COSTLY_ROWS

    def _new_ladders(self, tolerance: float) -> list[Ladder]:
        def has_many_modes(share: Rows) -> bool:
            sizes = share.pattern.levels[0](share.joined([piece.weights for piece in share.pieces]))
            return self._has_heavy_tails and bool(sizes.min() <= MOST_ROWS_FOR_MANY_MODES)

        return [Ladder(share, tolerance, has_many_modes(share)) for share in self._shares]

    @cached_property
    def _ladders(self) -> list[Ladder]:
        return self._new_ladders(STABLE)

    def rough(self) -> "Integral":
        if self.nodes is not None:
            return self
        engine = copy.copy(self)
        engine._ladders = self._new_ladders(ROUGHLY_STABLE)
        return engine

    def at(self, inputs: Array, factors: Array) -> Slopes:
        values, own, slopes = np.zeros(len(inputs)), np.zeros(inputs.shape), np.zeros(factors.shape)
        for index, share in enumerate(self._shares):
            count = self.nodes**share.width if self.nodes else self._ladders[index].nodes
            for batch in spans(len(inputs), 100_000 // (count * share.length)):
                logs, parts = self._of_share(index, inputs[batch], factors[..., batch])
                values[batch] += logs @ share.counts
                for first, second in parts:
                    own[batch] += first
                    slopes[..., batch] += second
        return values, own, slopes

    def _of_share(self, index: int, inputs: Array, factors: Array) -> tuple[Array, list[tuple[Array, Array]]]:
        share, nodes = self._shares[index], self.nodes
        mode = Mode(share, inputs, factors, EXACT_MODE if nodes or self._is_sharp else ROUGH_MODE)
        if nodes is None:
            settled = self._ladders[index].climb(mode, factors, 1)
            if not (self._is_sharp and settled.nodes <= MOST_AROUND_ONE_MODE and not self._has_heavy_tails):
                return settled.quadrature.values, [settled.quadrature.gradient()]
            nodes = settled.nodes
        if nodes > 1:
            counts = (nodes,) * share.width
            quadrature = Quadrature(mode, around_the_mode(mode, counts), 1)
            return quadrature.values, [quadrature.gradient(), quadrature.movement(hermite_nodes(counts)[0])]
        by_curvature = {pair: -block / 2 for pair, block in mode.factorisation.inverse().items()}
        return mode.values - mode.factorisation.logs / 2, [mode.movement(by_curvature, None, is_direct=True)]

    def local(self, inputs: Array, entries: Array, basis: Array) -> Local:
        size = len(inputs)
        if self.nodes is not None or self._is_sharp:
            return self.wholly_differenced(inputs, entries, basis, self.scales)
        flat = basis.reshape(len(basis), -1)
        axes = np.block([[np.eye(size), np.zeros((size, flat.shape[1]))], [np.zeros((len(flat), size)), flat]])
        local, factors = (
            Local(0.0, np.zeros(len(axes)), Arrow.zeros(0, len(axes))),
            np.tensordot(entries, basis, 1)[..., None],
        )
        for share, ladder in zip(self._shares, self._ladders, strict=True):
            rule = ladder.climb(Mode(share, inputs[None], factors, ROUGH_MODE), factors, 2).quadrature
            gradient = np.concatenate([part.ravel() for part in rule.gradient()])
            information = Arrow.of(axes @ rule.information(size) @ axes.T)
            local = local.plus(Local(float(rule.values[0] @ share.counts), axes @ gradient, information))
        return local

    def method(self, inputs: Array, factors: Array) -> str:
        if self.is_exact:
            return EXACT
        width, way = self._structure.width, "the likelihood with the random effects integrated out by"
        if not self._is_small:
            return f"{way} Laplace's approximation, whose error was not estimated"
        rules, errors = dict[str, int](), np.zeros(len(inputs))
        for point in spans(len(inputs), 1):
            for share, ladder in zip(self._shares, self._new_ladders(STABLE), strict=True):
                mode = Mode(share, inputs[point], factors[..., point], EXACT_MODE)
                settled = ladder.climb(mode, factors[..., point], 0)
                used, nodes, changes = settled.quadrature, settled.nodes, settled.changes
                if self.nodes is not None:
                    used, nodes = Quadrature(mode, around_the_mode(mode, (self.nodes,) * width), 0), self.nodes
                    changes = (used.values - settled.quadrature.values) @ share.counts
                rules[used.rule.name] = max(rules.get(used.rule.name, 0), nodes)
                errors[point] += changes
        error = max(float(np.fmax.reduce(np.abs(errors), initial=0.0)), 1e-13)
        stated = f"(error in the log-likelihood up to {error:.2g} near the maximum)"
        if self.nodes == 1:
            return f"{way} Laplace's approximation {stated}"
        each = " on each axis" * (width > 1)
        ways = (f"{name} with {'up to ' * (not self.nodes)}{nodes} nodes{each}" for name, nodes in rules.items())
        return f"{way} {', or where that is unstable by '.join(ways)} {stated}"
