"""The PyMC graph of a declaration."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeskit.bayes import jeffreys_graph
from bayeskit.bayes.arrangement import centred_effects
from bayeskit.bayes.correlations import correlations
from bayeskit.bayes.effects_graph import add_effect
from bayeskit.bayes.inputs import Tensor
from bayeskit.bayes.observations import add_observation, density, own_draws, pymc_arguments
from bayeskit.bayes.strata_graph import observe_by_stratum
from bayeskit.bayes.variables import Variable, plain_labels, safe, variables
from bayeskit.declaration.distributions.priors import Jeffreys
from bayeskit.declaration.distributions.uniform import Uniform
from bayeskit.declaration.evaluation import reduction_weights
from bayeskit.declaration.expressions import Apply, Constant, Dot, Expression, Fold, Reduce, Stack, Take
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.priors import in_order, integer_chances, prior_of, read_by_prior
from bayeskit.declaration.ranges import Range
from bayeskit.declaration.strata import stratified
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array


def to_pymc(declaration: Declaration) -> pm.Model:
    centred = centred_effects(declaration)
    with pm.Model() as model:
        graph = Graph(declaration, model)
        graph.add_effects(centred)
        graph.add_observations()
        for name, expression in declaration.derived.items():
            graph.add_derived(name, expression)
    return model


def _is_one_variable(variable: Variable) -> bool:
    priors = [prior_of(member) for member in variable.members]
    return len(priors) == 1 or (
        len({(type(prior), prior.support) for prior in priors}) == 1
        and (not any(priors[0].edges) or isinstance(priors[0], Uniform))
        and not any(read_by_prior(member) and not member.prior_is_default for member in variable.members)
    )


def reach_of(declaration: Declaration, parameter: Parameter) -> Range:
    """The prior's range, less what the outcomes rule out if the parameter is an edge of their own range.

    With this as its transform's range, a sampler never meets the edge.
    """
    ends = prior_of(parameter).prior_range()
    for observed in declaration.observed.values() if not parameter.is_vector else ():
        seen = observed.outcomes[(observed.events * observed.frequencies) > 0]
        edges = [observed.distribution.arguments.get(str(edge)) for edge in observed.distribution.edges]
        window = [None, None] if observed.truncation is None else [observed.truncation.after, observed.truncation.until]
        for below, above in (edges, window) if len(seen) else ():
            if isinstance(below, Parameter) and below.name == parameter.name:
                ends = replace(ends, upper=min(ends.upper, float(seen.min())))
            if isinstance(above, Parameter) and above.name == parameter.name:
                ends = replace(ends, lower=max(ends.lower, float(seen.max())))
    if not ends.lower < ends.upper:
        raise ModelError(f"The prior of {parameter.name!r} rules out every value that the data allow. Widen it.")
    return ends


def _transformed(name: str, parameter: Parameter, tensors: list[Tensor], reach: Range, dims: str | None) -> Tensor:
    """A prior that needs a transform of ours, and so a starting point to suit: `initval=` would bar `pm.do`."""
    prior, is_ordered = prior_of(parameter), parameter.structure == "ordered"
    ends = (end if np.isfinite(end) else None for end in (reach.lower, reach.upper))
    transform = (
        pm.distributions.transforms.ordered
        if is_ordered
        else None
        if reach.is_real
        else pm.distributions.transforms.Interval(*ends)
    )
    start = reach.constrain(np.linspace(-1, 1, parameter.length) if is_ordered else np.zeros(()))

    def random(*values: Array, rng: np.random.Generator, size: Any) -> Array:
        draws = own_draws(prior)(*values, rng=rng, size=size)
        return np.sort(draws) if is_ordered else draws

    return pm.CustomDist(
        name,
        *tensors,
        logp=partial(density, prior),
        random=random,
        support_point=lambda variable, *_: pt.zeros_like(variable) + start,
        default_transform=transform,
        dims=dims,
    )


class Graph:
    """It begins with the priors. `variables` are the free ones that it has added for them."""

    def __init__(self, declaration: Declaration, model: pm.Model) -> None:
        self.declaration, self.model, self.resolver = declaration.unscaled, model, declaration.resolver()
        self.parameters: dict[str, Tensor] = {}
        self.variables: list[Variable] = []
        self.tensor = Fold(self._visit)
        self.add_priors()
        if any(isinstance(parameter.prior, Jeffreys) for parameter in declaration.reported):
            pm.Potential("Jeffreys's prior", jeffreys_graph.log_density(declaration, self.parameters, self.constant))

    def constant(self, values: Array) -> Tensor:
        return pt.as_tensor(values, dtype="float64")

    def add_priors(self) -> None:
        self.add_variables(variables(self.declaration, joint=True))

    def add_variables(self, wanted: list[Variable]) -> None:
        """A term whose priors cannot be one variable is a deterministic stack of one for each coefficient."""
        split = [variable for variable in wanted if not _is_one_variable(variable)]
        free = [variable for variable in wanted if variable not in split]
        free += [Variable(safe(member.name), [member], None) for variable in split for member in variable.members]
        # The default prior of an intercept reads the other coefficients, so those come first.
        places = {parameter.name: place for place, parameter in enumerate(in_order(self.declaration.reported))}
        for variable in sorted(free, key=lambda each: max(places[member.name] for member in each.members)):
            self._add_prior(variable)
        for variable in split:
            parts = [self.parameters[member.name] for member in variable.members]
            pm.Deterministic(variable.name, pt.stack(parts), dims=self._dimension(variable.dimension, variable.labels))

    def add_effects(self, centred: frozenset[str]) -> None:
        for effect in self.declaration.effects:
            self.parameters |= add_effect(self.model, self.declaration, effect, effect.names[0] in centred, self.tensor)

    def add_observations(self) -> None:
        if self.declaration.is_by_stratum:
            observe_by_stratum(self.model, stratified(self.declaration), self.tensor)
        else:
            for observed in self.declaration.observed.values():
                add_observation(self.model, observed, self.tensor)

    def _visit(self, current: Expression, arguments: list[Tensor]) -> Tensor:
        match current:
            case Constant():
                return self.constant(current.value)
            case Parameter():
                return self.parameters[current.name]
            case Apply():
                return OPERATIONS[current.operation].tensor(pt, *arguments)
            case Take():
                return arguments[0][current.positions]
            case Stack():
                return pt.stack(arguments)
            case Dot():
                return pt.dot(*arguments)
            case Reduce():
                shape = self.resolver.shape(current.children[0])
                return pt.sum(arguments[0] * reduction_weights(current, shape[0] if shape else 1))
        raise TypeError(f"{type(current).__name__} has not been resolved")

    def _dimension(self, name: str, labels: Any) -> str:
        self.model.add_coord(name, labels)
        return name

    def _add_prior(self, variable: Variable) -> None:
        dims = None if variable.labels is None else self._dimension(variable.dimension, variable.labels)
        first, priors = variable.members[0], [prior_of(member) for member in variable.members]
        arguments = [[self.tensor(part) for part in prior.arguments.values()] for prior in priors]
        if first.structure == "correlation":
            tensor = correlations(variable.name, first.length, arguments[0][0], dims)
        elif first.matrix and len(priors) > 1:
            tensor = correlations(variable.name, len(priors), arguments[0][0], dims)
            for index, member in enumerate(variable.members):
                pm.Deterministic(safe(member.name), tensor[index])
        elif len(priors) == 1:
            tensor = self._random(variable.name, first, arguments[0], dims)
        else:
            columns = zip(*arguments, strict=True)
            if any(map(read_by_prior, variable.members)):
                stacked = [pt.stack(column) for column in columns]
            else:
                stacked = [pt.as_tensor(np.array([part.data for part in column])) for column in columns]
            tensor = self._random(variable.name, first, stacked, dims)
        self.variables.append(variable)
        is_term = variable.labels is not None and not first.is_vector
        self.parameters |= {member.name: tensor[i] if is_term else tensor for i, member in enumerate(variable.members)}

    def _random(self, name: str, parameter: Parameter, tensors: list[Tensor], dims: str | None) -> Tensor:
        prior, within, reach = prior_of(parameter), parameter.range, reach_of(self.declaration, parameter)
        arguments = pymc_arguments(prior, tensors)
        if parameter.structure == "simplex":
            return pm.Dirichlet(name, (tensors or [1.0])[0] * np.ones(parameter.length), dims=dims)
        if within.whole and (arguments is None or not within.covers(prior.prior_range())):
            chances = integer_chances(parameter)[1]
            return pm.CustomDist(
                name, dist=lambda size: pm.Categorical.dist(chances, size=size) + int(within.lower), dtype="int64"
            )
        if arguments is not None and parameter.structure is None and (within.whole or reach == prior.prior_range()):
            return getattr(pm, prior.title())(name, **arguments, dims=dims)
        return _transformed(name, parameter, tensors, reach, dims)

    def add_derived(self, name: str, expression: Expression) -> None:
        resolved, dims = self.resolver(expression, rows=False), None
        if self.resolver.shape(resolved):
            dims = self._dimension(f"{safe(name)}_dim", plain_labels(self.resolver.labels(resolved)))
        pm.Deterministic(safe(name), self.tensor(resolved), dims=dims)
