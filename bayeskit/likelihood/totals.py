"""The laws of sums of outcomes, for the families in which that sum is all that the rows say."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc, betaincc, gammainc, gammaincc

from bayeskit.declaration.distributions.bernoulli import Bernoulli
from bayeskit.declaration.distributions.binomial import Binomial
from bayeskit.declaration.distributions.geometric import Geometric
from bayeskit.declaration.distributions.negative_binomial import NegativeBinomial
from bayeskit.declaration.distributions.poisson import Poisson
from bayeskit.numerics.arrays import Array


@dataclass(frozen=True)
class Count:
    """A binomial, Poisson or negative binomial count, plus `shift`. Those of one `family` and `p` add by `size`.

    A Poisson count's size is its mean.
    """

    family: str
    size: Array
    p: Array
    shift: Array | float = 0.0

    def times(self, count: Array | float) -> "Count":
        return Count(self.family, self.size * count, self.p, self.shift * count)

    def tails(self, totals: Array | float) -> tuple[Array, Array]:
        """The chances of at least these totals, and of fewer."""
        t, size, p = totals - self.shift, self.size, self.p
        if self.family == "Poisson":
            above, below = gammainc(t, size), gammaincc(t, size)
        elif self.family == "binomial":
            above, below = (
                np.where(t > size, end, tail(t, size - t + 1, p)) for end, tail in ((0.0, betainc), (1.0, betaincc))
            )
        else:
            above, below = betaincc(size, t, p), betainc(size, t, p)
        return np.where(t <= 0, 1.0, above), np.where(t <= 0, 0.0, below)

    def moments(self) -> tuple[Array, Array]:
        """The mean and the variance."""
        if self.family == "Poisson":
            return self.size, self.size
        if self.family == "binomial":
            return self.size * self.p, self.size * self.p * (1 - self.p)
        mean = self.size * (1 - self.p) / self.p
        return mean + self.shift, mean / self.p


ONE = np.ones(1)
COUNTS: dict[type, Callable[..., Count]] = {
    Bernoulli: lambda p: Count("binomial", ONE, p),
    Binomial: lambda n, p: Count("binomial", n, p),
    Poisson: lambda mu: Count("Poisson", mu, ONE),
    NegativeBinomial: lambda mu, alpha: Count("negative binomial", alpha, alpha / (alpha + mu)),
    Geometric: lambda p: Count("negative binomial", ONE, p, 1.0),
}


def is_summable(law: type, known: Mapping[str, Array]) -> bool:
    """Whether rows that are alike say no more than their total."""
    return law in COUNTS and law.domains.keys() - known.keys() <= {law.location}  # type: ignore[attr-defined]
