"""An executor for many fits on this machine: threads, joined by processes if the work lasts.

Chains run outside Python's lock, but setting a fit up does not. A process escapes the lock, and
takes seconds to start. Unlike those of `multiprocessing`, these never run the user's script again.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from time import perf_counter
from typing import Any

from ppl.language.pickling import dumps, loads
from ppl.remote.tasks import run_pickled

# One more process starts for each stretch of this length in the work that remains.
_SECONDS_PER_PROCESS = 6.0


class Cores(ThreadPoolExecutor):
    """Each thread runs its tasks itself, until it has a process to hand them to."""

    def __init__(self, cores: int) -> None:
        super().__init__(cores)
        self._most, self._lock, self._own = cores - 1, threading.Lock(), threading.local()
        self._processes: list[subprocess.Popen[bytes]] = []
        self._submitted = self._done = 0
        self._first_done = 0.0

    def submit(self, function: Callable[..., Any], /, *args: Any) -> Future:  # type: ignore[override]
        self._submitted += 1
        return super().submit(self._call, function, args)

    def shutdown(self, wait: bool = False, *, cancel_futures: bool = True) -> None:
        super().shutdown(wait=False, cancel_futures=cancel_futures)
        with self._lock:
            self._most = -1
        for process in self._processes:
            process.kill()
            with suppress(BrokenPipeError), process:  # Closes its pipes, and waits for it.
                pass

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...]) -> Any:
        try:
            if process := self._process():
                # A task that cannot travel runs here, and one that fails there fails here too.
                with suppress(pickle.PickleError, OSError, EOFError, ValueError):
                    value, error = _exchange(process, dumps((function, args)))
                    if error is None:
                        return value
                if self._most < 0:
                    raise InterruptedError("The executor was shut down.")
                self._own.process, self._most = None, 0
            return function(*args)
        finally:
            with self._lock:
                self._done, self._first_done = self._done + 1, self._first_done or perf_counter()

    def _process(self) -> "subprocess.Popen[bytes] | None":
        with self._lock:
            # The first task pays for imports and compiling, so the pace is timed from its end.
            if not hasattr(self._own, "process") and self._done > 2 and sys.executable:
                pace = (perf_counter() - self._first_done) / (self._done - 1)
                wanted = pace * (self._submitted - self._done) // _SECONDS_PER_PROCESS
                if len(self._processes) < min(self._most, wanted):
                    self._own.process = _start()
                    self._processes.append(self._own.process)
        return getattr(self._own, "process", None)


def _start() -> "subprocess.Popen[bytes]":
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def _exchange(process: "subprocess.Popen[bytes]", task: bytes) -> Any:
    assert process.stdin and process.stdout
    pickle.dump(task, process.stdin)
    process.stdin.flush()
    return loads(pickle.load(process.stdout))


def serve() -> None:
    """Answer the tasks on standard input until it ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides what Ctrl-C ends.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a model prints must stay out of the answers.
    with suppress(EOFError, BrokenPipeError):
        while True:
            pickle.dump(run_pickled(pickle.load(sys.stdin.buffer)), answers)
            answers.flush()
