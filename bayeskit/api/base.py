"""The questions that need only a likelihood and a sampler, and so suit a declared model and a PyMC one alike."""

import html
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NoReturn, overload

import numpy as np

from bayeskit.api.arguments import (
    as_list,
    checked_choice,
    checked_k,
    checked_level,
    checked_options,
    checked_replicates,
    run_of,
)
from bayeskit.api.comparison import Comparison
from bayeskit.api.confidence import Confidence, confidence_of, hypothesis_of, refusing
from bayeskit.api.confidence_rows import Methods
from bayeskit.api.curve import Curve
from bayeskit.api.findings import Findings, curve_of, find_all
from bayeskit.api.fit import Fit
from bayeskit.api.records import Fresh, nulls_of
from bayeskit.api.surface import Surface
from bayeskit.declaration import targets
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.model import Declaration
from bayeskit.errors import (
    ConvergenceError,
    ModelError,
    NotApplicableError,
    NotEstimableError,
    UnboundedLikelihoodError,
)
from bayeskit.frequentist.tails import ALTERNATIVES
from bayeskit.frequentist.testing import Testing
from bayeskit.likelihood import kinds
from bayeskit.likelihood.problem import Problem
from bayeskit.results.kinds import Kinds, Verdict
from bayeskit.results.significance import HypothesisTest

if TYPE_CHECKING:
    import xarray

SAMPLING_OPTIONS = ("draws", "chains", "tune", "target_accept", "log_likelihood", "sampler", "progress")


class BaseModel(ABC):
    _declaration: Declaration

    @property
    @abstractmethod
    def _problem(self) -> Problem: ...

    def _add_posteriors(
        self, found: list[Findings], level: float, seed: Any, sampling: dict[str, Any]
    ) -> "xarray.DataTree":
        """Sample, and add the Bayesian rows. It is asked only of a model that has a distribution."""
        raise NotImplementedError

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError("A model is immutable. Make another with derive(), with_priors() or with_data().")

    def __getitem__(self, target: str) -> Expression:
        """A parameter or derived quantity, as an expression to build targets from."""
        return targets.as_written(self._declaration, target)

    def __contains__(self, name: str) -> bool:
        return name in self._declaration.parameters or name in targets.all_names(self._declaration)

    __iter__ = None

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

    def confidence(self, target: Any, method: str | None = None, *, kind: str | None = None) -> Confidence:
        """A target's confidence distribution, which gives its intervals, p-values and severities.

        `method` is `exact`, `mid_p`, `likelihood_ratio`, `score`, `wald` or `r_star`. The default is `exact` where
        that exists and is cheap, and else `likelihood_ratio`. `kind` is the likelihood that a large-sample one uses.
        """
        return confidence_of(self._problem, targets.target(self._declaration, target), method, kind)

    def test(
        self,
        target: Any,
        null: Any = None,
        method: str | None = None,
        alternative: str = "two-sided",
        *,
        kind: str | None = None,
        replicates: int | None = None,
        seed: Any = None,
        **resampling: Any,
    ) -> HypothesisTest:
        """Test that a target is `null`; or that all of a list, a vector or a formula's term are.

        By default `null` is no effect: 0 for a coefficient, a difference or a random effect's SD, and 1 for a ratio.
        `method` is as in `confidence`, or `f`, `permutation` or `bootstrap` (parametric). For several targets the
        default is `f` in a normal linear model. `alternative` may be `greater` or `less`. A simulated p-value takes
        `replicates`, `seed`, `workers` and `progress`; a permutation `shuffle`, the column that was assigned at random;
        and a bootstrap `censoring` and `baseline`, as in `simulate`.
        """
        checked_options("test", resampling, ("workers", "progress", "shuffle", "censoring", "baseline"))
        hypothesis = hypothesis_of(
            self._problem, targets.several(self._declaration, as_list(target)), null, method, kind
        )
        run = run_of(seed, resampling.get("workers"), resampling.get("progress"))
        others = (resampling.get(name) for name in ("shuffle", "censoring", "baseline"))
        side = checked_choice(alternative, "alternative", ALTERNATIVES)
        testing = Testing(hypothesis, side, run, checked_replicates(replicates), *others)
        with refusing(f"{method} test" if method else "test", str(hypothesis)), np.errstate(all="ignore"):
            is_by_ratio = kind and not (hypothesis.is_adjusted and len(hypothesis.targets) > 1)
            return testing.by(method or ("likelihood_ratio" if is_by_ratio else None))

    def compare(
        self,
        target: Any = None,
        k: float = 8,
        level: float = 0.95,
        seed: Any = None,
        *,
        posterior: bool = True,
        kinds: Any = None,
        methods: Any = None,
        null: Any = None,
        question: str = "",
        **sampling: Any,
    ) -> Comparison:
        """Likelihood, posterior and confidence intervals for a target, a list of them, or by default all.

        `kinds` chooses the likelihoods, and `methods` the confidence methods in place of `wald` and `exact`.
        The report opens with the `question`, and weighs the evidence against `null`: a number, or a dict by target.
        By default it is each target's value of no effect.
        `posterior=False` skips sampling, as does a model with no distribution. Other keywords go to `sample`.
        """
        k, level, declaration = checked_k(k), checked_level(level), self._declaration
        checked_options("compare", sampling, SAMPLING_OPTIONS)
        chosen = targets.several(declaration, None if target is None else as_list(target))
        nulls = nulls_of(chosen, null)
        names = None if kinds is None else as_list(kinds)
        findings = find_all(
            self._problem, chosen, names, k, Methods.of(methods, level, seed), strict=target is not None
        )
        is_sampled = posterior and declaration.has_distribution
        tree = self._add_posteriors(findings, level, seed, sampling) if is_sampled else None
        return Comparison(Fresh(self, findings, nulls, str(question), tree, seed))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"
