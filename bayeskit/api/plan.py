"""The evidence that a study will give."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskit.api.arguments import as_list, checked_count, checked_k, checked_level, numbers
from bayeskit.declaration import targets
from bayeskit.declaration.model import Declaration
from bayeskit.errors import ModelError, ReplicateWarning, warn
from bayeskit.planning import sizes
from bayeskit.planning.laws import Law
from bayeskit.planning.planner import ALTERNATIVE, NULL, Hypotheses, Planner
from bayeskit.planning.sequential import Stops, stops
from bayeskit.planning.truths import truth_at
from bayeskit.reporting.text import Text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SIDES = pd.Index(["null", "alternative"], name="true")
MOST_LOOKS = 2000


def hypotheses_of(declaration: Declaration, wanted: Any, values: tuple[Any, Any], k: Any, truth: Any) -> Hypotheses:
    if not all(isinstance(each, Real) and not np.isnan(float(each)) for each in values) or values[0] == values[1]:
        raise ModelError(f"null= and alternative= must be two different numbers, not {values[0]!r} and {values[1]!r}.")
    ks = [k.get(side) for side in SIDES] if isinstance(k, Mapping) else as_list(k) if np.ndim(k) else [k, k]
    if len(ks) != 2 or (isinstance(k, Mapping) and k.keys() != set(SIDES)):
        raise ModelError("k is one number, or {'null': ..., 'alternative': ...} for the evidence that favours each.")
    target, cutoffs = targets.target(declaration, wanted), np.log([checked_k(each) for each in ks])
    null, alternative = (truth_at(declaration, target, truth, float(each)) for each in values)
    return Hypotheses(target, np.array(values, dtype=float), (null, alternative), (cutoffs[0], cutoffs[1]))


class SampleSize(int):
    """A number, from `plan.sample_size()`, that also says what a study of that size gives.

    `mc_error` is its own Monte Carlo error, which is zero if its `probabilities` are exact.
    """

    probabilities: pd.DataFrame
    _test: Callable[[], pd.Series]
    mc_error: float
    unit: str

    __str__ = int.__repr__

    @property
    def neyman_pearson(self) -> pd.Series:
        return self._test()

    def summary(self) -> Text:
        error = f" (Monte Carlo error {self.mc_error:.2g})" * bool(self.mc_error)
        found = self.neyman_pearson
        test = f"The one-sided {found.name} has size {found['size']:.3g} and power {found['power']:.3f}."
        return Text(f"n = {int(self):,} {self.unit}{error}\n\n{self.probabilities.round(4)}\n\n{test}")

    def __repr__(self) -> str:
        return self.summary()


def _error(chances: Any, count: int) -> float:
    """The largest of their Monte Carlo errors. A chance that was never met still has one."""
    shares = np.clip(chances, 1 / (count + 1), count / (count + 1))
    return float(np.sqrt(shares * (1 - shares) / count).max()) if count else 0.0


def _labelled[T: (pd.DataFrame, pd.Series)](table: T, sources: Sequence[Law | Stops]) -> T:
    """The table says how it was found, and failures are told."""
    worst = max(sources, key=lambda each: each.failed)
    if worst.failed > 1 - 1e-9 and worst.error and isinstance(worst, Law):
        raise worst.error
    if worst.failed > 1e-6:
        share = f"{round(worst.failed * worst.count):,} of {worst.count:,}" if worst.count else f"{worst.failed:.2%} of"
        warn(
            f"In {share} data sets there was no ratio, which counts as weak evidence. {worst.error or ''}",
            ReplicateWarning,
        )
    count, method = max(each.count for each in sources), " and ".join(dict.fromkeys(each.method for each in sources))
    table.attrs = {"exact": not count, "method": method, "replicates": count, "failed": worst.failed}
    table.axes[-1].name = "simulated" if count else "exact"
    return table


class Plan:
    """The chances of misleading, weak and strong evidence between two values of a target, from `model.plan()`.

    Each table is headed `exact` or `simulated`, and its `attrs` have the `method`, the `replicates` and the share that
    `failed`. `mc_error` is the largest Monte Carlo error in its row.
    """

    def __init__(self, planner: Planner) -> None:
        self._planner, self._hypotheses = planner, planner.hypotheses

    @property
    def kind(self) -> str:
        return self._planner.kind

    @property
    def unit(self) -> str:
        """What n counts."""
        return self._planner.design.unit

    @property
    def is_true(self) -> bool:
        """Whether the likelihood is a true one, which misleads with a chance of at most 1/k."""
        return self._planner.is_true

    def _n(self, n: Any) -> int:
        return self._planner.design.declared if n is None else checked_count(n, "n")

    def probabilities(self, n: Any = None) -> pd.DataFrame:
        """A row for each hypothesis being true: at `n`, at each of several, or by default at the model's own size.

        Where the size is of trials per arm, that is the largest arm's.
        """
        counts = [self._n(each) for each in as_list(list(n) if isinstance(n, range) else n)] if np.ndim(n) else None
        laws = [self._planner.law(each, true) for each in counts or [self._n(n)] for true in (NULL, ALTERNATIVE)]
        chances = [self._hypotheses.chances(law, index % 2) for index, law in enumerate(laws)]
        rows = [(misleading, max(1 - misleading - strong, 0.0), strong) for misleading, strong in chances]
        index = pd.MultiIndex.from_product([counts, SIDES], names=["n", "true"]) if counts else SIDES.copy()
        table = pd.DataFrame(rows, index, ["misleading", "weak", "strong"])
        table["mc_error"] = [_error(row, law.count) for row, law in zip(rows, laws, strict=True)]
        return _labelled(table, laws)

    def neyman_pearson(self, n: int | None = None, size: float = 0.025) -> pd.Series:
        """The true `size` and the `power` of a one-sided test of the null, which is the series' name.

        It is the most powerful test where that needs no other parameter, and otherwise the likelihood ratio test.
        """
        test = sizes.OneSided.of(self._planner, checked_level(size, "size", 0.025))
        laws = partial(self._planner.law, self._n(n))
        found = pd.Series([test.rejects(true, laws) for true in (NULL, ALTERNATIVE)], ["size", "power"])
        found.name = "Neyman–Pearson test" if test.is_best else "likelihood ratio test"
        return _labelled(found, [laws(true, of_root=not test.is_best) for true in (NULL, ALTERNATIVE)])

    def sample_size(
        self, strong: float | None = None, *, power: float | None = None, size: float = 0.025
    ) -> SampleSize:
        """The least n from which evidence is `strong` with this chance (0.8 by default) under both hypotheses.

        With `power`, the least from which the test in `neyman_pearson` has that power.
        """
        size, goals = checked_level(size, "size", 0.025), []
        if power is not None:
            if not checked_level(power, "power", 0.8) > size:
                raise ModelError(f"power must be above the size, {size:g}.")
            goals = [sizes.OneSided.of(self._planner, size).goal(power)]
        if strong is not None or power is None:
            goals += sizes.strong_goals(self._planner, checked_level(0.8 if strong is None else strong, "strong", 0.8))
        n = SampleSize(sizes.sample_size(self._planner, goals))
        n.probabilities, n.unit, n._test = (
            self.probabilities(int(n)),
            self.unit,
            partial(self.neyman_pearson, int(n), size),
        )
        n.mc_error = n * goals[0].error(n.probabilities.attrs["replicates"])
        return n

    def sequential(self, looks: Any, *, by_look: bool = False) -> pd.DataFrame:
        """For a study that stops at the first of these sizes with strong evidence either way, or else at the last.

        `expected_n` is its mean size. `bound` is 1/k where that limits `misleading` however often one looks, and is
        otherwise NaN. With `by_look`, there is a row for the study as far as each look.
        """
        if len(given := looks if isinstance(looks, range) else as_list(looks)) > MOST_LOOKS:
            raise ModelError(f"There may be {MOST_LOOKS:,} looks, not {len(given):,}.")
        counts = [checked_count(each, "Each of looks") for each in given]
        if not counts or (np.diff(counts) <= 0).any():
            raise ModelError(f"looks= must be rising totals of {self.unit}, such as [20, 40, 60], not {looks!r}.")
        analyses = [self._planner.analysis(n) for n in counts]
        found = [stops(self._planner, analyses, true) for true in (NULL, ALTERNATIVE)]
        parts = {
            side: self._by_look(counts, each, true) for true, (side, each) in enumerate(zip(SIDES, found, strict=True))
        }
        table = pd.concat(parts, names=["true", "n"])
        return _labelled(table if by_look else table.xs(counts[-1], level="n"), found)

    def _by_look(self, counts: list[int], found: Stops, true: int) -> pd.DataFrame:
        strong, misleading = np.cumsum(found.chances, axis=0).T[[true, 1 - true]]
        weak = np.maximum(1 - misleading - strong, 0.0)
        # Conditioning anew on each look's totals does not give a martingale. Adding whole strata does.
        holds = self.is_true and (
            self.kind != "conditional" or self._planner.design.template.declaration.strata is not None
        )
        columns = {
            "misleading": misleading,
            "weak": weak,
            "strong": strong,
            "expected_n": counts[0] + np.append(0.0, np.cumsum(weak[:-1] * np.diff(counts))),
            "bound": np.exp(-self._hypotheses.cutoffs[1 - true])
            if holds or (self.is_true and len(counts) == 1)
            else np.nan,
            "mc_error": [_error(row, found.count) for row in zip(misleading, weak, strong, strict=True)],
        }
        return pd.DataFrame(columns, counts)

    def bump(self, n: int | None = None, alternatives: Any = None) -> pd.DataFrame:
        """With the null true, the chance of misleading evidence for each alternative: by default, a span of them."""
        n, null = self._n(n), self._hypotheses.values[0]
        values = self._span(n) if alternatives is None else np.ravel(numbers(alternatives, "bump()"))
        others = values[values != null]
        if not len(others):
            raise ModelError("bump() needs an alternative other than the null.")
        laws = self._planner.laws(n, NULL, np.append(null, others))
        chances = pd.Series([self._hypotheses.chances(law, NULL)[0] for law in laws], others).groupby(level=0).first()
        table = pd.DataFrame({"misleading": chances.reindex(pd.Index(values, name="alternative"), fill_value=0.0)})
        table["mc_error"] = [_error(each, laws[0].count) for each in table["misleading"]]
        return _labelled(table, laws)

    def _span(self, n: int) -> np.ndarray:
        """Seven standard errors on each side of the null, judged by the ratio's median."""
        analysis, values = self._planner.analysis(n), self._hypotheses.values
        scale = analysis.problem.quantity(analysis.target).scale
        heights = scale.unconstrain(values)
        distance = np.sqrt(max(-2 * self._planner.law(n, NULL, sizes.ROUGH).critical(0.5), 0.05))
        steps = np.linspace(-7, 7, 57) / min(distance, 100)
        if np.isfinite(heights).all():
            span = scale.constrain(heights[0] + steps * abs(heights[1] - heights[0]))
        else:
            span = values[0] + steps * abs(values[1] - values[0])
        span = np.where(steps == 0, values[0], span.round() if analysis.problem.integers else span)
        return np.unique(span[((scale.lower < span) & (span < scale.upper)) | (steps == 0)])

    def plot(self, n: Any = None, ax: "Axes | None" = None) -> "Axes":
        """The three chances against these sizes, up to this one, or by default until evidence is nearly sure."""
        from bayeskit.reporting.sampling_plots import draw_chances

        if n is not None and not np.ndim(n):
            n = np.unique(np.linspace(0, self._n(n), 21)[1:].round().clip(self._first).astype(int))
        return draw_chances(ax, self.probabilities(self._sizes() if n is None else n), self.unit)

    @property
    def _first(self) -> int:
        design = self._planner.design
        return max(design.least, design.template.declaration.reported_count + 1)

    def _sizes(self) -> list[int]:
        search = sizes.Search(self._planner, sizes.strong_goals(self._planner, 0.95)[0])
        last = search.rough(None)
        count = 12 if self._planner.law(last, ALTERNATIVE, sizes.ROUGH).count else 60
        return np.unique(np.linspace(0, max(last, 10), count + 1)[1:].round().clip(self._first).astype(int)).tolist()

    def plot_bump(self, n: int | None = None, alternatives: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Royall's bump function, with the height that it has for a normal mean."""
        from bayeskit.reporting.sampling_plots import draw_bump

        hypotheses = self._hypotheses
        title = f"{hypotheses.target.name} = {hypotheses.values[0]:g} is true; n = {self._n(n):,} {self.unit}"
        return draw_bump(ax, self.bump(n, alternatives), hypotheses.target.name, hypotheses.cutoffs[ALTERNATIVE], title)

    def __repr__(self) -> str:
        hypotheses = self._hypotheses
        ks = " and ".join(dict.fromkeys(f"{np.exp(each):g}" for each in hypotheses.cutoffs))
        sort = "true " * self.is_true
        return (
            f"Plan for {hypotheses.target.name} = {hypotheses.values[0]:g} (null) against {hypotheses.values[1]:g} "
            f"(alternative), by the {sort}{self.kind} likelihood at k = {ks}. n counts {self.unit}."
        )
