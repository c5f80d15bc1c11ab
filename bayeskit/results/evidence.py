"""A model's evidence, and the Bayes factor between two."""

import math
from dataclasses import dataclass

from scipy.special import expit, logit


@dataclass(frozen=True, slots=True)
class Evidence:
    """The `log` of the outcomes' density averaged over the priors, with its Monte Carlo standard `error`.

    `method` is `exact` or `bridge sampling`, and `problems` are any diagnostics that the sampler failed.
    """

    log: float
    error: float
    method: str
    problems: str = ""

    def __repr__(self) -> str:
        return f"Log evidence {self.log:.6g}{_how(self.method, self.error, self.problems)}"


@dataclass(frozen=True, slots=True)
class BayesFactor:
    """The evidence for a model over the `null`, which is another model or fixed values of some of its parameters."""

    null: str
    evidence: Evidence
    null_evidence: Evidence
    prior_null: float

    @property
    def log(self) -> float:
        return self.evidence.log - self.null_evidence.log

    @property
    def factor(self) -> float:
        """Above one, the data favour the model over the null."""
        return math.exp(self.log) if self.log < 709 else math.inf

    @property
    def error(self) -> float:
        """The Monte Carlo standard error of `log`, which is about the factor's relative error."""
        return math.hypot(self.evidence.error, self.null_evidence.error)

    @property
    def method(self) -> str:
        return self.evidence.method if self.evidence.method != "exact" else self.null_evidence.method

    @property
    def null_probability(self) -> float:
        """The posterior probability of the null, which had probability `prior_null` before the data."""
        return float(expit(logit(self.prior_null) - self.log))

    def __repr__(self) -> str:
        problems = "; ".join(filter(None, (self.evidence.problems, self.null_evidence.problems)))
        size = f"{math.exp(abs(self.log)):.4g}" if abs(self.log) < 709 else f"exp({abs(self.log):.4g})"
        size = size if math.isfinite(self.log) else "infinity, since the other rules the data out"
        order = f"this model over {self.null}" if self.log >= 0 else f"{self.null} over this model"
        return (
            f"The data favour {order} by a Bayes factor of {size}.\n"
            f"Log factor for this model {self.log:.4g}{_how(self.method, self.error, problems)}\n"
            f"The probability of {self.null} goes from {self.prior_null:.4g} to {self.null_probability:.4g}."
        )


def _how(method: str, error: float, problems: str) -> str:
    failed = f" The sampler failed its diagnostics: {problems}." * bool(problems)
    return ", exact." if method == "exact" else f" ± {error:.2g}, by {method}.{failed}"
