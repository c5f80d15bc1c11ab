"""Recognising a normal linear model with one unknown spread, and its residuals."""

from dataclasses import dataclass

import numpy as np

from bayeskit.declaration.distributions.lognormal import LogNormal
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.nodes import Node, Predictor
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.spreads import are_normal, common_sigma
from bayeskit.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class LinearModel:
    """Each row's SD is `sigma`, a function of the parameter at `position`, times that row's known factor."""

    sigma: Node
    position: int
    factors: list[Array]
    count: float
    freedom: float


def linear_model(problem: Problem, is_free_form: bool = False) -> LinearModel:
    """Raises `NotApplicableError`, with the reason, for any other kind of model.

    If the mean `is_free_form`, it is the caller who must show that its values fill a linear space.
    """
    terms = problem.terms
    if (
        problem.integers
        or problem.declaration.effects
        or not are_normal(terms)
        or (not is_free_form and any(isinstance(term.arguments["mu"], nodes.Call) for term in terms))
    ):
        raise NotApplicableError(
            "The residual likelihood needs uncensored normal outcomes whose mean is linear in real parameters."
        )
    spread = nodes.predictors(*(term.arguments["sigma"] for term in terms))
    if not spread:
        raise NotApplicableError("The SD is known, so the residuals say nothing about any parameter.")
    common = common_sigma(terms, problem.layout.size)
    positions, means = nodes.positions(*spread), nodes.positions(*(term.arguments["mu"] for term in terms))
    if common is None or len(positions) != 1 or (positions & means and not is_free_form):
        raise NotApplicableError(
            "The residual likelihood needs one SD parameter that all rows share and the mean does not use."
        )
    count = sum(float(term.weights.sum()) for term in terms)
    return LinearModel(common[0], positions.pop(), common[1], count, count - (problem.full.objective.size - 1))


def residual_sum_of_squares(problem: Problem, model: LinearModel) -> float:
    """With each residual divided by its row's factor."""
    full = problem.full
    point = full.summits[0].point
    total = 0.0
    for term, factor in zip(problem.terms, model.factors, strict=True):
        mean = term.arguments["mu"]
        fitted = full.objective.bind(mean).at(point) if isinstance(mean, Predictor) else mean
        y = np.log(term.y) if term.distribution is LogNormal else term.y
        total += float(term.weights @ ((y - fitted) / factor) ** 2)
    return total
