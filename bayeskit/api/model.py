"""The model, which every question is put to."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NoReturn, overload

import pandas as pd

from bayeskit.api.arguments import as_list, checked_k, checked_level, generator
from bayeskit.api.comparison import Comparison
from bayeskit.api.curve import Curve
from bayeskit.api.findings import add_posteriors, curve_of, find_all, record_of
from bayeskit.api.fit import Fit
from bayeskit.api.surface import Surface
from bayeskit.declaration import simulation, targets
from bayeskit.declaration.description import describe
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.model import Declaration, declare_named
from bayeskit.errors import (
    ConvergenceError,
    ModelError,
    NotApplicableError,
    NotEstimableError,
    UnboundedLikelihoodError,
)
from bayeskit.likelihood import kinds
from bayeskit.likelihood.mixed.problem import problem_of
from bayeskit.likelihood.problem import Problem
from bayeskit.results.kinds import Kinds, Verdict
from bayeskit.results.sufficient import Sufficient
from bayeskit.tables.frames import Data

if TYPE_CHECKING:
    import pymc
    import xarray

    from bayeskit.api.conjugate import Conjugate

MOST_TARGETS = 1000


class Model:
    """A statistical model with its data. It is immutable and picklable, and owns a copy of the data.

    Each keyword is an observation, such as `y=bk.Normal(mu, sigma).observe(values)`, or a derived quantity.
    `data` is a pandas or polars frame, a dict of arrays or the path of a CSV file.

    A *target* is a parameter's or derived quantity's name, an expression, or text such as `"exp(smoke)"`.
    """

    _declaration: Declaration

    def __init__(self, data: Data = None, /, **named: Any) -> None:
        self.__dict__["_declaration"] = declare_named(data, named)

    @classmethod
    def _of(cls, declaration: Declaration) -> "Model":
        model = object.__new__(cls)
        model.__dict__["_declaration"] = declaration
        return model

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("A model is immutable. Make another with derive(), with_priors() or with_data().")

    def __getstate__(self) -> dict[str, Declaration]:
        return {"_declaration": self._declaration}

    def __repr__(self) -> str:
        return describe(self._declaration)

    def __getitem__(self, target: str) -> Expression:
        """A parameter or derived quantity, as an expression to build targets from."""
        return targets.as_written(self._declaration, target)

    def __contains__(self, name: str) -> bool:
        return name in self._declaration.parameters or name in targets.all_names(self._declaration)

    __iter__ = None

    @cached_property
    def _problem(self) -> Problem:
        return problem_of(self._declaration)

    @cached_property
    def _bayesian(self) -> Declaration:
        """The declaration with Jeffreys's prior in closed form if it has one, and its posterior not known improper."""
        from bayeskit.bayes.jeffreys import in_closed_form
        from bayeskit.bayes.propriety import require_proper_posterior
        from bayeskit.bayes.variables import require_priors

        require_priors(self._declaration)
        declaration = in_closed_form(self._declaration)
        require_proper_posterior(declaration)
        return declaration

    @property
    def data(self) -> pd.DataFrame | None:
        """A copy of the rows and columns that the model holds."""
        data = self._declaration.data
        return None if data is None else data.copy()

    @property
    def outcomes(self) -> dict[str, Any]:
        """A copy of each observation's values, as numbers."""
        observed = self._declaration.observed.values()
        return {each.name: each.outcomes[0] if each.is_scalar else each.outcomes.copy() for each in observed}

    def average(
        self, settings: Mapping[str, Any] | None = None, /, *, observation: str | None = None, **columns: Any
    ) -> Expression:
        """The mean response over the rows with some columns set, as an expression: `model.average(smoke=1)`.

        It is a probability for `binomial`. Offsets stay as they are, and weights count. For an outcome with
        categories, `category=` says whose probability.
        """
        has_categories = any(each.responses() for each in self._declaration.observations.values())
        category = columns.pop("category", None) if has_categories else None
        return targets.average(self._declaration, {**(settings or {}), **columns}, observation, category)

    def derive(self, **named: Any) -> "Model":
        """The model with more derived quantities, each an expression or a target's text."""
        declaration = self._declaration
        for name, target in named.items():
            declaration = declaration.derive({name: targets.as_written(declaration, target)})
        return self._of(declaration)

    def with_priors(self, priors: Mapping[str, Distribution]) -> "Model":
        """The model with other priors, by the name of a parameter or of a formula's term."""
        return self._of(self._declaration.with_priors(priors))

    def with_data(self, data: Data) -> "Model":
        """The model on other data. Stated priors stay, and default ones are scaled anew."""
        return self._of(self._declaration.with_data(data))

    def with_quadrature(self, nodes: int | None) -> "Model":
        """The model with its random effects integrated out on a fixed number of nodes: 1 is Laplace's approximation.

        With None, the default, the nodes are raised until the result is stable.
        """
        return self._of(self._declaration.with_quadrature(nodes))

    def simulate(
        self,
        values: Mapping[str, Any] | pd.Series,
        seed: Any = None,
        *,
        censoring: Any = None,
        baseline: Distribution | None = None,
    ) -> "Model":
        """The model holding outcomes drawn at these parameter values. With `strata()`, each total is kept.

        A censored model needs `censoring`, the end of each row's follow-up: a time, a column or a distribution.
        A Cox model also needs `baseline`, the distribution of a time whose hazard ratio is one.
        """
        return self._of(simulation.simulate(self._declaration, values, generator(seed), censoring, baseline))

    def fit(self, kind: str | None = None) -> Fit:
        """Maximise the likelihood of the default kind, or of `kind`."""
        return Fit(self._problem, kind)

    @overload
    def likelihood(self, target: str | Expression, kind: str | None = None) -> Curve: ...

    @overload
    def likelihood(self, target: tuple[Any, Any] | list[Any], kind: str | None = None) -> Surface: ...

    def likelihood(self, target: Any, kind: str | None = None) -> Curve | Surface:
        """The likelihood of a target, or the surface of a pair, with the rest eliminated as `kind` says."""
        if not isinstance(target, tuple | list):
            return curve_of(self._problem, targets.target(self._declaration, target), kind)
        if len(target) != 2:
            raise ModelError(
                f"A likelihood is of one target or of a pair, not of {len(target)}. For many, use compare()."
            )
        chosen, pair = (
            kinds.choose(kind, self._problem, None),
            [targets.target(self._declaration, each) for each in target],
        )
        try:
            return Surface(self._problem, chosen, pair)
        except NotApplicableError as reason:
            raise NotApplicableError(f"There is no {chosen.name} surface here. {reason}") from None

    def sufficient(self) -> Sufficient:
        """The statistics that hold all that the outcomes say about the parameters."""
        from bayeskit.likelihood.statistics import sufficient

        return sufficient(self._problem)

    def kinds(self, target: Any = None) -> Kinds:
        """Which kinds of likelihood apply to a target (or, without one, to `fit`), and why the others do not."""
        problem = self._problem
        wanted = None if target is None else targets.target(self._declaration, target)
        verdicts = Kinds()
        default = kinds.choose(None, problem, wanted)
        for kind in ({default.name: default} | kinds.available(problem)).values():
            try:
                kind.joint(problem) if wanted is None else kind.eliminate(problem, wanted)
                verdicts[kind.name] = Verdict(True, kind.summary)
            except (NotApplicableError, NotEstimableError, ConvergenceError, UnboundedLikelihoodError) as reason:
                verdicts[kind.name] = Verdict(False, str(reason))
        return verdicts

    def to_pymc(self) -> "pymc.Model":
        """An ordinary PyMC model, with a variable for each term or parameter."""
        from bayeskit.bayes.graph import to_pymc

        return to_pymc(self._bayesian)

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        seed: Any = None,
        *,
        tune: int = 500,
        target_accept: float | None = None,
        log_likelihood: bool | None = None,
        sampler: str = "nutpie",
        progress: bool | None = None,
    ) -> "xarray.DataTree":
        """Draw from the posterior by NUTS. A run that fails its diagnostics gives a `SamplingWarning`.

        Unless `target_accept` is given, it is 0.85, and a run with a few divergences is repeated once at 0.98.
        The pointwise log-likelihood, which LOO needs, is stored unless it would exceed 200 MB;
        `log_likelihood=` decides it either way.
        """
        declaration = self._bayesian
        from bayeskit.bayes.nuts import Settings
        from bayeskit.bayes.sampling import sample

        settings = Settings(draws, chains, tune, target_accept, progress)
        return sample(declaration, settings, sampler, generator(seed), log_likelihood)

    def conjugate(self) -> "Conjugate":
        """The posterior in closed form, where the priors are conjugate or every parameter is an integer."""
        from bayeskit.api.conjugate import Conjugate

        return Conjugate(self._declaration)

    def compare(
        self,
        target: Any = None,
        k: float = 8,
        level: float = 0.95,
        seed: Any = None,
        *,
        posterior: bool = True,
        kinds: Any = None,
        **sampling: Any,
    ) -> Comparison:
        """Likelihood, posterior and Wald intervals for a target, a list of them, or by default all.

        `kinds` chooses the likelihoods, `posterior=False` skips sampling, and other keywords go to `sample`.
        """
        k, level, declaration = checked_k(k), checked_level(level), self._declaration
        for name in sampling.keys() - {"draws", "chains", "tune", "target_accept", "log_likelihood"}:
            raise ModelError(f"compare() has no option {name!r}.")
        wanted = [*(p.name for p in declaration.reported), *declaration.derived] if target is None else as_list(target)
        count = sum(parameter.length for parameter in declaration.reported) if target is None else len(wanted)
        if not 1 <= count <= MOST_TARGETS:
            raise ModelError(
                f"compare() takes 1 to {MOST_TARGETS:,} targets, not {count:,}. Name the ones that you need."
            )
        chosen = {each.name: each for item in wanted for each in targets.targets(declaration, item)}
        names = None if kinds is None else as_list(kinds)
        findings = find_all(self._problem, list(chosen.values()), names, k, level, strict=target is not None)
        tree = self.sample(seed=seed, **sampling) if posterior else None
        if tree is not None:
            add_posteriors(findings, self._problem, tree, level)
        rows = [row for each in findings for row in each.rows]
        return Comparison(partial(record_of, declaration, findings, tree, seed), rows, declaration.cautions, tree)


