"""A declaration prepared for the likelihood path, with the likelihoods that have been built from it."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from bayeskit.declaration.model import Declaration
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotEstimableError, listing
from bayeskit.likelihood import nodes
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.lowering import Lowering, compact
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.objective import Objective, RowObjective
from bayeskit.likelihood.quantities import Quantity, quantity
from bayeskit.likelihood.sufficiency import without_repeats
from bayeskit.likelihood.terms import lower_terms, require_smooth
from bayeskit.numerics.arrays import Array


class Problem:
    """`terms` hold the rows that carry information. `block` is where the parameter of many levels lies."""

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.layout = Layout(declaration.parameters.values())
        terms, self.block = lower_terms(declaration, self.layout)
        informative = (term.informative() for term in terms)
        self.terms = [without_repeats(term) for term in informative if len(term.y)]
        require_smooth(self.terms)
        self._shared: dict[str, Likelihood] = {}

    @cached_property
    def full(self) -> Likelihood:
        with np.errstate(all="ignore"):
            return Likelihood(RowObjective(self.terms, self.layout, self.block), "the full likelihood")

    def shared(self, key: str, build: Callable[[], Likelihood]) -> Likelihood:
        """A likelihood that serves several targets, built once."""
        if key not in self._shared:
            with np.errstate(all="ignore"):
                self._shared[key] = build()
        return self._shared[key]

    def lowered(self, target: Target) -> nodes.Node:
        return compact([Lowering(self.layout)(target.expression)], self.block)[0]

    def quantity(self, target: Target) -> Quantity:
        return quantity(target.name, self.lowered(target), self.layout)

    def require_estimable(self, wanted: Quantity, objective: Objective) -> None:
        if wanted.is_determined_by(objective):
            return
        coordinates, strata = objective.coordinates, self.declaration.strata
        drifts = np.any([coordinates.drift(part).any(axis=0) for part in nodes.predictors(wanted.height)], axis=0)
        names = [
            name
            for name in self._names(coordinates.null[:, drifts].any(axis=1))
            if strata is None or name != strata.name
        ]
        if len(names) > 1:
            cause = f"{listing(names)} are aliased, so only combinations of them enter the model. Remove one"
        elif strata is not None:
            cause = f"it does not vary within any informative stratum of {strata.name}. Remove it from the formula"
        else:
            cause = f"no row depends on {listing(names) or 'it'}, as when a cell is empty. Remove it, or merge levels"
        raise NotEstimableError(f"{wanted.name!r} is not estimable: {cause}.")

    def separation_note(self, likelihood: Likelihood) -> str:
        """Names the parameters that separation sends to infinity or to an end of their range."""
        separation = likelihood.maximum.separation
        if separation is None:
            return ""
        rows = "1 row is" if separation.count == 1 else f"{separation.count:,.10g} rows are"
        note = f"Separation: {rows} predicted with certainty"
        if likelihood.keeps == []:
            return f"{note}."
        names = self._names(likelihood.objective.determined() & ~separation.face.determined())
        return f"{note}, so the maximum in {listing(names)} is at infinity or at an end of the range."

    def _names(self, chosen: Array) -> list[str]:
        """The names of the marked entries of the layout. The parameter of many levels is named once."""
        names = [self.layout.name_at(j) for j in np.flatnonzero(chosen).tolist() if j not in self.block]
        if chosen[self.block.start : self.block.stop].any():
            names.append(self.layout.parameter_at(self.block.start).name)
        return names
