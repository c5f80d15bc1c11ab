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
        coordinates = objective.coordinates
        drifts = [coordinates.drift(part).any(axis=0) for part in nodes.predictors(wanted.height)]
        involved = np.flatnonzero(coordinates.null[:, np.any(drifts, axis=0)].any(axis=1))
        names = list(dict.fromkeys(self._name(position) for position in involved))
        strata = self.declaration.strata
        if strata is not None and (strata.name in names or len(names) == 1):
            cause = f"it does not vary within the strata of {strata.name} that carry information. Remove it from the formula"
            if len(set(names) - {strata.name}) > 1:
                cause = f"within strata, {listing(name for name in names if name != strata.name)} are aliased. Remove one"
        elif len(names) > 1:
            cause = f"{listing(names)} are aliased, so only combinations of them enter the model. Remove one"
        else:
            cause = f"no row depends on {listing(names) or 'it'}, as when a cell is empty. Remove that term or merge levels"
        raise NotEstimableError(f"{wanted.name!r} is not estimable: {cause}.")

    def separation_note(self, likelihood: Likelihood) -> str | None:
        """Names the parameters that separation sends to infinity or to an end of their range."""
        separation = likelihood.maximum.separation
        if separation is None:
            return None
        names = []
        if (
            likelihood.objective.coordinates.total == self.layout.size
            and likelihood.objective.terms[0].name in self.declaration.observed
        ):
            running = np.flatnonzero(likelihood.objective.determined() & ~separation.face.determined())
            names = list(dict.fromkeys(self._name(position) for position in running))
        count = f"{separation.count:,.10g} row{'s are' if separation.count != 1 else ' is'}"
        return f"Separation: {count} predicted with certainty" + (
            f", so the maximum in {listing(names)} is at an end of the range." if names else "."
        )

    def _name(self, position: int) -> str:
        parameter = self.layout.parameter_at(position)
        return parameter.name if position in self.block else self.layout.name_at(position)
