"""The parts of a `strata()` model, and outcomes drawn given each stratum's total."""

from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.censoring import Window
from bayeskit.declaration.distributions.cox import Cox
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.expressions import Apply, Expression, Fold, Take, as_expression, with_children
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observed import Observed
from bayeskit.numerics.arrays import Array, at_rows
from bayeskit.numerics.given_totals import Strata, tilt
from bayeskit.numerics.special import expit


@dataclass(frozen=True)
class Stratified:
    """`predictor` is the linear predictor without the stratum effects, and `codes` each row's stratum."""

    observed: Observed
    predictor: Expression
    codes: Array
    labels: pd.Index

    @property
    def totals(self) -> Array:
        """The sum of each stratum's outcomes or, in a Cox model, its number of events."""
        observed = self.observed
        counted = observed.events if isinstance(observed.distribution, Cox) else observed.outcomes
        return np.bincount(self.codes, observed.frequencies * counted)

    def among(self, strata: range) -> "Stratified":
        """With the rows of these strata alone."""
        if len(strata) == len(self.labels):
            return self
        observed, rows = self.observed, np.flatnonzero((strata.start <= self.codes) & (self.codes < strata.stop))
        known = {name: at_rows(values, rows) for name, values in observed.known.items()}
        windows: dict[str, Any] = {
            name: Window(*(np.broadcast_to(part, observed.rows)[rows] for part in astuple(window)))
            for name in ("censoring", "truncation")
            if (window := getattr(observed, name))
        }
        some = replace(observed, known=known, y=observed.outcomes[rows], weights=observed.frequencies[rows], **windows)
        predictor = Take(rows, children=(self.predictor + np.zeros(observed.rows),))
        labels = self.labels[strata.start : strata.stop]
        return Stratified(replace(some, rows=len(rows)), predictor, self.codes[rows] - strata.start, labels)


def stratified(declaration: Declaration) -> Stratified:
    """A Cox model without `strata()` has one stratum."""
    (observed,) = declaration.observed.values()
    total = observed.distribution.arguments[str(observed.distribution.location)]
    if declaration.strata is None:
        return Stratified(observed, total, np.zeros(observed.rows, dtype=int), pd.RangeIndex(1))
    while isinstance(total, Apply) and total.operation != "add":
        total = total.children[0]
    predictor, effects = total.children
    assert isinstance(effects, Take)
    return Stratified(observed, predictor, effects.positions, declaration.strata.labels)


def without_strata(expression: Expression) -> Expression:
    def visit(current: Expression, children: list[Expression]) -> Expression:
        return as_expression(0.0) if getattr(current, "eliminated", False) else with_children(current, children)

    return Fold(visit)(expression)


def draw_given_totals(declaration: Declaration, values: dict[str, Array], rng: np.random.Generator) -> Array:
    """Outcomes with the same total in each stratum as now, so that no stratum effect is needed."""
    parts = stratified(declaration)
    observed, order = parts.observed, np.argsort(parts.codes, kind="stable")
    strata = Strata(np.unique(parts.codes, return_counts=True)[1])
    predictor = np.broadcast_to(evaluate(parts.predictor, values), observed.rows)[order]
    totals = strata.sums(observed.outcomes[order])
    if isinstance(observed.distribution, Normal):
        drawn = rng.normal(predictor, evaluate(observed.distribution.arguments["sigma"], values))
        drawn += strata.to_rows((totals - strata.sums(drawn)) / strata.sizes)
    elif isinstance(observed.distribution, Poisson):
        rates = np.split(np.exp(predictor - strata.to_rows(strata.maxima(predictor))), strata.starts[1:])
        drawn = np.concatenate(
            [rng.multinomial(int(n), rate / rate.sum()) for n, rate in zip(totals, rates, strict=True)]
        )
    else:
        trials = np.broadcast_to(observed.known.get("n", 1), observed.rows)[order].astype(np.int64)
        drawn = _binomial_given_totals(strata, totals, trials, predictor, rng)
    return drawn[np.argsort(order)]


def _binomial_given_totals(
    strata: Strata, totals: Array, trials: Array, predictor: Array, rng: np.random.Generator
) -> Array:
    """Draw each stratum again until its total is right. Tilting makes that total the likeliest one."""
    drawn = np.where(strata.to_rows(totals) > 0, trials, 0)
    pending = (totals > 0) & (totals < strata.sums(trials))
    chance, rows = np.zeros(len(trials)), strata.to_rows(pending)
    if pending.any():
        with np.errstate(all="ignore"):
            chance[rows] = expit(tilt(Strata(strata.sizes[pending]), totals[pending], trials[rows], predictor[rows]))
    while pending.any():
        rows = strata.to_rows(pending)
        drawn[rows] = rng.binomial(trials[rows], chance[rows])
        pending = strata.sums(drawn) != totals
    return drawn
