"""How each paradigm's answer does in data sets drawn from a known truth."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayeskit.api.confidence_rows import Methods
from bayeskit.api.curve import Curve
from bayeskit.api.findings import compared_curves, curve_of
from bayeskit.api.panels import likelihood_rows
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.rows import Outcomes
from bayeskit.declaration.targets import Target
from bayeskit.errors import BayeskitError, BayeskitWarning, NotApplicableError, ReplicateWarning, warn
from bayeskit.numerics.arrays import Array, rounded
from bayeskit.replicates.running import Found, Run
from bayeskit.replicates.studies import Study
from bayeskit.reporting import text
from bayeskit.results.comparison import Row

if TYPE_CHECKING:
    from bayeskit.api.model import Model

PARADIGMS = ("likelihood", "bayesian", "frequentist")
PILOTS = 15
# The usual number of replicates, without MCMC and with it; and how many go in a block.
USUAL_REPLICATES, BLOCKS = (1000, 200), (20, 4)
# For each method: its estimate, width, whether it covers and whether its sampler was in doubt; then each misleading.
FACTS = 4

type Key = tuple[str, str]


@dataclass(frozen=True)
class Trial:
    """The analysis of one data set by every method in `keys`. `true` is the target's value."""

    make: Callable[[Declaration], "Model"]
    study: Study
    target: Target
    true: float
    k: float
    methods: Methods
    keys: list[Key]
    against: Array

    def answers(
        self, outcomes: Outcomes, index: int, seed: np.random.SeedSequence
    ) -> tuple[Array, BayeskitError | None]:
        model, facts, first = self.make(self.study.holding(outcomes, index)), [], None
        curves = dict[str | None, Curve]()

        def curve(kind: str | None) -> Curve:
            if kind not in curves:
                curves[kind] = curve_of(model._problem, self.target, kind)
                curves.setdefault(curves[kind].kind, curves[kind])
            return curves[kind]

        methods = replace(self.methods, run=Run(seed, 1, False))
        for paradigm, method in self.keys:
            try:
                curve(None)
                facts.append(self._facts(model, paradigm, method, curve, methods))
            except BayeskitError as error:
                facts.append([np.nan] * (FACTS + len(self.against)))
                first = first or error
        return np.ravel(facts), first

    def _facts(
        self, model: "Model", paradigm: str, method: str, curve: Callable[..., Curve], methods: Methods
    ) -> list[float]:
        misleads = None
        if paradigm == "likelihood":
            rows, logs = likelihood_rows(curve(method), self.k), curve(method).log([self.true, *self.against])
            misleads = logs[1:] - logs[0] >= np.log(self.k) - 1e-8
        elif paradigm == "frequentist":
            rows = replace(methods, names=[method]).rows(model._problem, self.target, [curve(None)], False, True)
        else:
            rows = [self._belief(model, method, methods)]
        if np.isnan(rows[0].lower):
            raise NotApplicableError(rows[0].note)
        covers, *holds = (any(row.lower <= value <= row.upper for row in rows) for value in (self.true, *self.against))
        misleads = np.array(holds, dtype=bool) & (not covers) if misleads is None else misleads
        return [
            rows[0].estimate,
            sum(row.upper - row.lower for row in rows),
            covers,
            "Failed" in rows[0].note,
            *misleads,
        ]

    def _belief(self, model: "Model", method: str, methods: Methods) -> Row:
        from bayeskit.api.beliefs import posterior_row

        assert methods.run is not None
        with warnings.catch_warnings(action="ignore", category=BayeskitWarning):
            sampling: dict[str, Any] = {
                "seed": methods.run.seed,
                "draws": 500,
                "log_likelihood": False,
                "progress": False,
            }
            belief = model.conjugate() if method == "conjugate" else model.posterior(**sampling)
            row = posterior_row(self.target.name, belief._marginal(self.target), method, methods.level)
        has_failed = method == "mcmc" and belief.tree.attrs.get("sampling_problems")  # type: ignore[union-attr]
        return replace(row, note="Failed diagnostics.") if has_failed else row


@dataclass(frozen=True)
class _Job:
    trial: Trial
    outcomes: Outcomes

    def __call__(self, replicates: range, seed: np.random.SeedSequence) -> Found:
        seeds = seed.spawn(len(replicates))
        answers = [self.trial.answers(self.outcomes, index, own) for index, own in zip(replicates, seeds, strict=True)]
        return Found(np.array([facts for facts, _ in answers]), next((error for _, error in answers if error), None))


def prepared(
    trial: Trial, pilots: Outcomes, kinds: list[str] | None, posterior: bool | None, against: Array | None
) -> Trial:
    """The trial with the rows that a comparison of such data would have, and with the false values to mislead for."""
    keys, limits, errors, is_listed = dict[Key, None](), list[tuple[float, float]](), [], False
    for index in range(PILOTS):
        model = trial.make(trial.study.holding(pilots, index))
        try:
            default = curve_of(model._problem, trial.target, None)
            keys |= dict.fromkeys(_keys(trial, model, default, kinds, posterior) if len(limits) < 3 else [])
            interval = default.interval(trial.k)
            limits.append((interval.lower, interval.upper))
            is_listed = default._shape.support is not None
        except BayeskitError as error:
            errors.append(error)
    if not limits:
        raise errors[0]
    if against is None:
        typical = [
            each for each in np.quantile(limits, 0.5, 0, method="nearest") if 0 < abs(each - trial.true) < np.inf
        ]
        against = np.array([each if is_listed else rounded(each, abs(each - trial.true) / 300) for each in typical])
    return replace(trial, keys=sorted(keys, key=lambda key: PARADIGMS.index(key[0])), against=against)


