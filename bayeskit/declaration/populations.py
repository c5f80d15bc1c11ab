"""A finite population: a model's rows, which were sampled, and the rest, whose outcomes are to be predicted."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.model import Declaration, own_frame
from bayeskit.declaration.observation import Observation
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.resolution import columns_in
from bayeskit.errors import DataError, ModelError, NotApplicableError
from bayeskit.numerics.arrays import Array
from bayeskit.tables import frames

TARGETS = ("total", "mean")


@dataclass(frozen=True, eq=False)
class Census:
    """`rest` has the distinct rows of the units that were not sampled, and `counts` says how many each stands for."""

    declaration: Declaration
    name: str
    rest: pd.DataFrame
    counts: Array

    @property
    def written(self) -> Observation:
        return self.declaration.observations[self.name]

    @property
    def observed(self) -> Observed:
        return self.declaration.observed[self.name]

    @cached_property
    def seen(self) -> float:
        """The sample's own total."""
        return float(self.observed.frequencies @ self.observed.outcomes)

    @cached_property
    def size(self) -> float:
        return self.observed.count + float(self.counts.sum())

    def divisor(self, target: str) -> float:
        return self.size if target == "mean" else 1.0

    def __str__(self) -> str:
        return f"Population of {self.size:,.10g}: {self.observed.count:,.10g} sampled, and {self.counts.sum():,.0f} not"


def census(declaration: Declaration, rest: Any, count: str | None, observation: str | None) -> Census:
    name = declaration.only_observation(observation, "total")
    _require_a_total(declaration, name)
    arguments = list(declaration.observations[name].distribution.arguments.values())
    used = columns_in(*arguments)
    if declaration.is_tied_to_arrays(arguments):
        raise ModelError(f"The distribution of {name!r} is built from arrays, not columns. Declare it with bk.col.")
    if isinstance(rest, Integral):
        if used or int(rest) < 1 or count is not None:
            raise ModelError(
                "The rest may be a number only if that is at least 1 and the model reads no column. Give a frame with "
                "a row for each unit that was not sampled, or with count=."
            )
        return Census(declaration, name, pd.DataFrame(index=[0]), np.array([float(rest)]))
    frame = frames.match_case(own_frame(rest, arguments), [count] if count else [])
    counts = np.ones(len(frame)) if count is None else _counts(frames.column(frame, count))
    if not counts.any():
        raise DataError("No unit is left to predict, so the total is the sample's own. Check any filter on the rest.")
    _require_no_sampled_rows(declaration, name, used, frame)
    for column in used:
        frames.require_complete(frames.column(frame, column))
    return Census(declaration, name, *frames.merged_rows(frame.loc[counts > 0, used], used, counts[counts > 0]))


def _counts(column: pd.Series) -> Array:
    counts = frames.numbers(column)
    if (faulty := (counts < 0) | (counts % 1 != 0)).any():
        raise DataError(
            f"Column {column.name!r} counts the units that were not sampled, but has "
            f"{frames.count_and_place(faulty, column.index, 'negative or fractional')}. Give whole numbers."
        )
    return counts


def _require_a_total(declaration: Declaration, name: str) -> None:
    declaration.require_distribution("A prediction")
    declaration.refuse_strata("predict")
    written, observed = declaration.observations[name], declaration.observed[name]
    if declaration.is_cox or observed.censoring or observed.truncation or written.responses():
        raise NotApplicableError(
            f"A total needs outcomes that are plain numbers and wholly seen, and those of {name!r} are censored, "
            "truncated, categories or a Cox model's."
        )
    if declaration.origin and name.endswith(")") and name not in declaration.origin.heading.split("`")[1::2]:
        raise NotApplicableError(
            f"The total of {name} is not that of the outcome. Leave it as it is and use family='lognormal' or "
            "link='log'. For the total of the transformed values, make them a column."
        )


def _require_no_sampled_rows(declaration: Declaration, name: str, used: list[str], rest: pd.DataFrame) -> None:
    """The whole population is easily passed for the rest, which would count the sample twice."""
    sample, columns = declaration.data, [name, *used]
    if sample is None or not all(each in sample and each in rest for each in columns) or len(sample) < 5:
        return
    if rest.index.is_unique and sample.index.isin(rest.index).all():
        again = rest.loc[sample.index, columns]
        if (again.to_numpy() == sample[columns].to_numpy()).all():
            raise DataError(
                "The rest holds every sampled row again, so they would count twice. Pass only the units that were "
                "not sampled, such as population.drop(sample.index)."
            )
