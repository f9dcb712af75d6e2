"""Calling a function on someone else's executor. Who runs what, and when, is its business."""

import sys
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from pickle import PicklingError
from queue import Empty, SimpleQueue
from typing import Any

from ppl.errors import held_warnings, warn
from ppl.fitting.options import Pool
from ppl.language.pickling import dumps, loads

_POLL_SECONDS = 0.1


class Workers:
    """An executor or a Dask client, to which models can travel and from which errors return."""

    def __init__(self, executor: Pool) -> None:
        distributed = sys.modules.get("distributed")
        if distributed and isinstance(executor, distributed.Client):
            if not executor.nthreads():
                warn(
                    "The Dask cluster has no workers, so this waits until one joins.\n"
                    "An interrupt ends a local cluster's workers: if so, make a new Client."
                )
            executor = executor.get_executor(pure=False)
        if not isinstance(executor, Executor):
            raise ValueError(
                "executor must be a Dask Client or a concurrent.futures.Executor, such as "
                f"ProcessPoolExecutor(), not {executor!r}."
            )
        self._executor = executor
        self._is_local = isinstance(executor, ThreadPoolExecutor)
        # Not `concurrent.futures.wait`: Ctrl-C can leave it holding a lock that the executor needs.
        self._finished: SimpleQueue[Future] = SimpleQueue()

    def submit(self, function: Callable[..., Any], *args: Any) -> Future:
        if self._is_local:
            future = self._executor.submit(function, *args)
        else:  # As bytes both ways: a process pool breaks if it cannot unpickle a task or a result.
            future = self._executor.submit(run_pickled, dumps((function, args)))
        future.add_done_callback(self._finished.put)
        return future

    def finished(self) -> Future | None:
        """Return the next task to finish, or None if none does in a moment."""
        try:
            return self._finished.get(timeout=_POLL_SECONDS)
        except Empty:
            return None

    def result(self, future: Future) -> Any:
        """Return what a finished task returned, or raise what it raised."""
        if self._is_local:
            return future.result()
        value, error = loads(future.result())
        if error is not None:
            raise error
        return value


@contextmanager
def holding_warnings() -> Iterator[list[Warning]]:
    """Collect this thread's warnings, which in a worker nobody would see."""
    held: list[Warning] = []
    token = held_warnings.set(held)
    try:
        yield held
    finally:
        held_warnings.reset(token)


def run_pickled(task: bytes) -> bytes:
    try:
        function, args = loads(task)
        return dumps((function(*args), None))
    except Exception as error:
        text = "".join(traceback.format_exception(error))
        error.add_note(f"\nIt was raised in a worker:\n{text}")
        try:
            return dumps((None, error))
        except PicklingError:
            return dumps((None, RuntimeError(f"A worker raised an exception:\n{text}")))
