"""Ways to make data sets like the one at hand, each giving a target's estimate in every one."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayeskit.declaration.model import Declaration
from bayeskit.declaration.rows import Units, on_groups, on_rows, reads_frame
from bayeskit.declaration.simulation import one_row_each
from bayeskit.declaration.targets import Target
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.frequentist.joint import values_at_maximum
from bayeskit.likelihood import kinds
from bayeskit.likelihood.maximum import is_regular
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.problems import problem_of
from bayeskit.likelihood.quantities import Height
from bayeskit.numerics.arrays import Array
from bayeskit.replicates.analyses import Analysis
from bayeskit.replicates.running import Found, Run
from bayeskit.replicates.studies import Study

USUAL_REPLICATES = 1999
NO_VALUES = np.zeros(0)
# The most refits for the jackknife: together, and one by one. More units than this are left out in random batches.
MOST_LEFT_OUT = {True: 2000, False: 300}


class Scheme(ABC):
    name: str
    words: str
    analysis: Analysis
    is_batched: bool

    @abstractmethod
    def estimates(self, replicates: range, seed: np.random.SeedSequence) -> Found: ...

    @abstractmethod
    def acceleration(self, run: Run, count: int) -> float:
        """Efron's: how fast the estimate's standard error changes with its value."""

    @property
    def block(self) -> int:
        return self.analysis.block(self.is_batched)


def _analysis(problem: Problem, study: Study, target: Target, kind: str) -> Analysis:
    return Analysis(study, study.declaration, target, kind, values_at_maximum(problem))


class Parametric(Scheme):
    name, words = "parametric", "data sets drawn from the fitted model"

    def __init__(self, problem: Problem, target: Target, kind: str, censoring: Any, baseline: Any) -> None:
        self.analysis = _analysis(
            problem, Study.of(one_row_each(problem.declaration), censoring, baseline), target, kind
        )
        self.is_batched = self.analysis.is_batched

    def estimates(self, replicates: range, seed: np.random.SeedSequence) -> Found:
        analysis = self.analysis
        return analysis.curves(analysis.study.draw(analysis.start, len(replicates), seed), NO_VALUES)

    def acceleration(self, run: Run, count: int) -> float:
        """A sixth of the skewness of the score along the least favourable direction."""
        problem = self.analysis.problem.as_declared
        likelihood = None if problem.integers else kinds.choose(None, problem, None).joint(problem)
        if likelihood is None or not is_regular(likelihood):
            raise NotApplicableError(
                "Its acceleration needs estimates that are finite, smooth and inside their ranges."
            )
        objective, summit = likelihood.objective, likelihood.summits[0]
        gradient = Height(problem.quantity(self.analysis.target).height, objective).local(summit.point).gradient
        free, direction = objective.free(np.array([summit.point, summit.frame.solver.solve(gradient)]))
        scores = run.map(partial(self._scores, free, direction), count, self.block).values[:, 0]
        return _acceleration([(scores[np.isfinite(scores)], np.full(np.isfinite(scores).sum(), 1 / count))])

    def _scores(self, free: Array, direction: Array, replicates: range, seed: np.random.SeedSequence) -> Found:
        analysis, count = self.analysis, len(replicates)
        outcomes = analysis.study.draw(analysis.start, count, seed)
        if analysis.batch and self.is_batched:
            return Found(analysis.batch.slopes(analysis.batch.with_outcomes(outcomes), count, free, direction)[:, None])

        def score(index: int) -> list[float]:
            problem = problem_of(analysis.study.holding(outcomes, index)).as_declared
            objective = kinds.choose(None, problem, None).joint(problem).objective
            point, move = objective.standard(np.array([free, direction]))
            return [objective.slopes(point[None])[1][0] @ move]

        return Found.one_by_one(score, range(count), 1)


def _acceleration(samples: list[tuple[Array, Array]]) -> float:
    """From each sample's influences, with their frequencies."""
    centred = [(values - np.average(values, weights=counts), counts) for values, counts in samples]
    squares, cubes = (sum(counts @ values**power for values, counts in centred) for power in (2, 3))
    return float(cubes / (6 * squares**1.5)) if squares else 0.0


def _resampled(counts: Array, replicates: int, rng: np.random.Generator) -> Array:
    units = len(counts)
    if (counts != 1).any():
        return rng.multinomial(int(counts.sum()), counts / counts.sum(), replicates).astype(float)
    picks = rng.integers(units, size=(replicates, units)) + units * np.arange(replicates)[:, None]
    return np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)


