"""Text and Categoricals inside a model: codes that index, and that compare with their labels."""

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ppl.errors import ModelError, calling_location
from ppl.language.arrays import DATES, frozen_copy, is_instance
from ppl.language.context import doubt
from ppl.language.levels import Label, Levels, label_of
from ppl.language.messages import brief, fault

_MOVING = """atleast_1d atleast_2d broadcast_to copy delete expand_dims flatten flip ravel repeat
reshape roll sort squeeze swapaxes take tile transpose unique"""
_INDEXING = """argmax argmin argsort amax amin bincount choose ix_ lexsort max min put
put_along_axis ravel_multi_index take take_along_axis"""
_MOVES, _INDEXES = frozenset(_MOVING.split()), frozenset(_INDEXING.split())
_ORDERS = (np.less, np.less_equal, np.greater, np.greater_equal)


class Factor(NDArrayOperatorsMixin):
    """An array of levels, or one of them. Its codes are NaN where the level is missing.

    It is no NumPy array, so that nothing can take its codes for numbers unseen.
    """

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
        if self.levels.looks_numeric:
            error = self.levels.not_numbers(self._filled())
            way_out = (
                f"If these are names of groups, size their axis with levels({self.levels.source})."
            )
            raise ModelError(f"{error} {way_out}")
        return self.raw

    def numbers(self, use: str = "arithmetic") -> Any:
        """Return the codes for a `use` that takes them for quantities, which they seldom are."""
        if self.levels.is_text:
            raise self.levels.not_numbers(self._filled())
        shown = ", ".join(
            f"{code} for {label!r}" for code, label in enumerate(self.levels.labels[:3])
        )
        doubt(
            f"{self.levels.source} is a Categorical, so this {use} uses its codes, not its "
            f"values: {shown}{', ...' * (len(self.levels.labels) > 3)}.",
            "Pass quantities as numbers, as with .astype(float). If the codes are meant, write "
            f"{self.levels.source}.cat.codes.",
        )
        return self.raw

    def _operands(self, other: Any, by_order: bool = False) -> tuple[Any, Any]:
        """Return this and `other` as numbers that compare as their labels do."""
        own, source = self.levels, self.levels.source
        if isinstance(other, Factor) and other.levels.labels == own.labels:
            theirs = other.raw
        elif isinstance(other, Factor):
            joined = tuple(dict.fromkeys(own.labels + other.levels.labels))
            theirs = other.recoded(replace(own, labels=joined)).raw
        elif _holds_labels(other):
            theirs = self._code_of(other)
        else:
            is_ambiguous = own.are_numbers and own.labels != tuple(range(len(own.labels)))
            is_quantity = is_ambiguous or (by_order and not own.is_ordered)
            return (self.numbers("comparison") if is_quantity else self.codes), other
        if by_order and not own.is_ordered:
            problem = f"The levels of {source} have no order, so they cannot be compared by it."
            advice = "Give them one, with pd.Categorical(..., categories=[...], ordered=True)."
            raise fault(calling_location(), problem, advice)
        return self.raw, theirs

    def _code_of(self, label: Any) -> Any:
        if isinstance(label, list | tuple | np.ndarray):
            return np.array([self._code_of(item) for item in label])
        label = label.label if isinstance(label, Factor) else label
        code = self.levels.codes.get(label_of(label), -1)
        if code < 0:
            doubt(
                f"{label!r} is no level of {self.levels.source}, so it never matches.",
                f"The levels are {brief(list(self.levels.labels), 200)}.",
            )
        return code

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if method == "__call__" and ufunc in (np.equal, np.not_equal, *_ORDERS):
            step = 1 if inputs[0] is self else -1
            return ufunc(*self._operands(inputs[::step][1], ufunc in _ORDERS)[::step], **kwargs)
        if ufunc in (np.isnan, np.isfinite):
            return ufunc(self.raw)
        if method in ("at", "reduceat"):
            inputs = (inputs[0], _each(inputs[1], operator.attrgetter("codes")), *inputs[2:])
        return getattr(ufunc, method)(
            *_each(inputs, Factor.numbers), **_each(kwargs, Factor.numbers)
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        name = function.__name__
        if name in ("isin", "array_equal"):
            step = 1 if args[0] is self else -1
            return function(*self._operands(args[:2][::step][1])[::step], *args[2:], **kwargs)
        if name == "concatenate" and all(
            getattr(x, "levels", None) is self.levels for x in args[0]
        ):
            return self.like(function([x.raw for x in args[0]], *args[1:], **kwargs))
        if args and args[0] is self:
            return self._apply(name, function, *args[1:], **kwargs)
        convert = operator.attrgetter("codes") if name in _INDEXES else Factor.numbers
        return function(*_each(args, convert), **_each(kwargs, convert))

    def _apply(self, name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        if name in _MOVES:
            moved = function(self.raw, *_each(args, operator.attrgetter("codes")), **kwargs)
            return (self.like(moved[0]), *moved[1:]) if type(moved) is tuple else self.like(moved)
        if name in ("shape", "size", "ndim") or name.endswith("_like"):
            return function(self.raw, *args, **kwargs)
        convert = operator.attrgetter("codes") if name in _INDEXES else Factor.numbers
        return function(*_each((self, *args), convert), **_each(kwargs, convert))

    def __getattr__(self, name: str) -> Any:
        if name in ("shape", "size", "ndim", "dtype"):
            return getattr(self.raw, name)
        if name in ("values", "cat"):
            return self
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"a factor has no attribute {name!r}", name=name, obj=self)
        if not callable(getattr(np.ndarray, name)):
            return self.like(self.raw.T) if name == "T" else getattr(self.codes, name)
        return partial(self._apply, name, lambda codes, *a, **k: getattr(codes, name)(*a, **k))

    @property
    def categories(self) -> list[Label]:
        return list(self.levels.labels)

    def to_numpy(self, dtype: Any = None) -> Any:
        return self if dtype is None else self.astype(dtype)

    def astype(self, dtype: Any, **options: Any) -> Any:
        if dtype in (str, object, "str", "category"):
            return self
        is_quantity = self.levels.is_text or self.levels.are_numbers or np.dtype(dtype).kind == "f"
        return (self.numbers("conversion") if is_quantity else self.codes).astype(dtype, **options)

    def tolist(self) -> Any:
        return [x.tolist() if x.shape else x for x in self] if self.shape else self

    def item(self) -> "Factor":
        return self.like(self.raw.reshape(())[()])

    def isin(self, labels: Any) -> Any:
        return np.isin(self, labels if isinstance(labels, Factor) else list(labels))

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
        return self.like(self.raw[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.raw[key] = self._operands(value)[1] if _holds_labels(value) else value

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


def _each(value: Any, convert: Callable[[Factor], Any]) -> Any:
    """Convert the factors among a function's arguments."""
    if type(value) in (list, tuple):
        return type(value)(_each(item, convert) for item in value)
    if type(value) is dict:
        return {key: _each(item, convert) for key, item in value.items()}
    return convert(value) if isinstance(value, Factor) else value


def _holds_labels(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_labels, value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "UO"
    return isinstance(value, (str, Factor, *DATES)) or is_instance(value, "pandas", "Interval")


def with_gaps(codes: np.ndarray) -> Any:
    """Return read-only codes, with NaN for the -1 by which pandas marks a missing level."""
    codes = np.asarray(codes, np.int64)
    return frozen_copy(np.where(codes < 0, np.nan, codes) if np.any(codes < 0) else codes)
