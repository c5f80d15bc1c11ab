"""Mapping a job over blocks of replicates. Each block has its own seed, so no result depends on the workers."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from bayeskit.errors import BayeskitError
from bayeskit.numerics.arrays import Array

# Seconds of work that repay starting a process on every core.
WORTH_SHARING = 6.0


@dataclass(frozen=True)
class Found:
    """A row of `values` for each replicate. That of one which failed is NaN, and `error` is the first failure."""

    values: Array
    error: BayeskitError | None = None

    @classmethod
    def one_by_one[T](cls, function: Callable[[T], Iterable[float]], items: Iterable[T], width: int) -> "Found":
        rows, first = [], None
        for item in items:
            try:
                rows.append(list(function(item)))
            except BayeskitError as error:
                rows.append([np.nan] * width)
                first = first or error
        return cls(np.reshape(rows, (-1, width)), first)

    @classmethod
    def joined(cls, parts: "list[Found]") -> "Found":
        return cls(np.concatenate([part.values for part in parts]), next((p.error for p in parts if p.error), None))

    def compared(self, values: Array) -> "Found":
        """From log-likelihoods at several values, the log ratio of each later one to the first.

        From that at one value and the estimate, the signed root of twice the log ratio of the estimate to that value.
        """
        first, others = self.values[:, :1], self.values[:, 1:]
        with np.errstate(invalid="ignore"):
            found = others - first if len(values) > 1 else np.where(others < values, -1.0, 1.0) * np.sqrt(-2 * first)
        return Found(found, self.error)


type Job = Callable[[range, np.random.SeedSequence], Found]


@dataclass(frozen=True)
class Run:
    """With no `workers`, joblib's own setting holds if there is one, and otherwise a long job takes every core."""

    seed: np.random.SeedSequence
    workers: int | None = None
    progress: bool | None = None

    def stream(self, *key: int) -> np.random.SeedSequence:
        """What `spawn` would give at this place, however often it is asked for."""
        return np.random.SeedSequence(self.seed.entropy, spawn_key=(*self.seed.spawn_key, *key))

    def map(self, job: Job, total: int, block: int, stream: int = 0) -> Found:
        from tqdm import tqdm

        starts = range(0, total, block)
        tasks = [(range(start, min(start + block, total)), self.stream(stream, start // block)) for start in starts]
        is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
        shown, parts = is_watched if self.progress is None else self.progress, []
        with tqdm(
            total=total, unit=" replicates", disable=not shown, delay=0 if self.progress else 1, leave=False
        ) as bar:
            for part in self._results(job, tasks):
                parts.append(part)
                bar.update(len(part.values))
        return Found.joined(parts)

    def _results(self, job: Job, tasks: list[tuple[range, np.random.SeedSequence]]) -> Iterator[Found]:
        workers, done = self.workers, 0
        if workers == 1 or (workers is None and not _is_configured()):
            for done, task in enumerate(tasks, 1):
                began = time.perf_counter()
                yield _on_one_thread(job, *task)
                # The first block pays for generating code, so it shows nothing.
                if workers is None and done > 1 and (time.perf_counter() - began) * (len(tasks) - done) > WORTH_SHARING:
                    workers = -1
                    break
        if done < len(tasks):
            from joblib.parallel import Parallel, delayed, get_active_backend

            streams = get_active_backend()[0].supports_return_generator
            parallel = Parallel(workers, return_as="generator" if streams else "list")
            yield from parallel(delayed(_on_one_thread)(job, *task) for task in tasks[done:])


def _is_configured() -> bool:
    if "joblib" not in sys.modules:
        return False
    from joblib.parallel import LokyBackend, get_active_backend

    backend, workers = get_active_backend()
    return workers is not None or not isinstance(backend, LokyBackend)


_controller = cache(ThreadpoolController)


def _on_one_thread(job: Job, replicates: range, seed: np.random.SeedSequence) -> Found:
    """BLAS sums in another order on other numbers of threads."""
    with _controller().limit(limits=1), np.errstate(all="ignore"):
        return job(replicates, seed)