def formula(
    text: str,
    data: Data,
    family: str | type[Distribution] = "normal",
    *,
    link: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
    weights: str | None = None,
    event: str | None = None,
    entry: str | None = None,
    cluster: str | None = None,
    priors: Mapping[str, Distribution] | None = None,
    missing: str = "raise",
    quadrature: int | None = None,
    **others: str | float,
) -> Model:
    """A regression model from a formula such as `"low ~ age + race + strata(centre)"` or `"y ~ t + (1 + t | id)"`.

    `trials`, `offset` (on the link's scale), `weights` (frequencies), `event` (1 seen, 0 right-censored), `entry`
    (delayed entry) and `cluster` name columns. Another parameter of the family may be given a formula of its own,
    as in `sigma="~ group"`, or a known value, as in `nu=4`. `missing="drop"` leaves out incomplete rows, and says
    so in print. `quadrature` is as in `Model.with_quadrature`. A formula's transforms run as Python, so treat it
    as code.
    """
    from bayeskit.declaration.formula.build import Formula

    options = {
        "trials": trials,
        "offset": offset,
        "weights": weights,
        "event": event,
        "entry": entry,
        "cluster": cluster,
    }
    columns = {option: name for option, name in options.items() if name is not None}
    declaration = Formula(text, family, link, columns, others, missing).declare(data).with_quadrature(quadrature)
    return Model._of(declaration if priors is None else declaration.with_priors(priors))
