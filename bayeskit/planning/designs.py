"""What a study of size n is: so many rows, groups or trials in each arm."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayeskit.declaration.distributions.binomial import Binomial
from bayeskit.declaration.drawing import Values
from bayeskit.declaration.expressions import Constant
from bayeskit.declaration.model import Declaration, own_frame
from bayeskit.declaration.observed import Observed
from bayeskit.declaration.rows import Drawn, Outcomes, Units, on_groups, on_rows, reads_frame, row_columns
from bayeskit.declaration.simulation import one_row_each
from bayeskit.errors import ModelError, listing
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.distinct import row_codes
from bayeskit.replicates.studies import Study

MOST_ROWS = 10_000_000


class Design(ABC):
    """A larger study begins with the units of any smaller one. `declared` is the size that the model itself has."""

    unit: str
    declared: int
    least: int = 1
    most: int

    def __init__(self, template: Study) -> None:
        self.template = template

    def study(self, n: int) -> Study:
        if not self.least <= n <= self.most:
            raise ModelError(f"n counts {self.unit} here, and must be from {self.least:,} to {self.most:,}, not {n:,}.")
        return self._study(n)

    @abstractmethod
    def _study(self, n: int) -> Study: ...

    def at_looks(
        self, studies: list[Study], values: Values, count: int, seed: np.random.SeedSequence
    ) -> list[Outcomes]:
        """The same replicates, as far as each of these studies goes."""
        whole = studies[-1].draw(values, count, seed)
        return [
            {name: whole[name][:, : each.rows] for name, each in study.declaration.observed.items()}
            for study in studies
        ]


class Turns:
    """An endless order of kinds of unit, in which each kind keeps within one of its share.

    `columns` describe the units. The kinds are spread over them evenly, so that a part is like the whole.
    """

    def __init__(self, columns: list[Array], shares: Array) -> None:
        used = np.flatnonzero(shares > 0)
        columns = sorted((each[used] for each in columns), key=lambda each: -len(pd.unique(each)))
        codes = row_codes(columns) if columns else np.zeros(len(used), dtype=int)
        first = np.unique(codes, return_index=True)[1]
        order = np.lexsort([each[first] for each in columns]) if columns else np.zeros(1, dtype=int)
        self.examples, self.shares = used[first[order]], np.bincount(codes, shares[used])[order]
        bits = max(int(len(order) - 1).bit_length(), 1)
        reversed_bits = sum(((np.arange(len(order)) >> bit) & 1) << (bits - 1 - bit) for bit in range(bits))
        self._phases = (reversed_bits + 0.5) / 2**bits

    def first(self, n: int) -> Array:
        if len(self.shares) == 1:
            return np.full(n, self.examples[0])
        counts = np.ceil(self.shares * (n + len(self.shares)) / self.shares.sum()).astype(int)
        kinds = np.repeat(np.arange(len(counts)), counts)
        turns = np.arange(len(kinds)) - (np.cumsum(counts) - counts)[kinds]
        times = (turns + self._phases[kinds]) / self.shares[kinds]
        return self.examples[kinds[np.argsort(times, kind="stable")[:n]]]


def _columns(template: Study, observed: Observed) -> list[Array]:
    columns = [
        column for each in observed.distribution.arguments.values() for column in row_columns(each, observed.rows)
    ]
    ends = [] if observed.truncation is None else [observed.truncation.after, observed.truncation.until]
    return columns + [each for each in (*ends, template.censoring) if isinstance(each, np.ndarray) and each.ndim]


class ByRows(Design):
    """Observations on the frame's rows move together. Any other has rows of its own, which count too."""

    unit, most = "rows", MOST_ROWS

    def __init__(self, template: Study, shares: Mapping[str, Array]) -> None:
        super().__init__(template)
        observed = template.declaration.observed
        framed = [name for name in observed if reads_frame(template.declaration, name)]
        self._pools = [framed] * bool(framed) + [[name] for name in observed if name not in framed]
        sizes = [observed[pool[0]].rows for pool in self._pools]
        self._starts, columns = np.cumsum([0, *sizes]), [np.repeat(np.arange(len(sizes)), sizes)]
        for pool, start, size in zip(self._pools, self._starts, sizes, strict=False):
            own = (column for name in pool for column in _columns(template, observed[name]) if len(column) == size)
            columns += [np.pad(column, (start, self._starts[-1] - start - size)) for column in own]
        weights = np.concatenate([shares.get(pool[0], observed[pool[0]].frequencies) for pool in self._pools])
        counts = [float(observed[pool[0]].frequencies.sum()) for pool in self._pools]
        self._turns, self.declared = Turns(columns, weights), max(round(sum(counts)), 1)
        enough = int(min(2 * self._turns.shares.sum() / self._turns.shares.min(), MOST_ROWS)) if len(sizes) > 1 else 1
        pools = np.searchsorted(self._starts, self._turns.first(enough), "right")
        self.least = int(np.unique(pools, return_index=True)[1].max()) + 1

    def _study(self, n: int) -> Study:
        picks, declaration, observed = self._turns.first(n), self.template.declaration, dict[str, Observed]()
        for pool, start, stop in zip(self._pools, self._starts, self._starts[1:], strict=False):
            rows = picks[(start <= picks) & (picks < stop)] - start
            bare = {name: replace(declaration.observed[name], weights=None, y=None, censoring=None) for name in pool}
            observed |= {name: on_rows(each, rows) for name, each in bare.items()}
        sized = replace(declaration, observed={name: observed[name] for name in declaration.observed})
        return self.template.on(sized, picks[picks < self._starts[1]])


