"""Separation: rows that the model can predict with certainty by sending coefficients to infinity."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.objective import Objective
from bayeskit.numerics import cones
from bayeskit.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Separation:
    """`face` is the objective on the other rows; its maximum is the supremum of the whole.

    The directions that `face` cannot see, and that move no separated row the wrong way, form a cone.
    """

    face: Objective
    rows: Predictor
    signs: Array
    count: float

    @cached_property
    def _coordinates(self) -> Coordinates:
        aliased, absent = self.face.coordinates.null.shape[1], len(self.face.coordinates.absent)
        weighted = [(self._searched, np.ones(len(self.signs)))]
        return Coordinates(weighted, aliased + absent, range(aliased, aliased + absent))

    @property
    def _searched(self) -> Predictor:
        return self.rows if len(self.face.coordinates.absent) else replace(self.rows, level=None)

    @cached_property
    def cone(self) -> sparse.csr_array:
        """One row of unit length for each separated row."""
        coordinates, count = self._coordinates, len(self.signs)
        bound = coordinates.bind(self._searched)
        matrix = sparse.csr_array(np.where(np.abs(bound.matrix) > 1e-11, bound.matrix, 0.0))
        if coordinates.levels:
            entries = (bound.level_weight, (np.arange(count), bound.level))
            matrix = sparse.hstack([sparse.csr_array(entries, (count, coordinates.levels)), matrix], format="csr")
        lengths = np.sqrt(matrix.multiply(matrix).sum(axis=1))
        return sparse.diags_array(self.signs / np.where(lengths > 0, lengths, 1.0)) @ matrix

    def heading(self, contrast: Predictor) -> float:
        """The sign of the infinity that a contrast runs to, or NaN if the supremum is reached at any value."""
        outer = self.face.coordinates
        coefficients = np.concatenate([outer.drift(contrast)[0], contrast.coefficients(outer.total)[outer.absent]])
        direction = self._coordinates.contrasts(coefficients)
        if self._is_orthant:
            signs = np.sign(direction * self._orthant)
            rises, falls = bool((signs > 0).any()), bool((signs < 0).any())
        else:
            rises, falls = cones.can_increase(self.cone, direction), cones.can_increase(self.cone, -direction)
        return float(rises) - float(falls) if rises != falls else np.nan

    def headings(self, predictor: Predictor) -> Array:
        """`heading` for each row of a predictor. A row that moves as a separated one does needs no programme."""
        known = dict(zip(_keys(self.rows), self.signs.tolist(), strict=True))
        keys = _keys(_moves(self.face.coordinates, predictor, len(predictor)))
        for row, key in enumerate(keys):
            if key not in known:
                known[key] = self.heading(predictor.take(np.array([row])))
        return np.array([known[key] for key in keys])

    @cached_property
    def _is_orthant(self) -> bool:
        """Whether each row moves with one direction alone, as with a level that has no events."""
        return bool((self.cone != 0).sum(axis=1).max() <= 1)

    @cached_property
    def _orthant(self) -> Array:
        return self.cone.sum(axis=0)


def find_separation(objective: Objective, point: Array | None) -> Separation | None:
    """Test by linear programming the rows that are nearly certain at `point`, or all rows if it is None."""
    signs = objective.escaping(point)
    if not any(sign.any() for sign in signs):
        return None
    separation = _supposing(objective, signs)
    if separation is None:
        return None
    strict = cones.strict_rows(separation.cone)
    if strict.all():
        return separation
    starts = np.cumsum([np.count_nonzero(sign) for sign in signs])[:-1]
    for sign, confirmed in zip(signs, np.split(strict, starts), strict=True):
        sign[np.flatnonzero(sign)] *= confirmed
    return _supposing(objective, signs) if strict.any() else None


def _supposing(objective: Objective, signs: list[Array]) -> Separation | None:
    """The separation of the signed rows, unless the other rows leave no direction free."""
    face = objective.on_rows([sign == 0 for sign in signs])
    outer = face.coordinates
    if outer.size == objective.coordinates.size:
        return None
    parts, count = [], 0.0
    for term, sign in zip(objective.terms, signs, strict=True):
        if sign.any() and term.location is not None:
            rows = np.flatnonzero(sign)
            parts.append(_moves(outer, term.location[1].take(rows), len(rows)))
            count += term.weights[rows].sum()
    names = ("matrix", "level", "level_weight")
    matrix, level, level_weight = (np.concatenate([getattr(part, name) for part in parts]) for name in names)
    moved = Predictor(np.zeros(1), parts[0].columns, matrix, level, level_weight)
    return Separation(face, moved, np.concatenate([sign[sign != 0] for sign in signs]), count)


def _moves(outer: Coordinates, predictor: Predictor, rows: int) -> Predictor:
    """How each row moves along the aliased directions, and then along the levels that have no rows left."""
    aliased = outer.null.shape[1]
    level = np.broadcast_to(-1 if predictor.level is None else predictor.level, rows)
    is_free = np.isin(level, outer.absent)
    weight = is_free * predictor.level_weight
    matrix = np.broadcast_to(outer.drift(predictor), (rows, aliased))
    return Predictor(
        np.zeros(1),
        np.arange(aliased),
        matrix,
        aliased + np.searchsorted(outer.absent, level) * is_free,
        weight,
    )


def _keys(moves: Predictor) -> list[bytes]:
    assert moves.level is not None
    return [row.tobytes() for row in np.column_stack([moves.matrix, moves.level, moves.level_weight])]
