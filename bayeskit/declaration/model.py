"""A whole declaration: observations, derived quantities, parameters and data, checked once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.cox import Cox
from bayeskit.declaration.distributions.mean_zero import EQUATIONS, MeanZero
from bayeskit.declaration.distributions.multivariate_normal import LKJCorr
from bayeskit.declaration.distributions.priors import Jeffreys
from bayeskit.declaration.effects import Effect, checked_quadrature
from bayeskit.declaration.evaluation import evaluate, parameters_in
from bayeskit.declaration.expressions import Column, Constant, Expression, Fold, Pick, Reduce, Take, with_children
from bayeskit.declaration.grouping import tie_effects
from bayeskit.declaration.observation import Observation
from bayeskit.declaration.observed import Observed, tie
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.priors import in_order, prior_of, read_by_prior
from bayeskit.declaration.resolution import Resolver, columns_in, has_arrays, labelled
from bayeskit.errors import ModelError, NotApplicableError, suggestion
from bayeskit.numerics.arrays import Array
from bayeskit.tables import frames


@dataclass(frozen=True)
class Origin:
    """What a formula adds to a declaration, and how to repeat it on new data.

    `notes` are printed with the model. `cautions`, such as rows that were dropped, go with its results too.
    `slopes` has each coefficient for which zero is no effect, with the ratio that it is the logarithm of, if any.
    `labels` say in words what a factor's coefficients compare.
    """

    heading: str
    cautions: tuple[str, ...]
    notes: tuple[str, ...]
    redeclare: Callable[[frames.Data], "Declaration"]
    slopes: Mapping[str, str] = field(default_factory=dict)
    labels: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Declaration:
    """`observations` and `derived` are as written; `observed` and `effects` are tied to the data.

    `quadrature` is the number of nodes on each axis by which to integrate the effects out, if the user has fixed it.
    `earlier` is the model whose exact posterior gave this one its priors, if one did.
    `home` holds the rows that were fitted, if `data` are others that are to be predicted.
    """

    data: pd.DataFrame | None
    observations: Mapping[str, Observation]
    parameters: Mapping[str, Parameter]
    observed: Mapping[str, Observed]
    derived: Mapping[str, Expression] = field(default_factory=dict)
    origin: Origin | None = None
    effects: tuple[Effect, ...] = ()
    quadrature: int | None = None
    earlier: "Declaration | None" = None
    home: pd.DataFrame | None = None

    def resolver(self, data: pd.DataFrame | None = None, groups: bool = True) -> Resolver:
        data, home = self.data if data is None else data, self.data if self.home is None else self.home
        return Resolver(data, self.parameters, self.observations, self.effects, groups, home)

    def is_tied_to_arrays(self, expressions: list[Expression]) -> bool:
        """Whether any of these differs by row through an array, and so says nothing of other rows."""
        # On one row, columns have one value, so anything longer comes from an array.
        resolver = self.resolver(None if self.data is None else self.data.iloc[:1], groups=False)
        return any(
            resolver.shape(resolver(each, rows=True)) > ((1,) if columns_in(each, groups=False) else ())
            for each in filter(has_arrays, expressions)
        )

    @property
    def deviations(self) -> list[Parameter]:
        return [deviation for effect in self.effects for deviation in effect.deviations]

    @property
    def group_counts(self) -> dict[str, int]:
        return {effect.groups.name: len(effect.groups.levels) for effect in self.effects}

    def by_level(self, effect: Effect, written: Expression) -> Expression:
        """Something that is constant within an effect's groups, resolved with a value for each of them."""
        first, rows = effect.groups.first_rows, (len(effect.groups.codes),)

        def visit(current: Expression, children: list[Expression]) -> Expression:
            if isinstance(current, Constant) and current.value.shape[:1] == rows:
                return Constant(current.value[first])
            if isinstance(current, Take) and current.positions.shape == rows:
                return replace(current, positions=current.positions[first])
            return current if isinstance(current, Reduce) else with_children(current, children)

        return Fold(visit)(self.resolver()(written, rows=True))

    @cached_property
    def unscaled(self) -> "Declaration":
        """The same observations with every deviation at its own size. An SD may then have a value for each group."""
        if not any(effect.is_scaled for effect in self.effects):
            return self
        variant = replace(self, effects=(), derived={})
        for effect in self.effects:
            if effect.is_scaled:
                sds = tuple(variant.by_level(effect, component.sd) for component in effect.components)
                effect = replace(effect, sds=sds, is_scaled=False)
            variant = replace(variant, effects=(*variant.effects, effect))
        resolver = variant.resolver()
        return replace(variant, observed={name: tie(name, each, resolver) for name, each in self.observations.items()})

    def unscaled_values(self, values: dict[str, Array]) -> dict[str, Array]:
        """The values with the deviations of `unscaled`."""
        scaled = ((effect, each) for effect in self.effects if effect.is_scaled for each in effect.components)
        return values | {
            each.name: values[each.name] * evaluate(self.by_level(effect, each.sd), values) for effect, each in scaled
        }

    def with_quadrature(self, nodes: Any) -> "Declaration":
        if nodes is not None and not self.effects:
            raise ModelError("quadrature= is for a model with random effects, such as (1 | group). This one has none.")
        return replace(self, quadrature=checked_quadrature(nodes))

    @property
    def strata(self) -> Parameter | None:
        return next((parameter for parameter in self.parameters.values() if parameter.eliminated), None)

    @property
    def is_cox(self) -> bool:
        return any(isinstance(each.distribution, Cox) for each in self.observations.values())

    @property
    def is_by_stratum(self) -> bool:
        """Whether the likelihood is a product over strata rather than over rows."""
        return self.strata is not None or self.is_cox

    @property
    def has_clusters(self) -> bool:
        return any(each.clusters is not None for each in self.observed.values())

    @property
    def correlation(self) -> str | None:
        """The working correlation, if GEE was asked for."""
        return next((each.correlation for each in self.observations.values() if each.correlation), None)

    @property
    def is_equations(self) -> bool:
        return any(isinstance(each.distribution, MeanZero) for each in self.observations.values())

    @property
    def has_distribution(self) -> bool:
        return not any(each.distribution.states_only_moments for each in self.observations.values())

    def require_distribution(self, subject: str) -> None:
        if not self.has_distribution:
            stated = "estimating equations state" if self.is_equations else "a quasi family states"
            remedy = "bk.Model" if self.is_equations else "a family such as 'negative_binomial' or 'beta'"
            raise NotApplicableError(f"{subject} needs a distribution, and {stated} only moments. Use {remedy}.")

    @property
    def reported_count(self) -> int:
        return sum(each.length for each in self.reported)

    @property
    def integers(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters.values() if parameter.range.whole]

    @property
    def cautions(self) -> tuple[str, ...]:
        return self.origin.cautions if self.origin else ()

    @property
    def reported(self) -> list[Parameter]:
        return [parameter for parameter in self.parameters.values() if not parameter.eliminated]

    @cached_property
    def derived_elements(self) -> dict[str, Expression]:
        """Each scalar derived quantity, and each element of the others, by name."""
        elements: dict[str, Expression] = {}
        resolver = self.resolver()
        for name, expression in self.derived.items():
            resolved = resolver(expression, rows=False)
            if resolver.shape(resolved):
                elements |= {f"{name}[{label}]": expression[label] for label in resolver.labels(resolved)}
            else:
                elements[name] = expression
        return elements

    def only_observation(self, name: str | None, action: str) -> str:
        if name is None and len(self.observations) == 1:
            return next(iter(self.observations))
        if name not in self.observations:
            raise ModelError(
                f"Say which observation to {action}, with observation=. {suggestion(name or '', self.observations)}"
            )
        return str(name)

    def refuse_strata(self, action: str) -> None:
        if self.strata is not None:
            raise NotApplicableError(
                f"A model with {self.strata.name} eliminates each stratum's baseline, so it cannot {action}. "
                "Use a factor in its place to estimate the baselines."
            )

    def derive(self, named: Mapping[str, Expression]) -> "Declaration":
        resolver = self.resolver()
        for name, expression in named.items():
            if name in (*self.parameters, *self.observations, *(each.name for each in self.deviations)):
                raise ModelError(f"The name {name!r} is taken. Give the derived quantity another.")
            if not parameters_in(resolver(expression, rows=False)):
                raise ModelError(f"The derived quantity {name!r} holds no parameter. Put data in the model's frame.")
            if _varies_by_row(expression):
                raise ModelError(
                    f"The derived quantity {name!r} has a value for each row. Reduce it with bk.mean or "
                    "bk.sum, or use fit.predict."
                )
        return replace(self, derived={**self.derived, **named})

    def with_priors(self, priors: Mapping[str, Any] | str) -> "Declaration":
        """A name is a parameter's, or a formula term's for all of its coefficients. A word is for every parameter."""
        if isinstance(priors, str):
            priors = dict.fromkeys((parameter.name for parameter in self.reported), priors)
        if not isinstance(priors, Mapping):
            raise ModelError(
                f"Priors must be 'flat', 'jeffreys' or a dict such as {{'age': bk.Normal(0, 1)}}, not {priors!r}."
            )
        parameters, reported = dict(self.parameters), self.reported
        # Terms go first, so that a coefficient's own prior overrides its term's.
        for name, prior in sorted(priors.items(), key=lambda item: item[0] in parameters):
            chosen = [parameter for parameter in reported if name in (parameter.name, parameter.term)]
            if not chosen:
                known = [parameter.name for parameter in reported]
                raise ModelError(f"There is no parameter {name!r} to give a prior. {suggestion(name, known)}")
            tied = [parameter for parameter in reported if parameter.matrix and parameter.matrix == chosen[0].matrix]
            if len(tied) > 1 and not isinstance(prior, str | Jeffreys | LKJCorr):
                raise ModelError(
                    f"{name!r} is tied to the other correlations of its term, so its prior is a bk.LKJCorr."
                )
            for parameter in tied or chosen:
                parameters[parameter.name] = labelled(parameter.with_prior(prior), self.data)
        return replace(self, parameters=_with_resolved_priors(parameters))

    def with_data(self, data: frames.Data) -> "Declaration":
        if self.origin is None:
            if not columns_in(*_expressions(self.observations)):
                raise ModelError("This model uses no column, so new data would change nothing. Use bk.col(name).")
            frame = own_frame(data, [*_expressions(self.observations), *self.derived.values()])
            return self.retied(frame, self.observations)
        fresh = self.origin.redeclare(data).with_quadrature(self.quadrature)
        stated = {p.name: p.prior for p in self.reported if p.prior and not p.prior_is_default}
        return fresh.with_priors({n: p for n, p in stated.items() if n in fresh.parameters}).derive(self.derived)

    def retied(self, data: pd.DataFrame | None, observations: Mapping[str, Observation]) -> "Declaration":
        """The same parameters and priors with other data."""
        fresh = declare(data, observations, self.parameters)
        return replace(fresh, origin=self.origin, quadrature=self.quadrature).derive(self.derived)


