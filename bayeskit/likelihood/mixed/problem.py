"""A declaration with random effects, prepared for the likelihood path."""

import copy
from functools import cached_property
from typing import cast
from weakref import WeakKeyDictionary

import numpy as np

from bayeskit.declaration.model import Declaration
from bayeskit.declaration.targets import Target
from bayeskit.errors import NotApplicableError, listing
from bayeskit.likelihood import nodes
from bayeskit.likelihood.coordinates import Coordinates
from bayeskit.likelihood.kernels import kernel_of
from bayeskit.likelihood.lowering import Lowering, compact
from bayeskit.likelihood.maximum import Likelihood
from bayeskit.likelihood.mixed.charts import Chart, spreads_of
from bayeskit.likelihood.mixed.engines import Engine
from bayeskit.likelihood.mixed.integrals import Integral
from bayeskit.likelihood.mixed.linear import Linear
from bayeskit.likelihood.mixed.objective import MixedObjective
from bayeskit.likelihood.mixed.restricted import Restricted
from bayeskit.likelihood.mixed.setting import Setting
from bayeskit.likelihood.mixed.starts import best_singular, carried_over, first_starts
from bayeskit.likelihood.mixed.structure import Structure, has_effects, typical
from bayeskit.likelihood.nodes import Predictor
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.spreads import are_normal
from bayeskit.likelihood.terms import Term
from bayeskit.numerics.arrays import Array


