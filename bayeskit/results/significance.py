"""The outcome of a test."""

import math
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class HypothesisTest:
    """From `model.test()`. `df` is a number, a pair for F, or None; `symbol` names the `statistic`.

    A p-value that was simulated has its `replicates`, the number of those that `failed`, and its `mc_error`.
    """

    hypothesis: str
    alternative: str
    method: str
    p_value: float
    symbol: str = ""
    statistic: float = math.nan
    df: float | tuple[float, float] | None = None
    note: str = ""
    replicates: int = 0
    failed: int = 0
    mc_error: float = 0.0

    def __repr__(self) -> str:
        freedom = " and ".join(f"{each:,.10g}" for each in (self.df if isinstance(self.df, tuple) else [self.df or 0]))
        statistic = f"{self.symbol} = {self.statistic:.5g}{f' on {freedom} df' * bool(self.df)}, " * bool(self.symbol)
        error = f" ± {self.mc_error:.2g}" * bool(self.replicates)
        title = f"Test of {self.hypothesis} ({self.method}, {self.alternative})"
        return f"{title}: {statistic}p = {self.p_value:.4g}{error}\n{self.note}".rstrip()
