"""The rows of any smooth family as a function of the effects: their joint mode, and how that moves.

The effects are standardised here: a group's deviations are the factor times its own standard normal vector.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from bayeskit.likelihood.kernels import Kernel
from bayeskit.likelihood.nodes import Predictor
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.blocks import Blocks, Factorisation, Pattern, Vector
from bayeskit.numerics.stacks import product

MOST_STEPS, MOST_SHORTENINGS = 80, 20
# Third derivatives are differenced from second ones, over this share of a predictor's conditional SD.
THIRD_STEP = 3e-5

type Jet = dict[tuple[int, ...], Array]
"""Each row's weighted log density and its derivatives, by the predictors that they are in."""


@dataclass(frozen=True, eq=False)
class Piece:
    """One term, on the `rows` of a pattern. `designs` holds the effects' design for each predictor that has one."""

    kernel: Kernel
    predictors: list[Predictor]
    data: list[Array]
    weights: Array
    designs: dict[int, Array]
    rows: Array | slice

    def jet(self, arguments: list[Array], order: int, is_whole: bool = True) -> Jet:
        """Unless it `is_whole`, only the derivatives in predictors that hold effects."""
        among = tuple(range(len(arguments)) if is_whole else self.designs)
        keys = [key for count in range(order + 1) for key in combinations_with_replacement(among, count)]
        shape = arguments[next(iter(self.designs))].shape
        jet = {}
        for key, output in zip(keys, self.kernel.function(order, among)(*arguments, *self.data), strict=True):
            if np.shape(output) != shape:
                output = np.broadcast_to(output, shape) * self.weights
            elif self._is_weighted:
                output = output * self.weights
            if key and self._is_nonlinear:
                # 0 × ∞ arises where a row does not depend on a predictor, as with a dose of zero to a power.
                output = np.where(np.isnan(output), 0.0, output)
            jet[key] = jet[key[::-1]] = output
        return jet

    @cached_property
    def _is_weighted(self) -> bool:
        return bool((self.weights != 1).any())

    @property
    def _is_nonlinear(self) -> bool:
        return len(self.predictors) > 1


class Rows:
    """Pieces that share a pattern. With one grouping factor, each group stands for `counts` equal ones."""

    def __init__(self, pieces: list[Piece], pattern: Pattern, is_concave: bool, counts: Array | None = None) -> None:
        self.pieces, self.pattern, self.is_concave = pieces, pattern, is_concave
        self.length, self.width = len(pattern.levels[0].codes), sum(pattern.widths)
        self.counts = np.ones(1 if pattern.rest else pattern.counts[0]) if counts is None else counts
        self.row_counts = [1.0 if counts is None else counts[pattern.levels[0].codes[p.rows]] for p in pieces]
        self.cost = pattern.cost + self.length * self.width**2
        self.zeros = [np.zeros((q, 1, 1, count)) for q, count in zip(pattern.widths, pattern.counts, strict=True)]
        # Where there is one mode, the last one that was found is the best start for the next.
        self.last: Vector | None = None

    def joined(self, parts: list[Array]) -> Array:
        """The sum of each piece's values on the pattern's rows."""
        if len(parts) == 1 and isinstance(self.pieces[0].rows, slice):
            return parts[0]
        whole = np.zeros((*parts[0].shape[:-1], self.length))
        for piece, part in zip(self.pieces, parts, strict=True):
            whole[..., piece.rows] += part
        return whole

    def by_unit(self, rowwise: Array | None, vector: Vector) -> Array:
        """Sums over rows and over a vector's entries, for each part of the likelihood that can be climbed alone."""
        if self.pattern.rest is None:
            return vector[0].sum(axis=(0, 1)) + (0.0 if rowwise is None else self.pattern.levels[0](rowwise))
        entries = sum(part.sum(axis=(0, 1, 3)) for part in vector)
        return np.asarray(entries + (0.0 if rowwise is None else rowwise.sum(axis=-1)))[:, None]


@dataclass(slots=True)
class _State:
    effects: Vector
    jets: list[Jet]
    values: Array


