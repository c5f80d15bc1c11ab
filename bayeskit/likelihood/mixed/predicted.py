"""What a fit says of each group's effects: their mode given the outcomes, with the parameters at their estimates."""

from functools import cached_property

import numpy as np
import pandas as pd

from bayeskit.declaration.evaluation import evaluate
from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.mixed.estimates import declared, settled_point
from bayeskit.likelihood.mixed.integrals import EXACT_MODE, Integral
from bayeskit.likelihood.mixed.modes import Mode
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.mixed.pieces import Pieces
from bayeskit.likelihood.mixed.problem import MixedProblem
from bayeskit.likelihood.mixed.structure import has_effects
from bayeskit.numerics.arrays import Array


class Predicted:
    """`values` holds every parameter's. Under REML the coefficients are those of generalised least squares."""

    def __init__(self, problem: MixedProblem, likelihood: Likelihood) -> None:
        objective = likelihood.finite.objective
        if not isinstance(objective, MixedObjective):
            raise NotApplicableError(
                "The fixed effects predict every outcome with certainty, so nothing shows the effects."
            )
        self._problem, self._objective, self._setting = problem, objective, objective.setting
        with np.errstate(all="ignore"):
            point = settled_point(likelihood)
            (self._inputs,), (self._factor,) = objective.split(point[None])
            shift = self._generalised()[0] if likelihood.keeps is not None else 0.0
            self._point = self._setting.coordinates.standard(objective.free(point) + shift)
            # A correlation with an effect that never varies may as well be zero.
            free = declared(likelihood)[0] + shift
            self.values = problem.layout.natural(np.where(np.isnan(free), 0.0, free))

    def _generalised(self) -> tuple[Array, Array]:
        """The coefficients as a vector of the layout, and a root of their covariance."""
        engine = self._objective.engine
        (coefficients,), (root,) = engine.least_squares(self._inputs[None], self._factor[..., None])
        axes = self._setting.coordinates.free(np.eye(self._setting.coordinates.size)[engine.coefficients])
        return coefficients @ axes, root.T @ axes

    def fixed_effects(self) -> pd.DataFrame:
        used = self._problem.coefficients("Generalised least squares")
        if isinstance(self._objective.engine, Integral):
            raise NotApplicableError("Where the residual SD varies, ask this of model.fit(kind='marginal').")
        layout, (free, root) = self._problem.layout, self._generalised()
        table = pd.DataFrame(
            {"estimate": free[used], "se": np.linalg.norm(root[:, used], axis=0)}, map(layout.name_at, used)
        )
        return table.where(np.tile(self._setting.coordinates.determined()[used, None], 2))

    @cached_property
    def _mode(self) -> Mode:
        setting = self._setting
        terms = [term for term in setting.terms if has_effects(term)]
        with np.errstate(all="ignore"):
            pieces = Pieces(setting.structure, terms, setting.coordinates, self._objective.engine)
            return Mode(pieces.whole(), self._point[None, pieces.columns], self._factor[..., None], EXACT_MODE)

    @cached_property
    def deviations(self) -> dict[str, Array]:
        factor, pattern = self._objective.engine.whitener @ self._factor, self._mode.rows.pattern
        parts = [
            factor[own, own] @ part[:, 0, 0] for own, part in zip(pattern.columns, self._mode.effects, strict=True)
        ]
        return dict(zip(self._setting.structure.names, (row + 0.0 for part in parts for row in part), strict=True))

    @cached_property
    def covariances(self) -> Array:
        """For each row of the data, that of its standardised effects given the outcomes."""
        return self._mode.rows.pattern.blocks_at_rows(self._mode.factorisation.inverse())[:, :, 0]

    def table(self) -> pd.DataFrame:
        declaration, names, tables = self._problem.declaration, self._setting.structure.names, {}
        values, factor = self.values | self.deviations, self._objective.engine.whitener @ self._factor
        steps = 1e-4 * np.linalg.norm(factor, axis=1) + 1e-150
        for effect in declaration.effects:
            for component in effect.components:
                # An effect's mean or SD may hold other effects, whose uncertainty it then shares.
                tree = declaration.by_level(effect, component)
                moved = [
                    [evaluate(tree, values | {name: values[name] + sign * step}) for sign in (1, -1)]
                    for name, step in zip(names, steps, strict=True)
                ]
                slopes = factor.T @ (np.array([ahead - behind for ahead, behind in moved]) / (2 * steps[:, None]))
                variances = np.einsum("ig,ijg,jg->g", slopes, self.covariances[..., effect.groups.first_rows], slopes)
                columns = {"estimate": evaluate(tree, values), "sd": np.sqrt(np.maximum(variances, 0.0))}
                tables[component.name] = pd.DataFrame(columns, effect.groups.labels)
        return pd.concat(tables, names=["effect", "group"])
