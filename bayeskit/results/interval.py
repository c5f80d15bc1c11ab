"""Sets of values, with how each end was reached."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from bayeskit.errors import NotApplicableError

type Status = Literal["crossed", "boundary", "unbounded"]


@dataclass(frozen=True, slots=True)
class End:
    """One limit: where the curve `crossed` the cut-off, a `boundary` of the range, or `unbounded`."""

    value: float
    status: Status

    @classmethod
    def of_range(cls, value: float) -> "End":
        return cls(value, "boundary" if math.isfinite(value) else "unbounded")


@dataclass(frozen=True, slots=True)
class Interval:
    """A set of values in one or more pieces. A set in one piece unpacks as `lower, upper`."""

    ends: tuple[tuple[End, End], ...]

    @classmethod
    def union(cls, pieces: Iterable[tuple[End, End]]) -> "Interval":
        merged: list[tuple[End, End]] = []
        for lower, upper in sorted(pieces, key=lambda piece: piece[0].value):
            if merged and lower.value <= merged[-1][1].value:
                lower, earlier = merged.pop()
                upper = max(earlier, upper, key=lambda end: end.value)
            merged.append((lower, upper))
        return cls(tuple(merged))

    @property
    def lower(self) -> float:
        return self.ends[0][0].value

    @property
    def upper(self) -> float:
        return self.ends[-1][1].value

    @property
    def pieces(self) -> tuple[tuple[float, float], ...]:
        return tuple((lower.value, upper.value) for lower, upper in self.ends)

    @property
    def status(self) -> tuple[Status, Status]:
        """One word for the lowest end and one for the highest."""
        return self.ends[0][0].status, self.ends[-1][1].status

    def __iter__(self) -> Iterator[float]:
        if len(self.ends) > 1:
            raise NotApplicableError(f"This set is in {len(self.ends)} pieces, {self}. Read them from .pieces.")
        return iter((self.lower, self.upper))

    def __contains__(self, value: float) -> bool:
        return any(lower <= value <= upper for lower, upper in self.pieces)

    def __str__(self) -> str:
        return " ∪ ".join(
            f"{'[' if lower.status == 'boundary' else '('}{lower.value:.6g}, "
            f"{upper.value:.6g}{']' if upper.status == 'boundary' else ')'}"
            for lower, upper in self.ends
        )

    def __repr__(self) -> str:
        return f"Interval({self}, status={self.status})"
