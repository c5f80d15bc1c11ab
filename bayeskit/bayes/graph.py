"""The PyMC graph of a declaration."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeskit.bayes.strata_graph import observe_given_totals
from bayeskit.bayes.variables import Variable, plain_labels, require_priors, safe, variables
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.evaluation import parameters_in, reduction_weights
from bayeskit.declaration.expressions import Apply, Constant, Dot, Expression, Fold, Reduce, Stack, Take
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.strata import stratified

type Tensor = Any


def to_pymc(declaration: Declaration, derived: bool = True) -> pm.Model:
    require_priors(declaration)
    with pm.Model() as model:
        graph = _Graph(declaration, model)
        # The default prior of an intercept reads the other coefficients, so those come first.
        for variable in sorted(variables(declaration), key=_has_dependent_prior):
            graph.add_prior(variable)
        if declaration.strata is None:
            for observed in declaration.observed.values():
                graph.add_observation(observed)
        else:
            observe_given_totals(model, stratified(declaration), declaration.strata, graph.tensor)
        for name, expression in declaration.derived.items() if derived else ():
            graph.add_derived(name, expression)
    return model


def _prior(parameter: Parameter) -> Distribution:
    assert parameter.prior is not None
    return parameter.prior


def _has_dependent_prior(variable: Variable) -> bool:
    return bool(parameters_in(*_prior(variable.members[0]).arguments.values()))


class _Graph:
    def __init__(self, declaration: Declaration, model: pm.Model) -> None:
        self.model, self.resolver = model, declaration.resolver()
        self.parameters: dict[str, Tensor] = {}
        self.tensor = Fold(self._visit)

    def _visit(self, current: Expression, arguments: list[Tensor]) -> Tensor:
        match current:
            case Constant():
                return pt.as_tensor(current.value, dtype="float64")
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

    def _arguments(self, distribution: Distribution) -> dict[str, Tensor]:
        tensors = {name: self.tensor(part) for name, part in distribution.arguments.items()}
        whole = {name: tensors[name].astype("int64") for name, domain in distribution.domains.items() if domain.whole}
        return distribution.pymc_arguments(tensors | whole)

    def add_prior(self, variable: Variable) -> None:
        dims = None if variable.labels is None else self._dimension(variable.dimension, variable.labels)
        priors = [_prior(member) for member in variable.members]
        arguments = [self._arguments(prior) for prior in priors]
        if len(priors) == 1:
            tensor = getattr(pm, priors[0].title())(variable.name, **arguments[0], dims=dims)
        elif len({type(prior) for prior in priors}) == 1:
            stacked = {name: np.array([each[name].data for each in arguments]) for name in arguments[0]}
            tensor = getattr(pm, priors[0].title())(variable.name, **stacked, dims=dims)
        else:
            parts = zip(variable.members, priors, arguments, strict=True)
            scalars = [getattr(pm, prior.title())(safe(member.name), **each) for member, prior, each in parts]
            tensor = pm.Deterministic(variable.name, pt.stack(scalars), dims=dims)
        is_term = variable.labels is not None and not variable.members[0].is_vector
        self.parameters |= {member.name: tensor[i] if is_term else tensor for i, member in enumerate(variable.members)}

    def add_observation(self, observed: Observed) -> None:
        name, distribution = safe(observed.name), observed.distribution
        family, arguments = getattr(pm, distribution.title()), self._arguments(distribution)
        if (logit := self._stable_logit(distribution)) is not None:
            arguments = {key: value for key, value in arguments.items() if key != "p"} | {"logit_p": logit}
        y = observed.outcomes.astype(np.int64) if distribution.support.whole else observed.outcomes
        dims = None if observed.is_scalar else self._dimension(f"{name}_row", np.arange(observed.rows))
        y, weights = (y[0] if observed.is_scalar else y), observed.weights
        if weights is None:
            family(name, **arguments, observed=y, dims=dims)
            return

        def unweighted(*values_then_size: Tensor) -> Tensor:
            *values, size = values_then_size
            return family.dist(**dict(zip(arguments, values, strict=True)), size=size)

        def logp(outcomes: Tensor, *values: Tensor) -> Tensor:
            weighted = weights * pm.logp(unweighted(*values, None), outcomes)
            return pt.switch(weights > 0, weighted, 0.0).reshape(outcomes.shape)

        pm.CustomDist(name, *arguments.values(), dist=unweighted, logp=logp, observed=y, dims=dims)

    def _stable_logit(self, distribution: Distribution) -> Tensor | None:
        """The log odds under a link whose probability rounds to one well within the data's range."""
        p = distribution.arguments.get("p")
        if not isinstance(p, Apply) or p.operation not in ("expit", "invprobit", "invcloglog"):
            return None
        predictor = self.tensor(p.children[0])
        if p.operation == "invprobit":
            return pm.logcdf(pm.Normal.dist(), predictor) - pm.logcdf(pm.Normal.dist(), -predictor)
        return predictor if p.operation == "expit" else pt.log1mexp(-pt.exp(predictor)) + pt.exp(predictor)

    def add_derived(self, name: str, expression: Expression) -> None:
        resolved, dims = self.resolver(expression, rows=False), None
        if self.resolver.shape(resolved):
            dims = self._dimension(f"{safe(name)}_dim", plain_labels(self.resolver.labels(resolved)))
        pm.Deterministic(safe(name), self.tensor(resolved), dims=dims)
