"""The log-likelihood of each row, or of each stratum, in each draw: whole, or a block of rows at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from bayeskit.bayes.batches import Values, count_of, in_batches, joined
from bayeskit.bayes.variables import plain_labels, safe
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.strata import stratified
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.terms import Term, lower_terms, row_densities
from bayeskit.numerics.arrays import Array, spans

# A block holds about this many values (40 MB).
BLOCK = 5_000_000


class Pointwise(ABC):
    """One observation's `outcomes`, along a `dimension` with these `labels`. Each stands for its `repeats`."""

    name: str
    dimension: str
    labels: Any
    outcomes: Array
    repeats: Array

    @property
    def coordinate(self) -> dict[str, Any]:
        return {self.dimension: self.labels}

    @abstractmethod
    def block(self, values: Values, chosen: slice) -> Array:
        """By chain, draw and row."""

    def blocks(self, values: Values) -> Iterator[tuple[Array, Array]]:
        """Each with its rows' repeats."""
        for chosen in spans(len(self.labels), BLOCK // count_of(values)):
            yield self.block(values, chosen), self.repeats[chosen]


class _Rows(Pointwise):
    """Leaving one out means one of the rows that a whole-number weight stands for. Any other weight is a power."""

    def __init__(self, declaration: Declaration, observed: Observed, repeated: bool) -> None:
        self._declaration, self._observed, weights = declaration, observed, observed.frequencies
        self._is_whole = not (weights % 1).any()
        counts = weights.astype(int) if self._is_whole else np.ones(observed.rows, dtype=int)
        self._rows = np.repeat(np.arange(observed.rows), counts if repeated else counts > 0)
        self.repeats = np.ones(len(self._rows), dtype=int) if repeated else counts[self._rows]
        self.name, self.dimension = safe(observed.name), f"{safe(observed.name)}_row"
        self.labels, self.outcomes = np.arange(len(self._rows)), observed.outcomes[self._rows]

    @cached_property
    def _terms(self) -> list[Term]:
        declaration, layout = self._declaration, Layout(self._declaration.parameters.values())
        terms = (
            Structure(declaration, layout).conditional_terms()
            if declaration.effects
            else lower_terms(declaration, layout)[0]
        )
        return [term for term in terms if term.name == self._observed.name and term.rows is not None]

    def block(self, values: Values, chosen: slice) -> Array:
        rows, layout = (
            self._rows[chosen],
            Layout([*self._declaration.parameters.values(), *self._declaration.deviations]),
        )
        first, count = rows[0], rows[-1] - rows[0] + 1
        taken = (term.take(np.flatnonzero((first <= term.rows) & (term.rows <= rows[-1]))) for term in self._terms)
        terms = [replace(term, rows=term.rows - first) for term in taken if len(term.y)]
        with np.errstate(all="ignore"):
            draws = joined(
                [row_densities(terms, count, layout.free(each)) for each in in_batches(values, count)], values
            )
        draws = draws if np.array_equal(rows - first, np.arange(count)) else draws[..., rows - first]
        return draws if self._is_whole else draws * self._observed.frequencies[rows]


class _Strata(Pointwise):
    def __init__(self, declaration: Declaration) -> None:
        self._parts = parts = stratified(declaration)
        self.name, self.dimension = safe(parts.observed.name), "stratum"
        self.labels, self.outcomes = plain_labels(parts.labels), parts.totals
        self.repeats = np.ones(len(self.labels), dtype=int)

    def block(self, values: Values, chosen: slice) -> Array:
        from bayeskit.bayes.strata_graph import stratum_densities

        densities = stratum_densities(self._parts.among(range(len(self.labels))[chosen]))
        return joined(list(map(densities, in_batches(values, self._parts.observed.rows))), values)


def pointwise(declaration: Declaration, repeated: bool) -> list[Pointwise]:
    """If `repeated`, a row is there as often as its weight says, as ArviZ needs."""
    if declaration.is_by_stratum:
        return [_Strata(declaration)]
    return [_Rows(declaration.unscaled, observed, repeated) for observed in declaration.unscaled.observed.values()]


def can_leave_out(declaration: Declaration) -> bool:
    """A Cox model without strata is one block."""
    return declaration.strata is not None or not declaration.is_cox
