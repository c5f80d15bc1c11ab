"""Outcomes that are only known to lie in a range, or that could only be recorded in one."""

from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.distributions.law import Constraint, Law, Piece
from bayeskit.declaration.expressions import Expression
from bayeskit.declaration.ranges import REAL
from bayeskit.declaration.symbolic import Log1mexp, Symbolic
from bayeskit.numerics.arrays import Array

type End = Array | Expression


@dataclass(frozen=True, eq=False)
class Window:
    """`after < outcome ≤ until` in the marked `rows`. An end that excludes nothing is infinite."""

    after: End
    until: End
    rows: Array

    def sides(self) -> list[tuple[tuple[bool, bool], Array]]:
        """Which ends are closed, for each combination that occurs, with its rows."""
        after, until = (np.isfinite(end) if isinstance(end, np.ndarray) else True for end in (self.after, self.until))
        cases = [(True, False), (False, True), (True, True)]
        marked = [(case, self.rows & (after == case[0]) & (until == case[1])) for case in cases]
        return [(case, rows) for case, rows in marked if rows.any()]


@cache
def window_law(base: Any, closed: tuple[bool, bool], sign: int) -> type[Law]:
    """`sign` times the log probability of a window. Its closed ends are the law's last arguments."""
    count = len(base.domains)

    def log_density(y: Symbolic, *all_arguments: Symbolic) -> Symbolic:
        arguments, ends = all_arguments[:count], all_arguments[count:]
        first = (base.log_survival if closed[0] else base.log_cdf)(ends[0], *arguments)
        return sign * (first + Log1mexp(base.log_survival(ends[1], *arguments) - first) if all(closed) else first)

    members: dict[str, Any] = {
        "domains": base.domains | dict.fromkeys(_end_names(closed), REAL),
        "support": base.support,
        "location": base.location,
        # A truncated density is not concave. Nor is the probability of a window under other than a natural link.
        "concave_links": base.concave_links[:1] if sign > 0 else (),
        "other_guesses": base.other_guesses,
        "has_heavy_tails": base.has_heavy_tails,
        "log_density": staticmethod(log_density),
        "guess": base.guess if sign > 0 else Law.guess,
        "rising": staticmethod(lambda y, known: np.full(len(y), base.direction * (closed[0] - closed[1]))),
    }
    return type(f"{'censored' if sign > 0 else 'truncated'} {base.title()}", (Law,), members)


def _end_names(closed: tuple[bool, bool]) -> list[str]:
    # They cannot clash with an argument's name, since they are not identifiers.
    return [name for name, is_closed in zip(("> end", "≤ end"), closed, strict=True) if is_closed]


def window_pieces(distribution: Distribution, y: Array, window: Window, sign: int) -> list[Piece]:
    base: type = type(distribution)
    pieces = []
    for closed, rows in window.sides():
        ends = [end for end, is_closed in zip((window.after, window.until), closed, strict=True) if is_closed]
        arguments = distribution.arguments | dict(zip(_end_names(closed), ends, strict=True))
        pieces.append(Piece(window_law(base, closed, sign), y, arguments, rows))
    return pieces


def incomplete_pieces(
    distribution: Distribution, y: Array, censoring: Window | None, truncation: Window | None
) -> list[Piece]:
    pieces = distribution.pieces(y)
    if censoring is not None:
        pieces = [replace(piece, rows=~censoring.rows & (piece.rows is None or piece.rows)) for piece in pieces]
        pieces += window_pieces(distribution, y, censoring, 1)
    if truncation is not None:
        pieces += window_pieces(distribution, y, truncation, -1)
        if isinstance(truncation.after, Expression):
            pieces.append(Piece(Constraint, y, {"slack": y - distribution.support.whole - truncation.after}))
        if isinstance(truncation.until, Expression):
            pieces.append(Piece(Constraint, y, {"slack": truncation.until - y}))
    return pieces
