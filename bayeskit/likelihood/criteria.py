"""What stands for a likelihood where no distribution is assumed."""

from dataclasses import dataclass

import numpy as np

from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.objective import Objective
from bayeskit.numerics.arrays import Array


@dataclass(frozen=True)
class Sandwich:
    """The estimates' covariance in standard coordinates is `root.T @ root`. `units` says in words what it is from."""

    root: Array
    units: str


class Criterion(Likelihood):
    """It is profiled as a likelihood is, but its height is no probability.

    - `sandwich`, where its curvature alone does not give the estimates' covariance.
    - `surplus`: how many more equations it has than parameters.
    - `dispersion`, with its degrees of `freedom` if they are few enough to count, and the working `correlation`.
    """

    def __init__(
        self,
        objective: Objective,
        method: str,
        keeps: list[int] | None = None,
        *,
        sandwich: Sandwich | None = None,
        surplus: int = 0,
        remark: str = "",
        dispersion: float = np.nan,
        freedom: float = np.inf,
        correlation: float = np.nan,
    ) -> None:
        super().__init__(objective, method, keeps, is_density=False)
        self.sandwich, self.surplus, self.remark = sandwich, surplus, remark
        self.dispersion, self.freedom, self.correlation = dispersion, freedom, correlation
