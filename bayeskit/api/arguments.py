"""Checks on the plain arguments that several public methods share."""

from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from bayeskit.errors import ModelError, suggestion
from bayeskit.replicates.running import Run

MOST_REPLICATES = 10_000_000


def checked_k(k: Any) -> float:
    if not (isinstance(k, Real) and 1 < float(k) < np.inf):
        raise ModelError(f"k must be a finite number above 1, such as 8 for the 1/8 interval, not {k!r}.")
    return float(k)


def checked_count(count: Any, name: str) -> int:
    if not (isinstance(count, Integral) and int(count) >= 1):
        raise ModelError(f"{name}= must be a whole number of at least 1, not {count!r}.")
    return int(count)


def checked_options(method: str, options: Iterable[str], known: Collection[str]) -> None:
    for name in set(options).difference(known):
        raise ModelError(f"{method}() has no option {name!r}. {suggestion(name, known)}")


def checked_level(level: Any, name: str = "level", example: float = 0.95) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ModelError(f"{name} must lie between 0 and 1, such as {example}, not {level!r}.")
    return float(level)


def checked_choice(choice: Any, noun: str, known: Collection[str]) -> str:
    if not (isinstance(choice, str) and choice in known):
        raise ModelError(f"There is no {noun} named {choice!r}. {suggestion(choice, known)}")
    return choice


def checked_replicates(replicates: Any) -> int | None:
    if replicates is not None and not 2 <= checked_count(replicates, "replicates") <= MOST_REPLICATES:
        raise ModelError(f"replicates= must be from 2 to {MOST_REPLICATES:,}, not {replicates:,}.")
    return None if replicates is None else int(replicates)


def run_of(seed: Any, workers: Any = None, progress: bool | None = None) -> Run:
    if workers is not None and workers != -1:
        checked_count(workers, "workers")
    return Run(np.random.SeedSequence(generator(seed).integers(2**63, size=2).tolist()), workers, progress)


def generator(seed: Any) -> np.random.Generator:
    is_count = isinstance(seed, Integral) and int(seed) >= 0
    if not (seed is None or is_count or isinstance(seed, np.random.Generator | np.random.SeedSequence)):
        raise ModelError(f"seed must be a whole number of at least 0, or a NumPy generator, not {seed!r}.")
    return np.random.default_rng(seed)


def as_list(wanted: Any) -> list[Any]:
    is_array = hasattr(wanted, "tolist") and np.ndim(wanted) > 0
    return list(wanted) if isinstance(wanted, list | tuple) or is_array else [wanted]


def numbers(values: Any, taker: str) -> np.ndarray:
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        array = np.array(np.nan)
    if np.isnan(array).any():
        raise ModelError(f"{taker} takes numbers that are not NaN, but got {values!r}.")
    return array
