"""A compiled log-likelihood as an objective. Its Hessian is differenced from its gradient."""

from functools import partial

import numpy as np

from bayeskit.bayes.foreign.density import Softened
from bayeskit.bayes.laplace import LogDensity, axis_unit, find_mode, is_possible
from bayeskit.errors import ImpossibleDataError
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.objective import Objective
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.newton import Local

# The likeliest of the candidate starts that are climbed from, and the step of a difference in standard errors.
MOST_CLIMBS, STEP = 8, 1e-4
# What each factor of e in the squared distance from its start costs a first climb.
PULL = 0.05
# It keeps those climbs well clear of walls and kinks.
FIRST_BARRIER = 0.1


class CompiledObjective(Objective):
    """Real parameters are whitened near the maximum. Ranged ones keep their log or logit, on which one is a long step.

    `walls` keep a vector on its simplex or in order, and `candidates` are vectors of the layout to start from.
    """

    unimodal, levels, constant = False, 0, 0.0
    advice = "Give rough values with initval=, check that the density is smooth, or declare it with bk.Model."

    def __init__(
        self,
        exact: LogDensity,
        eased: Softened | None,
        layout: Layout,
        walls: list[Term],
        candidates: Array,
        count: int,
    ) -> None:
        self._density, self._eased, self._count, self.terms = exact, eased, count, []
        density = exact if eased is None else partial(eased, barrier=FIRST_BARRIER)
        is_ranged = np.array([not layout.parameter_at(j).range.is_real for j in range(layout.size)])
        modes = _climbed(density, candidates, is_ranged)
        self.coordinates = _coordinates(density, modes[0], candidates, is_ranged)
        self.size, self._basis = self.coordinates.size, self.coordinates.basis
        self.logarithmic = self._basis[is_ranged].any(axis=0)
        self._walls = [RowSum(term.with_predictors(self.bind).walls(), term.weights) for term in walls]
        self.has_walls, self.has_kinks = bool(walls or eased), bool(eased and eased.has_kinks)
        self._starts = self.standard(np.array([*modes, candidates[0]]))
        units = [axis_unit(density, modes[0], axis) for axis in self._basis.T]
        self._steps = STEP * np.minimum(units, 1.0)

    @property
    def rows(self) -> int:
        return self._count

    def starts(self) -> Array:
        return self._starts

    def _at(self, point: Array) -> tuple[float, Array]:
        value, gradient = self._density(self._basis @ point)
        return value if value > -np.inf else np.nan, gradient @ self._basis

    def slopes(self, points: Array) -> tuple[Array, Array]:
        values, gradients = np.empty(len(points)), np.empty(points.shape)
        for index, point in enumerate(points):
            values[index], gradients[index] = self._at(point)
        return values + sum(0 * wall.values(points) for wall in self._walls), gradients

    def local(self, point: Array, barrier: float = 0.0) -> Local:
        if self._eased is None:
            local = self._differenced(point)
        else:
            value, gradient = self._eased(free := self._basis @ point, barrier)
            bends = np.array([self._eased.bends(free, barrier, axis) for axis in self._basis.T]) @ self._basis
            local = Local(value if value > -np.inf else np.nan, gradient @ self._basis, Arrow.of(-bends))
        for wall in self._walls:
            local = local.plus(wall.local(point), barrier)
        return local

    def _differenced(self, point: Array) -> Local:
        value, gradient = self._at(point)
        bends = np.zeros((self.size, self.size))
        for index, move in enumerate(np.diag(self._steps) if np.isfinite(value) else ()):
            # Beside a wall the step must be shorter, and far out it must still change the point.
            for share in np.array([1.0, 1e-2, 1e-4, 1e-6, 1e-8]) * max(1.0, 1e-7 * abs(point[index]) / move[index]):
                (below, behind), (above, ahead) = self._at(point - share * move), self._at(point + share * move)
                bends[index] = (behind - ahead) / (2 * share * move[index]) + 0 * (below + above)
                change = np.abs(ahead + behind - 2 * gradient)[index]
                if np.isfinite(bends[index]).all() and not (self._walls and change > 1e-2 * abs(behind - ahead)[index]):
                    break
        return Local(value, gradient, Arrow.of((bends + bends.T) / 2))


