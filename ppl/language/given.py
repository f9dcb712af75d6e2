"""Values that `condition` and `fix` give to variables and to their elements."""

import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from ppl.errors import Location, user_location
from ppl.language.arrays import NotNumeric, as_numbers, frozen_copy
from ppl.language.messages import fault
from ppl.language.table import NUMBERS_ADVICE

_AXIS = r"(?:-?\d+|(?:-?\d+)?:(?:-?\d+)?(?::(?:-?\d+)?)?)"
_KEY = re.compile(rf"(.+?)((?:\[{_AXIS}(?:,{_AXIS})*\])*)")


class Given(NamedTuple):
    """A value for the variable `name`, or for a `part` of it."""

    key: str
    name: str
    part: tuple[int | slice, ...]
    value: Any
    fixed: bool
    location: Location

    @classmethod
    def parse(cls, key: object, value: Any, fixed: bool) -> "Given":
        location = user_location()
        match = _KEY.fullmatch(canonical(key).replace(" ", "")) if isinstance(key, str) else None
        if match is None:
            problem = f"{key!r} is not the name of a variable."
            raise fault(location, problem, 'Use strings such as "x", "x[0]" or "a.x".')
        axes = re.findall(r"[^][,]+", match[2])
        try:
            value = frozen_copy(as_numbers(value))
        except NotNumeric as error:
            raise fault(location, error.describe(str(key)), NUMBERS_ADVICE) from None
        return cls(str(key), match[1], tuple(map(_axis, axes)), value, fixed, location)


def canonical(name: str) -> str:
    """Spell a name as Python spells identifiers, for which "ϕ" and "φ" are the same."""
    return unicodedata.normalize("NFKC", name)


def _axis(text: str) -> int | slice:
    if ":" in text:
        return slice(*(int(part) if part else None for part in text.split(":")))
    return int(text)


class Overlay(NamedTuple):
    """What is given for one variable, entry by entry."""

    values: np.ndarray
    covered: np.ndarray
    fixed: np.ndarray

    @classmethod
    def of(cls, givens: list[Given], shape: tuple[int, ...]) -> "Overlay":
        """Lay the values over an array of `shape`; a later one replaces an earlier one."""
        dtype = np.result_type(*(given.value for given in givens))
        overlay = cls(np.zeros(shape, dtype), np.zeros(shape, bool), np.zeros(shape, bool))
        for given in givens:
            try:
                size = overlay.values[given.part].shape
            except IndexError:
                problem = f"{given.key} matches nothing: {given.name} has shape {shape}."
                raise fault(given.location, problem, "Indexes count from 0.") from None
            found = np.shape(given.value)
            if 0 in size or (found != size and not (given.fixed and found == ())):
                problem = f"{given.key} has shape {size}, but is given a value of shape {found}."
                raise fault(given.location, problem, "Give one value for each of its entries.")
            if given.fixed and np.isnan(given.value).any():
                problem = f"{given.key} is fixed to a value that holds NaN."
                advice = f'To leave some entries free, fix the others by name: "{given.name}[0]".'
                raise fault(given.location, problem, advice)
            overlay.values[given.part] = given.value
            overlay.covered[given.part] = True
            overlay.fixed[given.part] = given.fixed
        return overlay
