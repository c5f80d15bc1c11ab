"""Studies that stop at the first look at which the evidence for either hypothesis is strong."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.special import ndtr

from bayeskit.declaration.drawing import Values
from bayeskit.errors import BayeskitError
from bayeskit.likelihood.totals import Count
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.lattices import TooLargeError
from bayeskit.planning.cells import Cells, Grid
from bayeskit.planning.closed_forms import closed_forms
from bayeskit.planning.designs import Design
from bayeskit.planning.laws import TIE, Normal
from bayeskit.planning.planner import ALTERNATIVE, NULL, Hypotheses, Planner
from bayeskit.replicates.analyses import Analysis
from bayeskit.replicates.running import Found

MOST_NODES = 3000
# Over all the looks, an enumeration may cost so many times what one at a fixed size may.
BUDGETS = 10


@dataclass(frozen=True)
class Stops:
    """For each look, the `chances` of stopping there for the null and for the alternative. The rest is as a law's."""

    chances: Array
    method: str
    count: int = 0
    failed: float = 0.0
    error: BayeskitError | None = None


def stops(planner: Planner, analyses: list[Analysis], true: int) -> Stops:
    hypotheses, truth = planner.hypotheses, planner.hypotheses.truths[true]
    if not planner.simulates:
        with np.errstate(all="ignore"), suppress(TooLargeError):
            if exact := _of_normal(hypotheses, analyses, truth) or _enumerated(planner, analyses, truth):
                return exact
    last, job = analyses[-1], partial(_simulated, planner.design, hypotheses, analyses, truth)
    found = planner.run.map(job, planner.replicates(last), last.block(last.is_batched), true)
    looks, sides, failures = found.values.T
    chances = [np.bincount(looks[sides == side].astype(int), minlength=len(analyses)) for side in (NULL, ALTERNATIVE)]
    return Stops(np.transpose(chances) / len(looks), "simulation", len(looks), failures.mean(), found.error)


def _sides(hypotheses: Hypotheses, ratios: Array) -> Array:
    """Whether each log ratio is strong for the null, and for the alternative."""
    return np.array([ratios <= TIE - hypotheses.cutoffs[NULL], ratios >= hypotheses.cutoffs[ALTERNATIVE] - TIE])


def _simulated(
    design: Design,
    hypotheses: Hypotheses,
    analyses: list[Analysis],
    truth: Values,
    replicates: range,
    seed: np.random.SeedSequence,
) -> Found:
    """For each replicate: the look at which it stopped, for which side, and whether any look failed."""
    looks = design.at_looks([each.study for each in analyses], truth, len(replicates), seed)
    ends, going, error = np.tile([0.0, -1.0, 0.0], (len(replicates), 1)), np.arange(len(replicates)), None
    for index, (analysis, outcomes) in enumerate(zip(analyses, looks, strict=True)):
        found = analysis.curves({name: each[going] for name, each in outcomes.items()}, hypotheses.values).compared(
            hypotheses.values
        )
        sides, error = _sides(hypotheses, found.values[:, 0]), error or found.error
        ends[going[np.isnan(found.values[:, 0])], 2] = 1.0
        for side in (NULL, ALTERNATIVE):
            ends[going[sides[side]], :2] = index, side
        if not len(going := going[~sides.any(axis=0)]):
            break
    return Found(ends, error)


def _of_normal(hypotheses: Hypotheses, analyses: list[Analysis], truth: Values) -> Stops | None:
    """With a known SD the log ratio has independent normal increments, so its density is carried from look to look."""
    laws = []
    for analysis in analyses:
        found = closed_forms(analysis, truth, hypotheses.values)
        if not found or type(found[0]) is not Normal:
            return None
        laws.append(found[0])
    drifts = np.diff([0.0, *(law.distance * law.place - law.distance**2 / 2 for law in laws)])
    spreads = np.sqrt(np.maximum(np.diff([0.0, *(law.distance**2 for law in laws)]), 0.0))
    lower, upper = -hypotheses.cutoffs[NULL], hypotheses.cutoffs[ALTERNATIVE]
    is_moving = spreads > 1e-6 * spreads.max()
    count = int(20 + 3 * (upper - lower) / spreads[is_moving].min())
    if count > MOST_NODES or count**2 * len(laws) > 2e9:
        return None
    nodes, weights = np.polynomial.legendre.leggauss(count)
    nodes, weights = lower + (nodes + 1) * (upper - lower) / 2, weights * (upper - lower) / 2
    places, masses, chances = np.zeros(1), np.ones(1), np.zeros((len(laws), 2))
    for index in np.flatnonzero(is_moving):
        means, spread = places + drifts[index], spreads[index]
        chances[index] = masses @ ndtr((lower - means) / spread), masses @ ndtr((means - upper) / spread)
        densities = np.exp(-(((nodes[:, None] - means) / spread) ** 2) / 2) / (spread * np.sqrt(2 * np.pi))
        places, masses = nodes, weights * (densities @ masses)
    return Stops(chances, "numerical integration")


def _enumerated(planner: Planner, analyses: list[Analysis], truth: Values) -> Stops | None:
    all_cells = [cells for analysis in analyses if (cells := Cells.of(analysis))]
    if len(all_cells) < len(analyses) or all_cells[0].count != all_cells[-1].count:
        return None
    grid, before, chances, failed, error = Grid.empty(all_cells[0].count), None, np.zeros((len(analyses), 2)), 0.0, None
    for index, cells in enumerate(all_cells):
        counts = cells.counts(truth)
        grid, before = grid.plus(counts if before is None else list(map(_added, counts, before))), counts
        places, totals = grid.likely()
        if not len(places):
            break
        found = cells.log_ratios(totals, planner.hypotheses.values, planner.run, min(BUDGETS / len(analyses), 1.0))
        sides, own = _sides(planner.hypotheses, found.values[:, 0]), grid.chances.ravel()[places]
        chances[index], error = sides @ own, error or found.error
        failed = max(failed, float(own @ np.isnan(found.values[:, 0])))
        going = np.zeros(grid.chances.size)
        going[places] = own * ~sides.any(axis=0)
        if not going.any():
            break
        grid = replace(grid, chances=going.reshape(grid.chances.shape))
    return Stops(chances, "enumeration", 0, failed, error)


def _added(now: Count, before: Count) -> Count:
    return Count(now.family, np.maximum(now.size - before.size, 0.0), now.p, now.shift - before.shift)
