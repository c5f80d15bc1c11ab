"""A sample from a finite population, with the design that drew it."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import stdtrit

from bayeskit.api.arguments import as_list, checked_choice, checked_level
from bayeskit.api.comparison import Comparison
from bayeskit.api.findings import Shown
from bayeskit.api.records import Gathered, Heading
from bayeskit.declaration.populations import TARGETS, Census
from bayeskit.errors import DataError, ModelError
from bayeskit.frequentist.surveys import Design, checked_joint, stages_of, weights_of
from bayeskit.numerics.arrays import Array
from bayeskit.results.comparison import Row
from bayeskit.results.design import DesignEstimate
from bayeskit.tables import frames


class Survey:
    """One column of a probability sample, from `bk.survey`. `size` is the population's, as the weights estimate it."""

    def __init__(self, name: str, values: Array, design: Design, method: str, is_size_known: bool) -> None:
        self._name, self._values, self._design, self._method = name, values, design, method
        self.size, self._is_size_known = float(design.weights.sum()), is_size_known

    def total(self, level: float = 0.95) -> DesignEstimate:
        """Horvitz and Thompson's: each value over its chance of being drawn. It is unbiased."""
        return self._estimate("total", self._method, float(self._design.weights @ self._values), self._values, level)

    def mean(self, level: float = 0.95) -> DesignEstimate:
        """The total over the sum of the weights. Where that sum is random, this is Hájek's ratio, linearised."""
        mean = float(self._design.weights @ self._values) / self.size
        method = "hajek" if self._method == "horvitz_thompson" else self._method
        return self._estimate("mean", method, mean, (self._values - mean) / self.size, level)

    def _estimate(self, target: str, method: str, estimate: float, influences: Array, level: float) -> DesignEstimate:
        design, level = self._design, checked_level(level)
        variance, note = design.variance(influences), f"By design, with Student's t on {design.freedom:,} df."
        if design.stages[0].sizes is None and design.joint is None:
            note += " The variance is that of drawing with replacement."
        if lonely := design.lonely:
            note = f"By design. There is no variance, since only one unit was drawn in {', '.join(lonely[:4])}"
            note += f" and {len(lonely) - 4:,} more." if len(lonely) > 4 else "."
        elif variance < 0:
            note = "By design. There is no interval, since the unbiased estimate of the variance is negative."
        half = stdtrit(max(design.freedom, 1), (1 + level) / 2) * np.sqrt(variance) if variance >= 0 else np.nan
        limits = float(estimate - half), float(estimate + half)
        return DesignEstimate(
            f"{target} of {self._name}", method, estimate, variance, design.freedom, level, *limits, note
        )

    def compare(self, target: Any = "total", level: float = 0.95, *, designs: Any = None) -> Comparison:
        """The `total`, the `mean` or a list of both, by this design and by any other `designs`, in one table.

        To set predictions beside them, use `model.population(rest).compare(designs=...)`.
        """
        surveys = labelled(designs, self)
        found = [
            Shown(name := f"{each} of {self._name}", [], design_rows(surveys, each, name, level))
            for each in chosen_targets(target)
        ]
        lines = tuple(repr(survey) for _, survey in surveys)
        return Comparison(Gathered(found, Heading(f"Survey of {self._name}", lambda: "\n".join(lines), lines)))

    def _require_of(self, census: Census) -> None:
        names = {census.name.casefold(), str(census.written.values).casefold()}
        if self._name.casefold() not in names and not np.array_equal(self._values, census.observed.outcomes):
            raise DataError(
                f"The design is of {self._name!r}, but the model is of {census.name!r}. Survey that column."
            )
        if self._is_size_known and abs(self.size / census.size - 1) > 1e-9:
            raise DataError(
                f"The design is of a population of {self.size:,.10g}, but the model's rows and the rest come to "
                f"{census.size:,.10g}. The rest should hold each unit that was not sampled, once."
            )

    def __repr__(self) -> str:
        first = self._design.stages[0]
        parts = [f"{len(self._values):,} rows"]
        parts += [f"{len(first.parents):,} clusters"] * ("cluster" in self._method)
        parts += [f"{len(first.drawn):,} strata"] * ("stratified" in self._method)
        size = f"{self.size:,.10g}" if self._is_size_known else f"about {self.size:,.0f}"
        return f"Survey of {self._name} ({self._method}): {' in '.join(parts)}, standing for {size}"


