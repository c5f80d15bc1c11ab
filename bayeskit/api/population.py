"""A finite population's total and mean, by predicting the units that were not sampled."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

from bayeskit.api.arguments import checked_choice, checked_k, checked_level, checked_options, generator
from bayeskit.api.base import SAMPLING_OPTIONS
from bayeskit.api.comparison import Comparison
from bayeskit.api.curve import Curve
from bayeskit.api.findings import Shown
from bayeskit.api.panels import likelihood_rows
from bayeskit.api.records import Gathered, Heading
from bayeskit.api.survey import chosen_targets, design_rows, labelled
from bayeskit.declaration.description import rows_used
from bayeskit.declaration.populations import TARGETS, Census
from bayeskit.errors import ConvergenceError, ModelError, NotApplicableError
from bayeskit.likelihood.population.predictive import Predictive
from bayeskit.numerics.arrays import Array
from bayeskit.results.comparison import Row

if TYPE_CHECKING:
    from bayeskit.api.beliefs import Belief
    from bayeskit.api.model import Model


class Population:
    """A model's rows with the units that were not sampled, from `model.population(rest)`. `size` counts them all.

    A target is `"total"` or `"mean"`. The sample's own part of it is known, and only the rest is predicted.
    """

    def __init__(self, model: "Model", census: Census) -> None:
        self._model, self._census, self.size = model, census, census.size

    def _name(self, target: str) -> str:
        return f"{checked_choice(target, 'target of a population', TARGETS)} of {self._census.name}"

    @cached_property
    def _predictive(self) -> Predictive:
        return Predictive(self._model._problem, self._census)

    def likelihood(self, target: str = "total") -> Curve:
        """The profile predictive likelihood: the density of the sample and the target together, at its highest."""
        name = self._name(target)
        try:
            return Curve(self._predictive.shape(name, self._census.divisor(target)), "predictive")
        except NotApplicableError as reason:
            raise NotApplicableError(f"There is no predictive likelihood of the {name}. {reason}") from None

    def draws(self, target: str = "total", posterior: "Belief | None" = None, seed: Any = None) -> Array:
        """The target's posterior, by chain and draw: every unit that was not sampled is drawn anew in each.

        `posterior` is the model's, from `posterior()`, `conjugate()` or `laplace()`. Without one, it is sampled.
        """
        from bayeskit.bayes.predictive import total_draws

        self._name(target)
        rng = generator(seed)
        posterior = self._model.posterior(seed=seed, log_likelihood=False) if posterior is None else posterior
        if getattr(posterior, "_model", None) is not self._model:
            raise ModelError("posterior= must come from this population's own model, such as model.posterior().")
        others = total_draws(posterior._declaration, self._census, posterior._values, rng.spawn(1)[0])
        return (self._census.seen + others) / self._census.divisor(target)

    def compare(
        self,
        target: Any = "total",
        k: float = 8,
        level: float = 0.95,
        seed: Any = None,
        *,
        designs: Any = None,
        posterior: bool = True,
        question: str = "",
        **sampling: Any,
    ) -> Comparison:
        """The predictive likelihood, the posterior and the estimates by design of a target, or of a list of both.

        `designs` is a survey from `bk.survey`, a list of them or a dict by label. Other keywords go to `sample`.
        """
        k, level, surveys, chosen = checked_k(k), checked_level(level), labelled(designs), chosen_targets(target)
        checked_options("compare", sampling, SAMPLING_OPTIONS)
        for _, survey in surveys:
            survey._require_of(self._census)
        found = [self._by_likelihood(each, k, posterior) for each in chosen]
        tree = self._add_posteriors(dict(zip(chosen, found, strict=True)), level, seed, sampling) if posterior else None
        for each, findings in zip(chosen, found, strict=True):
            findings.rows += design_rows(surveys, each, findings.name, level)
        declaration = self._model._declaration
        used = (*rows_used(declaration), str(self._census), *(repr(survey) for _, survey in surveys))
        heading = Heading(f"Population of {self._census.name}", self._model.__repr__, used, declaration.cautions)
        return Comparison(Gathered(found, heading, str(question), tree, seed, self._model))

    @property
    def _caution(self) -> str:
        return "Takes no account of the clusters. Use (1 | cluster)." * self._model._declaration.has_clusters

    def _by_likelihood(self, target: str, k: float, may_lack: bool) -> Shown:
        name = self._name(target)
        try:
            curve = self.likelihood(target)
        except (NotApplicableError, ConvergenceError) as reason:
            if not may_lack:
                raise
            return Shown(name, [], [Row(name, "likelihood", "predictive", k=k, note=str(reason))])
        return Shown(name, [curve], likelihood_rows(curve, k, f"{curve._shape.note} {self._caution}".strip()))

    def _add_posteriors(self, found: dict[str, Shown], level: float, seed: Any, sampling: dict[str, Any]) -> Any:
        from bayeskit.api.bayesian_rows import failure_note
        from bayeskit.api.beliefs import posterior_row
        from bayeskit.bayes.marginals import Drawn

        belief = self._model.posterior(seed=seed, **sampling)
        totals, note = self.draws("total", belief, seed).ravel(), f"{failure_note(belief.tree)} {self._caution}".strip()
        is_whole = self._census.written.distribution.support.whole
        for target, findings in found.items():
            findings.draws = totals / self._census.divisor(target)
            findings.rows.append(posterior_row(findings.name, Drawn(findings.draws, note, is_whole), "mcmc", level))
        return belief.tree

    def __repr__(self) -> str:
        return f"{self._census}. The sample's total of {self._census.name} is {self._census.seen:,.10g}."
