"""Where the search for a mixed model's maximum begins."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from bayeskit.errors import BayeskitError
from bayeskit.likelihood import nodes
from bayeskit.likelihood.climbing import Summit, climb
from bayeskit.likelihood.maximum import IRRELEVANT_DROP, Likelihood
from bayeskit.likelihood.mixed.charts import FLOOR, Part
from bayeskit.likelihood.mixed.linear import Linear
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.mixed.rivals import climbed_elsewhere, varied
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.shortcuts import plane
from bayeskit.numerics.arrays import Array

# Multiples of the effects' resolution, for a family that has no closed form to scan.
LADDER = 10 ** np.arange(-0.25, 3.1, 0.5)
# This many standard errors from a singular covariance, the likelihood there is negligible.
CLEAR = 8.0
LOGARITHMS = np.arange(-24.0, 24.1, 0.5)


def first_starts(objective: MixedObjective) -> Array:
    """In the chart that keeps nothing: where the best guess leads, and then the other guesses and its rivals."""
    guesses = _linear_guesses(objective) if isinstance(objective.engine, Linear) else _scanned_guesses(objective)
    layout, stated = objective.setting.structure.layout, objective.free(guesses[0])
    for name, parameter in layout.parameters.items():
        if parameter.start is not None and layout.positions[name][0] not in objective.chart.folded:
            stated[layout.block(name)] = parameter.range.unconstrain(parameter.start.astype(float))
    if (stated != objective.free(guesses[0])).any():
        guesses = np.vstack([guesses, objective.standard(stated)])
    summit = climb(objective, guesses[0], steps=30)
    if summit is None or not summit.settled:
        return np.vstack([guesses, varied(objective, guesses[0], objective.chart.parts)])
    unclear = [part for part in objective.chart.parts if not _is_clear(objective, summit, part)]
    others = np.vstack([guesses[1:], varied(objective, summit.point, unclear)])
    return np.vstack([summit.frame.point, climbed_elsewhere(objective, summit.point, others, None, IRRELEVANT_DROP)])


def _last_pivot(objective: MixedObjective, part: Part) -> Array:
    """The contrast that is zero where an effect's covariance is singular, in the chart that keeps nothing."""
    return objective.contrasts(1.0 * (np.arange(objective.coordinates.total) == part.folded[-1]))


def _is_clear(objective: MixedObjective, summit: Summit, part: Part) -> bool:
    if not part.folded:
        return True
    pivot = _last_pivot(objective, part)
    return bool(abs(pivot @ summit.point) > CLEAR * np.sqrt(pivot @ summit.frame.solver.solve(pivot)))


def best_singular(likelihood: Likelihood) -> list[float]:
    """For each effect, the highest value at which its covariance is singular: infinite if it is not worth finding."""
    objective, summit, found = likelihood.objective, likelihood.summits[0], []
    assert isinstance(objective, MixedObjective)
    for part in objective.chart.parts:
        if summit.settled and _is_clear(objective, summit, part):
            found.append(-np.inf)
        elif summit.settled and not objective.engine.is_costly:
            pivot = _last_pivot(objective, part)
            start = summit.point - pivot * (pivot @ summit.point) / (pivot @ pivot)
            held = climb(objective, start, plane(objective, pivot, start), steps=25)
            found.append(held.value if held and held.converged else np.inf)
        else:
            found.append(np.inf)
    return found


def carried_over(likelihood: Likelihood) -> Callable[[MixedObjective], Array]:
    """Starts in any chart, from the modes that were found in another."""

    def starts(objective: MixedObjective) -> Array:
        source = likelihood.objective
        assert isinstance(source, MixedObjective)
        points = source.starts()[:1]
        with suppress(BayeskitError):
            points = np.array([summit.anchor.point for summit in likelihood.summits])
            objective.settles_on_levels = likelihood.summits[0].settled
        pairs = list(zip(source.free(points), source.split(points)[1], strict=True))
        return np.array([objective.placed(free, factor, _floor(objective, factor)) for free, factor in pairs])

    return starts


