"""Plain runs that skim long loops: the first passes run in Python, and the rest are traced once.

The parameters are plain numbers, so the traced passes are computed at once, as arrays.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from types import CellType
from typing import Any, TypeVar

import numpy as np

from ppl.primitives.core import Array
from ppl.tracing.array import FLOAT, INT, Traced
from ppl.tracing.buffers import as_buffer
from ppl.tracing.checker import Checker
from ppl.tracing.control.loops.carrying import refuse_loop
from ppl.tracing.control.loops.passes import Passes
from ppl.tracing.control.loops.tables import cells_of
from ppl.tracing.control.paths import Hints, Paths
from ppl.tracing.control.snapshots import Snapshot, are_same, contents_of, fill, with_items
from ppl.tracing.runs import TracedRun, state

T = TypeVar("T")

# This many passes of a loop run in Python first. Those of its inner loops count too.
_FIRST = 32
# A run with more passes than this is worth skimming.
_LONG = 400
# A call of one of SciPy's solvers counts as this many passes. It takes longer than that, but
# tracing it is dear too, because the solver must then be compiled.
_PER_SOLVER = 4


class Skim:
    """Runs plain functions, and skims their long loops. `assemble` computes the traced passes.

    At first it only counts passes, so a short run is an ordinary one. When a run proves long, it
    sets `is_on` and starts that run again.
    """

    def __init__(self, assemble: Callable[[Passes], list[Array]]) -> None:
        self.assemble, self.paths = assemble, Paths(Hints(can_retrace=True))
        self.is_on = self.is_tracing = self._is_stopped = False
        self.passes = 0
        #: Whether the loops may write into arrays of integers.
        self.follows_integers = False
        #: While a loop is traced, the checker of the run.
        self.checker: Checker | None = None
        self._adopted: list[tuple[np.ndarray, Traced]] = []

    def run(self, f: Callable[[], T]) -> T:
        """Call a function, which may be started more than once."""
        outer = state.skim

        def attempt() -> T:
            state.skim = None if self._is_stopped else self
            self.passes = 0
            try:
                return f()
            except NameError:  # A traced loop leaves unset a variable that only some passes set.
                if self.paths.hints.unroll_all():
                    self.paths.hints.restart()
                raise

        try:
            return self.paths.hints.settled(attempt)
        finally:
            state.skim = outer

    @property
    def has_skimmed(self) -> bool:
        """Whether the last run left some passes to a trace."""
        return bool(self.paths.hints.tried)

    def stop(self) -> None:
        self.is_on, self._is_stopped = False, True

    def counted(self, items: Iterable[Any], watched: Iterable[Any]) -> Iterable[Any]:
        """Return what a loop goes through, and start again if the run is a long one."""
        if self.is_on:
            return watched
        if not isinstance(items, Sized):
            return self._counted_singly(watched)
        self._count(len(items[: _LONG + 1] if type(items) is range else items))
        return watched

    def _counted_singly(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self._count(1)
            yield item

    def note_solver(self) -> None:
        self._count(_PER_SOLVER)

    def _count(self, passes: int) -> None:
        self.passes += passes
        if self.passes > _LONG and state.skim is self and not self.is_on:
            self.is_on = True
            self.paths.hints.restart()

    def is_due(self, since: int, done: int, left: int) -> bool:
        """Count a pass, and tell whether the rest of its loop should now be traced.

        The loop has `done` passes behind it and `left` to go. It began when `passes` was `since`.
        """
        self.passes += 1
        spent = self.passes - since
        return spent >= _FIRST and spent / done * left > _LONG / 2

    def current(self, items: Any) -> Any:
        """Return what stands for an array that a traced loop goes through, and may write to."""
        for array, buffer in self._adopted if isinstance(items, np.ndarray) else ():
            if cells_of(buffer) and np.may_share_memory(array, items):
                if array is not items:
                    refuse_loop("a view gives the passes, and its array is written to")
                return buffer
        return items

    @contextmanager
    def tracing(self, roots: list[object], rebound: Iterable[CellType]) -> Iterator[None]:
        """Let the arrays in variables take traced writes, and leave only plain ones behind."""
        before = [(cell, contents_of(cell)) for cell in rebound]
        # After `row = x[i]`, the last plain pass's row would count as a second name for `x`.
        for cell, contents in before:
            if contents and type(contents[0]) is np.ndarray and _is_part(contents[0]):
                del cell.cell_contents
        checker = state.checker
        self.checker, self.is_tracing = checker, True
        try:
            with _Trace(self):
                self._adopted = _adopt(roots)
                yield
        finally:
            self.checker, self.is_tracing, self._adopted = None, False, []
            _release(roots)
        if checker:
            for cell, contents in before:
                for old, new in zip(contents, contents_of(cell), strict=False):
                    checker.rebound(old, new)


def follow_integers() -> None:
    """Say that the running function has discrete latents, which its loops may store."""
    if state.skim:
        state.skim.follows_integers = True


class _Trace(TracedRun):
    """A trace with no inputs, which exists only so that a loop can be traced inside it."""

    merges = rolls = True

    def __init__(self, skim: Skim) -> None:
        super().__init__(lambda: None)
        self.paths.hints, self._assemble = skim.paths.hints, skim.assemble
        self.follows_integers = skim.follows_integers

    def assemble(self, passes: Passes) -> list[Array]:
        return self._assemble(passes)

    def example(self, x: Array) -> Array:
        return x


def _is_part(array: np.ndarray) -> bool:
    return array.flags.writeable and getattr(array.base, "size", 0) > array.size


def _adopt(roots: list[object]) -> list[tuple[np.ndarray, Traced]]:
    """Replace each plain array in a variable with a traced array over the same memory.

    Of several views of one memory, only the largest is replaced. A loop that writes to it fills the
    memory with NaN while it is traced, so a read through another view does not go unnoticed.
    """
    cells = [
        (saved, array)
        for saved in Snapshot(roots).saved.values()
        if isinstance(saved.holder, CellType)
        for array in saved.contents
        if type(array) is np.ndarray and array.dtype in (FLOAT, INT) and array.ndim
        if array.flags.writeable and array.flags.forc
    ]
    buffers: dict[int, tuple[np.ndarray, Traced]] = {}
    for saved, array in sorted(cells, key=lambda pair: -pair[1].size):
        owner = id(array if array.base is None else array.base)
        first, buffer = buffers.setdefault(owner, (array, as_buffer(array)))
        if first is array:
            fill(saved, (buffer,))
    return list(buffers.values())


def _release(roots: list[object]) -> None:
    """Put plain arrays back in the place of all traced ones."""
    snapshot = Snapshot(roots)
    if not snapshot.arrays:
        return
    for saved in snapshot.saved.values():
        if isinstance(saved.holder, CellType | list | dict):
            contents = tuple(map(_plain, saved.contents))
            if not are_same(contents, saved.contents):
                fill(saved, contents)


def _plain(x: Any) -> Any:
    if type(x) is Traced and not x.is_scalar:
        return x.cells()[2]
    if isinstance(x, tuple) and not are_same(items := tuple(map(_plain, x)), x):
        return with_items(x, items)
    return x
