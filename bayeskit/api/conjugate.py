"""An exact posterior."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.api.arguments import checked_count, generator
from bayeskit.api.beliefs import Belief, drawn_marginal
from bayeskit.bayes.batches import Values, count_of, draws_of, rows_in, thinned
from bayeskit.bayes.conjugate import require_a_family, solve
from bayeskit.bayes.conjugate.base import Frozen
from bayeskit.bayes.conjugate.targets import exact_marginal
from bayeskit.bayes.discrete import is_discrete, marginal
from bayeskit.bayes.marginals import Listed, Marginal
from bayeskit.declaration.carrying import require_same_meaning
from bayeskit.declaration.expressions import as_expression
from bayeskit.declaration.model import Declaration, own_frame
from bayeskit.declaration.observed import tie
from bayeskit.declaration.priors import prior_of, require_proper_priors
from bayeskit.declaration.targets import Target
from bayeskit.errors import ModelError, NotApplicableError, suggestion
from bayeskit.likelihood.terms import lower_terms
from bayeskit.tables import frames

if TYPE_CHECKING:
    import xarray

    from bayeskit.api.model import Model

# Targets with no closed form are summarised from this many draws, or from fewer if they would hold more values.
USUAL_DRAWS, MOST_DRAWN = 200_000, 5_000_000


class UnknownParameterError(ModelError, KeyError):
    """Also a KeyError, as a mapping must raise."""

    __str__ = Exception.__str__


class Conjugate(Belief, Mapping[str, Frozen]):
    """The posterior in closed form, from `model.conjugate()`. `model.with_priors(exact)` makes it the next prior.

    Indexing by a parameter's name, or an element's such as `"p[treated]"`, gives a frozen SciPy distribution.
    A target that is a monotone function of one element, or of one contrast of normal coefficients, is summarised
    exactly. Any other is summarised from independent draws.
    """

    _method, _usual_draws = "conjugate", 4000

    def __init__(self, model: "Model") -> None:
        require_a_family(model._declaration)
        super().__init__(model)
        self._solution = solve(self._declaration)
        self._layout, self._update_of = self._solution.layout, self._solution.update_of

    @property
    def log_evidence(self) -> float:
        """The log of the data's density averaged over the prior."""
        require_proper_priors(self._declaration.reported, "A model's evidence")
        return self._solution.log_evidence

    @cached_property
    def _values(self) -> Values:
        count = int(np.clip(MOST_DRAWN // self._layout.size, 1000, USUAL_DRAWS))
        return self._solution.draw(np.random.default_rng(0), (1, count))

    def _marginal(self, target: Target) -> Marginal:
        if is_discrete(self._declaration):
            return Listed(*marginal(self._model._problem, target))
        if exact := exact_marginal(self._solution, target.expression):
            return exact
        values = thinned(self._values, max(4000, 10 * MOST_DRAWN // rows_in(target.expression)))
        method = f"From {count_of(values):,} independent draws of the exact posterior."
        return drawn_marginal(target, draws_of(target.expression, values), method)

    def sample(
        self, draws: int = 1000, chains: int = 4, seed: Any = None, *, log_likelihood: bool | None = None
    ) -> "xarray.DataTree":
        """Independent draws from the exact posterior, in a tree like that of `model.sample()`."""
        from bayeskit.bayes.trees import independent_tree, require_room

        shape = checked_count(chains, "chains"), checked_count(draws, "draws")
        require_room(self._declaration, shape[0] * shape[1])
        return independent_tree(self._declaration, self._solution.draw(generator(seed), shape), log_likelihood)

    def _as_prior_of(self, declaration: Declaration) -> Declaration:
        require_same_meaning(self._declaration, declaration)
        priors = {name: prior for update in self._solution.updates for name, prior in update.priors().items()}
        return replace(declaration.with_priors(priors), earlier=replace(self._declaration, earlier=None))

    def __getitem__(self, name: str) -> Frozen:
        for parameter in self._layout.parameters.values():
            positions = np.array(self._layout.positions[parameter.name])
            if name == parameter.name and parameter.is_vector:
                return self._update_of(positions[0]).marginal(positions)
            if name in parameter.element_names:
                return self._update_of(positions[0]).marginal(positions[parameter.element_names.index(name)])
        raise UnknownParameterError(
            f"Only parameters have a closed form, and {name!r} is not one. {suggestion(name, self)}"
        )

    def __iter__(self) -> Iterator[str]:
        return iter(self._layout.parameters)

    def __len__(self) -> int:
        return len(self._layout.parameters)

    def predictive(self, observation: str | None = None, *, data: frames.Data = None, **known: Any) -> Any:
        """The distribution of a new outcome like those observed: for each row separately, if the rows differ.

        `data` gives new rows, and a keyword such as `n=50` replaces a known argument. A model with several
        observations gives a dict, unless one is named.
        """
        declaration = self._declaration
        if observation is None and len(declaration.observations) > 1:
            return {name: self.predictive(name, data=data, **known) for name in declaration.observations}
        name = declaration.only_observation(observation, "predict")
        written, replaceable = declaration.observations[name], declaration.observed[name].known
        for argument in known.keys() - replaceable.keys():
            raise ModelError(
                f"{name!r} has no known argument {argument!r} to replace. {suggestion(argument, replaceable)}"
            )
        distribution = written.distribution.mapped(lambda argument: argument)
        distribution.arguments |= {argument: as_expression(value) for argument, value in known.items()}
        new = tie(
            name,
            distribution.observe(),
            declaration.resolver(None if data is None else own_frame(data, list(distribution.arguments.values()))),
        )
        y = np.zeros((new.rows, distribution.width) if distribution.width else new.rows)
        if distribution.width:
            y[:, 0] = new.known.get("n", 0.0)  # A multinomial's n is read from its counts.
        future = replace(declaration, observed={name: replace(new, y=y)})
        terms = [term for term in lower_terms(future, self._layout, natural=True)[0] if term.rows is not None]
        if not terms[0].predictors:
            raise NotApplicableError(f"{name!r} holds no parameter, so its distribution is as declared.")
        first = terms[0].predictors[0]
        return self._update_of(first.columns[0] if first.level is None else first.level[0]).predictive(terms)

    def __repr__(self) -> str:
        forms = ", ".join(dict.fromkeys(update.name for update in self._solution.updates))
        is_proper = all(prior_of(parameter).is_proper for parameter in self._declaration.reported)
        evidence = f"; log evidence {self._solution.log_evidence:.6g}" * is_proper
        return "\n".join([f"Exact posterior ({forms}){evidence}", *self._summary()])
