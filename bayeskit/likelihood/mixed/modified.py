"""The modified profile likelihood of a fixed effect in a normal linear mixed model.

With the variances and covariances as the nuisance parameters, Barndorff-Nielsen's sample-space derivative is their
expected information (Skovgaard, 1996). That takes the observed information's place too, which changes nothing in a
balanced design and keeps the correction defined where a variance is estimated at zero.
"""

import numpy as np

from bayeskit.errors import NotApplicableError
from bayeskit.likelihood.lines import Line
from bayeskit.likelihood.mixed.linear import Linear
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.profiler import Profile
from bayeskit.likelihood.quantities import Height
from bayeskit.numerics.arrays import Array

# Shares of the covariance: a ridge that gives its factor an inverse, and the step by which slopes are differenced.
RIDGE, STEP = 1e-9, 2e-4


class Modified(Line):
    def __init__(self, profile: Profile, engine: Linear) -> None:
        objective = profile.whole.objective
        assert isinstance(objective, MixedObjective)
        self._profile, self._engine, self._objective = profile, engine, objective
        self._height, home = Height(profile.quantity.height, objective), profile.whole.summits[0].anchor.point
        self._normal = self._height.local(home).gradient[engine.columns]
        self._units = np.concatenate([self._pairs(part.spread.columns) for part in objective.chart.parts])
        self._free = self._free_variances(home)
        height, spread = profile.anchor
        super().__init__(profile.name, profile.quantity.scale, [height], spread)

    def _pairs(self, own: slice) -> Array:
        """Positive semidefinite matrices that span one effect's covariances."""
        axes = np.eye(len(self._engine.whitener))[own]
        vectors = np.array([axes[i] + (i != j) * axes[j] for i, j in zip(*np.tril_indices(len(axes)), strict=True)])
        return vectors[:, :, None] * vectors[:, None]

    def _along_units(self, covariances: Array) -> Array:
        flat = self._units.reshape(len(self._units), -1)
        return np.linalg.lstsq(flat.T, covariances.reshape(len(covariances), -1).T)[0].T

    def _free_variances(self, home: Array) -> Array:
        """A basis of the directions in which the residual variance and the covariances can move."""
        others = ~np.isin(np.arange(len(home)), self._engine.columns)
        points = home + others * np.random.default_rng(0).uniform(0.1, 0.6, (others.sum() + 4, len(home)))
        inputs, factors = self._objective.split(points)
        variances = np.column_stack(
            [np.exp(2 * inputs[:, -1]) / self._engine.unit**2, self._along_units(factors @ factors.mT)]
        )
        norms = np.abs(variances).max(axis=0) + 1e-300
        _, lengths, axes = np.linalg.svd((variances[1:] - variances[0]) / norms)
        rank = int(np.sum(lengths > 1e-9))
        if rank > others.sum():
            raise NotApplicableError(
                "It needs variances and covariances that are free, or tied to each other linearly."
            )
        return (axes[:rank] * norms).T

    @property
    def method(self) -> str:
        return f"{self._profile.method}, with Barndorff-Nielsen's modification from the variances' expected information"

    def function(self, heights: Array) -> Array:
        return np.array([self._log_likelihood(height) for height in heights.tolist()])

    def _log_likelihood(self, height: float) -> float:
        summit, engine = self._profile.summit_at(height), self._engine
        if summit is None:
            return np.nan
        (inputs,), (factor,) = self._objective.split(summit.point[None])
        variance = np.exp(2 * inputs[-1])
        gram, information = self._information(factor @ factor.T / variance, variance)
        normal = self._height.local(summit.point).gradient[engine.columns]
        ridge = np.linalg.solve(gram / variance, normal)
        logs = np.linalg.slogdet(gram / variance)[1] + np.linalg.slogdet(self._free.T @ information @ self._free)[1]
        return float(summit.value - logs / 2 + np.log(ridge @ normal) / 2 - np.log(np.abs(ridge @ self._normal)))

    def _information(self, relative: Array, variance: float) -> tuple[Array, Array]:
        """The coefficients' relative information, and that of the variances in the units of `_free`."""
        engine, units = self._engine, self._units
        least = np.diag((engine.resolution / engine.unit) ** 2)
        sizes = np.einsum("kij,ij->k", units, np.linalg.inv(relative + least))
        steps = STEP / sizes
        moves = units * steps[:, None, None]
        covariances = (
            relative
            + RIDGE * (least + np.diag(relative.diagonal()))
            + np.concatenate([0 * moves[:1], moves, 2 * moves])
        )
        factors = np.linalg.cholesky(covariances)
        reduction = engine.reduce(np.moveaxis(factors, 0, -1))
        by_factor = np.moveaxis(reduction.slope(np.zeros((len(factors), reduction.gram.shape[1], 1))), -1, 0)
        # The log determinant's slopes in the covariance. Its curvature there is minus twice the information.
        slopes = np.einsum("bij,kij->bk", self._within_effects(by_factor) @ np.linalg.inv(factors), units) / 2
        near, far = np.split(slopes[1:], 2)
        bends = (3 * slopes[0] - 4 * near + far) / (4 * steps[:, None])
        information = np.block([[2 * engine.count, slopes[0]], [slopes[0][:, None], (bends + bends.T) / 2]])
        change = np.eye(len(information)) / variance
        change[:, 0] = np.append(0.5, -self._along_units(relative[None])) * engine.unit**2 / variance
        return reduction.gram[0, :-1, :-1], change.T @ information @ change

    def _within_effects(self, matrices: Array) -> Array:
        return matrices * self._units.any(axis=0)
