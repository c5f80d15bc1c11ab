"""Times with proportional hazards and a baseline that is left unstated."""

from bayeskit.declaration.distributions.base import Distribution, Family
from bayeskit.declaration.expressions import Expression, Operand, apply
from bayeskit.declaration.ranges import REAL


class Cox(Distribution):
    """A time whose hazard is exp(`log_hazard`) times an unknown baseline. It has only a partial likelihood."""

    domains = {"log_hazard": REAL}
    location = "log_hazard"

    def __init__(self, log_hazard: Operand) -> None:
        super().__init__(log_hazard)

    @staticmethod
    def mean(log_hazard: Expression) -> Expression:
        """There is no mean without a baseline, so the hazard ratio is what is predicted."""
        return apply("exp", log_hazard)


FAMILY = Family(
    "cox",
    lambda hazard: Cox(hazard.children[0]),
    ("log",),
    strata_links=("log",),
    outcome="hazard",
    ratio="hazard ratio",
)
