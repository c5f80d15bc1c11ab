"""NUTS, by nutpie, on a log density that is whitened at its mode."""

import itertools
import os
import sys
import timeit
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral

import numpy as np
import nutpie
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc
from nutpie.sample import in_notebook
from threadpoolctl import threadpool_limits

from bayeskit.bayes.laplace import LogDensity, Mode, is_possible
from bayeskit.errors import ConvergenceError, ModelError
from bayeskit.numerics.arrays import Array

USUAL_ACCEPTANCE, CAREFUL_ACCEPTANCE = 0.85, 0.98
# Below this many seconds for a gradient, threads lose more in passing the interpreter's lock than they gain.
WORTH_THREADS = 30e-6


@dataclass(frozen=True)
class Settings:
    """As `Model.sample` takes them."""

    draws: int = 1000
    chains: int = 4
    tune: int = 500
    target_accept: float | None = None
    progress: bool | None = None

    def __post_init__(self) -> None:
        for name, least in (("draws", 10), ("chains", 1), ("tune", 10)):
            if not isinstance(count := getattr(self, name), Integral) or count < least:
                raise ModelError(f"{name}= must be a whole number of at least {least}, not {count!r}.")
        if self.target_accept is not None and not 0 < self.target_accept < 1:
            raise ModelError(f"target_accept= must lie between 0 and 1, not {self.target_accept!r}.")

    @property
    def shows_progress(self) -> bool:
        return sys.stderr.isatty() or in_notebook() if self.progress is None else bool(self.progress)


def run_nuts(
    density: LogDensity, modes: list[Mode], settings: Settings, is_native: bool, rng: np.random.Generator
) -> tuple[Array, xr.Dataset]:
    """The points by chain and draw, and the sampler's statistics. They do not depend on the number of threads."""
    # Each chain has a thread to itself, and a sum that BLAS shared out could differ in its last digits.
    with threadpool_limits(1, "blas"):
        is_dear = min(timeit.repeat(lambda: density(modes[0].centre), number=1, repeat=5)) > WORTH_THREADS
        threads = min(settings.chains, _cores()) if is_native and is_dear and len(modes) == 1 else 1
        trace = _run(density, modes, settings, settings.target_accept or USUAL_ACCEPTANCE, threads, rng)
        if settings.target_accept is None and 0 < trace["sample_stats"]["diverging"].mean() < 0.02:
            # A few divergences, as at the cliff of a separated coefficient, usually need only shorter steps.
            trace = _run(density, modes, settings, CAREFUL_ACCEPTANCE, threads, rng)
        return modes[0].to_point(trace["posterior"]["point"].to_numpy()), trace["sample_stats"].to_dataset()


def _cores() -> int:
    return getattr(os, "process_cpu_count", os.cpu_count)() or 1


def _scattered(density: LogDensity, mode: Mode, rng: np.random.Generator) -> Array:
    """A start more spread out than the posterior, drawn in until the density there is not absurdly low."""
    floor = density(mode.centre)[0] - 20 * (len(mode.centre) + 2)
    for spread in 1.5 * 0.7 ** np.arange(40):
        point = mode.to_point(spread * rng.normal(size=len(mode.centre)))
        if is_possible(density, point) and density(point)[0] > floor:
            return point
    return mode.centre


def _run(
    density: LogDensity,
    modes: list[Mode],
    settings: Settings,
    acceptance: float,
    threads: int,
    rng: np.random.Generator,
) -> xr.DataTree:
    main, size = modes[0], len(modes[0].centre)
    # Chains share out the modes, so that R-hat can see if they fail to move between them. They then run in turn.
    next_mode = itertools.cycle(modes)

    def whitened_density(whitened: Array) -> tuple[float, Array]:
        value, gradient = density(main.to_point(whitened))
        return value, main.to_slopes(gradient)

    def start(seed: int) -> Array:
        with np.errstate(all="ignore"):
            point = _scattered(density, next(next_mode), np.random.default_rng(seed))
        return np.ascontiguousarray(main.to_whitened(point))

    compiled = from_pyfunc(
        size,
        lambda: whitened_density,
        lambda *_: lambda point: {"point": point},
        [np.dtype("float64")],
        [(size,)],
        ["point"],
        make_initial_point_fn=start,
    )
    run = nutpie.sample(
        compiled,
        draws=int(settings.draws),
        tune=int(settings.tune),
        chains=int(settings.chains),
        cores=threads,
        seed=int(rng.integers(2**63)),
        target_accept=acceptance,
        save_warmup=False,
        progress_bar=settings.shows_progress,
        blocking=False,
    )
    try:
        return run.wait()
    except BaseException as error:
        # On Ctrl-C nutpie's blocking call would return the unfinished chains as if they were the answer.
        with suppress(BaseException):  # A run that has crashed cannot be cancelled.
            run.cancel()
        if isinstance(error, RuntimeError) or type(error).__name__ == "PanicException":
            raise ConvergenceError(
                f"The sampler could not go on ({' '.join(str(error).split())[:200]}). The posterior may be improper, "
                "or its density not finite near the start. Try priors that rule out absurd values."
            ) from None
        raise
