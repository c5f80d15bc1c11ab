"""All of a likelihood's parameters at once: estimates, covariance and intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.errors import ModelError, NotEstimableError
from bayeskit.likelihood.climbing import Summit, heading
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import parameter_quantity
from bayeskit.likelihood.runaway import is_on_wall
from bayeskit.numerics.arrays import Array, spans
from bayeskit.results.interval import End, Interval

# Limits on the work that one call may ask for: intervals times rows, and the side of a covariance matrix.
MOST_INTERVAL_WORK = 5_000_000_000
LARGEST_COVARIANCE = 10_000


@dataclass(frozen=True, eq=False)
class Estimates:
    """The entries of the layout's vector at `positions`. An entry that is not estimable is NaN throughout."""

    likelihood: Likelihood
    layout: Layout
    positions: Array

    def _natural(self, method: str, free: Array, positions: Array) -> Array:
        """Apply a method of each parameter's range to the matching entries."""
        result = np.empty(free.shape)
        for name, block in self.layout.positions.items():
            own = (positions >= block.start) & (positions < block.stop)
            result[own] = getattr(self.layout.parameters[name].range, method)(free[own])
        return result

    def _profile(self, position: int) -> Profile:
        return Profile(self.likelihood, parameter_quantity(self.layout, position))

    @property
    def _summit(self) -> Summit:
        finite = self.likelihood.finite
        return finite.best

    @cached_property
    def _free(self) -> Array:
        return self.layout.elements(self.likelihood.finite.objective.free(self._summit.point))[self.positions]

    @cached_property
    def _is_smooth(self) -> Array:
        """The entries whose estimate can be read off the maximum, with a standard error."""
        finite = self.likelihood.finite
        summit, smooth = finite.summits[0], self.layout.known(finite.objective.determined())[self.positions]
        if finite.shortcut or summit.trail is None:
            return smooth & (self.positions != (finite.shortcut and finite.shortcut.held))
        # Each parameter is examined through its profile, but for levels that plainly stay where they are.
        trail = finite.objective.free(summit.trail)[:, self.positions]
        is_level = np.isin(self.positions, finite.objective.coordinates.present)
        return smooth & is_level & (heading(trail, 1.0) == 0) & (not is_on_wall(finite))

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        own, loadings = self._spread
        values = self._natural("constrain", self._free, self.positions)
        errors = np.sqrt(own + np.sum(loadings**2, axis=1)) * self._natural("slope", self._free, self.positions)
        estimable = self.layout.known(self.likelihood.objective.determined())[self.positions]
        for index in np.flatnonzero(estimable & ~self._is_smooth):
            profile = self._profile(self.positions[index])
            try:
                values[index], errors[index] = profile.estimate, profile.standard_error
            except NotEstimableError:
                estimable[index] = False
        return np.where(estimable, values, np.nan), np.where(estimable, errors, np.nan), estimable

    @property
    def values(self) -> Array:
        return self._table[0]

    @property
    def errors(self) -> Array:
        return self._table[1]

    @property
    def estimable(self) -> Array:
        return self._table[2]

    @cached_property
    def _spread(self) -> tuple[Array, Array]:
        """The unconstrained entries' covariance, as a diagonal plus `loadings @ loadings.T`."""
        objective, solver = self.likelihood.finite.objective, self._summit.frame.solver
        own = np.zeros(objective.coordinates.total)
        if objective.levels:
            own[objective.coordinates.present] = solver.own_variance
        loadings = objective.free(np.vstack([-solver.regression @ solver.root, solver.root]).T)
        return own[self.positions], self.layout.elements(self._declared_moves(loadings), total=0.0).T[self.positions]

    def _declared_moves(self, moves: Array) -> Array:
        """Small changes in the objective's vector, as changes in the declared one."""
        return moves

    @property
    def _is_direct(self) -> Array:
        """The entries whose limits can be solved for together."""
        return self._is_smooth

    def covariance(self) -> Array:
        if len(self.positions) > LARGEST_COVARIANCE:
            raise ModelError(
                f"A covariance matrix may have {LARGEST_COVARIANCE:,} rows. Use fit.se, or a target's curve.se."
            )
        own, loadings = self._spread
        slopes = self._natural("slope", self._free, self.positions) + 0 * self.errors
        return (np.diag(own) + loadings @ loadings.T) * np.outer(slopes, slopes)

    def _contrasts(self, positions: Array) -> tuple[Array, Array]:
        """These entries as offsets plus linear functions of the finite objective's points."""
        objective, elements = self.likelihood.finite.objective, [self.layout.element(j) for j in positions.tolist()]
        coefficients = np.array([element.coefficients(objective.coordinates.total) for element in elements])
        return np.array([element.offset for element in elements]), objective.contrasts(coefficients)

    def _drops(self, k: float) -> Array:
        """How far each entry's profile falls at its 1/k limits."""
        return np.full(len(self.positions), np.log(k))

    def intervals(self, k: float, chosen: Array) -> list[tuple[float, Interval | None]]:
        """The estimate and the 1/k interval of the entries at these indices."""
        finite, positions = self.likelihood.finite, self.positions[chosen]
        objective = finite.objective
        if len(chosen) * (objective.size + objective.rows) > MOST_INTERVAL_WORK:
            raise ModelError(
                f"{len(chosen):,} intervals on these data is past the limit of {MOST_INTERVAL_WORK:,} intervals "
                "times rows. Name the ones that you need: fit.intervals(names=[...])."
            )
        limits, drops = np.full((len(chosen), 2), np.nan), self._drops(k)
        smooth = np.flatnonzero(self._is_direct[chosen])
        if shortcut := finite.shortcut:
            with np.errstate(all="ignore"):
                for batch in spans(len(smooth), min(32, 1_000_000 // (self.layout.size + 1))):
                    offsets, contrasts = self._contrasts(positions[smooth[batch]])
                    limits[smooth[batch]] = offsets + shortcut.limits(contrasts, drops[chosen[smooth[batch]]])
        limits = self._natural("constrain", limits, positions)
        found: list[tuple[float, Interval | None]] = []
        for index, (lower, upper) in zip(chosen, limits.tolist(), strict=True):
            if not self.estimable[index] or np.isnan(drops[index]):
                found.append((self.values[index], None))
            elif lower <= upper:
                found.append((self.values[index], Interval(((End(lower, "crossed"), End(upper, "crossed")),))))
            else:
                profile = self._profile(self.positions[index])
                interval = profile.interval(drops[index])
                found.append((profile.estimate, interval))
        return found
