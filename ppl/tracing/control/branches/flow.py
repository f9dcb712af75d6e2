"""Running the blocks of one call, along every path that a plain run might take.

A test with a known result picks its block, as in Python. A traced test runs both, from the same
state. A path that jumps waits at its target, and the paths that meet there are merged.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import CellType
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import Location, ModelError, user_location
from ppl.primitives.structure import reshaped
from ppl.tracing.array import Traced, is_live
from ppl.tracing.control.branches.merging import Unmergeable, merged
from ppl.tracing.control.paths import Hints, Paths, Raised
from ppl.tracing.control.snapshots import Saved, Snapshot, are_same, contents_of, fill
from ppl.tracing.control.syntax.comprehensions import comprehend
from ppl.tracing.handlers import USE, is_caught
from ppl.tracing.registry import implements
from ppl.tracing.runs import CannotCompile, refuse, state

#: It returns True if no path goes on past its end.
Block = Callable[..., bool | None]


class Path(NamedTuple):
    """The points of a mask, and the state of the program at those points.

    When paths are merged, `test` is true on this one and false on those that follow it.
    """

    mask: Traced | None
    snapshot: Snapshot
    test: Traced | None


class JumpTarget:
    """The end of a function, a loop or a pass, and the paths that have jumped to it."""

    def __init__(self, mask: Traced | None) -> None:
        self.mask = mask
        self.paths: list[Path] = []
        #: Whether all the points have jumped here together, in which case no path is saved.
        self.is_reached = False


def current_paths() -> Paths:
    return run.paths if (run := state.run or state.skim) else _PLAIN


_PLAIN = Paths(Hints())


def truth(test: Any) -> Traced | bool:
    """Return a test's result, as a traced truth value if it is not known."""
    run = state.run
    if type(test) is not Traced or not (run and run.merges and test.size == 1 and is_live(test)):
        return bool(test)
    test = Traced(reshaped(test.read(), ()), test.dtype)
    return run.decided(test if test.dtype == bool else test != 0)


def narrowed(mask: Traced | None, test: Traced) -> Traced:
    """Return the part of a mask where a test holds. A mask of None stands for all points."""
    return test if mask is None else mask & test


class Flow:
    """The control flow of one call. Whatever it can change is reached from `roots`."""

    def __init__(self, *roots: object) -> None:
        self.result = CellType()
        self.roots = [*roots, self.result]
        self.targets: dict[str, JumpTarget] = {}
        self._waiting = 0  # paths that have jumped, and not yet been merged
        self._error: Exception | None = None  # the last that ended a path

    def run(self, body: Block) -> Any:
        """Run a function's body, and return its result."""
        paths = current_paths()
        mask = paths.mask
        try:
            is_stopped = self.until("return", body)
        except NameError as error:
            _explain(error, paths)
            raise
        if is_stopped:  # Every path has raised.
            paths.mask = mask
            raise self._error or AssertionError()
        return next(iter(contents_of(self.result)), None)

    def branch(self, test: Any, then: Block, orelse: Block) -> bool | None:
        """Run an `if`: one arm if the test is known, and otherwise both, from the same state."""
        if type(test := truth(test)) is bool:
            return then() if test else orelse()
        assert isinstance(test, Traced)
        paths, start = current_paths(), Snapshot(self.roots)
        mask, waiting = paths.mask, self._waiting
        first, second = narrowed(mask, test), narrowed(mask, otherwise := ~test)
        paths.splits |= {id(first): (mask, second, first), id(second): (mask, first, second)}
        ends = []
        for arm_mask, holds, block in ((first, test, then), (second, otherwise, orelse)):
            paths.mask = arm_mask
            start.restore()
            if not self.attempt(block, mask):
                ends.append(Path(paths.mask, Snapshot(self.roots), holds))
        return self._meet(ends, mask, waiting)

    def leave(self, kind: str, *value: Any) -> bool:
        """Jump to a target, with the function's result if it is "return"."""
        paths = current_paths()
        is_rejected = paths.mask is not None and paths.mask is paths.rejected
        if paths.loop and is_rejected and kind == "return":
            # Nothing more matters at these points, so they need not leave the loop by a jump.
            paths.explicit = OverflowError("the point is rejected")
            raise paths.explicit
        if value:
            self.result.cell_contents = value[0]
        self.jump(self.targets[kind])
        return True

    def jump(self, target: JumpTarget) -> None:
        mask = current_paths().mask
        if mask is target.mask:
            target.is_reached = True
        else:
            target.paths.append(Path(mask, Snapshot(self.roots), mask))
            self._waiting += 1

    def until(self, kind: str, block: Block) -> bool | None:
        """Run a block whose end is the target of one kind of jump."""
        paths, waiting = current_paths(), self._waiting
        target = JumpTarget(paths.mask)
        with self.aimed({kind: target}):
            is_stopped = self.attempt(block, target.mask)
        if not target.paths:
            return is_stopped and not target.is_reached
        self._waiting -= len(target.paths)
        if not is_stopped:
            target.paths.append(Path(paths.mask, Snapshot(self.roots), paths.mask))
        return self._meet(target.paths, target.mask, waiting)

    @contextmanager
    def aimed(self, targets: dict[str, JumpTarget]) -> Iterator[None]:
        """Send these kinds of jump to these targets, for the length of a `with` block."""
        outer, self.targets = self.targets, self.targets | targets
        try:
            yield
        finally:
            self.targets = outer

    @contextmanager
    def apart(self, targets: dict[str, JumpTarget]) -> Iterator[None]:
        """Trace a pass with these in place of the targets. The caller merges what reaches them."""
        waiting = self._waiting
        with self.aimed(targets):
            yield
        self._waiting = waiting

    def attempt(self, block: Block, mask: Traced | None) -> bool | None:
        """Run a block. An exception at all the points of `mask` is raised as usual.

        A `raise` statement at only some of them is noted in the paths, and ends just that path.
        """
        paths = current_paths()
        try:
            return block()
        except Exception as error:
            if paths.mask is mask or paths.mask is None or isinstance(error, ModelError):
                raise
            _explain(error, paths)
            if error is not paths.explicit:
                reason = f"a branch on a parameter meets {type(error).__name__}: {error}"
                refuse(CannotCompile(reason, Location.of_error(error)))
            if is_caught([type(error)]):
                refuse(CannotCompile(f"{USE} depends on a parameter", Location.of_error(error)))
            paths.raised.append(Raised(paths.mask, error))
            self._error = error
            return True

    def _meet(self, ends: Sequence[Path], mask: Traced | None, waiting: int) -> bool:
        """Merge some paths and go on along them together. Return True if there are none.

        `mask` and `waiting` are from before the paths parted. If no further path is waiting at a
        target, the merged paths cover that whole mask again.
        """
        if ends:
            self.merge(ends)
            # A point that has raised has no result, so it does no harm to count it in again.
            masks = [end.mask for end in ends]
            is_whole = self._waiting == waiting
            current_paths().mask = mask if is_whole else functools.reduce(operator.or_, masks)
        return not ends

    def merge(self, ends: Sequence[Path]) -> None:
        """Give every variable and container a value that is right on each of the paths."""
        holders = {key: saved for end in ends for key, saved in end.snapshot.saved.items()}
        for key, saved in holders.items():
            options = [
                (end.test, own.contents)
                for end in ends
                if (own := end.snapshot.saved.get(key))
                and (own.contents or saved.holder is not self.result)
            ]
            contents = self._merged(saved, options) if options else ()
            if not are_same(contents, contents_of(saved.holder)):
                fill(saved, contents)

    def _merged(self, saved: Saved, options: list[tuple[Any, tuple[Any, ...]]]) -> tuple[Any, ...]:
        *others, (_, result) = options
        is_variable = isinstance(saved.holder, CellType) and saved.holder is not self.result
        try:
            for test, contents in reversed(others):
                if len(contents) != len(result):
                    raise Unmergeable(f"{'set' if is_variable else 'lengthened'} on one path only")
                if not are_same(contents, result):
                    result = tuple(merged(test, *two) for two in zip(contents, result, strict=True))
        except Unmergeable as error:
            reason = f"after a branch on a parameter, {saved.name or 'the result'} is {error}"
            if not is_variable:
                refuse(CannotCompile(reason, user_location()))
            current_paths().unmerged[saved.name] = user_location(), reason
            return ()  # The variable is left unset, and is refused only if it is read.
        return result


