"""A sampled posterior, and the checks of it that need the model."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import arviz as az
import matplotlib
import numpy as np
import pandas as pd
import xarray as xr

from bayeskit.api.arguments import as_list
from bayeskit.api.beliefs import Belief
from bayeskit.bayes import criticism
from bayeskit.bayes.batches import Values, draws_of
from bayeskit.bayes.pointwise import Pointwise, can_leave_out, pointwise
from bayeskit.bayes.trees import CHAIN_AND_DRAW, chains_and_draws, log_likelihoods, values_in
from bayeskit.bayes.variables import safe, variables
from bayeskit.declaration import targets
from bayeskit.declaration.targets import Target
from bayeskit.errors import ModelError, NotApplicableError, listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from bayeskit.api.model import Model


class Posterior(Belief):
    """MCMC draws with their model, from `model.posterior()`. `tree` is ArviZ's DataTree."""

    _method = "mcmc"

    def __init__(self, model: "Model", tree: xr.DataTree) -> None:
        super().__init__(model)
        if not (isinstance(tree, xr.DataTree) and "posterior" in tree):
            raise ModelError(f"posterior() takes the DataTree that sample() gave, not {type(tree).__name__}.")
        self.tree, declaration, draws = tree, self._declaration, tree["posterior"].to_dataset()
        if not set(CHAIN_AND_DRAW) <= set(draws.dims):
            raise ModelError("The draws need chain and draw dimensions. To keep one chain, select chain=[0].")
        sizes = {each.name: each.length for each in variables(declaration)}
        sizes |= {safe(each.name): each.length for each in declaration.deviations}
        if wrong := [name for name, size in sizes.items() if name not in draws or draws[name][0, 0].size != size]:
            raise ModelError(
                f"These draws are of another model: they lack {listing(wrong)}. Call sample() on this one."
            )
        self._require_same_likelihood()

    def _require_same_likelihood(self) -> None:
        """As far as the tree can show, by its outcomes and by their log-likelihood in the first draw."""
        first = {name: draws[:1, :1] for name, draws in self._values.items()}
        for part in pointwise(self._declaration, "log_likelihood" in self.tree):
            for group, ours in (("observed_data", part.outcomes), ("log_likelihood", None)):
                if group in self.tree and part.name in self.tree[group]:
                    theirs = self.tree[group].to_dataset()[part.name].to_numpy()
                    theirs, ours = (theirs[:1, :1], part.block(first, slice(None))) if ours is None else (theirs, ours)
                    if theirs.size == ours.size and not np.allclose(theirs.ravel(), ours.ravel(), equal_nan=True):
                        raise ModelError(
                            f"These draws are of another model, or of other values of {part.name!r}. Sample again."
                        )

    @cached_property
    def _values(self) -> Values:
        return values_in(self._declaration, self.tree)

    @cached_property
    def _parts(self) -> list[Pointwise]:
        return pointwise(self._declaration, repeated=False)

    def _require_rows(self) -> None:
        if not can_leave_out(self._declaration):
            raise NotApplicableError(
                "Cox's likelihood is no product over rows, so without strata none can be left out."
            )

    def log_likelihood(self, rows: slice = slice(None)) -> xr.Dataset:
        """The log-likelihood of each row (with `strata()`, each stratum) in each draw, or of a slice of the rows."""
        self._require_rows()
        if not isinstance(rows, slice) or (rows.step or 1) < 0:
            raise ModelError(f"rows= must be a slice such as slice(0, 1000), not {rows!r}.")
        return log_likelihoods(pointwise(self._declaration, repeated=True), self._values, rows)

    def loo(self) -> Any:
        """ArviZ's leave-one-out estimate of predictive fit, for `az.compare`. It holds one block of rows at a time."""
        self._require_rows()
        draws = self.tree["posterior"].to_dataset()[[each.name for each in variables(self._declaration)]]
        return criticism.loo(self._parts, self._values, draws)

    def _chosen(self, target: Any) -> list[Target]:
        return targets.several(self._declaration, None if target is None else as_list(target))

    def _for_scaling(self, chosen: list[Target]) -> xr.DataTree:
        values = self._values
        # The space keeps a name such as `alpha` apart from the dimensions that ArviZ adds.
        draws = {f"{safe(each.name)} ": (CHAIN_AND_DRAW, draws_of(each.expression, values)[..., 0]) for each in chosen}
        return xr.DataTree.from_dict({"posterior": xr.Dataset(draws, chains_and_draws(values)), **self._totals})

    @cached_property
    def _totals(self) -> dict[str, xr.Dataset]:
        return criticism.totals(self._declaration, self._parts, self._values)

    def sensitivity(self, target: Any = None) -> pd.DataFrame:
        """ArviZ's power-scaling: how much each target moves as the priors, or the likelihood, are strengthened.

        Above 0.05 is sensitive. Sensitivity to both suggests that they conflict, and to the priors alone that the data
        are weak. The targets are one, a list, or by default all.
        """
        return self._sensitivity(self._chosen(target))

    def _sensitivity(self, chosen: list[Target]) -> pd.DataFrame:
        tree = self._for_scaling(chosen)
        with _scaling():
            return az.psense_summary(tree).rename(index=lambda name: name.removesuffix(" "))

    def plot_sensitivity(self, target: Any = None) -> "Figure":
        """Each target's posterior with the priors, and then the likelihood, weakened and strengthened."""
        tree = self._for_scaling(self._chosen(target))
        names = list(tree["posterior"])
        # ArviZ 1.3 cannot draw a posterior of one variable.
        tree["posterior"]["∕"] = tree["posterior"][names[0]]
        layout = {"figsize": (9.0, 0.8 + 1.9 * len(names)), "layout": "constrained"}
        with _scaling(), matplotlib.rc_context({"text.parse_math": False}):
            plot = az.plot_psense_dist(tree, var_names=names, backend="matplotlib", figure_kwargs=layout)
        return plot.viz["figure"].item()

    def __repr__(self) -> str:
        sizes, problems = self.tree["posterior"].sizes, self.tree.attrs.get("sampling_problems")
        failed = [f"Failed diagnostics: {problems}."] * bool(problems)
        return "\n".join(
            [f"Posterior from {sizes['chain']} chains of {sizes['draw']:,} draws", *self._summary(), *failed]
        )


@contextmanager
def _scaling() -> Iterator[None]:
    """The table holds ArviZ's verdicts already, and its own use of xarray is no concern of the user's."""
    logging.disable(max(before := logging.root.manager.disable, logging.WARNING))
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore", FutureWarning)
            warnings.filterwarnings("ignore", "Number of tail draws")  # Of a flat density, which is refused.
            yield
    except ValueError as error:
        if "tail values are the same" not in str(error):
            raise
        raise NotApplicableError(
            "Power-scaling needs densities that vary from draw to draw, and here the priors or the likelihood are flat."
        ) from None
    finally:
        logging.disable(before)
