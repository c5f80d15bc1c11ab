"""Coordinates for the effects' covariance in which an SD of zero or a correlation of ±1 is an ordinary point.

An effect whose SDs and correlations are parameters of its own is *folded*: their entries in the layout hold a
Cholesky factor instead, whose signs are free. The likelihood is smooth there, and a singular fit is a regular maximum.
A profile needs its own target on its declared scale, so a chart may keep one parameter of each effect as it is.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.linalg import block_diag

from bayeskit.declaration.effects import Effect
from bayeskit.declaration.expressions import Expression, Take
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.ranges import CORRELATION, NONNEGATIVE
from bayeskit.likelihood import nodes
from bayeskit.likelihood.lowering import Affine, Lowering, compact
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.nodes import Node, Predictor, call, summed
from bayeskit.numerics.arrays import Array

# In an engine's resolutions: how far from a singular covariance a search begins.
FLOOR = 0.3


@dataclass(frozen=True, eq=False)
class Spread:
    """An effect's `columns` of the factor, and the `trees` of its own Cholesky factor in the declared parameters.

    `positions` are those of its SDs and then its correlations if they are its own, and otherwise there are none.
    """

    effect: Effect
    columns: slice
    trees: list[Node]
    sds: list[Node]
    positions: list[int]

    @property
    def width(self) -> int:
        return len(self.effect.names)

    def components(self, position: int) -> tuple[int, ...]:
        """The one component that an SD belongs to, or a correlation's two."""
        singles = [(index,) for index in range(self.width)]
        return [*singles, *combinations(range(self.width), 2)][self.positions.index(position)]


def spreads_of(structure: Structure) -> list[Spread]:
    lower, layout = Lowering(structure.layout), structure.layout

    def trees(parts: list[Expression]) -> list[Node]:
        return compact(list(map(lower, parts)), range(0))

    def position(part: Expression, is_sd: bool) -> int | None:
        parameter, index = (part.children[0], int(part.positions)) if isinstance(part, Take) else (part, 0)
        is_own = isinstance(parameter, Parameter) and parameter.range == (NONNEGATIVE if is_sd else CORRELATION)
        return layout.positions[parameter.name][index] if is_own else None  # type: ignore[attr-defined]

    users = [node for term in structure.terms for node in term.arguments.values()]
    users += [trees([part])[0] for effect in structure.effects for part in (*effect.sds, *effect.correlations)]
    uses = Counter(column for node in users for part in nodes.predictors(node) for column in part.columns.tolist())
    spreads = []
    for effect in structure.effects:
        found = [position(sd, True) for sd in effect.sds] + [position(each, False) for each in effect.correlations]
        own = [each for each in found if each is not None and uses[each] == 1]
        factor = trees([entry for row in effect.factor for entry in row])
        spreads.append(
            Spread(
                effect,
                structure.columns(effect),
                factor,
                trees(list(effect.sds)),
                own if len(own) == len(found) else [],
            )
        )
    return spreads


