"""Starts for a nonlinear model: the best of many random points, drawn at the scales that occur in the data."""

import numpy as np

from bayeskit.declaration.ranges import NONNEGATIVE
from bayeskit.likelihood import nodes
from bayeskit.likelihood.layout import Layout
from bayeskit.likelihood.modes import dispersions
from bayeskit.likelihood.nodes import Call, Node, Predictor
from bayeskit.likelihood.row_sums import RowSum
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.distinct import row_codes

MOST_STARTS = 24
CANDIDATES = 500
ROWS_SCREENED = 200
MOST_LINEAR = 16


def screened_points(terms: list[Term], layout: Layout, base: Array, is_known: Array) -> Array:
    """Vectors for the layout. Entries of `base` that are roughly known are usually kept."""
    rng = np.random.default_rng(0)
    terms = [thinned(term) for term in terms]
    drawn = _random_points(layout, _scales(terms, rng), rng)
    kept = is_known & (rng.random((len(drawn), 1)) < 0.8)
    candidates = drawn = np.where(kept, base, drawn)
    for term in terms if layout.size <= MOST_LINEAR else ():
        location = str(term.distribution.location)
        rough = term.guess().get(location)
        if rough is not None and isinstance(term.arguments[location], Call):
            drawn = _with_linear_parts_fitted(term.arguments[location], rough, layout, drawn)
            candidates = np.vstack([candidates[:CANDIDATES], drawn])
    values = _log_likelihoods(terms, candidates)
    # Of the many points on a plateau, those of ordinary size are the better starts.
    is_real = [layout.parameter_at(position).range.is_real for position in range(min(layout.size, MOST_LINEAR))]
    sizes = np.where(is_real, np.log(np.abs(candidates[:, : len(is_real)]) + 1e-30), candidates[:, : len(is_real)])
    values = values - 0.1 * np.maximum(np.abs(sizes - np.nanmedian(sizes, axis=0)) - 3, 0).clip(None, 30).sum(axis=1)
    return candidates[_spread_down_the_ranking(values, MOST_STARTS)]


