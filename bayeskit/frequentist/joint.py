"""A hypothesis that gives one or several targets their values, with its statistics and the model that it leaves."""

from functools import cached_property
from itertools import combinations

import numpy as np
from scipy.special import chdtrc

from bayeskit.declaration.drawing import Values
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.frequentist.roots import NO_DROP, score_information
from bayeskit.frequentist.wald import Wald
from bayeskit.likelihood import kinds
from bayeskit.likelihood.enumeration import Enumeration
from bayeskit.likelihood.kinds import robust
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.mixed.estimates import declared, declared_at
from bayeskit.likelihood.modes import is_regression
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.quantities import Height
from bayeskit.likelihood.surfaces import Sheet
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Solver, positive


def whole_kind(problem: Problem) -> str:
    return kinds.choose(None, problem, None).name


def fitted_values(problem: Problem, likelihood: Likelihood, point: Array | None = None) -> Values:
    """Every parameter at a point, or at the maximum. The correlation of an effect that never varies is zero."""
    if problem.declaration.effects:
        free = declared(likelihood)[0] if point is None else declared_at(problem, likelihood.objective, point)
        return problem.values(np.where(np.isnan(free), 0.0, free))
    return problem.values(likelihood.objective.free(likelihood.summits[0].point if point is None else point))


def values_at_maximum(problem: Problem) -> Values:
    problem = Enumeration.of(problem).best if problem.integers else problem
    if not problem.layout.size:
        return problem.values(np.zeros(0))
    with np.errstate(all="ignore"):
        return fitted_values(problem, kinds.choose(None, problem, None).joint(problem))


