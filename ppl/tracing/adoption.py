"""Letting a plain array, such as `np.arange(3.0) * 2`, take values that depend on parameters.

The rule: a new array takes them if the function that names it, or a helper that it is handed to,
writes to it. Such an array is adopted: swapped for a traced one before anything else can hold it.
An operator's result is new. A call's is new unless the callee or an argument still holds it.
"""

import ast
import builtins
import gc
import inspect
import sys
from collections import ChainMap, Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from ppl.errors import is_user_file
from ppl.primitives.core import Trace, Value
from ppl.tracing.buffers import as_buffer
from ppl.tracing.runs import state
from ppl.tracing.source import Definition, definition_of

_WRITERS = {"at", "copyto", "fill_diagonal", "put", "put_along_axis", "putmask"}
_READ_THEIR_CALLER = {"eval", "globals", "locals", "super", "vars"}
# These return no array, and a loop over them must be recognised if it is to be traced once.
_SEQUENCES = {"range", "enumerate", "zip", "reversed", "count", "itertools.count"}


def with_adoptions(tree: Definition) -> Definition:
    """Pass what may be written to through `_ppl_adopted`, or its callee through `_ppl_adopting`."""
    uses = _Uses(tree)
    wanted: dict[ast.expr, list[str]] = {}
    for name, value in uses.bindings:
        if name in uses.written or uses.callees[name]:
            callees = [] if name in uses.written else sorted(uses.callees[name])
            wanted.update(dict.fromkeys(_parts(value), callees))
    return _Adopter(wanted).visit(tree)


class _Uses:
    """The names that a function writes through, and the `callees` that it hands each name to."""

    def __init__(self, tree: Definition) -> None:
        self.written: set[str] = set()
        self.callees: dict[str, set[str]] = defaultdict(set)
        self.bindings: list[tuple[str, ast.expr]] = []
        for node in ast.walk(tree):
            self._note(node)
        aliases = [(name, root_name(x)) for name, value in self.bindings for x in _parts(value)]
        size = None
        while size != (size := len(self.written) + sum(map(len, self.callees.values()))):
            for alias, source in aliases:
                self.callees[source] |= self.callees[alias]
                if alias in self.written:
                    self.written.add(source)

    def _note(self, node: ast.AST) -> None:
        match node:
            case ast.AugAssign(target) | ast.keyword("out", target):
                self.written.add(root_name(target))
            case ast.Subscript(ctx=ast.Store()):
                self.written.add(root_name(node))
            case ast.Assign(targets, value):
                for target in targets:
                    self._bind(target, value)
            case ast.AnnAssign(target, value=ast.expr() as value) | ast.For(target, value):
                self._bind(target, value)
            case ast.Call(ast.Attribute(_, method), [first, *_]) if method in _WRITERS:
                self.written.add(root_name(first))
            case ast.Call(ast.Attribute(holder, "fill"), [_]) if root_name(holder):
                self.written.add(root_name(holder))
            case ast.Call(ast.Attribute(holder, "append"), [item]):
                self._bind(holder, item)
        if isinstance(node, ast.Call) and _may_be_a_helper(callee := ast.unparse(node.func)):
            receivers = [node.func.value] if isinstance(node.func, ast.Attribute) else []
            for arg in [*receivers, *node.args, *(keyword.value for keyword in node.keywords)]:
                self.callees[root_name(arg)].add(callee)

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        match target, value:
            case ast.Tuple(names), ast.Tuple(items) if len(names) == len(items):
                for name, item in zip(names, items, strict=True):
                    self._bind(name, item)
            case ast.Tuple(names), _:
                for name in names:
                    self._bind(name, value)
            case ast.Subscript(), ast.Name():  # An array takes a copy.
                pass
            case _ if name_ := root_name(target):
                self.bindings.append((name_, value))


def _may_be_a_helper(callee: str) -> bool:
    return (
        callee.replace(".", "_").isidentifier()
        and not callee.startswith(("np.", "_ppl_"))
        and not hasattr(builtins, callee)
    )


def is_sequence(function: ast.expr) -> bool:
    """Tell whether an expression names `range` or the like."""
    return isinstance(function, ast.Name | ast.Attribute) and ast.unparse(function) in _SEQUENCES


def root_name(node: ast.expr) -> str:
    """Return the name at the start of `x`, `x[i][j]` or `x.flat[i]`, or else an empty one."""
    while isinstance(node, ast.Subscript | ast.Attribute):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _parts(value: ast.expr) -> Iterator[ast.expr]:
    """Yield an expression, and those whose values it holds."""
    yield value
    inner: list[ast.expr] = []
    match value:
        case ast.List(inner) | ast.Tuple(inner) | ast.Dict(_, inner):
            pass
        case ast.ListComp(item) | ast.DictComp(_, item):
            inner = [item]
        case ast.IfExp(_, first, second):
            inner = [first, second]
        case ast.Call(ast.Name(name) | ast.Attribute(_, name), args, keywords):
            if name in ("dict", "zip", "enumerate") or name[0].isupper():
                inner = [*args, *(keyword.value for keyword in keywords)]
    for part in inner:
        yield from _parts(part)