def _restrained_climb(density: LogDensity, start: Array, is_ranged: Array) -> Array:
    """A gentle pull back to the start keeps a climb off the far end of a plateau, where nothing is left to steer by."""
    axes = zip(is_ranged, np.eye(len(start)), strict=True)
    units = np.array([1.0 if ranged else axis_unit(density, start, axis) for ranged, axis in axes])

    def restrained(point: Array) -> tuple[float, Array]:
        (value, gradient), moves = density(point), (point - start) / units
        return value - PULL * np.log1p(moves**2).sum(), gradient - 2 * PULL * moves / (1 + moves**2) / units

    return find_mode(restrained, start).centre


def _climbed(density: LogDensity, candidates: Array, is_ranged: Array) -> list[Array]:
    """Roughly where the climbs from the first candidate and from the likeliest others end, the highest first."""
    possible = [point for point in candidates if is_possible(density, point)]
    if not possible:
        raise ImpossibleDataError(
            "No parameter values were found at which the data are possible. Give values that work with initval=, and "
            "check that ranges= keeps each scale positive."
        )
    others = sorted(possible[1:], key=lambda point: -density(point)[0])
    # The likeliest starts often lie under one mode, so some of the rest are taken too.
    chosen = [
        possible[0],
        *others[: MOST_CLIMBS // 2],
        *others[MOST_CLIMBS // 2 : len(others) // 2 : 3][: MOST_CLIMBS // 2],
    ]
    ends = sorted(
        (_restrained_climb(density, point, is_ranged) for point in chosen), key=lambda point: -density(point)[0]
    )
    kept: list[Array] = []
    for end in ends:
        # Two ends are under one mode unless the way between them dips.
        if all(not density((end + other) / 2)[0] > density(end)[0] - 1e-3 for other in kept):
            kept.append(end)
    return kept


def _coordinates(density: LogDensity, mode: Array, candidates: Array, is_ranged: Array) -> Coordinates:
    """Gradients about a standard error from the mode whiten as the Hessian does, and show aliasing exactly."""
    real, ranged, axes = np.flatnonzero(~is_ranged), np.flatnonzero(is_ranged), np.eye(len(mode))
    predictors = [(Predictor(np.zeros(1), ranged, np.eye(len(ranged)) * np.sqrt(len(ranged))), np.ones(len(ranged)))]
    if len(real):
        moves = axes[real] * np.array([axis_unit(density, mode, axis) for axis in axes[real]])[:, None]
        bends, turns = np.linalg.eigh(_differences(density, mode, moves) @ moves.T)
        slopes = _differences(density, mode, (turns / np.sqrt(np.maximum(np.abs(bends), 1e-10))).T @ moves)[:, real]
        # A density may have no curvature along a direction and yet depend on it, as far-off gradients will show.
        far = np.array([density(point)[1][real] for point in candidates if is_possible(density, point)])
        far *= 1e-3 / np.maximum(np.linalg.norm(far * moves[:, real].diagonal(), axis=1, keepdims=True), 1e-300)
        rows = np.vstack([slopes, -slopes, far / np.sqrt(len(far))])
        rows *= np.sqrt(len(rows) / 2)
        predictors.append((Predictor(np.zeros(1), real, rows), np.ones(len(rows))))
    return Coordinates([each for each in predictors if len(each[1])], len(mode), range(0))


def _differences(density: LogDensity, point: Array, moves: Array) -> Array:
    """Minus the change in the gradient along each move, from as much of it as is possible."""
    found = np.zeros(moves.shape)
    for index, move in enumerate(moves):
        for share in 0.1 ** np.arange(1, 12):
            if is_possible(density, point - share * move) and is_possible(density, point + share * move):
                found[index] = (density(point - share * move)[1] - density(point + share * move)[1]) / (2 * share)
                break
    return found
