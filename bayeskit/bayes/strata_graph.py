"""A `strata()` or Cox model in PyMC: one observed value a stratum, with the conditional or partial density."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NoReturn

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Apply

from bayeskit.bayes.inputs import PythonOp, Tensor
from bayeskit.bayes.variables import plain_labels, safe
from bayeskit.declaration.distributions.cox import Cox
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.strata import Stratified
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.given_totals import GivenTotals
from bayeskit.likelihood.partial import risk_sets
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.risk_sets import Efron, RiskSets

type Law = Callable[..., list[Array]]
"""From the linear predictor and any other inputs, each stratum's log density and then its derivatives."""


class StrataOp(PythonOp):
    """The derivatives are outputs too: by row for the predictor, and by stratum for each other input."""

    def __init__(self, law: Law, codes: Array) -> None:
        self.law, self.codes = law, codes

    def make_node(self, *inputs: Tensor) -> Apply:
        lengths = [int(self.codes.max()) + 1] * (len(inputs) + 1)
        lengths[1] = len(self.codes)
        return Apply(self, [pt.as_tensor(each) for each in inputs], [pt.vector(shape=(length,)) for length in lengths])

    def perform(self, node: Apply, inputs: list[Array], outputs: list[list[Any]]) -> None:
        for storage, values in zip(outputs, self.law(*inputs), strict=True):
            storage[0] = values

    def pullback(self, inputs: list[Tensor], outputs: list[Tensor], cotangents: list[Tensor]) -> list[Tensor]:
        return [
            cotangents[0][self.codes] * outputs[1],
            *(pt.dot(cotangents[0], slope) for slope in outputs[2:]),
        ]


def _partial(sets: RiskSets, codes: Array, predictor: Array) -> list[Array]:
    count, scores = codes.max() + 1, np.zeros(len(predictor))
    with np.errstate(all="ignore"):
        law = Efron(sets, predictor[sets.order, None])
    scores[sets.order] = law.score[:, 0]
    gains = np.bincount(codes[sets.order], law.gains[:, 0], count)
    return [gains + np.bincount(sets.slot_strata[sets.term_slots], law.log_terms[:, 0], count), scores]


def _law_and_inputs(parts: Stratified) -> tuple[Law, list[Expression]]:
    observed, codes = parts.observed, parts.codes
    weights, y = observed.frequencies, observed.outcomes
    if isinstance(observed.distribution, Cox):
        return partial(_partial, risk_sets(y, observed.events, observed.entries, codes, weights), codes), [
            parts.predictor
        ]
    if not isinstance(observed.distribution, Normal):
        trials = np.broadcast_to(observed.known.get("n", 1.0), observed.rows)
        given = GivenTotals(codes, y, None if isinstance(observed.distribution, Poisson) else trials, weights)
        return lambda predictor: list(given.densities_and_scores(predictor)), [parts.predictor]
    sizes = np.bincount(codes, weights)

    def given_means(predictor: Array, sigma: Array) -> list[Array]:
        # Deviations from a stratum's own mean are free of its effect, and have one degree of freedom fewer.
        residuals = y - predictor
        deviations = (residuals - (np.bincount(codes, weights * residuals) / sizes)[codes]) / sigma
        squares = np.bincount(codes, weights * deviations**2)
        density = -squares / 2 - (sizes - 1) * (np.log(sigma) + np.log(2 * np.pi) / 2)
        return [density, weights * deviations / sigma, (squares - (sizes - 1)) / sigma]

    return given_means, [parts.predictor, observed.distribution.arguments["sigma"]]


def observe_by_stratum(model: pm.Model, parts: Stratified, tensor: Callable[[Expression], Tensor]) -> None:
    law, (predictor, *others) = _law_and_inputs(parts)
    inputs = [pt.broadcast_to(tensor(predictor), (parts.observed.rows,)), *map(tensor, others)]
    op = StrataOp(law, parts.codes)
    model.add_coord("stratum", plain_labels(parts.labels))
    pm.CustomDist(
        safe(parts.observed.name),
        parts.totals,  # PyMC reads the variable's shape from its inputs.
        *inputs,
        logp=lambda _, totals, *inputs: op(*inputs)[0],
        random=_no_predictive_draws,
        signature=f"(stratum),(row){',()' * len(others)}->(stratum)",
        observed=parts.totals,
        dims="stratum",
    )


def _no_predictive_draws(*_: Any, **__: Any) -> NoReturn:
    raise NotApplicableError(
        "In PyMC a strata() or Cox model observes its fixed totals. Draw outcomes with model.simulate()."
    )


def stratum_densities(parts: Stratified) -> Callable[[Mapping[str, Array]], Array]:
    """A function from a batch of draws to each stratum's log density in each."""
    law, inputs = _law_and_inputs(parts)

    def densities(draws: Mapping[str, Array]) -> Array:
        count = len(next(iter(draws.values())))
        predictor, *others = (evaluate(each, draws) for each in inputs)
        predictors = np.broadcast_to(predictor, (count, parts.observed.rows))
        return np.array([law(*each)[0] for each in zip(predictors, *others, strict=True)])

    return densities
