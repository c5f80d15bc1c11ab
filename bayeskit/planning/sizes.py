"""The size from which a study's chance of success stays at or above what is wanted."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.special import ndtri

from bayeskit.errors import ModelError
from bayeskit.planning.laws import Law, Student
from bayeskit.planning.planner import ALTERNATIVE, NULL, Planner

# A simulation first finds its way with this share of its replicates.
ROUGH = 0.15

type Laws = Callable[..., Law]
"""From the true hypothesis, and `of_root` as in `Planner.law`."""


@dataclass(frozen=True)
class Goal:
    """`chance` takes the law under each hypothesis, and how many of a law's steps to add to its cut-off.

    `distance` turns a chance into the standard errors between two normal means that would give it.
    """

    wanted: float
    chance: Callable[[Laws, float], float]
    distance: Callable[[float], float]

    def growth(self, chance: float) -> float:
        """The factor by which n must grow from a study with this chance."""
        has = max(self.distance(float(np.clip(chance, 1e-9, 1 - 1e-9))), 1e-3)
        return float(np.clip((self.distance(self.wanted) / has) ** 2, 1 / 16, 16))

    def error(self, count: int) -> float:
        """The relative Monte Carlo error of n, from so many replicates."""
        spread = np.sqrt(self.wanted * (1 - self.wanted) / count) if count else 0.0
        return abs(self.growth(self.wanted - spread) - 1)


def strong_goals(planner: Planner, wanted: float) -> list[Goal]:
    def chance(true: int, laws: Laws, steps: float) -> float:
        return planner.hypotheses.chances(laws(true), true, steps * laws(true).step)[1]

    def distance(true: int, chance: float) -> float:
        z = ndtri(chance)
        return float(z + np.sqrt(z**2 + 2 * planner.hypotheses.cutoffs[true]))

    return [Goal(wanted, partial(chance, true), partial(distance, true)) for true in (ALTERNATIVE, NULL)]


@dataclass(frozen=True)
class OneSided:
    """A test of the null: Neyman and Pearson's if it `is_best`, and otherwise the likelihood root's against its z."""

    size: float
    is_best: bool
    is_upwards: bool

    @classmethod
    def of(cls, planner: Planner, size: float) -> "OneSided":
        null, alternative = planner.hypotheses.values
        return cls(size, planner.has_best_test(planner.modest), bool(alternative > null))

    def rejects(self, true: int, laws: Laws, steps: float = 0.0) -> float:
        law = laws(true, of_root=not self.is_best)
        if isinstance(law, Student):
            return law.power(self.size)
        if self.is_best:
            return law.above(laws(NULL).critical(self.size) + steps * law.step)
        cutoff = steps * law.step - ndtri(self.size)
        return law.above(cutoff) if self.is_upwards else law.below(-cutoff)

    def goal(self, wanted: float) -> Goal:
        return Goal(wanted, partial(self.rejects, ALTERNATIVE), lambda chance: ndtri(chance) - ndtri(self.size))


class Search:
    def __init__(self, planner: Planner, goal: Goal) -> None:
        self._planner, self._goal, self._design = planner, goal, planner.design
        self._used: Law | None = None
        self.chance = cache(self._chance)

    def _chance(self, n: int, steps: float = 0.0, share: float = 1.0) -> float:
        def law(true: int, of_root: bool = False) -> Law:
            self._used = self._planner.law(n, true, share, of_root)
            return self._used

        return self._goal.chance(law, steps)

    def rough(self, least: int | None) -> int:
        start = least or min(max(self._design.declared, 30, self._design.least), 200 + self._design.least)
        return self._crossing(start, least or self._design.least, 0.0, ROUGH)

    def smallest(self, least: int | None) -> int:
        """With `least`, that size is known to be needed for another goal."""
        n = self.rough(least)
        assert self._used is not None
        if self._used.count:
            return self._crossing(n, least or self._design.least, 0.0, 1.0)
        return self._last_tooth(n, self._crossing(n, n, 1.0, ROUGH)) if self._used.step else n

    def _crossing(self, n: int, least: int, steps: float, share: float) -> int:
        """A size that passes, with one just below it that fails."""
        goal, failing, passing = self._goal, least - 1, None
        for attempt in range(200):
            chance = self.chance(n, steps, share)
            failing, passing = (failing, n) if chance >= goal.wanted else (n, passing)
            slack = max(int(n * goal.error(self._used.count if self._used else 0) / 2), 1)
            if passing is not None and passing - failing <= slack:
                return passing
            if passing is None and n == self._design.most:
                break
            aim = round(n * goal.growth(chance))
            aim = min(aim, n - slack) if chance >= goal.wanted else max(aim, n + slack * 2 ** max(attempt - 4, 0))
            if passing is not None and (attempt > 5 or not failing < aim < passing):
                aim = (failing + passing) // 2
            n = min(aim, self._design.most)
        raise ModelError(
            f"Even {n:,} {self._design.unit} give a chance of only {chance:.3g}. Move the hypotheses further apart."
        )

    def _last_tooth(self, first: int, safe: int) -> int:
        """At `safe` the goal is met with an event to spare, so no tooth of the saw falls below it from there on."""
        at, wanted = partial(self.chance, steps=0.0, share=ROUGH), self._goal.wanted
        # Between its jumps the chance drifts the other way, so this bounds how far it can dip between two sizes.
        drift = 1.5 * float(np.median(np.abs(np.diff([at(n) for n in range(first, first + 8)]))))

        def last_failure(low: int, high: int) -> int:
            if high - low == 1 or min(at(low), at(high)) - drift * (high - low) >= wanted:
                return low * (at(low) < wanted)
            return last_failure((low + high) // 2, high) or last_failure(low, (low + high) // 2)

        return max(last_failure(first, safe) + 1, first) if safe > first else first


def sample_size(planner: Planner, goals: list[Goal]) -> int:
    n = None
    for goal in goals:
        n = Search(planner, goal).smallest(n)
    assert n is not None
    return n
