"""Statements that a trace meets under a traced test, or once for all the passes of a loop."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from distributions import Distribution
from distributions.flattening import flatten
from ppl.errors import user_location
from ppl.language.data.arrays import as_numbers
from ppl.language.running.layout import Statement, Variable, statement_key
from ppl.primitives.structure import picked, positions, scatter
from ppl.tracing import Traced
from ppl.tracing.array import is_live, lift, wrap
from ppl.tracing.control.effects import collect, traced_mask
from ppl.tracing.control.flow import both, current_paths
from ppl.tracing.control.passes import Passes
from ppl.tracing.runs import CannotCompile, refuse, state

# A line whose statements are of more kinds than this is not traced once.
_MOST_KINDS = 8


def cannot_follow(what: str) -> NoReturn:
    refuse(CannotCompile(f"{what} under a test or in a loop on a parameter", user_location()))


def passes_here() -> int | None:
    """Count the passes that reach the running code, if it is in a loop that is traced once."""
    return int(state.run.active().sum()) if isinstance(state.run, Passes) else None


def statements_at(variable: Variable, keys: tuple[Any, ...]) -> list[Statement]:
    """Return the statement with these keys, or one for each pass."""
    if not isinstance(trace := state.run, Passes):
        return [variable.statements[statement_key(keys)]]
    each = _in_each_pass(keys, trace, trace.active())
    try:
        return list(map(variable.statements.__getitem__, each))
    except TypeError:  # A slice or an array.
        return [variable.statements[statement_key(own)] for own in each]


def _in_each_pass(key: Any, trace: Passes, rows: np.ndarray) -> list[Any]:
    key = getattr(key, "raw", key)  # A factor.
    if type(key) is Traced and is_live(key):
        table = trace.table(key)[rows].astype(key.dtype)
        return list(table) if key.ndim else table.tolist()
    if type(key) not in (slice, tuple) or key == ():
        return [key] * int(rows.sum())
    parts = (key.start, key.stop, key.step) if type(key) is slice else key
    columns = zip(*(_in_each_pass(part, trace, rows) for part in parts), strict=True)
    return [slice(*row) for row in columns] if type(key) is slice else list(columns)


def representatives(statements: list[Statement]) -> Iterator[Statement]:
    """Yield one statement for all that are evaluated alike, under the mask of their passes.

    Its cells and its place are tables.
    """
    if not isinstance(state.run, Passes):
        yield from statements
        return
    numbers: dict[Any, int] = {}
    kinds = [numbers.setdefault(_kind(statement), len(numbers)) for statement in statements]
    if len(numbers) > _MOST_KINDS:
        cannot_follow("many kinds of statement are declared")
    paths, table = current_paths(), _tabled(kinds)
    mask = paths.mask
    for number in numbers.values():
        members = statements
        if len(numbers) > 1:
            members = [s for s, kind in zip(statements, kinds, strict=True) if kind == number]
            paths.mask = both(mask, table == number)
        first = members[0]
        yield replace(
            first,
            members=members,
            cells=None if first.cells is None else _tabled([s.cells for s in members]),
            start=_tabled([s.start for s in members]) if first.size else 0,
            given=None if first.given is None else _tabled([s.given for s in members]),
        )
    paths.mask = mask


def _kind(s: Statement) -> Any:
    if s.roles is None and s.given is None:
        return s.role, s.shape, s.size
    marks = (np.asarray(x).tobytes() for x in (s.roles, s.covered))
    return s.role, s.shape, s.size, s.is_held_out, *marks


def of_each(statement: Statement, find: Callable[[Statement], Any]) -> Any:
    """Return a number or an array of a statement, or a table of those of its members."""
    return _tabled(list(map(find, statement.members))) if statement.members else find(statement)


def _tabled(rows: list[Any]) -> Any:
    trace, known = state.run, np.array(rows)
    assert isinstance(trace, Passes)
    return trace.tabled(known[np.maximum(np.cumsum(trace.active()) - 1, 0)], known.dtype)


def as_one(
    statement: Statement,
    distribution: Distribution,
    value: Any,
    then: Callable[[Statement, Distribution, Any], None],
) -> bool:
    """Call `then` after the loop, as if one statement had declared the rows of all passes.

    Return False if that cannot be done.
    """
    members = statement.members
    if not members or traced_mask() is not None or not (flat := flatten(distribution)):
        return False
    shape, rank = (len(members), *statement.shape), len(statement.shape)
    rank -= len(distribution.event_shape)
    varying = [state.run is not None and state.run.owns(lift(x)) for x in flat.arrays]
    whole = replace(members[0], shape=shape, cells=_stacked(members, "cells"))
    whole.roles, whole.given = _stacked(members, "roles"), _stacked(members, "given")

    def build(values: Any, *rows: Any) -> None:
        found = iter(rows)
        arrays = [
            slot.align(next(found), shape[:1], rank) if varies else array
            for slot, array, varies in zip(flat.template.slots(), flat.arrays, varying, strict=True)
        ]
        then(whole, flat.template.build(arrays).expand(shape[: 1 + rank]), values)

    flat.arrays[:] = [x.copy() if type(x) is not Traced else wrap(lift(x)) for x in flat.arrays]
    collect(build, value, *(x for x, varies in zip(flat.arrays, varying, strict=True) if varies))
    return True


def _stacked(statements: list[Statement], field: str) -> np.ndarray | None:
    if getattr(statements[0], field) is None:
        return None
    return np.array([getattr(statement, field) for statement in statements])


@dataclass
class _Execution:
    """Some statements that are executed where a mask is true. `rows` is that for each."""

    statements: list[Statement]
    mask: Traced | None
    rows: Any = 1.0


class Conditional:
    """The values of such statements, and how often each is executed."""

    def __init__(self) -> None:
        self.statements: dict[Statement, None] = {}
        self._values: dict[Variable, list[tuple[list[Statement], Any]]] = defaultdict(list)
        self._executions: dict[Statement, list[_Execution]] = defaultdict(list)

    def add(self, statement: Statement, value: Any) -> None:
        statements, mask = statement.members or [statement], traced_mask()
        if mask is not None:
            value = np.where(mask, value, np.zeros((), np.result_type(value)))
        found = self._values[statement.variable]
        collect(lambda rows: found.append((statements, rows)), value, has_heeded_mask=True)
        self.statements.update(dict.fromkeys(statements))
        self._count(statements, mask)

    def _count(self, statements: list[Statement], mask: Traced | None) -> None:
        """Note an execution. One in each arm of a branch makes one before the branch."""
        executions = self._executions[statements[0]]
        whole, other = current_paths().splits.get(id(mask), (None, None))[:2]
        for slot, earlier in enumerate(executions):
            if earlier.mask is other is not None and earlier.statements == statements:
                del executions[slot]
                return self._count(statements, traced_mask(whole))
        executions.append(execution := _Execution(statements, mask))
        if mask is not None:
            collect(lambda rows: setattr(execution, "rows", rows), mask, has_heeded_mask=True)
        return None

    def miscounted(self, others: dict[Statement, Any]) -> Any:
        """Mark those that are not executed just once, counting the `others`."""
        orders = np.array([statement.order for statement in self.statements])
        counts = np.zeros(orders.max() + 1)
        counts[orders] = [statement in others for statement in self.statements]
        executions = [x for some in self._executions.values() for x in some]
        index = [statement.order for x in executions for statement in x.statements]
        rows = [np.broadcast_to(np.ravel(x.rows), len(x.statements)) for x in executions]
        return (counts + added(len(counts), index, np.concatenate(rows)))[orders] != 1

    def has(self, variable: Variable) -> bool:
        return variable in self._values

    def value_of(self, variable: Variable, others: dict[Statement, Any], holder: Any) -> Any:
        """Return a whole variable, as `Variable.assemble` does."""
        parts = [([s], others[s]) for s in variable.statements.values() if s in others]
        parts += self._values[variable]
        cells = [
            positions(some[0].shape) if some[0].cells is None else [s.cells for s in some]
            for some, _ in parts
        ]
        values = np.concatenate([np.ravel(rows) for _, rows in parts])
        flat = added(int(np.prod(variable.shape)), np.concatenate(cells, axis=None), values)
        if (is_undeclared := variable.entry_roles().ravel() < 0).any():
            rest = np.reshape(as_numbers(holder), -1)
            rest = rest if variable.blank is None else np.where(variable.blank, np.nan, rest)
            flat = np.where(is_undeclared, rest, flat)
        flat = np.reshape(flat, variable.shape)
        return Traced(flat.read(), variable.dtype) if is_live(flat) else flat


def added(size: int, index: Any, values: Any) -> Any:
    """Add values into a vector of zeros."""
    index = np.asarray(index)
    if len(index) == size and np.bincount(index).max(initial=1) == 1:
        return wrap(picked(lift(values), np.argsort(index)))
    return wrap(scatter(lift(values), index, size=size))
