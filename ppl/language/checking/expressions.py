"""What a survey checks and notes in a model's ordinary code.

Some faults show only outside the `~` statements: a cell that was written before its statement,
a negative index from the data, a test of a missing value, a silent rounding, a forgotten `~`.
"""

import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import Location, calling_location
from ppl.language.checking import loop_limits
from ppl.language.checking.axis_tracking import AxisTracker
from ppl.language.checking.calls import stand_in
from ppl.language.checking.indexes import entry_of, explain_index, refuse_level
from ppl.language.data.factors import Factor
from ppl.language.messages import brief, fault, first_position
from ppl.tracing.array import Traced, is_live, plain_of
from ppl.tracing.control.effects import stop_skimming_if


class NegativeIndex(NamedTuple):
    description: str
    indexed: np.ndarray


class ExpressionChecker:
    """Carries out the expressions of one run, and keeps what they were seen to do."""

    def __init__(self) -> None:
        #: Arrays that began blank, by identity, each with a mask of the cells written since.
        self.fresh: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.negative: dict[tuple[Location, str], NegativeIndex] = {}
        #: The first line that tested the value of a NaN, and which entries were NaN.
        self.tested_nan: tuple[Location, np.ndarray] | None = None
        #: Whether the code tests for NaN itself, and so knows what its comparisons do.
        self.tests_for_nan = False
        #: The first line that called a distribution's `logpdf`.
        self.density: Location | None = None
        self.tracker = AxisTracker()
        #: The plain arrays of codes that were made of factors, by identity.
        self.codes: dict[int, tuple[np.ndarray, Factor]] = {}

    def is_unwritten(self, array: np.ndarray, keys: tuple[Any, ...]) -> bool:
        """Tell whether the cells at `keys` are as blank as when their array was made."""
        cells: Any = array
        owner = self.fresh.get(id(array))
        written: Any = owner[1] if owner else None
        for key in keys:
            cells, written = cells[key], written[key] if owner else None
        if owner is None and id(array.base) not in self.fresh:
            return False
        # Views and in-place operators write unseen, but seldom write nothing but zeros.
        if not cells.shape:
            return not written and (cells == 0 or cells != cells)
        return not np.any(written) and bool(np.all((cells == 0) | (cells != cells)))

    def stand_in(self, function: Any) -> Callable[..., Any] | None:
        return stand_in(self, function)

    def passes(self, items: Iterable[Any]) -> Iterable[Any]:
        return loop_limits.passes(items)

    def operate(self, function: Callable[..., Any], /, *operands: Any, **options: Any) -> Any:
        result = function(*operands, **options)
        if not isinstance(result, np.ndarray):
            return result
        for operand in operands if self.codes and function is not np.where else ():
            if id(operand) in self.codes and result.dtype != bool:
                self.codes[id(operand)][1].numbers()
        if tracker := self.tracker:
            if function in (operator.matmul, np.matmul):
                return tracker.product(result, *operands[:2])
            return tracker.elementwise(result, operands)
        return result

    def converted(self, array: object, source: object) -> Any:
        items = source if isinstance(source, list | tuple) else [source]
        if isinstance(array, np.ndarray) and Factor in map(type, items):
            for factor in (item for item in items if isinstance(item, Factor)):
                if array.dtype.kind == "f" and factor.dtype.kind != "f":
                    factor.numbers()
                self.codes.setdefault(id(array), (array, factor))
        return array

    def transposed(self, holder: Any) -> Any:
        tracker = self.tracker
        return tracker.put(holder.T, tracker.of(holder)[::-1])

    def storing(self, value: Any, holder: Any, name: str) -> Any:
        """Refuse a silent rounding, as into the `np.zeros_like` of integer data."""
        if (
            isinstance(value, Factor)
            and isinstance(holder, np.ndarray)
            and holder.dtype.kind == "f"
        ):
            value = value.numbers()
        is_float = isinstance(value, float | np.ndarray) and np.result_type(value).kind == "f"
        if is_float and isinstance(holder, np.ndarray) and holder.dtype.kind in "iu":
            rounded = np.asarray(value != np.floor(value))
            if rounded.any():
                problem = (
                    f"{name} is an array of integers, which would round "
                    f"{np.asarray(value)[first_position(rounded)]}."
                )
                advice = (
                    "Make it of floats, with dtype=float or .astype(float); or round with int()."
                )
                raise fault(calling_location(), problem, advice)
        return value

    def writing(self, key: Any, holder: Any) -> Any:
        owner = self.fresh.get(id(holder))
        if owner:
            owner[1][key] = True
        return key

    def read(self, holder: Any, key: Any, holder_text: str, key_text: str) -> Any:
        parts = key if type(key) is tuple else (key,)
        if Factor in map(type, parts) and isinstance(holder, np.ndarray):
            self.tracker.check_index(holder, key, holder_text)
        try:
            value = holder[key]
        except (IndexError, TypeError) as error:
            refuse_level(parts, holder_text, error)
            if isinstance(error, IndexError):
                explain_index(holder, key, holder_text, key_text, error)
            raise
        if not isinstance(holder, np.ndarray):
            return self.converted(value, key) if holder is np.c_ or holder is np.r_ else value
        if isinstance(value, np.ndarray) and (tracker := self.tracker):
            tracker.indexed(value, holder, key)
        for part in () if type(key) is int else parts:
            if isinstance(part, np.signedinteger):
                if part < 0:
                    self._note_negative(holder, part, holder_text, key_text)
            elif (
                isinstance(part, np.ndarray) and part.dtype.kind == "i" and part.min(initial=0) < 0
            ):
                self._note_negative(holder, part, holder_text, key_text)
        return value

    def _note_negative(
        self, holder: np.ndarray, part: Any, holder_text: str, key_text: str
    ) -> None:
        site = calling_location(), f"{holder_text}[{key_text}]"
        if site not in self.negative:
            position = first_position(part < 0)
            description = f"{entry_of(key_text, position)} is {part[position]}"
            self.negative[site] = NegativeIndex(description, holder.copy())

    def tested(self, value: Any) -> Any:
        """Note a NaN that is about to pass for true or false, and so vanish."""
        if isinstance(value, Factor):
            self.tested(value.raw)
        if isinstance(value, np.ndarray):
            has_nan = value.dtype.kind == "f" and np.isnan(value).any()
        else:
            has_nan = isinstance(value, float) and value != value
        if has_nan and self.tested_nan is None:
            self.tested_nan = calling_location(), np.isnan(value)
        return value

    def skim_tested(self, value: object) -> None:
        value = value.raw if isinstance(value, Factor) else value
        if not is_live(value):
            self.tested(plain_of(value))
        elif type(value) is Traced and value.dtype.kind == "f" and not self.tests_for_nan:
            stop_skimming_if(np.isnan(value))

    def skim_read(self, key: object) -> None:
        for part in key if type(key) is tuple else (key,):
            if type(part) is Traced and part.dtype.kind == "i" and not part.is_python:
                stop_skimming_if(part < 0)

    def rebound(self, old: Any, new: object) -> None:
        if isinstance(new, np.ndarray) and new.shape == getattr(old, "shape", None):
            self.tracker.put(new, self.tracker.of(old))

    def compare(self, test: Callable[..., Any], /, *operands: Any, **options: Any) -> Any:
        """Refuse to look for a label among codes, where it is never found."""
        for codes, label in (operands[:2], operands[1::-1]) if len(operands) > 1 else ():
            is_hashed = isinstance(label, set | frozenset | dict)
            if isinstance(label, list | tuple | set | frozenset | dict) and label:
                label = next(iter(label))
            if isinstance(codes, Factor) and is_hashed and not codes.levels.is_text:
                codes = codes.raw  # As a key, a Categorical's level is its code.
            elif isinstance(codes, Factor) and is_hashed and isinstance(label, int):
                codes.numbers()
            is_numpy = isinstance(codes, np.ndarray | np.integer)
            if isinstance(label, str) and is_numpy and codes.dtype.kind in "if":
                raise fault(
                    calling_location(),
                    f"This compares numbers, {brief(codes)}, with the text {label!r}, so they "
                    "never match.",
                    "Compare the text or the Categorical itself, with a label or a list of them.",
                )
        return test(*operands, **options)
