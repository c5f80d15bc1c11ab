"""Rearrangements of the data that the hypothesis makes as likely as the data themselves."""

from dataclasses import replace
from itertools import product

import numpy as np
from scipy.special import gammaln
from sympy.utilities.iterables import multiset_permutations

from bayeskit.declaration.drawing import Values
from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.model import Declaration
from bayeskit.declaration.resolution import columns_in
from bayeskit.declaration.rows import Drawn, Units, groupings, is_within
from bayeskit.declaration.simulation import one_row_each
from bayeskit.errors import NotApplicableError
from bayeskit.frequentist.joint import Hypothesis
from bayeskit.frequentist.references import Reference, Roots
from bayeskit.numerics.arrays import Array
from bayeskit.numerics.distinct import row_codes
from bayeskit.replicates.batches import cell_codes
from bayeskit.replicates.running import Found, Run
from bayeskit.tables import frames

# Outcomes are exchanged, rather than a column shuffled, if the sets of rows that are alike have this many on average.
ROWS_A_CLASS = 4


def _within(classes: Array, count: int, seed: np.random.SeedSequence) -> Array:
    """Random orders of the rows, each of which stays in its class."""
    orders, rng = np.empty((count, len(classes)), dtype=int), np.random.default_rng(seed)
    if not classes.any():
        return rng.permuted(np.broadcast_to(np.arange(len(classes)), orders.shape), axis=1)
    orders[:, np.argsort(classes, kind="stable")] = np.argsort(classes + rng.random(orders.shape), axis=1)
    return orders


def _arguments(declaration: Declaration, values: Values) -> Array:
    """For each row of every observation, all that settles its distribution."""
    observed, laws, tables = declaration.observed.values(), dict[type, int](), []
    for each in observed:
        law = laws.setdefault(type(each.distribution), len(laws))
        arguments = (evaluate(argument, values) for argument in each.distribution.arguments.values())
        parts = [np.array(law), each.entries.clip(-1e300), *arguments]
        tables.append(np.column_stack([np.broadcast_to(part, each.rows) for part in parts]))
    return np.vstack([np.pad(each, ((0, 0), (0, max(t.shape[1] for t in tables) - each.shape[1]))) for each in tables])


def _clustered(column: Array) -> Array:
    """Codes that are equal for values which differ only by rounding."""
    order, codes = np.argsort(column), np.empty(len(column), dtype=int)
    ordered = column[order]
    codes[order] = np.cumsum(np.append(False, np.diff(ordered) > 1e-11 * np.abs(ordered[1:]) + 1e-13 * np.ptp(column)))
    return codes


class Exchange:
    """Outcomes trade places among the rows that the hypothesis gives one distribution, which form a class."""

    def __init__(self, roots: Roots, values: Values) -> None:
        self._roots, self._observed = roots, list(roots.study.declaration.observed.values())
        self.classes = row_codes([_clustered(column) for column in _arguments(roots.study.declaration, values).T])
        self._cells = np.concatenate([cell_codes(e) * len(self._observed) + j for j, e in enumerate(self._observed)])
        sizes = (np.bincount(codes) for codes in (self.classes, row_codes([self.classes, self._cells])))
        self.ways = np.exp(min(np.subtract(*(gammaln(each + 1).sum() for each in sizes)), 700)).round()
        self._all: Array | None = None

    @property
    def is_possible(self) -> bool:
        windows = [each.censoring for each in self._observed if each.censoring]
        is_right = all(closed == (True, False) for window in windows for closed, _ in window.sides())
        return self.ways > 1 and is_right and all(each.clusters is None for each in self._observed)

    def reference(self, run: Run, count: int) -> Reference:
        if is_whole := bool(self.ways <= count):
            self._all, count = self._arrangements(), int(self.ways)
        among = f" within {self.classes.max() + 1:,} sets of rows that are alike" * bool(self.classes.any())
        note = f"From {'all ' * is_whole}{count:,} exchanges of the outcomes{among}."
        return Reference(run.map(self, count, self._roots.block), note, is_whole)

    def _arrangements(self) -> Array:
        """Every one that differs in which cell gets which outcome."""
        members = np.split(np.argsort(self.classes, kind="stable"), np.cumsum(np.bincount(self.classes))[:-1])
        ways = [
            [own[np.argsort(way, kind="stable")] for way in multiset_permutations(self._cells[own].tolist())]
            for own in members
        ]
        places = np.concatenate([own[np.argsort(self._cells[own], kind="stable")] for own in members])
        return np.array([np.concatenate(way) for way in product(*ways)])[:, np.argsort(places)]

    def __call__(self, replicates: range, seed: np.random.SeedSequence) -> Found:
        observed = self._observed
        orders = _within(self.classes, len(replicates), seed) if self._all is None else self._all[replicates]
        seen = np.concatenate([each.events > 0 for each in observed])
        # A censored count is held as the least value that it might have.
        y = np.concatenate([each.outcomes for each in observed])
        y = y if seen.all() else y - observed[0].distribution.support.whole * ~seen
        whole = Drawn(y, None if seen.all() else seen)
        parts = np.split(orders, np.cumsum([each.rows for each in observed])[:-1], axis=1)
        return self._roots.of_outcomes(
            {e.name: whole[own] for e, own in zip(observed, parts, strict=True)}, len(orders)
        )


