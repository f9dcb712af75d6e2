"""What a survey checks and notes in a model's ordinary code, as `watch` reroutes it here.

Some faults show only outside the `~` statements: a cell that was written before its statement,
a negative index from the data, a test of a missing value, a silent rounding, a forgotten `~`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from distributions import Distribution
from ppl.errors import Location, calling_location
from ppl.language.context import current_run
from ppl.language.messages import brief, element, fault, first_position
from ppl.language.table import Table


class NegativeIndex(NamedTuple):
    description: str
    indexed: np.ndarray


class Sightings:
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


def current_sightings() -> Sightings:
    # A function that the model returns may run after the survey.
    return getattr(current_run.get(), "sightings", None) or Sightings()


def allocate(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    array = function(*args, **kwargs)
    if isinstance(array, np.ndarray) and array.dtype.kind in "fiub":
        if function is np.empty or function is np.empty_like:
            array.fill(np.nan if array.dtype.kind == "f" else 0)  # So that reading it shows.
        current_sightings().fresh[id(array)] = array, np.zeros(array.shape, bool)
    return array


def storing(value: Any, holder: Any, name: str) -> Any:
    """Refuse a silent rounding, as into the `np.zeros_like` of data that happen to be integers."""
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
    owner = current_sightings().fresh.get(id(holder))
    if owner:
        owner[1][key] = True
    return key


def read(holder: Any, key: Any, holder_text: str, key_text: str) -> Any:
    try:
        value = holder[key]
    except IndexError as error:
        _refuse_index(holder, key, holder_text, key_text, error)
        raise
    if type(key) is int or not isinstance(holder, np.ndarray):
        return value
    for part in key if type(key) is tuple else (key,):
        if isinstance(part, np.signedinteger):
            if part < 0:
                _note_negative(holder, part, holder_text, key_text)
        elif isinstance(part, np.ndarray) and part.dtype.kind == "i" and part.min(initial=0) < 0:
            _note_negative(holder, part, holder_text, key_text)
    return value


def _note_negative(holder: np.ndarray, part: Any, holder_text: str, key_text: str) -> None:
    site = calling_location(), f"{holder_text}[{key_text}]"
    if site not in current_sightings().negative:
        position = first_position(part < 0)
        description = f"{_entry(key_text, position)} is {part[position]}"
        current_sightings().negative[site] = NegativeIndex(description, holder.copy())


def _entry(key_text: str, position: tuple[int, ...]) -> str:
    return element(key_text if key_text.isidentifier() else f"({key_text})", position)


def _refuse_index(holder: Any, key: Any, holder_text: str, key_text: str, error: Exception) -> None:
    """Say which entry of a one-axis index is at fault, if that can be told."""
    if not isinstance(key, int | float | np.number | np.ndarray) or not np.shape(holder):
        return
    key, size = np.asarray(key), len(holder)
    if key.dtype.kind == "f":
        bad = np.isnan(key) if np.isnan(key).any() else np.ones(key.shape, bool)
        advice = "An index must be an integer and not missing: convert it with .astype(int)."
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
    if isinstance(value, np.ndarray):
        has_nan = value.dtype.kind == "f" and np.isnan(value).any()
    else:
        has_nan = isinstance(value, float) and value != value
    if has_nan and (seen := current_sightings()).tested is None:
        seen.tested = calling_location(), np.isnan(value)
    return value


def where(condition: Any, /, *arms: Any) -> Any:
    return np.where(tested(condition), *arms)


def astype(method: Any, /, *args: Any, **kwargs: Any) -> Any:
    result = method(*args, **kwargs)
    if result.dtype.kind in "biu":
        tested(method.__self__)
    return result


def matching(test: Callable[..., Any], /, *operands: Any, **options: Any) -> Any:
    """Refuse to look for a category's label among its codes, where it is never found."""
    for codes, label in (operands[:2], operands[1::-1]) if len(operands) > 1 else ():
        if isinstance(label, list | tuple) and label:
            label = label[0]
        is_numpy = isinstance(codes, np.ndarray | np.integer)
        if isinstance(label, str) and is_numpy and codes.dtype.kind in "if":
            raise fault(
                calling_location(),
                f"This compares numbers, {brief(codes)}, with the text {label!r}, so they never "
                "match. Inside a model, a Categorical is its codes.",
                "Make the comparison before you call the model, and pass in its result.",
            )
    return test(*operands, **options)


def rebinding(value: Any, name: str, current: Any, key: object) -> Any:
    """Refuse a distribution that is assigned over an argument, or over its member `key`."""
    if isinstance(value, Distribution):
        if isinstance(current, dict):
            current = current.get(key)
        if isinstance(current, np.ndarray | float | int | Table):
            target = name if key is None else f"{name}[{key!r}]"
            problem = f"This replaces the data in {target}, and observes nothing."
            raise fault(calling_location(), problem, f"Add the ~: {target} = ~...")
    return value