def _keys(trial: Trial, model: "Model", default: Curve, kinds: list[str] | None, posterior: bool | None) -> list[Key]:
    problem, target, methods = model._problem, trial.target, trial.methods
    curves = [curve_of(problem, target, each) for each in kinds] if kinds else compared_curves(problem, target, default)
    names = methods.names or [row.method for row in methods.rows(problem, target, [default, *curves], not kinds, False)]
    keys = [("likelihood", each.kind) for each in curves] + [("frequentist", name) for name in names]
    has_priors = all(each.prior or each.range.is_bounded or each.structure for each in model._declaration.reported)
    if not (has_priors if posterior is None else posterior):
        return keys
    try:
        model.conjugate()
    except NotApplicableError:
        model._stated  # noqa: B018
        return [*keys, ("bayesian", "mcmc")]
    return [*keys, ("bayesian", "conjugate")]


class Calibration:
    """From `model.calibrate()`. `table` has a row for each method, and `against` holds the false values."""

    def __init__(self, trial: Trial, outcomes_of: Callable[[int], Outcomes], run: Run, replicates: int | None) -> None:
        has_mcmc = ("bayesian", "mcmc") in trial.keys
        self.replicates, self.truth, self.against = (
            replicates or USUAL_REPLICATES[has_mcmc],
            trial.true,
            trial.against.tolist(),
        )
        self._trial, outcomes = trial, outcomes_of(self.replicates)
        # Data sets that are the same are analysed once.
        flat = np.hstack(
            [part.reshape(self.replicates, -1) for e in outcomes.values() for part in (e.y, e.seen) if part is not None]
        )
        _, first, copies = np.unique(flat, axis=0, return_index=True, return_inverse=True)
        found = run.map(
            _Job(trial, {name: each[first] for name, each in outcomes.items()}), len(first), BLOCKS[has_mcmc], 2
        )
        facts = found.values[copies].reshape(self.replicates, len(trial.keys), -1).swapaxes(0, 1)
        self.table = pd.DataFrame([self._row(key, own) for key, own in zip(trial.keys, facts, strict=True)])
        self._doubtful = int(np.nansum(facts[..., 3]))
        if self.table["failed"].any():
            worst = self.table.loc[self.table["failed"].idxmax()]
            warn(
                f"{worst['failed']:,} of {self.replicates:,} data sets have no {worst['method']} interval, "
                f"and count as not covered. {found.error}",
                ReplicateWarning,
            )

    def _row(self, key: Key, facts: Array) -> dict[str, Any]:
        answered = facts[~np.isnan(facts[:, 2])]
        errors = answered[np.isfinite(answered[:, 0]), 0] - self.truth
        coverage = answered[:, 2].sum() / len(facts)
        return {
            "paradigm": key[0],
            "method": key[1],
            "bias": errors.mean() if len(errors) else np.nan,
            "mse": np.mean(errors**2) if len(errors) else np.nan,
            "coverage": coverage,
            "width": np.quantile(answered[:, 1], 0.5, method="nearest") if len(answered) else np.nan,
            "misleading": answered[:, FACTS:].sum(axis=0).max() / len(facts) if self.against else np.nan,
            "mc_error": np.sqrt(max(coverage * (1 - coverage), 1 / len(facts)) / len(facts)),
            "infinite": len(answered) - len(errors),
            "failed": len(facts) - len(answered),
        }

    def __repr__(self) -> str:
        trial, shown = (
            self._trial,
            [name for name in self.table if name not in ("infinite", "failed") or self.table[name].any()],
        )
        formats: dict[str, Callable[[Any], str]] = dict.fromkeys(
            ("bias", "mse", "width"), lambda value: text.number(value, 3)
        )
        formats |= dict.fromkeys(("coverage", "misleading", "mc_error"), "{:.3f}".format)
        rows = [[formats.get(name, str)(row[name]) for name in shown] for row in self.table.to_dict("records")]
        heading = (
            f"{self.replicates:,} data sets with {trial.target.name} = {self.truth:g}; "
            f"1/{trial.k:g} and {100 * trial.methods.level:g}% intervals"
        )
        notes = [f"Misleading: for {' or '.join(f'{each:g}' for each in self.against)} against the truth."] * bool(
            self.against
        )
        notes += ["Bias and mse leave out the estimates that are infinite or not unique."] * ("infinite" in shown)
        notes += [f"{self._doubtful:,} MCMC runs failed their diagnostics, and are counted as they are."] * bool(
            self._doubtful
        )
        return "\n".join([heading, "", *text.aligned(shown, rows, set(range(2, len(shown)))), "", *notes]).rstrip()
