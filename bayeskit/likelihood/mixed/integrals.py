"""The likelihood of any smooth family with its effects integrated out: by quadrature, or by Laplace's method."""

import copy
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd

from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.kernels import kernel_of
from bayeskit.likelihood.mixed.engines import EXACT, Engine, Slopes, whitening
from bayeskit.likelihood.mixed.ladders import MOST_AROUND_ONE_MODE, RUNGS, Ladder
from bayeskit.likelihood.mixed.modes import Mode, Piece, Rows
from bayeskit.likelihood.mixed.quadrature import Quadrature
from bayeskit.likelihood.mixed.rules import around_the_mode, hermite_nodes
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.likelihood.objective import linked_predictors
from bayeskit.likelihood.sufficiency import WORTH_REDUCING, fingerprint, row_arrays, without_repeats
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array, spans
from bayeskit.numerics.arrow import Arrow
from bayeskit.numerics.blocks import Pattern
from bayeskit.numerics.newton import Local

# A rule is stable when the one before it differs by no more than this, in all, over a share of the groups.
STABLE, ROUGHLY_STABLE = 1e-6, 2e-2
# About this many rows make a share, for one effect and for two.
SHARE = {1: 2000, 2: 400}
# The gains at which a mode counts as found, where the value depends on it and where it only places the nodes.
EXACT_MODE, ROUGH_MODE = 1e-20, 1e-3
# Under heavy tails, a group of more rows than this is taken to have one mode that matters.
MOST_ROWS_FOR_MANY_MODES = 200
# With this much information in each group, the scores' variance cancels too many digits of the mean information.
SHARP = 1e6


