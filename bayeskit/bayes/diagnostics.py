"""The checks that every sampler run must pass. nutpie makes none."""

import arviz as az
import numpy as np
import xarray as xr

from bayeskit.bayes.variables import safe, variables
from bayeskit.declaration.model import Declaration
from bayeskit.errors import SamplingWarning, warn
from bayeskit.numerics.arrays import Array

LARGEST_R_HAT = 1.01
SMALLEST_ESS = 400
# Among hundreds of effects, one would pass the usual limit by chance.
LARGEST_R_HAT_OF_EFFECTS, MOST_GROUPS = 1.05, 300


def check(tree: xr.DataTree, declaration: Declaration, effects: list[str] | None = None) -> None:
    """Warn of what failed, and record it in `tree.attrs["sampling_problems"]`, which is empty if nothing did."""
    draws = tree["posterior"].to_dataset()
    names = [each.name for each in variables(declaration)]
    # An integer that is all but certain would look like a stuck chain.
    names = [name for name in names if draws[name].dtype.kind == "f"] or names
    effects = [safe(each.name) for each in declaration.deviations] if effects is None else effects
    tree.attrs["sampling_problems"] = _problems(draws[names], draws[effects], tree["sample_stats"].to_dataset())


def check_points(points: dict[str, Array], statistics: xr.Dataset) -> str:
    """The same for the sampler's own coordinates, by name."""
    draws = {name: (("chain", "draw", f"{name} entry"), own) for name, own in points.items() if own.size}
    return _problems(xr.Dataset(draws), xr.Dataset(), statistics)


def _problems(draws: xr.Dataset, effects: xr.Dataset, statistics: xr.Dataset) -> str:
    problems, diverging = [], statistics["diverging"]
    with np.errstate(all="ignore"):
        if diverging.sizes["chain"] == 1:
            problems.append("R-hat needs at least two chains")
        elif draws:
            name, r_hat = _worst(az.rhat(draws), sign=1)
            problems += [f"R-hat is {r_hat:.3f} for {name!r}, so the chains disagree"] * (r_hat > LARGEST_R_HAT)
            if effects:
                name, r_hat = _worst(az.rhat(_some_of(effects)).fillna(1.0), sign=1)
                problems += [f"R-hat is {r_hat:.3f} for an effect in {name!r}"] * (r_hat > LARGEST_R_HAT_OF_EFFECTS)
        if draws:
            sizes = (_worst(az.ess(draws, method=method), sign=-1) for method in ("bulk", "tail"))
            name, size = min(sizes, key=lambda worst: worst[1])
            problems += [f"the effective sample size is only {max(size, 0):.0f} for {name!r}"] * (size < SMALLEST_ESS)
    divergences = int(diverging.sum())
    problems += [f"{divergences:,} transition{'s' * (divergences > 1)} diverged"] * (divergences > 0)
    if problems:
        warn(
            f"The sampler failed its diagnostics: {'; '.join(problems)}. Do not rely on this posterior. "
            "Try more draws or a higher target_accept, or priors that rule out unwanted modes.",
            SamplingWarning,
        )
    return "; ".join(problems)


def _some_of(effects: xr.Dataset) -> xr.Dataset:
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
