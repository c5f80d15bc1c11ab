"""Where a comparison's contents come from. Pictures and checks are computed only when they are first needed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeskit.api.arguments import numbers
from bayeskit.api.confidence_rows import for_clusters
from bayeskit.api.findings import Findings, Shown
from bayeskit.api.panels import panel
from bayeskit.declaration.description import rows_used, title
from bayeskit.declaration.meanings import in_words, no_effect
from bayeskit.declaration.targets import Target
from bayeskit.errors import BayeskitError, ModelError, suggestion
from bayeskit.reporting import ratios
from bayeskit.results.comparison import Meaning, Record, Row

if TYPE_CHECKING:
    import xarray

    from bayeskit.api.base import BaseModel

MOST_PANELS = 24


class Source(ABC):
    """`drawn` is the record with its pictures, and `whole` has the checks of its posterior too."""

    rows: list[Row]
    cautions: tuple[str, ...]
    posterior: "xarray.DataTree | None"

    @property
    @abstractmethod
    def meanings(self) -> Sequence[Meaning]: ...

    @property
    @abstractmethod
    def drawn(self) -> Record: ...

    @property
    def whole(self) -> Record:
        return self.drawn


class Kept(Source):
    def __init__(self, record: Record) -> None:
        self._record, self.rows, self.cautions, self.posterior = record, record.rows, record.cautions, record.posterior

    @property
    def meanings(self) -> Sequence[Meaning]:
        firsts = {row.target: row.method for row in reversed(self.rows) if row.paradigm == "likelihood"}
        return self._record.meanings or [Meaning(*each) for each in reversed(firsts.items())]

    @property
    def drawn(self) -> Record:
        return replace(self._record, meanings=self.meanings)


class AsRatios(Source):
    def __init__(self, source: Source) -> None:
        self._source, self.cautions, self.posterior = source, source.cautions, source.posterior
        self.rows = ratios.raised_rows(source.rows, source.meanings)

    @property
    def meanings(self) -> Sequence[Meaning]:
        return ratios.raised_meanings(self._source.meanings)

    @property
    def drawn(self) -> Record:
        return ratios.raised(self._source.drawn)

    @property
    def whole(self) -> Record:
        return ratios.raised(self._source.whole)


def nulls_of(targets: list[Target], given: Any) -> dict[str, float]:
    """Those that the user has stated, by target."""
    names = [target.name for target in targets]
    stated = dict(given) if isinstance(given, Mapping) else dict.fromkeys(names if given is not None else (), given)
    for name, value in stated.items():
        if name not in names:
            raise ModelError(f"null= names {name!r}, which is not among the targets. {suggestion(name, names)}")
        if numbers(value, "null=").ndim:
            raise ModelError("null= is one number, or a dict of them by target.")
    return {name: float(value) for name, value in stated.items()}


@dataclass(frozen=True)
class Heading:
    """What a report says of where its numbers come from. `describe` gives the model in full."""

    title: str
    describe: Callable[[], str]
    rows_used: tuple[str, ...]
    cautions: tuple[str, ...] = ()


class Gathered(Source):
    """Results that were just computed. A `posterior` is checked against its `model`."""

    def __init__(
        self,
        found: Sequence[Shown],
        heading: Heading,
        question: str = "",
        posterior: "xarray.DataTree | None" = None,
        seed: Any = None,
        model: "BaseModel | None" = None,
    ) -> None:
        self._shown, self._heading, self._question, self._seed, self._model = found, heading, question, seed, model
        self.rows = [row for each in found for row in each.rows]
        self.cautions, self.posterior = heading.cautions, posterior
        self._targets: list[Target] = []

    @cached_property
    def meanings(self) -> Sequence[Meaning]:
        firsts = (next((row for row in e.rows if not np.isnan(row.estimate)), e.rows[0]) for e in self._shown)
        return [Meaning(row.target, row.method) for row in firsts]

    @cached_property
    def drawn(self) -> Record:
        packages = ["bayeskit", "numpy", "scipy", *["pymc", "nutpie", "arviz"] * (self.posterior is not None)]
        panels = [
            panel(each.curves, each.rows, each.draws, is_ratio=meaning.null == 1)
            for each, meaning in zip(self._shown[:MOST_PANELS], self.meanings, strict=False)
        ]
        return Record(
            self._heading.title,
            self._heading.describe(),
            self.cautions,
            ", ".join(f"{package} {version(package)}" for package in packages),
            str(self._seed) if isinstance(self._seed, int | np.integer) else "",
            self.rows,
            panels,
            self.posterior,
            self._question,
            self._heading.rows_used,
            self.meanings,
        )

    @cached_property
    def whole(self) -> Record:
        if self.posterior is None or self._model is None:
            return self.drawn
        from bayeskit.api.criticism import criticised

        return criticised(self.drawn, self._model, self._targets)


class Fresh(Gathered):
    """Those of a model's own targets, which may have a value of no effect."""

    def __init__(
        self,
        model: "BaseModel",
        found: list[Findings],
        nulls: dict[str, float],
        question: str,
        posterior: "xarray.DataTree | None",
        seed: Any,
    ) -> None:
        self._declaration, self._nulls = (declaration := model._declaration), nulls
        heading = Heading(title(declaration), model.__repr__, tuple(rows_used(declaration)), declaration.cautions)
        super().__init__(found, heading, question, posterior, seed, model)
        self._shown = self._found = [each for each in found if each.curves]
        self._targets = [each.target for each in self._found[:MOST_PANELS] if each.draws is not None]

    @cached_property
    def meanings(self) -> Sequence[Meaning]:
        return list(map(self._meaning, self._found))

    def _meaning(self, findings: Findings) -> Meaning:
        target, declaration, log, above = findings.target, self._declaration, np.nan, np.nan
        is_clustered = declaration.has_clusters
        curve = for_clusters(findings.curves, is_clustered)
        null = self._nulls[target.name] if target.name in self._nulls else no_effect(declaration, target)
        if not np.isnan(null):
            with suppress(BayeskitError):
                log = curve.log(null)
            # Where the null has a probability of its own, the rest is not all below it.
            if findings.draws is not None and not is_clustered and not (findings.draws == null).any():
                above = float(np.mean(findings.draws > null))
        return Meaning(target.name, curve.kind, null, log, above, *in_words(declaration, target))