def _floor(objective: MixedObjective, factor: Array) -> float:
    """A maximum that is inside the ranges is carried over as it is."""
    is_inside = np.linalg.svd(factor / objective.engine.resolution[:, None], compute_uv=False).min() > 0.01
    return 1e-9 if is_inside else FLOOR


def _linear_guesses(objective: MixedObjective) -> Array:
    engine, setting, guesses = objective.engine, objective.setting, []
    assert isinstance(engine, Linear)
    for relative in engine.guesses:
        inputs, factor = engine.completed(relative, objective.chart.basis)
        point = (
            setting.coordinates.standard(setting.typical_fits[0])
            if setting.plain
            else np.zeros(setting.coordinates.size)
        )
        point[engine.coefficients] = inputs[:-1]
        free, (log_sigma,) = setting.coordinates.free(point), engine.extra
        if isinstance(log_sigma, Predictor) and len(log_sigma.columns) == 1:
            free[log_sigma.columns] = (inputs[-1] - log_sigma.offset) / log_sigma.matrix[0]
        else:
            free = _swept(objective, free, nodes.predictors(log_sigma), partial(_nearness, log_sigma, inputs[-1]))
        guesses.append(_with_factor(objective, free, factor))
    return np.array(guesses)


def _nearness(tree: nodes.Node, goal: float, vectors: Array) -> Array:
    return -np.abs(nodes.value(tree, vectors)[:, 0] - goal)


def _scanned_guesses(objective: MixedObjective) -> Array:
    setting, engine = objective.setting, objective.engine
    rough = objective.rough
    scaling = objective.determined() & ~setting.unscaled.determined()
    scaling[list(nodes.positions(*setting.spread_predictors))] = False
    guesses = []
    for free in setting.typical_fits:
        free = _swept(
            objective,
            free,
            [Predictor.scalar(j) for j in np.flatnonzero(scaling)],
            lambda v: rough.values(rough.standard(v)),
        )
        points = np.array([_with_factor(objective, free, np.diag(engine.resolution) * rung) for rung in LADDER])
        values = np.full(len(points), -np.inf)
        for index in range(len(points)):
            values[index] = np.nan_to_num(rough.values(points[[index]])[0], nan=-np.inf)
            if values[index] < values.max() - 3:
                break
        guesses.append(points[values.argmax()])
    return np.array(guesses)


def _with_factor(objective: MixedObjective, free: Array, factor: Array) -> Array:
    """The point whose factor is this one or, where the SDs are other expressions, is of about its size."""
    written = [part for part in objective.chart.parts if not part.is_folded]
    free = objective.free(objective.placed(free, factor))

    def closeness(vectors: Array) -> Array:
        sizes = np.linalg.norm(objective.split(objective.standard(vectors))[1], axis=2)
        return -np.sum(np.log((sizes + 1e-300) / np.linalg.norm(factor, axis=1)) ** 2, axis=1)

    used = nodes.positions(*(part for term in objective.terms for part in term.predictors))
    sds = nodes.predictors(*(tree for part in written for tree in part.spread.sds))
    loose = [Predictor.scalar(j) for part in sds for j in part.columns.tolist() if j not in used]
    return objective.standard(_swept(objective, free, loose, closeness))


def _swept(objective: MixedObjective, free: Array, loose: list[Predictor], score: Callable[[Array], Array]) -> Array:
    """Set each entry that the predictors read to the best of a wide range of values, in turn and twice over."""
    positions = list(dict.fromkeys(column for predictor in loose for column in predictor.columns.tolist()))
    for position in positions * (1 + (len(positions) > 1)):
        is_real = objective.setting.structure.layout.parameter_at(position).range.is_real
        values = np.concatenate([np.exp(LOGARITHMS), LOGARITHMS]) if is_real else LOGARITHMS
        vectors = np.tile(free, (len(values), 1))
        vectors[:, position] = values
        # Where a score is level, the value nearest zero is the least likely to be on a plateau.
        scores = np.nan_to_num(score(vectors), nan=-np.inf)
        free = vectors[np.where(scores > scores.max() - 0.3, np.abs(values), np.inf).argmin()]
    return free
