"""How a model's random effects are put to the sampler, from what its likelihood says of them."""

from dataclasses import dataclass, field

import numpy as np

from bayeskit.declaration.effects import Effect
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.model import Declaration
from bayeskit.errors import BayeskitError
from bayeskit.likelihood.mixed.linear import Linear
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.mixed.predicted import Predicted
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.numerics.arrays import Array, spans

# An effect is centred if a typical group's rows leave at most this share of its variance, and if all the groups
# together are this much log-likelihood away from an SD of zero, where a centred effect has its funnel.
UNEXPLAINED, CLEAR_OF_ZERO = 0.25, 6.0
# With the effects integrated out, NUTS needs about this many times fewer gradients for each effective draw.
FEWER_GRADIENTS = 25

type Values = dict[str, Array]


@dataclass(frozen=True)
class Arrangement:
    """`centred` effects are free variables themselves, and the others are scaled from standard normal ones.

    `marginal` is the likelihood as declared, if the effects are to be integrated out. `starts` hold values of the
    parameters near the maximum, and of the deviations.
    """

    centred: frozenset[Effect] = frozenset()
    marginal: MixedObjective | None = None
    starts: list[Values] = field(default_factory=list)

    def free_name(self, effect: Effect, index: int) -> str:
        return effect.names[index] + "_z" * (effect not in self.centred)


def arranged(declaration: Declaration) -> Arrangement:
    if not declaration.effects:
        return Arrangement()
    try:
        # Only the neighbourhood of the maximum matters here, so Laplace's approximation will do.
        problem = MixedProblem(declaration.with_quadrature(1))
        predicted, objective = Predicted(problem, problem.full), problem.as_declared.full.objective
        with np.errstate(all="ignore"):
            starts = [
                problem.layout.natural(free) | predicted.deviations for free in objective.free(objective.starts())
            ]
    except BayeskitError:
        # Proper priors give a posterior even where the likelihood has no maximum.
        return Arrangement()
    assert isinstance(objective, MixedObjective)
    centred = frozenset(effect for effect in declaration.effects if _is_well_informed(problem, predicted, effect))
    return Arrangement(centred, objective if _is_faster(problem, objective) else None, starts)


def _is_well_informed(problem: MixedProblem, predicted: Predicted, effect: Effect) -> bool:
    own = problem.structure.columns(effect)
    covariances = np.moveaxis(predicted.covariances[own, own][..., effect.groups.first_rows], -1, 0)
    left = np.clip(np.linalg.eigvalsh(np.nan_to_num(covariances, nan=1.0))[:, -1], 1e-12, 1.0)
    return bool(
        not effect.is_scaled
        and np.median(left) < UNEXPLAINED
        and np.sum(1 / left - 1 + np.log(left)) / 2 > CLEAR_OF_ZERO
    )


def _is_faster(problem: MixedProblem, objective: MixedObjective) -> bool:
    """The times of one gradient are rough, in microseconds."""
    engine = objective.engine
    if not isinstance(engine, Linear) or problem.setting.plain is not None:
        return False
    rest = engine.products.pattern.rest
    marginal = 150 + 0.05 * engine.cost + (0 if rest is None else 250 + 5e-5 * rest.bins * rest.side**3)
    return bool(
        FORCE[0] if FORCE else marginal < FEWER_GRADIENTS * (20 + 0.01 * objective.rows * problem.structure.width)
    )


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


def to_free(declaration: Declaration, arrangement: Arrangement, effect: Effect, values: Values) -> list[Array]:
    """An effect's free variables, from values of the parameters and deviations."""
    if effect in arrangement.centred:
        return [evaluate(declaration.by_level(effect, each), values) for each in effect.components]
    standard: list[Array] = []
    for name, row in zip(effect.names, effect.factor, strict=True):
        *earlier, own = (evaluate(entry, values) for entry in row)
        left = values[name] - sum(entry * z for entry, z in zip(earlier, standard, strict=True))
        standard.append(np.clip(np.nan_to_num(left / own), -4, 4))
    return standard


def from_free(
    declaration: Declaration, arrangement: Arrangement, effect: Effect, free: list[Array], values: Values
) -> Values:
    """The reverse, given the deviations of every earlier effect."""
    if effect in arrangement.centred:
        means = (evaluate(declaration.by_level(effect, each.mean), values) for each in effect.components)
        return {name: own - mean for name, own, mean in zip(effect.names, free, means, strict=True)}
    return {
        name: np.sum([evaluate(entry, values) * z for entry, z in zip(row, free, strict=False)], axis=0)
        for name, row in zip(effect.names, effect.factor, strict=True)
    }


FORCE = []
