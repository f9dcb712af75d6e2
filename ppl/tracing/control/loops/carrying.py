"""What the body of a loop that is traced once hands on from each pass to the next."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import copy
from types import CellType
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ppl.errors import user_location
from ppl.tracing.array import BOOL, FLOAT, INT, Traced, as_python, dtype_of, is_python_number
from ppl.tracing.buffers import as_buffer
from ppl.tracing.control.branches.flow import current_paths
from ppl.tracing.control.branches.merging import is_numeric
from ppl.tracing.control.snapshots import (
    Saved,
    Snapshot,
    StandIn,
    are_same,
    closure_of,
    contents_of,
    fill,
    is_users,
    with_items,
)
from ppl.tracing.runs import CannotCompile, refuse

# A longer list, tuple or dict is not carried.
_LONGEST = 64
# At most this many first passes are run apart from the others.
_MOST_PEELED = 2
_CONTEXT = "in a loop whose length depends on a parameter"


class LoopFacts(NamedTuple):
    """What the source says about a loop's body."""

    place: Hashable  # identifies the loop in the source
    assigned: tuple[str, ...]  # names that the body binds in any way
    rebound: tuple[str, ...]  # names that it binds other than by `+=` and the like
    written: tuple[str, ...]  # names of what it writes into, as by `x[i] = ...` or `x += ...`
    appended: tuple[str, ...]  # names that occur only as `name.append`
    grown: tuple[str, ...]  # names that are appended to, and used in other ways too
    read_first: tuple[str, ...]  # names that it reads before it binds them
    temporary: tuple[str, ...]  # names that it binds, and that no code outside it reads

    @property
    def hints(self) -> set[Hashable]:
        return current_paths().hints.of(self.place)

    @property
    def peeled(self) -> int:
        """How many passes differ from the others, and so run apart, before them."""
        return sum(("peel", number) in self.hints for number in range(_MOST_PEELED))

    def peel_more(self) -> None:
        """Start again with one more pass run apart, unless the limit has been reached."""
        current_paths().hints.retrace(self.place, ("peel", min(self.peeled, _MOST_PEELED - 1)))

    def retrace_or_refuse(self, hint: Hashable, reason: str) -> NoReturn:
        """Start again with a hint, or refuse if that has been tried."""
        current_paths().hints.retrace(self.place, hint)
        refuse_loop(reason)


def refuse_loop(reason: str) -> NoReturn:
    refuse(CannotCompile(f"{_CONTEXT}, {reason}", user_location()))


class _Holder(NamedTuple):
    """A variable or a small container that the body changes, and its `_form` before the loop."""

    saved: Saved
    form: list[Any] | None


