"""An exact posterior."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayeskit.bayes.conjugate import solve
from bayeskit.bayes.conjugate.base import Frozen, Update
from bayeskit.declaration.expressions import as_expression
from bayeskit.declaration.model import Declaration, own_frame
from bayeskit.declaration.observed import tie
from bayeskit.errors import ModelError, NotApplicableError, suggestion
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.terms import lower_terms
from bayeskit.tables import frames


class UnknownParameterError(ModelError, KeyError):
    """Also a KeyError, as a mapping must raise."""

    __str__ = Exception.__str__


class Conjugate(Mapping[str, Frozen]):
    """The posterior in closed form, from `model.conjugate()`.

    Indexing by a parameter's name, or an element's such as `"p[treated]"`, gives a frozen SciPy distribution.
    `log_evidence` is the log of the data's density averaged over the prior.
    """

    def __init__(self, declaration: Declaration) -> None:
        self._declaration, self._layout = declaration, Layout(declaration.parameters.values())
        self._updates, self.log_evidence = solve(declaration, self._layout)

    def _update_of(self, position: int) -> Update:
        return next(update for update in self._updates if position in update.positions)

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
        future = replace(declaration, observed={name: replace(new, y=np.zeros(new.rows))})
        (term, *_), _ = lower_terms(future, self._layout, natural=True)
        if not term.predictors:
            raise NotApplicableError(f"{name!r} holds no parameter, so its distribution is as declared.")
        first = term.predictors[0]
        return self._update_of(first.columns[0] if first.level is None else first.level[0]).predictive(term)

    def __repr__(self) -> str:
        forms = ", ".join(update.name for update in self._updates)
        lines = [f"Exact posterior ({forms}); log evidence {self.log_evidence:.6g}"]
        for name in [name for parameter in self._layout.parameters.values() for name in parameter.element_names][:30]:
            exact = self[name]
            lower, upper = exact.interval(0.95)
            lines.append(
                f"  {name}: {exact.dist.name}, mean {exact.mean():.4g}, SD {exact.std():.4g}, "
                f"95% ({lower:.4g}, {upper:.4g})"
            )
        return "\n".join(lines)
