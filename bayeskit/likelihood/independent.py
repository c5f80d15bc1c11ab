"""The independent units of a model's data: its rows, or the clusters or strata that tie rows together."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayeskit.declaration.model import Declaration
from bayeskit.numerics.arrays import Array


class IndependentUnits:
    """For each observation, `codes` gives each row's unit, and `shares` how often it counts within that unit.

    `counts` says how often each unit occurs: a row of weight w stands for w units, unless it is tied to others.
    A cluster's label is the same unit in every observation. Rows of no weight have the code −1.
    """

    def __init__(self, declaration: Declaration, strata: Mapping[str, Array] | None = None) -> None:
        self.codes, self.shares = dict[str, Array](), dict[str, Array]()
        clustered = [each.clusters.categories for each in declaration.observed.values() if each.clusters is not None]
        labels = pd.Index([]) if not clustered else clustered[0].append(clustered[1:]).unique()
        counts = [np.ones(len(labels))]
        for name, observed in declaration.observed.items():
            start, self.shares[name] = sum(map(len, counts)), observed.frequencies
            if observed.clusters is not None:
                self.codes[name] = labels.get_indexer(observed.clusters.categories)[observed.clusters.codes]
            elif strata and name in strata:
                self.codes[name] = start + strata[name]
                counts.append(np.ones(strata[name].max() + 1))
            else:
                self.codes[name], self.shares[name] = start + np.arange(observed.rows), np.ones(observed.rows)
                counts.append(observed.frequencies)
        self.counts = np.concatenate(counts)
        if any(each.weights is not None for each in declaration.observed.values()):
            self._drop_the_weightless()
        self.noun = "clusters" if clustered else "strata" if strata else "rows"

    def _drop_the_weightless(self) -> None:
        totals = sum(np.bincount(own, self.shares[name], len(self.counts)) for name, own in self.codes.items())
        is_kept = totals * self.counts > 0
        renumbered = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
        self.codes, self.counts = {name: renumbered[own] for name, own in self.codes.items()}, self.counts[is_kept]

    def __str__(self) -> str:
        return f"{self.counts.sum():,.10g} {self.noun}"
