"""Distributions that serve only as priors: improper ones, and those that an exact posterior hands on."""

from typing import Any, NoReturn

import numpy as np
from scipy import linalg, special

from bayeskit.declaration.components import own
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.multivariate_normal import MvNormal
from bayeskit.declaration.expressions import Constant, Expression, Operand, Stack
from bayeskit.declaration.ranges import NONNEGATIVE, OPEN_UNIT, POSITIVE, REAL, Range
from bayeskit.declaration.symbolic import HALF_LOG_TWO_PI, Symbolic, complement, log
from bayeskit.errors import ModelError
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.correlations import correlation_matrices


class Prior(Distribution):
    def observe(self, *_: Any, **__: Any) -> NoReturn:
        raise ModelError(f"{self} is only a prior, so it cannot be observed.")

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> dict[str, Any] | None:
        return None


class Flat(Prior):
    """The same density everywhere. It is improper, so a posterior that would be improper too is refused."""

    domains: dict[str, Range] = {}
    is_proper = False

    @classmethod
    def on(cls, within: Range) -> "Flat":
        prior = cls()
        prior.support = within  # type: ignore[misc]
        return prior

    @staticmethod
    def log_density(y: Symbolic) -> Symbolic:
        return 0 * y

    def __repr__(self) -> str:
        return "flat" if self.support.is_real else f"flat on {self.support}"


class HalfFlat(Flat):
    """Flat from zero upwards."""

    support = NONNEGATIVE


class Jeffreys(Flat):
    """With the others so marked, proportional to the root of the determinant of their expected information."""

    def __repr__(self) -> str:
        return "Jeffreys"


class Power(Prior):
    """Proportional to the value to the power of `exponent`."""

    domains = {"exponent": REAL}
    support = POSITIVE
    is_proper = False

    @staticmethod
    def log_density(y: Symbolic, exponent: Symbolic) -> Symbolic:
        return exponent * log(y)


class ImproperBeta(Prior):
    """A beta density without its constant, so that a shape may be zero or less."""

    domains = {"alpha": REAL, "beta": REAL}
    support = OPEN_UNIT
    is_proper = False

    @staticmethod
    def log_density(y: Symbolic, alpha: Symbolic, beta: Symbolic) -> Symbolic:
        return (alpha - 1) * log(y) + (beta - 1) * log(complement(y))


class CorrelatedNormal(Prior):
    """For a whole vector: `mu + sigma * (factor @ z)`, with z standard normal and the `factor` lower triangular."""

    domains = {"mu": REAL, "sigma": POSITIVE}
    is_joint = True

    def __init__(self, mu: Operand, sigma: Operand, factor: Array) -> None:
        super().__init__(mu, sigma)
        self.factor = factor

    @classmethod
    def of(cls, normal: MvNormal) -> "CorrelatedNormal":
        mu, sigma, correlations = (_vector(own(name, normal.arguments)) for name in ("mu", "sigma", "corr"))
        if not isinstance(correlations, Constant):
            raise ModelError("As a prior, MvNormal needs known correlations. Give corr= a matrix of numbers.")
        return cls(mu, sigma, np.linalg.cholesky(correlation_matrices(correlations.value)))

    @classmethod
    def title(cls) -> str:
        return "MvNormal"

    def pymc_arguments(self, pt: Any, arguments: dict[str, Any]) -> dict[str, Any]:
        ones = np.ones(len(self.factor))
        return {"mu": arguments["mu"] * ones, "chol": (arguments["sigma"] * ones)[:, None] * self.factor}

    def draw(self, rng: np.random.Generator, size: tuple[int, int], mu: Array, sigma: Array) -> Array:
        return mu + sigma * (rng.normal(size=size) @ self.factor.T)

    def log_prior(self, values: Array, *arguments: Array) -> Array:
        mu, sigma = arguments
        z = (values - mu) / sigma @ linalg.solve_triangular(self.factor, np.eye(len(self.factor)), lower=True).T
        return -np.sum(z**2 / 2 + np.log(sigma * self.factor.diagonal()) + HALF_LOG_TWO_PI, axis=-1)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, correlated)"


class Chances(Prior):
    """For an integer: the log of a chance for each whole number from `lower` up."""

    domains: dict[str, Range] = {}
    support = Range(whole=True)
    is_joint = True

    def __init__(self, lower: int, logs: Array) -> None:
        super().__init__()
        self.lower, self.logs = lower, logs - special.logsumexp(logs)

    def log_prior(self, values: Array, *arguments: Array) -> Array:
        places = np.clip(values[..., 0].astype(int) - self.lower, -1, len(self.logs))
        return np.append(self.logs, -np.inf)[places]

    def __repr__(self) -> str:
        return f"a chance for each of {self.lower} to {self.lower + len(self.logs) - 1}"


def _vector(parts: list[Expression]) -> Expression:
    values = [part.value for part in parts if isinstance(part, Constant)]
    return Constant(np.array(values)) if len(values) == len(parts) else Stack(children=tuple(parts))
