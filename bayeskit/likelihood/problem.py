"""A declaration prepared for the likelihood path, with the likelihoods that have been built from it."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from bayeskit.declaration.distributions.categorical import Softmax
from bayeskit.declaration.evaluation import parameters_in
from bayeskit.declaration.expressions import Apply, Take, walk
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.targets import Target
from bayeskit.errors import DataError, NotApplicableError, NotEstimableError, listing
from bayeskit.likelihood import nodes
from bayeskit.likelihood.climbing import climb
from bayeskit.likelihood.given_totals import as_choices
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.lowering import Lowering, compact
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.objective import Objective, RowObjective
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import Quantity, quantity
from bayeskit.likelihood.sufficiency import without_repeats
from bayeskit.likelihood.terms import Term, lower_terms
from bayeskit.numerics.arrays import Array


class Problem:
    """`terms` hold the rows that carry information. `block` is where the parameter of many levels lies.

    `rowwise` are the terms before any rows were dropped or merged. `fixed` holds some parameters, and every integer.
    """

    # Whether bayeskit knows its observations, and not only their log-likelihood.
    is_declared = True

    def __init__(self, declaration: Declaration, fixed: Mapping[str, Any] | None = None) -> None:
        self.declaration, self.fixed = declaration, fixed or {}
        self.layout = Layout(p for p in declaration.parameters.values() if p.name not in self.fixed)
        self.integers = [] if fixed else declaration.integers
        _require_no_jumps(declaration)
        self.rowwise, self.block = self._lowered_terms()
        informative = [term for term in (term.informative() for term in self.rowwise) if len(term.y)]
        if not informative and not fixed and self.is_declared:
            raise DataError("The data have no rows with any trials, so they say nothing.")
        self.terms = informative if declaration.effects else [without_repeats(term) for term in informative]
        self._shared: dict[str, Any] = {}
        self._quantities: dict[Target, Quantity] = WeakKeyDictionary()  # type: ignore[assignment]

    def _lowered_terms(self) -> tuple[list[Term], range]:
        return lower_terms(self.declaration, self.layout, fixed=self.fixed)

    @property
    def is_by_laplace(self) -> bool:
        return False

    def require_declared(self, subject: str) -> None:
        if not self.is_declared:
            raise NotApplicableError(
                f"{subject} needs the form of the observations, and of a PyMC model only their density is known. "
                "Declare it with bk.Model or bk.formula."
            )

    def values(self, free: Array) -> dict[str, Array]:
        """Every parameter, the fixed ones too."""
        return self.layout.natural(free) | {name: np.atleast_1d(value) for name, value in self.fixed.items()}

    def about(self, *targets: Target) -> "Problem":
        """The same problem, in the coordinates that suit these targets."""
        return self

    @property
    def as_declared(self) -> "Problem":
        """The same problem, with every entry of the layout holding its own parameter."""
        return self

    @cached_property
    def count(self) -> float:
        """The rows that say anything, each counted as often as its weight says."""
        count = 0.0
        for name, observed in self.declaration.observed.items():
            counts = np.zeros(observed.rows, dtype=bool)
            for term in self.rowwise:
                if term.name == name and term.rows is not None:
                    counts[term.informative().rows] = True
            count += float(observed.frequencies @ counts)
        return count

    @cached_property
    def full(self) -> Likelihood:
        if self.declaration.is_cox:
            raise NotApplicableError(
                "A Cox model leaves its baseline hazard unstated, so it has only a partial likelihood."
            )
        if self.integers:
            raise NotApplicableError(
                f"It needs a likelihood that is smooth in {listing(p.name for p in self.integers)}, an integer."
            )
        with np.errstate(all="ignore"):
            objective: Objective = RowObjective(self.terms, self.layout, self.block)
            if len(self.terms) == 1 and issubclass(self.terms[0].distribution, Softmax) and objective.unimodal:
                summit = climb(objective, objective.starts()[0], steps=40)
                if not (
                    self.block
                    or (summit and summit.settled and np.abs(summit.frame.solver.root).max(initial=0.0) < 1e3)
                ):
                    objective = as_choices(self.terms[0], self.layout.size, objective.constant)
            return Likelihood(objective, "the full likelihood")

    def shared[T](self, key: str, build: Callable[[], T]) -> T:
        """Something that serves several targets, built once."""
        if key not in self._shared:
            with np.errstate(all="ignore"):
                self._shared[key] = build()
        return self._shared[key]

    def lowered(self, target: Target) -> nodes.Node:
        return compact([Lowering(self.layout, fixed=self.fixed)(target.expression)], self.block)[0]

    def quantity(self, target: Target) -> Quantity:
        if target not in self._quantities:
            self._quantities[target] = quantity(target.name, self.lowered(target), self.layout)
        return self._quantities[target]

    def element(self, position: int) -> Target:
        """An entry of the layout as a target."""
        parameter = self.layout.parameter_at(position)
        index = np.array(position - self.layout.positions[parameter.name].start)
        return Target(
            self.layout.name_at(position), Take(index, children=(parameter,)) if parameter.is_vector else parameter
        )

    def profile(self, likelihood: Likelihood, wanted: Quantity) -> Profile:
        if likelihood.keeps != []:
            self.require_estimable(wanted, likelihood.objective)
        return Profile(likelihood, wanted, self.separation_note)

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
        elif self.declaration.is_cox:
            cause = "it does not vary among those at risk at any event. Remove it from the formula"
        else:
            cause = f"no row depends on {listing(names) or 'it'}, as when a cell is empty. Remove it, or merge levels"
        raise NotEstimableError(f"{wanted.name!r} is not estimable: {cause}.")

    def separation_note(self, likelihood: Likelihood) -> str:
        """Names the parameters that separation sends to infinity or to an end of their range."""
        separation = likelihood.maximum.separation
        if separation is None:
            return ""
        rows = "1 row is" if separation.count == 1 else f"{separation.count:,.10g} rows are"
        if any(each.distribution.responses() or each.truncation for each in self.declaration.observed.values()):
            rows = "some outcomes are"
        if self.declaration.is_cox:
            rows = "the order of some events is"
        note = f"Separation: {rows} predicted with certainty"
        if likelihood.keeps == []:
            return f"{note}."
        names = self._names(likelihood.objective.determined() & ~separation.face.determined())
        return f"{note}, so the maximum in {listing(names)} is at infinity or at an end of the range."

    def _names(self, chosen: Array) -> list[str]:
        """The names of the marked entries of the layout. The parameter of many levels is named once."""
        names = [
            self.layout.name_at(j) for j in np.flatnonzero(chosen[: self.layout.size]).tolist() if j not in self.block
        ]
        if chosen[self.block.start : self.block.stop].any():
            names.append(self.layout.parameter_at(self.block.start).name)
        return names


def _require_no_jumps(declaration: Declaration) -> None:
    arguments = [part for each in declaration.observed.values() for part in each.distribution.arguments.values()]
    for part in walk(*arguments):
        if isinstance(part, Apply) and part.operation in ("less", "at_most", "where"):
            tested = parameters_in(part.children[0] if part.operation == "where" else part)
            for parameter in (parameter for parameter in tested if not parameter.range.whole):
                raise NotApplicableError(
                    f"The test {part} makes the likelihood jump as {parameter.name!r} moves. Declare it with "
                    "bk.integer or, for a broken line, write (x − knot + abs(x − knot)) / 2."
                )
