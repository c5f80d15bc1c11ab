"""The model, which every question is put to."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayeskit.api.arguments import checked_count, checked_level, checked_options, generator
from bayeskit.api.base import SAMPLING_OPTIONS
from bayeskit.api.findings import Findings
from bayeskit.api.repeatable import Repeatable
from bayeskit.declaration import simulation, targets
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.model import Declaration, declare_named
from bayeskit.declaration.populations import census
from bayeskit.errors import (
    ModelError,
    NotApplicableError,
)
from bayeskit.results.evidence import BayesFactor, Evidence
from bayeskit.results.sufficient import Sufficient
from bayeskit.tables.frames import Data

if TYPE_CHECKING:
    import pymc
    import xarray

    from bayeskit.api.approximation import LaplaceApproximation
    from bayeskit.api.checks import PredictiveCheck
    from bayeskit.api.conjugate import Conjugate
    from bayeskit.api.foreign import PyMCModel
    from bayeskit.api.population import Population
    from bayeskit.api.posterior import Posterior


class Model(Repeatable):
    """A statistical model with its data. It is immutable and picklable, and owns a copy of the data.

    Each keyword is an observation, such as `y=bk.Normal(mu, sigma).observe(values)`, or a derived quantity.
    `data` is a pandas or polars frame, a dict of arrays or the path of a file.

    A *target* is a parameter's or derived quantity's name, an expression, or text such as `"exp(smoke)"`.
    """

    def __init__(self, data: Data = None, /, **named: Any) -> None:
        self.__dict__["_declaration"] = declare_named(data, named)

    @cached_property
    def _stated(self) -> Declaration:
        """The declaration with a prior on every parameter, and Jeffreys's in closed form if it has one."""
        from bayeskit.bayes.jeffreys import in_closed_form
        from bayeskit.bayes.variables import require_priors

        self._declaration.require_distribution("A posterior")
        require_priors(self._declaration)
        return in_closed_form(self._declaration)

    @cached_property
    def _bayesian(self) -> Declaration:
        """The same, unless its posterior is known to be improper."""
        from bayeskit.bayes.propriety import require_proper_posterior

        require_proper_posterior(self._stated)
        return self._stated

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

    def with_priors(self, priors: "Mapping[str, Any] | str") -> "Model":
        """The model with other priors: a dict by the name of a parameter or of a formula's term, or one word for all.

        The words are `"flat"` and `"jeffreys"`, and they may stand in the dict too. An exact posterior from
        `conjugate()` becomes the prior whole, with its correlations.
        """
        return self._of(_with_priors(self._declaration, priors))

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
        if self._declaration.correlation not in (None, "independent"):
            raise NotApplicableError(
                "A working correlation does not say how to draw a cluster's rows. Declare a random effect instead."
            )
        return self._of(simulation.simulate(self._declaration, values, generator(seed), censoring, baseline))

    def sufficient(self) -> Sufficient:
        """The statistics that hold all that the outcomes say about the parameters."""
        from bayeskit.likelihood.statistics import sufficient

        self._declaration.require_distribution("Sufficiency")
        return sufficient(self._problem)

    def population(self, rest: Any, *, count: str | None = None, observation: str | None = None) -> "Population":
        """The finite population of the model's rows and the `rest`, whose total and mean it predicts.

        `rest` is a frame with the columns of each unit that was not sampled, where `count` may name a column that
        says how many units a row stands for. If the model reads no column, it may be their number.
        """
        from bayeskit.api.population import Population

        return Population(self, census(self._declaration, rest, count, observation))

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
        `log_likelihood=` decides it either way. Progress is shown in a terminal or a notebook, or as `progress` says.

        Another `sampler` runs PyMC's own on `to_pymc()`: `pymc`, `numpyro` or `blackjax` for NUTS; `metropolis`,
        `slice`, `demetropolisz` or `smc`.
        """
        declaration = self._bayesian
        from bayeskit.bayes.nuts import Settings
        from bayeskit.bayes.sampling import sample

        settings = Settings(draws, chains, tune, target_accept, progress)
        return sample(declaration, settings, sampler, generator(seed), log_likelihood)

    def posterior(self, tree: "xarray.DataTree | None" = None, **sampling: Any) -> "Posterior":
        """Intervals, predictions, LOO, sensitivity and decisions, from a tree of this model's draws or from new ones.

        Keywords go to `sample`.
        """
        checked_options("posterior", sampling, (*SAMPLING_OPTIONS, "seed"))
        if tree is not None and sampling:
            raise ModelError("posterior() takes draws that were made already, or options for new ones, but not both.")
        tree = self.sample(**sampling) if tree is None else tree
        from bayeskit.api.posterior import Posterior

        return Posterior(self, tree)

    def conjugate(self) -> "Conjugate":
        """The posterior in closed form, where the priors are conjugate or every parameter is an integer."""
        from bayeskit.api.conjugate import Conjugate

        return Conjugate(self)

    def laplace(self, draws: int = 4000, seed: Any = None, *, correct: bool = False) -> "LaplaceApproximation":
        """The normal approximation at the posterior's mode. One that fails its check gives a `SamplingWarning`.

        With `correct`, its draws are resampled by their importance weights.
        """
        if checked_count(draws, "draws") < 100:
            raise ModelError(f"The check needs draws= of at least 100, not {draws}.")
        from bayeskit.api.approximation import LaplaceApproximation

        return LaplaceApproximation(self, draws, correct, generator(seed))

    def prior_predictive(self, draws: int | None = None, seed: Any = None) -> "PredictiveCheck":
        """Data sets drawn from the priors, beside any outcomes: 1,000 of them, or fewer on large data."""
        from bayeskit.api.checks import prior_check

        return prior_check(self._stated, draws, generator(seed))

    def evidence(self, seed: Any = None, **sampling: Any) -> Evidence:
        """The outcomes' density averaged over the priors: exact if they are conjugate, or else by bridge sampling.

        Keywords are the sampler's: `draws`, `chains`, `tune`, `target_accept` and `progress`.
        """
        return self._evidence({}, generator(seed), sampling)

    def _evidence(self, held: dict[str, Any], rng: Any, sampling: dict[str, Any]) -> Evidence:
        from bayeskit.bayes.evidence import evidence

        checked_options("evidence", sampling, set(SAMPLING_OPTIONS) - {"log_likelihood", "sampler"})
        return evidence(self._stated if self._declaration.reported else self._declaration, held, sampling, rng)

    def bayes_factor(
        self, against: Any, null: Any = None, *, prior_null: float = 0.5, seed: Any = None, **sampling: Any
    ) -> BayesFactor:
        """The evidence for this model over another, or over the point null that some of its parameters are `null`.

        `against` is a model of the same outcomes; or a parameter, a term or a list of them, whose `null` is 0 unless
        it is given. The other parameters keep their priors. `prior_null` is the null's probability before the data.
        """
        from bayeskit.api.hypotheses import held_at, require_same_outcomes

        prior_null, rng = checked_level(prior_null, "prior_null", 0.5), generator(seed)
        if isinstance(against, Model):
            if null is not None:
                raise ModelError("null= is the value of a parameter, so it does not go with another model.")
            require_same_outcomes(self._declaration, against._declaration)
            other, held, words = against, dict[str, Any](), "the other model"
        else:
            other, (held, words) = self, held_at(self._stated, against, 0 if null is None else null)
        null_evidence = other._evidence(held, rng, sampling)
        return BayesFactor(words, self._evidence({}, rng, sampling), null_evidence, prior_null)

    def _add_posteriors(
        self, found: list[Findings], level: float, seed: Any, sampling: dict[str, Any]
    ) -> "xarray.DataTree":
        tree = self.sample(seed=seed, **sampling)
        from bayeskit.api.bayesian_rows import add_declared

        add_declared(found, self, tree, level)
        return tree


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
    correlation: str | None = None,
    time: str | None = None,
    priors: Mapping[str, Any] | str | None = None,
    missing: str = "raise",
    quadrature: int | None = None,
    levels: Mapping[str, Any] | None = None,
    **others: str | float,
) -> Model:
    """A regression model from a formula such as `"low ~ age + race + strata(centre)"` or `"y ~ t + (1 + t | id)"`.

    `trials`, `offset` (on the link's scale), `weights` (frequencies), `event` (1 seen, 0 right-censored), `entry`
    (delayed entry) and `cluster` name columns. Another parameter of the family may be given a formula of its own,
    as in `sigma="~ group"`, or a known value, as in `nu=4`. `missing="drop"` leaves out incomplete rows, and says
    so in print. `quadrature` is as in `Model.with_quadrature`. `levels` makes a column a factor with this reference,
    as in `{"arm": "placebo"}`, or with these levels first. `correlation` and `time` ask for GEE, as in
    `Distribution.observe`. A formula's transforms run as Python, so treat it as code.
    """
    from bayeskit.declaration.formula.build import Formula

    options = {
        "trials": trials,
        "offset": offset,
        "weights": weights,
        "event": event,
        "entry": entry,
        "cluster": cluster,
        "time": time,
    }
    columns = {option: name for option, name in options.items() if name is not None}
    written = Formula(text, family, link, columns, others, missing, levels or {}, correlation)
    declaration = written.declare(data).with_quadrature(quadrature)
    return Model._of(declaration if priors is None else _with_priors(declaration, priors))


def from_pymc(
    model: "pymc.Model", *, ranges: Mapping[str, Any] | None = None, roles: Mapping[str, str] | None = None
) -> "PyMCModel":
    """Likelihoods for a model written in PyMC, from its observed log density: no priors, and no Jacobians.

    A parameter's range is its prior's support, unless `ranges` gives `(lower, upper)` by name. `roles` must say what
    each hierarchical variable is, `"latent"` (integrated out) or `"parameter"` (maximised over); and what each
    Potential is, part of the `"likelihood"` or of the `"prior"`.
    """
    from bayeskit.api.foreign import PyMCModel

    return PyMCModel(model, ranges or {}, roles or {})


def _with_priors(declaration: Declaration, priors: Any) -> Declaration:
    return priors._as_prior_of(declaration) if hasattr(priors, "_as_prior_of") else declaration.with_priors(priors)
