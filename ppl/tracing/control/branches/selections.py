"""Arrays with no fixed length: `x[x < 0]`, `x if a else 0`, or `x[:t]` in a loop traced once.

They take what works element by element, and sums. Anything else is refused.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, Self

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ppl.errors import user_location
from ppl.primitives.structure import positions
from ppl.tracing.array import Traced, call, lift, wrap
from ppl.tracing.control.loops.passes import Passes, are_equal
from ppl.tracing.registry import implements
from ppl.tracing.runs import CannotCompile, refuse, state

implements("builtins.len")(len)  # So that a call of it comes to `Selection.call`.


def _refuse(selection: Selection, *_: object, **__: object) -> NoReturn:
    selection.fix_length()
    refuse(CannotCompile("the length of an array depends on a parameter", user_location()))


class Selection(NDArrayOperatorsMixin):
    """An array whose length is not known while tracing."""

    ndim = 1

    def __init__(self) -> None:
        assert state.run is not None
        state.run.paths.selection = Selection

    @property
    def size(self) -> Any:
        raise NotImplementedError

    def fix_length(self) -> None:
        """Start the trace again in a way that gives it one length, if there is one."""

    def _mapped(self, function: Callable[..., Any], args: Sequence[Any]) -> Self:
        """Apply a function to scalars, and to the elements of selections like this one."""
        raise NotImplementedError

    def _total(self) -> Any:
        raise NotImplementedError

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Apply a library function that has this selection among its arguments."""
        name = getattr(function, "__name__", "")
        if kwargs or any(np.ndim(x) for x in args if not isinstance(x, Selection)):
            _refuse(self)
        if self.ndim > 1 and function in (np.dot, np.matmul, np.inner, len, sum, math.fsum):
            _refuse(self)
        if name in ("dot", "matmul", "inner") and all(isinstance(x, Selection) for x in args):
            return self._mapped(np.multiply, args)._total()
        if len(args) == 1:
            match name:
                case "size" | "len":
                    return self.size
                case "sum" | "fsum":
                    return self._total()
                case "mean":
                    return self._total() / self.size
                case "flip":
                    return self[::-1]
        if (type(function) is np.ufunc and not function.signature) or name in ("where", "clip"):
            return self._mapped(function, args)
        return _refuse(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        return self.call(ufunc, args, kwargs) if method == "__call__" else _refuse(self)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self.ndim if function is np.ndim else self.call(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in ("sum", "mean", "dot", "clip"):
            return lambda *args, **kwargs: self.call(getattr(np, name), (self, *args), kwargs)
        if name.startswith("_"):
            raise AttributeError(name)
        return _refuse(self)

    __getitem__: Callable[..., Any] = _refuse
    __array__ = __len__ = __iter__ = __bool__ = __setitem__ = _refuse


class Masked(Selection):
    """The `values` where a traced mask is true, as in `x[x < 0]`.

    No entry is really dropped, so `values` and `mask` have the shape of the whole array. `ndim` is
    more than 1 if the mask picks whole rows or columns.
    """

    def __init__(self, values: Any, mask: Traced, ndim: int = 1) -> None:
        super().__init__()
        self.ndim = ndim
        self.values, self.mask = wrap(lift(values), values.dtype), Traced(mask.read(), mask.dtype)

    @property
    def size(self) -> Any:
        return np.sum(self.mask)

    def values_under(self, mask: Any) -> Any:
        """Return the values, if they are selected by an equal mask."""
        if type(mask) is not Traced or not are_equal(mask.read(), self.mask.read()):
            _refuse(self)
        return self.values

    def _mapped(self, function: Callable[..., Any], args: Sequence[Any]) -> Self:
        if any(isinstance(x, Ragged) for x in args):
            _refuse(self)
        parts = [x.values_under(self.mask) if isinstance(x, Masked) else x for x in args]
        return type(self)(call(function, parts, {}), self.mask, self.ndim)

    def _total(self) -> Any:
        return np.sum(np.where(self.mask, self.values, False))

    def _in_place(self, other: Any) -> Any:
        return NotImplemented  # It is a copy, so Python may as well make a new one.

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _in_place


class ArrayOrNumber(Selection):
    """An array on some paths and a number on others, held with the number in every entry.

    Its shape is certain again once it has met an array, element by element.
    """

    def __init__(self, values: Traced) -> None:
        super().__init__()
        self.values = values

    size = ndim = property(_refuse)  # type: ignore[assignment]

    def call(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        is_ufunc = type(function) is np.ufunc and not function.signature
        if kwargs or not (is_ufunc or function in (np.where, np.clip)):
            _refuse(self)
        shapes = [np.shape(x) for x in args if type(x) is not ArrayOrNumber]
        result = call(function, [x.values if type(x) is ArrayOrNumber else x for x in args], {})
        return result if result.shape == np.broadcast_shapes(*shapes) else ArrayOrNumber(result)


class Ragged(Selection):
    """A vector whose length changes from pass to pass, as in `x[:t]`.

    `counts` has its length in each pass, and `at` gives an element by its position. A sum of it is
    traced as an inner loop.
    """

    def __init__(self, trace: Passes, counts: np.ndarray, at: Callable[[Any], Any]) -> None:
        super().__init__()
        self._trace, self._counts, self._at = trace, counts, at
        # Elements are read only when they are used, so no array may be written to before then.
        self._space, self._writes = trace.space, trace.array_writes

    @property
    def size(self) -> Any:
        self._require_current()
        return self._trace.tabled(self._counts)

    def fix_length(self) -> None:
        if self._space.is_open:
            self._trace.split(self._space, self._counts)

    def at(self, position: Any) -> Any:
        if self._writes != self._trace.array_writes:
            _refuse(self)
        return self._at(position)

    def _require_current(self) -> None:
        if self._space is not self._trace.space or self._writes != self._trace.array_writes:
            _refuse(self)

    def _mapped(self, function: Callable[..., Any], args: Sequence[Any]) -> Self:
        active = self._trace.active()
        for x in args:
            if isinstance(x, Selection):
                if not isinstance(x, Ragged) or (x._counts != self._counts)[active].any():
                    _refuse(self)
                x._require_current()

        def at(position: Any) -> Any:
            elements = [x._at(position) if isinstance(x, Ragged) else x for x in args]
            return call(function, elements, {})

        return type(self)(self._trace, self._counts, at)

    def _total(self) -> Any:
        self._require_current()
        trace, whole = self._trace, positions(())
        cells = trace.new_store(np.float64(0), trace.space)
        with trace.within(self._counts, trace.space.place) as position:
            term = self._at(position)
            trace.write(cells, whole, trace.read(cells, whole) + lift(term), trace.active())
        return Traced(trace.read(cells, whole), np.result_type(term, int))

    def __getitem__(self, key: Any) -> Any:
        if type(key) is not slice:
            _refuse(self)
        self._require_current()
        first, counts = sliced(self._trace, key, self._counts)
        start, step = self._trace.tabled(first), key.step or 1
        return type(self)(self._trace, counts, lambda position: self._at(start + step * position))

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _refuse  # It may be a view.


def sliced(trace: Passes, part: slice, length: Any) -> tuple[np.ndarray, np.ndarray]:
    """Return where a slice starts in each pass, and how many entries it takes."""
    step = 1 if part.step is None else int(part.step)
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def bound(x: Any, default: Any) -> np.ndarray:
        if x is None:
            return np.broadcast_to(default, trace.space.count)
        index = np.nan_to_num(trace.table(x)).astype(np.intp)
        return np.clip(np.where(index < 0, index + length, index), low, high)

    start = bound(part.start, low if step > 0 else high)
    stop = bound(part.stop, high if step > 0 else low)
    return start, np.maximum(-((start - stop) // step), 0)
