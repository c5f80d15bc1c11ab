"""The maximum of a model's likelihood."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import block_diag
from scipy.special import chdtrc

from bayeskit.api.arguments import as_list, checked_k
from bayeskit.api.curve import Curve
from bayeskit.api.group_predictions import GroupPredictions
from bayeskit.api.predictions import Predictions, interval_table
from bayeskit.declaration import targets
from bayeskit.declaration.description import title
from bayeskit.declaration.simulation import parameter_values
from bayeskit.errors import EstimateWarning, ModelError, NotApplicableError, listing, suggestion, warn
from bayeskit.likelihood import kinds
from bayeskit.likelihood.comparable import require_comparable
from bayeskit.likelihood.criteria import Criterion
from bayeskit.likelihood.enumeration import Enumeration
from bayeskit.likelihood.information import Information
from bayeskit.likelihood.mixed.predicted import Predicted
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.quantities import Quantity
from bayeskit.reporting.ratios import as_ratios
from bayeskit.reporting.text import Text, fit_summary
from bayeskit.results.significance import HypothesisTest
from bayeskit.results.versus import Versus
from bayeskit.tables import frames


class Fit:
    """Maximum-likelihood estimates, from `model.fit()`.

    `kind` names the likelihood. `notes` say which estimates are infinite, and which are not estimable (NaN).
    """

    def __init__(self, problem: Problem, kind: str | None) -> None:
        main, layout = kinds.choose(kind, problem, None), problem.layout
        self._problem, self._main, self.kind = problem, main, main.name
        try:
            self._likelihood = main.joint(problem)
        except NotApplicableError as reason:
            raise NotApplicableError(f"This model has no {main.name} fit. {reason}") from None
        names = {
            position: name
            for parameter in problem.declaration.reported
            for position, name in zip(layout.positions[parameter.name], parameter.element_names, strict=True)
        }
        by_kind = {main.name: self._likelihood.keeps or list(names)}
        if kind is None and problem.declaration.strata is not None and main.name == "profile":
            # An estimate comes from the same curve as its interval, which may not be of the fit's own kind.
            by_kind = {}
            for position in names:
                own_kind = kinds.choose(None, problem, problem.element(position))
                by_kind.setdefault(own_kind.name, []).append(position)
        available = kinds.available(problem)
        self._parts = {
            name: available[name].estimates(problem, available[name].joint(problem), np.array(own, dtype=int))
            for name, own in by_kind.items()
        }
        positions = [position for own in by_kind.values() for position in own]
        self._positions = np.array(positions)
        self._names = pd.Index([names[position] for position in positions])
        self._values = np.concatenate([part.values for part in self._parts.values()])
        self._errors = np.concatenate([part.errors for part in self._parts.values()])
        self._estimable = np.concatenate([part.estimable for part in self._parts.values()])
        if positions and not self._estimable.any():
            Curve(main.eliminate(problem, problem.element(positions[0])), main.name)  # Raises, with the cause.
        self.notes = self._notes()
        if not np.isfinite(self._values).all():
            warn(" ".join(self.notes), EstimateWarning)

    def _notes(self) -> list[str]:
        is_missing = np.isnan(self._values)
        cause = "the maximum is at infinity or on a boundary"
        if self._problem.integers or self._likelihood.objective.has_kinks:
            cause = "the likelihood is not smooth"
        elif self._main.is_adjusted:
            cause += ", or the rows that bear on it are fitted exactly"
        findings = [
            (
                f"No standard error, since {cause}",
                np.isnan(self._errors) & ~is_missing,
            ),
            ("Not estimable, being aliased or without variation in the rows that count", ~self._estimable),
            ("No estimate, since many values are equally likely", self._estimable & is_missing),
        ]
        notes = [self._fitted.separation_note(self._likelihood), self._likelihood.remark]
        notes.append(kinds.robust.lone_cluster_note(self._problem, self._main))
        if self._problem.declaration.has_clusters and not self._main.allows_clusters:
            notes.append("This fit takes no account of the clusters. For one that does, ask for kind='robust'.")
        notes += [f"{finding}: {listing(self._names[chosen])}." for finding, chosen in findings if chosen.any()]
        for kind, part in self._parts.items():
            if kind != self.kind:
                notes.append(
                    f"From the {kind} likelihood: {listing(map(self._problem.layout.name_at, part.positions))}."
                )
        return [note for note in notes if note]

    @property
    def _fitted(self) -> Problem:
        """The model with any integer parameters at their estimates."""
        return Enumeration.of(self._problem).best if self._problem.integers else self._problem

    @property
    def estimates(self) -> pd.Series:
        return pd.Series(self._values, self._names, name="estimate", copy=True)

    @property
    def se(self) -> pd.Series:
        """Standard errors from the observed information. NaN at infinity or on a boundary."""
        return pd.Series(self._errors, self._names, name="se", copy=True)

    @property
    def cov(self) -> pd.DataFrame:
        return pd.DataFrame(block_diag(*(part.covariance() for part in self._parts.values())), self._names, self._names)

    @property
    def aliased(self) -> list[str]:
        """The parameters that the data cannot identify."""
        return list(self._names[~self._estimable])

    @property
    def loglik(self) -> float:
        """The largest log-likelihood, with every constant. NaN, like `aic` and `bic`, if no distribution is fitted."""
        return self._likelihood.loglik if self._has_distribution else np.nan

    @property
    def _has_distribution(self) -> bool:
        return self._problem.declaration.has_distribution and not isinstance(self._likelihood, Criterion)

    @property
    def dispersion(self) -> float:
        """In a `quasi` or `gee` fit, the multiple of the family's variance that the residuals show. Otherwise NaN."""
        return self._likelihood.dispersion if isinstance(self._likelihood, Criterion) else np.nan

    @property
    def correlation(self) -> float:
        """In a `gee` fit, the working correlation: of any two rows in a cluster, or of consecutive visits."""
        return self._likelihood.correlation if isinstance(self._likelihood, Criterion) else np.nan

    def overidentification(self) -> HypothesisTest:
        """The test that more equations than parameters all hold: Hansen's J, or the empirical likelihood ratio."""
        criterion = self._likelihood
        if not (isinstance(criterion, Criterion) and criterion.surplus):
            raise NotApplicableError("The test needs more equations than parameters. Add equations, or instruments=.")
        statistic = max(-2 * criterion.loglik, 0.0)
        chance, symbol = float(chdtrc(criterion.surplus, statistic)), "J" if self.kind == "gmm" else "χ²"
        return HypothesisTest("the equations", "two-sided", self.kind, chance, symbol, statistic, criterion.surplus)

    @property
    def _size(self) -> int:
        return self._likelihood.objective.size + len(self._problem.integers)

    @property
    def aic(self) -> float:
        return 2 * self._size - 2 * self.loglik

    @property
    def bic(self) -> float:
        """The sample size in it is the number of rows or, in a Cox model, of events."""
        observed = self._problem.declaration.observed.values()
        events = sum(each.frequencies @ each.events for each in observed)
        return (
            float(np.log(events if self._problem.declaration.is_cox else self._problem.count)) * self._size
            - 2 * self.loglik
        )

    def versus(self, other: "Fit") -> Versus:
        """The likelihood ratio, deviance, AIC and BIC against another fit of the same rows, responses and kind."""
        if not isinstance(other, Fit):
            raise ModelError(f"versus() takes another fit, from model.fit(), not a {type(other).__name__}.")
        if self.kind != other.kind:
            raise NotApplicableError(
                f"These fits cannot be compared: their kinds differ, {self.kind} and {other.kind}. "
                "Fit both with one kind=."
            )
        require_comparable(self.kind, self._problem, other._problem)
        return Versus(self.loglik - other.loglik, self._size - other._size, self.aic - other.aic, self.bic - other.bic)

    def _information(self, at: Any) -> tuple[Information, pd.Index]:
        if not self._has_distribution:
            raise NotApplicableError(f"A {self.kind} fit assumes no distribution, so it has no score or information.")
        values = None
        if at is not None:
            declaration, given = self._problem.declaration, dict(at.items()) if hasattr(at, "items") else at
            whole = [name for name in given if name in declaration.parameters] if isinstance(given, dict) else None
            if whole is not None:
                replaced = {element for name in whole for element in declaration.parameters[name].element_names}
                given = {name: value for name, value in self.estimates.items() if name not in replaced} | given
            values = parameter_values(declaration, given)
        problem = self._problem.as_declared
        likelihood = (
            self._likelihood if problem is self._problem else kinds.choose(self.kind, problem, None).joint(problem)
        )
        information = Information(problem, likelihood, self._positions, values)
        return information, self._names[np.isin(self._positions, information.positions)]

    def _quantity(self, target: Any) -> Quantity:
        return self._problem.as_declared.quantity(targets.target(self._problem.declaration, target))

    def score(self, at: Any = None) -> pd.Series:
        """The slope of the log-likelihood in each parameter. `at` gives some or all of them other values."""
        information, names = self._information(at)
        return pd.Series(information.score(), names, name="score")

    def information(self, kind: str = "observed", at: Any = None) -> pd.DataFrame:
        """The `observed` information, minus the log-likelihood's Hessian, or the `expected` (Fisher's)."""
        information, names = self._information(at)
        return pd.DataFrame(information.matrix(kind), names, names)

    def cramer_rao(self, target: Any = None, at: Any = None) -> Any:
        """The least variance of an unbiased estimate of a target. Without one, the inverse expected information."""
        information, names = self._information(at)
        if target is None:
            return pd.DataFrame(information.inverse("expected"), names, names)
        return information.bound(self._quantity(target))

    def information_lost(self, target: Any, kind: str = "expected", at: Any = None) -> float:
        """The share of a parameter's information that goes on not knowing the others: zero if they are orthogonal."""
        return self._information(at)[0].lost(self._quantity(target), kind)

    def intervals(self, k: float = 8, names: Any = None) -> pd.DataFrame:
        """The 1/k likelihood interval of every parameter, or of those in `names`: a row for each piece."""
        k, chosen = checked_k(k), np.ones(len(self._names), dtype=bool)
        if names is not None:
            for name in set(as_list(names)).difference(self._names):
                raise ModelError(f"This fit has no parameter {name!r}. {suggestion(name, self._names)}")
            chosen = self._names.isin(as_list(names))
        found, start = [], 0
        for part in self._parts.values():
            found += part.intervals(k, np.flatnonzero(chosen[start : start + len(part.positions)]))
            start += len(part.positions)
        return interval_table(self._names[chosen], found)

    def predict(
        self,
        new: frames.Data = None,
        *,
        k: float | None = None,
        observation: str | None = None,
        effects: str | None = None,
    ) -> Any:
        """The mean response on new rows, or on the model's own: a probability for `binomial`, a hazard ratio for `cox`.

        Gives a Series, or for an outcome with categories or components a frame with a column for each. With `k`,
        gives a frame that also has each value's 1/k likelihood interval.

        Random effects are `"predicted"` for each group that the model has seen, and zero for a new one. With
        `effects="zero"` every row is in a typical group, and with `"average"` the mean is over all possible groups.
        """
        return self._predictions(effects).means(new, k, observation)

    def survival(
        self, times: Any, new: frames.Data = None, *, observation: str | None = None, effects: str | None = None
    ) -> pd.DataFrame:
        """The chance that an outcome exceeds each of the `times` (the columns), for new rows or the model's own."""
        lacking = ~self._estimable if self._problem.declaration.effects else np.isnan(self._values)
        if lacking.any():
            raise NotApplicableError(f"A survival curve needs an estimate of {listing(self._names[lacking])}.")
        return self._predictions(effects).survival(times, new, observation)

    def _predictions(self, effects: str | None) -> Predictions:
        self._problem.require_declared("Prediction")
        common = (self._problem, self._fitted, self._likelihood, self.kind)
        if effects is None and not self._problem.declaration.effects:
            return Predictions(*common)
        return GroupPredictions(*common, self._predicted, "predicted" if effects is None else effects)

    @cached_property
    def _predicted(self) -> Predicted:
        if not isinstance(self._problem, MixedProblem):
            raise ModelError("This model has no random effects. Add a term such as (1 | group), or a bk.latent.")
        return Predicted(self._problem, self._likelihood)

    def effects(self) -> pd.DataFrame:
        """Each random effect in each group: its likeliest value given the outcomes, and its SD given them.

        Both take the parameters as known. For a normal linear model they are the BLUP and its exact SD.
        """
        return self._predicted.table()

    def fixed_effects(self) -> pd.DataFrame:
        """A normal mixed model's coefficients by generalised least squares, with this fit's SDs taken as known."""
        return self._predicted.fixed_effects()

    def summary(self, k: float = 8, *, ratios: bool = False) -> Text:
        """The estimates with their standard errors and 1/k intervals, as text.

        With `ratios`, a formula's slopes are shown as odds, rate, risk, hazard or time ratios.
        """
        return self._text(self._summary_table(k, ratios), k)

    def _summary_table(self, k: float, ratios: bool) -> pd.DataFrame:
        table, origin = self.intervals(k), self._problem.declaration.origin
        table.insert(1, "se", self.se[table.index].to_numpy())
        return as_ratios(table, origin.slopes if origin else {}) if ratios else table

    def _words(self) -> tuple[list[str], list[str]]:
        """The heading, and the notes."""
        origin = self._problem.declaration.origin
        groups = self._problem.declaration.group_counts
        facts = f"{self._problem.count:,.10g} rows; "
        facts += "".join(f"{count:,} levels of {name}; " for name, count in groups.items())
        if self._has_distribution:
            facts += f"{self.kind} likelihood; log-likelihood {self.loglik:.6g}, AIC {self.aic:.6g}"
        else:
            facts += "; ".join(self._criterion_facts())
        notes = [
            *self._problem.declaration.cautions,
            *self.notes,
            *([f"From {self._likelihood.method}."] if groups else []),
        ]
        declaration = self._problem.declaration
        return [title(declaration) if origin or declaration.is_equations else "Fit", facts], notes

    def _criterion_facts(self) -> Iterator[str]:
        yield f"{self.kind} fit"
        if not isinstance(self._likelihood, Criterion):
            return
        if sandwich := self._likelihood.sandwich:
            yield "sandwich errors" + f" from {sandwich.units}" * self._problem.declaration.has_clusters
        if not np.isnan(self.dispersion):
            yield f"dispersion {self.dispersion:.4g}"
        if not np.isnan(self.correlation):
            yield f"{self._problem.declaration.correlation} correlation {self.correlation:.4g}"
        if self._likelihood.surplus:
            test = self.overidentification()
            yield f"{test.symbol} = {test.statistic:.4g} on {test.df} df, p = {test.p_value:.3g}"

    def _text(self, table: pd.DataFrame, k: float | None) -> Text:
        heading, notes = self._words()
        text = fit_summary(heading, table, k, notes)
        if (
            not self._problem.declaration.effects
            or self._likelihood.keeps is None
            or not len(coefficients := self.fixed_effects())
        ):
            return text
        heading = ["By generalised least squares at these SDs. For their intervals, use kind='modified'."]
        return Text(f"{text}\n\n{fit_summary(heading, coefficients, None, [])}")

    def __repr__(self) -> str:
        return self._text(pd.DataFrame({"estimate": self.estimates, "se": self.se}), None)

    def _repr_html_(self) -> str:
        from bayeskit.reporting.pages import fit_table

        return fit_table(*self._words(), pd.DataFrame({"estimate": self.estimates, "se": self.se}))