class Carried:
    """The variables and the arrays that a loop's body changes.

    `leaves` are the numbers and arrays that the changed variables hold, also inside short lists,
    dicts and objects. `arrays` are those that the body writes into. The source shows most of them,
    and a write to any other starts the recording again with that one included.

    A loop calls `enter` before it traces the body, `results` after that, and `leave` when it has
    ended.
    """

    def __init__(self, facts: LoopFacts, body: Callable[..., Any], *cells: CellType) -> None:
        self._facts, self.start = facts, Snapshot([body, *cells])
        if self.start.has_iterator:
            refuse_loop("an iterator is used")
        self._random_states = self.start.random_states()
        self._cells = closure_of(body)
        holders: list[object] = [*cells, *self._variables()]
        written = (vars(x) if is_users(x) else x for x in self.values(facts.written))
        holders += filter(_is_small_holder, written)
        distinct = [self.start.saved[key] for key in dict.fromkeys(map(id, holders))]
        self._holders = [_Holder(saved, _form(saved.contents)) for saved in distinct]
        self.leaves = [x for saved, form in self._holders if form for x in _leaves(saved.contents)]
        self._dtypes = [
            FLOAT if ("float", number) in facts.hints else dtype_of(leaf)
            for number, leaf in enumerate(self.leaves)
        ]
        self._find_arrays()

    @property
    def counters(self) -> Iterator[int]:
        """The places among the leaves of the variables that hold one integer."""
        slot = 0
        for saved, form in self._holders:
            is_scalar = isinstance(saved.holder, CellType) and form == _form((0,))
            if is_scalar and saved.name in self._facts.read_first and self._dtypes[slot] == INT:
                yield slot
            slot += len(_leaves(saved.contents)) if form else 0

    @property
    def writes_inputs(self) -> bool:
        """Whether the pass has written into an array that the last one handed on."""
        return any(x.ndim and x.cells()[0].writes for x in self._inputs)

    def values(self, names: Sequence[str]) -> list[Any]:
        """Return the current values of those of these variables that are set."""
        return [x for name in names if name in self._cells for x in contents_of(self._cells[name])]

    def _variables(self) -> Iterator[CellType]:
        for name in self._facts.assigned:
            is_array = any(np.ndim(x) for x in self.values([name]) if is_numeric(x))
            if name in self._facts.rebound or not is_array:  # `+=` writes into an array.
                yield self._cells[name]

    def _find_arrays(self) -> None:
        arrays, leaves = self.start.arrays, set(map(id, self.leaves))
        changed = [x for x in self.values(self._facts.written) if id(x) not in leaves]
        changed += [x for number, x in enumerate(arrays) if number in self._facts.hints]
        changed += [x.array for x in self.values([*self._cells]) if isinstance(x, StandIn)]
        written = {x.memory for x in changed if type(x) is Traced and not x.is_scalar}
        widest = {x.memory: x for x in sorted(arrays, key=np.size) if x.memory in written}
        if not all(widest[x.memory].covers(x) for x in arrays if x.memory in written):
            refuse_loop("two parts of one array are written to")
        self.arrays = list(widest.values())
        #: For the memory of each array that is not carried, the array's number.
        self.fixed = {x.memory: n for n, x in enumerate(arrays) if x.memory not in written}

    def note_write(self, memory: int) -> None:
        """Start again if the body writes to an outer array that is not carried yet."""
        if memory in self.fixed:
            self._facts.retrace_or_refuse(self.fixed[memory], "an array from outside is written to")

    def enter(self, values: Sequence[Traced]) -> None:
        """Put a value in the place of each leaf. Variables that hold anything else are unset."""
        self._inputs = list(map(_like, values, self.leaves, self._dtypes))
        items = iter(self._inputs)
        for saved, form in self._holders:
            if form:
                fill(saved, _filled(saved.contents, items))
            elif isinstance(saved.holder, CellType):
                fill(saved, ())
                reason = f"{_CONTEXT}, {saved.name} changes, and is not just numbers"
                current_paths().unmerged[saved.name] = user_location(), reason

    def results(self, *others: object) -> list[Any]:
        """Return the leaves at the end of the pass, followed by the numbers in new variables.

        The loop is refused if anything else has changed, apart from the containers in `others`.
        """
        if self.start.random_states() != self._random_states:
            refuse_loop("random numbers are drawn")
        known = {id(x) for x in (*others, *(saved.holder for saved, _ in self._holders))}
        for saved in self.start.changed():
            if id(saved.holder) not in known:
                refuse_loop(f"{saved.name or 'something from outside'} is changed")
        self._ends = [contents_of(saved.holder) for saved, _ in self._holders]
        carried, new = [], []
        for (saved, form), end in zip(self._holders, self._ends, strict=True):
            if form and form != _form(end):
                self._facts.peel_more()
                refuse_loop(f"{saved.name} changes its shape")
            if form:
                carried += _leaves(end)
            elif isinstance(saved.holder, CellType):
                if self._is_kept(saved, end):
                    new += _leaves(end)
            elif not are_same(saved.contents, end):
                refuse_loop(f"{saved.name} is changed")
        for number, (dtype, result) in enumerate(zip(self._dtypes, carried, strict=True)):
            if dtype not in (FLOAT, dtype_of(result)) and dtype_of(result) != BOOL:
                self._facts.retrace_or_refuse(("float", number), "an integer becomes a float")
        self._check_sharing(carried)
        #: The results of the pass, and after `leave` those of the loop.
        self.latest = carried + new
        return self.latest

    def _check_sharing(self, results: Sequence[Any]) -> None:
        """Refuse to hand on an array that should see writes to another, as it will be a copy."""
        arrays = [x for x in results if type(x) is Traced and x.ndim]
        memories = {x.memory for x in arrays}
        is_shared = len(memories) < len(arrays) or not memories.isdisjoint(self.fixed)
        is_view = any(x.cells()[0].stores for x in arrays)
        is_written = not memories.isdisjoint(x.memory for x in self.arrays)
        if (is_shared and self.writes_inputs) or is_view or is_written:
            refuse_loop("an array that is written to is also carried under another name")

    def leave(self, values: Sequence[Any]) -> None:
        """Put a value in the place of each of the `results`."""
        dtypes = [*self._dtypes, *map(dtype_of, self.latest[len(self.leaves) :])]
        values = list(map(_like, values, self.latest, dtypes))
        # A new variable that names an array from before the loop must go on naming that array.
        outer = set(map(id, self.start.arrays))
        pairs = list(zip(values, self.latest, strict=True))[len(self.leaves) :]
        carried = iter(values)
        new = (result if id(result) in outer else value for value, result in pairs)
        for (saved, form), end in zip(self._holders, self._ends, strict=True):
            if form:
                fill(saved, _filled(end, carried))
            elif isinstance(saved.holder, CellType):
                fill(saved, _filled(end, new) if self._is_kept(saved, end) else ())
        self.latest = values

    def _is_kept(self, saved: Saved, contents: tuple[Any, ...]) -> bool:
        """Tell whether a variable that had no numbers before the loop has some after it."""
        return bool(_form(contents)) and saved.name not in self._facts.temporary


