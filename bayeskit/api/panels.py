"""From curves to the plain rows and pictures that reporting consumes."""

from typing import TYPE_CHECKING

import numpy as np

from bayeskit.numerics.arrays import Array
from bayeskit.results.comparison import Panel, Row

if TYPE_CHECKING:
    from bayeskit.api.curve import Curve

POINTS = 80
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


def panel(curves: list["Curve"], rows: list[Row], draws: Array | None) -> Panel:
    scale = curves[0]._profile.quantity.scale
    marks = np.array([[row.estimate, row.lower, row.upper] for row in rows]).ravel()
    marks = np.concatenate([marks, *([curve.estimate, *np.ravel(curve.interval().pieces)] for curve in curves)])
    if draws is not None:
        marks = np.append(marks, np.nanquantile(draws, [0.01, 0.99]))
    marks = marks[np.isfinite(marks)]
    faint = np.concatenate([np.ravel(curve.interval(FAINT).pieces) for curve in curves])
    inner = np.concatenate([marks, faint[np.isfinite(faint)]])
    is_logarithmic = bool(
        scale.lower == 0 and scale.upper == np.inf and len(inner) and inner.max() > WIDE * inner.min() > 0
    )
    forward, backward = (np.log, np.exp) if is_logarithmic else (np.asarray, np.asarray)
    low, high = backward(
        _window(forward(marks), forward(np.clip(faint, inner.min() / 1e9 if is_logarithmic else -np.inf, np.inf)))
    )
    low, high = max(low, scale.lower), min(high, scale.upper)
    grid = backward(np.linspace(forward(low), forward(high), POINTS))
    # Points are added across each interval, so that a narrow peak in a wide picture is still smooth.
    across = [np.linspace(max(start, low), min(end, high), POINTS // 4) for start, end in curves[0].interval().pieces]
    estimates = [curve.estimate for curve in curves if low <= curve.estimate <= high]
    values = np.unique(np.clip(np.concatenate([grid, *across, estimates]), low, high))
    return Panel(curves[0].target, values, {curve.kind: curve(values) for curve in curves}, draws, rows, is_logarithmic)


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
