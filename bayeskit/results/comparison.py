"""The rows of a comparison, and what is drawn for each target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, slots=True)
class Row:
    """One method's answer for one target, or one piece of it. Only likelihood rows have `k` and statuses."""

    target: str
    paradigm: str
    method: str
    estimate: float = np.nan
    lower: float = np.nan
    upper: float = np.nan
    lower_status: str | None = None
    upper_status: str | None = None
    k: float = np.nan
    level: float = np.nan
    note: str = ""


@dataclass(frozen=True, slots=True)
class Panel:
    """One target's picture: the relative likelihood of each kind at `values`, posterior draws and the rows.

    Draws of the `prior` are only for a posterior's own plot, and are not saved.
    """

    target: str
    values: NDArray[np.float64]
    curves: dict[str, NDArray[np.float64]]
    draws: NDArray[np.float64] | None
    rows: list[Row]
    is_logarithmic: bool
    is_discrete: bool = False
    prior: NDArray[np.float64] | None = None


@dataclass(frozen=True, slots=True)
class Relief:
    """Two targets' relative log-likelihood, with a row for each value on the first axis."""

    targets: tuple[str, str]
    axes: tuple[NDArray[np.float64], NDArray[np.float64]]
    logs: NDArray[np.float64]
    is_logarithmic: tuple[bool, bool]
    estimate: tuple[float, float]


@dataclass(frozen=True, slots=True)
class Record:
    """A whole comparison. `model` is its description, `seed` may be empty, and `posterior` is a DataTree or None."""

    title: str
    model: str
    cautions: tuple[str, ...]
    versions: str
    seed: str
    rows: list[Row]
    panels: list[Panel]
    posterior: Any