class Mode:
    """The effects' mode at a batch of points, to within a gain of `tolerance`. `values` is NaN if not found."""

    def __init__(self, rows: Rows, inputs: Array, factors: Array, tolerance: float) -> None:
        self.rows, self._size = rows, inputs.shape[1]
        self.fixed = [[predictor.at(inputs) for predictor in piece.predictors] for piece in rows.pieces]
        self.loadings = [
            {k: factors.transpose(1, 2, 0) @ design for k, design in piece.designs.items()} for piece in rows.pieces
        ]
        self._climb(rows.last or rows.zeros, tolerance)
        is_found = np.isfinite(self.values + self.factorisation.logs)
        if rows.last and not is_found.all():
            self._climb(rows.zeros, tolerance)
        rows.last = [part[:, :, :1] for part in self.effects] if rows.is_concave and is_found[0].all() else None

    def _climb(self, start: Vector, tolerance: float) -> None:
        rows, pattern, batch = self.rows, self.rows.pattern, len(self.fixed[0][0])
        state, is_done = self._state([np.repeat(part, batch, axis=2) for part in start]), np.array(False)
        for _ in range(MOST_STEPS):
            slopes = [
                scores - own
                for scores, own in zip(pattern.gathered(self.scores(state.jets)[:, None]), state.effects, strict=True)
            ]
            self.factorisation = steering = Factorisation(pattern, self._information(state.jets, np.negative))
            if is_done.all():
                break
            if np.isnan(steering.logs).any():
                steering = self._steering(state.jets, np.isnan(steering.logs))
            steps = steering.solve(slopes)
            gains = rows.by_unit(None, [step * slope for step, slope in zip(steps, slopes, strict=True)])
            is_done = ~(gains > tolerance)
            if is_done.all():
                break
            # Convergence is quadratic, so the step that is about to be taken needs no check.
            is_done = ~(gains > 1e-2 * np.sqrt(tolerance))
            state, is_stuck = self._searched(state, steps)
            if is_stuck.any(axis=-1).all():
                break
        self.effects, self.values = state.effects, np.where(is_done, state.values, np.nan)

    def arguments(self, effects: Array) -> Iterator[list[Array]]:
        """Each piece's predictors, given each row's effects."""
        for piece, fixed, loadings in zip(self.rows.pieces, self.fixed, self.loadings, strict=True):
            own = effects[..., piece.rows]
            yield [part + _dot(loadings[k], own) if k in loadings else part for k, part in enumerate(fixed)]

    def jets_at(self, effects: Array, order: int, is_whole: bool = True) -> list[Jet]:
        pairs = zip(self.rows.pieces, self.arguments(effects), strict=True)
        return [piece.jet(arguments, order, is_whole) for piece, arguments in pairs]

    def log_integrand(self, effects: Array, order: int) -> tuple[Array, list[Jet], Array]:
        """For one grouping factor: each group's, at each of its nodes. Also the rows' jets and effects there."""
        sums = self.rows.pattern.levels[0]
        at_rows = np.take(effects, sums.codes, -1)
        jets = self.jets_at(at_rows, order)
        return sums(self.rows.joined([jet[()] for jet in jets])) - np.sum(effects**2, axis=0) / 2, jets, at_rows

    def _state(self, effects: Vector) -> _State:
        jets = self.jets_at(self.rows.pattern.at_rows(effects)[:, 0], 2, is_whole=False)
        densities = self.rows.joined([jet[()] for jet in jets])
        return _State(effects, jets, self.rows.by_unit(densities, [-(part**2) / 2 for part in effects]))

    def _searched(self, state: _State, steps: Vector) -> tuple[_State, Array]:
        """A higher state, and the parts that could not be raised at all."""
        shares = np.ones(state.values.shape)
        for _ in range(MOST_SHORTENINGS):
            trial = self._state([own + shares * step for own, step in zip(state.effects, steps, strict=True)])
            is_worse = ~(trial.values >= state.values - 1e-11 * (1 + np.abs(state.values))) & np.isfinite(state.values)
            if not is_worse.any():
                break
            shares[is_worse] /= 4
        return trial, is_worse

    def scores(self, jets: list[Jet]) -> Array:
        """Each row's slope in its effects."""
        pairs = zip(jets, self.loadings, strict=True)
        return self.rows.joined([_total(_times(own[k], jet[(k,)]) for k in own) for jet, own in pairs])

    def _information(self, jets: list[Jet], sign: Any) -> Blocks:
        pairs = zip(jets, self.loadings, strict=True)
        rowwise = self.rows.joined(
            [_total((own[k] * sign(jet[k, m]))[:, None] * own[m] for k in own for m in own) for jet, own in pairs]
        )
        return self.rows.pattern.blocks(lambda left, right: rowwise[left, right])

    def _steering(self, jets: list[Jet], is_indefinite: Array) -> Factorisation:
        """Where the curvature has the wrong sign, that of a bound which lies below the rows' log densities."""
        bounds = [
            {
                (k, m): (k == m) * _total(np.abs(jet[k, j] * np.sqrt(_ratio(own, j, k))) for j in own)
                for k in own
                for m in own
            }
            for jet, own in zip(jets, self.loadings, strict=True)
        ]
        exact, safe = self._information(jets, np.negative), self._information(bounds, np.positive)  # type: ignore[arg-type]
        return Factorisation(self.rows.pattern, {key: np.where(is_indefinite, safe[key], exact[key]) for key in exact})

    def gradient(self, by_row: list[dict[int, Array]], by_loading: list[dict[int, Array]]) -> tuple[Array, Array]:
        """The slopes in the inputs and the factor, from each piece's slopes in its predictors and their loadings."""
        batch, width = len(self.values), self.rows.width
        inputs, factors = np.zeros((batch, self._size)), np.zeros((width, width, batch))
        for piece, counts, own, loaded in zip(self.rows.pieces, self.rows.row_counts, by_row, by_loading, strict=True):
            for k, predictor in enumerate(piece.predictors):
                slopes = own[k] * counts
                totals = slopes.sum(axis=-1, keepdims=True) if len(predictor.matrix) == 1 else slopes
                inputs[:, predictor.columns] += totals @ predictor.matrix
            for k, design in piece.designs.items():
                factors += (loaded[k] @ (design * counts).T).transpose(2, 0, 1)
        return inputs, factors

    def movement(self, by_curvature: Blocks, by_mode: Vector | None, is_direct: bool) -> tuple[Array, Array]:
        """The gradient that comes through the mode and its information, given the slopes in those.

        If it `is_direct`, that of the log density at the mode is added.
        """
        rows, pattern = self.rows, self.rows.pattern
        effects, weights = pattern.at_rows(self.effects)[:, 0], pattern.blocks_at_rows(by_curvature)
        jets, thirds, pulls = [], [], []
        for piece, arguments, own in zip(rows.pieces, self.arguments(effects), self.loadings, strict=True):
            pulls.append({k: product(weights[..., piece.rows], own[k][:, None])[:, 0] for k in own})
            jets.append(piece.jet(arguments, 2))
            thirds.append(_thirds(piece, arguments, {(k, m): _dot(own[k], pulls[-1][m]) for k in own for m in own}))
        pushes = pattern.gathered(self.scores([{(k,): part for k, part in own.items()} for own in thirds])[:, None])
        if by_mode is not None:
            pushes = [push + part for push, part in zip(pushes, by_mode, strict=True)]
        moves = pattern.at_rows(self.factorisation.solve(pushes))[:, 0]
        by_row, by_loading = [], []
        for piece, own, jet, third, pull in zip(rows.pieces, self.loadings, jets, thirds, pulls, strict=True):
            move, mode = moves[..., piece.rows], effects[..., piece.rows]
            shifts = {k: _dot(own[k], move) for k in own}
            slopes = {m: third[m] + is_direct * jet[(m,)] + _total(jet[k, m] * shifts[k] for k in own) for m in third}
            by_row.append(slopes)
            by_loading.append(
                {k: slopes[k] * mode + jet[(k,)] * move - 2 * _total(jet[k, m] * pull[m] for m in own) for k in own}
            )
        return self.gradient(by_row, by_loading)


