"""The likelihood of several targets at once, with everything else maximised out."""

from dataclasses import replace

import numpy as np

from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.targets import Target
from bayeskit.errors import ConvergenceError, ModelError, NotApplicableError
from bayeskit.likelihood.climbing import approach, climb
from bayeskit.likelihood.direct import direct_values
from bayeskit.likelihood.enumeration import Enumeration
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.objective import Adjusted, Objective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import Height
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local

# The pull towards a pair of values, per squared standard error, at each round.
STIFFNESSES = (30.0, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9)
# In standard errors. The error of the log-likelihood is about the square of this.
NEAR = 1e-5
FURTHEST_LOGIT = 30.0


class Tethered(Adjusted):
    """An augmented Lagrangian for holding the heights at their goals. Misses are measured in `units`."""

    def __init__(self, base: Objective, heights: list[Height], goals: Array, units: Array) -> None:
        super().__init__(base)
        self.heights, self.goals, self.units = heights, goals, units
        self.multipliers, self.stiffness = np.zeros(len(heights)), STIFFNESSES[0]

    def misses(self, points: Array) -> Array:
        return (np.stack([height.values(points) for height in self.heights], axis=-1) - self.goals) / self.units

    def values(self, points: Array) -> Array:
        misses = self.misses(points)
        return self.base.values(points) - misses @ self.multipliers - self.stiffness / 2 * np.sum(misses**2, axis=-1)

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        local = self.base.local(point, barrier)
        for height, goal, unit, multiplier in zip(self.heights, self.goals, self.units, self.multipliers, strict=True):
            own = height.local(point)
            miss, slope = (own.value - goal) / unit, own.gradient[:, None] / unit
            local = local.plus(replace(own, value=own.value - goal), -(multiplier + self.stiffness * miss) / unit)
            local = local.plus(
                Local(miss**2 / 2, np.zeros(len(point)), Arrow.outer(slope, slope, self.levels)), self.stiffness
            )
        return local

    def slopes(self, points: Array) -> tuple[Array, Array]:
        return self.values(points), np.array([self.local(point).gradient for point in points])


