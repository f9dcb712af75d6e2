"""Which points the running code stands for, and what went wrong at some of them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Protocol, TypeVar

from ppl.errors import Location

if TYPE_CHECKING:
    from ppl.tracing.array import Traced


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
        """Hear of `array[key] = new`. Return True if nothing is left to do for it."""


class Paths:
    """The state of control flow that a trace keeps.

    Both arms of an `if` run, each under a `mask` that is true where a plain run would take it.
    Whatever lasts beyond the arm, such as a write or a term of the density, heeds that mask.
    """

    def __init__(self, hints: Hints) -> None:
        self.hints = hints
        self.mask: Traced | None = None
        #: By the identity of an arm's mask: the mask before the branch, the other arm's, its own.
        self.splits: dict[int, tuple[Traced | None, Traced, Traced]] = {}
        self.loop: OpenLoop | None = None
        #: The base class of vectors with no fixed length, once one has been made.
        self.selection: type | None = None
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
        #: What merged copies stand for, with the contents that it must therefore keep.
        self.shared: list[tuple[Any, tuple[Any, ...], Location]] = []


class Retrace(BaseException):
    """Starts a recording again, with a new hint. It passes the user's `except Exception`."""


class Hints:
    """What earlier attempts at a recording found out about its loops, by their places."""

    def __init__(self, can_retrace: bool = False, traces_integers: bool = False) -> None:
        self.can_retrace = can_retrace
        #: Whether new arrays of integers and booleans take traced writes, and if there are any.
        self.traces_integers, self.has_plain_integers = traces_integers, False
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
        """Start again with a hint, unless that cannot be done or has been."""
        if self._is_stale:
            raise Retrace
        if self.can_retrace and hint not in self._found[place]:
            self._found[place].add(hint)
            if hint == "unroll":
                self._excuse(place)
            self.restart()

    def _excuse(self, place: Hashable) -> None:
        """The inner loops that failed may have failed only on this one's traced position."""
        for inner, around in list(self._failed_within.items()):
            if place in around:
                self._found[inner].discard("unroll")
                del self._failed_within[inner]
        self._failed_within[place] = list(takewhile(lambda outer: outer != place, self.open))

    def learned(self, key: Hashable, default: Any) -> Any:
        return self._learned.get(key, default)

    def learn(self, tables: dict[Any, Any], most: int) -> None:
        """Start again with tables that a trace has shown, unless one has changed `most` times."""
        if self.can_retrace and all(self._lessons[key] < most for key in tables):
            self._learned |= tables
            self._lessons.update(tables.keys())
            self.restart()

    def restart(self) -> NoReturn:
        self._is_stale = True
        raise Retrace

    def settled(self, attempt: Callable[[], T]) -> T:
        """Call a function until it ends with no new hint. NumPy may swallow a `Retrace`."""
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
