"""What can be asked of any posterior, be it exact, sampled or approximated."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.api.arguments import checked_choice, checked_count, checked_k, checked_level, generator
from bayeskit.api.panels import likelihood_rows, panel
from bayeskit.api.predictions import new_rows
from bayeskit.bayes import predictive
from bayeskit.bayes.batches import Values, count_of, draws_of, rows_in, shape_of, thinned
from bayeskit.bayes.decisions import bayes_action
from bayeskit.bayes.marginals import Drawn, Marginal
from bayeskit.declaration import targets
from bayeskit.declaration.evaluation import parameters_in
from bayeskit.declaration.priors import draw_priors, prior_of, with_their_priors
from bayeskit.declaration.targets import Target
from bayeskit.errors import ModelError, NotApplicableError
from bayeskit.numerics.arrays import Array
from bayeskit.reporting import text
from bayeskit.results.comparison import Row
from bayeskit.results.interval import Interval
from bayeskit.tables import frames

if TYPE_CHECKING:
    import xarray
    from matplotlib.axes import Axes

    from bayeskit.api.checks import PredictiveCheck
    from bayeskit.api.model import Model

INTERVALS = ("eti", "hdi")


class Belief(ABC):
    """A posterior. Its targets are as a model's are."""

    # The name of its row in a comparison.
    _method: str
    # The most draws of each chain that predictions use unasked.
    _usual_draws = sys.maxsize

    def __init__(self, model: "Model") -> None:
        self._model, self._declaration = model, model._bayesian

    @property
    @abstractmethod
    def _values(self) -> Values:
        """Draws of every parameter and deviation, by chain, draw and element."""

    def _marginal(self, target: Target) -> Marginal:
        return drawn_marginal(target, draws_of(target.expression, self._values), "")

    def _of(self, target: Any) -> Marginal:
        return self._marginal(targets.target(self._declaration, target))

    def draws(self, target: Any) -> Array:
        """A target's value in each draw, by chain and draw."""
        return draws_of(targets.target(self._declaration, target).expression, self._values)[..., 0].copy()

    def interval(self, target: Any, level: float = 0.95, kind: str = "eti") -> Interval:
        """The equal-tailed interval (`eti`), or the highest-density set (`hdi`), which may be in several pieces."""
        checked_choice(kind, "kind of posterior interval", INTERVALS)
        return self._of(target).interval(checked_level(level), is_densest=kind == "hdi")

    def probability(self, target: Any, *, above: float = -np.inf, below: float = np.inf) -> float:
        """The probability that a target is strictly above one value, below another, or both."""
        if not (
            isinstance(above, Real)
            and isinstance(below, Real)
            and float(above) < float(below)
            and np.isfinite([above, below]).any()
        ):
            raise ModelError(
                f"probability() takes a number as above=, below= or both, in that order, not {above!r} and {below!r}."
            )
        return self._of(target).between(float(above), float(below))

    def action(
        self,
        target: Any,
        loss: str | Callable[[Array, Any], Array] = "squared",
        *,
        asymmetry: float | None = None,
        actions: Sequence[Any] | None = None,
    ) -> Any:
        """The Bayes action: the estimate or decision with the least expected loss.

        `loss` is `squared` (which gives the mean), `absolute` (the median), `zero-one` (the mode) or `linex`, which is
        exp(a·e) − a·e − 1 for an error e of action less truth, with a the `asymmetry`. It may also be a function
        `loss(truth, action)` of an array of true values and one action: a number, or one of the listed `actions`.
        """
        return bayes_action(self._of(target), loss, asymmetry, actions)

    def predict(
        self,
        new: frames.Data = None,
        *,
        seed: Any = None,
        mean: bool = False,
        draws: int | None = None,
        observation: str | None = None,
    ) -> "xarray.DataArray":
        """A new outcome for each row in each draw or, with `mean`, the mean response. Without `new`, the model's rows.

        A group that the model has seen keeps its effects, and a new one gets new ones in each draw. Outcomes are
        truncated as declared, and never censored; the mean is that before truncation.
        `draws` uses only so many of each chain's.
        """
        import xarray

        from bayeskit.bayes.trees import CHAIN_AND_DRAW, chains_and_draws

        declaration, rng = self._declaration, generator(seed)
        name = declaration.only_observation(observation, "predict")
        written = declaration.observations[name]
        values = thinned(self._values, self._usual_draws if draws is None else checked_count(draws, "draws"))
        if new is not None or mean:
            declaration.refuse_strata("predict")
        data, index = new_rows(declaration, name, predictive.bare(written).expressions(), new)
        if not len(index):
            raise ModelError("There are no new rows to predict. Check any filter that was applied to them.")
        predictive.require_few(count_of(values), len(index))
        if new is None:
            declaration = declaration.unscaled
        else:
            declaration, values = predictive.on_new_rows(declaration, data, values, rng)
        responses = written.responses()
        if mean:
            means = [
                declaration.resolver()(each, rows=True) for each in (responses or {0: written.response()}).values()
            ]
            found = predictive.mean_draws(means, values, len(index))
            found = found if responses else found[..., 0]
        else:
            found = predictive.outcome_draws(
                declaration, predictive.uncollected(declaration, name, len(index)), values, rng
            )
        coordinates = chains_and_draws(values) | {"row": index.to_flat_index().to_numpy()}
        coordinates |= {"component": list(responses)} if responses and found.ndim == 4 else {}
        return xarray.DataArray(found, coordinates, [*CHAIN_AND_DRAW, "row", "component"][: found.ndim], name)

    def check(self, draws: int | None = None, seed: Any = None) -> "PredictiveCheck":
        """The posterior predictive check: the outcomes beside `draws` data sets that the fitted model would give."""
        from bayeskit.api.checks import PredictiveCheck, replicates

        count = replicates(self._declaration, draws)
        values = thinned(self._values, -(-count // shape_of(self._values)[0]))
        return PredictiveCheck(self._declaration, values, "posterior", generator(seed))

    def plot(self, target: Any, k: float = 8, level: float = 0.95, ax: "Axes | None" = None) -> "Axes":
        """Draw a target's prior, likelihood and posterior, each scaled to a maximum of one, over their intervals."""
        from bayeskit.reporting.plots import draw_panel, new_axes

        wanted = targets.target(self._declaration, target)
        curve, marginal = self._model.likelihood(target), self._marginal(wanted)
        rows = [
            *likelihood_rows(curve, checked_k(k)),
            posterior_row(wanted.name, marginal, self._method, checked_level(level)),
        ]
        picture = panel([curve], rows, marginal.quantiles((np.arange(4000) + 0.5) / 4000), self._prior_draws(wanted))
        ax = ax or new_axes(1)[0]
        draw_panel(ax, picture)
        return ax

    def _prior_draws(self, target: Target) -> Array | None:
        names = [parameter.name for parameter in parameters_in(target.expression)]
        needed = with_their_priors(self._declaration.parameters, names)
        if not all(prior_of(parameter).is_proper for parameter in needed):
            return None
        size = sum(parameter.length for parameter in needed) + rows_in(target.expression) // 10
        count = 20_000 if any(each.structure == "ordered" for each in needed) else np.clip(10**7 // size, 500, 10**6)
        values = draw_priors(needed, np.random.default_rng(0), int(count))
        return draws_of(target.expression, {name: own[None] for name, own in values.items()}).ravel()

    def _summary(self) -> list[str]:
        lines = []
        for name in (names := targets.all_names(self._declaration))[:30]:
            try:
                middle, lower, upper = self._of(name).quantiles(np.array([0.5, 0.025, 0.975]))
            except NotApplicableError:
                middle = lower = upper = np.nan
            lines.append([f"  {name}", *text.cells(Row(name, "", "", middle, lower, upper))])
        more = [f"  … and {len(names) - 30:,} more"] * (len(names) > 30)
        return [*text.aligned(["", "median", "95% interval"], lines, {1}), *more]


def drawn_marginal(target: Target, draws: Array, method: str) -> Drawn:
    if undefined := int(np.isnan(draws).sum()):
        raise NotApplicableError(f"{target.name!r} is undefined in {undefined:,} draws, so it has no posterior.")
    return Drawn(draws, method, all(each.range.whole for each in parameters_in(target.expression)))


def posterior_row(name: str, marginal: Marginal, method: str, level: float) -> Row:
    median, lower, upper = marginal.quantiles(np.array([0.5, (1 - level) / 2, (1 + level) / 2])).astype(float).tolist()
    return Row(name, "bayesian", method, median, lower, upper, level=level, note=marginal.method)
