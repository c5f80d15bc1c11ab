"""What all of a mixed model's objectives share: its coordinates, its engine and its first guesses."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeskit.declaration.model import Declaration
from bayeskit.errors import BayeskitError, NotEstimableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.climbing import climb
from bayeskit.likelihood.coordinates import Coordinates, Weighted
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.mixed.charts import Spread
from bayeskit.likelihood.mixed.engines import Engine
from bayeskit.likelihood.mixed.integrals import Integral
from bayeskit.likelihood.mixed.linear import Linear, shared_sigma
from bayeskit.likelihood.mixed.structure import Structure, has_effects, typical
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.objective import RowObjective, escape_signs
from bayeskit.likelihood.spreads import are_normal
from bayeskit.likelihood.terms import Term, lower_terms
from bayeskit.numerics.arrays import Array

SAMPLED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class Setting:
    """`terms` are the rows that count. A setting on some of another's rows keeps the units of that `whole`."""

    declaration: Declaration
    structure: Structure
    spreads: list[Spread]
    terms: list[Term]
    whole: "Setting | None" = None

    @cached_property
    def typical_terms(self) -> list[Term]:
        return list(map(typical, self.terms))

    @cached_property
    def spread_predictors(self) -> list[Predictor]:
        """All that the effects' covariance depends on."""
        own = [Predictor.scalar(position) for spread in self.spreads for position in spread.positions]
        return own + nodes.predictors(
            *(tree for spread in self.spreads if not spread.positions for tree in spread.trees)
        )

    def coordinates_of(self, weighted: list[Weighted]) -> Coordinates:
        spreads = [(predictor, np.ones(1)) for predictor in self.spread_predictors]
        return Coordinates([*weighted, *spreads], self.structure.layout.size, range(0))

    @cached_property
    def coordinates(self) -> Coordinates:
        pairs = [(part, term.weights) for term in self.typical_terms for part in term.predictors]
        if len(self.terms) == 1 and len(self.terms[0].y) > 10 * SAMPLED_ROWS and are_normal(self.terms):
            # Normal rows need only roughly white coordinates, and what some of the rows determine, all of them do.
            some = np.random.default_rng(0).integers(len(self.terms[0].y), size=SAMPLED_ROWS)
            sampled = self.coordinates_of([(part.take(some), weights[some]) for part, weights in pairs])
            if sampled.size == self.structure.layout.size:
                return sampled
        return self.coordinates_of(pairs)

    @cached_property
    def typical(self) -> RowObjective:
        """The likelihood with every deviation at zero, in the same coordinates."""
        return RowObjective(self.typical_terms, self.structure.layout, range(0), self.coordinates)

    @cached_property
    def plain(self) -> RowObjective | None:
        """The terms that hold no effect."""
        terms = [term for term in self.terms if not has_effects(term)]
        return RowObjective(terms, self.structure.layout, range(0), self.coordinates) if terms else None

    @cached_property
    def engine(self) -> Engine:
        terms = [term for term in self.terms if has_effects(term)]
        if not terms:
            raise NotEstimableError("No row that counts depends on the random effects. Remove them.")
        if (normal := shared_sigma(self.structure, terms)) is not None:
            free = [spread.effect for spread in self.spreads if spread.positions]
            return Linear(self.structure, terms, self.coordinates, *normal, free)
        if self.whole is None:
            self._require_variety_within_groups()
        units = self.typical_fits[0] if self.whole is None else self.whole.engine
        return Integral(self.structure, terms, self.coordinates, self.declaration.quadrature, units)

    def _require_variety_within_groups(self) -> None:
        signs = np.concatenate(list(map(escape_signs, self.typical_terms)))
        if not signs.all() or np.ptp(signs) == 0 or len(self.terms) > 1:
            return
        (term,) = self.terms
        intercepts = {name for part in term.predictors for name, column in part.effects.items() if not np.ptp(column)}
        for effect in (spread.effect for spread in self.spreads if spread.positions):
            codes = effect.groups.codes[term.rows]
            if (
                intercepts.intersection(effect.names)
                and (np.abs(np.bincount(codes, signs)) == np.bincount(codes)).all()
            ):
                raise NotEstimableError(
                    f"Within each {effect.groups.name}, the outcomes of {term.name!r} are all alike, so nothing limits "
                    "the SD of its effect. Analyse one row for each group, with no random effect."
                )

    @cached_property
    def unscaled_terms(self) -> list[Term]:
        """The typical terms, without whatever only scales the deviations."""
        if not any(effect.is_scaled for effect in self.structure.effects):
            return self.typical_terms
        zeros = dict.fromkeys(self.structure.names, 0.0)
        return [
            term.informative()
            for term in lower_terms(self.declaration, self.structure.layout, fixed=zeros, block=range(0))[0]
        ]

    @cached_property
    def unscaled(self) -> RowObjective:
        return RowObjective(self.unscaled_terms, self.structure.layout, range(0))

    @cached_property
    def typical_fits(self) -> Array:
        """Rough fits with every deviation at zero, as vectors of the layout."""
        objective = self.unscaled
        if not objective.size:
            return np.zeros((1, self.structure.layout.size))
        points = objective.starts()[:1]
        if not objective.unimodal and not objective.dispersions:
            with suppress(BayeskitError):
                points = np.array([summit.anchor.point for summit in Likelihood(objective, "").summits[:3]])
        elif len(points) and (summit := climb(objective, points[0], steps=3)):
            points = summit.point[None]
        return objective.free(points if len(points) else np.zeros((1, objective.size)))
