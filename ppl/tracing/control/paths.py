"""The state of control flow that a trace keeps: its mask, its exceptions, and its hints."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol, TypeVar

from ppl.errors import Location

if TYPE_CHECKING:
    from ppl.tracing.array import Traced
    from ppl.tracing.control.branches.selections import Selection


T = TypeVar("T")


class Raised(NamedTuple):
    """An exception that a plain run raises where any entry of `mask` is true."""

    mask: Traced
    error: Exception


class OpenLoop(Protocol):
    """A loop whose body is being traced, once for all its passes."""

    def add_up(self, term: Any, then: Callable[[Any], None]) -> None:
        """Call `then`, once all loops have ended, with the sum of a scalar over the passes."""

    def read(self, array: Any, key: Any) -> Any:
        """Return `array[key]` for a traced key, or None to leave that to the caller."""

    def write(self, array: Traced, key: Any, new: Any) -> bool:
        """Handle `array[key] = new`. Return False if the caller must still do the write."""


class Paths:
    """The state of control flow that a trace keeps.

    Both arms of an `if` run, each under a `mask` that is true where a plain run would take it.
    Whatever lasts beyond the arm, such as a write or a term of the density, heeds that mask.
    """

    def __init__(self, hints: Hints) -> None:
        self.hints = hints
        self.mask: Traced | None = None
        #: From the id of an arm's mask to the mask before the branch, the other arm's mask and its
        #: own. The last is there to keep the mask alive, so that its id is not used again.
        self.splits: dict[int, tuple[Traced | None, Traced, Traced]] = {}
        #: The innermost loop whose body is being traced once.
        self.loop: OpenLoop | None = None
        #: The class `Selection` once one has been made. Until then, calls need not look for any.
        self.selection: type[Selection] | None = None
        self.raised: list[Raised] = []
        #: The exception of the last `raise` statement. Any other may be due to tracing.
        self.explicit: BaseException | None = None
        #: The last mask whose points have been given no density.
        self.rejected: Traced | None = None
        #: How many lines have numbered their calls by the passes of a loop that is traced once.
        self.numbered = 0
        #: Whether the exception of a `raise` is being made, so that any text is only its message.
        self.is_raising = False
        #: For each variable that has no one value after a branch: the branch, and why.
        self.unmerged: dict[str, tuple[Location, str]] = {}
        #: Containers that a branch has merged into a copy, with their contents at that time. A
        #: later change to either would not reach the other, so it is refused.
        self.shared: list[tuple[Any, tuple[Any, ...], Location]] = []


class Retrace(BaseException):
    """Starts a recording again, with a new hint.

    It is a `BaseException`, so that an `except Exception` in the user's code does not catch it.
    """


class Hints:
    """What earlier attempts at a recording found out about its loops, keyed by their places.

    A loop may have these hints:

    - "unroll": trace each pass by itself.
    - "long": trace the body once, although the loop has few passes.
    - "mask": after a traced `break`, go on pass by pass under a mask, and not as a `while`.
    - ("peel", n): run pass `n` apart, before the body is traced once.
    - ("float", n): carried number `n` starts as an integer, but becomes a float.
    - ("stored", n): carried number `n` is not a counter that can be worked out in advance.
    - An integer n: the body writes to array `n` of those it can reach, unseen in its source.
    """

    def __init__(self, can_retrace: bool = False, traces_integers: bool = False) -> None:
        self.can_retrace = can_retrace
        #: Whether new arrays of integers and booleans take traced writes.
        self.traces_integers = traces_integers
        #: Whether any such array has been made that does not.
        self.has_plain_integers = False
        self._found: dict[Hashable, set[Hashable]] = defaultdict(set)
        #: How often this attempt has traced each `for` once.
        self.tried: Counter[Hashable] = Counter()
        #: The loops that are being traced once, and for each that failed, those around it.
        self.open: list[Hashable] = []
        self._failed_within: dict[Hashable, list[Hashable]] = {}
        self._learned: dict[Hashable, Any] = {}
        self._lessons: Counter[Hashable] = Counter()
        self._is_stale = False

    def of(self, place: Hashable) -> set[Hashable]:
        return self._found[place]

    def unroll_all(self) -> bool:
        """Give up on the loops that the last attempt traced once, and tell if there were any."""
        places = list(self.tried)
        for place in places:
            self._found[place].add("unroll")
        return bool(places)

    def retrace(self, place: Hashable, hint: Hashable) -> None:
        """Start again with a hint. Return instead if that is not allowed, or has been tried."""
        if self._is_stale:
            raise Retrace
        if self.can_retrace and hint not in self._found[place]:
            self._found[place].add(hint)
            if hint == "unroll":
                self._excuse(place)
            self.restart()

    def _excuse(self, place: Hashable) -> None:
        """Give the loops inside one that is now unrolled another try at being traced once.

        They may have failed only because the outer loop's position was traced.
        """
        for inner, around in list(self._failed_within.items()):
            if place in around:
                self._found[inner].discard("unroll")
                del self._failed_within[inner]
        self._failed_within[place] = list(takewhile(lambda outer: outer != place, self.open))

    def learned(self, key: Hashable, default: Any) -> Any:
        return self._learned.get(key, default)

    def learn(self, tables: dict[Any, Any], most: int) -> None:
        """Start again with tables that this attempt has found.

        Return instead if one of them has changed `most` times already, as it may never settle.
        """
        if self.can_retrace and all(self._lessons[key] < most for key in tables):
            self._learned |= tables
            self._lessons.update(tables.keys())
            self.restart()

    def restart(self) -> NoReturn:
        self._is_stale = True
        raise Retrace

    def settled(self, attempt: Callable[[], T]) -> T:
        """Call a function again and again, until it ends without a new hint.

        NumPy may swallow a `Retrace` or replace it with another error, so a flag decides whether to
        try again.
        """
        while True:
            self._is_stale = False
            self.tried.clear()
            try:
                result = attempt()
            except (Retrace, Exception):
                if not self._is_stale:
                    raise
            else:
                if not self._is_stale:
                    return result
