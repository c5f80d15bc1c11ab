"""Checking that parameters mean in one model what they meant in another, whose posterior is to be its prior."""

import numpy as np

from bayeskit.declaration.evaluation import evaluate
from bayeskit.declaration.model import Declaration
from bayeskit.errors import DataError, ModelError, listing


def require_same_meaning(old: Declaration, new: Declaration) -> None:
    for name, before in old.parameters.items():
        after = new.parameters.get(name)
        if after is None or after.element_names != before.element_names:
            has = "no such parameter" if after is None else listing(after.element_names)
            raise ModelError(
                f"The exact posterior is of {listing(before.element_names)}, but this model has {has}. Both need the "
                "same parameters, and the same levels of each factor in the same order."
            )
    if old.origin is None or new.origin is None or old.origin.heading != new.origin.heading:
        return
    # A formula's coefficients depend on its reference levels and on the state of transforms such as scale().
    rng = np.random.default_rng(0)
    values = {name: each.range.constrain(rng.normal(size=each.length)) for name, each in new.parameters.items()}
    for name, written in old.observations.items():
        location = str(written.distribution.location)
        try:
            theirs = evaluate(old.resolver(new.data)(written.distribution.arguments[location], rows=True), values)
            cause = "a transform such as scale() or a spline, or a reference level, has changed"
        except (DataError, ModelError) as error:
            theirs, cause = np.full(1, np.nan), str(error).split(". ")[0].rstrip(".")
        if not np.allclose(theirs, evaluate(new.observed[name].distribution.arguments[location], values), 1e-9, 0):
            raise ModelError(
                f"The coefficients mean something else on these data than in the exact posterior: {cause}. Give both "
                "data sets the same levels, and compute any such transform beforehand."
            )