class MixedProblem(Problem):
    """Its `terms` have every deviation at zero. Its likelihoods are in the chart that has these positions `kept`."""

    kept: frozenset[int] = frozenset()

    def __init__(self, declaration: Declaration) -> None:
        super().__init__(declaration)
        if self.integers:
            raise NotApplicableError(
                f"Random effects cannot be integrated out beside an integer parameter, such as "
                f"{listing(p.name for p in self.integers)}. Fit each value in turn, or use sample()."
            )
        terms = [term for term in (term.informative() for term in self.structure.terms) if len(term.y)]
        self.setting = Setting(declaration, self.structure, spreads_of(self.structure), terms)
        self.root = self

    def _lowered_terms(self) -> tuple[list[Term], range]:
        self.structure = Structure(self.declaration, self.layout)
        return list(map(typical, self.structure.terms)), range(0)

    def keeping(self, kept: frozenset[int]) -> "MixedProblem":
        def build() -> MixedProblem:
            variant = copy.copy(self.root)
            for cached in ("full", "restricted"):
                variant.__dict__.pop(cached, None)
            variant.kept, variant._quantities = kept, WeakKeyDictionary()  # type: ignore[assignment]
            return variant

        return self.shared(f"keeping {sorted(kept)}", build) if kept else self.root

    @property
    def as_declared(self) -> "MixedProblem":
        return self.keeping(frozenset(j for spread in self.setting.spreads for j in spread.positions))

    def about(self, *targets: Target) -> "MixedProblem":
        """A target that is a contrast of logs or logits stays one. Any other is written in the folded factor."""
        declared, kept = self.as_declared, set[int]()
        read = nodes.positions(*map(declared.lowered, targets))
        for spread in self.setting.spreads:
            own = read.intersection(spread.positions)
            is_named = not any(self.layout.parameter_at(position).is_vector for position in own)
            if own and (
                not is_named or (len(own) == 1 and all(declared.quantity(t).contrast is not None for t in targets))
            ):
                kept |= own
        return self.keeping(frozenset(kept))

    def lowered(self, target: Target) -> nodes.Node:
        spreads = [
            spread for spread in self.setting.spreads if spread.positions and self.kept.isdisjoint(spread.positions)
        ]
        parts = Chart(spreads, self.setting.engine.whitener, self.kept).parts if spreads else []
        named = {self.layout.name_at(j): tree for part in parts for j, tree in part.substitutes().items()}
        return compact([Lowering(self.layout, fixed=named)(target.expression)], self.block)[0]

    def _likelihood(self, name: str, engine: Engine, coordinates: Coordinates, keeps: list[int] | None) -> Likelihood:
        starts = carried_over(getattr(self.root, name)) if self.kept else first_starts
        if isinstance(engine, Restricted) and not self.kept:
            starts = carried_over(self.full)

        def singular() -> list[float]:
            return self.shared(f"singular {name}", lambda: best_singular(getattr(self.root, name)))

        return Likelihood(
            MixedObjective(self.setting, engine, coordinates, self.kept, starts, singular), _method, keeps
        )

    @cached_property
    def full(self) -> Likelihood:
        with np.errstate(all="ignore"):
            return self._likelihood("full", self.setting.engine, self.setting.coordinates, None)

    @cached_property
    def restricted(self) -> Likelihood:
        """The likelihood of the residuals."""
        setting, coefficients = self.setting, self.coefficients("The residual likelihood")
        keeps = np.setdiff1d(np.arange(self.layout.size), coefficients).tolist()
        if not keeps:
            raise NotApplicableError("Every SD is known, so the residuals say nothing about any parameter.")

        def build() -> tuple[Engine, Coordinates]:
            full = setting.engine
            engine = (
                full.restricted()
                if isinstance(full, Linear)
                else Restricted(
                    cast("Integral", full), setting.coordinates, setting.unscaled_terms, setting.typical_fits[0]
                )
            )
            return engine, setting.coordinates_of([(part, np.ones(1)) for part in nodes.predictors(*engine.extra)])

        with np.errstate(all="ignore"):
            return self._likelihood("restricted", *self.shared("marginal", build), keeps)

    @property
    def is_by_laplace(self) -> bool:
        engine = self.setting.engine
        return isinstance(engine, Integral) and engine.nodes == 1 and not engine.is_exact

    def coefficients(self, subject: str) -> Array:
        """The positions of a normal linear model's coefficients. For any other, says that the `subject` needs one."""
        setting, read = self.setting, []
        for term, unscaled in zip(setting.terms, setting.unscaled_terms, strict=False):
            if not are_normal([term]):
                raise NotApplicableError(
                    f"{subject} needs uncensored normal outcomes, one in each row, and {term.name!r} is not that."
                )
            if not has_effects(term):
                raise NotApplicableError(
                    f"{subject} needs a random effect in every observation, and {term.name!r} has none."
                )
            if not isinstance(mean := unscaled.arguments["mu"], Predictor):
                raise NotApplicableError(
                    f"{subject} needs a mean that is linear in parameters with no bounds, and that of {term.name!r} "
                    "is not. If it is linear, declare them with bk.real."
                )
            read.append(mean.columns)
        columns = np.unique(np.concatenate(read))
        is_shared = any(np.isin(part.columns, columns).any() for part in setting.spread_predictors)
        if is_shared or not all(self._is_quadratic(term, columns) for term in setting.terms):
            raise NotApplicableError(
                f"{subject} needs a mean that is linear in the effects, and SDs that do not depend on that mean."
            )
        return columns

    def _is_quadratic(self, term: Term, coefficients: Array) -> bool:
        kernel, parts, _ = kernel_of(term.log_density())
        among = (k for k, part in enumerate(parts) if part.effects or np.isin(part.columns, coefficients).any())
        return bool(kernel.is_quadratic_in(tuple(among)))


def _method(likelihood: Likelihood) -> str:
    """A numerical error is measured at the maximum, and 2.5 standard errors from it in each entry of the factor."""
    objective, summit = likelihood.finite.objective, likelihood.finite.summits[0]
    if not isinstance(objective, MixedObjective):
        return "the full likelihood"
    root = summit.anchor.solver.root
    moves = 2.5 * root @ root.T / np.linalg.norm(root, axis=1)[:, None]
    moves = np.clip(moves[[*np.flatnonzero(~np.isin(np.arange(objective.size), objective.engine.columns))]], -3, 3)
    with np.errstate(all="ignore"):
        inputs, factors = objective.split(summit.anchor.point + np.vstack([np.zeros(objective.size), moves, -moves]))
        return objective.engine.method(inputs, np.moveaxis(factors, 0, -1))
