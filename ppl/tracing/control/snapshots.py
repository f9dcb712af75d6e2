"""Saving and restoring everything that a block of the user's code could change."""

import dis
import operator
import pickle
import random
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from types import (
    BuiltinMethodType,
    CellType,
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import is_user_file, user_location
from ppl.tracing.array import Traced
from ppl.tracing.records import Records
from ppl.tracing.runs import CannotCompile, refuse


class Watched:
    """An object's slots, a class's attributes, or the globals that a function assigns.

    A change to them is noticed, but cannot be undone.
    """

    def __init__(self, owner: Any, names: Iterable[str]) -> None:
        self._owner, self._names = owner, names

    def __iter__(self) -> Iterator[Any]:
        if type(self._owner) is FunctionType:
            return map(self._owner.__globals__.get, self._names)
        return (getattr(self._owner, name, None) for name in self._names)


Holder = CellType | list[Any] | dict[Any, Any] | set[Any] | deque[Any] | np.ndarray | Watched

_HOLDERS = (CellType, list, dict, set, deque, np.ndarray)
_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_EMPTY = CellType()
_ATOMS = {int, float, bool, str, type(None), np.float64, np.int64, np.bool_, range, slice}


class Saved(NamedTuple):
    """A holder and its contents. A variable's cell has a name, and holds one value or none."""

    holder: Holder
    contents: tuple[Any, ...]
    name: str


class StandIn:
    """Takes the place of a container in a loop, and keeps its contents in an array."""

    array: Traced


class Snapshot:
    """The contents of every variable and container that can be reached from some roots.

    Traced arrays are only listed, since their writes heed the mask.
    """

    def __init__(self, roots: Iterable[object]) -> None:
        self.saved: dict[int, Saved] = {}
        self.arrays: list[Traced] = []
        self.has_iterator = False
        self._generators: list[object] = []
        seen: dict[int, object] = {}
        pending = [(root, "") for root in roots]
        while pending:
            item, name = pending.pop()
            if id(item) not in seen:
                seen[id(item)] = item
                pending += self._visit(item, name)

    def _visit(self, item: Any, name: str) -> Iterable[tuple[object, str]]:
        """Save one object if it can change, and return those that it refers to."""
        kind = type(item)
        if kind is Traced:
            if not item.is_scalar:
                self.arrays.append(item)
            return ()
        if kind is FunctionType:
            if not is_user_file(item.__code__.co_filename):
                return ()
            self._watch(item, _globals_of(item.__code__, "STORE_GLOBAL"), name)
            return _named_in(item)
        inner: Iterable[object] = ()
        is_fixed = kind is np.ndarray and not item.flags.writeable
        if isinstance(item, _HOLDERS) and not is_fixed:
            inner = contents_of(item)
            self.saved[id(item)] = Saved(item, inner, name)
        elif isinstance(item, tuple):
            inner = item
        elif isinstance(item, StandIn):
            inner = [item.array]
        elif kind is MethodType:
            inner = item.__self__, item.__func__
        elif kind is BuiltinMethodType:
            inner = [item.__self__]
        elif kind is partial:
            inner = item.func, item.args, item.keywords
        elif isinstance(item, Iterator):
            self.has_iterator = True
        elif isinstance(item, _GENERATORS):
            self._generators.append(item)
        elif isinstance(item, type):
            inner = self._watch(item, _attributes_of(item), name) if _is_users_class(item) else ()
        elif _is_users_class(item.__class__):
            slots = self._watch(item, _slots_of(item.__class__), name)
            inner = [*slots, getattr(item, "__dict__", None)]
        if _ATOMS.issuperset(map(type, inner)):  # This is quick on a long list of data.
            return ()
        return [(part, name) for part in inner if type(part) not in _ATOMS]

    def _watch(self, owner: object, names: Sequence[str], name: str) -> tuple[Any, ...]:
        if not names:
            return ()
        watched = Watched(owner, names)
        self.saved[id(owner)] = saved = Saved(watched, tuple(watched), name)
        return saved.contents

    def changed(self) -> list[Saved]:
        """List the holders whose contents are no longer those saved."""
        return [s for s in self.saved.values() if not are_same(s.contents, contents_of(s.holder))]

    def random_states(self) -> bytes:
        """Return something that changes whenever the code could have drawn a random number."""
        shared = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
        return pickle.dumps([shared, self._generators])

    def restore(self) -> None:
        for saved in self.changed():
            fill(saved, saved.contents)


def contents_of(holder: Holder) -> tuple[Any, ...]:
    """Return what a holder holds as one flat tuple. A dict gives its keys and then its values."""
    if isinstance(holder, CellType):
        return () if holder == _EMPTY else (holder.cell_contents,)
    if isinstance(holder, dict):
        return *holder, *holder.values()
    return (holder.tobytes(),) if isinstance(holder, np.ndarray) else tuple(holder)


def are_same(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    """Tell whether two results of `contents_of` hold the very same objects."""
    if len(first) != len(second):
        return False
    if first and type(first[0]) is bytes:
        return first == second
    return all(map(operator.is_, first, second))


def fill(saved: Saved, contents: tuple[Any, ...]) -> None:
    """Put contents, as `contents_of` gives them, into a holder."""
    holder = saved.holder
    if isinstance(holder, CellType):
        holder.cell_contents = contents[0] if contents else None
        if not contents:
            del holder.cell_contents
    elif isinstance(holder, list):
        holder[:] = contents
    elif isinstance(holder, dict):
        holder.clear()
        holder.update(zip(contents, contents[len(contents) // 2 :], strict=False))
    elif isinstance(holder, Watched):
        reason = "a branch on a parameter sets a global, a class's attribute or a slot"
        refuse(CannotCompile(reason, user_location()))
    else:
        what = f"{saved.name}, which is" if saved.name else "something that is"
        kind = f"array of {holder.dtype}" if isinstance(holder, np.ndarray) else "collection"
        reason = f"a branch on a parameter changes {what} a plain {kind}"
        refuse(CannotCompile(reason, user_location()))


def closure_of(function: Callable[..., Any]) -> dict[str, CellType]:
    """Return the cells of the outer variables that a function uses, by name."""
    return dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))


def with_items(sequence: Any, items: Iterable[Any]) -> Any:
    """Return a list, a tuple or a named tuple of the same type as `sequence`, with new items."""
    return getattr(sequence, "_make", type(sequence))(items)


def _named_in(function: FunctionType) -> Iterator[tuple[object, str]]:
    """Yield the variables and globals that a function mentions."""
    code, space = function.__code__, function.__globals__
    for name, cell in closure_of(function).items():
        if not name.startswith("_ppl_"):
            yield cell, name
    for name in _globals_of(code, "LOAD_GLOBAL"):
        if type(value := space.get(name)) not in _ATOMS:
            yield value, name
    yield function.__defaults__, ""


@lru_cache(maxsize=1024)
def _globals_of(code: CodeType, opname: str) -> tuple[str, ...]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname == opname]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _globals_of(constant, opname)
    return tuple(dict.fromkeys(names))


def _attributes_of(kind: type) -> list[str]:
    """Name a class's own data: not its methods, nor what Python keeps there."""
    pairs = vars(kind).items()
    return [name for name, x in pairs if not (name.startswith("__") or hasattr(x, "__get__"))]


@lru_cache(maxsize=1024)
def _slots_of(kind: type) -> list[str]:
    pairs = (pair for base in kind.__mro__ if _is_users_class(base) for pair in vars(base).items())
    return [name for name, x in pairs if type(x) is MemberDescriptorType and name != "__dict__"]


def is_users(x: Any) -> bool:
    """Tell whether something is an object whose attributes are the user's own state."""
    return _is_users_class(x.__class__) and hasattr(x, "__dict__")


@lru_cache(maxsize=1024)
def _is_users_class(kind: type) -> bool:
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    is_own = kind.__module__ == "__main__" or bool(file and is_user_file(file))
    return is_own or kind in (SimpleNamespace, Records)
