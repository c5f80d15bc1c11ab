"""A mixed model's terms as kernels on patterns of rows, in units that suit the search."""

from dataclasses import replace
from typing import cast

import numpy as np
import pandas as pd

from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.kernels import kernel_of
from bayeskit.likelihood.mixed.engines import Engine, whitening
from bayeskit.likelihood.mixed.modes import Piece, Rows
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.objective import linked_predictors
from bayeskit.likelihood.sufficiency import row_arrays, without_repeats
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.blocks import Pattern
from bayeskit.numerics.distinct import fingerprint

# With this much information in each group, the scores' variance cancels too many digits of the mean information.
SHARP = 1e6


class Pieces:
    """The `units` are an engine's, or are read off the rows at a vector of the layout. See `Engine` for their names.

    - `scales`: for each input, the change that moves a typical row by about its noise, which behind a link is one.
    - `is_exact`: the log density is quadratic in the effects. `is_sharp`: a group's rows all but fix its effects.
    """

    def __init__(self, structure: Structure, terms: list[Term], coordinates: Coordinates, units: Array | Engine):
        _require_smooth(terms)
        self._structure, self._coordinates = structure, coordinates
        used = [coordinates.bind(part.take(slice(1))) for term in terms for part in term.predictors]
        self.columns = np.unique(np.concatenate([predictor.columns for predictor in used]))
        codes = [factor.groups.codes for factor in structure.factors]
        self._terms = [without_repeats(term, [own[term.rows] for own in codes]) for term in terms]
        pieces = [self._piece(term, np.eye(structure.width), slice(None)) for term in self._terms]
        self.constant = sum(float(np.sum(p.kernel.function(None)(*p.data)[0] * p.weights)) for p in pieces)
        self.is_exact = all(piece.kernel.is_quadratic_in(tuple(piece.designs)) for piece in pieces)
        self._is_concave = self.is_exact or all(_is_concave(term) for term in terms)
        start = np.zeros(coordinates.size) if isinstance(units, Engine) else coordinates.standard(units)
        gram, squares, self.is_sharp = self._information(pieces, start[self.columns])
        count = sum(float(term.weights.sum()) for term in terms)
        self.scales = np.sqrt(count / np.where(squares > 0, squares, count))
        if isinstance(units, Engine):
            self.whitener, self.resolution = units.whitener, units.resolution
        else:
            self.whitener, self.resolution = whitening(structure, gram / count, count)

    def _piece(self, term: Term, whitener: Array, rows: Array | slice) -> Piece:
        structure, (kernel, predictors, data) = self._structure, kernel_of(term.log_density())
        bound = [self._coordinates.bind(predictor) for predictor in predictors]
        designs = {
            k: whitener.T @ structure.random(predictor, len(term.y))
            for k, predictor in enumerate(predictors)
            if predictor.effects
        }
        fixed = [replace(predictor, columns=np.searchsorted(self.columns, predictor.columns)) for predictor in bound]
        return Piece(kernel, fixed, data, term.weights, designs, rows)

    def _information(self, pieces: list[Piece], inputs: Array) -> tuple[Array, Array, bool]:
        """That of the rows about the effects and about each input, and whether it is sharp."""
        gram, squares, is_sharp = np.zeros((self._structure.width,) * 2), np.zeros(len(inputs)), False
        groups = len(self._structure.factors[0].groups.levels)
        for term, piece in zip(self._terms, pieces, strict=True):
            linked = [predictor for node in term.arguments.values() for predictor in linked_predictors(node)]
            jet = piece.jet([np.broadcast_to(part.at(inputs), len(term.y)) for part in piece.predictors], 2)
            for k, written in enumerate(kernel_of(term.log_density())[1]):
                bends, bound = np.abs(jet[k, k]), piece.predictors[k]
                weights = term.weights if written in linked or not 0 < bends.sum() < np.inf else bends
                squares[bound.columns] += weights @ np.broadcast_to(bound.matrix**2, (len(weights), len(bound.columns)))
                if k in piece.designs:
                    gram += (piece.designs[k] * weights) @ piece.designs[k].T
                    is_sharp |= written in linked and bends.sum() > SHARP * groups
        return gram, squares, is_sharp

    def whole(self) -> Rows:
        """On every row of the data, so that each group has its place."""
        rows = np.arange(len(self._structure.factors[0].groups.codes))
        return Rows(self._on(self._terms, rows), self._structure.pattern(rows), self._is_concave)

    def _on(self, terms: list[Term], rows: Array) -> list[Piece]:
        places = [np.searchsorted(rows, cast("Array", term.rows)) for term in terms]
        return [
            self._piece(term, self.whitener, slice(None) if np.array_equal(own, np.arange(len(rows))) else own)
            for term, own in zip(terms, places, strict=True)
        ]

    def shares(self, length: int) -> list[Rows]:
        """With one grouping factor, the distinct groups in shares of about `length` rows. Otherwise one share."""
        if len(self._structure.factors) > 1:
            rows = _rows_in(self._terms)
            return [Rows(self._on(self._terms, rows), self._structure.pattern(rows), self._is_concave)]
        groups = self._structure.factors[0].groups
        owners = [groups.codes[term.rows] for term in self._terms]
        counts = _equal_groups(self._terms, owners, len(groups.levels))
        sizes = np.bincount(np.concatenate(owners), minlength=len(counts)) * (counts > 0)
        share_of = np.where(sizes > 0, (np.cumsum(sizes) - sizes) // length, -1)
        by_share: dict[int, list[Term]] = {}
        for term, own in zip(self._terms, owners, strict=True):
            for share, positions in pd.Series(own).groupby(share_of[own]).indices.items():
                if share >= 0:
                    by_share.setdefault(share, []).append(term.take(positions))
        shares = []
        for terms in by_share.values():
            present, codes = np.unique(groups.codes[rows := _rows_in(terms)], return_inverse=True)
            pattern = Pattern([codes], [len(present)], self._structure.widths)
            shares.append(Rows(self._on(terms, rows), pattern, self._is_concave, counts[present]))
        return shares


def _rows_in(terms: list[Term]) -> Array:
    return np.unique(np.concatenate([term.rows for term in terms]))


def _equal_groups(terms: list[Term], owners: list[Array], groups: int) -> Array:
    """For the first of each set of groups that have the same rows, how many they are. For the others, zero."""
    keys, counts = np.zeros(groups, dtype=np.uint64), np.zeros(groups)
    for index, (term, own) in enumerate(zip(terms, owners, strict=True)):
        columns = [term.y, term.weights, np.full(len(own), index), *row_arrays(list(term.arguments.values()))]
        np.add.at(keys, own, pd.util.hash_array(fingerprint(columns)))
    _, first, repeats = np.unique(keys, return_index=True, return_counts=True)
    counts[first] = repeats
    return counts


def _require_smooth(terms: list[Term]) -> None:
    for term in terms:
        if term.distribution.rounded:
            raise NotApplicableError(
                f"The density of {term.name!r} has a kink, so its random effects cannot be integrated out by "
                "quadrature. Use 'student_t' for heavy tails, or sample()."
            )
        if term.slacks():
            raise NotApplicableError(
                f"Normal random effects can take any value, and would carry {term.name!r} outside its distribution's "
                "range. Use a link that keeps it in range, such as the logit or, for a positive mean, the log."
            )


def _is_concave(term: Term) -> bool:
    random = [predictor for predictor in term.predictors if predictor.effects]
    law, location = term.distribution, term.location
    return location is not None and random == [location[1]] and law.is_concave_in(str(law.location), location[0])
