"""Several normal values in each row, and a prior for their correlations."""

from collections.abc import Mapping
from functools import cache
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import betaln

from bayeskit.declaration.components import components, numbered, own, stacked
from bayeskit.declaration.distributions.base import Distribution, one_of, plain, spread
from bayeskit.declaration.distributions.law import Law, Piece
from bayeskit.declaration.expressions import Expression, Operand
from bayeskit.declaration.ranges import CORRELATION, POSITIVE, REAL, Range
from bayeskit.declaration.symbolic import (
    HALF_LOG_TWO_PI,
    Symbolic,
    correlated_normals,
    log,
    loggamma,
)
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.correlations import correlation_matrices, is_correlation

MOST_COMPONENTS = 8


class Multinormal(Law):
    """The arguments are the values, their means, their SDs and their correlations. The outcome is the first value."""

    is_density = True
    size: int

    @classmethod
    def log_density(cls, y: Symbolic, *arguments: Symbolic) -> Symbolic:
        values, means, sds = (arguments[start : start + cls.size] for start in range(0, 3 * cls.size, cls.size))
        z = [(value - mean) / sd for value, mean, sd in zip(values, means, sds, strict=True)]
        return correlated_normals(*z, *arguments[3 * cls.size :]) - sum(map(log, sds)) - cls.size * HALF_LOG_TWO_PI

    @classmethod
    def guess(cls, y: Array, known: Mapping[str, Array]) -> dict[str, Array]:
        values = own("y", dict(known))
        return numbered("mu", values) | numbered("sigma", map(spread, values))


def _domains(size: int) -> dict[str, Range]:
    correlations = {f"corr[{i},{j}]": CORRELATION for i, j in combinations(range(size), 2)}
    return numbered("mu", [REAL] * size) | numbered("sigma", [POSITIVE] * size) | correlations


@cache
def _multinormal(size: int) -> type[Multinormal]:
    return type("MvNormal", (Multinormal,), {"size": size, "domains": numbered("y", [REAL] * size) | _domains(size)})


def _entries(matrix: Operand, size: int, name: str) -> list[list[Any]]:
    """A square, symmetric matrix of numbers or expressions, as nested lists."""
    is_nested = isinstance(matrix, list | tuple) and all(isinstance(row, list | tuple) for row in matrix)
    rows = matrix if is_nested else [] if isinstance(matrix, Expression) else np.atleast_2d(plain(matrix))
    if len(rows) != size or any(len(row) != size for row in rows):
        raise ModelError(f"{name} of MvNormal must be a {size} × {size} matrix, or a list of lists of expressions.")
    entries = [[plain(entry) for entry in row] for row in rows]
    for i, j in combinations(range(size), 2):
        if isinstance(entries[i][j], np.ndarray) and not np.allclose(entries[i][j], entries[j][i], atol=0):
            raise ModelError(f"{name} of MvNormal must be symmetric.")
    return entries


def _covariance(chol: Operand, tau: Operand) -> Array:
    try:
        return (
            np.linalg.inv(np.array(tau, dtype=float))
            if chol is None
            else np.array(chol, dtype=float) @ np.transpose(chol)
        )
    except (ModelError, ValueError):
        raise ModelError(
            "chol= and tau= of MvNormal take a known square matrix. For parameters, use sigma= and corr=."
        ) from None


