"""A variable's statements, of which a long loop makes too many to handle one by one."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from ppl.language.running.layout import Statement

_COLUMNS = ("number", "start", "cells", "given")


@dataclass(eq=False)
class Alike(Sequence["Statement"]):
    """Statements that are evaluated as `first` is. The arrays hold a field of each, as rows."""

    first: Statement
    number: np.ndarray
    start: np.ndarray
    cells: Any = None
    given: Any = None

    @classmethod
    def of(cls, statements: Sequence[Statement]) -> Alike:
        first = statements[0]
        names = [name for name in _COLUMNS if getattr(first, name) is not None]
        return cls(first, **{n: np.array([getattr(s, n) for s in statements]) for n in names})

    @classmethod
    def joined(cls, parts: Sequence[Alike]) -> Alike:
        columns = [part._columns() for part in parts]
        arrays = {name: np.concatenate([own[name] for own in columns]) for name in columns[0]}
        return cls(parts[0].first, **arrays)

    def rows(self, which: np.ndarray) -> Alike:
        return Alike(self[which[0]], **{name: x[which] for name, x in self._columns().items()})

    def made(self, row: int) -> Statement:
        fields = {name: x[row] for name, x in self._columns().items()}
        return replace(self.first, **fields)

    def _columns(self) -> dict[str, Any]:
        return {name: x for name in _COLUMNS if (x := getattr(self, name)) is not None}

    def __len__(self) -> int:
        return len(self.number)

    def __getitem__(self, row: Any) -> Any:
        return self.first.variable.statements.numbered(self.number[row])


#: The statements that one line stands for in a loop, by kind, each with a mask of its passes.
Kinds = list[tuple[Alike, np.ndarray]]


class Statements(Mapping[Hashable, "Statement"]):
    """The statements of one variable.

    One that declares a part, as `x[2] = ~...` does, is keyed by its indexes. Any statement can also
    be found by its number plus 1. Those that a survey met one by one are `singles`. The `skimmed`
    are kept as arrays, and a `Statement` is made for one only when it is asked for.
    """

    def __init__(self) -> None:
        self.singles: dict[Hashable, Statement] = {}
        self.skimmed: list[Alike] = []
        self._made: list[Statement | None] = []

    def __setitem__(self, key: Hashable, statement: Statement) -> None:
        statement.number = len(self._made)
        self.singles[key] = statement
        self._made.append(statement)

    def add_alike(self, first: Statement, count: int, cells: Any, given: Any) -> Alike:
        numbers = len(self._made) + np.arange(count)
        self.skimmed.append(Alike(first, numbers, np.zeros(count, int), cells, given))
        self._made += [None] * count
        return self.skimmed[-1]

    def __len__(self) -> int:
        return len(self._made)

    def __iter__(self) -> Iterator[Hashable]:
        yield from self.singles
        for alike in self.skimmed:
            yield from (alike.number + 1).tolist()

    def __getitem__(self, key: Hashable) -> Statement:
        if type(key) is int and 0 < key <= len(self._made):
            return self.numbered(key - 1)
        return self.singles[key]

    def numbered(self, number: int) -> Statement:
        if (statement := self._made[number]) is None:
            alike = self.skimmed[bisect_right(self.skimmed, number, key=lambda x: x.number[0]) - 1]
            self._made[number] = statement = alike.made(number - alike.number[0])
        return statement

    def examples(self) -> list[Statement]:
        """List enough of them to show every role, shape and line."""
        return [*self.singles.values(), *(alike.first for alike in self.skimmed)]

    def kinds(self, numbers: np.ndarray) -> Kinds:
        """Sort the statements with these numbers by the way in which they are evaluated."""
        if numbers.min() < 0 or numbers.max() >= len(self):
            raise KeyError
        kinds, rows = self._places[:, numbers]
        marks = {kind: kinds == kind for kind in np.flatnonzero(np.bincount(kinds))}
        return [(self._by_kind[kind].rows(rows[own]), own) for kind, own in marks.items()]

    @cached_property
    def owners(self) -> np.ndarray:
        """The number of the statement that declares each entry of a variable, or -1."""
        shape = self._by_kind[0].first.variable.shape
        owners = np.full(math.prod(shape), -1)
        for alike in self._by_kind:
            cells = np.arange(owners.size) if alike.cells is None else alike.cells
            owners[cells.reshape(len(alike), -1)] = alike.number[:, None]
        owners.flags.writeable = False
        return owners.reshape(shape)

    @cached_property
    def _by_kind(self) -> list[Alike]:
        singles = defaultdict(list)
        for statement in self.singles.values():
            singles[_kind(statement)].append(statement)
        parts = defaultdict(list, {kind: [Alike.of(some)] for kind, some in singles.items()})
        for alike in self.skimmed:
            parts[_kind(alike.first)].append(alike)
        return list(map(Alike.joined, parts.values()))

    @cached_property
    def _places(self) -> np.ndarray:
        """For each statement, its kind and its row among those."""
        places = np.zeros((2, len(self)), np.intp)
        for kind, alike in enumerate(self._by_kind):
            places[0, alike.number], places[1, alike.number] = kind, np.arange(len(alike))
        return places


def _kind(s: Statement) -> Hashable:
    if s.roles is None and s.given is None:
        return s.role, s.shape, s.size
    marks = (None if x is None else np.asarray(x).tobytes() for x in (s.roles, s.covered))
    return s.role, s.shape, s.size, s.is_held_out, *marks
