"""The maximum of a model's likelihood."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayeskit.api.arguments import as_list, checked_k
from bayeskit.api.curve import Curve
from bayeskit.declaration.model import own_frame
from bayeskit.declaration.resolution import columns_in
from bayeskit.errors import EstimateWarning, ModelError, NotApplicableError, listing, suggestion
from bayeskit.likelihood import kinds
from bayeskit.likelihood.estimates import Estimates
from bayeskit.likelihood.prediction import Prediction
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.quantities import parameter_quantity
from bayeskit.reporting.text import Text, fit_summary
from bayeskit.results.interval import Interval
from bayeskit.tables import frames


class Fit:
    """Maximum-likelihood estimates, from `model.fit()`.

    `kind` names the likelihood. `notes` say which estimates are infinite, and which are not estimable (NaN).
    """

    def __init__(self, problem: Problem, kind: str | None) -> None:
        main, layout = kinds.choose(kind, problem, None), problem.layout
        self._problem, self.kind, self._likelihood = problem, main.name, main.joint(problem)
        names = {
            position: name
            for parameter in problem.declaration.reported
            for position, name in zip(layout.positions[parameter.name], parameter.element_names, strict=True)
        }
        by_kind = {main.name: self._likelihood.keeps or list(names)}
        if kind is None and problem.declaration.strata is not None:
            # An estimate comes from the same curve as its interval, which may not be of the fit's own kind.
            by_kind = {}
            for position in names:
                own_kind = kinds.choose(None, problem, parameter_quantity(layout, position))
                by_kind.setdefault(own_kind.name, []).append(position)
        self._parts = {
            name: Estimates(kinds.KINDS[name].joint(problem), layout, np.array(own)) for name, own in by_kind.items()
        }
        positions = [position for own in by_kind.values() for position in own]
        self._names = pd.Index([names[position] for position in positions])
        self._values = np.concatenate([part.values for part in self._parts.values()])
        self._errors = np.concatenate([part.errors for part in self._parts.values()])
        self._estimable = np.concatenate([part.estimable for part in self._parts.values()])
        if not self._estimable.any():
            Curve(problem, main, parameter_quantity(layout, positions[0]))  # Raises, with the cause.
        self.notes = self._notes()
        if not np.isfinite(self._values).all():
            warnings.warn(" ".join(self.notes), EstimateWarning, stacklevel=3)

    def _notes(self) -> list[str]:
        is_missing = np.isnan(self._values)
        findings = [
            (
                "No standard error, since the maximum is at infinity or on a boundary",
                np.isnan(self._errors) & ~is_missing,
            ),
            ("Not estimable, being aliased or without variation in the rows that count", ~self._estimable),
            ("No estimate, since many values are equally likely", self._estimable & is_missing),
        ]
        notes = [self._problem.separation_note(self._likelihood)]
        notes += [f"{finding}: {listing(self._names[chosen])}." for finding, chosen in findings if chosen.any()]
        for kind, part in self._parts.items():
            if kind != self.kind:
                notes.append(
                    f"From the {kind} likelihood: {listing(map(self._problem.layout.name_at, part.positions))}."
                )
        return [note for note in notes if note]

    @property
    def estimates(self) -> pd.Series:
        return pd.Series(self._values, self._names, name="estimate", copy=True)

    @property
    def se(self) -> pd.Series:
        """Standard errors from the observed information. NaN at infinity or on a boundary."""
        return pd.Series(self._errors, self._names, name="se", copy=True)

    @property
    def cov(self) -> pd.DataFrame:
        return pd.DataFrame(block_diag(*(part.covariance() for part in self._parts.values())), self._names, self._names)

    @property
    def aliased(self) -> list[str]:
        """The parameters that the data cannot identify."""
        return list(self._names[~self._estimable])

    @property
    def loglik(self) -> float:
        """The largest log-likelihood, with every constant."""
        return self._likelihood.loglik

    @property
    def aic(self) -> float:
        return 2 * self._likelihood.objective.size - 2 * self.loglik

    @property
    def bic(self) -> float:
        return float(np.log(self._rows)) * self._likelihood.objective.size - 2 * self.loglik

    @cached_property
    def _rows(self) -> float:
        return sum(float(term.weights.sum()) for term in self._problem.terms)

    def intervals(self, k: float = 8, names: Any = None) -> pd.DataFrame:
        """The 1/k likelihood interval of every parameter, or of those in `names`: a row for each piece."""
        k, chosen = checked_k(k), np.ones(len(self._names), dtype=bool)
        if names is not None:
            for name in set(as_list(names)).difference(self._names):
                raise ModelError(f"This fit has no parameter {name!r}. {suggestion(name, self._names)}")
            chosen = self._names.isin(as_list(names))
        found, start = [], 0
        for part in self._parts.values():
            found += part.intervals(k, np.flatnonzero(chosen[start : start + len(part.positions)]))
            start += len(part.positions)
        return _interval_table(self._names[chosen], found)

    def predict(self, new: frames.Data = None, *, k: float | None = None, observation: str | None = None) -> Any:
        """The mean response (a probability for `binomial`) on new rows, or on the model's own.

        Gives a Series; with `k`, a frame that also has each mean's 1/k likelihood interval.
        """
        declaration = self._problem.declaration
        if self._likelihood is not self._problem.full:
            declaration.refuse_strata("predict")
            raise NotApplicableError(
                f"The {self.kind} likelihood leaves out part of the mean. Predict from model.fit()."
            )
        name = declaration.only_observation(observation, "predict")
        mean = declaration.observations[name].distribution.mean_response()
        data, rows = declaration.data, declaration.observed[name].rows
        index = data.index if data is not None and len(data) == rows else pd.RangeIndex(rows)
        if new is not None:
            data = own_frame(new, [mean])
            index, rows = data.index, len(data)
        resolver = declaration.resolver(data)
        resolved = resolver(mean, rows=True)
        if new is not None and resolver.shape(resolved) and not columns_in(mean):
            raise ModelError(f"The mean of {name!r} is built from arrays, not columns. Declare it with bk.col(name).")
        if not rows:
            return pd.Series([], index, float, name) if k is None else _interval_table(index, [])
        prediction = Prediction(self._problem, self._likelihood, resolved, rows)
        values = prediction.values()
        if k is None:
            return pd.Series(values, index, name=name)
        return _interval_table(
            index, [(values[row], prediction.profile(row).interval(checked_k(k))) for row in range(rows)]
        )

    def summary(self, k: float = 8) -> Text:
        """The estimates with their standard errors and 1/k intervals, as text."""
        table = self.intervals(k)
        table.insert(1, "se", self.se[table.index].to_numpy())
        return self._text(table, k)

    def _text(self, table: pd.DataFrame, k: float | None) -> Text:
        origin = self._problem.declaration.origin
        facts = f"{self._rows:,.10g} rows; {self.kind} likelihood; log-likelihood {self.loglik:.6g}, AIC {self.aic:.6g}"
        return fit_summary(
            [origin.heading if origin else "Fit", facts], table, k, [*self._problem.declaration.cautions, *self.notes]
        )

    def __repr__(self) -> str:
        return self._text(pd.DataFrame({"estimate": self.estimates, "se": self.se}), None)


def _interval_table(labels: pd.Index, found: list[tuple[float, Interval | None]]) -> pd.DataFrame:
    rows, positions = [], []
    for position, (estimate, interval) in enumerate(found):
        pieces = (
            [(low.value, high.value, low.status, high.status) for low, high in interval.ends]
            if interval
            else [(np.nan, np.nan, None, None)]
        )
        rows += [(estimate, *piece) for piece in pieces]
        positions += [position] * len(pieces)
    return pd.DataFrame(rows, labels[positions], ["estimate", "lower", "upper", "lower_status", "upper_status"])