class Sheet:
    def __init__(self, profiles: list[Profile]) -> None:
        self.profiles, whole = profiles, profiles[0].whole
        self._likelihood: Likelihood = (
            whole.finite if all(each.maximised is whole.finite for each in profiles) else whole
        )
        objective, anchor = self._likelihood.objective, self._likelihood.summits[0].anchor
        self._heights = [Height(profile.quantity.height, objective) for profile in profiles]
        self._units = np.array([profile.anchor[1] for profile in profiles])
        nudges = 1e-2 * anchor.solver.solve(
            np.random.default_rng(0).normal(size=objective.size) * np.sqrt(np.abs(anchor.information.whole_diagonal()))
        )
        gradients = np.array([height.local(anchor.point + nudges).gradient for height in self._heights])
        if (np.count_nonzero(gradients[:, : objective.levels], axis=1) > 1).any():
            raise NotApplicableError(
                "On a surface, each target may read only one element of a parameter with 30 or more."
            )
        covariance = gradients @ anchor.solver.solve(gradients).T
        errors = np.sqrt(covariance.diagonal())
        if np.isfinite(1 / errors).all() and np.linalg.eigvalsh(covariance / errors / errors[:, None])[0] < 5e-14:
            names = " and ".join(repr(each.name) for each in profiles)
            raise ModelError(f"{names} are functions of each other, so they have no joint likelihood. Leave one out.")

    def goals(self, pairs: Array) -> Array:
        goals = np.column_stack(
            [e.quantity.scale.unconstrain(own) for e, own in zip(self.profiles, pairs.T, strict=True)]
        )
        return np.where(np.isinf(goals), np.sign(goals) * FURTHEST_LOGIT, goals)

    def summit(self, values: Array) -> tuple[float, Likelihood, Array]:
        """The relative log-likelihood at one value of each target, and the maximum's point in the likelihood given."""
        with np.errstate(all="ignore"):
            found = (self._held(self.goals(values[None])[0], e.anchor.point) for e in self._likelihood.summits[:4])
            log, point = max(found, key=lambda each: each[0])
        return log, self._likelihood, point

    def log(self, pairs: Array) -> Array:
        with np.errstate(all="ignore"):
            if np.isinf(pairs).any() and (np.abs(self.goals(pairs))[np.isinf(pairs)] == FURTHEST_LOGIT).any():
                raise ModelError("A surface takes finite values.")
            goals = self.goals(pairs)
            logs = np.where(np.isnan(goals).any(axis=1), -np.inf, np.nan)
            if all(height.is_linear for height in self._heights):
                logs[np.isnan(logs)] = self._on_planes(goals[np.isnan(logs)])
            self._fill(logs, goals)
        return logs

    def _on_planes(self, goals: Array) -> Array:
        """For two linear contrasts. NaN where a search is needed."""
        objective = self._likelihood.objective
        lines = [height.local(np.zeros(objective.size)) for height in self._heights]
        contrasts, goals = np.array([line.gradient for line in lines]), goals - [line.value for line in lines]
        values = np.full(len(goals), np.nan)
        if objective.size == len(lines):
            for batch in spans(len(goals), 256):
                values[batch] = objective.values(np.linalg.solve(contrasts, goals[batch].T).T)
            values[np.isnan(values)] = -np.inf
        elif objective.unimodal and not objective.has_walls:
            values = direct_values(objective, self._likelihood.summits[0].anchor, contrasts, goals)
        return np.minimum(values - self._top, 0.0)

    @property
    def _top(self) -> float:
        return self._likelihood.loglik - self._likelihood.objective.constant

    def _fill(self, logs: Array, goals: Array) -> None:
        """Work outwards from the maximum, starting each pair from the nearest that is solved and from every mode."""
        home, *others = (summit.anchor.point for summit in self._likelihood.summits[:4])
        solved, points = [np.array([height.value(home) for height in self._heights])], [home]
        pending = np.flatnonzero(np.isnan(logs))
        for index in pending[np.argsort(np.sum(((goals[pending] - solved[0]) / self._units) ** 2, axis=1))]:
            nearest = points[int(np.sum(((goals[index] - solved) / self._units) ** 2, axis=1).argmin())]
            logs[index], point = max(
                (self._held(goals[index], start) for start in (nearest, *others)), key=lambda found: found[0]
            )
            if np.isfinite(logs[index]):
                solved.append(goals[index])
                points.append(point)

    def _held(self, goals: Array, start: Array) -> tuple[float, Array]:
        """The relative log-likelihood at a pair of heights, and a sound point near its maximum."""
        likelihood = self._likelihood
        tethered, top = Tethered(likelihood.objective, self._heights, goals, self._units), self._top
        point, previous = start, np.inf
        for tethered.stiffness in STIFFNESSES:
            summit = (
                None if tethered.has_walls and not likelihood.summits[0].settled else climb(tethered, point, steps=25)
            )
            summit = summit if summit and summit.settled else approach(tethered, point)
            if summit is None:
                break
            misses, point = tethered.misses(summit.point), summit.anchor.point
            # Whatever the miss, this is an upper bound.
            if np.abs(misses).max() < NEAR or summit.value - top < -750:
                return (min(summit.value - top, 0.0), point) if summit.value - top >= -750 else (-np.inf, start)
            if np.abs(misses).max() > 0.9 * previous and tethered.stiffness > 1e4:
                return -np.inf, start  # No parameters give this pair.
            previous = np.abs(misses).max()
            tethered.multipliers = tethered.multipliers + tethered.stiffness * misses
        names = " and ".join(repr(profile.name) for profile in self.profiles)
        raise ConvergenceError(f"The surface of {names} could not be followed this far. Ask for each one's curve.")


class Layers:
    """A surface in a model with integer parameters, at least one of the targets being a function of them alone."""

    def __init__(self, problem: Problem, targets: list[Target]) -> None:
        self._enumeration = enumeration = Enumeration.of(problem)
        self._targets, self._listed = targets, [enumeration.is_listed(target) for target in targets]
        if not any(self._listed):
            raise NotApplicableError(
                "In a model with integer parameters, one of a surface's targets must be a function of them."
            )

    def log(self, pairs: Array) -> Array:
        enumeration, logs = self._enumeration, np.full(len(pairs), -np.inf)
        drops, by_key = enumeration.logliks - enumeration.logliks.max(), dict[tuple[float, ...], list[int]]()
        for index, key in enumerate(pairs[:, self._listed].round(10).tolist()):
            by_key.setdefault(tuple(key), []).append(index)
        listed = [target for target, is_listed in zip(self._targets, self._listed, strict=True) if is_listed]
        keys = np.hstack([evaluate(target.expression, enumeration.values) for target in listed]).round(10)
        for index in np.flatnonzero(np.isfinite(drops) & np.isin(keys[:, 0], [key[0] for key in by_key])).tolist():
            rows, own = by_key.get(tuple(keys[index].tolist()), []), drops[index]
            if rows and not all(self._listed):
                problem, axis = enumeration.slice(index), self._listed.index(False)
                own = own + problem.profile(problem.full, problem.quantity(self._targets[axis])).log(pairs[rows, axis])
            logs[rows] = np.maximum(logs[rows], own)
        return logs
