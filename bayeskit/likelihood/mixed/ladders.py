"""Raising the nodes of some groups' quadrature until it is stable."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from bayeskit.likelihood.mixed.modes import Mode, Rows
from bayeskit.likelihood.mixed.quadrature import Quadrature
from bayeskit.likelihood.mixed.rules import Rule, across_the_range, around_a_cliff, around_the_mode, cliff
from bayeskit.numerics.arrays import Array

# The nodes on each axis that are tried in turn, for one effect in each group and for two.
RUNGS = {
    1: (3, 5, 8, 13, 21, 33, 51, 81, 131, 211, 341, 551, 891, 1441, 2333),
    2: (3, 5, 7, 10, 14, 20, 28, 40, 56, 80, 113, 160, 226, 320),
}
# Where this many Gauss–Hermite nodes do not settle an integrand with one mode, it has a cliff.
MOST_AROUND_ONE_MODE = 131
# An even rule needs about this many nodes for the standard normal alone.
FEWEST_EVEN = 14
MOST_NODES_TIMES_ROWS = 8_000_000


@dataclass(frozen=True)
class Settled:
    """The first stable quadrature or else the last, its most nodes on an axis, and its change from the one before."""

    quadrature: Quadrature
    nodes: int
    changes: Array


class Ladder:
    """A rule is stable when the one before differs by at most `tolerance`, in all. It remembers the rung that did."""

    def __init__(self, rows: Rows, tolerance: float, has_many_modes: bool) -> None:
        self.rows, self.tolerance, self.has_many_modes = rows, tolerance, has_many_modes
        rungs = [count for count in RUNGS[rows.width] if count >= FEWEST_EVEN * has_many_modes]
        fitting = sum(count**rows.width * rows.length <= MOST_NODES_TIMES_ROWS for count in rungs)
        self._rungs, self._rung = rungs[: max(fitting, 3)], 2

    @property
    def nodes(self) -> int:
        return self._rungs[self._rung] ** self.rows.width

    def climb(self, mode: Mode, factors: Array, order: int) -> Settled:
        # An axis that moves the rows less, as one does in a nearly singular covariance, needs fewer nodes.
        lengths, rung = np.nan_to_num(np.linalg.norm(factors, axis=0)).max(axis=1) + 1e-300, self._rung
        centre = cache(lambda: cliff(mode))

        def rule(rung: int) -> Rule:
            least = rung + 2 + (FEWEST_EVEN + rung) * self.has_many_modes
            counts = tuple(np.maximum(np.ceil(self._rungs[rung] * lengths / lengths.max()), least).astype(int).tolist())
            if self.has_many_modes:
                return across_the_range(mode, counts)
            if len(counts) == 1 and self.rows.is_concave and counts[0] > MOST_AROUND_ONE_MODE:
                return around_a_cliff(mode, centre(), counts[0] // 2)
            return around_the_mode(mode, counts)

        before = Quadrature(mode, rule(rung - 1), 0).values
        while True:
            quadrature = Quadrature(mode, rule(rung), order)
            changes = np.abs(quadrature.values - before) @ self.rows.counts
            change = np.fmax.reduce(changes - 1e-14 * np.abs(before) @ self.rows.counts, initial=0.0)
            if change <= self.tolerance or rung == len(self._rungs) - 1:
                self._rung = rung - int(change < 1e-2 * self.tolerance and rung > 1)
                nodes = quadrature.rule.effects.shape[1] if self.rows.width == 1 else self._rungs[rung]
                return Settled(quadrature, nodes, changes)
            before, rung = quadrature.values, rung + 1
