"""What every model that holds its own declaration can do, be it of distributions or of estimating equations."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import pandas as pd

from bayeskit.api.arguments import checked_choice, checked_replicates, run_of
from bayeskit.api.base import BaseModel
from bayeskit.api.bootstrap import SCHEMES, Bootstrap
from bayeskit.api.findings import curve_of
from bayeskit.declaration import targets
from bayeskit.declaration.carrying import require_same_meaning
from bayeskit.declaration.description import describe
from bayeskit.declaration.distributions.base import Distribution
from bayeskit.declaration.model import Declaration
from bayeskit.frequentist.resampling import USUAL_REPLICATES, scheme_of
from bayeskit.likelihood.problem import Problem
from bayeskit.likelihood.problems import problem_of
from bayeskit.tables.frames import Data


class Declared(BaseModel):
    @classmethod
    def _of(cls, declaration: Declaration) -> Self:
        model = object.__new__(cls)
        model.__dict__["_declaration"] = declaration
        return model

    def __getstate__(self) -> dict[str, Declaration]:
        return {"_declaration": self._declaration}

    def __repr__(self) -> str:
        return describe(self._declaration)

    @cached_property
    def _problem(self) -> Problem:
        return problem_of(self._declaration)

    @property
    def data(self) -> pd.DataFrame | None:
        """A copy of the rows and columns that the model holds."""
        data = self._declaration.data
        return None if data is None else data.copy()

    def derive(self, **named: Any) -> Self:
        """The model with more derived quantities, each an expression or a target's text."""
        declaration = self._declaration
        for name, target in named.items():
            declaration = declaration.derive({name: targets.as_written(declaration, target)})
        return self._of(declaration)

    def with_data(self, data: Data) -> Self:
        """The model on other data. Stated priors stay, and default ones are scaled anew."""
        declaration, earlier = self._declaration.with_data(data), self._declaration.earlier
        if earlier is not None:
            require_same_meaning(earlier, declaration)
        return self._of(replace(declaration, earlier=earlier))

    def bootstrap(
        self,
        target: Any,
        resample: str | None = None,
        replicates: int = USUAL_REPLICATES,
        seed: Any = None,
        *,
        cluster: Any = None,
        kind: str | None = None,
        censoring: Any = None,
        baseline: Distribution | None = None,
        workers: int | None = None,
        progress: bool | None = None,
    ) -> Bootstrap:
        """A target's estimate in resampled `rows` or `clusters`, or in `parametric` draws from the fit.

        The default is `parametric` for a mixed model or for very few rows; `clusters` with `strata()` or `cluster`,
        a column or labels; and otherwise `rows`.
        """
        name = resample and checked_choice(resample, "way to resample", SCHEMES)
        count, run = checked_replicates(replicates) or USUAL_REPLICATES, run_of(seed, workers, progress)
        wanted = targets.target(self._declaration, target)
        curve = curve_of(self._problem, wanted, kind)
        scheme = scheme_of(self._problem, wanted, curve.kind, name, cluster, (censoring, baseline))
        return Bootstrap(scheme, curve.estimate, run, count)
