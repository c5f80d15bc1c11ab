"""Solving estimating equations from rough starts, whatever the units of each."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import linalg

from bayeskit.errors import BayeskitError, ConvergenceError, NotEstimableError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.climbing import climb
from bayeskit.likelihood.equations.systems import System
from bayeskit.likelihood.nodes import Call, Node
from bayeskit.likelihood.objective import Objective, RowObjective
from bayeskit.likelihood.sufficiency import is_scalar
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.arrow import Arrow, positive
from bayeskit.numerics.newton import Local, maximise

ADVICE = (
    "They may have none that is finite and inside the parameters' ranges. If they do, give rough values, as in "
    "bk.real('slope', start=2)."
)
MOST_STEPS = 40
# In the equations' standard errors: a step that ends the search, and one that is only rounding error if it recurs.
LAST_STEP, ROUNDING = 1e-10, 1e-6
# With its rows and columns scaled, a Jacobian's singular value below this is zero.
SINGULAR = 1e-9


def sizes(system: System, point: Array) -> Array:
    return positive(system.at(point[None]).sizes)


def _studentised(system: System, point: Array) -> Local:
    """Minus half of the squares of asinh(t), where t is each equation's sum over its spread, linearised.

    An equation that only fades away as a parameter runs off is no nearer to zero on this scale, and one that is out by
    orders of magnitude is nearly linear in a positive parameter's logarithm.
    """
    values, counts = system.at(point[None]), system.units.counts
    sums = values.sums[0]
    # An equation that is the same in every row is measured against its own size.
    centred = values.vectors[0] - (1 - 1e-6) * sums[:, None] / counts.sum()
    squares = positive(centred**2 @ counts)
    widening = np.vstack(
        [values.gradients(axis[None], counts * own) for axis, own in zip(np.eye(len(sums)), centred, strict=True)]
    )
    slopes = (values.jacobian(counts) - widening * (sums / squares)[:, None]) / np.sqrt(squares + sums**2)[:, None]
    misses = np.arcsinh(sums / np.sqrt(squares))
    return Local(-float(misses @ misses) / 2, -misses @ slopes, Arrow.of(slopes.T @ slopes))


def _factors(tree: Node) -> list[Node]:
    if isinstance(tree, Call) and tree.function in ("multiply", "divide"):
        return [part for each in tree.arguments[: 1 + (tree.function == "multiply")] for part in _factors(each)]
    return [tree]


def _residual(tree: Node) -> Node:
    """The one factor of an equation that holds parameters, differs by row and may change sign; or else all of it."""
    found = [
        each
        for each in _factors(tree)
        if nodes.predictors(each) and not is_scalar(each) and (span := nodes.bounds(each)).lower < 0 < span.upper
    ]
    return found[0] if len(found) == 1 else tree


def starts(base: RowObjective, system: System) -> Iterator[Array]:
    """Those of least squares on the rows. It favours any factor that can fade away, so those are first left out."""
    residuals = [_residual(term.arguments["mu"]) for term in base.terms]
    if any(each is not term.arguments["mu"] for each, term in zip(residuals, base.terms, strict=True)):
        terms = [replace(t, arguments=t.arguments | {"mu": e}) for e, t in zip(residuals, base.terms, strict=True)]
        bare = RowObjective(terms, base.layout, range(0))
        summits = filter(None, (climb(bare, start, steps=MOST_STEPS) for start in bare.starts()[:3]))
        yield from (base.standard(bare.free(each.point)) for each in sorted(summits, key=lambda each: -each.value))
    yield from base.starts()[: 1 if system.is_linear else None]


def approached(system: System, start: Array, logarithmic: Array) -> Array | None:
    """A point at which every equation is as nearly met as a search from this start can make it."""
    ascent = maximise(partial(_studentised, system), start, logarithmic, steps=MOST_STEPS, enough=1e-6)
    return None if ascent is None else ascent.point


def _rank(jacobian: Array) -> int:
    scaled = np.nan_to_num(jacobian / positive(np.abs(jacobian).max(axis=0)), posinf=0.0, neginf=0.0)
    return int(np.linalg.matrix_rank(scaled, SINGULAR))


def least_squares(system: System, point: Array) -> Array | None:
    """The least plain sum of squares beside a point, if it is an isolated one, by Gauss and Newton's full steps.

    Pivoted QR on rows in falling order stays accurate even if the equations differ by many orders of magnitude.
    """
    counts, previous = system.units.counts, np.inf
    for _ in range(MOST_STEPS):
        values = system.at(point[None])
        sums, jacobian = values.sums[0], values.jacobian(counts)
        own = positive(values.sizes)
        relative = jacobian / own[:, None]
        if not np.isfinite(relative.sum() + sums.sum()) or _rank(relative) < len(point):
            return None
        order, units, step = np.argsort(-own), np.abs(relative).max(axis=0), np.zeros(len(point))
        rotation, triangle, pivots = linalg.qr(jacobian[order] / units, mode="economic", pivoting=True)
        step[pivots] = -linalg.solve_triangular(triangle, sums[order] @ rotation) / units[pivots]
        point, length = point + step, float(np.linalg.norm(relative @ step))
        if system.is_linear or length < LAST_STEP or previous <= length < ROUNDING:
            return point
        if length > 10 * max(previous, 1.0):
            return None
        previous = length
    return None


def is_same(system: System, first: Array, second: Array) -> bool:
    """Whether two points are a negligible share of a standard error apart."""
    values = system.at(first[None])
    return bool(np.linalg.norm(values.jacobian(system.units.counts) @ (second - first) / positive(values.sizes)) < 1e-4)


def no_solution(base: Objective, system: System) -> BayeskitError:
    jacobians = (system.at(e[None]).jacobian(system.units.counts) / sizes(system, e)[:, None] for e in base.starts())
    rank = max(map(_rank, jacobians), default=system.size)
    if rank < system.size:
        return NotEstimableError(
            f"The equations determine only {rank} combinations of {system.size} parameters. "
            "Add an equation or an instrument that bears on the rest."
        )
    return ConvergenceError(f"No solution of the equations was found. {ADVICE}")
