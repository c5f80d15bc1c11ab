"""Marginal likelihoods: of a statistic whose distribution holds no nuisance parameter.

The statistic is a normal linear model's residuals (REML), a t statistic or a sample correlation.
"""

from collections.abc import Callable

import numpy as np

from bayeskit.declaration.components import own
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.ranges import Range
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.kinds.base import Kind
from bayeskit.likelihood.linear_model import LinearModel, linear_model, residual_sum_of_squares
from bayeskit.likelihood.lines import Line
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.modes import is_saturated_multinormal
from bayeskit.likelihood.objective import RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.quantities import Height, Quantity
from bayeskit.likelihood.scales import Tabulated, monotone_in, nested
from bayeskit.likelihood.shapes import Shape
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.pivots import noncentral_t, sample_correlation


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


class OfStatistic(Line):
    """`density` is the log density of the statistic, as a function of the target's height."""

    def __init__(
        self,
        name: str,
        scale: Range | Tabulated,
        density: Callable[[Array], Array],
        seed: float,
        spread: float,
        method: str,
    ) -> None:
        super().__init__(name, scale, [seed], spread)
        self._density, self._method = density, method

    def function(self, heights: Array) -> Array:
        return self._density(heights)

    @property
    def method(self) -> str:
        return self._method

    @property
    def is_true(self) -> bool:
        return True


def _is_about_spread(problem: Problem, quantity: Quantity) -> bool:
    position = linear_model(problem).position
    return all(part.level is None and set(part.columns) == {position} for part in nodes.predictors(quantity.height))


def _standardised(problem: Problem, target: Target, model: LinearModel) -> Shape | None:
    """The noncentral t likelihood, if the target is a monotone function of a contrast over the SD."""
    node, objective, summit = problem.lowered(target), problem.full.objective, problem.full.summits[0]
    estimates, solve = objective.free(summit.point), summit.frame.solver.solve
    sigma = float(nodes.value(model.sigma, estimates)[0])
    # Coefficients about an SD from their estimates, each with another SD.
    moves = solve(np.random.default_rng(0).normal(size=(4, objective.size))) * model.count / sigma
    points = objective.free(summit.point + moves)
    points[:, model.position] = estimates[model.position] + np.array([-1.0, -0.3, 0.4, 1.0])
    along_sigma = objective.standard(1.0 * (np.arange(len(estimates)) == model.position))
    for inner in nested(node):
        # Times the SD, it must be linear in the coefficients and free of the SD.
        product = nodes.call("multiply", inner, model.sigma)
        contrast, found = Height(product, objective).local(summit.point), nodes.value(product, points)[:, 0]
        misses = found - contrast.value - (objective.standard(points) - summit.point) @ contrast.gradient
        error = float(np.sqrt(contrast.gradient @ solve(contrast.gradient)))
        is_contrast = np.abs([*misses, contrast.gradient @ along_sigma]).max() < 1e-7 * (error + np.abs(found).max())
        if is_contrast and (monotone := monotone_in(node, inner)):
            t = monotone[0] * contrast.value / (error * np.sqrt(model.count / model.freedom))
            return _noncentral(target.name, monotone[1], t, model.freedom, error / sigma)
    return None


def _noncentral(name: str, scale: Range | Tabulated, t: float, freedom: float, factor: float) -> Shape:
    """The target's height is `factor` times the noncentrality."""
    method = f"the exact likelihood of t = {t:.6g}, noncentral on {freedom:,.10g} degrees of freedom"
    spread = factor * np.sqrt(1 + t**2 / (2 * freedom))
    return OfStatistic(
        name, scale, lambda heights: noncentral_t(t, freedom, heights / factor), t * factor, spread, method
    )


def _correlation(problem: Problem, target: Target) -> Shape:
    (term,), quantity, layout = problem.terms, problem.quantity(target), problem.layout
    position, full = quantity.position(layout.size), problem.full
    pairs = [node for node in own("corr", term.arguments) if position in nodes.predictors(node)[0].columns]
    if not pairs or quantity.contrast is None:
        raise NotApplicableError("Of a multivariate normal's parameters, only a correlation has one.")
    width = len(own("mu", term.arguments))
    freedom = term.weights.sum() - (full.objective.size - width * (width + 1) / 2) / width
    if not full.summits[0].settled:
        raise NotApplicableError("The correlation's estimate is at an end of its range.")
    estimates, axis = full.objective.free(full.summits[0].point), quantity.contrast.coefficients(layout.size)
    r, seed = float(nodes.value(pairs[0], estimates)[0]), float(quantity.contrast.at(estimates)[0])

    def density(heights: Array) -> Array:
        rho = nodes.value(pairs[0], estimates + np.outer(heights - seed, axis / (axis @ axis)))[:, 0]
        return sample_correlation(r, freedom, 2 * np.arctanh(rho))

    method = f"the exact likelihood of the sample correlation r = {r:.6g}, on {freedom:,.10g} degrees of freedom"
    return OfStatistic(target.name, quantity.scale, density, seed, problem.profile(full, quantity).anchor[1], method)


def eliminate(problem: Problem, target: Target) -> Shape:
    with np.errstate(all="ignore"):
        if not problem.integers and is_saturated_multinormal(problem.terms):
            return _correlation(problem, target)
        model, quantity = linear_model(problem), problem.quantity(target)
        if _is_about_spread(problem, quantity):
            return problem.profile(joint(problem), quantity)
        problem.require_estimable(quantity, problem.full.objective)
        standardised = None if quantity.contrast is not None else _standardised(problem, target, model)
    if standardised is None:
        raise NotApplicableError(
            "The target depends on the mean, and only the SD or a contrast of means divided by it has a statistic "
            "that is free of the other parameters."
        )
    return standardised


def is_default(problem: Problem, target: Target | None) -> bool:
    stratified_normal = problem.declaration.strata is not None and problem.terms[0].distribution is Normal
    return stratified_normal and target is not None and _is_about_spread(problem, problem.quantity(target))


KIND = Kind(
    "marginal",
    "Nuisance parameters are absent from a statistic's distribution.",
    eliminate,
    joint,
    is_default,
    eliminate,
)
