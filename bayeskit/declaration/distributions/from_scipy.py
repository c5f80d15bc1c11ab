"""A frozen SciPy distribution, such as an exact posterior's, as a prior."""

from typing import Any

import numpy as np

from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.beta import Beta
from bayeskit.declaration.distributions.categorical import Dirichlet
from bayeskit.declaration.distributions.gamma import Gamma, InverseGamma
from bayeskit.declaration.distributions.normal import Normal
from bayeskit.declaration.distributions.priors import CorrelatedNormal


def from_scipy(frozen: Any) -> Distribution | None:
    """None for a family, or a shift of one, that has no counterpart here."""
    match type(frozen).__name__:
        case "dirichlet_frozen":
            return Dirichlet(frozen.alpha)
        case "multivariate_normal_frozen":
            sds = np.sqrt(frozen.cov.diagonal())
            return CorrelatedNormal(frozen.mean, sds, np.linalg.cholesky(frozen.cov / np.outer(sds, sds)))
        case "rv_continuous_frozen":
            names = [*(frozen.dist.shapes.split(", ") if frozen.dist.shapes else ()), "loc", "scale"]
            return _continuous(frozen.dist.name, **dict(zip(names, frozen.args, strict=False)), **frozen.kwds)
    return None


def _continuous(family: str, loc: Any = 0.0, scale: Any = 1.0, **shapes: Any) -> Distribution | None:
    if family == "norm":
        return Normal(loc, scale)
    if np.any(loc):
        return None
    if family == "gamma":
        return Gamma(shapes["a"], 1 / np.asarray(scale))
    if family == "invgamma":
        return InverseGamma(shapes["a"], scale)
    return Beta(shapes["a"], shapes["b"]) if family == "beta" and np.all(np.equal(scale, 1)) else None
