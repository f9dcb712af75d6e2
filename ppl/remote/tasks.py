"""Calling a function on someone else's executor. Who runs what, and when, is its business."""

import sys
import traceback
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from pickle import PicklingError
from typing import Any

from ppl.errors import held_warnings, warn
from ppl.remote.travel import dumps, loads

_POLL_SECONDS = 0.1


class Workers:
    """An executor or a Dask client, to which models can travel and from which errors return."""

    def __init__(self, executor: Any) -> None:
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

    def submit(self, function: Callable[..., Any], *args: Any) -> Future:
        if self._is_local:
            return self._executor.submit(function, *args)
        # As bytes both ways: a process pool breaks if it cannot unpickle a task or a result.
        return self._executor.submit(_run, dumps((function, args)))

    def result(self, future: Future) -> Any:
        """Return what a finished task returned, or raise what it raised."""
        if self._is_local:
            return future.result()
        value, error = loads(future.result())
        if error is not None:
            raise error
        return value


def finished(futures: Collection[Future]) -> list[Future]:
    """Wait a moment for some of the futures to finish, and return those that have."""
    wait(futures, _POLL_SECONDS, FIRST_COMPLETED)
    return [future for future in futures if future.done()]


@contextmanager
def holding_warnings() -> Iterator[list[Warning]]:
    """Collect this thread's warnings, which in a worker nobody would see."""
    held: list[Warning] = []
    token = held_warnings.set(held)
    try:
        yield held
    finally:
        held_warnings.reset(token)


def _run(task: bytes) -> bytes:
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
