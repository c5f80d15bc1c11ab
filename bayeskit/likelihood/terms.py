"""Terms of a log-likelihood: one for each observation."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.parameters import MOST_COLUMNS
from bayeskit.declaration.ranges import NONNEGATIVE, Range
from bayeskit.errors import DataError, NotApplicableError
from bayeskit.likelihood import lowering, nodes
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import Call, Node, Predictor, call
from bayeskit.numerics.arrays import Array

# From this length, a vector parameter is cheaper as a diagonal block than as dense columns.
MANY_LEVELS = 30


@dataclass(frozen=True, eq=False)
class Term:
    """Outcomes `y` with frequencies `weights`, from a distribution with these arguments."""

    name: str
    distribution: type[Distribution]
    y: Array
    arguments: dict[str, Node]
    weights: Array

    @property
    def known(self) -> dict[str, Array]:
        return {name: node for name, node in self.arguments.items() if isinstance(node, np.ndarray)}

    @property
    def predictors(self) -> list[Predictor]:
        return nodes.predictors(*self.arguments.values())

    @property
    def location(self) -> tuple[str, Predictor] | None:
        """The inverse link and linear predictor, if the term is a generalised linear model."""
        name = self.distribution.location
        return None if name is None else nodes.linear_form(self.arguments[name])

    def log_density(self) -> Call:
        return Call(self.distribution, (self.y, *self.arguments.values()))

    def walls(self) -> Node | None:
        """A log barrier for each end of a domain, an argument's or a function's, that the parameters could pass."""
        slacks = []
        for name, argument in self.arguments.items():
            for node, domain in [(argument, self.distribution.domains[name]), *_confined(argument)]:
                if not isinstance(node, np.ndarray):
                    reach = nodes.bounds(node)
                    slacks += [call("subtract", node, domain.lower)] * (reach.lower < domain.lower)
                    slacks += [call("subtract", domain.upper, node)] * (reach.upper > domain.upper)
        # The tiny shift keeps finite a row that always lies on the wall, such as a rate times no exposure.
        barriers = [call("log", call("add", 1e-100, slack)) for slack in slacks]
        return reduce(lambda left, right: call("add", left, right), barriers) if barriers else None

    def mapped(self, function: Callable[[Node], Node]) -> "Term":
        return replace(self, arguments={name: function(node) for name, node in self.arguments.items()})

    def with_predictors(self, change: Callable[[Predictor], Node]) -> "Term":
        return self.mapped(nodes.leaf_mapper(lambda leaf: change(leaf) if isinstance(leaf, Predictor) else leaf))

    def take(self, rows: Array) -> "Term":
        return replace(self.mapped(nodes.take_rows(rows)), y=self.y[rows], weights=self.weights[rows])

    def informative(self) -> "Term":
        """Without the rows that have no weight, or whose outcome is certain whatever the parameters."""
        keep = (self.weights > 0) & ~self.distribution.is_vacuous(self.known)
        return self if keep.all() else self.take(keep)


def _confined(node: Node) -> list[tuple[Node, Range]]:
    """The first argument of each function in a tree, with the domain that it must stay in."""
    if not isinstance(node, Call):
        return []
    domain, exponent = OPERATIONS[node.function].domain, node.arguments[-1]
    if node.function == "power" and not (isinstance(exponent, np.ndarray) and (exponent % 1 == 0).all()):
        domain = NONNEGATIVE
    inner = [pair for argument in node.arguments for pair in _confined(argument)]
    return inner if domain.is_real else [(node.arguments[0], domain), *inner]


def lower_terms(declaration: Declaration, layout: Layout, natural: bool = False) -> tuple[list[Term], range]:
    """The model's terms, row for row, and the positions of its parameter of many levels."""
    lower = lowering.Lowering(layout, natural)
    terms = []
    for name, observed in declaration.observed.items():
        distribution = observed.distribution
        arguments = {key: observed.known.get(key) for key in distribution.arguments}
        arguments |= {key: lower(part) for key, part in distribution.arguments.items() if key not in observed.known}
        terms.append(Term(name, type(distribution), observed.outcomes, arguments, observed.frequencies))
    levels = _many_levels(layout, terms)
    if layout.size - len(levels) > MOST_COLUMNS:
        raise lowering.too_many_parameters(layout.size - len(levels))
    compacted = [lowering.compact(list(term.arguments.values()), levels) for term in terms]
    return [
        replace(term, arguments=dict(zip(term.arguments, arguments, strict=True)))
        for term, arguments in zip(terms, compacted, strict=True)
    ], levels


def require_smooth(terms: list[Term]) -> None:
    for term in terms:
        if not term.distribution.is_smooth:
            raise NotApplicableError(
                f"The {term.distribution.title()} density of {term.name!r} has a kink or an edge, and likelihood "
                "curves need a smooth one. The model can still be sampled."
            )
    if not terms:
        raise DataError("The data have no rows with any trials, so they say nothing.")


def _many_levels(layout: Layout, terms: list[Term]) -> range:
    candidates = [p for p in layout.parameters.values() if p.eliminated or p.length >= MANY_LEVELS]
    for parameter in sorted(candidates, key=lambda candidate: -candidate.length):
        positions = layout.positions[parameter.name]
        if all(lowering.suits_levels(list(term.arguments.values()), positions) for term in terms):
            return positions
    return range(0)