def declare(
    data: pd.DataFrame | None,
    observations: Mapping[str, Observation],
    parameters: Mapping[str, Parameter] | None = None,
) -> Declaration:
    """Tie observations to a frame that the declaration will own."""
    found = _distinct_parameters(observations) if parameters is None else parameters
    if parameters is None and not found:
        raise ModelError("The model has no parameter. Declare one with bk.real, bk.positive or bk.probability.")
    for name in found.keys() & observations.keys():
        raise ModelError(f"{name!r} names both an observation and a parameter. Rename one.")
    parameters = _with_resolved_priors({name: labelled(parameter, data) for name, parameter in found.items()})
    resolver = Resolver(data, parameters, observations)
    effects = tie_effects(observations, resolver)
    observed = {name: tie(name, observation, resolver) for name, observation in observations.items()}
    declaration = Declaration(data, dict(observations), parameters, observed, effects=effects)
    if effects and any(each.clusters is not None for each in observed.values()):
        raise ModelError("cluster= and random effects are two ways to allow for groups. Keep one of them.")
    if effects:
        declaration.require_distribution("A random effect")
    if effects and declaration.is_by_stratum:
        raise NotApplicableError(
            "Random effects need a likelihood that is a product over rows, which Cox's and that of strata() are not. "
            + (
                "Use family='weibull', or cluster= with kind='robust'."
                if declaration.is_cox
                else "Keep one of the two."
            )
        )
    if declaration.is_cox and len(observations) > 1:
        raise ModelError("A Cox observation must be the model's only one. To pool studies, use bk.combine or strata().")
    return declaration


