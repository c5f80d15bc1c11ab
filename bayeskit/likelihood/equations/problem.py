"""Estimating equations that a user wrote, prepared for the likelihood path."""

from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from bayeskit.declaration.components import own
from bayeskit.declaration.distributions.mean_zero import EQUATIONS, MeanZero
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.model import Declaration
from bayeskit.errors import DataError, ModelError, listing
from bayeskit.likelihood import nodes
from bayeskit.likelihood.equations.systems import Part, System
from bayeskit.likelihood.independent import IndependentUnits
from bayeskit.likelihood.lowering import ONE, ZERO
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.objective import RowObjective
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.terms import Term, lower_terms
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.whitening import whiten


class EquationProblem(Problem):
    is_declared = False

    def __init__(self, declaration: Declaration) -> None:
        unfit = [p.name for p in declaration.parameters.values() if p.range.whole or p.structure]
        if unfit or declaration.effects:
            raise ModelError(
                f"Estimating equations take parameters that are real, positive or bounded, and "
                f"{listing(unfit or [each.name for each in declaration.deviations])} is not. Use bk.Model."
            )
        cast("MeanZero", declaration.observations[EQUATIONS].distribution).require_smooth()
        super().__init__(declaration)

    def _lowered_terms(self) -> tuple[list[Term], range]:
        return lower_terms(self.declaration, self.layout, block=range(0))

    def require_declared(self, subject: str) -> None:
        self.declaration.require_distribution(subject)

    @cached_property
    def full(self) -> Likelihood:
        self.declaration.require_distribution("It")
        raise AssertionError

    @cached_property
    def squares(self) -> RowObjective:
        """Least squares on the equations' values in each row, which gives coordinates and starts."""
        (term,) = self.terms
        trees = own("equation", term.arguments)
        if any(isinstance(leaf, nodes.Total) for leaf in nodes.leaves(*trees)):
            raise ModelError("An equation is about one row, so bk.mean or bk.sum in it may hold only data.")
        terms = [replace(term, distribution=Normal, arguments={"mu": tree, "sigma": ONE}) for tree in trees]
        return RowObjective(terms, self.layout, range(0))

    @cached_property
    def system(self) -> System:
        term, units = self.rowwise[0].informative(), IndependentUnits(self.declaration)
        bind, instruments = nodes.predictor_mapper(self.squares.bind), _instruments(term)
        trees, width = own("equation", term.arguments), instruments.shape[1]
        parts = [
            Part(bind(tree), term, units, Predictor(ZERO, index * width + np.arange(width), instruments))
            for index, tree in enumerate(trees)
        ]
        return System(parts, units, len(trees) * width, self.squares.size)


def _instruments(term: Term) -> Array:
    """Orthonormal combinations of them, so that a plain sum of squares is two-stage least squares."""
    columns = own("instrument", term.arguments)
    if not columns:
        return np.ones((1, 1))
    matrix = np.array([np.broadcast_to(column, len(term.y)) for column in columns])
    shares = term.weights / term.weights.sum()
    basis = whiten([(np.arange(len(columns)), matrix.T, shares)], np.sqrt(matrix**2 @ shares)).basis
    if not basis.size:
        raise DataError("Every instrument is zero in every row. Check the columns in instruments=.")
    return (basis.T @ matrix).T
