"""The array that a user's code holds while it is traced."""

from __future__ import annotations

import inspect
import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from ppl.primitives.core import Array, Primitive, Shape, Value
from ppl.primitives.structure import concatenate, reshaped
from ppl.tracing.cells import CONSTANT, Ledger
from ppl.tracing.foreign import require_ordinary
from ppl.tracing.handlers import USE, errors_of, is_caught
from ppl.tracing.registry import RULES, Rule, rule_for
from ppl.tracing.runs import TracedRun, concrete, refuse_to_drop, refuse_unknown, state

FLOAT, INT, BOOL = np.dtype(float), np.dtype(np.intp), np.dtype(bool)
#: How the text of a value that depends on a parameter starts.
PLACEHOLDER = "<traced, shape"
_SCALARS = {float, int, bool, np.float64, np.int64}
# Python's own numbers raise where NumPy's give an infinity: each operator, and then its errors.
_RAISING: dict[np.ufunc, Any] = {
    np.divide: (operator.truediv, ZeroDivisionError),
    np.floor_divide: (operator.floordiv, ZeroDivisionError),
    np.remainder: (operator.mod, ZeroDivisionError),
    np.power: (operator.pow, ZeroDivisionError, OverflowError),
}


def _operator(ufunc: np.ufunc, swap: bool = False) -> Callable[..., Any]:
    def method(self: Traced, *other: Any) -> Any:
        if other and getattr(other[0], "__array_ufunc__", True) is None:
            return NotImplemented  # As for an array: the other operand asks to be called.
        args = (*other, self) if swap else (self, *other)
        if other and hasattr(type(other[0]), "goes_first"):
            return other[0].__array_ufunc__(ufunc, "__call__", *args)
        if not (self.is_python and all(map(is_python_number, other))):
            return call(ufunc, args, {})
        if ufunc in _RAISING and is_caught(_RAISING[ufunc][1:]):
            _RAISING[ufunc][0](*_numbers_of(args))
        with np.errstate(all="ignore"):
            return as_python(call(ufunc, args, {}))

    return method