def declare_named(data: frames.Data, named: Mapping[str, Any]) -> Declaration:
    """A declaration from `bk.Model`'s arguments."""
    for name, value in named.items():
        if isinstance(value, Distribution):
            raise ModelError(f"{name!r} is a distribution with no outcomes. Add .observe(values).")
        if not isinstance(value, Observation | Expression):
            hint = " Pass the data first, without a keyword." if name == "data" else ""
            raise ModelError(f"{name!r} must be an observation or an expression, not {type(value).__name__}.{hint}")
    observations = {name: value for name, value in named.items() if isinstance(value, Observation)}
    derived = {name: value for name, value in named.items() if isinstance(value, Expression)}
    if not observations:
        raise ModelError("A model needs an observation, such as y=bk.Normal(mu, sigma).observe(values).")
    frame = None if data is None else own_frame(data, [*_expressions(observations), *derived.values()])
    return declare(frame, observations).derive(derived)


def declare_equations(
    data: frames.Data, named: Mapping[str, Any], instruments: Any, weights: Any, cluster: Any
) -> Declaration:
    """A declaration from `bk.equations`'s arguments."""
    observations = {EQUATIONS: MeanZero(named, instruments).observe(weights=weights, cluster=cluster)}
    return declare(None if data is None else own_frame(data, _expressions(observations)), observations)


