"""The version of a model's function that a survey runs, which reports on its ordinary code too.

Some faults show only outside the `~` statements: a cell that was written before its statement,
a negative index from the data, a comparison with a missing value, a silent rounding, a forgotten
`~`.
"""

import ast
from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from distributions import Distribution
from ppl.errors import Location, is_user_file
from ppl.language.context import calling_frame, current_run, location_of
from ppl.language.messages import element, fault, first_position
from ppl.language.rewrite import Statements, call, key_expression
from ppl.language.statements import STATEMENT_HELPERS
from ppl.tracing.source import Definition, recompile

_ALLOCATORS = set(
    map(id, (np.zeros, np.empty, np.full, np.zeros_like, np.empty_like, np.full_like))
)
_FUNCTIONS = {np.ufunc, FunctionType, BuiltinFunctionType}
_NAN_TESTS = {"isnan", "isfinite", "isna", "notna"}


class NegativeIndex(NamedTuple):
    description: str
    indexed: np.ndarray


class Sightings:
    """What one run's ordinary code was seen to do."""

    def __init__(self) -> None:
        #: Arrays that began blank, by identity, each with a mask of the cells written since.
        self.fresh: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.negative: dict[tuple[Location, str], NegativeIndex] = {}
        #: Where an argument was compared while it held NaN.
        self.compared: dict[str, Location] = {}
        #: Whether the code tests for NaN itself, and so knows what its comparisons do.
        self.tests_for_nan = False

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


def _sightings() -> Sightings:
    # A function that the model returns may run after the survey.
    return getattr(current_run.get(), "sightings", None) or Sightings()


def _watching(function: Any) -> Any:
    """Return what to call in place of `function`: the user's helpers are watched too."""
    if id(function) in _ALLOCATORS:
        return partial(_allocate, function)
    if type(function) in _FUNCTIONS and function.__name__ in _NAN_TESTS:
        _sightings().tests_for_nan = True
    if type(function) is FunctionType and is_user_file(function.__code__.co_filename):
        return recompile(function, _transform_helper, _HELPERS) or function
    return function


def _allocate(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    array = function(*args, **kwargs)
    if isinstance(array, np.ndarray) and array.dtype.kind in "fiub":
        if function is np.empty or function is np.empty_like:
            array.fill(np.nan if array.dtype.kind == "f" else 0)  # So that reading it shows.
        _sightings().fresh[id(array)] = array, np.zeros(array.shape, bool)
    return array


def _storing(value: Any, holder: Any, name: str) -> Any:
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
            raise fault(location_of(calling_frame()), problem, advice)
    return value


def _writing(holder: Any, key: Any) -> Any:
    owner = _sightings().fresh.get(id(holder))
    if owner:
        owner[1][key] = True
    return key


def _read(holder: Any, key: Any, holder_text: str, key_text: str) -> Any:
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
    site = location_of(calling_frame()), f"{holder_text}[{key_text}]"
    if site not in _sightings().negative:
        position = first_position(part < 0)
        description = f"{_entry(key_text, position)} is {part[position]}"
        _sightings().negative[site] = NegativeIndex(description, holder.copy())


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
        raise fault(location_of(calling_frame()), problem, advice) from error


def _compared(value: Any, name: str) -> Any:
    run = current_run.get()
    if run and isinstance(value, float | np.ndarray) and np.any(value != value):
        _sightings().compared.setdefault(run.scope.prefix + name, location_of(calling_frame()))
    return value


def _rebinding(value: Any, name: str, current: Any) -> Any:
    if isinstance(value, Distribution) and isinstance(current, np.ndarray | float | int):
        problem = f"This replaces the data in {name} with a distribution, and observes nothing."
        raise fault(location_of(calling_frame()), problem, f"Add the ~: {name} = ~...")
    return value


class Watch(Statements):
    def previous(self, name: str) -> ast.expr:
        lookup = ast.Attribute(call("locals"), "get", ast.Load())
        return super().previous(name) or ast.Call(lookup, [ast.Constant(name)], [])

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        result = super().visit_Assign(node)
        match result:
            case ast.Assign(targets=[target], value=ast.Call()) if result is node:
                root = target.value if isinstance(target, ast.Subscript) else target
                if isinstance(root, ast.Name) and root.id in self.arguments:
                    current = ast.Name(root.id, ast.Load())
                    node.value = call("rebinding", node.value, root.id, current)
        return result


class Expressions(ast.NodeTransformer):
    """Routes calls, subscripts and comparisons through the functions above."""

    def __init__(self, arguments: set[str]) -> None:
        self.arguments = arguments

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if not getattr(node.func, "id", "").startswith("_ppl_"):
            node.func = ast.copy_location(call("watching", node.func), node.func)
        return node

    def visit_Assign(self, node: ast.Assign | ast.AugAssign) -> ast.AST:
        target = node.targets[0] if isinstance(node, ast.Assign) else node.target
        self.generic_visit(node)
        if isinstance(target, ast.Subscript) and isinstance(target.value, ast.Name):
            name = target.value.id
            node.value = call("storing", node.value, ast.Name(name, ast.Load()), name)
        return node

    visit_AugAssign = visit_Assign

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        texts = ast.unparse(node.value), ast.unparse(node.slice)
        self.generic_visit(node)
        key = key_expression(node.slice)
        if isinstance(node.ctx, ast.Load):
            return ast.copy_location(call("read", node.value, key, *texts), node)
        if isinstance(node.value, ast.Name):
            node.slice = call("writing", ast.Name(node.value.id, ast.Load()), key)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        operands = [node.left, *node.comparators]
        is_nan_test = ast.dump(operands[0]) == ast.dump(operands[1])  # As in `x != x`.
        if is_nan_test or isinstance(node.ops[0], ast.Is | ast.IsNot):
            return self.generic_visit(node)
        node.left, *node.comparators = map(self._tested, operands)
        return node

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST:
        test, node.test = node.test, ast.Constant(None)
        self.generic_visit(node)
        node.test = self._tested(test)
        return node

    visit_IfExp = visit_If

    def _tested(self, node: ast.expr) -> ast.expr:
        root = node.value if isinstance(node, ast.Subscript) else node
        visited = self.visit(node)
        if isinstance(root, ast.Name) and root.id in self.arguments:
            return ast.copy_location(call("compared", visited, root.id), node)
        return visited


_HELPERS = {
    **STATEMENT_HELPERS,
    "_ppl_compared": _compared,
    "_ppl_locals": locals,
    "_ppl_read": _read,
    "_ppl_rebinding": _rebinding,
    "_ppl_storing": _storing,
    "_ppl_watching": _watching,
    "_ppl_writing": _writing,
}


def _transform(tree: Definition) -> Definition:
    statements = Watch(tree)
    statements.generic_visit(tree)
    return Expressions(statements.arguments).visit(tree)


def _transform_helper(tree: Definition) -> Definition:
    return Expressions(set()).visit(tree)


def watched(function: FunctionType) -> FunctionType | None:
    """Return a model's function as a survey runs it; None without its source."""
    return recompile(function, _transform, _HELPERS)
