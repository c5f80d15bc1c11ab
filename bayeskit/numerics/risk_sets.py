"""Cox's partial likelihood with Efron's ties, in time linear in the rows (but for a logarithm under late entry).

Each distinct event time of a stratum is a *slot*, and each row is at risk over a run of slots. Sums over risk
sets are made by additions alone: taking leavers from a running total would lose a small set beside a large one.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayeskit.numerics.arrays import Array
from bayeskit.numerics.whitening import weighted_gram

# Past this spread of log hazards within a stratum, one common shift underflows and each slot needs its own.
WIDEST_SPREAD = 300.0
LARGEST_DENSE = 4_000_000


@dataclass(frozen=True)
class Sweep:
    """Runs of slots that each begin, or if `onward` end, on the edge of an aligned block of `length` slots."""

    span: slice
    length: int
    onward: bool
    inner_ends: sparse.csr_array
    transposed: sparse.csc_array

    def accumulated(self, values: Array, onward: bool) -> Array:
        blocks = values.reshape(len(values) // self.length, self.length, values.shape[-1])
        sums = blocks.cumsum(axis=1) if onward else blocks[:, ::-1].cumsum(axis=1)[:, ::-1]
        return sums.reshape(values.shape)


class RiskSets:
    """`order` lists the rows that are ever at risk at an event. Every array by row follows that order."""

    def __init__(self, times: Array, events: Array, entries: Array, strata: Array, weights: Array) -> None:
        exits, starts = _ranked(strata, times, entries)
        event_keys, first_event = np.unique(exits[events], return_index=True)
        first, last = np.searchsorted(event_keys, starts, "right"), np.searchsorted(event_keys, exits, "right") - 1
        used = np.flatnonzero(first <= last)
        self.order = used[np.argsort(last[used], kind="stable")]
        self.first, self.last = first[self.order], last[self.order]
        self.events, self.weights = events[self.order], weights[self.order]
        self.slots, self.slot_times = len(event_keys), times[events][first_event]
        self.slot_strata = strata[events][first_event]
        self.deaths = self.events * self.weights
        self._ties = _matrix(self.last[self.events], np.flatnonzero(self.events), (self.slots, len(self.order)))
        # Efron's terms: the l-th of d tied events sees the risk set less l/d of those that fail.
        counts = np.bincount(self.last, self.deaths, self.slots).astype(int)
        self.term_slots, self.has_ties = np.repeat(np.arange(self.slots), counts), bool((counts > 1).any())
        self._term_starts = np.cumsum(counts) - counts
        self.shares = ((np.arange(counts.sum()) - self._term_starts[self.term_slots]) / counts[self.term_slots])[
            :, None
        ]

    @cached_property
    def slot_groups(self) -> Array:
        """Numbers the stretches of slots that rows link together. Each has a baseline of its own."""
        linked = np.cumsum(np.bincount(self.first + 1, minlength=self.slots + 1) - np.bincount(self.last + 1))
        return np.cumsum(linked[: self.slots] == 0) - 1

    @cached_property
    def groups(self) -> Array:
        return self.slot_groups[self.last]

    @cached_property
    def group_starts(self) -> Array:
        return np.flatnonzero(np.diff(self.groups, prepend=-1))

    @cached_property
    def _sweeps(self) -> tuple[Array, int, list[Sweep]]:
        """Each group fills an aligned block of a power of two. A run is cut where it crosses its highest boundary."""
        sizes = np.bincount(self.slot_groups)
        padded = 1 << np.frexp(sizes - 1)[1].astype(np.int64)
        by_size, origins = np.argsort(-padded, kind="stable"), np.empty(len(sizes), dtype=np.int64)
        origins[by_size] = np.cumsum(padded[by_size]) - padded[by_size]
        places = np.arange(self.slots) + (origins - (np.cumsum(sizes) - sizes))[self.slot_groups]
        first, last = places[self.first], places[self.last]
        from_origin = first == origins[self.groups]
        lengths = np.where(from_origin, padded[self.groups], 1 << np.frexp((first ^ last) >> 1)[1].astype(np.int64))
        sweeps = []
        for length in np.unique(lengths).tolist():
            for ends, onward in ((last, False), (first, True)):
                rows = np.flatnonzero((lengths == length) & (~from_origin & (first < last) if onward else True))
                if len(rows):
                    start, stop = ends[rows].min() // length * length, (ends[rows].max() // length + 1) * length
                    matrix = _matrix(ends[rows] - start, rows, (stop - start, len(first)))
                    sweeps.append(Sweep(slice(start, stop), length, onward, matrix, matrix.T))
        return places, int(padded.sum()), sweeps

    def over_sets(self, values: Array) -> Array:
        """For each slot, the sum of each column over the rows at risk."""
        places, size, sweeps = self._sweeps
        sums = np.zeros((size, values.shape[1]))
        for sweep in sweeps:
            sums[sweep.span] += sweep.accumulated(sweep.inner_ends @ values, sweep.onward)
        return sums[places]

    def over_slots(self, values: Array) -> Array:
        """For each row, the sum of each column over the slots at which it is at risk."""
        places, size, sweeps = self._sweeps
        padded = np.zeros((size, values.shape[1]))
        padded[places] = values
        first, *others = (
            sweep.transposed @ sweep.accumulated(padded[sweep.span], not sweep.onward) for sweep in sweeps
        )
        return sum(others, first)

    def over_ties(self, values: Array) -> Array:
        return self._ties @ values

    def over_terms(self, values: Array) -> Array:
        return np.add.reduceat(values, self._term_starts) if self.has_ties else values

    def dominances(self) -> tuple[Array, Array]:
        """Pairs of an event and a row at risk at it, enough for every other such pair to follow by chaining."""
        events = np.flatnonzero(self.events)
        leaders, earliest = np.empty(self.slots, dtype=int), np.full(self.slots, self.slots)
        leaders[self.last[events]] = events
        np.minimum.at(earliest, self.last[events], self.first[events])
        # A slot's parent is the latest one before it that does not already lead to it.
        parents: list[int] = []
        for slot, start in enumerate(earliest.tolist()):
            parent = slot - 1
            while parent >= start:
                parent = parents[parent]
            parents.append(parent)
        tied = events[leaders[self.last[events]] != events]
        above, below = [tied, leaders[self.last[tied]]], [leaders[self.last[tied]], tied]
        rows, slots, parent_of = np.arange(len(self.order)), self.last - self.events, np.array(parents, dtype=int)
        while (going := slots >= self.first[rows]).any():
            rows, slots = rows[going], slots[going]
            above.append(leaders[slots])
            below.append(rows)
            slots = parent_of[slots]
        return np.concatenate(above), np.concatenate(below)


def _ranked(strata: Array, times: Array, entries: Array) -> tuple[Array, Array]:
    """Whole numbers that order exits, and entries among them, by stratum and then by time."""
    distinct, ranks = np.unique(times, return_inverse=True)
    base = strata.astype(np.int64) * (len(distinct) + 1)
    return base + ranks + 1, base + np.searchsorted(distinct, entries, "right")


def _matrix(rows: Array, columns: Array, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape)


class Efron:
    """The partial likelihood at one or more columns of log hazards. `log_terms` and `gains` sum to its logarithm."""

    def __init__(self, sets: RiskSets, predictor: Array) -> None:
        self.sets, self._dense = sets, None
        shifted = predictor - np.maximum.reduceat(predictor, sets.group_starts)[sets.groups]
        if predictor.shape[1] == 1 and shifted.min() < -WIDEST_SPREAD and sets.slots * len(shifted) <= LARGEST_DENSE:
            slots = np.arange(sets.slots)[:, None]
            logs = np.where((sets.first <= slots) & (slots <= sets.last), predictor.T, -np.inf)
            tops = logs.max(axis=1, keepdims=True)
            self._dense, shifted = np.exp(logs - tops) * sets.weights, predictor - tops[sets.last]
        self._shifts = predictor, shifted
        self._risks = np.exp(shifted) * sets.weights[:, None]
        self._totals = self._efron(self._at_risk(1.0), 1.0)
        self.gains, self.log_terms = sets.deaths[:, None] * shifted, -np.log(self._totals)
        self.expected = self._exposure(1 / self._totals)
        self.score = sets.deaths[:, None] - self.expected

    def _at_risk(self, values: Array | float) -> Array:
        if self._dense is None:
            return self.sets.over_sets(self._risks * values)
        return self._dense @ (np.ones(self._risks.shape) * values)

    def _efron(self, sums: Array, values: Array | float) -> Array:
        sets = self.sets
        if not sets.has_ties:
            return sums
        return sums[sets.term_slots] - sets.shares * sets.over_ties(self._risks * values)[sets.term_slots]

    def _exposure(self, by_term: Array) -> Array:
        """For each row, its risk times the sum of these values over the terms that it is in."""
        sets, by_slot = self.sets, self.sets.over_terms(by_term)
        exposure = self._risks * sets.over_slots(by_slot) if self._dense is None else self._dense.T @ by_slot
        if sets.has_ties:
            exposure -= self._risks * sets.events[:, None] * sets.over_terms(sets.shares * by_term)[sets.last]
        return exposure

    @property
    def value(self) -> Array:
        return self.gains.sum(axis=0) + self.log_terms.sum(axis=0)

    def log_hazards(self) -> Array:
        """The log of the baseline's step at each slot."""
        sets, (predictor, shifted) = self.sets, self._shifts
        shifts = np.empty(sets.slots)
        shifts[sets.last[sets.events]] = (predictor - shifted)[sets.events, 0]
        return np.log(sets.over_terms(1 / self._totals)[:, 0]) - shifts

    def _means(self, design: Array) -> Array:
        return self._efron(self._at_risk(design), design) / self._totals

    def information(self, design: Array) -> Array:
        means = self._means(design)
        return weighted_gram(design, self.expected[:, 0], design) - means.T @ means

    def residuals(self, design: Array) -> Array:
        """Each row's own contribution to the score, its weight included (Lin and Wei, 1989)."""
        sets, means = self.sets, self._means(design)
        typical = sets.over_terms(means) / np.bincount(sets.term_slots)[:, None]
        return self.score * design - sets.deaths[:, None] * typical[sets.last] + self._exposure(means / self._totals)
