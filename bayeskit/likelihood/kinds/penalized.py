"""Firth's penalized likelihood: the likelihood times the root of the determinant of the Fisher information."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import cast

import numpy as np
import sympy
from scipy.linalg import blas, lapack

from bayeskit.declaration import symbolic
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.categorical import Softmax
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.kinds import conditional, robust
from bayeskit.likelihood.kinds.base import Kind, profile_of
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.objective import Adjusted, Objective, RowObjective, Slopes
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Frame, Local, maximise

MOST_PARAMETERS = 300
# With fewer rows than this for each parameter, the penalty can add a mode.
FEW_ROWS = 10


class Penalized(Adjusted):
    """The penalty is that of the parameters on their unbounded scales, on which it removes the first-order bias."""

    def __init__(self, base: Objective) -> None:
        super().__init__(base)
        self.hides_modes = base.rows < FEW_ROWS * base.size
        self.unimodal = base.unimodal and not self.hides_modes
        to_standard = base.standard(_dense_axes(base))
        self.constant += float(np.log(np.linalg.svd(to_standard, compute_uv=False)[: base.size]).sum())

    def penalty(self, point: Array, order: int) -> Local:
        """Its information is needed only at order two."""
        raise NotImplementedError

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        return self.base.local(point, barrier).plus(self.penalty(point, 2))

    def slopes(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.base.slopes(points)
        for index, point in enumerate(points):
            penalty = self.penalty(point, 1)
            values[index] += penalty.value
            gradients[index] += penalty.gradient
        return values, gradients

    def stand_in(self, frame: Frame) -> Slopes:
        penalty = frame.local.plus(self.base.local(frame.point), -1.0)

        def slopes(points: Array) -> tuple[Array, Array]:
            (values, gradients), moves = self.base.slopes(points), points - frame.point
            bends = moves @ penalty.information.dense
            return values + penalty.value + np.sum(
                moves * (penalty.gradient - bends / 2), axis=1
            ), gradients + penalty.gradient - bends

        return slopes

    @cached_property
    def _starts(self) -> Array:
        # The penalty's own curvature is dear and small, so most of the way is climbed without it.
        start = self.base.starts()[0]
        near = maximise(
            lambda point: self.base.local(point).plus(self.penalty(point, 1)),
            start,
            self.logarithmic,
            tolerance=1e-4,
            steps=12,
        )
        start = start if near is None else near.frame.point
        if self.unimodal:
            return start[None]
        moves = np.random.default_rng(0).normal(size=(6, self.size))
        return np.vstack([start, 3 * start, 8 * start, 2 * start + 2 * moves])

    def starts(self) -> Array:
        return self._starts

    def _undefined(self) -> Local:
        return Local(-np.inf, np.zeros(self.size), Arrow.zeros(0, self.size))


def _dense_axes(base: Objective) -> Array:
    axes = np.zeros((len(base.coordinates.dense), base.coordinates.total))
    axes[np.arange(len(axes)), base.coordinates.dense] = 1.0
    return axes


@cache
def _weight(distribution: type[Distribution], link: str, order: int) -> Callable[..., list[Array]]:
    """A row's information about its linear predictor, with its derivatives, from that and the known arguments."""

    def with_derivatives(predictor: symbolic.Symbolic, *known: symbolic.Symbolic) -> list[symbolic.Symbolic]:
        mean, others = predictor if link == "identity" else OPERATIONS[link].symbolic(predictor), iter(known)
        arguments = (mean if name == distribution.location else next(others) for name in distribution.domains)
        weight = sympy.powsimp(distribution.information(*arguments) * mean.diff(predictor) ** 2)
        return [weight.diff(predictor, times) for times in range(order + 1)]

    return symbolic.numeric(with_derivatives, len(distribution.domains))