def _with_resolved_priors(parameters: dict[str, Parameter]) -> dict[str, Parameter]:
    """A stated prior may read other parameters, such as a mean's prior that is scaled by the SD."""
    dependent = [each for each in parameters.values() if not each.prior_is_default and read_by_prior(each)]
    if not dependent:
        return parameters
    resolver, resolved = Resolver(None, parameters, {}), dict(parameters)
    for parameter in dependent:
        for name in set(read_by_prior(parameter)).difference(parameters):
            raise ModelError(
                f"The prior of {parameter.name!r} reads {name!r}, which no observation holds. If the values are "
                "drawn from a population, declare them with bk.latent; otherwise give the prior plain numbers."
            )
        prior = prior_of(parameter).mapped(lambda argument: resolver(argument, rows=False))
        if any(
            resolver.shape(argument) not in ((), (1,), (parameter.length,)) for argument in prior.arguments.values()
        ):
            raise ModelError(f"Each argument in the prior of {parameter.name!r} needs 1 or {parameter.length} values.")
        resolved[parameter.name] = replace(parameter, prior=prior)
    in_order(resolved.values())
    return resolved


def own_frame(data: frames.Data, expressions: list[Expression]) -> pd.DataFrame:
    return frames.match_case(frames.as_frame(data), columns_in(*expressions)).copy()


def _expressions(observations: Mapping[str, Observation]) -> list[Expression]:
    return [part for observation in observations.values() for part in observation.expressions()]


def _distinct_parameters(observations: Mapping[str, Observation]) -> dict[str, Parameter]:
    found: dict[str, Parameter] = {}
    for parameter in parameters_in(*_expressions(observations)):
        first = found.setdefault(parameter.name, parameter)
        if first is not parameter and _signature(first) != _signature(parameter):
            raise ModelError(f"Two different parameters are named {parameter.name!r}. Declare it once and reuse it.")
    return found


def _signature(parameter: Parameter) -> tuple[Any, ...]:
    return (
        parameter.range,
        parameter.by,
        parameter.size,
        parameter.structure,
        repr(parameter.prior),
        np.array_str(np.asarray(parameter.start)),
    )


def _varies_by_row(expression: Expression) -> bool:
    if isinstance(expression, Reduce | Pick):
        return False
    return isinstance(expression, Column) or any(map(_varies_by_row, expression.children))
