"""The unknown variance of a normal model, whether it is declared as a variance, an SD or a precision."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import stats

from bayeskit.bayes.conjugate.base import Frozen, wrong_prior
from bayeskit.bayes.conjugate.gamma import shape_and_rate
from bayeskit.declaration.distributions.base import Distribution, plain
from bayeskit.declaration.distributions.gamma import Gamma, InverseGamma, ScaledInverseChi
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.priors import prior_of, read_by_prior
from bayeskit.errors import ImproperPosteriorError
from bayeskit.numerics.arrays import Array

# For each power of the parameter that a precision may be proportional to, the family that is conjugate.
PRIORS = {1: "a gamma", -1: "an inverse gamma", -2: "a ScaledInverseChi"}


@dataclass(frozen=True)
class Variance:
    """The parameter to this `power` is a precision, which is gamma with this `shape` and `rate`."""

    parameter: Parameter
    power: int
    shape: float
    rate: float

    @classmethod
    def of_prior(cls, parameter: Parameter, power: int) -> "Variance":
        prior = prior_of(parameter)
        if not read_by_prior(parameter):
            arguments = [float(plain(each).item()) for each in prior.arguments.values()]
            if isinstance(prior, InverseGamma) and power == -1:
                return cls(parameter, power, *arguments)
            if isinstance(prior, ScaledInverseChi) and power == -2:
                return cls(parameter, power, arguments[0] / 2, arguments[0] * arguments[1] ** 2 / 2)
            if (numbers := shape_and_rate(prior)) and (power == 1 or not prior.is_proper):
                return cls(parameter, power, plain(numbers[0]).item() / power, plain(numbers[1]).item())
        raise wrong_prior(parameter, PRIORS[power])

    def given(self, freedom: float, squares: float) -> "Variance":
        after = replace(self, shape=self.shape + freedom / 2, rate=self.rate + squares / 2)
        if not min(after.shape, after.rate) > 0:
            raise ImproperPosteriorError(
                f"The posterior is improper: too few rows are left over to say anything of {self.parameter.name!r}. "
                "Give it a proper prior."
            )
        return after

    @property
    def frozen(self) -> Frozen:
        if self.power == -2:
            return stats.gengamma(self.shape, -2, scale=np.sqrt(self.rate))
        return (
            stats.gamma(self.shape, scale=1 / self.rate)
            if self.power == 1
            else stats.invgamma(self.shape, scale=self.rate)
        )

    @property
    def prior(self) -> Distribution:
        if self.power == -2:
            return ScaledInverseChi(2 * self.shape, np.sqrt(self.rate / self.shape))
        return (Gamma if self.power == 1 else InverseGamma)(self.shape, self.rate)

    def sd[T: (Array, Expression)](self, value: T) -> T:
        return value if self.power == -2 else value ** (-self.power / 2)


def power_of(sd: Callable[[float], Array]) -> int | None:
    """For SDs as a function of one parameter: the power of it that every precision is proportional to, or zero."""
    for power in (0, *PRIORS):
        if all(np.allclose(sd(value), sd(1.0) * value ** (-power / 2), 1e-11, 0) for value in (1e-3, 0.7, 5e3)):
            return power
    return None
