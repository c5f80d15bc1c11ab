"""A likelihood with its maximum: the modes that were found, or the separation that puts it at infinity."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from bayeskit.errors import ConvergenceError, ImpossibleDataError, UnboundedLikelihoodError
from bayeskit.likelihood.climbing import SAME_PLATEAU, Summit, approach, climb
from bayeskit.likelihood.objective import Objective
from bayeskit.likelihood.separation import Separation, find_separation
from bayeskit.likelihood.shortcuts import Shortcut, shortcut
from bayeskit.numerics.arrays import Array

# Modes this far below the highest cannot reach any interval that is asked for in practice.
IRRELEVANT_DROP = 15.0
# On many rows, the search for other modes stops once this many climbs have ended on the best one so far.
MANY_ROWS = 20_000
CONFIRMATIONS = 10
# Plateaus are few, so only the highest few climbs that end on one are followed up.
MOST_PATHS = 4
# A fitted spread below exp(-EXACT_FIT) of the outcome is rounding error.
EXACT_FIT = 31.0


@dataclass(frozen=True, eq=False)
class Maximum:
    """`summits` are the distinct modes, highest first. Under separation they are those of the `face`."""

    summits: list[Summit]
    separation: Separation | None = None
    face: "Likelihood | None" = None


class Likelihood:
    """An objective that is maximised when first needed. `method` says what it is, in words.

    `keeps` lists the positions of the parameters that it holds, if it has eliminated others. It is empty
    for a likelihood that is written in a target rather than in the model's parameters. `is_density` says that it is
    the density of something observed. Its `remark` goes with every result.
    """

    remark = ""

    def __init__(
        self,
        objective: Objective,
        method: "str | Callable[[Likelihood], str]",
        keeps: list[int] | None = None,
        is_density: bool = True,
    ) -> None:
        self.objective, self._method, self.keeps, self.is_density = objective, method, keeps, is_density

    @cached_property
    def method(self) -> str:
        return self._method if isinstance(self._method, str) else self._method(self)

    @cached_property
    def maximum(self) -> Maximum:
        with np.errstate(all="ignore"):
            return self._maximise(self.objective.starts())

    def adopt(self, point: Array) -> None:
        """Take a point that a profile found to be higher than the maximum as a start for a new one."""
        (old, *others), found = self.maximum.summits, self._maximise(np.vstack([point, self.objective.starts()]))
        new = found.summits[0]
        if not (old.settled or new.settled or found.separation) and 0 < new.value - old.value < SAME_PLATEAU:
            # It is only further along the same plateau, where it would make a far worse anchor.
            found = Maximum([replace(old, value=new.value), *others])
        self.maximum = found
        for derived in ("summits", "shortcut"):
            self.__dict__.pop(derived, None)

    @cached_property
    def shortcut(self) -> Shortcut | None:
        with np.errstate(all="ignore"):
            return None if self.maximum.separation else shortcut(self.objective, self.maximum.summits)

    @property
    def finite(self) -> "Likelihood":
        """The likelihood of the rows that are not separated."""
        return self.maximum.face or self

    @property
    def loglik(self) -> float:
        """The supremum, with every constant."""
        return self.maximum.summits[0].value + self.finite.objective.constant

    @cached_property
    def summits(self) -> list[Summit]:
        """The modes in this objective's own coordinates, even under separation."""
        if self.maximum.separation is None:
            return self.maximum.summits
        summit = approach(self.objective, self.objective.starts()[0])
        if summit is None:
            raise _no_maximum(self.objective)
        return [summit]

    @property
    def is_interior(self) -> bool:
        return self.maximum.separation is None and (self.maximum.summits[0].settled or self.objective.has_kinks)

    @property
    def best(self) -> Summit:
        return self.shortcut.summit if self.shortcut else self.summits[0]

    def _maximise(self, starts: Array) -> Maximum:
        objective = self.objective
        climbs = self._climbs(starts)
        if objective.has_walls:
            climbs = self._approached(climbs)
        best = climbs[0][1]
        separation = find_separation(objective, best.point if best.converged else None)
        if separation is not None:
            face = Likelihood(separation.face, self._method)
            return Maximum(face.maximum.summits, separation, face)
        self._check_bounded(best)
        reached = climbs if objective.has_walls else self._approached(climbs)
        summits = _distinct([summit for _, summit in reached], objective)
        self._check_bounded(summits[0])
        if not summits[0].converged:
            raise _no_maximum(self.objective)
        return Maximum([summit for summit in summits if summit.converged])

    def _climbs(self, starts: Array) -> list[tuple[Array, Summit]]:
        climbs: list[tuple[Array, Summit]] = []
        rows = self.objective.rows
        for start, rest in zip(starts, self.objective.scouted(starts), strict=True):
            if any(other.settled and _is_at(other, rest) for _, other in climbs):
                continue
            summit = climb(self.objective, start)
            if summit is None:
                continue
            climbs = sorted([*climbs, (start, summit)], key=lambda item: -item[1].value)
            best = climbs[0][1]
            confirmed = sum(other.settled and other.value > best.value - 1e-7 for _, other in climbs)
            if (self.objective.unimodal and summit.converged) or (confirmed >= CONFIRMATIONS and rows > MANY_ROWS):
                break
        if not climbs:
            raise ImpossibleDataError(
                "No parameter values were found at which the data are possible. Check that each mean and scale "
                "stays in its distribution's range for every row, or give values that work with start=."
            )
        return climbs

    def _approached(self, climbs: list[tuple[Array, Summit]]) -> list[tuple[Array, Summit]]:
        """Redo along the path each relevant climb that did not settle."""
        kept: list[tuple[Array, Summit]] = []
        reached: list[Summit] = []
        for start, summit in climbs:
            if kept and not self.objective.has_walls and summit.value < kept[0][1].value - IRRELEVANT_DROP:
                break
            if not summit.settled:
                if len(reached) >= MOST_PATHS or any(_same(summit, other) for other in reached):
                    continue
                path = approach(self.objective, start)
                if path is None or path.value < summit.value - 1e-6:
                    # The path led to a lower mode, so it is started again from where the plain steps ended.
                    path = approach(self.objective, summit.point) or path
                if path is not None and path.value > summit.value + 0.1 and not self.objective.has_walls:
                    # The path escaped a plateau that stopped the plain steps, and its anchor may still be there.
                    onward = climb(self.objective, path.point)
                    path = onward if onward is not None and onward.settled else path
                summit = path or summit
                reached += [summit] * summit.converged
            kept.append((start, summit))
        return sorted(kept, key=lambda item: -item[1].value - 1e-7 * (item[1].settled + item[1].converged))

    def _check_bounded(self, summit: Summit) -> None:
        sharpness = partial(self.objective.sharpness, summit.point)
        if sharpness() > EXACT_FIT or (not summit.settled and sharpness(is_relative=True) > EXACT_FIT / 2.5):
            raise UnboundedLikelihoodError(
                "The likelihood rises without bound, because the model can fit some outcomes exactly while their "
                "spread shrinks to zero. Use more rows or fewer parameters, or state the spread as a number."
            )


