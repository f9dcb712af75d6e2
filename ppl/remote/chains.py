"""Chains that run on an executor, as short tasks that each take a state and return the next.

A task has no other effect, so one that is lost can be run again. And since it is short, progress
and Ctrl-C need no channel to the workers.
"""

import math
import threading
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from time import perf_counter
from typing import NamedTuple

import numpy as np

from ppl.errors import ModelError
from ppl.fitting.chains import Chains, Process, Stretch
from ppl.fitting.options import Options
from ppl.primitives.failures import Failure, add_failures, handed_over
from ppl.remote.tasks import Workers, holding_warnings
from samplers.threads import State, single_threaded_blas

_TASK_SECONDS = 1.0
# A worker cannot tell when a run has ended, so it keeps the models of the last few.
_KEPT = 4
_prepared: dict[str, tuple[Process, Options]] = {}
_preparing = threading.Lock()


class _Job(NamedTuple):
    """What a worker needs to compile a run, and a log density by which to check its work."""

    prepare: Callable[[Options], Process]
    options: Options
    position: np.ndarray
    log_density: float


class _Order(NamedTuple):
    """A `Stretch` without its arrays, which have `size` rows."""

    until: int
    first: int
    thin: int
    size: int

    def rows(self, start: int, stop: int) -> slice:
        """Return the rows that are drawn between two iterations."""
        return slice(*(min(max(i - self.first, 0) // self.thin, self.size) for i in (start, stop)))

    def stop_after(self, iteration: int) -> int:
        """Return the next place to pause: never in the middle of the iterations of one row."""
        return min(self.until, iteration + -max(iteration - self.first, 0) % self.thin)


class RemoteChains:
    """As `Chains`, on `options.executor`, where each worker calls `prepare` for its own process."""

    seconds, shortest = 10.0, 32

    def __init__(
        self,
        process: Process,
        options: Options,
        states: Sequence[State],
        prepare: Callable[[Options], Process],
    ) -> None:
        assert options.executor is not None
        self._workers = Workers(options.executor)
        self._states = list(states)
        self._run = uuid.uuid4().hex
        position = states[0]["position"]
        value = process.log_density(position)
        self._job = _Job(prepare, options.for_worker(), position, value)
        self._is_sent = False
        self.step_cost = Chains(process, options, states[:1]).step_cost

    @property
    def iterations(self) -> list[int]:
        return [state["iteration"] for state in self._states]

    @property
    def divergences(self) -> int:
        return sum(state["divergences"] for state in self._states)

    def advance(self, stretch: Stretch, poll: Callable[[], None]) -> None:
        pending: dict[Future, int] = {}
        order = _Order(stretch.until, stretch.first, stretch.thin, stretch.positions.shape[1])

        def submit(chain: int, job: _Job | None) -> None:
            task = self._workers.submit(_advance, self._run, job, self._states[chain], order)
            pending[task] = chain

        try:
            for chain in range(len(self._states)):
                submit(chain, None if self._is_sent else self._job)
            self._is_sent = True
            while pending:
                if task := self._workers.finished():
                    chain = pending.pop(task)
                    if (result := self._workers.result(task)) is None:
                        submit(chain, self._job)
                        continue
                    positions, stats, state, failures = result
                    add_failures(failures)
                    rows = order.rows(self._states[chain]["iteration"], state["iteration"])
                    stretch.positions[chain, rows], stretch.stats[chain, rows] = positions, stats
                    self._states[chain] = state
                    if state["iteration"] < order.until:
                        submit(chain, None)
                poll()
        finally:
            for task in pending:
                task.cancel()

    def replace(self, index: int, state: State) -> None:
        self._states[index] = state

    def save(self) -> list[State]:
        return list(self._states)


def _advance(
    run: str, job: _Job | None, state: State, order: _Order
) -> tuple[np.ndarray, np.ndarray, State, dict[Failure, int]] | None:
    """Advance one chain for a while. None asks for the job, which holds data and may be large."""
    # The caller prepared the same model, so it has given the same warnings.
    with holding_warnings(), _preparing:
        if job is not None and run not in _prepared:
            _prepared[run] = _prepare(job)
        if run not in _prepared:
            return None
        process, options = _prepared[run] = _prepared.pop(run)  # Move it to the newest end.
        if len(_prepared) > _KEPT:
            del _prepared[next(iter(_prepared))]
    positions, stats = (
        np.empty((1, order.size, n)) for n in (process.dim, len(process.statistics))
    )
    start = done = state["iteration"]
    length, deadline = 1, perf_counter() + _TASK_SECONDS
    with single_threaded_blas():
        chains = Chains(process, options, [state])
        while done < order.until and (done == start or perf_counter() < deadline):
            began, until = perf_counter(), order.stop_after(done + length)
            rows = order.rows(done, until)
            first = order.first + rows.start * order.thin
            part = Stretch(until, first, order.thin, positions[:, rows], stats[:, rows])
            chains.advance(part, lambda: None)
            growth = min(4, _TASK_SECONDS / 4 / max(perf_counter() - began, 1e-6))
            done, length = until, max(1, int(length * growth))
    rows = order.rows(start, done)
    return positions[0, rows], stats[0, rows], chains.save()[0], handed_over()


def _prepare(job: _Job) -> tuple[Process, Options]:
    process = job.prepare(job.options)
    value = process.log_density(job.position) if process.dim == len(job.position) else math.nan
    if not math.isclose(value, job.log_density, rel_tol=1e-6, abs_tol=1e-6):
        raise ModelError(
            f"The model {process.model._name} is not the same in a worker: its log density at one "
            f"point is {job.log_density} here, but {value} there.\n"
            "Workers import their own copy of each module. Pass as an argument whatever the "
            "model reads from a module, a file or the environment."
        )
    return process, job.options
