"""Confidence distributions, hypotheses as users state them, and adjustments for many tests."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskit.api.arguments import as_list, checked_choice, checked_level, numbers
from bayeskit.declaration.meanings import no_effect
from bayeskit.declaration.targets import Target
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.frequentist.joint import Hypothesis
from bayeskit.frequentist.methods import FROM_CURVES, METHODS, basis_kind, tails_of, usual_tails
from bayeskit.frequentist.sums import OverIntegers
from bayeskit.frequentist.tails import ALTERNATIVES, Counted, Tails
from bayeskit.frequentist.testing import TESTS
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array
from bayeskit.results.interval import Interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

ADJUSTMENTS = ("bonferroni", "holm", "bh", "by")


@contextmanager
def refusing(what: str, subject: str) -> Iterator[None]:
    try:
        yield
    except NotApplicableError as reason:
        raise NotApplicableError(f"There is no {what} of {subject!r}. {reason}") from None


def _require_kind_suits(method: str | None, kind: str | None) -> None:
    if kind is not None and method not in (None, "permutation", "bootstrap", *FROM_CURVES):
        raise ModelError(f"The method {method!r} does not work from a chosen likelihood. Leave kind= out.")


def confidence_of(problem: Problem, target: Target, method: str | None, kind: str | None) -> "Confidence":
    if method is None and kind is None:
        with refusing("confidence distribution", target.name):
            return Confidence(usual_tails(problem, target))
    method = checked_choice("likelihood_ratio" if method is None else method, "confidence method", METHODS)
    _require_kind_suits(method, kind)
    with refusing(f"{method} confidence distribution", target.name):
        return Confidence(tails_of(problem, target, method, kind))


def _usual_null(problem: Problem, target: Target) -> float:
    declaration, scale = problem.declaration, problem.as_declared.quantity(target).scale
    if not np.isnan(null := no_effect(declaration, target)):
        return null
    if scale.lower < 0 < scale.upper or any(str(sd) == target.name for each in declaration.effects for sd in each.sds):
        return 0.0
    raise ModelError(f"{target.name!r} has no value that plainly means no effect. Give the one to test as null=.")


def hypothesis_of(
    problem: Problem, targets: list[Target], null: Any, method: str | None, kind: str | None
) -> Hypothesis:
    _require_kind_suits(method and checked_choice(method, "test", TESTS), kind)
    values = numbers([_usual_null(problem, each) for each in targets] if null is None else null, "null=")
    if values.shape not in ((), (len(targets),)):
        raise ModelError(f"null= must be one number, or one for each of the {len(targets):,} targets.")
    values = np.broadcast_to(values, len(targets))
    for target, value in zip(targets, values.tolist(), strict=True):
        scale = problem.as_declared.quantity(target).scale
        if not scale.lower <= value <= scale.upper or (
            np.isinf(value) and np.isinf(scale.lower) and np.isinf(scale.upper)
        ):
            raise ModelError(
                f"{target.name!r} lies between {scale.lower:g} and {scale.upper:g}, so null= cannot be {value:g}."
            )
    return Hypothesis(problem, targets, values, basis_kind(problem, targets[0] if len(targets) == 1 else None, kind))


class Confidence:
    """A target's confidence distribution by one `method`, from `model.confidence()`.

    Where it comes from a pivot, as in a normal or an exponential sample, it is Fisher's fiducial distribution.
    """

    def __init__(self, tails: Tails) -> None:
        self._tails, self.target, self.method, self.estimate = tails, tails.name, tails.method, tails.estimate

    @property
    def note(self) -> str:
        return self._tails.note

    def _over(self, function: Any, values: Any, below: float, above: float) -> Any:
        """A function at one value or at each of several, and constant beyond each end of the range."""
        array, tails = numbers(values, "A confidence distribution"), self._tails
        inside = (tails.lower <= array) & (array <= tails.upper)
        found = np.where(array < tails.lower, below, above)
        found[inside] = function(array[inside]) if inside.any() else 0.0
        return found if array.ndim else float(found)

    def interval(self, level: float = 0.95) -> Interval:
        """The values that neither one-sided test rejects at (1 − level) / 2."""
        with refusing(f"{self.method} interval", self.target):
            return self._tails.interval(checked_level(level))

    def p_value(self, null: Any, alternative: str = "two-sided") -> Any:
        """A two-sided one is twice the smaller tail, so that it agrees with the interval."""
        checked_choice(alternative, "alternative", ALTERNATIVES)
        beyond = (float(alternative == side) for side in ("less", "greater"))
        return self._over(lambda values: self._tails.p_values(values, alternative), null, *beyond)

    @property
    def _continuous(self) -> Tails:
        return self._tails.mid_p() if isinstance(self._tails, Counted) else self._tails

    def cdf(self, values: Any) -> Any:
        """The confidence that the target is at most each value. A discrete statistic's own chance is split evenly."""
        return self._over(lambda inside: self._continuous.at(inside)[0], values, 0.0, 1.0)

    def quantile(self, share: Any) -> Any:
        """The inverse of `cdf`. At 0.5 it is the median-unbiased estimate."""
        if np.ndim(share):
            return np.array([self.quantile(each) for each in share])
        found = self._continuous.interval(max(abs(2 * checked_level(share, "share", 0.5) - 1), 1e-9))
        return found.lower if share <= 0.5 else found.upper

    def curve(self, values: Any) -> Any:
        """The confidence curve: the level of the narrowest interval that holds each value."""
        return 1 - self.p_value(values)

    def severity(self, *, above: Any = None, below: Any = None) -> Any:
        """How severely the claim that the target is `above`, or `below`, a value has passed (Mayo).

        It is the chance of a result that fits the claim less well than this one, if the claim were just false.
        """
        if (above is None) == (below is None):
            raise ModelError("Give severity() one claim: above= or below=.")
        return 1 - (self.p_value(above, "greater") if below is None else self.p_value(below, "less"))

    def _axis(self, level: float) -> tuple[Array, bool]:
        tails, usual = self._tails, self.interval(level)
        marks = np.array([*np.ravel(self.interval(max(0.998, level)).pieces), usual.lower, usual.upper, self.estimate])
        marks = marks[np.isfinite(marks)] if np.isfinite(marks).any() else np.array([-5.0, 5.0])
        width = np.ptp(marks) or abs(marks[0]) or 1.0
        low, high = marks.min() - 2 * width * np.isinf(usual.lower), marks.max() + 2 * width * np.isinf(usual.upper)
        is_logarithmic = bool(tails.lower == 0 and np.isinf(tails.upper) and high > 20 * low > 0)
        values = (np.geomspace if is_logarithmic else np.linspace)(max(low, tails.lower), min(high, tails.upper), 160)
        values = np.append(values, np.clip(self.quantile(0.5), values[0], values[-1]))
        return np.unique(values.round() if isinstance(tails, OverIntegers) else values), is_logarithmic

    def plot(self, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """The two-sided p-value at each value, which is the confidence curve upside down."""
        from bayeskit.reporting.sampling_plots import draw_confidence

        values, is_logarithmic = self._axis(checked_level(level))
        facts = {"target": self.target, "method": self.method, "level": level, "is_logarithmic": is_logarithmic}
        return draw_confidence(
            ax, values, self.p_value(values), facts | {"is_discrete": isinstance(self._tails, OverIntegers)}
        )

    def __repr__(self) -> str:
        found = f"estimate {self.estimate:.6g}, 95% interval {self.interval()}"
        return f"Confidence in {self.target} ({self.method}): {found}\n{self.note}".rstrip()


def adjust(tests: Any, method: str = "holm") -> pd.DataFrame:
    """P-values adjusted for being many, from tests or from numbers, in a list, a dict or a Series.

    `bonferroni` and `holm` limit the chance of any false rejection. `bh` (Benjamini and Hochberg) limits the false
    discovery rate, and `by` (Benjamini and Yekutieli) does so under any dependence.
    """
    from scipy.stats import false_discovery_control

    checked_choice(method, "adjustment", ADJUSTMENTS)
    is_named = isinstance(tests, Mapping | pd.Series)
    items = (
        list(tests.items()) if is_named else [(getattr(e, "hypothesis", j), e) for j, e in enumerate(as_list(tests))]
    )
    raw = numbers([getattr(each, "p_value", each) for _, each in items], "adjust()")
    if raw.ndim != 1 or not len(raw) or raw.min() < 0 or raw.max() > 1:
        raise ModelError("adjust() takes one or more results of model.test(), or p-values from 0 to 1.")
    if method in ("bh", "by"):
        adjusted = false_discovery_control(raw, method=method)
    else:
        order, adjusted = np.argsort(raw), len(raw) * raw
        if method == "holm":
            adjusted[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1))
    return pd.DataFrame({"p_value": raw, "adjusted": np.minimum(adjusted, 1.0)}, [name for name, _ in items])
