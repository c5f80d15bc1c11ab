"""Starting points: a least-squares guess, and for nonlinear models a search at the data's own scales."""

from typing import TYPE_CHECKING

import numpy as np

from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.likelihood import nodes
from bayeskit.likelihood.modes import is_regression
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.screening import screened_points, through_groups, through_subsets
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow, Solver
from bayeskit.numerics.newton import Local

if TYPE_CHECKING:
    from bayeskit.likelihood.objective import RowObjective


# The most parameters over which a point inside the walls is sought with differenced slopes.
MOST_SEARCHED = 50


def _guesses(term: Term, flat: bool, instead: dict[str, float] | None = None) -> list[tuple[Predictor, Array]]:
    """Each predictor that is directly an argument's link, with rough values for it."""
    found = []
    for name, rough in term.guess().items():
        rough = np.array([instead[name]]) if instead and name in instead else rough
        node = term.arguments[name]
        if isinstance(node, nodes.Call) and node.function == "add" and isinstance(node.arguments[0], np.ndarray):
            # A range that starts above zero.
            rough, node = rough - node.arguments[0], node.arguments[1]
        form = nodes.linear_form(node)
        if form is not None:
            link = OPERATIONS[form[0]].link if form[0] != "identity" else None
            rough = rough.mean(keepdims=True) if flat else rough
            linked = link(rough) if link else rough
            if not np.isfinite(linked).all():
                linked = np.nan_to_num(link(rough.mean(keepdims=True)) if link else rough, posinf=0.0, neginf=0.0)
            found.append((form[1], linked))
    return found


def _least_squares(objective: "RowObjective", flat: bool, instead: dict[str, float] | None = None) -> Array:
    """The least-squares fit of the predictors to rough values: row by row or, if `flat`, to their mean."""
    origin, levels = np.zeros(objective.size), objective.levels
    squares = Local(0.0, np.zeros(objective.size), Arrow.zeros(levels, objective.size - levels))
    for term in objective.bound:
        for predictor, rough in _guesses(term, flat, instead):
            misfit = RowSum(nodes.call(Normal, rough, predictor, 1.0), term.weights, levels)
            squares = squares.plus(misfit.local(origin))
    information = squares.information
    point = Solver(information.plus_diagonal(1e-12 * information.whole_diagonal())).solve(squares.gradient)
    return _with_structures(objective, point)


def _with_structures(objective: "RowObjective", point: Array) -> Array:
    """The point, with any simplex or ordered vector that it breaks put right."""
    for name, parameter in objective.layout.parameters.items():
        if parameter.structure in ("simplex", "ordered"):
            free, block = objective.layout.elements(objective.free(point)), objective.layout.block(name)
            if parameter.structure == "simplex" and free[block].min() <= 1e-12:
                free[block] = 1 / parameter.length
            elif parameter.structure == "ordered" and (np.diff(free[block]) <= 1e-6 * np.abs(free[block]).max()).any():
                free[block] = free[block].mean() + np.linspace(-1, 1, parameter.length) * (free[block].std() or 1.0)
            else:
                continue
            point = objective.standard(free)
    return point


def _feasible(objective: "RowObjective", start: Array) -> Array:
    """A point inside the walls, if least squares on the shortfalls can find one."""
    from scipy.optimize import least_squares

    slacks = [slack for term in objective.bound for slack in term.slacks()]

    def room(point: Array) -> Array:
        return np.nan_to_num(
            np.concatenate([nodes.value(slack, point) for slack in slacks]), posinf=1e100, neginf=-1e100
        )

    size = float(np.abs(room(start)).mean()) or 1.0
    for margin in (1e-1, 1e-3, 1e-5, 1e-8):
        shortfalls = lambda point, margin=margin: np.minimum(room(point) / size - margin, 0.0)  # noqa: E731
        start = least_squares(shortfalls, start, x_scale="jac", ftol=1e-14, xtol=1e-14, gtol=1e-14, max_nfev=100).x
        if room(start).min() > 0:
            break
    return start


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
    particular = _particular_starts(objective, free)
    if len(particular) and not objective.hides_modes and not objective.has_walls:
        points = np.vstack([points, particular])
    else:
        is_known = stated | _guessed(objective.terms, layout.size)
        others = coordinates.standard(screened_points(objective.terms, layout, free, is_known))
        exact = objective.standard(through_groups(objective.terms, free))
        points = np.vstack([points[:-1], others[:3], points[-1:], exact, particular, others[3:]])
    if not np.isfinite(objective.values(points)).any() and any(term.slacks() for term in objective.terms):
        points = _feasible(objective, guess)[None] if objective.size <= MOST_SEARCHED else points
    return points[np.isfinite(objective.values(points))]


def _particular_starts(objective: "RowObjective", free: Array) -> Array:
    """For a regression, the starts that its laws say lead to their other modes."""
    terms, points = objective.terms, [np.zeros((0, objective.size))]
    if is_regression(terms):
        choices = {name: values for term in terms for name, values in term.distribution.other_guesses.items()}
        unknown = {name for term in terms for name in term.arguments.keys() - term.known.keys()}
        points += [
            _least_squares(objective, False, {name: value})[None]
            for name in sorted(choices.keys() & unknown)
            for value in choices[name]
        ]
        if any(term.distribution.has_heavy_tails for term in terms):
            points.append(objective.standard(through_subsets(terms, free, 12 if objective.hides_modes else 4)))
    return np.vstack(points)


def _guessed(terms: list[Term], size: int) -> Array:
    guessed = np.zeros(size, dtype=bool)
    for predictor, _ in (pair for term in terms for pair in _guesses(term, flat=True)):
        guessed[predictor.columns] = True
        if predictor.level is not None:
            guessed[predictor.level] = True
    return guessed
