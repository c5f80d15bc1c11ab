"""The marginal likelihood of a normal linear model's residuals (REML), which holds no coefficient."""

import numpy as np

from bayeskit.declaration.distributions.normal import Normal
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.linear_model import linear_model, residual_sum_of_squares
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.objective import RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.quantities import Quantity
from bayeskit.likelihood.terms import Term


def joint(problem: Problem) -> Likelihood:
    def build() -> Likelihood:
        model = linear_model(problem)
        # Orthonormal residual contrasts are independent normals with mean zero, known through their mean square.
        root_mean_square = np.sqrt([residual_sum_of_squares(problem, model) / model.freedom])
        arguments = {"mu": np.zeros(1), "sigma": model.sigma}
        term = Term("residuals", Normal, root_mean_square, arguments, np.array([model.freedom]))
        method = f"the exact likelihood of the residuals, on {model.freedom:,.10g} degrees of freedom"
        return Likelihood(RowObjective([term], problem.layout, problem.block), method, [model.position])

    return problem.shared("marginal", build)


def _is_about_spread(problem: Problem, quantity: Quantity) -> bool:
    position = linear_model(problem).position
    return all(part.level is None and set(part.columns) == {position} for part in nodes.predictors(quantity.height))


def eliminate(problem: Problem, quantity: Quantity) -> tuple[Likelihood, Quantity]:
    if not _is_about_spread(problem, quantity):
        raise NotApplicableError("The residuals' distribution holds the SD alone, and the target depends on the mean.")
    return joint(problem), quantity


def is_default(problem: Problem, quantity: Quantity | None) -> bool:
    stratified_normal = problem.declaration.strata is not None and problem.terms[0].distribution is Normal
    return stratified_normal and quantity is not None and _is_about_spread(problem, quantity)


KIND = Kind(
    "marginal",
    "The mean's parameters are absent from the residuals' distribution.",
    eliminate,
    joint,
    is_default,
)
