"""How a model's random effects are put to the sampler, from what its likelihood says of them."""

from dataclasses import dataclass, field

import numpy as np

from bayeskit.bayes.conditioning import Evidence, evidence_of
from bayeskit.declaration.drawing import Values
from bayeskit.declaration.effects import Effect
from bayeskit.declaration.model import Declaration
from bayeskit.errors import BayeskitError
from bayeskit.likelihood.mixed.linear import Linear
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.mixed.predicted import Predicted
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.mixed.structure import Structure
from bayeskit.numerics.arrays import spans

# An effect is centred if a typical group's rows leave at most this share of its variance, and if all the groups
# together are this much log-likelihood away from an SD of zero, where a centred effect has its funnel.
UNEXPLAINED, CLEAR_OF_ZERO = 0.25, 6.0
# With the effects integrated out, NUTS needs about this many times fewer gradients for each effective draw.
FEWER_GRADIENTS = 2


@dataclass(frozen=True)
class Arrangement:
    """For a sampler: the `marginal` likelihood if the effects are integrated out, or else the `evidence` on each.

    `starts` hold values of the parameters near the maximum. With none of these, effects are merely scaled.
    The `centred` effects are those that `to_pymc` would centre.
    """

    starts: list[Values] = field(default_factory=list)
    centred: frozenset[str] = frozenset()
    marginal: MixedObjective | None = None
    evidence: list[Evidence] = field(default_factory=list)


def _fitted(declaration: Declaration) -> tuple[MixedProblem, Predicted] | None:
    try:
        # Only the neighbourhood of the maximum matters here, so Laplace's approximation will do.
        problem = MixedProblem(declaration.with_quadrature(1))
        return problem, Predicted(problem, problem.full)
    except BayeskitError:
        # Proper priors give a posterior even where the likelihood has no maximum.
        return None


def _centred(problem: MixedProblem, predicted: Predicted) -> frozenset[str]:
    effects = (effect for effect in problem.declaration.effects if _is_well_informed(problem, predicted, effect))
    return frozenset(name for effect in effects for name in effect.names)


def centred_effects(declaration: Declaration) -> frozenset[str]:
    """The names of those that are better as free variables themselves than scaled from standard normal ones."""
    fitted = _fitted(declaration) if declaration.effects else None
    return _centred(*fitted) if fitted else frozenset()


def arranged(declaration: Declaration) -> Arrangement:
    if not declaration.effects or (fitted := _fitted(declaration)) is None:
        return Arrangement()
    (problem, predicted), objective = fitted, fitted[0].as_declared.full.objective
    assert isinstance(objective, MixedObjective)
    with np.errstate(all="ignore"):
        starts = list(map(problem.layout.natural, objective.free(objective.starts())))
        if _is_faster(problem, objective):
            return Arrangement(starts, _centred(*fitted), objective)
        unscaled, values = declaration.unscaled, declaration.unscaled_values(starts[0] | predicted.deviations)
        evidence = evidence_of(unscaled, Structure(unscaled, problem.layout), values)
    return Arrangement(starts, _centred(*fitted), None, evidence)


def _is_well_informed(problem: MixedProblem, predicted: Predicted, effect: Effect) -> bool:
    own = problem.structure.columns(effect)
    covariances = np.moveaxis(predicted.covariances[own, own][..., effect.groups.first_rows], -1, 0)
    left = np.clip(np.linalg.eigvalsh(np.nan_to_num(covariances, nan=1.0))[:, -1], 1e-12, 1.0)
    return bool(np.median(left) < UNEXPLAINED and np.sum(1 / left - 1 + np.log(left)) / 2 > CLEAR_OF_ZERO)


def _is_faster(problem: MixedProblem, objective: MixedObjective) -> bool:
    """The times of one gradient are rough, in microseconds."""
    engine = objective.engine
    if not isinstance(engine, Linear) or problem.setting.plain is not None:
        return False
    rest = engine.products.pattern.rest
    marginal = 150 + 0.05 * engine.cost + (0 if rest is None else 250 + 5e-5 * rest.bins * rest.side**3)
    return bool(marginal < FEWER_GRADIENTS * (20 + 0.01 * objective.rows * problem.structure.width))


def drawn_back(objective: MixedObjective, values: Values, rng: np.random.Generator) -> Values:
    """An exact draw of the deviations, given the outcomes, for each draw of the parameters."""
    engine, structure = objective.engine, objective.setting.structure
    assert isinstance(engine, Linear)
    free = structure.layout.free(values)
    points, pattern = objective.standard(free.reshape(-1, free.shape[-1])), engine.products.pattern
    drawn = [np.empty((width, len(points), count)) for width, count in zip(pattern.widths, pattern.counts, strict=True)]
    for batch in spans(len(points), 500_000 // engine.products.cost):
        inputs, factors = objective.split(points[batch])
        sigma = np.exp(inputs[:, -1:])
        parts = engine.products.draw(
            np.moveaxis(factors, 0, -1) / sigma[:, 0], engine.residuals(inputs[:, :-1]) / sigma, rng
        )
        for whole, own, part in zip(drawn, pattern.columns, parts, strict=True):
            whole[:, batch] = np.tensordot(engine.whitener[own, own], part * sigma, 1)
    rows = (row.reshape(*free.shape[:-1], -1) for whole in drawn for row in whole)
    return dict(zip(structure.names, rows, strict=True))
