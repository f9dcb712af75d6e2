"""Compile a live function again from its source, after a change to its syntax tree."""

import __future__

import ast
import copy
import dis
import linecache
import os
import pickle
import re
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

Definition = ast.FunctionDef | ast.Lambda
Transform = Callable[[Any], Any]

# How a call is prepared depends on which imports the compiler saw beside the function.
_INCIDENTAL = {"PUSH_NULL", "EXTENDED_ARG", "NOP", "NOT_TAKEN"}
_parsing = threading.RLock()
_UNINDENTED = re.compile(r"(@.*\n)*def .*(\n(?![\w@]).*)*")
_JUMPS = {*dis.hasjrel, *dis.hasjabs}


class _Source(NamedTuple):
    """A code object's verified syntax tree, and the versions compiled from it."""

    #: Pickled, since loading is the quickest way to a private copy. None without source.
    tree: bytes | None
    versions: dict[tuple[Transform, tuple[str, ...]], CodeType]


# Keyed by identity, because equal code objects may come from different files.
_sources: dict[int, _Source] = {}
# The text of the file, for code that came from another process.
_adopted: dict[int, str] = {}


def recompile(
    function: FunctionType, transform: Transform, helpers: Mapping[str, object]
) -> FunctionType | None:
    """Return `function` as rewritten by `transform`, or None without trustworthy source.

    `transform` takes and returns an `ast.FunctionDef` or `ast.Lambda`, and must depend on nothing
    else, since its result is cached. The new function keeps the file name, line numbers, globals,
    closure cells and defaults of the old one, and reads each of `helpers` from a cell of its own.
    """
    original = function.__code__
    if id(original) not in _sources:
        found = definition_of(function)
        _sources[id(original)] = _Source(None if found is None else pickle.dumps(found), {})
        weakref.finalize(original, _sources.pop, id(original), None)
    tree, versions = _sources[id(original)]
    if tree is None:
        return None
    key = transform, tuple(helpers)
    if key not in versions:
        changed = ast.fix_missing_locations(transform(pickle.loads(tree)))
        versions[key] = _compile(changed, original, helpers)
    code = versions[key]
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    closure = tuple(
        cells[name] if name in cells else CellType(helpers[name]) for name in code.co_freevars
    )
    result = FunctionType(
        code, function.__globals__, function.__name__, function.__defaults__, closure
    )
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def source_of(code: CodeType, module_globals: dict[str, Any] | None = None) -> str:
    """Return the text of the file or cell that `code` came from; empty if Python kept none."""
    return _adopted.get(id(code)) or "".join(linecache.getlines(code.co_filename, module_globals))


def adopt_source(code: CodeType, text: str) -> None:
    """Take `text` as the source of code from another process, and of the functions inside it."""
    _adopted[id(code)] = text
    weakref.finalize(code, _adopted.pop, id(code), None)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            adopt_source(constant, text)
    name = code.co_filename
    if text and not os.path.isfile(name):  # Tracebacks and messages quote lines from this cache.
        linecache.cache[name] = len(text), None, text.splitlines(keepends=True), name


def definition_of(function: FunctionType) -> Definition | None:
    """Return a private copy of the syntax tree that the function was compiled from."""
    code = function.__code__
    for refresh in (False, True):
        if refresh:
            linecache.checkcache(code.co_filename)
        source = source_of(code, function.__globals__)
        for text in (_excerpt(source, code.co_firstlineno), source):
            for candidate in _definitions(text).get(code.co_firstlineno, ()):
                tree = _bare(candidate)
                renames = _match(tree, code)
                if renames is not None:
                    return _renamed(tree, renames)
    return None


def _excerpt(source: str, line: int) -> str:
    """Guess the text of an unindented function, since parsing a long file takes milliseconds."""
    found = _UNINDENTED.match(source.split("\n", line - 1)[-1])
    return "\n" * (line - 1) + found[0] if found else ""


def _parse(source: str) -> ast.Module:
    with _parsing:  # Python 3.11 fails if one thread builds a tree while another does.
        return ast.parse(source)