def _arithmetic(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """Return an operator's ordinary, reflected and in-place methods."""
    ordinary = _operator(ufunc)

    def in_place(self: Traced, other: Any) -> Any:
        # NumPy's scalars are immutable: `total += x` makes a new one.
        if self.is_scalar:
            return ordinary(self, other)
        return ufunc(self, other, out=(self,))

    return ordinary, _operator(ufunc, swap=True), in_place


class Traced:
    """An array or scalar that may depend on parameters, and behaves as NumPy's would.

    It starts as one value. Once it is indexed, viewed or written to, it has cells as well (see
    `cells.py`), and the value only saves reading them again. `is_python` says that a plain run
    would have one of Python's numbers here, as from `math.exp`, and not one of NumPy's.
    """

    __slots__ = ("_ids", "_ledger", "_plain", "_read_at", "_shape", "_value", "dtype", "is_python")
    __array_priority__ = __pandas_priority__ = 1_000_000

    def __init__(self, value: Array, dtype: np.dtype = FLOAT) -> None:
        self._value = value
        self._ids: Any = None
        self._shape: Shape = value.shape
        self.dtype, self.is_python = dtype, False

    @classmethod
    def of_cells(cls, ledger: Ledger, ids: np.ndarray, plain: np.ndarray) -> Traced:
        array = cls(plain, plain.dtype)
        array._ledger, array._ids, array._plain, array._read_at = ledger, ids, plain, -1
        return array

    def cells(self) -> tuple[Ledger, np.ndarray, np.ndarray]:
        """Return the ledger, the ids and the constant entries."""
        if self._ids is None:
            self._ledger, self._read_at = Ledger(), 0
            self._ids = np.asarray(self._ledger.enter(self._value))
            self._plain = np.zeros(self._shape, self.dtype)
        return self._ledger, self._ids, self._plain

    def read(self) -> Array:
        """Return the contents: a value, or if they are constant the live plain array."""
        if self._ids is not None and self._read_at != self._ledger.writes:
            self._value = self._ledger.read(self._ids, self._plain)
            self._read_at = self._ledger.writes
        return self._value

    def through(self, move: Callable[[np.ndarray], Any]) -> Any:
        """Apply a NumPy operation that only moves elements, giving a view where it would."""
        # A view of a scalar must not be able to change it.
        ledger, ids, plain = (Traced(self._value, self.dtype) if self.is_scalar else self).cells()
        ledger.require_current()
        moved = move(ids)
        if isinstance(moved, np.ndarray):
            # A copy holds what is there now, and its writes reach no other array.
            is_copy = (ledger.stores or ledger.tied) and not np.may_share_memory(moved, ids)
            if is_copy and isinstance(value := ledger.read(moved, move(plain)), Value):
                return Traced(value, self.dtype)[...]
            return Traced.of_cells(ledger, moved, move(plain))
        if isinstance(moved, list | tuple):
            return type(moved)(map(partial(Traced.of_cells, ledger), moved, move(plain)))
        return move(plain) if moved == CONSTANT else wrap(ledger.element(moved), self.dtype)

    def write(self, key: Any, new: Any) -> None:
        """Assign to the cells that a constant index selects."""
        if run := state.run:
            loop, mask = run.paths.loop, run.paths.mask
            if loop and loop.write(self, key, new):
                return None
            if mask is not None and mask is not self.cells()[0].mask:
                new = np.where(mask, as_array(new), self[key])
        ledger, value = self.cells()[0], lift(new)
        if ledger.origin is None:
            return self.fill_cells(key, value)
        # This array stands for the view `whole[place]`, so the write must reach `whole` too. The
        # two are untied meanwhile, or each write would mark the other array as out of date.
        view, whole, place = ledger.origin
        ledger.tied = [other for other in ledger.tied if other is not whole.cells()[0]]
        whole.cells()[0].tied = [other for other in whole.cells()[0].tied if other is not ledger]
        self.fill_cells(key, value)
        whole[place] = view
        return view.tie(whole)

    def stand_for(self, whole: Traced, key: Any) -> None:
        """Act as the view `whole[key]`, until a write to `whole` leaves this out of date."""
        self.tie(whole)
        self._ledger.origin = self, whole, key

    def fill_cells(self, key: Any, value: Array) -> None:
        """Write at every point, whatever branch or loop the code is in."""
        ledger, ids, plain = self.cells()
        if isinstance(value, Value):
            ids[key] = ledger.enter(value)
            # Whoever holds the plain array from before this write must not read a stale number.
            plain[key] = np.nan if self.dtype == FLOAT else 0
        else:
            plain[key] = value
            ids[key] = CONSTANT
        ledger.changed()

    def replace(self, value: Value) -> tuple[np.ndarray, np.ndarray]:
        """Hold a value's first elements while a loop is traced. Return what `put_back` takes."""
        ledger, ids, plain = self.cells()
        saved = ids.copy(), plain.copy()
        self.fill_cells(..., np.nan if self.dtype == FLOAT else 0)
        ids[...] = np.ravel(ledger.enter(value))[: ids.size].reshape(ids.shape)
        ledger.stores += 1
        return saved

    def put_back(self, saved: tuple[np.ndarray, np.ndarray]) -> None:
        ledger, ids, plain = self.cells()
        ids[...], plain[...] = saved
        ledger.stores -= 1
        ledger.changed()

    @property
    def memory(self) -> int:
        """A number that an array shares with its views, and with no other."""
        ids = self.cells()[1]
        return id(ids if ids.base is None else ids.base)

    def covers(self, view: Traced) -> bool:
        """Tell whether every entry of another view of the same memory is one of this array's."""
        ours, theirs = self.cells()[1], view.cells()[1]
        # Mark our entries with an id that nothing else has, and see whether it shows in the view.
        saved, marker = ours.copy(), CONSTANT - 1
        ours[...] = marker
        is_covered = bool((theirs == marker).all())
        ours[...] = saved
        return is_covered

    def tie(self, other: Traced) -> None:
        """Note that a plain run may have one array here, so that a write would change both."""
        ours, theirs = self.cells()[0], other.cells()[0]
        ours.tied.append(theirs)
        theirs.tied.append(ours)

    def __getitem__(self, key: object) -> Any:
        if type(key) is not int and is_live(key := codes_in(key)):
            return RULES["operator.getitem"].implementation(self, key)
        key = plain_of(key)
        return self.through(lambda cells: cells[key])

    def __setitem__(self, key: Any, new: Any) -> None:
        if is_live(key := codes_in(key)) or self.dtype != FLOAT:
            RULES["operator.setitem"].implementation(self, key, new)
        else:
            self.write(plain_of(key), new)

    def _reshape_in_place(self, shape: Any) -> None:
        _, ids, plain = self.cells()
        self._ids, self._plain = ids.reshape(shape), plain.reshape(shape)
        self._shape, self._read_at = self._ids.shape, -1

    shape: Any = property(operator.attrgetter("_shape"), _reshape_in_place)

    @property
    def is_scalar(self) -> bool:
        """Whether a plain run would have an immutable NumPy scalar here, and not an array."""
        return self._ids is None and not self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    def __len__(self) -> int:
        if not self._shape:
            raise TypeError("len() of unsized object")
        return self._shape[0]

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, item: Any) -> bool:
        return bool(np.any(self == item))

    def __repr__(self) -> str:
        value = self.read()
        if isinstance(value, Value) and isinstance(value.trace, TracedRun):
            value.trace.note_text(value)
        return f"{PLACEHOLDER} {self._shape}>" if isinstance(value, Value) else repr(value)

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__":
            name = f"numpy.{ufunc.__name__}.{method}"
            rule = RULES.get(name) or Rule(name, lambda *_, **__: refuse_unknown(name), False)
            return call(getattr(ufunc, method), args, kwargs, rule)
        return call(ufunc, args, kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return call(function, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in ("std", "var") and getattr(value := self.read(), "table", None) is not None:
            value.trace.unroll(value.space, name)  # A frame's column divides by one less.
        rule = RULES.get(f"numpy.ndarray.{name}")
        if rule:
            if callable(method := getattr(np.ndarray, name)):
                return partial(_follow, rule, method, self)
            return rule.implementation(self)
        if name in ("values", "iloc", "to_numpy"):  # It may stand for a column of a table.
            return (lambda: self) if name == "to_numpy" else self
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute '{name}'")
        return refuse_unknown(f"ndarray.{name}") if is_live(self) else getattr(self.read(), name)

    def __copy__(self, memo: object = None) -> Any:
        return self.copy()

    __deepcopy__ = __copy__

    def _constant(self, conversion: str) -> Any:
        value = self.read()
        if self.dtype != FLOAT:
            return np.asarray(concrete(value, "an index or a size"), self.dtype)
        if isinstance(value, Value):
            refuse_to_drop(
                f"a value that depends on a parameter is {conversion}",
                "Use NumPy's functions on it instead, .copy() an array before writing to it",
            )
        return value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        plain = self._constant("turned into a plain array, or stored in one")
        return np.array(plain, dtype, copy=copy)

    def __float__(self) -> float:
        return float(self._constant("turned into a plain float, or stored in a plain array"))

    def __complex__(self) -> complex:
        return complex(self._constant("turned into a complex number"))

    def __hash__(self) -> int:
        return hash(self._constant("used as a key, as by a cache")[()])

    def __reduce__(self) -> Any:
        return self._constant("pickled").__reduce__()

    def __index__(self) -> int:
        if self.dtype == FLOAT or self._shape:
            raise TypeError("only integer scalar arrays can be converted to a scalar index")
        return int(self)

    def __int__(self) -> int:
        return int(concrete(self.read(), "an integer"))

    def __bool__(self) -> bool:
        return bool(concrete(self.read(), "a test in a library, `match`, filter or generator"))

    def __round__(self, digits: int | None = None) -> Any:
        return np.rint(self).astype(int) if digits is None else np.round(self, digits)

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.invert)


#: An array or a number as the user's code holds it, in a plain run or a traced one.
Numbers: TypeAlias = Traced | np.ndarray | np.number | float


def call(function: Any, args: Any, kwargs: dict[str, Any], rule: Rule | None = None) -> Any:
    """Call a library function by its rule if it needs one, and as it is if not."""
    if (run := state.run) and run.paths.selection:
        for x in args:
            if isinstance(x, run.paths.selection):
                return x.call(function, args, kwargs)
    rule = rule or rule_for(function)
    is_ufunc = type(function) is np.ufunc
    if is_ufunc and len(args) == function.nin + 1:
        args, kwargs = args[:-1], {**kwargs, "out": args[-1]}
    if not (rule and rule.always) and not is_live(args) and not (kwargs and is_live(kwargs)):
        result = function(*plain_of(args), **plain_of(kwargs))
        return result if kwargs.get("out") is None else _only(kwargs["out"])
    if not rule:
        refuse_unknown(getattr(function, "__name__", str(function)))
    if run and run.handlers and not rule.always and ".ndarray." not in rule.name:
        return _call_under_handlers(run, function, args, kwargs, rule)
    if not kwargs:
        return _follow(rule, function, *args)
    kwargs = dict(kwargs)
    out = _only(kwargs.pop("out", None))
    mask = kwargs.pop("where", True) if is_ufunc else True
    if is_ufunc and kwargs.get("dtype") in (float, np.float64):
        args = [wrap(lift(x)) for x in args]
        del kwargs["dtype"]
    result = _follow(rule, function, *args, **kwargs)
    if mask is not True:
        result = np.where(mask, result, 0.0 if out is None else out)
    if out is None:
        return result
    if np.broadcast_shapes(np.shape(result), out.shape) != out.shape:
        raise ValueError(
            f"an output of shape {out.shape} cannot hold one of shape {np.shape(result)}"
        )
    require_writable(out, result)[...] = result
    return out


def _call_under_handlers(
    run: TracedRun, function: Any, args: Any, kwargs: dict[str, Any], rule: Rule
) -> Any:
    """Follow a rule, and raise what the plain function raises if a waiting clause catches that."""
    may_raise = is_caught(errors_of(rule.name))
    if may_raise and "out" in kwargs:  # before the rule overwrites an argument
        function(*_numbers_of(args), **_numbers_of(kwargs))
    # What the rule does on its way is no business of the user's clauses.
    handlers, run.handlers = run.handlers, []
    try:
        with np.errstate(all="ignore"):
            result = call(function, args, kwargs, rule)
    finally:
        run.handlers = handlers
    if may_raise and "out" not in kwargs:  # after the rule has refused what it does not cover
        function(*_numbers_of(args), **_numbers_of(kwargs))
    return result


def _follow(rule: Rule, original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Apply a rule, and refuse arguments that it does not take."""
    try:
        return rule.implementation(*args, **kwargs)
    except TypeError:
        try:
            inspect.signature(rule.implementation).bind(*args, **kwargs)
        except TypeError as mismatch:
            if not is_live((args, kwargs)):
                return original(*plain_of(args), **plain_of(kwargs))
            refuse_unknown(f"{rule.name}, in a form that is not covered ({mismatch})")
        raise


def _numbers_of(x: Any) -> Any:
    """Return a copy of some arguments as a plain run has them, to see if a function raises."""
    if type(x) in (tuple, list):
        return type(x)(map(_numbers_of, x))
    if type(x) is dict:
        return {key: _numbers_of(item) for key, item in x.items()}
    if type(x) is not Traced:
        return x.copy() if type(x) is np.ndarray else x
    numbers = np.array(concrete(x.read(), USE), x.dtype)
    if x.is_python:
        return numbers.item()
    return numbers[()] if x.is_scalar else numbers


def is_python_number(x: object) -> bool:
    return type(x) in (float, int, bool) or (type(x) is Traced and x.is_python)


def as_python(x: object) -> Any:
    """Return a number as one of Python's, or if it is traced as standing for one."""
    if type(x) is not Traced or not is_live(x):
        return plain_of(x).item() if isinstance(x, Traced | np.generic) else x
    number = Traced(x.read(), x.dtype)
    number.is_python = True
    return number


def _only(out: object) -> Any:
    return out[0] if type(out) is tuple and len(out) == 1 else out


def require_writable(target: object, new: Any) -> Any:
    """Return the target of a write, unless it is a plain array that would lose a derivative."""
    if not isinstance(target, Traced) and is_live(new) and dtype_of(new) == FLOAT:
        refuse_to_drop(
            "a value that depends on a parameter is written into a plain array",
            "Write x = x + y for x += y, or make the array with np.zeros inside the function",
        )
    return target


def is_live(x: Any) -> bool:
    """Tell whether something is, or holds, a value that depends on a parameter."""
    kind = type(x)
    if kind is Traced:
        return isinstance(x.read(), Value)
    if kind is tuple or kind is list:
        for item in x:  # noqa: SIM110 (a generator is slower, and every operation comes here)
            if type(item) not in _SCALARS and is_live(item):
                return True
        return False
    if kind is np.ndarray:
        return x.dtype.hasobject and is_live(x.tolist())
    if kind is slice:
        return is_live((x.start, x.stop, x.step))
    if kind is dict:
        return is_live(list(x.values()))
    return isinstance(x, list | tuple) and is_live(list(x))


def codes_in(key: Any) -> Any:
    """Replace each factor in a key by its codes, if those are traced."""
    if type(key) is tuple:
        return tuple(map(codes_in, key))
    return key.codes if hasattr(type(key), "codes") and is_live(key.raw) else key


def plain_of(x: Any) -> Any:
    """Replace constant traced arrays by their plain ones, inside containers too."""
    kind = type(x)
    if kind is Traced:
        return x.read()
    if kind is tuple or kind is list:
        return kind(map(plain_of, x))
    return {key: plain_of(item) for key, item in x.items()} if kind is dict else x


def lift(x: Any) -> Array:
    """Return what primitives take: a value, or a float64 constant that will never change."""
    if type(x) is Traced:
        x = x.read()
        if isinstance(x, Value):
            return x
    if type(x) in _SCALARS:
        return np.float64(x)
    if type(x) is not np.ndarray or x.dtype.hasobject:
        if is_live(x):
            return _stacked(x.tolist() if isinstance(x, np.ndarray) else x)
        require_ordinary(x)
        x = np.asarray(plain_of(x))
    if x.dtype.kind == "c":
        refuse_unknown("arithmetic with complex numbers")
    owner = x.base if isinstance(x.base, np.ndarray) else x
    return x.astype(float, copy=x.flags.writeable or owner.flags.writeable)[()]


def is_number(x: object) -> bool:
    """Tell whether something is one real number, traced or not."""
    return not x.shape if type(x) is Traced else isinstance(x, int | float | np.number | np.bool_)


def _stacked(items: Any) -> Array:
    if type(items) is Traced:
        return lift(items)
    rows = [lift(item) for item in items]
    shapes = {row.shape for row in rows}
    if len(shapes) > 1:
        raise ValueError(
            f"all input arrays must have the same shape, but they have {sorted(shapes)}"
        )
    return reshaped(concatenate(*rows), (len(rows), *rows[0].shape))


def wrap(result: Array, dtype: np.dtype = FLOAT) -> Any:
    """Return a primitive's result to the user's code."""
    if isinstance(result, Value):
        if dtype != FLOAT and dtype.kind in "iu" and result.trace is state.run:
            state.run.note_integer(result)
        return Traced(result, dtype)
    return np.array(result, dtype)[()]


def apply(primitive: Primitive, *args: Any, **params: Any) -> Any:
    """Call a primitive on the user's arrays."""
    return wrap(primitive(*map(lift, args), **params))


def dtype_of(*arrays: Any) -> np.dtype:
    """Return the widest of bool, integer and float that the arrays hold."""
    widest: np.dtype = BOOL
    for x in arrays:
        if isinstance(x, list | tuple):
            kind = dtype_of(*x).kind
        else:
            kind = (x if type(x) is Traced else np.asarray(x)).dtype.kind
        if kind not in "biu":
            return FLOAT
        widest = widest if kind == "b" else INT
    return widest


def as_array(x: object) -> Any:
    """Return a traced array or a plain one, from a list or anything else that NumPy takes."""
    if type(x) is Traced:
        return x
    return wrap(lift(x), dtype_of(x)) if is_live(x) else np.asarray(plain_of(x))
