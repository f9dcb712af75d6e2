"""The methods and attributes of an array, where they are not functions that move elements."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ppl.tracing.array import Traced, as_array, as_python, call, is_live, require_writable
from ppl.tracing.registry import implements


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: call(function, args, kwargs)


_SAME_AS_FUNCTIONS = """all any argmax argmin argpartition argsort choose clip cumprod cumsum dot
max mean min nonzero prod put round searchsorted std sum take trace var"""
for _name in _SAME_AS_FUNCTIONS.split():
    implements(f"numpy.ndarray.{_name}")(_as_method(getattr(np, _name)))

implements("numpy.ndarray.real", "numpy.ndarray.conj")(lambda x: x)
implements("numpy.ndarray.view")(lambda x: x[...])
implements("numpy.real", always=True)(
    lambda x: as_array(x) if type(x) is Traced or is_live(x) else np.real(x)
)
implements("numpy.ndenumerate")(lambda x: zip(np.ndindex(x.shape), x.ravel(), strict=True))
implements("numpy.ndarray.imag", "numpy.imag")(lambda x: np.zeros(np.shape(x))[()])


@implements("numpy.ndarray.flat")
class FlatView:
    """An array's elements in C order. Unlike `ravel`, it writes through whatever the layout."""

    def __init__(self, array: Any) -> None:
        self.base = array

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Iterator[Any]:
        return iter(self.base.ravel())

    def __getitem__(self, key: Any) -> Any:
        return self.base.flatten()[key]

    def __setitem__(self, key: Any, new: Any) -> None:
        np.put(self.base, np.arange(self.base.size)[key], new)


@implements("numpy.ndarray.item")
def item(x: Any, *index: int) -> Any:
    if not index:
        return as_python(x.reshape(())[()])
    return as_python(x[index] if len(index) > 1 else x.ravel()[index[0]])


@implements("numpy.ndarray.tolist")
def tolist(x: Any) -> Any:
    return [tolist(row) for row in x] if np.ndim(x) else as_python(x[()])


@implements("numpy.ndarray.fill")
def fill(x: Any, value: Any) -> None:
    require_writable(x, value)[...] = value


@implements("numpy.ndarray.sort")
def sort(x: Any, axis: int = -1, kind: Any = None) -> None:
    x[...] = np.sort(x, axis)