@lru_cache(maxsize=16)
def _definitions(source: str) -> dict[int, list[Definition]]:
    """Index a file's functions by their first line, which is that of a decorator if any."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Python gave them at import.
            module = _parse(source)
    except (SyntaxError, ValueError):
        return {}
    found: dict[int, list[Definition]] = {}
    for node in ast.walk(module):
        if isinstance(node, Definition):
            first = [*getattr(node, "decorator_list", ()), node][0]
            found.setdefault(first.lineno, []).append(node)
    return found


def _bare(node: Definition) -> Definition:
    """Copy a definition without the parts that ran outside the function."""
    tree = pickle.loads(pickle.dumps(node))
    tree.args.defaults = []
    tree.args.kw_defaults = [None] * len(tree.args.kwonlyargs)
    for argument in ast.walk(tree.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    if isinstance(tree, ast.FunctionDef):
        tree.decorator_list, tree.returns = [], None
        vars(tree)["type_params"] = []
    return tree


def _compile(tree: Definition, original: CodeType, helpers: Iterable[str] = ()) -> CodeType:
    """Compile a definition inside a function that supplies its free variables."""
    statement: ast.stmt
    if isinstance(tree, ast.Lambda):
        statement = ast.Expr(tree)
    else:
        # Under its own name, it would capture its references to the global of that name.
        statement = tree = copy.copy(tree)
        tree.name = "_ppl_function"
    free = dict.fromkeys([*original.co_freevars, *helpers])
    module: Any = _parse(f"def _ppl_scope({', '.join(free)}): pass")
    module.body[0].body = [ast.copy_location(statement, tree)]
    flags = original.co_flags & __future__.annotations.compiler_flag
    with warnings.catch_warnings(action="ignore"):
        code = compile(module, original.co_filename, "exec", flags, dont_inherit=True)
    for _ in range(2):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code.replace(co_name=original.co_name, co_qualname=original.co_qualname)


def _match(tree: Definition, code: CodeType) -> dict[str, str] | None:
    """Return None unless `tree` compiles to `code`; else the private names that were changed.

    Classes and marimo's cells prefix names that start with an underscore in the bytecode only.
    """
    try:
        candidate = _compile(tree, code)
    except SyntaxError:
        return None
    # pytest expands assertions in the bytecode.
    ignored = {
        line
        for node in ast.walk(tree)
        if isinstance(node, ast.Assert)
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1)
    }
    written, running = list(_steps(candidate, ignored)), list(_steps(code, ignored))
    if len(written) != len(running):
        return None
    renames = {}
    for (operation, operand), (live_operation, live) in zip(written, running, strict=True):
        if operation != live_operation:
            return None
        if operand != live:
            if not (operand.startswith("_") and live.endswith(operand)):
                return None
            renames[operand] = live
    return renames


def _steps(code: CodeType, ignored_lines: set[int]) -> Iterator[tuple[str, str]]:
    """Describe what code does, as operations and operands, in a form fit for comparison."""
    for name in code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]:
        yield "argument", name
    for instruction in dis.get_instructions(code):
        line = instruction.positions and instruction.positions.lineno
        if instruction.opname in _INCIDENTAL or line in ignored_lines:
            continue
        operation = instruction.opname.replace("METHOD", "ATTR").replace("_BORROW", "")
        operand = instruction.argval
        if isinstance(operand, CodeType):
            yield from _steps(operand, ignored_lines)
        elif instruction.opcode in _JUMPS:
            yield operation, ""
        elif isinstance(operand, frozenset):
            yield operation, repr(sorted(map(repr, operand)))
        elif instruction.opcode in dis.hasconst:
            yield operation, repr(operand).rpartition("<locals>.")[2]  # A class's qualified name.
        else:
            for part in operand if isinstance(operand, tuple) else [operand]:
                yield operation, str(part)


def _renamed(tree: Definition, renames: dict[str, str]) -> Definition:
    fields = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.FunctionDef: "name"}
    for node in ast.walk(tree) if renames else ():
        field = fields.get(type(node))
        if field and getattr(node, field) in renames:
            setattr(node, field, renames[getattr(node, field)])
    return tree