class ByGroups(Design):
    def __init__(self, template: Study, units: Units) -> None:
        super().__init__(template)
        self._units, self.unit, self.declared = units, f"groups of {units.name}", units.count
        declaration, rows = template.declaration, len(units.codes)
        observed = [each for each in declaration.observed.values() if each.rows == rows]
        # A column that only numbers the groups would make each a kind of its own.
        columns = [c for each in observed for c in _columns(template, each) if c.dtype.kind == "f"]
        if declaration.strata is not None:
            columns += [each.outcomes for each in observed]
        sums = [np.bincount(units.codes, np.nan_to_num(column) ** power) for column in columns for power in (1, 2)]
        self._turns = Turns([np.bincount(units.codes), *(each.round(9) for each in sums)], np.ones(units.count))
        self.least, self.most = 1 + bool(declaration.effects), int(MOST_ROWS * units.count / rows)

    def _study(self, n: int) -> Study:
        picks = self._turns.first(n)
        sized = on_groups(self.template.declaration, self._units, picks)
        for parameter in self.template.declaration.reported:
            if sized.parameters[parameter.name].length != parameter.length:
                raise ModelError(f"{n:,} {self.unit} do not have the declared levels of {parameter.name!r}. Raise n.")
        return self.template.on(sized, self._units.rows_of(picks)[0])


class ByTrials(Design):
    """Each arm has n trials, times its share."""

    unit, most = "trials per arm", 10**9

    def __init__(self, template: Study, shares: Mapping[str, Array]) -> None:
        super().__init__(template)
        observed = template.declaration.observed
        self._shares = {name: shares.get(name, np.ones(each.rows)) for name, each in observed.items()}
        self.declared = int(max(each.known["n"].max() for each in observed.values()))
        if shares:
            self.unit += ", times its share"

    def _study(self, n: int) -> Study:
        return self._with({name: np.floor(n * share + 0.5) for name, share in self._shares.items()})

    def _with(self, trials: Mapping[str, Array]) -> Study:
        declaration, observed = self.template.declaration, {}
        for name, each in declaration.observed.items():
            law = each.distribution.mapped(lambda argument: argument)
            law.arguments["n"] = Constant(trials[name])
            observed[name] = replace(each, distribution=law, known=each.known | {"n": trials[name]}, y=None)
        return Study(replace(declaration, observed=observed))

    def at_looks(
        self, studies: list[Study], values: Values, count: int, seed: np.random.SeedSequence
    ) -> list[Outcomes]:
        totals, before, looks = dict.fromkeys(self._shares, 0.0), dict.fromkeys(self._shares, 0.0), []
        for study, own in zip(studies, seed.spawn(len(studies)), strict=True):
            trials = {name: each.known["n"] for name, each in study.declaration.observed.items()}
            added = self._with({name: trials[name] - before[name] for name in trials}).draw(values, count, own)
            totals, before = {name: totals[name] + added[name].y for name in trials}, trials  # type: ignore[misc,assignment]
            looks.append({name: Drawn(np.asarray(each)) for name, each in totals.items()})
        return looks


def _is_arms(observed: Observed) -> bool:
    if type(observed.distribution) is not Binomial or "n" not in observed.known:
        return False
    columns = row_columns(observed.distribution.arguments["p"], observed.rows)
    is_plain = observed.weights is None and observed.truncation is None and observed.censoring is None
    return is_plain and observed.rows == (row_codes(columns).max() + 1 if columns else 1)


def on_design(declaration: Declaration, design: Any) -> tuple[Declaration, dict[str, Array]]:
    """The declaration on the design's rows, and the shares of any observation's rows."""
    if isinstance(design, list | tuple | np.ndarray | pd.Series):
        if len(declaration.observed) > 1:
            raise ModelError(f"Give design= the shares by name, for {listing(declaration.observed)}.")
        design = dict.fromkeys(declaration.observed, design)
    if design is None or (isinstance(design, Mapping) and design.keys() <= declaration.observed.keys()):
        return declaration, {name: _shares(declaration.observed[name], own) for name, own in (design or {}).items()}
    blank: dict[str, Any] = dict.fromkeys(("values", "event", "lower", "upper", "weights"))
    observations = {
        name: each if declaration.strata is not None and not declaration.is_cox else replace(each, **blank)
        for name, each in declaration.observations.items()
    }
    if not any(reads_frame(declaration, name) for name in observations):
        raise ModelError(f"This model reads no column, so design= must be shares by name, for {listing(observations)}.")
    frame = own_frame(design, [part for each in observations.values() for part in each.expressions()])
    return declaration.retied(frame, observations), {}


def _shares(observed: Observed, given: Any) -> Array:
    try:
        shares = np.broadcast_to(np.asarray(given, dtype=float), observed.rows)
    except (TypeError, ValueError):
        shares = np.full(1, np.nan)
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.any()):
        raise ModelError(
            f"design= needs one share of at least 0 for {observed.name!r}, "
            f"or one for each of its {observed.rows:,} rows."
        )
    return shares


def design_of(declaration: Declaration, shares: dict[str, Array], censoring: Any, baseline: Any) -> Design:
    if Units.of(declaration) is not None:
        if shares:
            raise ModelError("In a grouped model, design= is a frame that holds the groups to be repeated.")
        declaration = one_row_each(declaration)
        return ByGroups(Study.of(declaration, censoring, baseline), Units.of(declaration))  # type: ignore[arg-type]
    template = Study.of(declaration, censoring, baseline)
    is_arms = censoring is None and all(map(_is_arms, declaration.observed.values()))
    return (ByTrials if is_arms else ByRows)(template, shares)
