"""A mixed model's terms, and how its effects are grouped."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from bayeskit.declaration.effects import Effect, Groups
from bayeskit.declaration.model import Declaration
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.terms import Term, lower_terms
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.blocks import Pattern


@dataclass(frozen=True, eq=False)
class Factor:
    """All the effects that share these groups."""

    groups: Groups
    effects: list[Effect]

    @property
    def width(self) -> int:
        return sum(len(effect.names) for effect in self.effects)


class Structure:
    """A predictor in the `terms` holds one column for each of its effects, never one for each group."""

    def __init__(self, declaration: Declaration, layout: Layout) -> None:
        self.layout, self._deviations = layout, declaration.deviations
        groups = dict.fromkeys(effect.groups for effect in declaration.effects)
        factors = [Factor(own, [effect for effect in declaration.effects if effect.groups is own]) for own in groups]
        self.factors = sorted(factors, key=lambda factor: -factor.width * len(factor.groups.levels))
        self.effects = [effect for factor in self.factors for effect in factor.effects]
        self.names = [name for effect in self.effects for name in effect.names]
        self.width = len(self.names)
        self.terms = lower_terms(declaration, layout, block=range(0))[0]

    def columns(self, effect: Effect) -> slice:
        start = self.names.index(effect.names[0])
        return slice(start, start + len(effect.names))

    def random(self, predictor: Predictor, rows: int) -> Array:
        """The effects' design, with a row for each."""
        design = [np.broadcast_to(predictor.effects.get(name, 0.0), rows) for name in self.names]
        return design[0][None] if len(design) == 1 else np.array(design)

    def conditional_terms(self) -> list[Term]:
        """The terms given the effects, in a layout that goes on with all of the declaration's deviations."""
        lengths = [deviation.length for deviation in self._deviations]
        starts = dict(zip((each.name for each in self._deviations), np.cumsum([0, *lengths]), strict=False))
        places = np.array([starts[name] + effect.groups.codes for effect in self.effects for name in effect.names])

        def conditional(term: Term, predictor: Predictor) -> Predictor:
            if not predictor.effects:
                return predictor
            rows = len(term.y)
            entries = (
                self.random(predictor, rows).ravel(),
                (np.tile(np.arange(rows), self.width), places[:, term.rows].ravel()),
            )
            dense = sparse.csr_array(np.broadcast_to(predictor.matrix, (rows, len(predictor.columns))))
            matrix = sparse.hstack([dense, sparse.csr_array(entries, (rows, sum(lengths)))], format="csr")
            return Predictor(
                predictor.offset, np.append(predictor.columns, self.layout.size + np.arange(sum(lengths))), matrix
            )

        return [term.with_predictors(partial(conditional, term)) for term in self.terms]

    def pattern(self, rows: Array | slice) -> Pattern:
        codes = [factor.groups.codes[rows] for factor in self.factors]
        return Pattern(codes, [len(factor.groups.levels) for factor in self.factors], self.widths)

    @cached_property
    def widths(self) -> list[int]:
        return [factor.width for factor in self.factors]


def has_effects(term: Term) -> bool:
    return any(predictor.effects for predictor in term.predictors)


def typical(term: Term) -> Term:
    """The term with every deviation at zero."""
    return term.with_predictors(lambda predictor: replace(predictor, effects={}))
