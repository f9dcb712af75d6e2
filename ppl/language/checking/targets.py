"""Rules for the left-hand side of a statement: it is declared once, and discards no data."""

from typing import Any

import numpy as np

from distributions import Distribution
from ppl.errors import Location, ModelError
from ppl.language.checking.expressions import ExpressionChecker
from ppl.language.data.arrays import is_missing
from ppl.language.messages import brief, fault, first_position, quote, subscript
from ppl.language.model import Model
from ppl.language.running.conditional import in_passes, tabled
from ppl.language.running.holders import pick
from ppl.language.running.layout import Shape, Statement
from ppl.language.running.run import Recorded
from ppl.tracing.control.effects import stop_skimming_if


class Parts:
    """The cells of a variable that is declared by parts, and the statement that has each."""

    def __init__(self, first: Statement, holder: Any, keys: tuple[Any, ...]) -> None:
        variable = first.variable
        variable.shape = _shape_of(holder, first)
        self._length = len(holder)
        self._cells = np.arange(int(np.prod(variable.shape))).reshape(variable.shape)
        self._owners = np.zeros(self._cells.size, int)  # The line that declares each cell.

    def claim(self, statement: Statement, holder: Any, keys: tuple[Any, ...]) -> None:
        """Set the statement's cells and shape, which no other statement may have."""
        variable, location = statement.variable, statement.location
        if len(holder) != self._length:
            problem = f"{variable.name} had length {self._length}, and now has {len(holder)}."
            raise fault(location, problem, "Make it once, at its full size, before the loop.")
        try:
            cells = pick(self._cells, keys)
        except IndexError as error:
            index = "".join(f"[{subscript(key)}]" for key in keys)
            problem = f"{variable.name}{index} is out of range: its shape is {variable.shape}."
            raise fault(location, problem, "Indexes are integers that count from 0.") from error
        statement.cells, statement.shape = cells, cells.shape
        owners = self._owners[cells]
        if cells.shape:
            _, firsts = np.unique(cells, return_index=True)
            repeated = ~np.isin(np.arange(cells.size), firsts).reshape(cells.shape)
            owners = np.where(repeated, location.line, owners)
        if owners.any() if cells.shape else owners:
            position = first_position(owners > 0)
            earlier = location._replace(line=int(owners[position]))
            raise twice(statement.label(position), earlier, location)
        self._owners[cells] = location.line

    def claim_rows(self, holder: Any, keys: tuple[Any, ...], line: int) -> np.ndarray:
        """Do the same in each pass of a loop that is traced once, and return the cells."""
        cells = in_passes(pick(self._cells, keys))
        is_taken = self._owners[cells].any() or np.bincount(cells.ravel()).max() > 1
        stop_skimming_if(tabled(np.full(len(cells), is_taken or len(holder) != self._length)))
        self._owners[cells] = line
        return cells

    def check_holds(self, statement: Statement, operand: Any, holder: Any) -> None:
        """Refuse an array that would round the values written into it."""
        if not isinstance(holder, np.ndarray) or holder.dtype in (np.float64, object):
            return
        if isinstance(operand, Recorded):
            fits = np.can_cast(np.result_type(operand.value), holder.dtype)
        else:
            fits = operand.support.discrete and holder.dtype.kind in "iuf"
        if not fits:
            name = statement.variable.name
            problem = (
                f"{name} is an array of {holder.dtype}, which would round {statement.label()}."
            )
            raise fault(statement.location, problem, f"Make it of floats: {name} = np.zeros(n).")


def _shape_of(holder: object, first: Statement) -> Shape:
    """Return the shape of an array, or of a list once statements like `first` have filled it."""
    name = first.variable.name
    if isinstance(holder, np.ndarray) and holder.ndim:
        return holder.shape + (first.shape if holder.dtype == object else ())
    if isinstance(holder, list) and holder:
        if holder[0] is None:
            return len(holder), *first.shape
        if not isinstance(holder[0], list):
            return len(holder), *np.shape(holder[0])
        if len(holder) > 1 and holder[0] is holder[1]:
            problem = f"The rows of {name} are one and the same list."
            raise fault(first.location, problem, f"Make it with {name} = np.empty((n, m)).")
        return len(holder), *_shape_of(holder[0], first)
    raise fault(
        first.location,
        f"{name} is {brief(holder)}, but only entries of arrays, lists, dicts and data frames "
        "can be declared.",
        f"For latent entries, make it first: {name} = np.empty(n). To observe part of "
        "some other object, use observe(D, value).",
    )


def check_blank(
    target: Statement | str,
    location: Location,
    holder: object,
    keys: tuple[Any, ...],
    seen: ExpressionChecker,
) -> None:
    """Refuse to overwrite a target that is no argument but holds data."""
    if isinstance(holder, np.ndarray) and holder.dtype != object:
        blank = seen.is_unwritten(holder, keys)
    elif keys and isinstance(row := pick(holder, keys[:-1]), np.ndarray) and row.dtype != object:
        blank = seen.is_unwritten(row, keys[-1:])
    else:
        blank = _is_blank(pick(holder, keys), seen)
    if not blank:
        label = target if isinstance(target, str) else target.label()
        raise fault(
            location,
            f"{label} already holds {brief(pick(holder, keys))}, which ~ would discard: "
            "only the model's arguments are observed by ~.",
            f"To observe it, write observe(D, {label}). For a latent variable, use a new name, "
            "or the unwritten cells of a fresh np.zeros or np.empty.",
        )


def _is_blank(value: object, seen: ExpressionChecker) -> bool:
    if isinstance(value, np.ndarray) and value.dtype != object:
        return seen.is_unwritten(value, ())
    if isinstance(value, list | np.ndarray):
        return all(_is_blank(item, seen) for item in value)
    return is_missing(value) or isinstance(value, Distribution | Model)


def twice(name: str, first: Location, second: Location) -> ModelError:
    advice = "Give each variable its own name."
    if first == second:
        advice = "In a loop, declare each entry once: x = np.empty(n), and then x[i] = ~D."
    return ModelError(f"{name} is declared twice:\n{quote(first)}\n{quote(second)}\n{advice}")