class Hypothesis:
    def __init__(self, problem: Problem, targets: list[Target], values: Array, kind: str) -> None:
        self.problem, self.targets, self.values, self.kind = problem, targets, values, kind
        self.is_adjusted = kinds.KINDS[kind].is_adjusted
        scales = [problem.as_declared.quantity(target).scale for target in targets]
        self.ends = sum(value in (scale.lower, scale.upper) for scale, value in zip(scales, values, strict=True))
        self._set = {
            target.expression.name: value
            for target, value in zip(targets, values, strict=True)
            if isinstance(target.expression, Parameter)
        }

    def __str__(self) -> str:
        return ", ".join(f"{each.name} = {value:g}" for each, value in zip(self.targets, self.values, strict=True))

    @cached_property
    def _sheet(self) -> Sheet:
        if self.problem.integers:
            raise NotApplicableError("Beside an integer parameter, only a bootstrap test of that integer is possible.")
        problem = self.problem.about(*self.targets)
        likelihood = kinds.choose(self.kind, problem, None).joint(problem)
        with np.errstate(all="ignore"):
            return Sheet([problem.profile(likelihood, problem.quantity(target)) for target in self.targets])

    @cached_property
    def _summit(self) -> tuple[float, Likelihood, Array]:
        return self._sheet.summit(self.values)

    def deviance(self) -> float:
        return max(-2 * self._summit[0], 0.0)

    def truth(self) -> Values:
        """The likeliest values that the hypothesis allows."""
        problem, (name, *others) = self.problem, (target.name for target in self.targets)
        if others or name not in {each.name for each in problem.integers}:
            return self._at(*self._whole._summit[1:])
        enumeration = Enumeration.of(problem)
        logliks = np.where(enumeration.values[name][:, 0] == self.values[0], enumeration.logliks, -np.inf)
        if logliks.max() == -np.inf:
            raise NotApplicableError("The data are impossible under it, so it is rejected outright.")
        return values_at_maximum(enumeration.slice(int(logliks.argmax())))

    @cached_property
    def _whole(self) -> "Hypothesis":
        """The same, in the likelihood that holds all the parameters that a simulation needs."""
        return (
            self
            if self.kind == (kind := whole_kind(self.problem))
            else Hypothesis(self.problem, self.targets, self.values, kind)
        )

    def any_truth(self) -> Values:
        """Values that meet the hypothesis to rounding error and are otherwise arbitrary, any group's effect too."""
        sheet, declaration, rng = self._whole._sheet, self.problem.declaration, np.random.default_rng(0)
        _, likelihood, point = self._whole._summit
        heights = [Height(each.quantity.height, likelihood.objective) for each in sheet.profiles]
        spreads = positive(likelihood.summits[0].anchor.information.whole_diagonal()) ** -0.5
        point = point + 0.1 * np.minimum(spreads, 1.0) * rng.normal(size=len(point))
        for _ in range(8):
            found = [height.local(point) for height in heights]
            misses = [each.value for each in found] - sheet.goals(self.values[None])[0]
            point = point - np.linalg.lstsq(np.array([each.gradient for each in found]), misses)[0]
        effects = [*declaration.deviations, *(each for each in declaration.parameters.values() if each.eliminated)]
        return self._at(likelihood, point) | {each.name: rng.normal(size=each.length) for each in effects}

    def _at(self, likelihood: Likelihood, point: Array) -> Values:
        return fitted_values(self.problem, likelihood, point) | {n: np.array([v]) for n, v in self._set.items()}

    def score(self) -> tuple[float, str]:
        """Rao's statistic, and which information it used."""
        _, likelihood, point = self._summit
        with np.errstate(all="ignore"):
            local = likelihood.objective.local(point)
            information, which = score_information(self.problem, likelihood, point, local.information)
        solver = Solver(information)
        if likelihood.objective.has_kinks or not (solver.definite or which == "expected"):
            raise NotApplicableError("The observed information fails under the hypothesis. Use 'likelihood_ratio'.")
        return float(local.gradient @ solver.solve(local.gradient)), which

    def wald(self) -> tuple[float, float]:
        """The statistic, and the residual degrees of freedom if its errors are Student's."""
        problem, profiles, is_robust = self.problem, self._sheet.profiles, self.is_adjusted
        singles = [Wald(problem, robust.Robust(problem, each) if is_robust else each) for each in profiles]
        finite = profiles[0].maximised
        summit = finite.best
        gradients = np.array(
            [Height(e.quantity.height, finite.objective).local(summit.point).gradient for e in profiles]
        )
        covariance = gradients @ summit.frame.solver.solve(gradients).T
        if is_robust:
            covariance = (root := robust.influences(problem, profiles[0].whole, gradients).root).T @ root
        errors = np.sqrt(covariance.diagonal())
        if np.linalg.eigvalsh(covariance / errors / errors[:, None])[0] < 1e-11:
            raise NotApplicableError("There are too few clusters to test so many targets at once. Test fewer.")
        scaled = errors * np.concatenate([e.distances(v[None]) for e, v in zip(singles, self.values, strict=True)])
        return float(scaled @ np.linalg.solve(covariance, scaled)), max(each.freedom for each in singles)

    @cached_property
    def freedom(self) -> int:
        """An effect's correlations go with its SD."""
        names = {target.name for target in self.targets}
        for effect in self.problem.declaration.effects:
            for pair, correlation in zip(combinations(effect.sds, 2), effect.correlations, strict=True):
                if any(self._set.get(str(sd)) == 0 for sd in pair):
                    names.add(str(correlation))
        return len(names)

    @cached_property
    def idle(self) -> list[str]:
        """The other parameters that drop out of a nonlinear model under the hypothesis."""
        problem, declaration = self.problem, self.problem.declaration
        if declaration.effects or declaration.is_by_stratum or not problem.is_declared or is_regression(problem.terms):
            return []
        start = problem.values(problem.full.objective.free(problem.full.summits[0].anchor.point))
        arguments = [part for each in declaration.observed.values() for part in each.distribution.arguments.values()]

        def moves(values: Values, name: str) -> bool:
            changed = values | {name: values[name] * 0.9 + 1e-9}
            return not all(np.array_equal(evaluate(part, values), evaluate(part, changed)) for part in arguments)

        held = start | {name: np.array([value]) for name, value in self._set.items()}
        return [name for name in start if name not in self._set and moves(start, name) and not moves(held, name)]

    def chance(self, statistic: float) -> float:
        """That of χ² or, at an end of a range, of its even mixture with that on one degree fewer.

        With several values at ends, no law gives more than this (Perlman, 1969).
        """
        if self.ends and statistic < NO_DROP:
            return 1.0
        freedoms = [self.freedom, self.freedom - bool(self.ends)]
        return float(np.mean([chdtrc(each, statistic) if each else 0.0 for each in freedoms]))
