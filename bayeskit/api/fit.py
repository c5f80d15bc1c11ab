"""The maximum of a model's likelihood."""

import warnings
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from bayeskit.api.arguments import as_list, checked_k
from bayeskit.declaration.resolution import columns_in, common_shape
from bayeskit.errors import EstimateWarning, ModelError, NotApplicableError, listing, suggestion
from bayeskit.likelihood import kinds
from bayeskit.likelihood.estimates import Estimates
from bayeskit.likelihood.prediction import Prediction
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import parameter_quantity
from bayeskit.reporting.text import Text, fit_summary
from bayeskit.results.interval import Interval
from bayeskit.tables import frames


class Fit:
    """Maximum-likelihood estimates, from `model.fit()`.

    `kind` names the likelihood. `notes` say which estimates are infinite, and which are not estimable (NaN).
    """

    def __init__(self, problem: Problem, kind: str | None) -> None:
        self._problem, main = problem, kinds.choose(kind, problem, None)
        self.kind, self._likelihood = main.name, main.joint(problem)
        layout = problem.layout
        kept = [position for p in problem.declaration.reported for position in layout.positions[p.name]]
        positions = {main.name: self._likelihood.keeps or kept}
        if kind is None and problem.declaration.strata is not None:
            # An estimate comes from the same curve as its interval, which may not be the fit's own kind.
            positions = {}
            for position in kept:
                positions.setdefault(
                    kinds.choose(None, problem, parameter_quantity(layout, position)).name, []
                ).append(position)
        self._parts = {
            name: Estimates(kinds.KINDS[name].joint(problem), layout, np.array(own))
            for name, own in positions.items()
        }
        names = [
            name
            for parameter in layout.parameters.values()
            for name in ([None] * parameter.length if parameter.eliminated else parameter.element_names)
        ]
        self._names = pd.Index([names[position] for own in positions.values() for position in own])
        self._values, self._errors, self._estimable = (
            np.concatenate([getattr(part, field) for part in self._parts.values()])
            for field in ("values", "errors", "estimable")
        )
        if not self._estimable.any():
            first = parameter_quantity(layout, next(iter(positions.values()))[0])
            Profile(*main.eliminate(problem, first)).peak  # noqa: B018  Raises, with the cause.
        self.notes = self._notes()
        if not np.isfinite(self._values).all():
            warnings.warn(" ".join(self.notes), EstimateWarning, stacklevel=3)

    def _notes(self) -> list[str]:
        notes = [self._problem.separation_note(self._likelihood)]
        at_edge = self._names[np.isnan(self._errors) & ~np.isnan(self._values)]
        if len(at_edge):
            notes.append(
                f"No standard error for {listing(at_edge)}: the maximum is at infinity or on a boundary. Use the likelihood intervals."
            )
        if self.aliased:
            notes.append(
                f"Not estimable: {listing(self.aliased)} (aliased with other terms, or without variation in the rows that count)."
            )
        undetermined = self._names[self._estimable & np.isnan(self._values)]
        if len(undetermined):
            notes.append(f"Many values of {listing(undetermined)} are equally likely.")
        notes += [
            f"The estimate of {listing(map(self._problem.layout.name_at, part.positions))} is from the {name} likelihood."
            for name, part in self._parts.items()
            if name != self.kind
        ]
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
        return pd.DataFrame(
            block_diag(*(part.covariance() for part in self._parts.values())), self._names, self._names
        )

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

    def predict(
        self, new: frames.Data = None, *, k: float | None = None, observation: str | None = None
    ) -> Any:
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
        data = declaration.data if new is None else frames.as_frame(new)
        if frames.is_path(new):
            data = frames.match_case(data, columns_in(mean))
        resolver = declaration.resolver(data)
        resolved = resolver(mean, rows=True)
        (rows,) = common_shape(
            [resolver.shape(resolved), (declaration.observed[name].rows if new is None else len(data),)],
            repr(name),
        )
        if new is not None and (rows != len(data) or (resolver.shape(resolved) and not columns_in(mean))):
            raise ModelError(
                f"The mean of {name!r} is built from arrays, which new data cannot replace. Declare it with bk.col(name)."
            )
        index = data.index if data is not None and len(data) == rows else pd.RangeIndex(rows)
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
        return fit_summary([origin.heading if origin else "Fit", facts], table, k, self.notes)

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
    return pd.DataFrame(
        rows, labels[positions], ["estimate", "lower", "upper", "lower_status", "upper_status"]
    )