def _distinct(summits: list[Summit], objective: Objective) -> list[Summit]:
    kept: list[Summit] = []
    for summit in summits:
        is_known = any(
            _same(summit, other)
            or (other.value - summit.value < 1e-6 and objective.is_mirror(other.anchor, summit.anchor.point))
            for other in kept
        )
        if summit.value >= summits[0].value - IRRELEVANT_DROP and not is_known:
            kept.append(summit)
    return kept


def _same(first: Summit, second: Summit) -> bool:
    if not (first.settled or second.settled):
        # Two searches stop at different places along one plateau, but they have set off the same way.
        return abs(first.value - second.value) < 1e-3 and bool(first.point @ second.point >= 0)
    if abs(first.value - second.value) > 1e-6:
        return False
    return not (first.settled and second.settled) or _is_at(first, second.point)


def _is_at(summit: Summit, point: Array) -> bool:
    gap = summit.point - point
    return bool(gap @ summit.frame.information.dot(gap) < 1e-4)


def _no_maximum(objective: Objective) -> ConvergenceError:
    return ConvergenceError(f"The likelihood's maximum could not be found. {objective.advice}")


def is_regular(likelihood: Likelihood) -> bool:
    """Whether the likelihood has one mode, finite and away from every wall."""
    maximum = likelihood.maximum
    return maximum.separation is None and len(maximum.summits) == 1 and maximum.summits[0].settled
