"""From curves to the plain rows and pictures that reporting consumes."""

from typing import TYPE_CHECKING

import numpy as np

from bayeskit.numerics.arrays import Array
from bayeskit.results.comparison import Panel, Row

if TYPE_CHECKING:
    from bayeskit.api.curve import Curve

POINTS = 80
# A step function with more jumps than this in the picture looks smooth.
MOST_STEPS = 300
# A picture reaches out to about the 1/FAINT interval.
FAINT = 100.0
# A positive target gets a logarithmic axis once the picture spans this factor.
WIDE = 8.0


def likelihood_rows(curve: "Curve", k: float, note: str = "") -> list[Row]:
    """A row for each piece of the 1/k set."""
    ends = curve.interval(k).ends
    notes = [
        note,
        "A true likelihood." * curve.is_true,
        "Many values are equally likely." * bool(np.isnan(curve.estimate)),
    ]
    notes.append(f"The set is in {len(ends)} pieces." * (len(ends) > 1))
    text = " ".join(filter(None, notes))
    return [
        Row(
            curve.target,
            "likelihood",
            curve.kind,
            curve.estimate,
            lower.value,
            upper.value,
            lower.status,
            upper.status,
            k,
            note=text,
        )
        for lower, upper in ends
    ]


def panel(
    curves: list["Curve"], rows: list[Row], draws: Array | None, prior: Array | None = None, is_ratio: bool = False
) -> Panel:
    marks = np.array([[row.estimate, row.lower, row.upper] for row in rows]).ravel()
    if draws is not None:
        marks = np.append(marks, np.nanquantile(draws, [0.01, 0.99]))
    if prior is not None and len(seen := marks[np.isfinite(marks)]):
        # The prior's bulk is shown if it is near. A wide one would squeeze the rest into a line.
        bulk = np.nanquantile(prior, [0.02, 0.5, 0.98])
        marks = np.append(marks, bulk[np.abs(bulk - bulk.clip(seen.min(), seen.max())) < 0.6 * np.ptp(seen)])
    if not curves:
        marks = marks[np.isfinite(marks)]
        return Panel(
            rows[0].target,
            _window(marks, marks) + np.array([-1, 1]) * (np.ptp(marks) / 20 or 1),
            {},
            draws,
            rows,
            False,
        )
    low, high, is_logarithmic = picture_range(curves, marks, is_ratio=is_ratio)
    grid, support = (np.geomspace if is_logarithmic else np.linspace)(low, high, POINTS), curves[0]._shape.support
    # Points are added across each interval, so that a narrow peak in a wide picture is still smooth.
    pieces, faint = curves[0].interval().pieces, curves[0].interval(FAINT)
    pieces += faint.pieces * bool(faint.upper - faint.lower < (high - low) / 5)
    across = [np.linspace(max(start, low), min(end, high), POINTS // 4) for start, end in pieces[:8]]
    # Just past an edge, so that a cliff is drawn upright.
    cliffs = [
        end.value + side * 1e-4 * (high - low)
        for piece in curves[0].interval().ends
        for end, side in zip(piece, (-1, 1), strict=True)
        if end.status == "boundary"
    ]
    estimates = [curve.estimate for curve in curves if low <= curve.estimate <= high]
    jumps = curves[0]._shape.jumps
    jumps = jumps[(low <= jumps) & (jumps <= high)]
    jumps = jumps if len(jumps) <= MOST_STEPS else np.zeros(0)
    steps = np.add.outer(jumps, np.array([-1e-6, 0, 1e-6]) * (high - low))
    values = np.unique(np.clip(np.concatenate([grid, *across, cliffs, estimates, steps.ravel()]), low, high))
    if support is not None:
        inside = support[(low <= support) & (support <= high)]
        values = (
            inside
            if len(inside) <= 1000
            else np.unique(inside[np.searchsorted(inside, values).clip(0, len(inside) - 1)])
        )
    heights = {curve.kind: curve(values) for curve in curves}
    return Panel(curves[0].target, values, heights, draws, rows, is_logarithmic, support is not None, prior)


def picture_range(
    curves: list["Curve"], marks: Array, faint: float = FAINT, is_ratio: bool = False
) -> tuple[float, float, bool]:
    """The ends of an axis that shows these curves and marks, and whether it should be logarithmic."""
    shape = curves[0]._shape
    marks = np.concatenate([marks, *([curve.estimate, *np.ravel(curve.interval().pieces)] for curve in curves)])
    if np.isinf(curves[0].estimate):
        # The picture goes on until the curve is near the top that it never reaches.
        marks = np.append(marks, curves[0].interval(1.25).pieces)
    marks = marks[np.isfinite(marks)]
    tails = np.concatenate([np.ravel(curve.interval(faint).pieces) for curve in curves])
    inner = np.concatenate([marks, tails[np.isfinite(tails)]])
    is_logarithmic = bool(
        shape.lower == 0
        and shape.upper == np.inf
        and len(inner)
        and inner.max() > (1 if is_ratio else WIDE) * inner.min() > 0
    )
    forward, backward = (np.log, np.exp) if is_logarithmic else (np.asarray, np.asarray)
    low, high = _window(
        forward(marks), forward(np.clip(tails, inner.min() / 1e9 if is_logarithmic else -np.inf, np.inf))
    )
    # A little room shows an edge of the likelihood for what it is.
    room = 0.05 * (high - low) * np.array([status == "boundary" for status in curves[0].interval().status])
    low, high = backward([low - room[0], high + room[1]])
    if shape.support is not None:
        first, last = np.searchsorted(shape.support, [low, high])
        low, high = shape.support[np.clip([first - 1, last + 1], 0, len(shape.support) - 1)]
    return max(low, shape.lower, shape.window[0]), min(high, shape.upper, shape.window[1]), is_logarithmic


def _window(marks: Array, faint: Array) -> Array:
    """A range that shows every mark, and the curves' tails unless those are very long."""
    finite = np.concatenate([marks, faint[np.isfinite(faint)]])
    if not len(finite):
        return np.array([-5.0, 5.0])
    marks = marks if len(marks) else finite
    width = np.ptp(marks) or 4 * np.ptp(finite) or abs(marks[0]) or 1.0
    return np.array(
        [
            max(min(faint.min(), marks.min()), marks.min() - width),
            min(max(faint.max(), marks.max()), marks.max() + width),
        ]
    )