def through_subsets(terms: list[Term], base: Array, count: int) -> Array:
    """For heavy tails: the best of many fits that pass exactly through a few rows, each with a scale to match."""
    rng, terms = np.random.default_rng(0), [thinned(term) for term in terms]
    points = np.tile(base, (max(MOST_STARTS, min(CANDIDATES, 2_000_000 // len(base) ** 2)), 1))
    for term in terms:
        if term.distribution.has_heavy_tails and term.distribution.is_density and term.location is not None:
            link, mean = term.location
            if link != "identity" or mean.level is not None:
                continue
            design = np.broadcast_to(mean.matrix, (len(term.y), len(mean.columns)))
            rows = np.argsort(rng.random((len(points), len(term.y))), axis=1)[:, : len(mean.columns)]
            misses = (term.y - mean.at(base))[rows][..., None]
            points[:, mean.columns] = base[mean.columns] + (np.linalg.pinv(design[rows]) @ misses)[..., 0]
            scale = nodes.linear_form(list(term.arguments.values())[-1])
            if scale is not None and scale[0] == "exp":
                residuals = np.sort(np.abs(term.y - mean.at(points)), axis=1)
                typical = residuals[
                    np.arange(len(points)), rng.integers(len(term.y) // 4, len(term.y) * 3 // 4 + 1, len(points))
                ]
                logs = np.log(np.maximum(typical, 1e-3 * residuals.mean(axis=1)))
                if 2 * len(mean.columns) >= len(term.y):
                    # Half of the rows are fitted exactly, so the best may be a scale of zero with the heaviest tails.
                    logs[::2], points[::2, dispersions(terms)] = np.log(1e-4 * residuals[::2].mean(axis=1)), -12.0
                points[:, scale[1].columns[0]] = (logs - scale[1].offset[0]) / scale[1].matrix[0, 0]
    values = _log_likelihoods(terms, points)
    return points[_spread_down_the_ranking(values, count)]


def through_groups(terms: list[Term], base: Array) -> Array:
    """Where a group of rows has a spread of its own and can be fitted exactly: that fit, with a tiny spread."""
    points = [np.zeros((0, len(base)))]
    for term in terms:
        scale = nodes.linear_form(list(term.arguments.values())[-1])
        if not (
            term.distribution.is_density
            and term.location
            and term.location[0] == "identity"
            and scale
            and scale[0] == "exp"
        ):
            continue
        mean, spread = term.location[1], scale[1]
        if len(spread.matrix) == 1 or mean.level is not None or spread.level is not None:
            continue
        design, codes = np.broadcast_to(mean.matrix, (len(term.y), len(mean.columns))), row_codes(list(spread.matrix.T))
        sizes = np.bincount(codes)
        for code in np.argsort(sizes)[:8] if len(sizes) <= len(spread.columns) else ():
            rows, point = codes == code, base.copy()
            point[mean.columns] += np.linalg.lstsq(design[rows], (term.y - mean.at(base))[rows])[0]
            if np.abs(term.y - mean.at(point))[rows].max() <= 1e-12 * np.abs(term.y).max():
                point[spread.columns] += np.linalg.lstsq(spread.matrix, -20.0 * rows)[0]
                points.append(point[None])
    return np.vstack(points)


def _log_likelihoods(terms: list[Term], points: Array) -> Array:
    return np.sum([RowSum(term.walled_density(), term.weights).values(points) for term in terms], axis=0)


def _spread_down_the_ranking(values: Array, count: int) -> Array:
    """The best few lie in one basin, so the rest are taken at widening steps down the ranking, and mixed."""
    ranked = np.argsort(-np.where(np.isfinite(values), values, -np.inf), kind="stable")
    ranked = ranked[np.sort(np.unique(values[ranked].round(6), return_index=True)[1])]
    picks = np.unique(np.geomspace(1, max(len(ranked) / 3, min(len(ranked), 8)), count).round()).astype(int) - 1
    return ranked[np.concatenate([picks[::3], picks[1::3], picks[2::3]])]


def thinned(term: Term) -> Term:
    if len(term.y) <= ROWS_SCREENED:
        return term
    return term.take(np.sort(np.random.default_rng(0).choice(len(term.y), ROWS_SCREENED, replace=False)))


def _random_points(layout: Layout, scales: Array, rng: np.random.Generator) -> Array:
    count = max(MOST_STARTS, min(CANDIDATES, 2_000_000 // layout.size))
    points = np.empty((count, layout.size))
    for name, parameter in layout.parameters.items():
        shape, within = (count, parameter.length), parameter.range
        typical = scales[rng.integers(len(scales), size=count), rng.integers(scales.shape[1], size=count), None]
        magnitudes = typical * rng.lognormal(0, rng.choice([0.02, 0.3, 1.0], (count, 1)), shape)
        if parameter.structure == "simplex":
            drawn = rng.dirichlet(np.ones(parameter.length), count)
        elif within.is_bounded:
            drawn = rng.normal(0, 0.7 if parameter.structure else 1.5, shape)
        elif within.is_real:
            signs = rng.choice([1.0, -1.0], (count, 1), p=[0.65, 0.35])
            drawn = magnitudes * signs * (parameter.length == 1 or rng.random(shape) < 0.5)
        else:
            drawn = np.log(np.abs(magnitudes)) * (1 if within.upper == np.inf else -1)
        points[:, layout.block(name)] = np.sort(drawn) if parameter.structure == "ordered" else drawn
    return points


def _with_linear_parts_fitted(mean: Node, rough: Array, layout: Layout, points: Array) -> Array:
    """Refit by least squares the parameters in which the mean is linear, so that only the others need luck."""
    positions = np.arange(layout.size)
    is_positive = np.array([layout.parameter_at(j).range == NONNEGATIVE for j in range(layout.size)])
    is_real = np.array([layout.parameter_at(j).range.is_real for j in range(layout.size)])
    points = np.where(is_real & (points == 0), 1e-3, points)

    def times(factors: Array) -> Array:
        return np.where(is_positive, points + np.log(np.abs(factors)), points * factors)

    here = nodes.value(mean, points)
    columns: dict[int, Array] = {}
    for position in np.flatnonzero(is_real | is_positive).tolist():
        column = nodes.value(mean, times(1.0 + (positions == position))) - here
        tripled = nodes.value(mean, times(1.0 + 2 * np.isin(positions, [*columns, position])))
        misses = np.abs(tripled - here - 2 * sum(columns.values(), column)).max(axis=1)
        if np.nan_to_num(column).any() and np.mean(misses > 1e-9 * np.abs(tripled).max(axis=1)) < 0.01:
            columns[position] = np.broadcast_to(column, np.broadcast_shapes(here.shape, rough.shape))
    if not columns:
        return points
    design = np.nan_to_num(np.stack(list(columns.values()), axis=-1), posinf=0, neginf=0)
    wanted = np.nan_to_num(rough - here + design.sum(axis=-1), posinf=0, neginf=0)[..., None]
    norms = np.abs(design).max(axis=1, keepdims=True) + 1e-300
    design /= norms
    # The ridge keeps a curve that is nearly a constant from being fitted with huge, cancelling parts.
    gram = design.mT @ design + 1e-4 * np.eye(len(columns))
    factors = np.ones(points.shape)
    factors[:, list(columns)] = np.linalg.solve(gram, design.mT @ wanted)[..., 0] / norms[:, 0]
    return times(factors)


def _scales(terms: list[Term], rng: np.random.Generator, draws: int = 64) -> Array:
    """Pools of values, one a row: one, the outcomes, their spread, and each input with its reciprocal."""
    pools = [np.ones(draws)]
    for term in (term for term in terms if term.rows is not None):
        outcomes = term.y / np.maximum(term.known.get("n", 1.0), 1.0)
        sampled = rng.choice(outcomes, draws)
        pools += [sampled, sampled, np.full(draws, outcomes.std())]
        for inputs in (each for leaf in nodes.leaves(*term.arguments.values()) for each in _inputs(leaf)):
            if len(inputs) > 1:
                values = rng.choice(inputs, draws)
                pools += [values, 1 / values, sampled / values]
    scales = np.array(pools)
    return np.where(np.isfinite(scales) & (scales != 0), scales, 1.0)


def _inputs(leaf: Node) -> list[Array]:
    if not isinstance(leaf, Predictor):
        return [leaf]
    # The value at which a parameter cancels the offset is its natural size. For a positive one it is a logarithm.
    balances = (
        [-leaf.offset / coefficient for coefficient in np.unique(leaf.matrix[0])[:2]] if len(leaf.matrix) == 1 else []
    )
    return [*leaf.matrix.T[:8], *balances, *map(np.exp, balances or [leaf.offset])]
