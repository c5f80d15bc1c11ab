"""What a fit says of new rows, and tables of intervals."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.api.arguments import checked_k, numbers
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.model import Declaration, own_frame
from bayeskit.declaration.resolution import Resolver
from bayeskit.declaration.strata import without_strata
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.likelihood.criteria import Criterion
from bayeskit.likelihood.kinds import KINDS
from bayeskit.likelihood.kinds.robust import Robust
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.prediction import Prediction
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.survival import survival
from bayeskit.numerics.arrays import Array
from bayeskit.results.interval import End, Interval
from bayeskit.tables import frames


@dataclass(frozen=True)
class Predictions:
    """`_fitted` is the problem with any integer parameters at their estimates."""

    _problem: Problem
    _fitted: Problem
    _likelihood: Likelihood
    kind: str

    def means(self, new: frames.Data, k: float | None, observation: str | None) -> Any:
        declaration = self._problem.declaration
        self._require_a_mean()
        name = declaration.only_observation(observation, "predict")
        responses = declaration.observations[name].responses()
        means = responses or {name: without_strata(declaration.observations[name].response())}
        data, index = new_rows(declaration, name, list(means.values()), new)
        resolver, empty = (
            self._resolver(data),
            pd.Series([], index[:0], float) if k is None else interval_table(index[:0], []),
        )
        parts = {
            label: self._predicted(resolver, mean, index, k) if len(index) else empty for label, mean in means.items()
        }
        if responses is None:
            return parts[name].rename(name) if k is None else parts[name]
        return pd.DataFrame(parts).rename_axis(columns=name) if k is None else pd.concat(parts, names=[name])

    def survival(self, times: Any, new: frames.Data, observation: str | None) -> pd.DataFrame:
        declaration, times = self._problem.declaration, np.ravel(numbers(times, "survival()"))
        self._require_a_mean()
        if isinstance(self._likelihood, Criterion):
            raise NotApplicableError(f"A survival curve needs a distribution, and a {self.kind} fit assumes none.")
        name = declaration.only_observation(observation, "predict")
        written = declaration.observations[name]
        data, index = new_rows(declaration, name, list(written.distribution.arguments.values()), new)
        chances = survival(self._problem, written, self._values(), self._resolver(data), times)
        return pd.DataFrame(
            np.broadcast_to(chances, (len(times), len(index))).T.copy(), index, pd.Index(times, name=name)
        )

    def _require_a_mean(self) -> None:
        if not self._problem.declaration.is_cox:
            self._problem.declaration.refuse_strata("predict")
        if self._likelihood.keeps is not None and not isinstance(self._likelihood, Criterion):
            raise NotApplicableError(
                f"The {self.kind} likelihood leaves out part of the mean. Predict from model.fit()."
            )

    def _resolver(self, data: pd.DataFrame | None) -> Resolver:
        return self._problem.declaration.resolver(data)

    def _values(self) -> dict[str, Array]:
        return self._fitted.values(self._likelihood.objective.free(self._likelihood.summits[0].point))

    def _predicted(self, resolver: Resolver, written: Expression, index: pd.Index, k: float | None) -> Any:
        prediction = Prediction(self._fitted, self._likelihood, resolver(written, rows=True), len(index))
        values = prediction.values()
        if k is None:
            return pd.Series(values, index)
        if self._problem.integers:
            raise NotApplicableError("With integer parameters, ask for the likelihood of each mean as a target.")
        drop, found = np.log(checked_k(k)), list[tuple[float, Interval | None]]()
        for row, value in enumerate(values):
            if prediction.is_known(row):
                found.append((value, Interval(((End.of_range(value), End.of_range(value)),))))
            else:
                profile = prediction.profile(row)
                found.append(
                    (
                        value,
                        (Robust(self._problem, profile) if KINDS[self.kind].is_adjusted else profile).interval(drop),
                    )
                )
        return interval_table(index, found)


def new_rows(
    declaration: Declaration, name: str, expressions: list[Expression], new: frames.Data
) -> tuple[Any, pd.Index]:
    """The frame on which to evaluate an observation's expressions, and the labels of its rows."""
    data, rows = declaration.data, declaration.observed[name].rows
    if new is None:
        return data, data.index if data is not None and len(data) == rows else pd.RangeIndex(rows)
    data = own_frame(new, expressions)
    if declaration.is_tied_to_arrays(expressions):
        raise ModelError(f"The mean of {name!r} is built from arrays, not columns. Declare it with bk.col(name).")
    return data, data.index


def interval_table(labels: pd.Index, found: list[tuple[float, Interval | None]]) -> pd.DataFrame:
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
