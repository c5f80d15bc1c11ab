"""The model, which every question is put to."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd

from bayeskit.api.arguments import as_list, checked_k, checked_level, generator
from bayeskit.api.comparison import Comparison
from bayeskit.api.curve import Curve
from bayeskit.api.findings import add_posteriors, find_all
from bayeskit.api.fit import Fit
from bayeskit.declaration import simulation, targets
from bayeskit.declaration.description import describe
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.model import Declaration, declare_named
from bayeskit.errors import ModelError, NotApplicableError, NotEstimableError
from bayeskit.likelihood import kinds
from bayeskit.likelihood.problem import Problem
from bayeskit.results.kinds import Kinds, Verdict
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
        return Problem(self._declaration)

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

        It is a probability for `binomial`. Offsets stay as they are, and weights count.
        """
        return targets.average(self._declaration, {**(settings or {}), **columns}, observation)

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

    def simulate(self, values: Mapping[str, Any] | pd.Series, seed: Any = None) -> "Model":
        """The model holding outcomes drawn at these parameter values. With `strata()`, each total is kept."""
        return self._of(simulation.simulate(self._declaration, values, generator(seed)))

    def fit(self, kind: str | None = None) -> Fit:
        """Maximise the likelihood of the default kind, or of `kind`."""
        return Fit(self._problem, kind)

    def likelihood(self, target: Any, kind: str | None = None) -> Curve:
        """The likelihood of one target, with nuisance parameters eliminated in the way that `kind` names."""
        quantity = self._problem.quantity(targets.target(self._declaration, target))
        chosen = kinds.choose(kind, self._problem, quantity)
        try:
            return Curve(self._problem, chosen, quantity)
        except NotApplicableError as reason:
            raise NotApplicableError(f"There is no {chosen.name} likelihood of {quantity.name!r}. {reason}") from None

    def kinds(self, target: Any = None) -> Kinds:
        """Which kinds of likelihood apply to a target (or, without one, to `fit`), and why the others do not."""
        problem = self._problem
        quantity = None if target is None else problem.quantity(targets.target(self._declaration, target))
        verdicts = Kinds()
        for kind in dict.fromkeys([kinds.choose(None, problem, quantity), *kinds.KINDS.values()]):
            try:
                kind.joint(problem) if quantity is None else kind.eliminate(problem, quantity)
                verdicts[kind.name] = Verdict(True, kind.summary)
            except (NotApplicableError, NotEstimableError) as reason:
                verdicts[kind.name] = Verdict(False, str(reason))
        return verdicts

    def to_pymc(self) -> "pymc.Model":
        """An ordinary PyMC model, with a variable for each term or parameter."""
        from bayeskit.bayes.graph import to_pymc

        return to_pymc(self._declaration)

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        seed: Any = None,
        *,
        tune: int = 500,
        target_accept: float | None = None,
        log_likelihood: bool | None = None,
    ) -> "xarray.DataTree":
        """Draw from the posterior by NUTS. A run that fails its diagnostics gives a `SamplingWarning`.

        Unless `target_accept` is given, it is 0.85, and a run with a few divergences is repeated once at 0.98.
        The pointwise log-likelihood, which LOO needs, is stored unless it would exceed 200 MB;
        `log_likelihood=` decides it either way.
        """
        from bayeskit.bayes.variables import require_priors

        require_priors(self._declaration)
        from bayeskit.bayes.sampling import sample

        return sample(self._declaration, draws, chains, tune, target_accept, generator(seed), log_likelihood)

    def conjugate(self) -> "Conjugate":
        """The posterior in closed form, where the priors are conjugate."""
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
            add_posteriors(findings, declaration, tree, level)
        return Comparison(self._problem, findings, tree, seed)


def formula(
    text: str,
    data: Data,
    family: str = "normal",
    *,
    link: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
    weights: str | None = None,
    priors: Mapping[str, Distribution] | None = None,
    missing: str = "raise",
) -> Model:
    """A regression model from a formula such as `"low ~ age + race + strata(centre)"`.

    `trials`, `offset` (on the link's scale) and `weights` (frequencies) name columns. `missing="drop"` leaves
    out incomplete rows, and says so in print. A formula's transforms run as Python, so treat it as code.
    """
    from bayeskit.declaration.formula.build import Formula

    declaration = Formula(text, family, link, trials, offset, weights, missing).declare(data)
    return Model._of(declaration if priors is None else declaration.with_priors(priors))