class Shuffle:
    """A column is dealt out anew: among whole groups if it is constant in each, and otherwise within them."""

    def __init__(self, roots: Roots, column: str) -> None:
        self._roots, self._column, self._declaration = roots, column, replace(roots.study.declaration, derived={})
        self._values = frames.column(self._declaration.data, column)
        units = Units.of(self._declaration) or next(
            (Units(e.name, e.codes) for e in groupings(self._declaration)), None
        )
        rows = np.arange(len(self._values))
        self._units, self._classes, self._how = rows, np.zeros(len(rows), dtype=int), ""
        if units and is_within(units.codes, self._values.factorize()[0]):
            self._units, self._classes, self._how = (
                units.codes,
                np.zeros(units.count, dtype=int),
                f" among {units.name}",
            )
        elif units:
            self._classes, self._how = units.codes, f" within {units.name}"
        self._firsts = np.unique(self._units, return_index=True)[1]

    def declared(self, order: Array) -> Declaration:
        declaration = self._declaration
        assert declaration.data is not None
        shuffled = self._values.array.take(self._firsts[order][self._units])
        return declaration.retied(declaration.data.assign(**{self._column: shuffled}), declaration.observations)

    def is_idle(self, values: Values) -> bool:
        """Whether the hypothesis leaves the column no effect on any row."""
        orders = _within(self._classes, 3, np.random.SeedSequence(0))
        before, *after = (_arguments(each, values) for each in (self._declaration, *map(self.declared, orders)))
        return all((np.abs(each - before) <= 1e-10 * np.abs(before).max(axis=0)).all() for each in after)

    def reference(self, run: Run, count: int) -> Reference:
        note = f"From {count:,} shuffles of {self._column!r}{self._how}, which is exact if it was assigned at random."
        return Reference(run.map(self, count, self._roots.analysis.block(False)), note)

    def __call__(self, replicates: range, seed: np.random.SeedSequence) -> Found:
        orders = _within(self._classes, len(replicates), seed)
        return self._roots.of_declared(lambda index: self.declared(orders[index]), len(orders))


def permuted(hypothesis: Hypothesis, run: Run, count: int, column: str | None) -> Reference:
    declaration = one_row_each(hypothesis.problem.declaration)
    if any(np.max(each.known.get("n", 1)) > 1 for each in declaration.observed.values()):
        raise NotApplicableError("Each row counts several trials. Give one row for each trial, or use 'exact'.")
    roots, values = Roots(hypothesis, declaration), hypothesis.any_truth()
    exchange = Exchange(roots, values)
    is_coarse = (exchange.classes.max() + 1) * ROWS_A_CLASS <= len(exchange.classes) or not exchange.classes.any()
    if column is None and exchange.is_possible and (is_coarse or groupings(declaration)):
        return exchange.reference(run, count)
    arguments = [part for each in declaration.observations.values() for part in each.distribution.arguments.values()]
    grouping = {name for each in groupings(declaration) for name in each.by}
    read = [name for name in columns_in(*arguments, groups=False) if name not in grouping]
    if column is not None and column not in read:
        raise NotApplicableError(f"shuffle= must be one of the model's predictors, and {column!r} is not.")
    for shuffle in (Shuffle(roots, name) for name in (read if column is None else [column])):
        if shuffle.is_idle(values):
            return shuffle.reference(run, count)
    if column is None and exchange.is_possible:
        return exchange.reference(run, count)
    raise NotApplicableError(
        f"The hypothesis must make some rows alike, or leave {repr(column) if column else 'a column'} no effect. "
        "Test a whole term against 0, or use 'bootstrap'."
    )
