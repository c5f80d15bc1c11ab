"""The exact distribution of a sum of counts times scores, given other such sums.

The counts are chosen one after another. A state is what the conditioning sums have reached, and choices that
reach the same state share all that follows, so the work is the number of states and not of outcomes.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import gammaln

from bayeskit.numerics.arrays import Array
from bayeskit.numerics.lattices import Lattice, TooLargeError


@dataclass(frozen=True, slots=True)
class Stage:
    """One count's edges, sorted by the state that they leave. `starts` marks where each state's edges begin."""

    sources: Array
    starts: Array
    targets: Array
    statistics: Array
    log_weights: Array

    def shares(self, coefficient: float, logs: Array) -> tuple[Array, Array]:
        """From the log weight that follows each target: each edge's share of its source's, and the log of that."""
        weights = self.log_weights + coefficient * self.statistics + logs[self.targets]
        tops = np.maximum.reduceat(weights, self.starts)
        shares = np.exp(weights - tops[self.sources])
        totals = np.add.reduceat(shares, self.starts)
        return shares / totals[self.sources], tops + np.log(totals)


class Network:
    """Count i runs from 0 to `most[i]`, with binomial weights if `is_binomial` and otherwise Poisson ones.

    `columns` are the whole-number scores that are conditioned on, at the sums that the `counts` give. If one of
    them is all ones it must be the first.
    """

    def __init__(
        self, counts: Array, most: Array, is_binomial: bool, offsets: Array, scores: Array, columns: Array, budget: int
    ) -> None:
        if _states_halfway(counts, most, is_binomial, columns) * min(len(counts), 50) > budget:
            raise TooLargeError
        edges = _forward(columns, most, counts @ columns, budget)
        self.stages: list[Stage] = []
        numbers = np.zeros(1, dtype=int)
        # Backwards, keeping only the states from which the sums can still come out right.
        for index, (sources, chosen, targets, states) in reversed(list(enumerate(edges))):
            alive = numbers[targets] >= 0
            sources, chosen, targets = sources[alive], chosen[alive], numbers[targets[alive]]
            is_first = np.diff(sources, prepend=-1) > 0
            numbers = np.full(states, -1)
            numbers[sources[is_first]] = np.arange(is_first.sum())
            ways = -gammaln(chosen + 1) - (gammaln(most[index] - chosen + 1) - gammaln(most[index] + 1)) * is_binomial
            # Relative to the observed counts, so that the sums stay small.
            change = chosen - counts[index]
            self.stages.append(
                Stage(
                    numbers[sources],
                    np.flatnonzero(is_first),
                    targets,
                    change * scores[index],
                    ways + change * offsets[index],
                )
            )

    def moments(self, coefficient: float) -> tuple[float, float, float]:
        """The log of the total weight, and the mean and variance of the statistic less its observed value."""
        logs, means, variances = np.zeros((3, 1))
        for stage in self.stages:
            shares, logs = stage.shares(coefficient, logs)
            own = stage.statistics + means[stage.targets]
            means = np.add.reduceat(shares * own, stage.starts)
            squares = variances[stage.targets] + (own - means[stage.sources]) ** 2
            variances = np.add.reduceat(shares * squares, stage.starts)
        return float(logs[0]), float(means[0]), float(variances[0])

    def law(self, coefficient: float, step: float, budget: float) -> Lattice:
        """That of the statistic less its observed value, in steps. `budget` limits the edges times the values."""
        logs, first, chances = np.zeros(1), 0, np.ones((1, 1))
        for stage in self.stages:
            shares, logs = stage.shares(coefficient, logs)
            moves, width = (stage.statistics / step).round().astype(int), chances.shape[1]
            budget -= len(moves) * width + 20 * len(logs) * (width + np.ptp(moves))
            if budget < 0:
                raise TooLargeError
            earlier = np.zeros((len(logs), width + np.ptp(moves)))
            for move, own in pd.Series(moves).groupby(moves - moves.min()).indices.items():
                places = stage.sources[own], stage.targets[own]
                edges = sparse.csr_array((shares[own], places), (len(logs), len(chances)))
                earlier[:, move : move + width] += edges @ chances
            first, chances = first + int(moves.min()), earlier
        return Lattice(first, chances[0]).trimmed()


def _states_halfway(counts: Array, most: Array, is_binomial: bool, columns: Array) -> float:
    """About how many states have any real probability halfway through, by the normal approximation.

    Every stage has far more than these, so it shows a hopeless problem before any work is done.
    """
    rate = counts.sum() / most.sum()
    variances = most * rate * (1 - rate) if is_binomial else np.full(len(counts), counts.mean())
    half = len(counts) // 2
    first, whole = ((columns[:end].T * variances[:end]) @ columns[:end] for end in (half, len(counts)))
    given = first - first @ np.linalg.pinv(whole, hermitian=True) @ first
    volume = np.linalg.slogdet(np.eye(len(given)) + 2 * np.pi * np.e * given)[1] / 2
    return float(np.exp(min(volume, np.log1p(np.minimum(most[:half], counts.sum())).sum(), 700)))


def _forward(columns: Array, most: Array, totals: Array, budget: int) -> list[tuple[Array, Array, Array, int]]:
    """For each count: its edges' sources, choices and targets, and the number of states before it."""
    reach = columns * most[:, None]
    lowest, highest = (
        np.cumsum(part[::-1], axis=0)[::-1] - part for part in (np.minimum(reach, 0), np.maximum(reach, 0))
    )
    has_total = bool(columns.shape[1] and (columns[:, 0] == 1).all())
    # States are told apart by a random linear function in 64 bits, so a clash has a chance of about 1e-19 a pair.
    multipliers = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, columns.shape[1])
    needed, edges = totals[None], []
    for index, scores in enumerate(columns):
        first, last = np.zeros(len(needed), dtype=np.int64), np.full(len(needed), most[index])
        for column in np.flatnonzero(scores):
            ends = needed[:, column] - highest[index, column], needed[:, column] - lowest[index, column]
            least, greatest = ends if scores[column] > 0 else ends[::-1]
            first, last = np.maximum(first, -(-least // scores[column])), np.minimum(last, greatest // scores[column])
        choices = np.maximum(last - first + 1, 0)
        budget -= int(choices.sum())
        if budget < 0:
            raise TooLargeError
        sources = np.repeat(np.arange(len(needed), dtype=np.int32), choices)
        chosen = (np.arange(len(sources)) + (first - np.cumsum(choices) + choices)[sources]).astype(np.int32)
        targets, distinct = pd.factorize((needed @ multipliers)[sources] - chosen * (scores @ multipliers))
        example = np.empty(len(distinct), dtype=int)
        example[targets] = np.arange(len(targets))
        states, needed = len(needed), needed[sources[example]] - chosen[example, None] * scores
        if has_total and len(needed) > 100:
            possible = _within_reach(needed, columns[index + 1 :], most[index + 1 :])
            kept, needed = possible[targets], needed[possible]
            sources, chosen, targets = sources[kept], chosen[kept], (np.cumsum(possible) - 1)[targets[kept]]
        edges.append((sources, chosen, targets.astype(np.int32), states))
    return edges


def _within_reach(needed: Array, columns: Array, most: Array) -> Array:
    """Whether each sum that is still needed lies between the least and the most that the needed total can give."""
    possible = np.ones(len(needed), dtype=bool)
    for column in range(1, columns.shape[1]):
        for sign in (1, -1):
            order = np.argsort(sign * columns[:, column])
            counts, sums = (np.append(0, np.cumsum(part[order])) for part in (most, sign * columns[:, column] * most))
            possible &= sign * needed[:, column] >= np.interp(needed[:, 0], counts, sums) - 0.5
    return possible
