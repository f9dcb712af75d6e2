"""One value that stands for either of two, as a traced test decides."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import numpy as np

from distributions import Distribution
from distributions.arrays import Array as Numbers
from distributions.flattening import flatten
from distributions.supports import Support
from ppl.errors import user_location
from ppl.primitives.core import Array, Value
from ppl.primitives.elementwise import add, subtract, where
from ppl.primitives.graph import is_a
from ppl.tracing.array import (
    Traced,
    as_python,
    dtype_of,
    is_live,
    is_python_number,
    lift,
    wrap,
)
from ppl.tracing.control.branches.selections import ArrayOrNumber
from ppl.tracing.control.loops.passes import are_equal, is_table
from ppl.tracing.control.snapshots import contents_of, is_users, with_items
from ppl.tracing.runs import CannotCompile, refuse, state


class Unmergeable(Exception):
    """Two values differ in more than their numbers. The text completes "x is ..."."""


def is_numeric(x: object) -> bool:
    if type(x) is np.ndarray:
        return x.dtype.kind in "fiub"
    return isinstance(x, Traced | int | float | np.number | np.bool_)


def merged(test: Traced, a: Any, b: Any) -> Any:
    """Return what acts as `a` where the test is true, and as `b` elsewhere."""
    if a is b:
        return a
    # With a test such as `t == 0`, failing here is better: the loop then peels its first pass.
    if not is_table(test) and (spread := _spread(test, a, b)) is not None:
        return spread
    if is_numeric(a) and is_numeric(b):
        return _numbers(test, a, b)
    if isinstance(a, Distribution) and isinstance(b, Distribution):
        return _distributions(test, a, b)
    if type(a) is type(b):
        if isinstance(a, tuple | list) and len(a) == len(b):
            items = [merged(test, x, y) for x, y in zip(a, b, strict=True)]
            return _shared(with_items(a, items), a, b)
        if type(a) is dict and a.keys() == b.keys():
            return _shared({key: merged(test, a[key], b[key]) for key in a}, a, b)
        if isinstance(a, str | range | slice) and not is_live((a, b)) and a == b:
            return a
        if is_users(a):
            result = copy(a)
            object.__setattr__(result, "__dict__", merged(test, vars(a), vars(b)))
            return result
    raise Unmergeable(f"{_described(a)} on one path and {_described(b)} on another")


def selected(index: Traced, items: Sequence[Any]) -> Any:
    """Return `items[index]` for a traced integer that is in range."""
    *others, result = items
    try:
        for position, item in enumerate(others):
            result = merged((index == position) | (index == position - len(items)), item, result)
    except Unmergeable as error:
        reason = f"an index that depends on a parameter picks {error}"
        refuse(CannotCompile(reason, user_location()))
    return result


def _described(x: Any) -> str:
    if is_numeric(x):
        return f"an array of shape {np.shape(x)}" if np.ndim(x) else "a number"
    if isinstance(x, tuple | list):
        return f"a {type(x).__name__} of length {len(x)}"
    if callable(x) and hasattr(x, "__name__"):
        return x.__name__
    return repr(x) if isinstance(x, str | None) else f"a {type(x).__name__}"


def _spread(test: Traced, *options: Any) -> ArrayOrNumber | None:
    """Merge a number with an array, as where a total starts at 0 and its loop may not run."""
    parts = [x.values if type(x) is ArrayOrNumber else x for x in options]
    shapes = {np.shape(x) for x in parts} if all(map(is_numeric, parts)) else set()
    if len(shapes - {()}) != 1 or (len(shapes) == 1 and ArrayOrNumber not in map(type, options)):
        return None
    shape = max(shapes)
    return ArrayOrNumber(
        _numbers(test, *(x if np.ndim(x) else np.broadcast_to(x, shape) for x in parts))
    )


def _numbers(test: Traced, a: Any, b: Any) -> Any:
    if np.shape(a) != np.shape(b):
        raise Unmergeable(f"{_described(a)} on one path and {_described(b)} on another")
    if not np.ndim(a) and not is_live((a, b)) and a == b and dtype_of(a) == dtype_of(b):
        return a
    result = wrap(_either(lift(test), lift(a), lift(b)), dtype_of(a, b))
    if is_python_number(a) or is_python_number(b):
        return as_python(result)
    if result.ndim:  # The result is a copy, where a plain run would have `a` or `b` itself.
        for source in (a, b):
            if type(source) is Traced:
                result.tie(source)
            elif source.flags.writeable:
                _keep_unchanged(source)
    return result


def _either(test: Array, a: Array, b: Array) -> Array:
    """Return `where(test, a, b)`, with a common first term taken outside.

    `where(test, total + x, total)` becomes `total + where(test, x, 0)`. A running total then stays
    one chain of additions, which the compiler turns into a sum.
    """
    if isinstance(a, Value) and are_equal(a, b):
        return a
    (start_a, term_a), (start_b, term_b) = _as_sum(a), _as_sum(b)
    if start_a is b:
        return b + where(test, term_a(), 0.0)
    if start_b is a:
        return a + where(test, 0.0, term_b())
    if start_a is not None and start_a is start_b:
        return start_a + where(test, term_a(), term_b())
    return where(test, a, b)


def _as_sum(x: Any) -> tuple[Array, Any]:
    """Split a sum or a difference into its first term and a function that gives the second."""
    if not is_a(x, add, subtract):
        return None, None
    return x.args[0], lambda: x.args[1] if x.primitive is add else -x.args[1]


def _shared(result: Any, *sources: Any) -> Any:
    """Note that a change to a merged list or dict would not reach those that it stands for."""
    if not isinstance(result, tuple):
        _keep_unchanged(result, *sources)
    return result


def _keep_unchanged(*holders: Any) -> None:
    if state.run:
        state.run.paths.shared += [(x, contents_of(x), user_location()) for x in holders]


def _distributions(test: Traced, a: Distribution, b: Distribution) -> Distribution:
    if a.event_shape != b.event_shape:
        raise Unmergeable(f"over shape {a.event_shape} on one path and {b.event_shape} on another")
    first, second = flatten(a), flatten(b)
    if first and second and first.template == second.template and a.batch_shape == b.batch_shape:
        pairs = zip(first.arrays, second.arrays, strict=True)
        arrays = [x if x is y else np.where(test, x, y) for x, y in pairs]
        return first._replace(arrays=arrays).build()
    return Either(test, a, b)


class Either(Distribution):
    """One of two distributions of different families."""

    def __init__(self, test: Traced, a: Distribution, b: Distribution) -> None:
        self.test, self.a, self.b = test, a, b
        self.batch_shape = np.broadcast_shapes(a.batch_shape, b.batch_shape)
        self.event_shape = a.event_shape

    @property
    def support(self) -> Support:
        if self.a.support is not self.b.support:
            reason = "a parameter chooses between distributions with different supports"
            refuse(CannotCompile(reason, user_location()))
        return self.a.support

    def logpdf(self, x: Numbers) -> Numbers:
        return np.where(self.test, self.a.logpdf(x), self.b.logpdf(x))
