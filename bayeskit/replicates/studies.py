"""A study whose outcomes can be drawn again and again."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count as counting
from typing import Any

import numpy as np

from bayeskit.declaration.drawing import Values, arguments_at, censoring_times
from bayeskit.declaration.expressions import Constant
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.rows import Drawn, Outcomes, on_rows, with_outcomes
from bayeskit.declaration.simulation import draw_all, holding
from bayeskit.errors import NotApplicableError
from bayeskit.numerics.arrays import Array


@dataclass(frozen=True)
class Study:
    """Its rows have no weights. `censoring` is None, a distribution, one time, or an array with one for each row."""

    declaration: Declaration
    censoring: Any = None
    baseline: Any = None

    @classmethod
    def of(cls, declaration: Declaration, censoring: Any, baseline: Any) -> "Study":
        if isinstance(censoring, str) or np.ndim(censoring):
            observed = max(declaration.observed.values(), key=lambda each: each.rows)
            censoring = np.array(censoring_times(observed, censoring, declaration.data))
        return cls(declaration, censoring, baseline)

    @property
    def rows(self) -> int:
        return sum(each.rows for each in self.declaration.observed.values())

    def on(self, declaration: Declaration, rows: Array) -> "Study":
        """The study of a declaration that holds these of the rows."""
        return Study(declaration, self.censoring[rows] if np.ndim(self.censoring) else self.censoring, self.baseline)

    def completed(self, values: Values) -> Values:
        """With an effect of zero for each of this study's strata."""
        strata = self.declaration.strata
        return values if strata is None else values | {strata.name: np.zeros(strata.length)}

    def draw(self, values: Values, count: int, seed: np.random.SeedSequence) -> Outcomes:
        """So many data sets. From one seed, a larger study of independent rows begins as a smaller one does."""
        if self.declaration.has_clusters:
            raise NotApplicableError(
                "A model with cluster= does not say how the rows of a cluster are related, so it cannot draw them. "
                "Declare a random effect, such as (1 | group), in its place."
            )
        declaration, values, streams = self.declaration, self.completed(values), _streams(seed)
        if declaration.effects or (declaration.strata is not None and not declaration.is_cox):
            each = [draw_all(declaration, values, streams, self.censoring, self.baseline) for _ in range(count)]
            return {name: _stacked([outcomes[name] for outcomes in each]) for name in declaration.observed}
        repeated = {name: _repeated(each, values, count) for name, each in declaration.observed.items()}
        censoring = np.repeat(self.censoring, count) if np.ndim(self.censoring) else self.censoring
        drawn = draw_all(replace(declaration, observed=repeated), values, streams, censoring, self.baseline)
        return {name: Drawn(*(_by_replicate(part, count) for part in (e.y, e.seen))) for name, e in drawn.items()}

    def holding(self, outcomes: Outcomes, index: int) -> Declaration:
        declaration, own = self.declaration, {name: each[index] for name, each in outcomes.items()}
        if declaration.effects:
            return holding(declaration, own)
        observed = {name: with_outcomes(each, own[name]) for name, each in declaration.observed.items()}
        return replace(declaration, observed=observed)


def _streams(seed: np.random.SeedSequence) -> Iterator[np.random.Generator]:
    for index in counting():
        yield np.random.default_rng(np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, index)))


def _stacked(parts: list[Drawn]) -> Drawn:
    seen = None if parts[0].seen is None else np.array([part.seen for part in parts])
    return Drawn(np.array([part.y for part in parts], dtype=float), seen)


def _repeated(observed: Observed, values: Values, count: int) -> Observed:
    """Each row so many times. The arguments are evaluated first, so that no design is copied."""
    distribution = observed.distribution.mapped(lambda argument: argument)
    distribution.arguments = {name: Constant(each) for name, each in arguments_at(observed, values).items()}
    bare = replace(observed, distribution=distribution, known={}, y=None, censoring=None, clusters=None)
    return on_rows(bare, np.repeat(np.arange(observed.rows), count))


def _by_replicate(values: Any, count: int) -> Any:
    if values is None:
        return None
    shaped = values.reshape(-1, count, *values.shape[1:]).swapaxes(0, 1)
    return np.ascontiguousarray(shaped, dtype=bool if values.dtype == bool else float)
