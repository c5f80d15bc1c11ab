"""The rows of a comparison, and what is drawn for each target."""

from collections.abc import Sequence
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
class Meaning:
    """What a reading of one target needs, beside the rows of its likelihood of this `kind`.

    `null` is its value of no effect, if it has one. `null_log` is the relative log-likelihood there, and `above` the
    posterior probability of more. The target is the `ratio` of that name or, if it `is_logarithm`, the log of it.
    `label` stands for it in prose.
    """

    target: str
    kind: str
    null: float = np.nan
    null_log: float = np.nan
    above: float = np.nan
    ratio: str = ""
    is_logarithm: bool = False
    label: str = ""


@dataclass(frozen=True, slots=True)
class Check:
    """An outcome as it was `seen`, and data `sets` from the posterior.

    Of `counts` or `values`, each is sorted and thinned. Of `rates`, each is the share of events by predicted risk.
    """

    name: str
    sets: NDArray[np.float64]
    seen: NDArray[np.float64]
    holds: str


@dataclass(frozen=True, slots=True)
class Statistic:
    """One of an outcome: as `observed`, and over data sets from the posterior, of which a share lies `above` that."""

    outcome: str
    statistic: str
    observed: float
    median: float
    lower: float
    upper: float
    above: float

    @property
    def is_unusual(self) -> bool:
        return is_unusual(self.above)


def is_unusual(above: float) -> bool:
    """Whether a statistic is outside the middle 95% of its replicates, given the share of them that are above it."""
    return min(above, 1 - above) < 0.025


@dataclass(frozen=True, slots=True)
class Sensitivity:
    """How much a target's posterior moves as the `prior`, or the `likelihood`, is raised to a power."""

    target: str
    prior: float
    likelihood: float
    diagnosis: str


@dataclass(frozen=True, slots=True)
class Record:
    """A whole comparison. `model` is its description, `seed` may be empty, and `posterior` is a DataTree or None.

    `omissions` say why any check of the posterior is absent.
    """

    title: str
    model: str
    cautions: tuple[str, ...]
    versions: str
    seed: str
    rows: list[Row]
    panels: list[Panel]
    posterior: Any
    question: str = ""
    rows_used: tuple[str, ...] = ()
    meanings: Sequence[Meaning] = ()
    checks: Sequence[Check] = ()
    statistics: Sequence[Statistic] = ()
    sensitivities: Sequence[Sensitivity] = ()
    omissions: tuple[str, ...] = ()
