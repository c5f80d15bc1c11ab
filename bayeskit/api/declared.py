"""What every model that holds its own declaration can do, be it of distributions or of estimating equations."""

from dataclasses import replace
from typing import Any, Self

import pandas as pd

from bayeskit.api.base import BaseModel
from bayeskit.declaration import targets
from bayeskit.declaration.carrying import require_same_meaning
from bayeskit.declaration.description import describe
from bayeskit.declaration.model import Declaration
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
