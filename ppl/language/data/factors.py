"""Text and Categoricals inside a model: codes that index, and that compare with their labels."""

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ppl.errors import calling_location
from ppl.language.context import current_run
from ppl.language.data.arrays import frozen_copy
from ppl.language.data.levels import Label, Levels, SharedLevels, holds_labels
from ppl.language.messages import brief, fault
from ppl.tracing import indexed

# NumPy's functions by what they do with a factor. Any other takes its codes for quantities.
_MOVES = """atleast_1d atleast_2d array_split broadcast_to copy delete expand_dims flatten flip
moveaxis nan_to_num pad ravel repeat reshape roll sort split squeeze swapaxes take tile transpose
unique unique_values""".split()
#: Those that make one array of the entries of several, and where their arguments have these.
_JOINS = {
    **dict.fromkeys("column_stack concatenate hstack stack vstack".split(), (0,)),
    **dict.fromkeys("append intersect1d setdiff1d union1d".split(), (0, 1)),
    "compress": (1,),
    "insert": (0, 2),
    "where": (1, 2),
}
_INDEXES = """argmax argmin argsort amax amin bincount broadcast_arrays choose delete empty_like
full_like ix_ lexsort max meshgrid min ones_like put put_along_axis ravel_multi_index searchsorted
take take_along_axis unique_all unique_counts unique_inverse zeros_like""".split()
_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)
_codes = operator.attrgetter("codes")


