"""Totals and means by design, whose only randomness is the choice of the sample. The variances are R's survey's."""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.errors import DataError, ModelError, listing
from bayeskit.numerics.arrays import Array
from bayeskit.tables import frames

MOST_JOINT = 10_000


@dataclass(frozen=True, eq=False)
class Stage:
    """Each row's `unit`, and each unit's `parent`: its stratum, or its unit in the stage before.

    For each parent: the units that were `drawn`, the `size` that they were drawn from if it is known, and its `place`.
    """

    units: Array
    parents: Array
    drawn: Array
    sizes: Array | None
    places: list[str]

    @property
    def fractions(self) -> Array:
        return np.zeros(len(self.drawn)) if self.sizes is None else self.drawn / self.sizes


@dataclass(frozen=True, eq=False)
class Design:
    """`joint` holds each pair of rows' chance of being drawn together, if that is known."""

    weights: Array
    stages: list[Stage]
    joint: Array | None = None

    @property
    def freedom(self) -> int:
        return len(self.stages[0].parents) - len(self.stages[0].drawn)

    @property
    def lonely(self) -> list[str]:
        """Where one unit was drawn from several, so that nothing shows how they vary."""
        reach, found = np.ones(len(self.stages[0].drawn)), []
        for stage in self.stages:
            is_lonely = (stage.drawn == 1) & (stage.fractions < 1) & (reach > 0)
            found += [stage.places[index] for index in np.flatnonzero(is_lonely).tolist()]
            reach = (reach * stage.fractions)[stage.parents]
        return found

    def variance(self, values: Array) -> float:
        """The unbiased estimate for the weighted total of these values. Without sizes, as if drawn with replacement."""
        weighted = self.weights * values
        if self.lonely:
            return np.nan
        if self.joint is not None:
            chances = self.joint.diagonal()
            return float(weighted @ (1 - np.outer(chances, chances) / self.joint) @ weighted)
        variance, reach = 0.0, np.ones(len(self.stages[0].drawn))
        for stage in self.stages:
            totals = np.bincount(stage.units, weighted)
            squares = (totals - (np.bincount(stage.parents, totals) / stage.drawn)[stage.parents]) ** 2
            scales = reach * (1 - stage.fractions) * stage.drawn / np.maximum(stage.drawn - 1, 1)
            variance, reach = variance + scales[stage.parents] @ squares, (reach * stage.fractions)[stage.parents]
        return float(variance)


def stages_of(data: pd.DataFrame, strata: str | None, clusters: list[str], sizes: list[Any]) -> list[Stage]:
    """A stage for each cluster column, and one for the rows if there is none or if there is a size to spare."""
    names: list[str | None] = [*clusters, *[None] * (not clusters or len(sizes) > len(clusters))]
    if len(sizes) > len(names):
        raise ModelError(f"size= has {len(sizes)} stages, but the design has at most {len(names)}. Add to cluster=.")
    above, places, stages = np.zeros(len(data), dtype=np.int64), ["the sample"], []
    if strata is not None:
        factor = frames.factor(frames.column(data, strata))
        above, places = factor.codes.astype(np.int64), [f"{strata} = {level}" for level in factor.categories.tolist()]
    for index, name in enumerate(names):
        units = firsts = np.arange(len(data))
        if name is not None:
            factor = frames.factor(frames.column(data, name))
            _, firsts, units = np.unique(above * len(data) + factor.codes, return_index=True, return_inverse=True)
        drawn = np.bincount(above[firsts])
        own = _sizes(data, sizes[index], None if index else strata, above) if index < len(sizes) else None
        if own is not None and (is_short := own < drawn).any():
            first, noun = int(is_short.argmax()), f"levels of {name}" if name else "rows"
            raise DataError(
                f"size= is {own[first]:g} in {places[first]}, but {drawn[first]:,} {noun} were drawn there. It is the "
                "number that they were drawn from, and not a sampling fraction."
            )
        stages.append(Stage(units, above[firsts], drawn, own, places))
        if name is not None and index + 1 < len(names):
            within = [f" of {place}" * (len(places) > 1) for place in places]
            pairs = zip(np.asarray(factor[firsts]).tolist(), above[firsts].tolist(), strict=True)
            above, places = units, [f"{name} = {level}{within[parent]}" for level, parent in pairs]
    return stages