def chosen_targets(target: Any) -> list[str]:
    chosen = [checked_choice(each, "target of a population", TARGETS) for each in as_list(target)]
    return list(dict.fromkeys(chosen)) or list(TARGETS)


def labelled(designs: Any, first: Survey | None = None) -> list[tuple[str, Survey]]:
    """From a survey, a list or a dict by label. Those with no label of the user's have an empty one."""
    given = designs.items() if isinstance(designs, Mapping) else [("", e) for e in as_list(designs) if e is not None]
    surveys = [("", first)] * (first is not None) + [(str(label), each) for label, each in given]
    for each in (each for _, each in surveys if not isinstance(each, Survey)):
        raise ModelError(f"designs= takes what bk.survey gives, in a list or a dict, not a {type(each).__name__}.")
    return surveys  # type: ignore[return-value]


def design_rows(surveys: list[tuple[str, Survey]], target: str, name: str, level: float) -> list[Row]:
    rows: list[Row] = []
    for index, (label, survey) in enumerate(surveys, 1):
        found = getattr(survey, target)(level)
        method = label or found.method
        method += f"_{index}" * (method in ("predictive", "mcmc", *(row.method for row in rows)))
        rows.append(
            Row(name, "frequentist", method, found.estimate, found.lower, found.upper, level=level, note=found.note)
        )
    return rows


def survey(
    data: frames.Data,
    y: str,
    *,
    strata: str | None = None,
    cluster: Any = None,
    size: Any = None,
    probability: str | None = None,
    weights: str | None = None,
    joint: Any = None,
) -> Survey:
    """The column `y` of a probability sample, for estimates of its population's total and mean by design.

    - `strata` names the column within whose levels the units were drawn. `cluster` names the units, if they are not
      the rows; or is a list of columns, one for each stage.
    - `size` is the number of units that they were drawn from, without replacement: a number, a column, or a dict by
      stratum. For several stages it is a list, which may end with that of the rows within each cluster.
    - `probability`, or its reciprocal `weights`, names each row's chance of being drawn, if the sizes do not give it.
      `joint` is the matrix of each pair's chance, for the exact variance of an unequal-probability sample.
    """
    clusters = [] if cluster is None else as_list(cluster)
    sizes = [] if size is None else list(size) if isinstance(size, list | tuple) else [size]
    names = [y, *clusters, *(each for each in (strata, probability, weights) if each is not None)]
    if not all(isinstance(name, str) for name in names):
        raise ModelError("y, strata=, cluster=, probability= and weights= name columns. Add the values to the data.")
    frame = frames.match_case(frames.as_frame(data), [*names, *(each for each in sizes if isinstance(each, str))])
    values = frames.numbers(frames.column(frame, y)).copy()
    if not len(values):
        raise DataError("The sample has no rows. Check any filter that was applied to the data.")
    if joint is not None and (strata or clusters or sizes):
        raise ModelError("joint= holds the whole design, so it takes no strata=, cluster= or size=.")
    stages = stages_of(frame, strata, clusters, sizes)
    own = weights_of(frame, stages, weights, probability).copy()
    design = Design(own, stages, None if joint is None else checked_joint(joint, own))
    is_by_size = weights is None and probability is None
    method = "_".join(["stratified"] * (strata is not None) + ["cluster"] * bool(clusters))
    return Survey(
        y, values, design, method or ("simple" if is_by_size else "horvitz_thompson"), is_by_size and not clusters
    )