class Part:
    """One effect's factor, in an engine's units: `rotation` times a lower triangle, whose entries are `mix @ trees`."""

    def __init__(self, spread: Spread, whitener: Array, kept: frozenset[int]) -> None:
        self.spread, self._whitener = spread, whitener[spread.columns, spread.columns]
        self._lower, own = np.tril_indices(spread.width), sorted(kept.intersection(spread.positions))
        self.is_folded = bool(spread.positions) and len(own) <= 1
        self._pivots = spread.components(own[0]) if self.is_folded and own else ()
        order = [*self._pivots, *(index for index in range(spread.width) if index not in self._pivots)]
        rotation, upper = np.linalg.qr(self._whitener[order].T)
        self.rotation, self._corner = rotation * np.sign(upper.diagonal()), upper.T * np.sign(upper.diagonal())
        self.mix = np.eye(len(spread.trees))
        self._slots = [position for position in spread.positions if position not in own]
        if not self.is_folded:
            self.trees, inverse = spread.trees, np.linalg.inv(self._whitener)
            self.mix = inverse[self._lower[0][:, None], self._lower[0]] * np.equal.outer(*[self._lower[1]] * 2)
            return
        if own:
            self._slots.insert(len(self._pivots) - 1, own[0])
        self.trees = [Predictor.scalar(position) for position in self._slots]
        if len(self._pivots) == 1:
            self.trees[0], self.mix[0, 0] = call("exp", self.trees[0]), 1 / self._corner[0, 0]
        elif self._pivots:
            self._hold_correlation()

    def _hold_correlation(self) -> None:
        """The two SDs are squares, since a change of sign in one would change the correlation's."""
        first, logit, second = self.trees[:3]
        above, below = call("expit", logit), call("expit", call("negative", logit))
        shares = call("subtract", above, below), call("multiply", 2.0, call("sqrt", call("multiply", above, below)))
        self.trees[:3] = (
            call("power", first, 2.0),
            *(call("multiply", each, call("power", second, 2.0)) for each in shares),
        )
        along, across = self._corner[1, :2]
        self.mix[1, :2], self.mix[2, 2] = (
            np.array([-along, np.hypot(along, across)]) / across,
            np.hypot(along, across) / across,
        )

    @property
    def folded(self) -> list[int]:
        """The positions that do not hold their declared parameter."""
        kept = self._slots[len(self._pivots) - 1] if self._pivots else None
        return [position for position in self._slots if position != kept] if self.is_folded else []

    def basis(self, width: int) -> Array:
        basis, own = np.zeros((len(self.trees), width, width)), self.spread.columns
        for matrix, row, column in zip(basis, *self._lower, strict=True):
            matrix[own, own.start + column] = self.rotation[:, row]
        return basis

    def place(self, factor: Array, free: Array, floor: float) -> None:
        """Set its entries of the layout's vector to give this factor. One that is kept stays `floor` from its ends."""
        spread, own = self.spread, factor[self.spread.columns, self.spread.columns]
        if not spread.positions:
            return
        if not self.is_folded:
            covariance = self._whitener @ (own @ own.T + floor**2 * np.eye(len(own))) @ self._whitener.T
            free[spread.positions] = declared_entries(covariance)
            return
        triangle = np.linalg.qr(own.T @ self.rotation, mode="r").T
        entries = (triangle * np.where(triangle.diagonal() < 0, -1.0, 1.0))[self._lower]
        if len(self._pivots) == 1:
            entries[0] = np.log(max(entries[0], floor) * self._corner[0, 0])
        elif self._pivots:
            first, along, across = np.linalg.solve(
                self.mix[:3, :3], [max(entries[0], floor), entries[1], max(entries[2], floor)]
            )
            entries[:3] = np.sqrt(first), 2 * np.arcsinh(along / across), np.sqrt(np.hypot(along, across))
        free[self._slots] = entries

    def declared_factor(self, entries: Array, change: Callable[[Array], Array] = np.positive) -> Array:
        """The deviations' own factor, from the entries of a chart that keeps nothing."""
        triangle = np.zeros(self._whitener.shape, dtype=entries.dtype)
        triangle[self._lower] = entries
        return change(self._whitener) @ triangle

    def substitutes(self) -> dict[int, Node]:
        """Each SD and correlation as a tree in a chart that keeps none of them."""
        slots, rows, columns = np.array(self._slots), *self._lower
        factor = [
            [Affine(np.zeros(1), (), ((slots[columns == j], row[None, rows[columns == j]]),)) for j in range(i + 1)]
            for i, row in enumerate(self._whitener)
        ]

        def inner(i: int, j: int) -> Node:
            products = (call("multiply", *pair) for pair in zip(factor[i], factor[j], strict=False))
            return summed(products)

        sds = [call("sqrt", inner(i, i)) for i in range(len(factor))]
        pairs = combinations(range(len(factor)), 2)
        correlations = [call("divide", inner(i, j), call("multiply", sds[i], sds[j])) for i, j in pairs]
        return dict(zip(self.spread.positions, [*sds, *correlations], strict=True))


def declared_entries(covariance: Array) -> Array:
    """The log of each SD, and then the logit of each correlation's place in its range."""
    sds = np.sqrt(covariance.diagonal())
    correlations = (covariance / sds / sds[:, None])[np.triu_indices(len(sds), 1)]
    correlations = np.where(np.abs(correlations) > 1 - 1e-14, np.sign(correlations.real), correlations)
    return np.concatenate([np.log(sds), np.log(1 + correlations) - np.log(1 - correlations)])


class Chart:
    """The whole factor is the sum of the `basis` times `mix @ trees`. The positions in `kept` are as declared."""

    def __init__(self, spreads: list[Spread], whitener: Array, kept: frozenset[int]) -> None:
        self.parts = [Part(spread, whitener, kept) for spread in spreads]
        self.trees = [tree for part in self.parts for tree in part.trees]
        self.mix = block_diag(*(part.mix for part in self.parts))
        self.basis = np.concatenate([part.basis(len(whitener)) for part in self.parts])
        self.folded = [position for part in self.parts for position in part.folded]
