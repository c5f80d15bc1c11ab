"""One fit against another."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Versus:
    """Each figure is the first fit's less the second's, so the first is favoured by a negative `aic` or `bic`.

    `df` is the difference in their numbers of parameters.
    """

    log_ratio: float
    df: int
    aic: float
    bic: float

    @property
    def ratio(self) -> float:
        """The ratio of the two maximised likelihoods."""
        return math.exp(self.log_ratio) if self.log_ratio < 709 else math.inf

    @property
    def deviance(self) -> float:
        """Twice the log ratio: the deviance that the first fit explains and the second does not."""
        return 2 * self.log_ratio

    def __repr__(self) -> str:
        return (
            f"Likelihood ratio {self.ratio:.6g}; deviance {self.deviance:.6g} for {self.df:+d} parameters; "
            f"AIC {self.aic:+.6g}; BIC {self.bic:+.6g}"
        )
