"""Terms of a log-likelihood: one for each piece of an observation, and one for each constraint."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayeskit.declaration.components import own
from bayeskit.declaration.distributions.law import Constraint, Law
from bayeskit.declaration.evaluation import parameters_in
from bayeskit.declaration.expressions import Expression, Take
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.parameters import MOST_COLUMNS
from bayeskit.declaration.ranges import NONNEGATIVE, Range
from bayeskit.likelihood import lowering, nodes
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.nodes import Call, Node, Predictor, call, summed
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.numerics.arrays import Array

# From this length, a vector parameter is cheaper as a diagonal block than as dense columns.
MANY_LEVELS = 30


@dataclass(frozen=True, eq=False)
class Term:
    """Outcomes `y` with frequencies `weights`, under a law with these arguments.

    `rows` are their positions in the observation, several of whose terms may share a row. If censoring has
    split a continuous sample, `peers` are the outcomes of all of it.
    """

    name: str
    distribution: type[Law]
    y: Array
    arguments: dict[str, Node]
    weights: Array
    rows: Array | None = None
    peers: Array | None = None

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

    def guess(self) -> dict[str, Array]:
        law = self.distribution
        if self.peers is None:
            return law.guess(self.y, self.known)
        # A few rows, or rows that were all censored at one time, say nothing of the spread.
        shared = law.guess(self.peers, {name: values[:1] for name, values in self.known.items()})
        return law.guess(self.y, self.known) | {name: rough for name, rough in shared.items() if len(rough) == 1}

    def log_density(self) -> Call:
        return Call(self.distribution, (self.y, *self.arguments.values()))

    def slacks(self) -> list[Node]:
        """The room to each end of a domain, an argument's or a function's, that the parameters could pass."""
        slacks = []
        for name, argument in self.arguments.items():
            for node, domain in [(argument, self.distribution.domains[name]), *_confined(argument)]:
                if not isinstance(node, np.ndarray):
                    reach = nodes.bounds(node)
                    slacks += [call("subtract", node, domain.lower)] * (reach.lower < domain.lower)
                    slacks += [call("subtract", domain.upper, node)] * (reach.upper > domain.upper)
        return slacks

    def walls(self) -> Node | None:
        """A log barrier for the slacks."""
        # The tiny shift keeps finite a row that always lies on the wall, such as a rate times no exposure.
        barriers = [call("log", call("add", 1e-100, slack)) for slack in self.slacks()]
        return summed(barriers) if barriers else None

    def walled_density(self) -> Node:
        """The log density, and NaN beyond a wall."""
        walls = self.walls()
        return self.log_density() if walls is None else call("add", self.log_density(), call("multiply", 0.0, walls))

    def rounded(self, width: float) -> "Term":
        """With any kink smoothed over this width."""
        law = self.distribution.rounded
        return replace(self, distribution=law, arguments=self.arguments | {"width": np.array([width])}) if law else self

    def mapped(self, function: Callable[[Node], Node]) -> "Term":
        return replace(self, arguments={name: function(node) for name, node in self.arguments.items()})

    def with_predictors(self, change: Callable[[Predictor], Node]) -> "Term":
        return self.mapped(nodes.predictor_mapper(change))

    def take(self, rows: Array) -> "Term":
        positions = None if self.rows is None else self.rows[rows]
        return replace(self.mapped(nodes.take_rows(rows)), y=self.y[rows], weights=self.weights[rows], rows=positions)

    def informative(self) -> "Term":
        """Without the rows that have no weight, or whose outcome is certain whatever the parameters."""
        is_vacuous = self.distribution.is_vacuous(self.known)
        return (
            self
            if self.weights.min(initial=1) > 0 and not is_vacuous.any()
            else self.take((self.weights > 0) & ~is_vacuous)
        )


def _confined(node: Node) -> list[tuple[Node, Range]]:
    """The first argument of each function in a tree, with the domain that it must stay in."""
    if not isinstance(node, Call):
        return []
    domain, exponent = OPERATIONS[node.function].domain, node.arguments[-1]
    if node.function == "power" and not (isinstance(exponent, np.ndarray) and (exponent % 1 == 0).all()):
        domain = NONNEGATIVE
    inner = [pair for argument in node.arguments for pair in _confined(argument)]
    return inner if domain.is_real else [(node.arguments[0], domain), *inner]


def lower_terms(
    declaration: Declaration,
    layout: Layout,
    natural: bool = False,
    fixed: Mapping[str, Node] | None = None,
    block: range | None = None,
) -> tuple[list[Term], range]:
    """The model's terms, row for row, and the positions of its parameter of many levels."""
    lower = lowering.Lowering(layout, natural, fixed)
    terms = [term for observed in declaration.observed.values() for term in _pieces(observed, lower)]
    terms += _structures(declaration, lower)
    levels = _many_levels(layout, terms) if block is None else block
    if layout.size - len(levels) > MOST_COLUMNS:
        raise lowering.too_many_parameters(layout.size - len(levels))
    compacted = [lowering.compact(list(term.arguments.values()), levels) for term in terms]
    return [
        replace(term, arguments=dict(zip(term.arguments, arguments, strict=True)))
        for term, arguments in zip(terms, compacted, strict=True)
    ], levels


def row_densities(terms: list[Term], rows: int, points: Array) -> Array:
    """For one observation's terms, the whole log density of each row, at one point or at each of several."""
    densities = np.zeros((*points.shape[:-1], rows))
    for term in terms:
        densities[..., term.rows] += RowSum(term.log_density(), term.weights).per_row(points)
    return densities


def _pieces(observed: Observed, lower: lowering.Lowering) -> Iterator[Term]:
    for piece in observed.pieces():
        arguments = {
            key: part if isinstance(part, np.ndarray) else lower(part) for key, part in piece.arguments.items()
        }
        term = Term(observed.name, piece.law, piece.y, arguments, observed.frequencies, np.arange(observed.rows))
        if observed.censoring is not None and not piece.law.support.whole:
            term = replace(term, peers=piece.y)
        if piece.rows is None or piece.rows.all():
            yield term
        elif piece.rows.any():
            yield term.take(np.flatnonzero(piece.rows))


def _structures(declaration: Declaration, lower: lowering.Lowering) -> Iterator[Term]:
    """The constraints on each simplex and ordered vector. Cutpoints are kept in order by their own observation."""
    cuts = [part for each in declaration.observed.values() for part in own("cutpoints", each.distribution.arguments)]
    for parameter in declaration.parameters.values():
        slack: Expression = parameter
        if parameter.structure == "ordered" and parameter.name not in {each.name for each in parameters_in(*cuts)}:
            steps = np.arange(parameter.length - 1)
            slack = Take(steps + 1, children=(parameter,)) - Take(steps, children=(parameter,))
        elif parameter.structure != "simplex":
            continue
        count = parameter.length - (parameter.structure == "ordered")
        if count:
            yield Term(parameter.name, Constraint, np.zeros(count), {"slack": lower(slack)}, np.ones(count))


def _many_levels(layout: Layout, terms: list[Term]) -> range:
    candidates = [
        p for p in layout.parameters.values() if p.eliminated or (p.length >= MANY_LEVELS and not p.structure)
    ]
    for parameter in sorted(candidates, key=lambda candidate: -candidate.length):
        positions = layout.positions[parameter.name]
        if all(lowering.suits_levels(list(term.arguments.values()), positions) for term in terms):
            return positions
    return range(0)
