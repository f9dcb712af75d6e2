"""What a survey checks and notes in a model's ordinary code, as `watch` reroutes it here.

Some faults show only outside the `~` statements: a cell that was written before its statement,
a negative index from the data, a test of a missing value, a silent rounding, a forgotten `~`.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from distributions import Distribution
from ppl.errors import Location, calling_location
from ppl.language.checking.axis_tracking import AxisTracker, sized
from ppl.language.checking.labelled_data import is_choice
from ppl.language.context import current_run
from ppl.language.data.factors import Factor
from ppl.language.data.table import Table
from ppl.language.messages import brief, element, fault, first_position


class NegativeIndex(NamedTuple):
    description: str
    indexed: np.ndarray


class ExpressionLog:
    """What one run's ordinary code was seen to do."""

    def __init__(self) -> None:
        #: Arrays that began blank, by identity, each with a mask of the cells written since.
        self.fresh: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.negative: dict[tuple[Location, str], NegativeIndex] = {}
        #: The first line that tested the value of a NaN, and which entries were NaN.
        self.tested: tuple[Location, np.ndarray] | None = None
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


def current_log() -> ExpressionLog:
    # A function that the model returns may run after the survey.
    return getattr(current_run.get(), "log", None) or ExpressionLog()


def allocate(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    array = function(*args, **kwargs)
    if isinstance(array, np.ndarray) and array.dtype.kind in "fiub":
        if function is np.empty or function is np.empty_like:
            array.fill(np.nan if array.dtype.kind == "f" else 0)  # So that reading it shows.
        current_log().fresh[id(array)] = array, np.zeros(array.shape, bool)
    return _labelled(array, args)


def sizing(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _labelled(function(*args, **kwargs), args)


def _labelled(array: Any, args: tuple[Any, ...]) -> Any:
    """Give a new array the axes of the sizes, or of the array, that it was made from."""
    tracker = current_log().tracker
    return tracker.put(array, tracker.of(args[0]) or sized(args[0])) if args else array


def elementwise(function: Callable[..., Any], /, *operands: Any, **options: Any) -> Any:
    result = function(*operands, **options)
    if not isinstance(result, np.ndarray):
        return result
    seen = current_log()
    for operand in operands if seen.codes and function is not np.where else ():
        if id(operand) in seen.codes and result.dtype != bool:
            seen.codes[id(operand)][1].numbers()
    if tracker := seen.tracker:
        if function in (operator.matmul, np.matmul):
            return tracker.product(result, *operands[:2])
        return tracker.elementwise(result, operands)
    return result


def converting(function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Follow a factor into a plain array, where arithmetic would otherwise go unseen."""
    return _converted(function(*args, **options), args[0] if args else None)


def _converted(array: Any, source: Any) -> Any:
    items = source if isinstance(source, list | tuple) else [source]
    if isinstance(array, np.ndarray) and Factor in map(type, items):
        for factor in (item for item in items if isinstance(item, Factor)):
            if array.dtype.kind == "f" and factor.dtype.kind != "f":
                factor.numbers()
            current_log().codes.setdefault(id(array), (array, factor))
    return array


def scoring(logpdf: Any, /, *args: Any, **options: Any) -> Any:
    """Let a factor be the outcome of a choice among its levels, as it may be in a statement."""
    if args and isinstance(args[0], Factor) and is_choice(logpdf.__self__):
        args = args[0].codes, *args[1:]
    return logpdf(*args, **options)


def transposed(holder: Any) -> Any:
    tracker = current_log().tracker
    return tracker.put(holder.T, tracker.of(holder)[::-1])


def storing(value: Any, holder: Any, name: str) -> Any:
    """Refuse a silent rounding, as into the `np.zeros_like` of data that happen to be integers."""
    if isinstance(value, Factor) and isinstance(holder, np.ndarray) and holder.dtype.kind == "f":
        value = value.numbers()
    is_float = isinstance(value, float | np.ndarray) and np.result_type(value).kind == "f"
    if is_float and isinstance(holder, np.ndarray) and holder.dtype.kind in "iu":
        rounded = np.asarray(value != np.floor(value))
        if rounded.any():
            problem = (
                f"{name} is an array of integers, which would round "
                f"{np.asarray(value)[first_position(rounded)]}."
            )
            advice = "Make it of floats, with dtype=float or .astype(float); or round with int()."
            raise fault(calling_location(), problem, advice)
    return value


def writing(holder: Any, key: Any) -> Any:
    owner = current_log().fresh.get(id(holder))
    if owner:
        owner[1][key] = True
    return key


def read(holder: Any, key: Any, holder_text: str, key_text: str) -> Any:
    parts = key if type(key) is tuple else (key,)
    if Factor in map(type, parts) and isinstance(holder, np.ndarray):
        current_log().tracker.check_index(holder, key, holder_text)
    try:
        value = holder[key]
    except (IndexError, TypeError) as error:
        _refuse_level(parts, holder_text, error)
        if isinstance(error, IndexError):
            _refuse_index(holder, key, holder_text, key_text, error)
        raise
    if not isinstance(holder, np.ndarray):
        return _converted(value, key) if holder is np.c_ or holder is np.r_ else value
    if isinstance(value, np.ndarray) and (tracker := current_log().tracker):
        tracker.indexed(value, holder, key)
    for part in () if type(key) is int else parts:
        if isinstance(part, np.signedinteger):
            if part < 0:
                _note_negative(holder, part, holder_text, key_text)
        elif isinstance(part, np.ndarray) and part.dtype.kind == "i" and part.min(initial=0) < 0:
            _note_negative(holder, part, holder_text, key_text)
    return value


def _note_negative(holder: np.ndarray, part: Any, holder_text: str, key_text: str) -> None:
    site = calling_location(), f"{holder_text}[{key_text}]"
    if site not in current_log().negative:
        position = first_position(part < 0)
        description = f"{_entry(key_text, position)} is {part[position]}"
        current_log().negative[site] = NegativeIndex(description, holder.copy())


def _entry(key_text: str, position: tuple[int, ...]) -> str:
    return element(key_text if key_text.isidentifier() else f"({key_text})", position)


def _refuse_level(parts: tuple[Any, ...], holder_text: str, error: Exception) -> None:
    """Say which level of a factor in a key is missing, or how many levels there are."""
    for factor in (part for part in parts if isinstance(part, Factor)):
        source, labels = factor.levels.source, factor.levels.labels
        if np.any(gaps := factor.isna()):
            where = element(source, first_position(gaps)) if gaps.shape else f"An entry of {source}"
            problem = f"{where} is a missing level, so it selects nothing in {holder_text}."
            advice = "Drop those rows with .dropna(), or give them a level with .fillna(...)."
            raise fault(calling_location(), problem, advice) from error
        if "out of" in str(error):
            problem = (
                f"{source} has {len(labels)} levels, {brief(list(labels))}, but {holder_text} is "
                f"too short: {error}."
            )
            advice = f"Give it an entry for each level, as with .expand(levels({source}))."
            raise fault(calling_location(), problem, advice) from error


def _refuse_index(holder: Any, key: Any, holder_text: str, key_text: str, error: Exception) -> None:
    """Say which entry of a one-axis index is at fault, if that can be told."""
    if not isinstance(key, int | float | np.number | np.ndarray) or not np.shape(holder):
        return
    key, size = np.asarray(key), len(holder)
    if key.dtype.kind == "f":
        bad, advice = np.isnan(key), "It is missing: drop those rows, or fill them in."
        if not bad.any():
            bad, advice = ~bad, "An index must be an integer: convert it with .astype(int)."
    elif key.dtype.kind == "i":
        bad = (key >= size) | (key < -size)
        advice = f"Indexes count from 0 to {size - 1}: subtract 1 from codes that start at 1."
    else:
        return
    if bad.any():
        position = first_position(bad)
        problem = (
            f"{_entry(key_text, position)} is {key[position]}, which is out of range as an index "
            f"of {holder_text}, of length {size}."
        )
        if key.dtype.kind == "f":
            problem = problem.replace("out of range as an", "no valid")
        raise fault(calling_location(), problem, advice) from error


def tested(value: Any) -> Any:
    """Note a NaN that is about to pass for true or false, and so vanish."""
    if isinstance(value, Factor):
        tested(value.raw)
    if isinstance(value, np.ndarray):
        has_nan = value.dtype.kind == "f" and np.isnan(value).any()
    else:
        has_nan = isinstance(value, float) and value != value
    if has_nan and (seen := current_log()).tested is None:
        seen.tested = calling_location(), np.isnan(value)
    return value


def where(condition: Any, /, *arms: Any) -> Any:
    return elementwise(np.where, tested(condition), *arms)


def astype(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = method(*args, **kwargs)
    if result.dtype.kind in "biu":
        tested(method.__self__)
    return result


def matching(test: Callable[..., Any], /, *operands: Any, **options: Any) -> Any:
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
                f"This compares numbers, {brief(codes)}, with the text {label!r}, so they never "
                "match.",
                "Compare the text or the Categorical itself, with a label or a list of labels.",
            )
    return test(*operands, **options)


def rebinding(value: Any, name: str, current: Any, key: object) -> Any:
    """Refuse a distribution that is assigned over an argument, or over its member `key`."""
    if isinstance(value, Distribution):
        if isinstance(current, dict):
            current = current.get(key)
        if isinstance(current, np.ndarray | float | int | Table | Factor):
            target = name if key is None else f"{name}[{key!r}]"
            problem = f"This replaces the data in {target}, and observes nothing."
            raise fault(calling_location(), problem, f"Add the ~: {target} = ~...")
    return value