class Factor(NDArrayOperatorsMixin):
    """An array of levels, or one of them. Its codes are NaN where the level is missing.

    It is no NumPy array, so that nothing can take its codes for numbers unseen.
    """

    #: It sees an operator before a traced operand does, as it does before a plain array.
    goes_first = True

    def __init__(self, codes: Any, levels: Levels) -> None:
        #: The codes, for our own use: reading `codes` or `numbers` is what the checks see.
        self.raw, self.levels = codes, levels

    def like(self, codes: Any) -> "Factor":
        is_float = isinstance(codes, np.ndarray | np.generic) and codes.dtype.kind == "f"
        # A selection with no gaps can index. A view that may be written through must stay one.
        if is_float and not np.isnan(codes).any() and not (codes.ndim and self.raw.flags.writeable):
            codes = codes.astype(np.int64)
        return Factor(codes, self.levels)

    def recoded(self, levels: Levels) -> "Factor":
        """Return the same labels by the codes of other levels, which must have all that occur."""
        if levels.labels[: len(self.levels.labels)] == self.levels.labels:
            return Factor(self.raw, levels)
        table = [levels.codes.get(label, -1) for label in self.levels.labels]
        return Factor(with_gaps(np.array([*table, -1])[self._filled()]), levels)

    def occurring(self) -> list[Label]:
        """Return the levels that some entry has."""
        return [self.levels.labels[code] for code in np.unique(self._filled()) if code >= 0]

    def _filled(self) -> Any:
        return np.nan_to_num(self.raw, nan=-1).astype(np.intp)

    @property
    def label(self) -> Any:
        """The label of each entry, or None where it is missing."""
        if not self.raw.shape:
            return self.levels.labels[int(self.raw)] if self.raw == self.raw else None
        return np.array([*self.levels.labels, None], object)[self._filled()]

    @property
    def codes(self) -> Any:
        """The codes, for use as an index."""
        own = self.levels
        own.is_read = True
        if own.looks_numeric and not own.is_counted and current_run.get():
            way_out = f" If these are names of groups, size their axis with levels({own.source})."
            raise own.not_numbers(self._filled(), way_out)
        return self.raw

    def numbers(self, use: str = "arithmetic") -> Any:
        """Return the codes for a `use` that takes them for quantities, which they seldom are."""
        if current_run.get():
            if self.levels.is_text:
                raise self.levels.not_numbers(self._filled())
            self.levels.warn_of_use(use)
        return self.codes

    def _operands(self, other: object, by_order: bool = False) -> tuple[Any, Any]:
        """Return this and `other` as numbers that compare as their labels do."""
        own = self.levels
        if isinstance(other, Factor):
            if other.levels is own or other.levels.labels == own.labels:
                return self.raw, other.raw
            if not (by_order and own.codes.keys().isdisjoint(other.levels.labels)):
                return self.raw, other.recoded(own.joined(other.levels)).raw
        if holds_labels(other) or (not by_order and own.are_labels(other)):
            if by_order and not own.is_ordered:
                raise fault(
                    calling_location(),
                    f"The levels of {own.source} have no order, so they cannot be compared by it.",
                    "Give them one, with pd.Categorical(..., categories=[...], ordered=True).",
                )
            return self.raw, own.code_of(_each(other, operator.attrgetter("label")))
        is_quantity = own.are_numbers if by_order else own.overlap_codes
        if (is_quantity and not own.are_codes) or (by_order and not own.is_ordered):
            return self.numbers("comparison"), _each(other, Factor.numbers)
        return self.codes, _each(other, _codes)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        function = getattr(ufunc, method)
        if method in ("__call__", "outer") and ufunc in (np.equal, np.not_equal, *_ORDERS):
            step = 1 if inputs[0] is self else -1
            return function(*self._operands(inputs[::step][1], ufunc in _ORDERS)[::step], **kwargs)
        if ufunc in (np.isnan, np.isfinite):
            return ufunc(self.raw)
        if method in ("at", "reduceat"):
            inputs = (inputs[0], _each(inputs[1], _codes), *inputs[2:])
        return function(*_each(inputs, Factor.numbers), **_each(kwargs, Factor.numbers))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._call(function.__name__, function, *args, **kwargs)

    def _call(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        is_first = bool(args) and args[0] is self
        if name in ("isin", "array_equal"):
            step = 1 if is_first else -1
            return function(*self._operands(args[:2][::step][1])[::step], *args[2:], **kwargs)
        if is_first and name in ("shape", "size", "ndim"):
            return function(self.raw, *args[1:], **kwargs)
        if is_first and name in _MOVES:
            return self._moved(function(self.raw, *_each(args[1:], _codes), **kwargs))
        if name in _JOINS and (raw := self._joining(args, _JOINS[name])):
            return self._moved(function(*raw, **kwargs))
        convert = _codes if name in _INDEXES else Factor.numbers
        return function(*_each(args, convert), **_each(kwargs, convert))

    def _moved(self, result: object) -> Any:
        if isinstance(result, list):
            return list(map(self.like, result))
        if isinstance(result, tuple):  # The others are counts or positions.
            return self.like(result[0]), *result[1:]
        return None if result is None else self.like(result)

    def _joining(self, args: Sequence[Any], places: tuple[int, ...]) -> list[Any] | None:
        """Return the arguments with codes at these places, if all that is there is levels."""

        def codes(part: object) -> Any:
            if isinstance(part, list | tuple):
                found = list(map(codes, part))
                return None if any(item is None for item in found) else found
            if isinstance(part, Factor):
                if part.levels.labels != own.labels and own.overlaps(part.levels):
                    raise SharedLevels(own.axis, part.levels, f"is joined to {own.source}")
                return part.raw if part.levels.labels == own.labels else None
            is_code = (
                isinstance(part, int) and not own.are_numbers and part in range(len(own.codes))
            )
            return own.codes.get(part) if isinstance(part, str) else part if is_code else None

        own = self.levels
        raw = [codes(arg) if at in places else arg for at, arg in enumerate(args)]
        return None if any(at >= len(raw) or raw[at] is None for at in places) else raw

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size", "ndim", "dtype"):
            return getattr(self.raw, name)
        if name in ("values", "iloc", "iat", "cat"):
            return self
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a factor has no attribute {name!r}", name=name, obj=self)
        if not callable(getattr(np.ndarray, name)):
            return self.like(self.raw.T) if name == "T" else getattr(self.codes, name)
        return partial(self._call, name, lambda codes, *a, **k: getattr(codes, name)(*a, **k), self)

    @property
    def categories(self) -> list[Label]:
        return list(self.levels.labels)

    def to_numpy(self, dtype: Any = None) -> Any:
        return self if dtype is None else self.astype(dtype)

    def astype(self, dtype: Any, **options: Any) -> Any:
        if dtype in (str, object, "str", "category"):
            return self
        if self.levels.is_text or np.dtype(dtype).kind not in "iu":
            return self.numbers("conversion").astype(dtype, **options)
        codes = self.codes.astype(dtype, **options)
        # With numeric levels it stays a factor: indexing takes its codes, arithmetic its values.
        return Factor(codes, self.levels) if self.levels.are_numbers else codes

    def tolist(self) -> Any:
        return [x.tolist() for x in self] if self.shape else self

    def item(self, *position: int) -> "Factor":
        return self.like(self.dtype.type(self.raw.item(*position)))

    def isin(self, labels: Any) -> Any:
        return np.isin(self, labels if isinstance(labels, Factor) else list(labels))

    def map(self, values: Any) -> Any:
        """Return the value of each entry's label, from a dict or a function."""
        look_up = values if callable(values) else lambda label: values.get(label, np.nan)
        each = [np.nan if x is None else look_up(x) for x in self.label.ravel()]
        return np.reshape(np.array(each), self.shape)

    def isna(self) -> Any:
        return np.isnan(self.raw)

    def notna(self) -> Any:
        return ~self.isna()

    def unique(self) -> "Factor":
        """Return the levels that occur, in the order of their first rows, as pandas does."""
        return self.ravel()[np.sort(np.unique(self.raw, return_index=True)[1])]

    def nunique(self) -> int:
        return len(self.occurring())

    def __getitem__(self, key: Any) -> "Factor":
        return self.like(indexed(self.raw, key))

    def __setitem__(self, key: Any, value: object) -> None:
        has_labels = isinstance(value, Factor) or holds_labels(value)
        self.raw[key] = self._operands(value)[1] if has_labels else value

    def __len__(self) -> int:
        return len(self.raw)

    def __iter__(self) -> Iterator["Factor"]:
        return map(self.like, self.raw)

    def __contains__(self, label: Any) -> bool:
        return bool(np.any(self == label))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        is_quantity = dtype is not None and np.dtype(dtype).kind == "f"
        return np.array(self.numbers() if is_quantity else self.codes, dtype, copy=copy)

    def __index__(self) -> int:
        return operator.index(self.codes)

    def __int__(self) -> int:
        return int(self.codes)

    def __float__(self) -> float:
        return float(self.raw if self.raw != self.raw else self.numbers())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self.numbers(), digits)

    def __bool__(self) -> bool:
        return bool(self.numbers("test"))

    def _key(self) -> Any:
        """Return what one level is as a key or in a name: its text, or a Categorical's code."""
        return self.label if self.levels.is_text else self.raw

    def __hash__(self) -> int:
        return hash(self._key())

    def __format__(self, specification: str) -> str:
        return format(self._key(), specification)

    def __str__(self) -> str:
        return str(self._key())

    def __repr__(self) -> str:
        return brief(self.label) if isinstance(self.raw, np.ndarray | np.generic) else "..."

    def _in_place(self, other: Any) -> Self:
        return NotImplemented  # Python then makes a new value, as it does for a number.

    __iadd__ = __isub__ = __imul__ = __itruediv__ = _in_place


