"""A formula's random terms as effects, with their SDs and correlations."""

from dataclasses import dataclass
from itertools import combinations

import pandas as pd

from bayeskit.declaration.distributions.multivariate_normal import MOST_COMPONENTS, LKJCorr
from bayeskit.declaration.expressions import Constant, DataDependent, Expression, Latent, as_expression, total
from bayeskit.declaration.formula.bars import Bar
from bayeskit.declaration.formula.design import Design
from bayeskit.declaration.parameters import Parameter
from bayeskit.declaration.ranges import CORRELATION, NONNEGATIVE
from bayeskit.errors import ModelError


@dataclass(frozen=True, eq=False, repr=False)
class RandomTerm(DataDependent):
    """The design times the effects, which are this node's children. `sds` and `correlations` are their parameters."""

    design: Design
    sds: list[Parameter]
    correlations: list[Parameter]

    @classmethod
    def of(cls, bar: Bar, design: Design, prefix: str, suffix: str) -> "RandomTerm":
        group, columns = ":".join(bar.by), [f"{prefix}{name}{suffix}" for name in design.names]
        if not 1 <= len(columns) <= MOST_COMPONENTS:
            raise ModelError(
                f"A random term may have 1 to {MOST_COMPONENTS} coefficients, but ({bar.terms} | {group}) has "
                f"{len(columns):,}. For a factor with many levels, write (1 | {group}:factor)."
            )
        names, zero = tuple(f"{column}|{group}" for column in columns), as_expression(0.0)
        sds = [Parameter(f"sd_{group}__{column}", NONNEGATIVE) for column in columns]
        pairs = list(combinations(columns, 2)) if bar.is_correlated else []
        correlations = [
            Parameter(
                f"cor_{group}__{first}__{second}",
                CORRELATION,
                LKJCorr(),
                prior_is_default=True,
                matrix=f"cor_{group}__{'__'.join(columns)}",
            )
            for first, second in pairs
        ]
        if pairs:
            arguments = (*[zero] * len(names), *sds, *correlations)
            effects = [Latent(names, index, bar.by, children=arguments) for index in range(len(names))]
        else:
            effects = [Latent((name,), 0, bar.by, children=(zero, sd)) for name, sd in zip(names, sds, strict=True)]
        symbol = " + ".join(
            f"u[{name}]" + f"·{x}" * (x != "Intercept") for name, x in zip(names, design.names, strict=True)
        )
        return cls(design, sds, correlations, symbol=symbol, children=tuple(effects))

    def on(self, data: pd.DataFrame) -> Expression:
        columns = zip(self.design.names, self.design.on(data).T, self.children, strict=True)
        return total([effect if name == "Intercept" else Constant(x, name) * effect for name, x, effect in columns])

    def columns(self) -> list[str]:
        return list(self.design.levels)

    def written_out(self) -> str:
        return self.symbol