def _like(value: Any, leaf: Any, dtype: np.dtype) -> Any:
    """Return a value as the kind of thing that a leaf is, such as an array or a Python number."""
    if type(value) is Traced:
        value = Traced(value.read(), dtype)
        if value.ndim and type(leaf) is Traced:
            value.tie(leaf)
    else:
        value = np.array(value, dtype)
        value = as_buffer(value) if value.ndim else value[()]
    return as_python(value) if is_python_number(leaf) else value


def _is_small_holder(x: object) -> bool:
    if isinstance(x, dict):
        return len(x) <= _LONGEST // 2 and all(isinstance(key, str) for key in x)
    return isinstance(x, list) and len(x) <= _LONGEST


def _parts(tree: Any) -> Sequence[Any]:
    if is_users(tree) and not isinstance(tree, tuple):
        return [vars(tree)]
    if isinstance(tree, tuple | list) and len(tree) <= _LONGEST:
        return tree
    return list(tree.values()) if type(tree) is dict and len(tree) <= _LONGEST else ()


def _form(tree: Any) -> list[Any] | None:
    """Describe the structure of nested numbers and text, which a pass must leave as it is.

    Return None if it holds anything else, or nothing.
    """
    if isinstance(tree, str):
        return [tree]
    if is_numeric(tree):
        return [np.shape(tree)]
    forms = list(map(_form, _parts(tree)))
    keys = list(tree) if type(tree) is dict else []
    return [type(tree), keys, *forms] if forms and all(forms) else None


def _leaves(tree: Any) -> list[Any]:
    return [tree] if is_numeric(tree) else [x for part in _parts(tree) for x in _leaves(part)]


def _filled(tree: Any, leaves: Iterator[Any]) -> Any:
    """Return a copy of a nested structure, with its numbers taken in turn from `leaves`."""
    if isinstance(tree, str):
        return tree
    if is_numeric(tree):
        return next(leaves)
    items = [_filled(part, leaves) for part in _parts(tree)]
    if type(tree) is dict:
        return dict(zip(tree, items, strict=True))
    if isinstance(tree, tuple | list):
        return with_items(tree, items)
    result = copy(tree)
    object.__setattr__(result, "__dict__", items[0])  # The class may be frozen.
    return result
