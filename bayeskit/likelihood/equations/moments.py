"""The method of moments, and Hansen's two-step GMM where there are more equations than parameters."""

from dataclasses import replace

import numpy as np

from bayeskit.errors import NotEstimableError
from bayeskit.likelihood.criteria import Criterion, Sandwich
from bayeskit.likelihood.equations.empirical import OnEquations, whitened
from bayeskit.likelihood.equations.roots import ADVICE, approached, is_same, least_squares, no_solution, sizes, starts
from bayeskit.likelihood.equations.systems import System, Values
from bayeskit.likelihood.objective import Objective, RowObjective
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local, maximise

# So many starts are tried in any case, and the rest only until one succeeds.
USUAL_STARTS = 8


class Distance(OnEquations):
    """Minus half of the equations' squared sums."""

    advice = ADVICE

    def __init__(self, base: Objective, system: System, start: Array) -> None:
        super().__init__(base, system, start)
        self.unimodal = system.is_linear

    def _slopes(self, values: Values) -> tuple[Array, Array]:
        sums = values.sums
        return -np.vecdot(sums, sums) / 2, -values.gradients(sums, self.counts)

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        values = self.system.at(point[None])
        sums, jacobian = values.sums[0], values.jacobian(self.counts)
        information = jacobian.T @ jacobian + (0.0 if self.unimodal else values.hessian(sums, self.counts))
        return Local(-float(sums @ sums) / 2, -sums @ jacobian, Arrow.of(information))


def _first_step(base: RowObjective, system: System) -> list[Array]:
    """The distinct roots or, with more equations than parameters, the least plain sum of squares."""
    found: list[Array] = []
    for tried, start in enumerate(starts(base, system), 1):
        near = start if system.is_linear else approached(system, start, base.logarithmic)
        point = None if near is None else least_squares(system, near)
        if point is None and near is not None and system.count > system.size:
            # Gauss and Newton's steps need not converge where the equations are far from met.
            scaled = replace(system, mixing=np.eye(system.count) / sizes(system, near).min())
            ascent = maximise(Distance(base, scaled, near).local, near, base.logarithmic)
            point = ascent.point if ascent and ascent.settled else None
        if point is not None and not any(is_same(system, point, each) for each in found):
            found.append(point)
        if found and tried >= USUAL_STARTS:
            break
    if not found:
        raise no_solution(base, system)
    if system.count > system.size:
        sums = system.at(np.array(found)).sums
        return [found[int(np.vecdot(sums, sums).argmin())]]
    return found


def solved(base: RowObjective, system: System) -> Criterion:
    """The weights are the inverse of the equations' uncentred covariance at the first step.

    The sandwich takes that covariance anew at the estimates. Both are as in statsmodels' GMM with two steps.
    """
    surplus = system.count - system.size
    if surplus < 0:
        raise NotEstimableError(
            f"{system.size:,} parameters need as many equations, not {system.count:,}. Add some, or instruments=."
        )
    first, *others = _first_step(base, system)
    weighted = whitened(system, first)
    method = f"two-step GMM on {system.count:,} equations" if surplus else "the method of moments"
    remark = "The equations have other roots too. To choose one, give start=." * bool(others)
    criterion = Criterion(Distance(base, weighted, first), f"the criterion of {method}", surplus=surplus, remark=remark)
    summit = criterion.summits[0]
    if not summit.settled:
        raise no_solution(base, system)
    final = whitened(weighted, summit.point) if surplus else weighted
    triangle = np.linalg.qr(final.at(summit.point[None]).jacobian(system.units.counts), mode="r")
    criterion.sandwich = Sandwich(np.linalg.inv(triangle).T, str(system.units))
    return criterion
