"""PyMC's own samplers, on a model as it stands."""

import contextlib
import logging
import signal
import threading
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from bayeskit.bayes.nuts import USUAL_ACCEPTANCE, Settings
from bayeskit.errors import ModelError, NotApplicableError, suggestion

NUTS = ("nutpie", "pymc", "numpyro", "blackjax")
STEPS = {"metropolis": pm.Metropolis, "slice": pm.Slice, "demetropolisz": pm.DEMetropolisZ}
SAMPLERS = (*NUTS, *STEPS, "smc")


def require_sampler(sampler: Any) -> None:
    if not isinstance(sampler, str) or sampler not in SAMPLERS:
        raise ModelError(f"There is no sampler {sampler!r}. {suggestion(sampler, SAMPLERS)}")
    if sampler in NUTS and find_spec(sampler) is None:
        raise NotApplicableError(f"sampler={sampler!r} needs the {sampler} package. Install it, or choose another.")


def run_pymc(
    model: pm.Model, settings: Settings, sampler: str, rng: np.random.Generator, initvals: dict[str, Any] | None = None
) -> xr.DataTree:
    """Its `sample_stats` say for each draw whether it diverged, which only NUTS can."""
    if settings.target_accept is not None and sampler not in NUTS:
        raise ModelError(f"target_accept= belongs with NUTS, and sampler={sampler!r} is not that.")
    if sampler != "smc" and not model.continuous_value_vars:
        raise NotApplicableError(f"sampler={sampler!r} needs a continuous parameter. Leave it out to get exact draws.")
    options: dict[str, Any] = {
        "draws": settings.draws,
        "chains": settings.chains,
        "random_seed": int(rng.integers(2**31)),
        "progressbar": settings.shows_progress,
        "compute_convergence_checks": False,
    }
    options |= {"initvals": initvals} if initvals and sampler != "smc" else {}
    with model, _quietly(), _interruptible():
        if sampler == "smc":
            tree = pm.sample_smc(cores=1, **options)
        elif sampler in STEPS:
            steps = STEPS[sampler](model.continuous_value_vars)
            tree = pm.sample(tune=settings.tune, step=steps, cores=1, **options)
        else:
            # Forked chains would need the user's script to guard its main part. nutpie's are threads.
            options |= {"nuts_sampler": sampler, "cores": None if sampler == "nutpie" else 1}
            tree = pm.sample(tune=settings.tune, target_accept=settings.target_accept or USUAL_ACCEPTANCE, **options)
    if "diverging" not in tree["sample_stats"]:
        coordinates = tree["posterior"].to_dataset()[["chain", "draw"]].coords
        tree["sample_stats"] = xr.Dataset({"diverging": xr.DataArray(False, coordinates, ["chain", "draw"])})
    return tree


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Numba will use object mode")
            yield
    finally:
        logger.setLevel(level)


class _Stop(BaseException):
    """Ctrl-C, under a name that PyMC does not catch: it would return the unfinished chains as the answer."""


@contextlib.contextmanager
def _interruptible() -> Iterator[None]:
    def stop(*_: Any) -> None:
        raise _Stop

    is_ours = threading.current_thread() is threading.main_thread()
    previous = signal.signal(signal.SIGINT, stop) if is_ours else None
    try:
        yield
    except _Stop:
        raise KeyboardInterrupt from None
    finally:
        if is_ours:
            signal.signal(signal.SIGINT, previous)