def _sizes(data: pd.DataFrame, given: Any, strata: str | None, parents: Array) -> Array:
    """One for each parent, from a number, a column or, for the `strata`, a mapping."""
    if isinstance(given, str):
        by_row = frames.numbers(frames.column(data, given))
    elif isinstance(given, Mapping | pd.Series) and strata:
        levels = pd.Series(frames.factor(frames.column(data, strata)), data.index).astype("str")
        known = {str(level).removesuffix(".0" * isinstance(level, float)): size for level, size in given.items()}
        if unmatched := sorted(known.keys() ^ set(levels.unique())):
            raise DataError(
                f"size= and the column {strata!r} differ in {listing(unmatched)}. Each stratum needs a size, and "
                "at least one row: merge any that has none with another."
            )
        by_row = frames.numbers(levels.map(known).rename("size="))
    elif isinstance(given, Real) and np.isfinite(float(given)) and not strata:
        by_row = np.full(len(data), float(given))
    else:
        wanted = "a column or a dict of each stratum's size" if strata else "a number or a column"
        raise ModelError(f"size= must be {wanted}, not {given!r}.")
    sizes = np.zeros(parents.max() + 1)
    sizes[parents[::-1]] = by_row[::-1]
    if (differs := sizes[parents] != by_row).any():
        raise DataError(
            f"Column {given!r} must be the same for all units that were drawn from one stratum or cluster, but it "
            f"changes at {frames.place(data.index, int(differs.argmax()))}. Check strata= and cluster=."
        )
    return sizes


def weights_of(data: pd.DataFrame, stages: list[Stage], weights: str | None, probability: str | None) -> Array:
    if weights is not None and probability is not None:
        raise ModelError("Give weights= or probability=, not both: each is the other's reciprocal.")
    if (name := weights or probability) is None:
        if any(stage.sizes is None for stage in stages):
            raise ModelError(
                "Say how likely each row was to be drawn: with size=, the number of units that each stage drew from; "
                "or with probability= or weights=."
            )
        return np.prod([1 / stage.fractions[stage.parents[stage.units]] for stage in stages], axis=0)
    values = frames.numbers(frames.column(data, name))
    if (faulty := (values <= 0) | ((values > 1) & (weights is None))).any():
        wanted = "above 0" if weights else "above 0 and at most 1 (for their reciprocals, use weights=)"
        raise DataError(
            f"Column {name!r} must be {wanted}, but has {frames.count_and_place(faulty, data.index, 'other')}."
        )
    return values if weights else 1 / values


def checked_joint(joint: Any, weights: Array) -> Array:
    rows = len(weights)
    if rows > MOST_JOINT or np.shape(joint) != (rows, rows):
        raise DataError(
            f"joint= must have a row and a column for each of the {rows:,} rows, up to {MOST_JOINT:,}, not the shape "
            f"{np.shape(joint)}."
        )
    matrix = np.column_stack([frames.numbers(each.rename("joint=")) for _, each in pd.DataFrame(joint).items()])
    chances = 1 / weights
    faulty = (matrix <= 0) | (matrix > np.minimum.outer(chances, chances) * (1 + 1e-6)) | ~np.isclose(matrix, matrix.T)
    faulty[np.diag_indices(rows)] = ~np.isclose(matrix.diagonal(), chances, atol=0)
    if faulty.any():
        first, second = np.argwhere(faulty)[0]
        raise DataError(
            f"joint= is {matrix[first, second]:g} at position ({first}, {second}). It must be symmetric, with each "
            "row's own probability on the diagonal, and elsewhere above 0 and at most the lesser of the two rows' own."
        )
    return matrix
