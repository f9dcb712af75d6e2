"""Statements that a trace meets under a traced test, or once for all the passes of a loop."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NoReturn

import numpy as np

from distributions import Distribution
from distributions.flattening import flatten
from ppl.errors import user_location
from ppl.language.data.arrays import as_numbers
from ppl.language.running.alike import Alike, Kinds
from ppl.language.running.layout import Statement, Variable
from ppl.primitives.structure import picked, positions, scatter
from ppl.tracing import Traced
from ppl.tracing.array import dtype_of, is_live, lift, wrap
from ppl.tracing.control.branches.flow import current_paths, narrowed
from ppl.tracing.control.effects import collect, traced_mask
from ppl.tracing.control.loops.passes import Passes, is_table
from ppl.tracing.runs import CannotCompile, refuse, state

# A line whose statements are of more kinds than this is not traced once.
MOST_KINDS = 8


def cannot_follow(what: str) -> NoReturn:
    refuse(CannotCompile(f"{what} under a test or in a loop on a parameter", user_location()))


def passes_here() -> int | None:
    """Count the passes that reach the running code, if it is in a loop that is traced once."""
    return int(state.run.active().sum()) if isinstance(state.run, Passes) else None


def in_passes(x: Any) -> np.ndarray:
    """Return a table as a plain array, with a row for each pass that reaches the running code."""
    assert isinstance(trace := state.run, Passes)
    return trace.table(x)[trace.active()].astype(dtype_of(x))


def tabled(rows: np.ndarray) -> Traced:
    """Return the table that has these rows in the passes that reach the running code."""
    assert isinstance(trace := state.run, Passes)
    return trace.tabled(rows[np.maximum(np.cumsum(trace.active()) - 1, 0)], rows.dtype)


def representatives(kinds: Kinds) -> Iterator[Statement]:
    """Yield one statement to stand for each kind, with the mask set to the passes of that kind.

    Its `cells`, `start` and `given` differ from pass to pass, so they are tables.
    """
    if len(kinds) > MOST_KINDS:
        cannot_follow("many kinds of statement are declared")
    paths = current_paths()
    mask = paths.mask
    masks = [narrowed(mask, tabled(own)) for _, own in kinds] if len(kinds) > 1 else [mask]
    for (members, _), own_mask in zip(kinds, masks, strict=True):
        paths.mask = own_mask
        yield replace(
            members.first,
            members=members,
            cells=None if members.cells is None else tabled(members.cells),
            start=tabled(members.start) if members.first.size else 0,
            given=None if members.given is None else tabled(members.given),
        )
    paths.mask = mask


def of_each(statement: Statement, find: Callable[[Statement], Any]) -> Any:
    """Return `find(statement)`, or a table of the results if it stands for many statements."""
    members = statement.members
    return tabled(np.array(list(map(find, members)))) if members else find(statement)


def add_as_one(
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
    whole = replace(members.first, shape=shape, cells=members.cells, given=members.given)
    whole.roles = None if whole.roles is None else np.broadcast_to(whole.roles, shape)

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


@dataclass
class _Execution:
    """Some statements that are executed where a mask is true. `rows` holds the mask of each."""

    statements: Alike
    mask: Traced | None
    rows: Any = 1.0


class Conditional:
    """The values of such statements, and how often each is executed."""

    def __init__(self) -> None:
        self._values: dict[Variable, list[tuple[Alike, Any]]] = defaultdict(list)
        self._executions: dict[tuple[Variable, int], list[_Execution]] = defaultdict(list)

    @property
    def first(self) -> Statement | None:
        return next((x.statements.first for some in self._executions.values() for x in some), None)

    def add(self, statement: Statement, value: Any) -> None:
        statements, mask = statement.members or Alike.of([statement]), traced_mask()
        if mask is not None:
            value = np.where(mask, value, np.zeros((), np.result_type(value)))
        found = self._values[statement.variable]
        collect(lambda rows: found.append((statements, rows)), value, has_heeded_mask=True)
        self._count(statements, mask)

    def _count(self, statements: Alike, mask: Traced | None) -> None:
        """Note an execution of some statements.

        If the other arm of the branch has executed them too, the two count as one execution before
        the branch, which then needs no check at run time.
        """
        executions = self._executions[statements.first.variable, statements.number[0]]
        whole, other = current_paths().splits.get(id(mask), (None, None))[:2]
        for slot, earlier in enumerate(executions):
            is_same = np.array_equal(earlier.statements.number, statements.number)
            if other is not None and earlier.mask is other and is_same:
                del executions[slot]
                return self._count(statements, None if is_table(whole) else whole)
        executions.append(execution := _Execution(statements, mask))
        if mask is not None:
            collect(lambda rows: setattr(execution, "rows", rows), mask, has_heeded_mask=True)
        return None

    def tally(self, others: dict[Statement, Any]) -> tuple[Any, int]:
        """Return a mark on each statement that is not executed exactly once, and a count.

        `others` are the statements that were executed unconditionally. The count is of the required
        statements that were met here and are not among the others.
        """
        ends = np.cumsum([len(variable.statements) for variable in self._values])
        starts = dict(zip(self._values, [0, *ends], strict=False))
        counts = np.zeros(ends[-1])
        is_met, is_required = np.zeros((2, ends[-1]), bool)
        counts[[starts[s.variable] + s.number for s in others if s.variable in starts]] = 1
        index, rows = [], []
        for execution in chain.from_iterable(self._executions.values()):
            first = execution.statements.first
            index.append(own := starts[first.variable] + execution.statements.number)
            rows.append(np.broadcast_to(np.ravel(execution.rows), len(own)))
            is_met[own], is_required[own] = True, first.size or not first.variable.is_call
        more = added(len(counts), np.concatenate(index), np.concatenate(rows))
        return (counts + more)[is_met] != 1, int(np.sum(is_required & (counts == 0)))

    def statements(self) -> set[Statement]:
        return {s for parts in self._values.values() for some, _ in parts for s in some}

    def has(self, variable: Variable) -> bool:
        return variable in self._values

    def value_of(self, variable: Variable, others: dict[Statement, Any], holder: Any) -> Any:
        """Return a whole variable, as `Variable.assemble` does."""
        parts: list[tuple[Any, Any]] = [x for x in others.items() if x[0].variable is variable]
        parts += self._values[variable]
        cells = [positions(variable.shape) if x.cells is None else x.cells for x, _ in parts]
        values = np.concatenate([np.ravel(rows) for _, rows in parts])
        flat = added(int(np.prod(variable.shape)), np.concatenate(cells, axis=None), values)
        flat = flat if is_live(flat) else flat.astype(values.dtype)
        if (is_undeclared := variable.entry_roles().ravel() < 0).any():
            rest = np.reshape(as_numbers(holder), -1)
            rest = rest if variable.blank is None else np.where(variable.blank, np.nan, rest)
            flat = np.where(is_undeclared, rest, flat)
        flat = np.reshape(flat, variable.shape)
        return Traced(lift(flat), variable.dtype) if is_live(flat) else flat


def added(size: int, index: Any, values: Any) -> Any:
    """Add values into a vector of zeros."""
    index = np.asarray(index)
    if len(index) == size and np.bincount(index).max(initial=1) == 1:
        return wrap(picked(lift(values), np.argsort(index)))
    return wrap(scatter(lift(values), index, size=size))