class MvNormal(Distribution):
    """Normal values with means `mu`, and either SDs `sigma` and correlations `corr`, or covariances `cov`.

    Means and SDs are vectors or lists of expressions. `corr` is a `bk.correlation`, one value for every pair, or a
    matrix. A matrix holds numbers, or is a list of lists of expressions. `chol` and `tau` take numbers only.
    """

    def __init__(
        self,
        mu: Operand,
        cov: Operand = None,
        *,
        sigma: Operand = None,
        corr: Operand = None,
        chol: Operand = None,
        tau: Operand = None,
    ) -> None:
        if chol is not None or tau is not None:
            one_of("MvNormal", cov=cov, chol=chol, tau=tau)
            cov = _covariance(chol, tau)
        one_of("MvNormal", cov=cov, sigma=sigma)
        one_of("MvNormal", cov=cov, corr=corr)
        means = components(mu, "mu of MvNormal")
        self.width = size = len(means)
        if not 2 <= size <= MOST_COMPONENTS:
            raise ModelError(f"MvNormal may have 2 to {MOST_COMPONENTS} components, not {size:,}.")
        pairs = list(combinations(range(size), 2))
        if cov is not None:
            entries = _entries(cov, size, "cov")
            with np.errstate(all="ignore"):
                sds = [entries[i][i] ** 0.5 for i in range(size)]
                correlations = [entries[i][j] / (sds[i] * sds[j]) for i, j in pairs]
        else:
            sds = components(sigma, "sigma of MvNormal", size)
            if isinstance(corr, Expression) or np.isscalar(corr):
                correlations = components(corr, "corr of MvNormal", len(pairs))
            else:
                entries = _entries(corr, size, "corr")
                correlations = [entries[i][j] for i, j in pairs]
        numbers = list(map(plain, correlations))
        if all(isinstance(each, np.ndarray) and not each.ndim for each in numbers) and not is_correlation(
            np.array(numbers)
        ):
            raise ModelError("The matrix of MvNormal must be positive definite.")
        self.domains = _domains(size)
        super().__init__(*means, *sds, *correlations)

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        sds, entries = stacked(pt, own("sigma", arguments)), stacked(pt, [pt.ones(()), *own("corr", arguments)])
        places = correlation_matrices(np.arange(1.0, len(own("corr", arguments)) + 1)) - np.eye(self.width)
        cov = entries[..., places.astype(int)] * sds[..., None] * sds[..., None, :]
        return {"mu": stacked(pt, own("mu", arguments)), "cov": cov}

    def pieces(self, y: Array) -> list[Piece]:
        return [Piece(_multinormal(self.width), y[:, 0], numbered("y", y.T) | self.arguments)]

    def _values(self, standard: Array, arguments: dict[str, Array]) -> Array:
        mu, sigma, correlations = (stacked(np, own(name, arguments)) for name in ("mu", "sigma", "corr"))
        return mu + sigma * (np.linalg.cholesky(correlation_matrices(correlations)) @ standard[..., None])[..., 0]

    def draw_from(self, rng: np.random.Generator, means: Array, arguments: dict[str, Array]) -> Array:
        return self._values(rng.normal(size=means.shape), arguments)

    def rule_from(self, means: Array, arguments: dict[str, Array]) -> tuple[Array, Array]:
        # The symmetric rule of degree five: the centre, a point on each axis and one between each pair of axes.
        size, axes = self.width, np.vstack([np.eye(self.width), -np.eye(self.width)])
        between = [first + second for first, second in combinations(axes, 2) if (first + second).any()]
        points = np.sqrt(3) * np.vstack([np.zeros(size), axes, between])
        weights = np.repeat([1 + (size**2 - 7 * size) / 18, (4 - size) / 18, 1 / 36], [1, len(axes), len(between)])
        return self._values(points[:, None], arguments), weights[:, None]

    def responses(self) -> list[Expression]:
        return own("mu", self.arguments)


class LKJCorr(Distribution):
    """A prior for a `bk.correlation`, proportional to det^(eta − 1). At `eta=1` every matrix is equally likely."""

    domains = {"eta": POSITIVE}
    support = CORRELATION
    structure = "correlation"

    def __init__(self, n: int | None = None, eta: Operand = 1.0) -> None:
        """`n`, PyMC's name for the size, is that of the parameter and may be left out."""
        super().__init__(eta)
        self.n = n

    @staticmethod
    def log_density(y: Symbolic, eta: Symbolic) -> Symbolic:
        """That of the one correlation between two variables."""
        return (eta - 1) * log(1 - y**2) + loggamma(eta + 0.5) - loggamma(eta) - np.log(np.pi) / 2

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> None:
        return None

    def log_prior(self, values: Array, *arguments: Array) -> Array:
        eta, matrices = arguments[0][..., 0], correlation_matrices(values)
        # Each partial correlation is an independent beta on (−1, 1), with both shapes as here.
        shapes = arguments[0] + (matrices.shape[-1] - 2 - np.triu_indices(matrices.shape[-1], 1)[0]) / 2
        normaliser = np.sum((2 * shapes - 1) * np.log(2) + betaln(shapes, shapes), axis=-1)
        return (eta - 1) * np.linalg.slogdet(matrices)[1] - normaliser

    @staticmethod
    def draw(rng: np.random.Generator, size: tuple[int, int], eta: Array) -> Array:
        if len(size) < 2:
            return 2 * rng.beta(eta, eta, size) - 1
        # A Wishart matrix on this many degrees of freedom has such correlations (Bartlett's decomposition).
        side = len(correlation_matrices(np.zeros(size[1])))
        factor = np.tril(rng.normal(size=(size[0], side, side)), -1)
        factor[:, *np.diag_indices(side)] = np.sqrt(
            rng.chisquare(2 * eta + side - 1 - np.arange(side), (size[0], side))
        )
        factor /= np.linalg.norm(factor, axis=-1, keepdims=True)
        return (factor @ factor.mT)[:, *np.triu_indices(side, 1)]