class _Adopter(ast.NodeTransformer):
    def __init__(self, wanted: dict[ast.expr, list[str]]) -> None:
        self._wanted = wanted

    def visit_BinOp(self, node: ast.BinOp | ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return self._through("adopted", node, node) if node in self._wanted else node

    visit_UnaryOp = visit_BinOp

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        name = getattr(node.func, "id", "")
        is_exempt = name in _READ_THEIR_CALLER or name.startswith("_ppl_")
        if node in self._wanted and not is_exempt and not is_sequence(node.func):
            node.func = self._through("adopting", node.func, node)
        return node

    def _through(self, helper: str, argument: ast.expr, value: ast.expr) -> ast.expr:
        args = [argument, *map(ast.Constant, self._wanted[value])]
        return ast.copy_location(
            ast.Call(ast.Name(f"_ppl_{helper}", ast.Load()), args, []), argument
        )


def adopted(value: object, *callees: str) -> Any:
    """Adopt an operator's result; if `callees` are named, only if one of them may write to it."""
    if type(value) is np.ndarray and state.run and _any_writes(callees, sys._getframe(1)):
        return as_buffer(value)
    return value


def adopting(resolve: Callable[[Any], Any], function: Any, *callees: str) -> Any:
    """Return the function, made to adopt the new arrays in its result."""
    if state.run is None:
        return function

    def run(*args: Any, **kwargs: Any) -> Any:
        result = resolve(function)(*args, **kwargs)
        if (arrays := list(_arrays_in(result))) and _any_writes(callees, sys._getframe(1), result):
            shared = Counter(id(_owner(array)) for array in arrays)
            held = _held_by([function, args, kwargs]) | {at for at in shared if shared[at] > 1}
            return _adopted_in(result, held)
        return result

    return run


def _any_writes(callees: tuple[str, ...], frame: FrameType, made: object = None) -> bool:
    """Look callees up in a frame. A name with no value yet is about to get the one just `made`."""
    names = ChainMap(frame.f_locals if callees else {}, frame.f_globals)
    for name, *attributes in (callee.split(".") for callee in callees):
        if name not in names and not attributes:  # a function that is defined further down
            return True
        callee = names.get(name, made)
        for attribute in attributes:
            callee = inspect.getattr_static(callee, attribute, None)
        if _may_write(callee):
            return True
    return not callees


_writers: WeakKeyDictionary[CodeType, bool] = WeakKeyDictionary()


def _may_write(function: object) -> bool:
    """Tell whether it is a user's function that writes to an argument, or hands one on."""
    if isinstance(function, partial | MethodType | staticmethod):
        return _may_write(function.func if isinstance(function, partial) else function.__func__)
    if not isinstance(function, FunctionType) or not is_user_file(function.__code__.co_filename):
        return False
    if (code := function.__code__) not in _writers:
        uses = _Uses(tree) if (tree := definition_of(function)) else None
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        _writers[code] = not uses or any(x in uses.written or uses.callees[x] for x in names)
    return _writers[code]


def _slots(holder: Any) -> dict[Any, Any]:
    """Return the items of an ordinary container or of a user's object, by key."""
    kind = type(holder)
    if kind in (list, tuple):
        return dict(enumerate(holder))
    if kind is dict:
        return holder
    file = getattr(getattr(kind.__init__, "__code__", None), "co_filename", "")
    is_plain = kind is SimpleNamespace or (file and is_user_file(file))
    return getattr(holder, "__dict__", {}) if is_plain else {}


def _arrays_in(result: Any) -> Iterator[np.ndarray]:
    return (x for x in (result, *_slots(result).values()) if type(x) is np.ndarray)


def _adopted_in(result: Any, held: set[int]) -> Any:
    def new(x: object) -> Any:
        if type(x) is not np.ndarray or id(_owner(x)) in held or not x.flags.writeable:
            return x
        # The elements of another kind of view might overlap.
        return as_buffer(x) if _owner(x).base is None and (x.base is None or x.flags.forc) else x

    if type(result) is np.ndarray or id(result) in held:
        return new(result)
    slots = _slots(result)
    slots.update({key: new(x) for key, x in slots.items()})
    return type(result)(slots.values()) if type(result) in (list, tuple) else result


def _owner(array: np.ndarray) -> np.ndarray:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def _held_by(pending: list[Any]) -> set[int]:
    """Return the identities of all that some objects lead to, with the owners of arrays' memory."""
    found = {}
    while pending:
        if id(x := pending.pop()) in found or isinstance(x, _LEAVES):
            continue
        found[id(x)] = x
        if isinstance(x, np.ndarray):
            pending.append(x.base)
        elif isinstance(x, FunctionType):
            pending += _read_by(x) if is_user_file(x.__code__.co_filename) else ()
        elif isinstance(x, type):
            pending += (y for y in vars(x).values() if isinstance(y, FunctionType | np.ndarray))
        else:
            pending += gc.get_referents(x)
    return set(found)


_LEAVES = (float, int, str, Value, Trace, ModuleType, FrameType)


def _read_by(function: FunctionType) -> list[Any]:
    """Return a function's closure and defaults, and the globals that it names, in modules too."""
    names = set(_names_in(function.__code__))
    named = [function.__globals__.get(name) for name in names]
    inside = [vars(x).get(name) for x in named if isinstance(x, ModuleType) for name in names]
    return [function.__closure__, function.__defaults__, function.__kwdefaults__, *named, *inside]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
