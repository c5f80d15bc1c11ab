"""A mixed model's terms, with each predictor split into its fixed part and its random effects' design."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from bayeskit.declaration.effects import Effect, Groups
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.parameters import Parameter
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
    """The `terms` read a deviation as one more entry past the layout's end, which stands for each row's own group.

    A predictor's columns there are the effects' design, so that no matrix has a column for each group.
    """

    def __init__(self, declaration: Declaration, layout: Layout) -> None:
        self.layout, self._deviations = layout, declaration.deviations
        groups = dict.fromkeys(effect.groups for effect in declaration.effects)
        factors = [Factor(own, [effect for effect in declaration.effects if effect.groups is own]) for own in groups]
        self.factors = sorted(factors, key=lambda factor: -factor.width * len(factor.groups.levels))
        self.effects = [effect for factor in self.factors for effect in factor.effects]
        self.names = [name for effect in self.effects for name in effect.names]
        self.width = len(self.names)
        extended = Layout([*layout.parameters.values(), *map(Parameter, self.names)])
        self.terms = lower_terms(declaration, extended, block=range(0))[0]

    def columns(self, effect: Effect) -> slice:
        start = self.names.index(effect.names[0])
        return slice(start, start + len(effect.names))

    def has_effects(self, term: Term) -> bool:
        return any(self.is_random(predictor) for predictor in term.predictors)

    def is_random(self, predictor: Predictor) -> bool:
        return bool(predictor.columns.max(initial=-1) >= self.layout.size)

    def fixed(self, predictor: Predictor) -> Predictor:
        if not self.is_random(predictor):
            return predictor
        # The columns are in order, so this copies nothing.
        count = int(np.sum(predictor.columns < self.layout.size))
        return replace(predictor, columns=predictor.columns[:count], matrix=predictor.matrix[:, :count])

    def random(self, predictor: Predictor, rows: int) -> Array:
        """A row for each effect."""
        count = len(self.fixed(predictor).columns)
        design = np.broadcast_to(predictor.matrix.T[count:], (len(predictor.columns) - count, rows))
        if len(design) == self.width:
            return design
        padded = np.zeros((self.width, rows))
        padded[predictor.columns[count:] - self.layout.size] = design
        return padded

    def typical(self, term: Term) -> Term:
        """The term with every deviation at zero."""
        return term.with_predictors(self.fixed)

    def conditional_terms(self) -> list[Term]:
        """The terms given the effects, in a layout that goes on with all of the declaration's deviations."""
        lengths = [deviation.length for deviation in self._deviations]
        starts = dict(zip((each.name for each in self._deviations), np.cumsum([0, *lengths]), strict=False))
        places = np.array([starts[name] + effect.groups.codes for effect in self.effects for name in effect.names])

        def conditional(term: Term, predictor: Predictor) -> Predictor:
            if not self.is_random(predictor):
                return predictor
            fixed, rows = self.fixed(predictor), len(term.y)
            entries = (
                self.random(predictor, rows).ravel(),
                (np.tile(np.arange(rows), self.width), places[:, term.rows].ravel()),
            )
            dense = sparse.csr_array(np.broadcast_to(fixed.matrix, (rows, len(fixed.columns))))
            matrix = sparse.hstack([dense, sparse.csr_array(entries, (rows, sum(lengths)))], format="csr")
            return Predictor(fixed.offset, np.append(fixed.columns, self.layout.size + np.arange(sum(lengths))), matrix)

        return [term.with_predictors(partial(conditional, term)) for term in self.terms]

    def pattern(self, rows: Array | slice) -> Pattern:
        codes = [factor.groups.codes[rows] for factor in self.factors]
        return Pattern(codes, [len(factor.groups.levels) for factor in self.factors], self.widths)

    @cached_property
    def widths(self) -> list[int]:
        return [factor.width for factor in self.factors]