class FactorList(list[Factor]):
    """Factors of one shape whose levels differ. They keep those, but select as an array does."""

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, int | np.integer):
            return super().__getitem__(key)
        is_within_one = isinstance(key, tuple) and isinstance(key[0], int | np.integer)
        return self[key[0]][key[1:]] if is_within_one else np.array([*self])[key]

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self[0].shape


def stacked(factors: Sequence[Factor]) -> Factor | None:
    """Return factors of one shape as one, if they tell of the same groups."""
    levels = factors[0].levels
    for factor in factors:
        if factor.levels.labels != levels.labels:
            if not levels.overlaps(factor.levels):
                return None
            levels = levels.joined(factor.levels, sort=levels.is_text)
    return Factor(frozen_copy(np.stack([x.recoded(levels).raw for x in factors])), replace(levels))


def _each(value: Any, convert: Callable[[Factor], Any]) -> Any:
    """Convert the factors among a function's arguments."""
    if type(value) in (list, tuple):
        return type(value)(_each(item, convert) for item in value)
    if type(value) is dict:
        return {key: _each(item, convert) for key, item in value.items()}
    return convert(value) if isinstance(value, Factor) else value


def with_gaps(codes: np.ndarray) -> Any:
    """Return read-only codes, with NaN for the -1 by which pandas marks a missing level."""
    codes = np.asarray(codes, np.int64)
    return frozen_copy(np.where(codes < 0, np.nan, codes) if np.any(codes < 0) else codes)
