"""The checks that every sampler run must pass. nutpie makes none."""

import warnings

import arviz as az
import numpy as np
import xarray as xr

from bayeskit.bayes.variables import safe, variables
from bayeskit.declaration.model import Declaration
from bayeskit.errors import SamplingWarning

LARGEST_R_HAT = 1.01
SMALLEST_ESS = 400
# Among hundreds of effects, one would pass the usual limit by chance.
LARGEST_R_HAT_OF_EFFECTS, MOST_GROUPS = 1.05, 300


def check(tree: xr.DataTree, declaration: Declaration) -> None:
    """Warn of what failed, and record it in `tree.attrs["sampling_problems"]`, which is empty if nothing did."""
    # An integer that is all but certain would look like a stuck chain.
    draws = tree["posterior"].to_dataset()[
        [each.name for each in variables(declaration) if not each.members[0].range.whole]
    ]
    problems = []
    with np.errstate(all="ignore"):
        if draws.sizes["chain"] == 1:
            problems.append("R-hat needs at least two chains")
        else:
            name, r_hat = _worst(az.rhat(draws), sign=1)
            problems += [f"R-hat is {r_hat:.3f} for {name!r}, so the chains disagree"] * (r_hat > LARGEST_R_HAT)
            if declaration.effects:
                name, r_hat = _worst(az.rhat(_some_effects(tree, declaration)).fillna(1.0), sign=1)
                problems += [f"R-hat is {r_hat:.3f} for an effect in {name!r}"] * (r_hat > LARGEST_R_HAT_OF_EFFECTS)
        name, size = min(
            (_worst(az.ess(draws, method=method), sign=-1) for method in ("bulk", "tail")),
            key=lambda worst: worst[1],
        )
    problems += [f"the effective sample size is only {max(size, 0):.0f} for {name!r}"] * (size < SMALLEST_ESS)
    divergences = int(tree["sample_stats"]["diverging"].sum())
    problems += [f"{divergences:,} transition{'s' * (divergences > 1)} diverged"] * (divergences > 0)
    tree.attrs["sampling_problems"] = "; ".join(problems)
    if problems:
        warnings.warn(
            f"The sampler failed its diagnostics: {'; '.join(problems)}. Do not rely on this posterior. "
            "Try more draws or a higher target_accept, or priors that rule out unwanted modes.",
            SamplingWarning,
            stacklevel=4,
        )


def _some_effects(tree: xr.DataTree, declaration: Declaration) -> xr.Dataset:
    effects = tree["posterior"].to_dataset()[[safe(each.name) for each in declaration.deviations]]
    return effects.thin(
        {name: -(-size // MOST_GROUPS) for name, size in effects.sizes.items() if name not in ("chain", "draw")}
    )


def _worst(statistic: xr.Dataset, sign: int) -> tuple[str, float]:
    """The variable with the largest statistic times `sign`. A chain that never moved gives NaN, which is worst."""
    worst = {
        str(name): float(np.nan_to_num(sign * values.to_numpy(), nan=np.inf, posinf=np.inf).max())
        for name, values in statistic.items()
    }
    name = max(worst, key=worst.__getitem__)
    return name, sign * worst[name]
