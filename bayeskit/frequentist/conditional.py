"""Exact tails of a log odds ratio's or log rate ratio's own statistic, given those of the other parameters."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp, softmax

from bayeskit.errors import NotApplicableError
from bayeskit.frequentist.tails import Counted, Pair
from bayeskit.likelihood.exact import ExactObjective
from bayeskit.likelihood.given_totals import ConditionalObjective, trials_of
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import Height
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.lattices import Lattice, TooLargeError, lattice_step
from bayeskit.numerics.network import Network

# For each edge that the budget allows: the cells of arithmetic, and how many edges a stratum counts as.
CELLS_AN_EDGE, EDGES_A_STRATUM = 300, 20


class Conditional(Counted):
    """`law` is that of the statistic less its observed value, at the anchor. The log odds are `rate` × a height."""

    note = "From the tails given the other parameters' sufficient statistics."

    def __init__(self, profile: Profile, law: Lattice, rate: float) -> None:
        super().__init__(profile.name, profile.estimate, profile.quantity.scale, profile.anchor)
        self._steps, self._logs, self._rate = law.steps * np.sign(rate), np.log(law.chances), abs(rate)
        self._profile = profile

    def _split(self, height: float) -> Array:
        """The chances of less than the observed value, of that value, and of more."""
        tilt = (height - self.anchor[0]) * self._rate
        logs = self._logs + tilt * self._steps
        chances = softmax(logs)
        split = np.bincount(np.sign(self._steps).astype(int) + 1, chances, 3)
        if min(self._logs[[0, -1]][chances[[0, -1]] > 1e-17], default=0.0) < -300:
            # The law now lies partly where it underflowed at the anchor. The likelihood knows its whole sum.
            there, here = self._profile.log(self.scale.constrain(np.array([self.anchor[0], height])))
            split *= np.exp(min(logsumexp(logs) - there + here, 0.0))
            split[2 * (tilt > 0)] += 1 - split.sum()
        return split

    def with_and_without(self, heights: Array) -> tuple[Pair, Pair]:
        below, at, above = np.reshape([self._split(height) for height in heights.tolist()], (-1, 3)).T
        return (above + at, below + at), (above, below)

    def statistic(self, value: float) -> tuple[str, float, tuple[float, ...]]:
        return "", np.nan, ()


def conditional_tails(problem: Problem, profile: Profile, budget: int) -> Conditional:
    """`profile` is the conditional likelihood, which under `strata()` may still hold other coefficients."""
    contrast = profile.quantity.contrast
    if contrast is None:
        raise NotApplicableError("The target is not a function of one contrast of log odds or log means.")
    if profile.whole.objective.size > 1:
        exact = Likelihood(ExactObjective(problem.terms, contrast.coefficients(problem.layout.size), budget), "", [])
        height = Predictor.scalar(0, offset=float(contrast.offset[0]))
        profile = problem.profile(exact, replace(profile.quantity, height=height))
    objective = profile.whole.objective
    line = Height(profile.quantity.height, objective).local(np.zeros(1))
    coefficient = (profile.anchor[0] - line.value) / line.gradient[0]
    try:
        if isinstance(objective, ExactObjective):
            step = lattice_step(np.concatenate([stage.statistics for stage in objective.network.stages]))
            law = None if step is None else objective.network.law(coefficient, step, CELLS_AN_EDGE * budget)
        else:
            assert isinstance(objective, ConditionalObjective)
            step, law = _over_strata(objective, coefficient, budget)
    except TooLargeError:
        raise NotApplicableError("Its statistic takes too many values to sum over. Use 'r_star'.") from None
    if step is None or law is None:
        raise NotApplicableError("Its column is continuous, so its statistic takes too many values. Use 'r_star'.")
    return Conditional(profile, law, step / line.gradient[0])


def _over_strata(
    objective: ConditionalObjective, coefficient: float, budget: int
) -> tuple[float | None, Lattice | None]:
    (term,), trials = objective.terms, trials_of(objective.terms[0])
    predictor, rows = term.predictors[0], len(term.y)
    assert predictor.level is not None
    strata = pd.factorize(np.broadcast_to(predictor.level, rows))[0]
    if (strata.max() + 1) * EDGES_A_STRATUM > budget:
        raise TooLargeError
    scores = pd.Series(np.broadcast_to(objective.bind(predictor).matrix[:, 0], rows))
    scores = (scores - scores.groupby(strata).transform("min")).to_numpy()
    if (step := lattice_step(scores)) is None:
        return None, None
    offsets = np.broadcast_to(predictor.offset, rows)
    table = pd.DataFrame({"stratum": strata, "score": (scores / step).round(), "count": term.weights * term.y})
    if trials is None:
        table = table.assign(offset=0.0, size=term.weights * np.exp(offsets - offsets.max()))
    else:
        table = table.assign(offset=offsets, size=term.weights * trials)
    cells = table.groupby(["stratum", "score", "offset"], as_index=False).sum().to_numpy()
    law, left = Lattice(0, np.ones(1)), [CELLS_AN_EDGE * budget]

    @cache
    def stratum_law(own: bytes) -> Lattice:
        return _stratum_law(np.frombuffer(own).reshape(-1, 4), trials is not None, coefficient * step, budget, left)

    for own in np.split(cells[:, 1:], np.flatnonzero(np.diff(cells[:, 0])) + 1):
        other = stratum_law(own.astype(float).tobytes())
        left[0] -= len(law.chances) * len(other.chances) // 10
        if left[0] < 0:
            raise TooLargeError
        law = law.plus(other)
    return step, law


def _stratum_law(cells: Array, is_binomial: bool, coefficient: float, budget: int, left: list[int]) -> Lattice:
    """Each row of `cells` is a score, an offset, a count and a size: its trials, or its exposure."""
    scores, offsets, counts, sizes = cells.T
    total, most = counts.sum(), sizes if is_binomial else np.full(len(cells), counts.sum())
    offsets = offsets if is_binomial else np.log(sizes)
    if len(cells) != 2:
        left[0] -= 100_000 * len(cells)
        ones = np.ones((len(cells), 1), dtype=np.int64)
        network = Network(counts.astype(np.int64), most.astype(np.int64), is_binomial, offsets, scores, ones, budget)
        return network.law(coefficient, 1.0, left[0])
    # Beyond forty standard deviations every chance is zero in floating point.
    reach = 40 * np.sqrt(total) + 400
    second = np.arange(max(total - most[0], 0, counts[1] - reach // 1), min(total, most[1], counts[1] + reach // 1) + 1)
    both = np.column_stack([total - second, second])
    ways = gammaln(both + 1) + (gammaln(sizes - both + 1) if is_binomial else 0.0)
    changes = both - counts
    return Lattice.of(changes @ scores, softmax(changes @ (offsets + coefficient * scores) - ways.sum(axis=1)), left[0])
