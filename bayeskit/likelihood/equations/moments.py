"""The method of moments, and Hansen's two-step GMM where there are more equations than parameters."""

from dataclasses import replace

import numpy as np

from bayeskit.errors import ConvergenceError, NotEstimableError
from bayeskit.likelihood.criteria import Criterion, Sandwich
from bayeskit.likelihood.equations.empirical import OnEquations, whitened
from bayeskit.likelihood.equations.systems import System, Values
from bayeskit.likelihood.objective import Objective
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow, positive
from bayeskit.numerics.newton import Local, maximise

MOST_STARTS = 8
# Half of the squared distance from a root, in standard errors, that is rounding error.
AT_A_ROOT = 1e-12


class Distance(OnEquations):
    """Minus half of the equations' squared sums."""

    advice = "The equations may have no solution inside the parameters' ranges. Give rough values with start=."

    def __init__(self, base: Objective, system: System, start: Array) -> None:
        super().__init__(base, system, start)
        self.unimodal = system.is_linear

    def _slopes(self, values: Values) -> tuple[Array, Array]:
        sums = values.vectors @ self.counts
        return -np.vecdot(sums, sums) / 2, -values.gradients(sums, self.counts)

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        values = self.system.at(point[None])
        sums, jacobian = values.vectors[0] @ self.counts, values.jacobian(self.counts)
        information = jacobian.T @ jacobian + (0.0 if self.unimodal else values.hessian(sums, self.counts))
        return Local(-float(sums @ sums) / 2, -sums @ jacobian, Arrow.of(information))

    def linearised(self, point: Array) -> Local:
        """As Gauss and Newton take it, whose steps head for a root from much further off."""
        values = self.system.at(point[None])
        sums, jacobian = values.vectors[0] @ self.counts, values.jacobian(self.counts)
        return Local(-float(sums @ sums) / 2, -sums @ jacobian, Arrow.of(jacobian.T @ jacobian))


def _sizes(system: System, point: Array) -> Array:
    return positive(np.sqrt(system.at(point[None]).vectors[0] ** 2 @ system.units.counts))


def _descended(base: Objective, system: System, point: Array, scales: Array) -> tuple[float, Array] | None:
    """The least distance near a point, with each equation over its scale, if that is an isolated one."""
    distance = Distance(base, replace(system, mixing=np.diag(1 / scales)), point)
    ascent = maximise(distance.linearised, point, base.logarithmic, steps=100)
    if ascent is not None and not system.is_linear and -ascent.value > AT_A_ROOT:
        ascent = maximise(distance.local, ascent.point, base.logarithmic, steps=50)
    return (-ascent.value, ascent.point) if ascent is not None and ascent.settled else None


def _roots(base: Objective, system: System) -> list[Array]:
    """The distinct roots that the starts lead to. They do not depend on the equations' scales."""
    roots: list[Array] = []
    for start in base.starts()[: 1 if system.is_linear else MOST_STARTS]:
        found = _descended(base, system, start, _sizes(system, start))
        if found and not system.is_linear:
            # Equations that only fade away as a parameter runs off are as far from zero as ever, on their own scale.
            found = _descended(base, system, found[1], _sizes(system, found[1]))
        if found and found[0] < AT_A_ROOT and not any(np.allclose(found[1], each, 1e-5, 1e-9) for each in roots):
            roots.append(found[1])
    return roots


def _first_step(base: Objective, system: System) -> list[Array]:
    """The least plain sum of squares. Its scale is that of the smallest equation, so that every one is heard."""
    starts = base.starts()[: 1 if system.is_linear else MOST_STARTS]
    rough = [_descended(base, system, start, _sizes(system, start)) for start in starts[: 3 * (not system.is_linear)]]
    points = [*(each[1] for each in rough if each), *starts]
    scales = np.full(system.count, _sizes(system, points[0]).min() if points else 1.0)
    found = [each for point in points if (each := _descended(base, system, point, scales))]
    return [min(found, key=lambda each: each[0])[1]] if found else []


def solved(base: Objective, system: System) -> Criterion:
    """The weights are the inverse of the equations' uncentred covariance at the first step.

    The sandwich takes that covariance anew at the estimates. Both are as in statsmodels' GMM with two steps.
    """
    surplus = system.count - system.size
    if surplus < 0:
        raise NotEstimableError(
            f"{system.count:,} equations cannot determine {system.size:,} parameters. Add equations, or instruments=."
        )
    first, *others = (_first_step if surplus else _roots)(base, system) or _fail(base, system)
    weighted = whitened(system, first)
    method = f"two-step GMM on {system.count:,} equations" if surplus else "the method of moments"
    remark = "The equations have other roots too. To choose one, give start=." * bool(others)
    criterion = Criterion(Distance(base, weighted, first), f"the criterion of {method}", surplus=surplus, remark=remark)
    summit = criterion.summits[0]
    if not summit.settled:
        _fail(base, system)
    final = whitened(weighted, summit.point) if surplus else weighted
    triangle = np.linalg.qr(final.at(summit.point[None]).jacobian(system.units.counts), mode="r")
    criterion.sandwich = Sandwich(np.linalg.inv(triangle).T, str(system.units))
    return criterion


def _fail(base: Objective, system: System) -> list[Array]:
    ranks = []
    for start in base.starts()[:MOST_STARTS]:
        jacobian = system.at(start[None]).jacobian(system.units.counts) / _sizes(system, start)[:, None]
        jacobian = np.nan_to_num(jacobian / positive(np.abs(jacobian).max(axis=0)))
        ranks.append(np.linalg.matrix_rank(jacobian, 1e-7))
    if ranks and max(ranks) < system.size:
        raise NotEstimableError(
            f"The equations determine only {max(ranks)} combinations of {system.size} parameters. "
            "Add an equation or an instrument that bears on the rest."
        )
    raise ConvergenceError(f"No solution of the equations was found. {Distance.advice}")
