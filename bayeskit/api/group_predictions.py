"""What a fit with random effects says of new rows, in groups that it has seen or in others."""

from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import pandas as pd

from bayeskit.api.arguments import checked_k
from bayeskit.api.predictions import Predictions, interval_table
from bayeskit.declaration.averaging import Averaging, typical, with_deviations
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import Constant, Expression, Fold, Reduce, Take, with_children
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.resolution import Resolver
from bayeskit.declaration.targets import Target
from bayeskit.errors import DataError, ModelError, NotApplicableError, listing
from bayeskit.likelihood import kinds
from bayeskit.likelihood.mixed.predicted import Predicted
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.prediction import Prediction
from bayeskit.numerics.arrays import Array
from bayeskit.results.interval import Interval

CHOICES = ("predicted", "zero", "average")


@dataclass(frozen=True)
class GroupPredictions(Predictions):
    """`effects` is one of the `CHOICES`."""

    predicted: Predicted
    effects: str

    def _require_a_mean(self) -> None:
        if self.effects not in CHOICES:
            raise ModelError(f"effects= must be one of {listing(CHOICES)}, not {self.effects!r}.")

    def _resolver(self, data: pd.DataFrame | None) -> Resolver:
        declaration, is_grouped = self._problem.declaration, self.effects == "predicted"
        for name in (name for effect in declaration.effects for name in effect.groups.by):
            if is_grouped and data is not None and name not in data.columns:
                raise DataError(
                    f"The new rows have no column {name!r}. Add it or, for rows that belong to no known group, pass "
                    "effects='zero' (a typical group) or effects='average' (the mean over groups)."
                )
        return declaration.resolver(data, groups=is_grouped)

    def _values(self) -> dict[str, Array]:
        if self.effects == "average":
            raise NotApplicableError("A survival curve is for a group: pass effects='predicted' or effects='zero'.")
        if self.effects == "zero":
            return self.predicted.values | {each.name: np.zeros(1) for each in self._problem.declaration.deviations}
        return self.predicted.values | self.predicted.deviations

    def _predicted(self, resolver: Resolver, written: Expression, index: pd.Index, k: float | None) -> Any:
        mean, weights, rows = resolver(written, rows=True), np.ones(1), len(index)
        if self.effects == "average":
            averaging = Averaging(mean, self._problem.declaration.effects, resolver.shape)
            mean, weights, rows = averaging.expanded, averaging.weights, averaging.rows
        elif self.effects == "zero":
            mean = typical(mean)
        else:
            mean = with_deviations(mean, lambda name, take: Constant(self.predicted.deviations[name][take.positions]))
        values = np.broadcast_to(weights @ self._at_estimates(mean, rows * len(weights)).reshape(-1, rows), len(index))
        if k is None:
            return pd.Series(values.copy(), index)
        if self._likelihood.keeps is not None:
            raise NotApplicableError("REML holds no coefficient, so it gives no interval for a mean. Use model.fit().")
        if self.effects == "predicted":
            raise NotApplicableError(
                "A predicted effect is not a parameter, so it has no likelihood interval. "
                "Pass effects='zero' or effects='average', or use sample()."
            )
        if not parameters_in(mean):
            return super()._predicted(resolver, mean, index, k)
        drop, kind, found = (
            np.log(checked_k(k)),
            kinds.choose(None, self._problem, None),
            list[tuple[float, Interval | None]](),
        )
        for row, value in enumerate(values):
            own = Take(min(row, rows - 1) + rows * np.arange(len(weights)), children=(mean,))
            target = Target(
                f"the mean of row {row}", Reduce("mean", weights, children=(own,)) if len(weights) > 1 else own
            )
            found.append((value, kind.eliminate(self._problem, target).interval(drop)))
        return interval_table(index, found)

    def _at_estimates(self, mean: Expression, rows: int) -> Array:
        problem, values = cast("MixedProblem", self._problem), self.predicted.values
        spreads = {problem.layout.parameter_at(j).name for j in problem.as_declared.kept}

        def held(current: Expression, children: list[Expression]) -> Expression:
            is_spread = isinstance(current, Parameter) and current.name in spreads
            return Constant(values[str(current)]) if is_spread else with_children(current, children)

        prediction = Prediction(problem, problem.full, Fold(held)(mean), rows)
        if self._likelihood.keeps is None:
            return prediction.values()
        prediction.require_estimable()
        return np.broadcast_to(evaluate(mean, values), rows)
