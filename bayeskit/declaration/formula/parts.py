"""A formula's linear predictors, each with its coefficients."""

import math
from dataclasses import dataclass

from bayeskit.declaration.expressions import Expression, Stack, apply, as_expression, total
from bayeskit.declaration.formula.bars import Bar
from bayeskit.declaration.formula.design import Design, LinearPredictor
from bayeskit.declaration.formula.random_terms import RandomTerm
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.ranges import Range


@dataclass(frozen=True, eq=False)
class Part:
    """The predictor of the mean, of one category, or of the family's `extra` parameter."""

    design: Design
    coefficients: list[Parameter]
    symbol: str
    extra: str | None
    has_baseline: bool
    random: list[RandomTerm]

    @classmethod
    def of(
        cls,
        design: Design,
        bars: list[tuple[Bar, Design]],
        extra: str | None = None,
        suffix: str = "",
        has_baseline: bool = False,
    ) -> "Part":
        prefix = f"{extra}_" if extra else ""
        coefficients = [
            Parameter(f"{prefix}{name}{suffix}", term=f"{prefix}{term}")
            for name, term in zip(design.names, design.terms, strict=True)
        ]
        random = [RandomTerm.of(bar, own, prefix, suffix) for bar, own in bars]
        return cls(design, coefficients, f"η_{extra}" if extra else f"η{suffix}", extra, has_baseline, random)

    def predictor(self) -> Expression:
        parts: list[Expression] = [*self.random]
        if self.coefficients:
            coefficients = Stack(children=tuple(self.coefficients))
            parts.insert(0, LinearPredictor(self.design, symbol=self.symbol, children=(coefficients,)))
        return total(parts) if parts else as_expression(0.0)

    def within(self, allowed: Range) -> Expression:
        """The predictor as the logarithm or the logit of a value in this range."""
        value = self.predictor()
        if allowed.is_real:
            return value
        if allowed.lower == -math.inf:
            return allowed.upper - apply("exp", -value)
        if allowed.is_bounded:
            value, width = apply("expit", value), allowed.upper - allowed.lower
            value = value if width == 1 else width * value
        else:
            value = apply("exp", value)
        return allowed.lower + value if allowed.lower else value