class Integral(Engine):
    """`nodes` is the user's choice, if any. The `units` are another engine's, or are read at a vector of the layout."""

    def __init__(
        self,
        structure: Structure,
        terms: list[Term],
        coordinates: Coordinates,
        nodes: int | None,
        units: Array | Engine,
    ) -> None:
        self._structure, self._coordinates = structure, coordinates
        _require_smooth(terms)
        used = [coordinates.bind(structure.fixed(part).take(slice(1))) for term in terms for part in term.predictors]
        self.columns = np.unique(np.concatenate([predictor.columns for predictor in used]))
        self.whitener = np.eye(structure.width)
        codes = [factor.groups.codes for factor in structure.factors]
        terms = [without_repeats(term, [own[term.rows] for own in codes]) for term in terms]
        pieces = [self._piece(term, slice(None)) for term in terms]
        self.constant = sum(float(np.sum(p.kernel.function(None)(*p.data)[0] * p.weights)) for p in pieces)
        start = np.zeros(coordinates.size) if isinstance(units, Engine) else coordinates.standard(units)
        gram, count = self._read_scales(terms, pieces, start[self.columns])
        self.whitener, self.resolution = (
            (units.whitener, units.resolution)
            if isinstance(units, Engine)
            else whitening(structure, gram / count, count)
        )
        self.is_exact = all(piece.kernel.is_quadratic_in(tuple(piece.designs)) for piece in pieces)
        self._is_concave = self.is_exact or all(_is_concave(structure, term) for term in terms)
        is_small = len(structure.factors) == 1 and structure.width in RUNGS
        if nodes not in (None, 1) and not (is_small or self.is_exact):
            raise NotApplicableError(
                f"quadrature={nodes} needs one grouping factor with one or two effects. Leave it out, for Laplace's."
            )
        self.nodes = nodes if is_small and not self.is_exact else 1
        self._terms, self._has_heavy_tails = terms, any(term.distribution.has_heavy_tails for term in terms)

    @cached_property
    def _shares(self) -> list[Rows]:
        return self._shared_out(self._terms) if len(self._structure.factors) == 1 else [self.rows_of(self._terms)]

    @cached_property
    def cost(self) -> int:  # type: ignore[override]
        return max(share.cost for share in self._shares)

    @property
    def is_costly(self) -> bool:
        return sum(share.cost for share in self._shares) > 20_000

    def _piece(self, term: Term, rows: Array | slice) -> Piece:
        structure, (kernel, predictors, data) = self._structure, kernel_of(term.log_density())
        bound = [self._coordinates.bind(structure.fixed(predictor)) for predictor in predictors]
        designs = {
            k: self.whitener.T @ structure.random(predictor, len(term.y))
            for k, predictor in enumerate(predictors)
            if structure.is_random(predictor)
        }
        fixed = [replace(predictor, columns=np.searchsorted(self.columns, predictor.columns)) for predictor in bound]
        return Piece(kernel, fixed, data, term.weights, designs, rows)

    def _read_scales(self, terms: list[Term], pieces: list[Piece], inputs: Array) -> tuple[Array, float]:
        """Set each input's scale. Returns the rows' information about the effects, and their number.

        Behind a link, one is taken as a row's noise.
        """
        gram, squares = np.zeros(self.whitener.shape), np.zeros(len(inputs))
        self._is_sharp, groups = False, len(self._structure.factors[0].groups.levels)
        for term, piece in zip(terms, pieces, strict=True):
            linked = [predictor for node in term.arguments.values() for predictor in linked_predictors(node)]
            jet = piece.jet([np.broadcast_to(part.at(inputs), len(term.y)) for part in piece.predictors], 2)
            for k, (written, predictor) in enumerate(
                zip(kernel_of(term.log_density())[1], piece.predictors, strict=True)
            ):
                bends = np.abs(jet[k, k])
                self._is_sharp |= k in piece.designs and written in linked and bends.sum() > SHARP * groups
                weights = term.weights if written in linked or not 0 < bends.sum() < np.inf else bends
                squares[predictor.columns] += (
                    weights @ np.broadcast_to(predictor.matrix, (len(weights), len(predictor.columns))) ** 2
                )
                gram += (piece.designs[k] * weights) @ piece.designs[k].T if k in piece.designs else 0.0
        count = sum(float(term.weights.sum()) for term in terms)
        self.scales = np.sqrt(count / np.where(squares > 0, squares, count))
        return gram, count

    def rows_of(self, terms: list[Term], rows: Array | None = None, counts: Array | None = None) -> Rows:
        """The terms on these rows of the data, or on all that they use. With `counts`, only the groups there count."""
        rows = np.unique(np.concatenate([term.rows for term in terms])) if rows is None else rows
        places = [np.searchsorted(rows, cast("Array", term.rows)) for term in terms]
        pieces = [
            self._piece(term, slice(None) if np.array_equal(own, np.arange(len(rows))) else own)
            for term, own in zip(terms, places, strict=True)
        ]
        if counts is None:
            return Rows(pieces, self._structure.pattern(rows), self._is_concave)
        groups, codes = np.unique(self._structure.factors[0].groups.codes[rows], return_inverse=True)
        return Rows(pieces, Pattern([codes], [len(groups)], self._structure.widths), self._is_concave, counts[groups])

    def _shared_out(self, terms: list[Term]) -> list[Rows]:
        """Equal groups merged, and the rest in shares that each stay in the cache and have their own nodes."""
        groups = self._structure.factors[0].groups
        owners = [groups.codes[term.rows] for term in terms]
        sizes, keys = np.zeros(len(groups.levels), dtype=int), np.zeros(len(groups.levels), dtype=np.uint64)
        for index, (term, own) in enumerate(zip(terms, owners, strict=True)):
            sizes += np.bincount(own, minlength=len(sizes))
            columns = [term.weights, *row_arrays([term.y, *term.arguments.values()]), np.full(len(own), index)]
            np.add.at(keys, own, pd.util.hash_array(fingerprint(columns) + fingerprint([term.y])))
        counts = np.zeros(len(sizes))
        _, first, repeats = np.unique(keys, return_index=True, return_counts=True)
        counts[first] = repeats
        sizes *= counts > 0
        length = (
            10 * WORTH_REDUCING if self.nodes == 1 else SHARE[self._structure.width] // (1 + 3 * self._has_heavy_tails)
        )
        share_of = np.where(sizes > 0, (np.cumsum(sizes) - sizes) // length, -1)
        by_share: dict[int, list[Term]] = {}
        for term, own in zip(terms, owners, strict=True):
            for share, rows in pd.Series(own).groupby(share_of[own]).indices.items():
                by_share.setdefault(share, []).append(term.take(rows))
        return [self.rows_of(own, counts=counts) for share, own in by_share.items() if share >= 0]

    def _new_ladders(self, tolerance: float) -> list[Ladder]:
        def has_many_modes(share: Rows) -> bool:
            sizes = share.pattern.levels[0](share.joined([piece.weights for piece in share.pieces]))
            return self._has_heavy_tails and bool(sizes.min() <= MOST_ROWS_FOR_MANY_MODES)

        return [Ladder(share, tolerance, has_many_modes(share)) for share in self._shares]

    @cached_property
    def _ladders(self) -> list[Ladder]:
        return self._new_ladders(STABLE)

    def rough(self) -> "Integral":
        if self.nodes is not None:
            return self
        engine = copy.copy(self)
        engine._ladders, engine._shares = self._new_ladders(ROUGHLY_STABLE), self._shares
        return engine

    def at(self, inputs: Array, factors: Array) -> Slopes:
        values, own, slopes = np.zeros(len(inputs)), np.zeros(inputs.shape), np.zeros(factors.shape)
        for index, share in enumerate(self._shares):
            count = self.nodes**share.width if self.nodes else self._ladders[index].nodes
            for batch in spans(len(inputs), 100_000 // (count * share.length)):
                logs, parts = self._of_share(index, inputs[batch], factors[..., batch])
                values[batch] += logs @ share.counts
                for first, second in parts:
                    own[batch] += first
                    slopes[..., batch] += second
        return values, own, slopes

    def _of_share(self, index: int, inputs: Array, factors: Array) -> tuple[Array, list[tuple[Array, Array]]]:
        share, nodes = self._shares[index], self.nodes
        mode = Mode(share, inputs, factors, EXACT_MODE if nodes or self._is_sharp else ROUGH_MODE)
        if nodes is None:
            settled = self._ladders[index].climb(mode, factors, 1)
            if not (self._is_sharp and settled.nodes <= MOST_AROUND_ONE_MODE and not self._has_heavy_tails):
                return settled.quadrature.values, [settled.quadrature.gradient()]
            nodes = settled.nodes
        if nodes > 1:
            counts = (nodes,) * share.width
            quadrature = Quadrature(mode, around_the_mode(mode, counts), 1)
            return quadrature.values, [quadrature.gradient(), quadrature.movement(hermite_nodes(counts)[0])]
        by_curvature = {pair: -block / 2 for pair, block in mode.factorisation.inverse().items()}
        return mode.values - mode.factorisation.logs / 2, [mode.movement(by_curvature, None, is_direct=True)]

    def local(self, inputs: Array, entries: Array, basis: Array) -> Local:
        size = len(inputs)
        if self.nodes is not None or self._is_sharp:
            return self.wholly_differenced(inputs, entries, basis, self.scales)
        flat = basis.reshape(len(basis), -1)
        axes = np.block([[np.eye(size), np.zeros((size, flat.shape[1]))], [np.zeros((len(flat), size)), flat]])
        local, factors = Local(0.0, np.zeros(len(axes)), Arrow.zeros(0, len(axes))), np.tensordot(entries, basis, 1)
        for share, ladder in zip(self._shares, self._ladders, strict=True):
            rule = ladder.climb(
                Mode(share, inputs[None], factors[..., None], ROUGH_MODE), factors[..., None], 2
            ).quadrature
            gradient = np.concatenate([part.ravel() for part in rule.gradient()])
            information = Arrow.of(axes @ rule.information(size) @ axes.T)
            local = local.plus(Local(float(rule.values[0] @ share.counts), axes @ gradient, information))
        return local

    def method(self, inputs: Array, factors: Array) -> str:
        if self.is_exact:
            return EXACT
        width, way = self._structure.width, "the likelihood with the random effects integrated out by"
        if len(self._structure.factors) > 1 or width not in RUNGS:
            return f"{way} Laplace's approximation, whose error was not estimated"
        rules, errors = dict[str, int](), np.zeros(len(inputs))
        for point in spans(len(inputs), 1):
            for share, ladder in zip(self._shares, self._new_ladders(STABLE), strict=True):
                mode = Mode(share, inputs[point], factors[..., point], EXACT_MODE)
                settled = ladder.climb(mode, factors[..., point], 0)
                used, nodes, changes = settled.quadrature, settled.nodes, settled.changes
                if self.nodes is not None:
                    used, nodes = Quadrature(mode, around_the_mode(mode, (self.nodes,) * width), 0), self.nodes
                    changes = (used.values - settled.quadrature.values) @ share.counts
                rules[used.rule.name] = max(rules.get(used.rule.name, 0), nodes)
                errors[point] += changes
        error = max(float(np.fmax.reduce(np.abs(errors), initial=0.0)), 1e-13)
        stated = f"(error in the log-likelihood up to {error:.2g} near the maximum)"
        if self.nodes == 1:
            return f"{way} Laplace's approximation {stated}"
        each = " on each axis" * (width > 1)
        ways = (f"{name} with {'up to ' * (not self.nodes)}{nodes} nodes{each}" for name, nodes in rules.items())
        return f"{way} {', or where that is unstable by '.join(ways)} {stated}"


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


def _is_concave(structure: Structure, term: Term) -> bool:
    random = [predictor for predictor in term.predictors if structure.is_random(predictor)]
    law, location = term.distribution, term.location
    return location is not None and random == [location[1]] and law.is_concave_in(str(law.location), location[0])