def _explain(error: Exception, paths: Paths) -> None:
    """Refuse a read of a variable that could not be merged."""
    if isinstance(error, NameError) and error.name in paths.unmerged:
        location, reason = paths.unmerged[error.name]
        refuse(CannotCompile(reason, location))


def _choose(test: Any, then: Callable[[], Any], orelse: Callable[[], Any]) -> Any:
    """Trace `then() if test else orelse()`."""
    if type(test := truth(test)) is bool:
        return then() if test else orelse()
    flow = Flow(then, orelse)
    arms = [lambda arm=arm: flow.leave("return", arm()) for arm in (then, orelse)]
    return flow.run(lambda: flow.branch(test, *arms))


def negation(test: Any) -> Any:
    test = truth(test)
    return not test if type(test) is bool else ~test


def _raised(make: Callable[[], Any]) -> Any:
    """Make the exception of a `raise` statement, and note that the user's code raised it."""
    paths = state.run.paths if state.run else Paths(Hints())
    paths.is_raising = True
    try:
        error = make()
    finally:
        paths.is_raising = False
    if isinstance(error, type) and issubclass(error, BaseException):
        error = error()
    paths.explicit = error
    return error


def _extreme(stops_at: bool, builtin: Callable[..., bool]) -> Callable[[Iterable[Any]], Any]:
    """Trace `any` or `all`, which need not stop at a traced item to be right."""

    def implementation(items: Iterable[Any]) -> Any:
        if type(items) is Traced and items.ndim == 1:
            return np.any(items) if stops_at else np.all(items)
        tests = []
        for test in map(truth, items):
            if test is stops_at:
                return stops_at
            if type(test) is Traced:
                tests.append(test)
        return implementation(np.stack(tests)) if tests else builtin(())

    return implementation


implements("builtins.any", always=True)(_extreme(True, any))
implements("builtins.all", always=True)(_extreme(False, all))
implements("builtins.bool")(truth)

FLOW_HELPERS: dict[str, object] = {
    "_ppl_choose": _choose,
    "_ppl_And": lambda left, right: _choose(left, right, lambda: left),
    "_ppl_Or": lambda left, right: _choose(left, lambda: left, right),
    "_ppl_not": negation,
    "_ppl_raised": _raised,
    "_ppl_comprehend": comprehend,
}
