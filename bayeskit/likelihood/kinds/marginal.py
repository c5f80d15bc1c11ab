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
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.objective import RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.quantities import Height, Quantity
from bayeskit.likelihood.row_sums import RowSum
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


def _is_about_spread(model: LinearModel, quantity: Quantity) -> bool:
    position = model.position
    return all(part.level is None and set(part.columns) == {position} for part in nodes.predictors(quantity.height))


def _standardised(problem: Problem, target: Target, model: LinearModel) -> Shape | None:
    """The noncentral t likelihood, if the target is a monotone function of a contrast of the means over the SD."""
    node, objective, summit = problem.lowered(target), problem.full.objective, problem.full.summits[0]
    if not summit.settled:
        return None
    estimates, solve = objective.free(summit.point), summit.frame.solver.solve
    sigma = float(nodes.value(model.sigma, estimates)[0])
    # Means about an SD from their estimates, each with another SD.
    pushes = np.random.default_rng(0).normal(size=(4, objective.size)) * np.sqrt(
        summit.frame.information.whole_diagonal()
    )
    moves = solve(pushes)
    points = objective.free(summit.point + moves * np.sqrt(model.count / np.sum(moves * pushes, axis=1))[:, None] / 2)
    points[:, model.position] = estimates[model.position] + np.array([-1.0, -0.3, 0.4, 1.0])
    equivalent = _equivalent_moves(problem, estimates, points, model.position)
    if equivalent is None:
        return None
    for inner in nested(node):
        # Times the SD, it must be linear in the means and free of the SD.
        product = nodes.call("multiply", inner, model.sigma)
        contrast, found = Height(product, objective).local(summit.point), nodes.value(product, points)[:, 0]
        misses = found - contrast.value - objective.standard(equivalent) @ contrast.gradient
        error = float(np.sqrt(contrast.gradient @ solve(contrast.gradient)))
        if np.abs(misses).max() < 1e-6 * (error + np.abs(found).max()) and (monotone := monotone_in(node, inner)):
            t = monotone[0] * contrast.value / (error * np.sqrt(model.count / model.freedom))
            return _noncentral(target.name, monotone[1], t, model.freedom, error / sigma)
    return None


def _equivalent_moves(problem: Problem, estimates: Array, points: Array, position: int) -> Array | None:
    """For each point, the move that would give its means if they were linear, with the SD held. None if none does."""
    terms = [term for term in problem.terms if not isinstance(term.arguments["mu"], np.ndarray)]
    is_free = np.arange(len(estimates)) != position
    if all(isinstance(term.arguments["mu"], Predictor) for term in terms):
        return (points - estimates) * is_free
    if problem.block:
        return None
    axes, slopes, changes = np.eye(len(estimates))[is_free], [], []
    for term in terms:
        mean, rows = term.arguments["mu"], len(term.y)
        parts = RowSum(mean, term.weights).row_slopes(estimates)
        slopes.append(np.sum([part.along(axes) * slope for part, slope in parts], axis=0))
        changes.append(np.broadcast_to(nodes.value(mean, points) - nodes.value(mean, estimates), (len(points), rows)))
    design, change = np.hstack(slopes).T, np.hstack(changes).T
    moves = np.linalg.lstsq(design / (norms := np.abs(design).max(axis=0) + 1e-300), change)[0] / norms[:, None]
    return moves.T @ axes if np.abs(design @ moves - change).max() <= 1e-7 * np.abs(change).max() else None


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
        model, quantity = linear_model(problem, is_free_form=True), problem.quantity(target)
        if _is_about_spread(model, quantity):
            return problem.profile(joint(problem), quantity)
        problem.require_estimable(quantity, problem.full.objective)
        is_linear = all(not isinstance(term.arguments["mu"], nodes.Call) for term in problem.terms)
        standardised = None if is_linear and quantity.contrast is not None else _standardised(problem, target, model)
    if standardised is None:
        raise NotApplicableError(
            "The target depends on the mean, and only the SD or a contrast of linear means over it has a statistic "
            "that is free of the other parameters."
        )
    return standardised


def is_default(problem: Problem, target: Target | None) -> bool:
    stratified_normal = problem.declaration.strata is not None and problem.terms[0].distribution is Normal
    return (
        stratified_normal and target is not None and _is_about_spread(linear_model(problem), problem.quantity(target))
    )


KIND = Kind(
    "marginal",
    "Nuisance parameters are absent from a statistic's distribution.",
    eliminate,
    joint,
    is_default,
    eliminate,
)
