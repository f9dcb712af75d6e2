"""Sharing cores among chains. The clock decides who runs when, and never what is drawn."""

import contextvars
import ctypes
import functools
import heapq
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Protocol, TypeAlias

import numpy as np

_POLL_SECONDS = 0.1
_TURN_SECONDS = 0.05
_GRACE_SECONDS = 0.5

# What a chain or a sampler needs to go on, by name: numbers, text and NumPy arrays.
State = dict[str, Any]
# A chain starts from a generator, or goes on from a state that it saved.
Origin: TypeAlias = "np.random.Generator | Mapping[str, Any]"


class MarkovChain(Protocol):
    """A chain that gives the same draws however its run is cut up, or saved and restored."""

    @property
    def iteration(self) -> int:
        """How many iterations are finished and recorded, warm-up included."""

    @property
    def divergences(self) -> int:
        """How many iterations after warm-up diverged."""

    @property
    def gradient_evaluations(self) -> int:
        """How many gradients it has taken."""

    @property
    def step_cost(self) -> float:
        """An estimate of one step in nanoseconds. An iteration is taken to be 32 steps."""

    def move_to(self, position: np.ndarray) -> object:
        """Continue from `position`, on a density that may have changed."""

    def record(self, positions: np.ndarray, stats: np.ndarray, first: int, thin: int = 1) -> None:
        """Fill row `k` of both arrays after iteration number `first + (k + 1) * thin`."""

    def advance(self, iterations: int) -> None:
        """Run this many more iterations, or return soon once the run's stop flag is set."""

    def save(self) -> State:
        """Return a copy of all that changes, as numbers, strings and arrays by name."""


def available_cores() -> int:
    """Return the number of cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def advance_together(
    chains: Sequence[MarkovChain],
    iterations: int,
    cores: int,
    stop: ctypes.c_int64,
    poll: Callable[[], None],
) -> None:
    """Bring every chain to `iterations` on worker threads, while this thread calls `poll`.

    The chain that is furthest behind takes the next turn, so an interrupted run leaves chains
    of about one length.
    """
    lengths = [iterations_in(_TURN_SECONDS, chain.step_cost) for chain in chains]

    def turn(index: int) -> int | None:
        chain, began = chains[index], time.perf_counter()
        chain.advance(min(lengths[index], iterations - chain.iteration))
        growth = _TURN_SECONDS / max(time.perf_counter() - began, _TURN_SECONDS / 4)
        lengths[index] = max(1, int(lengths[index] * growth))
        return chain.iteration if chain.iteration < iterations else None

    take_turns(turn, [chain.iteration for chain in chains], cores, stop, poll)


def take_turns(
    turn: Callable[[int], float | None],
    progress: Sequence[float],
    cores: int,
    stop: ctypes.c_int64,
    poll: Callable[[], None],
) -> None:
    """Give turns on worker threads to the job with the least progress, while this one polls.

    `turn(index)` returns a job's new progress, or None if it is done. Any exception, here or in a
    worker, sets `stop` and is raised here.
    """
    waiting = sorted((done, index) for index, done in enumerate(progress))
    lock = threading.Lock()
    errors: list[BaseException] = []

    def take() -> None:
        while not stop.value:
            with lock:
                if not waiting:
                    return
                _, index = heapq.heappop(waiting)
            if (done := turn(index)) is not None:
                with lock:
                    heapq.heappush(waiting, (done, index))

    def work(running: threading.Lock) -> None:
        try:
            take()
        except BaseException as error:
            errors.append(error)
            stop.value = 1
        finally:
            running.release()

    # Bare locks, held while each worker runs. Ctrl-C inside `Event.wait` can leave the event locked
    # for ever, and inside `Thread.join` can mistake a live thread for a dead one.
    workers = [threading.Lock() for _ in range(min(cores, len(progress)))]
    try:
        for running in workers:
            running.acquire()
            # The context carries the caller's `np.errstate`.
            job = functools.partial(contextvars.copy_context().run, work, running)
            threading.Thread(target=job, name="sampler", daemon=True).start()
        for running in workers:
            while not running.acquire(timeout=_POLL_SECONDS):
                poll()
            running.release()
    except BaseException:
        stop.value = 1
        # A worker inside one very slow gradient is left to finish it and stop by itself.
        deadline = time.perf_counter() + _GRACE_SECONDS
        for running in workers:
            running.acquire(timeout=max(0.0, deadline - time.perf_counter()))
        raise
    if errors:
        raise errors[0]


def iterations_in(seconds: float, step_cost: float) -> int:
    """Guess how many iterations, one at least, a chain makes in this time."""
    typical_steps = 32
    return max(1, int(seconds * 1e9 / (typical_steps * step_cost)))


class _BlasLimit:
    """The limit is process-wide, so the first run to start sets it and the last lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._runs = 0
        self._limit = ExitStack()

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Keep BLAS to one thread, so that it neither competes with chains nor varies its sums."""
        with self._lock:
            if self._runs == 0:
                libraries = _thread_pools(len(sys.modules))
                self._limit.enter_context(libraries.limit(limits=1, user_api="blas"))
            self._runs += 1
        try:
            yield
        finally:
            with self._lock:
                self._runs -= 1
                if self._runs == 0:
                    self._limit.close()


@functools.lru_cache(maxsize=1)
def _thread_pools(modules_imported: int) -> Any:
    """Find the loaded BLAS libraries. That outlasts a small run, and only imports add any."""
    from threadpoolctl import ThreadpoolController

    class BlasOnly(ThreadpoolController):
        def _make_controller_from_path(self, filepath: str) -> None:
            # Following the links in the paths of all the others is most of the search.
            if any(name in filepath.lower() for name in ("blas", "blis", "mkl", "lapack")):
                super()._make_controller_from_path(filepath)

    return BlasOnly()


single_threaded_blas = _BlasLimit().hold