class RowPenalized(Penalized):
    """For generalised linear terms, whose information is XᵀWX."""

    def __init__(self, base: RowObjective) -> None:
        super().__init__(base)
        self._terms = base.bound
        self._design = np.zeros((base.rows, base.size), order="F")
        ends = np.cumsum([len(term.y) for term in self._terms])
        for term, end in zip(self._terms, ends, strict=True):
            self._design[end - len(term.y) : end, term.predictors[0].columns] = term.predictors[0].matrix

    def _weights(self, term: Term, point: Array, order: int) -> Array:
        assert term.location is not None
        outputs = _weight(cast("type", term.distribution), term.location[0], order)(
            term.location[1].at(point), *term.known.values()
        )
        weights = np.array([output * term.weights for output in outputs])
        return np.where(np.isnan(weights), 0.0, weights)  # 0 / 0, far out in a tail

    def penalty(self, point: Array, order: int) -> Local:
        design = self._design
        weight, slope, *bend = np.hstack([self._weights(term, point, order) for term in self._terms])
        upper, failed = lapack.dpotrf(blas.dsyrk(1.0, design * np.sqrt(weight)[:, None], trans=1))
        if failed or not np.isfinite(upper).all():
            return self._undefined()
        whitened = blas.dtrmm(1.0, lapack.dtrtri(upper)[0], design, side=1)
        leverage = np.einsum("ij,ij->i", whitened, whitened)
        information = Arrow.zeros(0, self.size)
        if order == 2:
            moved = design * slope[:, None]
            if len(design) < min(self.size**2, 5000):
                crossed = moved.T @ (whitened @ whitened.T) ** 2 @ moved
            else:
                parts = np.vstack([(whitened * column[:, None]).T @ moved for column in whitened.T])
                crossed = parts.T @ parts
            information.dense += (crossed - (design.T * (bend[0] * leverage)) @ design) / 2
        return Local(float(np.log(upper.diagonal()).sum()), (slope * leverage) @ design / 2, information)


class CanonicalPenalized(Penalized):
    """For an objective whose Hessian is its information. The derivatives of that are symmetric in every index,
    so differences along one set of axes give all that the penalty needs."""

    def penalty(self, point: Array, order: int) -> Local:
        here = self.base.local(point).information.dense
        upper, failed = lapack.dpotrf(here)
        if failed or not np.isfinite(upper).all():
            return self._undefined()
        root, local = (
            lapack.dtrtri(upper)[0],
            Local(float(np.log(upper.diagonal()).sum()), np.zeros(self.size), Arrow.zeros(0, self.size)),
        )
        for axis in root.T:
            step = 2e-4 / np.linalg.norm(axis)
            behind, ahead = (self.base.local(point + sign * step * axis).information.dense for sign in (-1, 1))
            slope = (ahead - behind) / (2 * step)
            local.gradient += slope @ axis / 2
            local.information.dense += ((slope @ root) @ (slope @ root).T - (ahead - 2 * here + behind) / step**2) / 2
        return local


def _objective(problem: Problem) -> Penalized:
    base = robust.joint(problem).objective
    if base.levels or base.size > MOST_PARAMETERS:
        raise NotApplicableError(f"It allows {MOST_PARAMETERS} parameters, with no by= or strata() among them to fit.")
    is_softmax = base.unimodal and all(issubclass(term.distribution, Softmax) for term in problem.terms)
    if problem.declaration.is_cox or conditional.is_default(problem, None) or is_softmax:
        return CanonicalPenalized(base)
    if base.has_walls or not all(hasattr(term.distribution, "information") and term.location for term in problem.terms):
        raise NotApplicableError(
            "Firth's penalty is for binomial, Poisson, geometric, uncensored exponential, categorical and Cox "
            "regressions, under a link that keeps the mean in range. Try kind='modified'."
        )
    assert isinstance(base, RowObjective)
    return RowPenalized(base)


def joint(problem: Problem) -> Likelihood:
    def build() -> Likelihood:
        return Likelihood(
            _objective(problem), f"{robust.joint(problem).method}, with Firth's penalty", is_density=False
        )

    return problem.shared("penalized", build)


KIND = Kind("penalized", "The profile, with Firth's penalty; estimates stay finite.", profile_of(joint), joint)
