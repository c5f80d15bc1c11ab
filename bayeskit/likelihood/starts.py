"""Starting points: a least-squares guess, and for nonlinear models a search at the data's own scales."""

from typing import TYPE_CHECKING

import numpy as np

from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.operations import OPERATIONS
from bayeskit.likelihood import nodes
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow, Solver
from bayeskit.numerics.newton import Local

if TYPE_CHECKING:
    from bayeskit.likelihood.objective import RowObjective

MOST_STARTS = 24
SCREENED = 2000
ROWS_SCREENED = 400


def _guesses(term: Term, flat: bool) -> list[tuple[Predictor, Array]]:
    """Each predictor that is directly an argument's link, with rough values for it."""
    guesses = []
    for name, rough in term.distribution.guess(term.y, term.known).items():
        form = nodes.linear_form(term.arguments[name])
        if form is not None:
            link = OPERATIONS[form[0]].link if form[0] != "identity" else None
            rough = rough.mean(keepdims=True) if flat else rough
            linked = link(rough) if link else rough
            if not np.isfinite(linked).all():
                linked = np.nan_to_num(
                    link(rough.mean(keepdims=True)) if link else rough, posinf=0.0, neginf=0.0
                )
            guesses.append((form[1], linked))
    return guesses


def guess_point(terms: list[Term], size: int, levels: int, flat: bool = False) -> Array:
    """The least-squares fit of the predictors to rough values: row by row or, if `flat`, to their mean."""
    origin = np.zeros(size)
    squares = Local(0.0, np.zeros(size), Arrow.zeros(levels, size - levels))
    for term in terms:
        for predictor, rough in _guesses(term, flat):
            misfit = RowSum(nodes.call(Normal, rough, predictor, 1.0), term.weights, levels)
            squares = squares.plus(misfit.local(origin))
    information = squares.information
    return Solver(information.plus_diagonal(1e-9 * information.whole_diagonal())).solve(squares.gradient)


def scattered_points(objective: "RowObjective", guess: Array) -> Array:
    """The user's start and the guess; then, unless one of those must lead to the maximum, varied others."""
    coordinates, layout = objective.coordinates, objective.layout
    free, stated = coordinates.free(guess), np.zeros(layout.size, dtype=bool)
    for name, parameter in layout.parameters.items():
        if parameter.start is not None:
            free[layout.block(name)] = parameter.range.unconstrain(parameter.start.astype(float))
            stated[layout.block(name)] = True
    first = [coordinates.standard(free)] * bool(stated.any()) + [guess]
    if objective.has_walls:
        flat = guess_point(objective.bound, objective.size, objective.levels, flat=True)
        first += [flat * share for share in (1.0, 0.5, 2.0, 0.1, 10.0, 0.01)]
    points = np.array(first)
    if objective.has_walls or not objective.unimodal or stated.any():
        points = points[np.isfinite(objective.values(points))][: 1 + bool(stated.any())]
    if objective.unimodal and len(points):
        return points
    others = _screened(objective, free, stated)
    return np.vstack([points, others[np.isfinite(objective.values(others))]])


def _screened(objective: "RowObjective", base: Array, stated: Array) -> Array:
    """The best of many random points, each parameter drawn at a scale that occurs in the data."""
    rng = np.random.default_rng(0)
    layout, coordinates = objective.layout, objective.coordinates
    count = max(MOST_STARTS, min(SCREENED, 2_000_000 // layout.size))
    scales = _scales(objective.terms, rng)
    guessed = np.zeros(layout.size, dtype=bool)
    for term in objective.terms:
        for predictor, _ in _guesses(term, flat=True):
            guessed[predictor.columns] = True
            if predictor.level is not None:
                guessed[predictor.level] = True
    candidates = np.tile(base, (count, 1))
    for name, parameter in layout.parameters.items():
        shape, within = (count, parameter.length), parameter.range
        pool = rng.integers(len(scales), size=count)
        magnitudes = scales[pool, rng.integers(scales.shape[1], size=count), None] * rng.lognormal(
            0, 0.3, shape
        )
        if within.is_bounded:
            drawn = rng.normal(0, 1.5, shape)
        elif within.is_real:
            signs = rng.choice([1.0, -1.0], (count, 1), p=[0.65, 0.35])
            drawn = magnitudes * signs * (rng.random(shape) < (0.9 if parameter.length == 1 else 0.5))
        else:
            drawn = np.log(np.abs(magnitudes)) * (1 if within.upper == np.inf else -1)
        # A value that was stated or guessed is usually kept, so that the search is spent on the others.
        block = layout.block(name)
        kept = (guessed | stated)[block] & (rng.random((count, 1)) < 0.8)
        candidates[:, block] = np.where(kept, base[block], drawn)
    values = sum(_thinned(term).values(candidates) for term in objective.terms)
    ranked = np.argsort(-np.where(np.isfinite(values), values, -np.inf), kind="stable")
    _, distinct = np.unique(values[ranked], return_index=True)
    ranked = ranked[np.sort(distinct)]
    # The best few lie in one basin, so the rest are taken at widening steps down the ranking.
    picks = np.unique(np.geomspace(1, max(len(ranked) / 4, 1), MOST_STARTS).round()).astype(int) - 1
    return coordinates.standard(candidates[ranked[picks]])


def _thinned(term: Term) -> RowSum:
    if len(term.y) > ROWS_SCREENED:
        term = term.take(np.linspace(0, len(term.y) - 1, ROWS_SCREENED).astype(int))
    walls = term.walls()
    density = term.log_density()
    return RowSum(
        density if walls is None else nodes.call("add", density, nodes.call("multiply", 0.0, walls)),
        term.weights,
    )


def _scales(terms: list[Term], rng: np.random.Generator, draws: int = 64) -> Array:
    """Pools of values, one a row: one, the outcomes, their spread, and each input with its reciprocal."""
    pools = [np.ones(draws)]
    for term in terms:
        outcomes = term.y / np.maximum(term.known.get("n", 1.0), 1.0)
        sampled = rng.choice(outcomes, draws)
        pools += [sampled, sampled, np.full(draws, outcomes.std())]
        for leaf in nodes.leaves(*term.arguments.values()):
            # A positive input that multiplies an exponential has become a logarithm in an offset.
            inputs = (
                [*leaf.matrix.T[:8], leaf.offset, np.exp(leaf.offset)]
                if isinstance(leaf, Predictor)
                else [leaf]
            )
            for values in (rng.choice(values, draws) for values in inputs if len(values) > 1):
                pools += [values, 1 / values, sampled / values]
    scales = np.array(pools)
    return np.where(np.isfinite(scales) & (scales != 0), scales, 1.0)