def _thirds(piece: Piece, arguments: list[Array], weights: dict[tuple[int, int], Array]) -> dict[int, Array]:
    """Each predictor's effect on minus the weighted sum of a row's second derivatives."""
    thirds = {m: np.zeros(next(iter(weights.values())).shape) for m in range(len(arguments))}
    for k in piece.designs if not piece.kernel.is_quadratic_in(tuple(thirds)) else ():
        step = THIRD_STEP * np.sqrt(np.abs(weights[k, k])) + 1e-150
        ahead, behind = (piece.jet([*arguments[:k], arguments[k] + s, *arguments[k + 1 :]], 2) for s in (step, -step))
        for m in thirds:
            thirds[m] -= _total((ahead[j, m] - behind[j, m]) * weights[k, j] for j in piece.designs) / (2 * step)
    return thirds


def _total(parts: Iterator[Array]) -> Array:
    return sum(parts, next(parts))


def _dot(left: Array, right: Array) -> Array:
    """Over the first axes, of which the second array may have further ones before those of the first."""
    return _total(a * b for a, b in zip(left, right, strict=True))


def _times(loadings: Array, values: Array) -> Array:
    return (loadings if values.ndim < loadings.ndim else loadings[:, None]) * values


def _ratio(loadings: dict[int, Array], top: int, bottom: int) -> Array:
    return (_dot(loadings[top], loadings[top]) + 1e-300) / (_dot(loadings[bottom], loadings[bottom]) + 1e-300)
