"""Starting points: a least-squares guess, and for nonlinear models a search at the data's own scales."""

from typing import TYPE_CHECKING

import numpy as np

from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.likelihood import nodes
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.screening import screened_points
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow, Solver
from bayeskit.numerics.newton import Local

if TYPE_CHECKING:
    from bayeskit.likelihood.objective import RowObjective


def _guesses(term: Term, flat: bool) -> list[tuple[Predictor, Array]]:
    """Each predictor that is directly an argument's link, with rough values for it."""
    found = []
    for name, rough in term.distribution.guess(term.y, term.known).items():
        form = nodes.linear_form(term.arguments[name])
        if form is not None:
            link = OPERATIONS[form[0]].link if form[0] != "identity" else None
            rough = rough.mean(keepdims=True) if flat else rough
            linked = link(rough) if link else rough
            if not np.isfinite(linked).all():
                linked = np.nan_to_num(link(rough.mean(keepdims=True)) if link else rough, posinf=0.0, neginf=0.0)
            found.append((form[1], linked))
    return found


def _least_squares(objective: "RowObjective", flat: bool) -> Array:
    """The least-squares fit of the predictors to rough values: row by row or, if `flat`, to their mean."""
    origin, levels = np.zeros(objective.size), objective.levels
    squares = Local(0.0, np.zeros(objective.size), Arrow.zeros(levels, objective.size - levels))
    for term in objective.bound:
        for predictor, rough in _guesses(term, flat):
            misfit = RowSum(nodes.call(Normal, rough, predictor, 1.0), term.weights, levels)
            squares = squares.plus(misfit.local(origin))
    information = squares.information
    return Solver(information.plus_diagonal(1e-12 * information.whole_diagonal())).solve(squares.gradient)


def starting_points(objective: "RowObjective") -> Array:
    """The user's start and the guess; then, unless one of those must lead to the maximum, varied others."""
    coordinates, layout = objective.coordinates, objective.layout
    guess = _least_squares(objective, flat=False)
    points = guess[None]
    if objective.has_walls:
        flat = _least_squares(objective, flat=True)
        points = np.array([guess, *(flat * share for share in (1.0, 0.5, 2.0, 0.1, 10.0, 0.01))])
        # A point exactly on a wall is no use, and a nudge one way or the other takes it outside.
        nudges = (
            1e-4
            * np.abs(points).max(axis=1, keepdims=True, initial=0)
            * np.random.default_rng(0).normal(size=objective.size)
        )
        points = points[[np.isfinite(objective.values(points + nudges) + objective.values(points - nudges)).argmax()]]
    free, stated = coordinates.free(guess), np.zeros(layout.size, dtype=bool)
    for name, parameter in layout.parameters.items():
        if parameter.start is not None:
            free[layout.block(name)] = parameter.range.unconstrain(parameter.start.astype(float))
            stated[layout.block(name)] = True
    if stated.any():
        points = np.vstack([coordinates.standard(free), points])
    if objective.unimodal and np.isfinite(objective.values(points)).any():
        return points[np.isfinite(objective.values(points))] if len(points) > 1 else points
    is_known = stated | _guessed(objective.terms, layout.size)
    others = coordinates.standard(screened_points(objective.terms, layout, free, is_known))
    points = np.vstack([points[:-1], others[:3], points[-1:], others[3:]])
    return points[np.isfinite(objective.values(points))]


def _guessed(terms: list[Term], size: int) -> Array:
    guessed = np.zeros(size, dtype=bool)
    for predictor, _ in (pair for term in terms for pair in _guesses(term, flat=True)):
        guessed[predictor.columns] = True
        if predictor.level is not None:
            guessed[predictor.level] = True
    return guessed
