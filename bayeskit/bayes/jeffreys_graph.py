"""Jeffreys's prior in its general form: half the log determinant of the expected information."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, cast

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import sympy

from bayeskit.bayes.batches import Values, shape_of
from bayeskit.bayes.densities import TENSOR
from bayeskit.bayes.inputs import Tensor, by_row
from bayeskit.declaration.distributions.categorical import Categories
from bayeskit.declaration.distributions.law import Law
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.symbolic import Symbolic, generated
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.kernels import Kernel, kernel_of
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.lowering import Lowering, compact
from bayeskit.likelihood.nodes import Call
from bayeskit.numerics.arrays import Array


def _floored(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: pt.maximum(TENSOR[name](x), 1e-100)


# A row whose chance underflows has no weight either way, but would give 0 / 0.
FUNCTIONS = TENSOR | {name: _floored(name) for name in ("Ndtr", "Cloglog")}


class _Together(Law):
    """Holds several trees in one kernel, so that they share its symbols."""

    log_density = staticmethod(sympy.Function("Together"))


def log_density(
    declaration: Declaration, parameters: Mapping[str, Tensor], constant: Callable[[Array], Tensor]
) -> Tensor:
    """Up to a constant. `constant` turns data into tensors."""
    layout = Layout(declaration.parameters.values())
    vector = pt.concatenate([pt.atleast_1d(parameters[name]) for name in layout.parameters])
    lower, parts = Lowering(layout, natural=True), []
    for observed in declaration.observed.values():
        trees = compact([lower(each) for each in _arguments(observed)], range(0))
        parts.append((observed, *kernel_of(Call(_Together, tuple(trees)))))
    # Whitening changes the determinant by a constant, and keeps its accuracy where columns are nearly collinear.
    weighted = [(each, observed.frequencies) for observed, _, predictors, _ in parts for each in predictors]
    coordinates, information = Coordinates(weighted, layout.size, range(0)), 0.0
    for observed, kernel, predictors, arrays in (part for part in parts if part[2]):
        values = [constant(p.offset) + pt.dot(vector[p.columns], constant(p.matrix.T)) for p in predictors]
        designs = [np.zeros((coordinates.size, observed.rows)) for _ in predictors]
        for design, bound in zip(designs, map(coordinates.bind, predictors), strict=True):
            design[bound.columns] = bound.matrix.T
        axes, frequencies = list(map(constant, designs)), constant(observed.frequencies * _trials(observed))
        pairs, function = _weights(kernel, cast("type", type(observed.distribution)))
        for (first, second), weight in zip(pairs, function(*values, *map(constant, arrays)), strict=True):
            block = pt.dot(axes[first] * (weight * frequencies), axes[second].T)
            information += block if first == second else block + block.T
    return pt.sum(pt.log(pt.diagonal(pt.linalg.cholesky(information))))


def log_densities(declaration: Declaration, values: Values) -> Array:
    """By chain and draw."""
    inputs = {name: pt.vector() for name in declaration.parameters}
    function = pm.compile(list(inputs.values()), log_density(declaration, inputs, by_row), mode="FAST_COMPILE")
    logs = [function(*(values[name][index] for name in inputs)) for index in np.ndindex(shape_of(values))]
    return np.reshape(logs, shape_of(values))


def _arguments(observed: Observed) -> list[Expression]:
    distribution = observed.distribution
    return (
        distribution.responses() or [] if isinstance(distribution, Categories) else [*distribution.arguments.values()]
    )


def _trials(observed: Observed) -> Array | float:
    is_counted = isinstance(observed.distribution, Categories) and "n" in observed.distribution.arguments
    return evaluate(observed.distribution.arguments["n"], {}) if is_counted else 1.0


@cache
def _weights(kernel: Kernel, distribution: Any) -> tuple[list[tuple[int, int]], Callable[..., list[Tensor]]]:
    """One row's information about each pair of predictors that has any."""
    arguments, symbols = kernel.varying.args, kernel.symbols["predictor"]
    unknown = [index for index, argument in enumerate(arguments) if argument.has(*symbols)]
    matrix = _information(distribution, arguments, unknown)
    slopes = [[argument.diff(symbol) for argument in arguments] for symbol in symbols]
    weights = {
        (k, m): sympy.Add(
            *(sympy.powsimp(slopes[k][i] * matrix[i][j] * slopes[m][j]) for i in unknown for j in unknown)
        )
        for k, m in kernel.pairs
    }
    weights = {pair: weight for pair, weight in weights.items() if weight != 0}
    return list(weights), generated([*symbols, *kernel.symbols["data"]], list(weights.values()), FUNCTIONS)


def _information(distribution: Any, arguments: tuple[Symbolic, ...], unknown: list[int]) -> list[list[Symbolic]]:
    size = len(arguments)
    if issubclass(distribution, Categories):
        return [[1 / arguments[i] if i == j else 0 for j in range(size)] for i in range(size)]
    matrix: list[list[Symbolic]] = [[None] * size for _ in range(size)]
    if hasattr(distribution, "information_matrix"):
        matrix = distribution.information_matrix(*arguments)
    elif hasattr(distribution, "information"):
        location = list(distribution.domains).index(distribution.location)
        matrix[location][location] = distribution.information(*arguments)
    if any(matrix[i][i] is None for i in unknown):
        remedy = "" if distribution.is_built_in() else ", or give the class an information_matrix(...) method"
        raise NotApplicableError(
            f"Jeffreys's prior here needs the information of {distribution.title()} as a formula, and there is none "
            f"for these unknown arguments. State other priors{remedy}."
        )
    return matrix