class Resampled(Scheme):
    """Units are drawn with replacement within each sample. `counts` says how often each occurs in the data.

    `units` gives each observation's rows their units, and leaves out any observation that is kept as it is.
    """

    def __init__(self, problem: Problem, target: Target, kind: str, groups: Units | None) -> None:
        declaration, self._groups = problem.declaration, groups
        self.name, self.words = (
            ("clusters", f"resamples of {groups.name}") if groups else ("rows", "resamples of the rows")
        )
        self.analysis = _analysis(problem, Study(declaration), target, kind)
        self.is_batched = self.analysis.batch is not None and not declaration.is_cox
        self._units, self._samples = dict[str, Array](), list[Array]()
        if groups:
            self._units = {
                name: groups.codes for name, e in declaration.observed.items() if e.rows == len(groups.codes)
            }
            self._samples = [np.ones(groups.count)]
        else:
            self._by_rows(declaration)
        if min(each.sum() for each in self._samples) < 2:
            raise NotApplicableError("An observation has only one row or group to resample. Use resample='parametric'.")

    def _by_rows(self, declaration: Declaration) -> None:
        """Observations on the frame's rows move together, and any other is a sample of its own."""
        observed, samples = declaration.observed, dict[str | None, Array]()
        for name, each in observed.items():
            if (each.frequencies % 1).any():
                raise ModelError(f"Resampling takes weights as frequencies, and those of {name!r} are not whole.")
            sample = None if reads_frame(declaration, name) and each.weights is None else name
            if sample not in samples:
                samples[sample] = sum(map(len, self._samples)) + np.arange(each.rows)
                self._samples.append(each.frequencies)
            self._units[name] = samples[sample]

    def estimates(self, replicates: range, seed: np.random.SeedSequence) -> Found:
        rng, count = np.random.default_rng(seed), len(replicates)
        return self._at(np.hstack([_resampled(each, count, rng) for each in self._samples]))

    def _weights(self, counts: Array) -> dict[str, Array]:
        observed, weights = self.analysis.pilot.observed, {}
        for name, each in observed.items():
            own = counts[..., self._units[name]] if name in self._units else np.ones((*counts.shape[:-1], each.rows))
            weights[name] = own * (each.frequencies if self._groups else 1.0)
        return weights

    def _declared(self, counts: Array) -> Declaration:
        declaration = self.analysis.pilot
        if self._groups:
            return on_groups(declaration, self._groups, np.repeat(np.arange(len(counts)), counts.astype(int)))
        observed = {
            name: replace(on_rows(declaration.observed[name], np.flatnonzero(own)), weights=own[own > 0])
            for name, own in self._weights(counts).items()
        }
        return replace(declaration, observed=observed)

    def _at(self, counts: Array) -> Found:
        batch = self.analysis.batch
        sums = batch.with_weights(self._weights(counts)) if batch else None
        return self.analysis.completed(sums, len(counts), lambda index: self._declared(counts[index]), NO_VALUES)

    def acceleration(self, run: Run, count: int) -> float:
        """By the jackknife."""
        most, rng, batches = MOST_LEFT_OUT[self.is_batched], np.random.default_rng(0), []
        for start, counts in zip(np.cumsum([0, *map(len, self._samples)]), self._samples, strict=False):
            used = np.flatnonzero(counts)
            if len(used) <= most:
                batches.append((start + used[:, None], counts[used]))
            else:
                each = rng.permutation(np.repeat(used, counts[used].astype(int)))
                batches.append((start + each[: len(each) // most * most].reshape(most, -1), np.ones(most)))
        influences = []
        for left_out, frequencies in batches:
            estimates = run.map(partial(self._without, left_out), len(left_out), self.block).values[:, 0]
            if not np.isfinite(estimates).all():
                raise NotApplicableError("Its acceleration needs a finite estimate without each row or group in turn.")
            influences.append((-estimates * (1 - 1 / frequencies.sum()), frequencies))
        return _acceleration(influences)

    def _without(self, left_out: Array, replicates: range, seed: np.random.SeedSequence) -> Found:
        whole = np.concatenate(self._samples)
        return self._at(np.array([whole - np.bincount(left_out[index], minlength=len(whole)) for index in replicates]))


def scheme_of(
    problem: Problem, target: Target, kind: str, name: str | None, cluster: Any, drawing: tuple[Any, Any]
) -> Scheme:
    """`drawing` is the censoring and the baseline."""
    declaration = problem.declaration
    units = Units.of(declaration, cluster)
    if name is None:
        size = declaration.reported_count
        observed = declaration.observed.values()
        is_thin = problem.count < 2 * size + 2 or any(e.count < 2 or np.max(e.known.get("n", 1)) > 1 for e in observed)
        is_drawn = cluster is None and (
            declaration.effects or (is_thin and not units) or any(each is not None for each in drawing)
        )
        name = "parametric" if is_drawn and declaration.has_distribution else "clusters" if units else "rows"
    if cluster is not None and name != "clusters":
        raise ModelError(f"cluster= goes with resample='clusters', not {name!r}.")
    if name == "parametric":
        return Parametric(problem, target, kind, *drawing)
    if name == "clusters" and units is None:
        raise ModelError("This model has no groups. Name the column that holds them, with cluster=.")
    if name == "rows" and declaration.correlation:
        raise NotApplicableError("Resampling single rows would break up the clusters. Use 'clusters'.")
    if name == "rows" and (declaration.effects or (declaration.strata is not None and not declaration.is_cox)):
        raise NotApplicableError("Resampling single rows would break up the groups. Use 'clusters' or 'parametric'.")
    return Resampled(problem, target, kind, units if name == "clusters" else None)
