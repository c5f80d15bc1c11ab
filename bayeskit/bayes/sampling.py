"""NUTS, by nutpie, on the PyMC graph."""

import itertools
import sys
from numbers import Integral
from typing import Any

import numpy as np
import nutpie
import xarray as xr
from nutpie.compiled_pyfunc import from_pyfunc

from bayeskit.bayes.compiled import CompiledPosterior
from bayeskit.bayes.diagnostics import check
from bayeskit.bayes.discrete import exact_draws, is_discrete
from bayeskit.bayes.laplace import LONGEST, Mode, find_mode, unclimbed
from bayeskit.bayes.starts import candidate_starts
from bayeskit.bayes.trees import build_tree
from bayeskit.declaration.model import Declaration
from bayeskit.errors import ConvergenceError, ModelError
from bayeskit.likelihood.problem import Problem
from bayeskit.numerics.arrays import Array

# A mode with less than exp(-NEGLIGIBLE_MASS) of the largest one's mass gets no chain.
NEGLIGIBLE_MASS = 5.0
USUAL_ACCEPTANCE, CAREFUL_ACCEPTANCE = 0.85, 0.98
MOST_STORED_VALUES = 1_000_000_000


def sample(
    declaration: Declaration,
    draws: int,
    chains: int,
    tune: int,
    target_accept: float | None,
    seed: Any,
    log_likelihood: bool | None,
) -> xr.DataTree:
    _check_settings(declaration, draws, chains, tune, target_accept)
    rng = np.random.default_rng(seed)
    if is_discrete(declaration):
        coordinates = {"chain": np.arange(chains), "draw": np.arange(draws)}
        statistics = xr.Dataset({"diverging": (list(coordinates), np.zeros((chains, draws), dtype=bool))}, coordinates)
        tree = build_tree(
            declaration, exact_draws(Problem(declaration), (chains, draws), rng), statistics, log_likelihood
        )
        tree.attrs["sampling_problems"] = ""
        return tree
    density = CompiledPosterior(declaration)
    with np.errstate(all="ignore"):
        modes = _modes(declaration, density, rng)
        # Chains share out the modes, so that R-hat can see if they fail to move between them.
        starts = [_scattered(density, mode, rng) for mode in itertools.islice(itertools.cycle(modes), chains)]
    main = modes[0]
    whitened = [main.to_whitened(start) for start in starts]
    trace = _run_nuts(density, main, whitened, draws, tune, target_accept or USUAL_ACCEPTANCE, rng)
    if target_accept is None and 0 < trace["sample_stats"]["diverging"].mean() < 0.02:
        # A few divergences, as at the cliff of a separated coefficient, usually need only shorter steps.
        trace = _run_nuts(density, main, whitened, draws, tune, CAREFUL_ACCEPTANCE, rng)
    points = main.to_point(trace["posterior"]["point"].to_numpy())
    values = density.natural(points, rng)
    tree = build_tree(
        declaration, values, trace["sample_stats"].to_dataset(), log_likelihood, density.arrangement.centred
    )
    check(tree, declaration)
    return tree


def _check_settings(declaration: Declaration, draws: int, chains: int, tune: int, target_accept: float | None) -> None:
    for name, count, least in (("draws", draws, 10), ("chains", chains, 1), ("tune", tune, 10)):
        if not isinstance(count, Integral) or count < least:
            raise ModelError(f"{name}= must be a whole number of at least {least}, not {count!r}.")
    if target_accept is not None and not 0 < target_accept < 1:
        raise ModelError(f"target_accept= must lie between 0 and 1, not {target_accept!r}.")
    stored = (
        (draws + tune)
        * chains
        * (10 + sum(parameter.length for parameter in (*declaration.reported, *declaration.deviations)))
    )
    if stored > MOST_STORED_VALUES:
        raise ModelError(
            f"This run would hold {stored:,} values, and the limit is {MOST_STORED_VALUES:,}. Ask for fewer draws."
        )


def _is_possible(density: CompiledPosterior, point: Array) -> bool:
    value, gradient = density(point)
    return bool(np.isfinite(value + gradient.sum()))


def _modes(declaration: Declaration, density: CompiledPosterior, rng: np.random.Generator) -> list[Mode]:
    candidates, expect_one = candidate_starts(declaration, density.arrangement.starts, rng)
    points = density.flatten({name: np.array([values[name] for values in candidates]) for name in candidates[0]})
    possible = [point for point in points if _is_possible(density, point)]
    if not possible:
        raise ConvergenceError(
            "No values were found that both the priors and the data allow. Check that the priors cover values "
            "at which every mean and scale is in its range."
        )
    if density.effect_count and (density.size > LONGEST or not density.arrangement.evidence):
        # The joint mode is too dear to find or, for effects that are merely scaled, far from the posterior's mass.
        chosen = possible[: max(len(density.arrangement.starts), 1)]
        return [unclimbed(density, point, density.size - density.effect_count) for point in chosen]
    if expect_one:
        return [find_mode(density, max(possible, key=lambda point: density(point)[0]))]
    found = sorted((find_mode(density, point) for point in possible), key=lambda mode: -mode.log_mass)
    modes: list[Mode] = []
    for mode in found:
        is_new = all(np.linalg.norm(other.to_whitened(mode.centre)) > 2 for other in modes)
        if is_new and mode.log_mass > found[0].log_mass - NEGLIGIBLE_MASS:
            modes.append(mode)
    return modes


def _scattered(density: CompiledPosterior, mode: Mode, rng: np.random.Generator) -> Array:
    """A start more spread out than the posterior, drawn in until the density there is not absurdly low."""
    floor = density(mode.centre)[0] - 20 * (density.size + 2)
    for spread in 1.5 * 0.7 ** np.arange(40):
        point = mode.to_point(spread * rng.normal(size=density.size))
        if _is_possible(density, point) and density(point)[0] > floor:
            return point
    return mode.centre


def _run_nuts(
    density: CompiledPosterior,
    mode: Mode,
    starts: list[Array],
    draws: int,
    tune: int,
    target_accept: float,
    rng: np.random.Generator,
) -> xr.DataTree:
    def whitened_density(whitened: Array) -> tuple[float, Array]:
        value, gradient = density(mode.to_point(whitened))
        return value, mode.to_slopes(gradient)

    # The compiled function is not thread-safe, so chains run in turn, and each takes the next start.
    next_start = itertools.cycle(starts)
    compiled = from_pyfunc(
        density.size,
        lambda: whitened_density,
        lambda *_: lambda point: {"point": point},
        [np.dtype("float64")],
        [(density.size,)],
        ["point"],
        make_initial_point_fn=lambda _: np.ascontiguousarray(next(next_start)),
    )
    run = nutpie.sample(
        compiled,
        draws=int(draws),
        tune=int(tune),
        chains=len(starts),
        cores=1,
        seed=int(rng.integers(2**63)),
        target_accept=target_accept,
        save_warmup=False,
        progress_bar=sys.stderr.isatty(),
        blocking=False,
    )
    try:
        return run.wait()
    except BaseException:
        # On Ctrl-C nutpie's blocking call would return the unfinished chains as if they were the answer.
        run.cancel()
        raise
