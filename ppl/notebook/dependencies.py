"""Which of a model's variables each one reads, found by following names through its source.

One run of the model says which statements execute and what they declare. The syntax tree says
what flows into them, so a loop is one node, and branches and discrete variables need no care.
"""

import ast
import inspect
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

from ppl.errors import Location
from ppl.language.data.table import BoundFrame
from ppl.language.model import Model
from ppl.language.running.layout import FIXED, Layout, Variable
from ppl.language.syntax.rewrite import StatementRewriter
from ppl.tracing.source import Definition, definition_of

#: The nodes on which each local name depends. A column of an argument counts as one: `df.x`.
Names = dict[str, frozenset[str]]

_ABOUT_SHAPE = {"shape", "size", "ndim", "dtype", "len", "zeros_like", "ones_like", "empty_like"}
_PARTS = (ast.Subscript, ast.Attribute, ast.Starred)


@dataclass
class Vertex:
    """A variable with all of its statements, a submodel, a factor, or an array of data."""

    kind: str
    shape: tuple[int, ...] | None = None
    parents: set[str] = field(default_factory=set)
    statements: list[ast.stmt] = field(default_factory=list)


def dependencies(model: Model, layout: Layout) -> dict[str, Vertex] | None:
    """Return the nodes by name, data first and then in source order; None without the source."""
    function = inspect.unwrap(model._definition._function)
    tree = definition_of(function)
    if not isinstance(tree, ast.FunctionDef):
        return None
    data = _data(model._arguments)
    flow = _Flow(tree, function.__code__.co_filename, layout)
    flow.block(tree.body, data, frozenset())
    read = {parent for node in flow.nodes.values() for parent in node.parents}
    return {name: Vertex("data") for name in data if name in read - set(flow.nodes)} | flow.nodes


def _data(values: Mapping[Any, Any], prefix: str = "") -> Names:
    """Give a node of its own to each array, and to each column of a table or dict."""
    names: Names = {}
    for key, value in values.items():
        name = f"{prefix}{key}"
        is_setting = value is None or callable(value) or isinstance(value, Number | str)
        names[name] = frozenset() if is_setting else frozenset([name])
        if isinstance(value, BoundFrame):
            names |= _data(dict.fromkeys(value.names, ()), f"{name}.")
        elif isinstance(value, Mapping):
            names |= _data(value, f"{name}.")
    return names


class _Flow:
    """Runs a function on sets of nodes in place of values."""

    def __init__(self, tree: Definition, file: str, layout: Layout) -> None:
        self.nodes: dict[str, Vertex] = {}
        self._language = StatementRewriter(tree)
        self._factors = {at.line: name for at, name in layout.factors.items() if at.file == file}
        self._by_line: dict[int, list[Variable]] = {}
        self._submodels: set[str] = set()

        def is_own(at: Location) -> bool:
            return at.file == file and tree.lineno <= at.line <= (tree.end_lineno or at.line)

        for variable in layout.variables.values():
            for at in {statement.location for statement in variable.statements.examples()}:
                if is_own(at):
                    self._by_line.setdefault(at.line, []).append(variable)
                else:
                    self._submodels.add(_stem(variable.name))

    def block(self, body: list[ast.stmt], names: Names, control: frozenset[str]) -> Names:
        """Return `names` after `body`. `control` is what decides whether `body` runs."""
        names = dict(names)
        for statement in body:
            match statement:
                case ast.If(test, taken, otherwise):
                    inner = control | _reads(test, names)
                    names = _merged(self.block(arm, names, inner) for arm in (taken, otherwise))
                case ast.For(iter=head) | ast.While(test=head):
                    before = None
                    while names != before:  # Until every earlier iteration has had its effect.
                        before, inner = dict(names), control | _reads(head, names)
                        if isinstance(statement, ast.For):
                            _write(statement.target, inner, names)
                        names = _merged([before, self.block(statement.body, names, inner)])
                    names = self.block(statement.orelse, names, control)
                case ast.With() | ast.Try() | ast.Match():
                    if isinstance(statement, ast.Match):
                        control |= _reads(statement.subject, names)
                    for part in _blocks(statement):
                        names = _merged([names, self.block(part, names, control)])
                case ast.FunctionDef(name):
                    names[name] = _reads(statement, names)
                case _:
                    self._simple(statement, names, control)
        return names

    def _simple(self, statement: ast.stmt, names: Names, control: frozenset[str]) -> None:
        for part in ast.walk(statement):
            if isinstance(part, ast.NamedExpr):
                _write(part.target, control | _reads(part.value, names), names)
        match statement:
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(statement, target, value, names, control)
            case ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(statement, target, value, names, control)
            case ast.AugAssign(target):
                _write(target, control | _reads(statement, names), names)
            case ast.Expr(ast.Call() as call):
                reads = control | _reads(call, names)
                line = statement.lineno
                if called := [v for v in self._by_line.get(line, ()) if v.is_call]:
                    self._declare(called[0].name, _node(called), statement, reads)
                elif line in self._factors:
                    self._declare(self._factors[line], Vertex("factor"), statement, reads)
                elif isinstance(call.func, ast.Attribute):
                    # `items.append(x)` writes to `items`, and `np.fill_diagonal(K, x)` to `K`.
                    holders = (_split(part, names)[0] for part in (call.func, *call.args[:1]))
                    _store(next((h for h in holders if h in names), ""), reads, names, whole=False)

    def _assign(
        self,
        statement: ast.stmt,
        target: ast.expr,
        value: ast.expr,
        names: Names,
        control: frozenset[str],
    ) -> None:
        reads = control | _reads(value, names)
        if self._language.assignment(target, value, statement):
            holder, keys = _split(target, names)
            root = _stem(holder)
            reads = reads.union(*(_reads(key, names) for key in keys))
            declared = [v for v in self._by_line.get(statement.lineno, ()) if _stem(v.name) == root]
            if declared or root in self._submodels:
                name = declared[0].name if len(declared) == 1 else holder
                self._declare(name, _node(declared), statement, reads)
                # Whatever reads it next depends on this node, and on its parents only through it.
                _store(holder, frozenset([name]), names, whole=not keys)
                return
        _write(target, reads, names)

    def _declare(self, name: str, new: Vertex, statement: ast.stmt, reads: frozenset[str]) -> None:
        node = self.nodes.setdefault(name, new)
        if node.kind != "fixed":
            node.parents |= reads
        if statement not in node.statements:
            node.statements.append(statement)


def _node(variables: list[Variable]) -> Vertex:
    if not variables:
        return Vertex("submodel")
    first = variables[0]
    shape = first.shape if len(variables) == 1 else None
    if first.distribution is None:
        return Vertex("deterministic", shape)
    if first.has_data:
        return Vertex("observed", shape)
    return Vertex("fixed" if first.roles == {FIXED} else "latent", shape)


def _stem(name: str) -> str:
    """Return the local name that holds a variable such as `a[0].scale`."""
    return re.split(r"[.\[]", name)[0]


def _name(tree: ast.AST, names: Names) -> str | None:
    """Return the name of `x`, or of the column `df["x"]` or `df.x`; None for other expressions."""
    match tree:
        case ast.Name(name):
            return name
        case ast.Subscript(table, ast.Constant(str(column))) | ast.Attribute(table, column):
            name = f"{_name(table, names)}.{column}"
            return name if name in names else None
    return None


def _split(target: ast.expr, names: Names) -> tuple[str, list[ast.expr]]:
    """Split `x[i][j]` into `"x"` and the expressions `j` and `i`."""
    keys = []
    while not _name(target, names) and isinstance(target, _PARTS):
        keys.append(getattr(target, "slice", ast.Constant(None)))
        target = target.value
    return _name(target, names) or "", keys


def _reads(tree: ast.AST, names: Names) -> frozenset[str]:
    """Return the nodes on which a value depends. No shape depends on a variable's value."""
    if name := _name(tree, names):
        return names.get(name, frozenset())
    match tree:
        case ast.Attribute(attr=name) | ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if (
            name in _ABOUT_SHAPE
        ):
            return frozenset()
        case ast.Call(ast.Attribute(distribution, "expand")):
            return _reads(distribution, names)
    for generator in getattr(tree, "generators", ()):  # A comprehension has names of its own.
        names = dict(names)
        _write(generator.target, _reads(generator.iter, names), names)
    return frozenset().union(*(_reads(child, names) for child in ast.iter_child_nodes(tree)))


def _write(target: ast.expr, reads: frozenset[str], names: Names) -> None:
    """Record an assignment. What is written to a part of an array also depends on its index."""
    if isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            _write(item, reads, names)
    else:
        holder, keys = _split(target, names)
        _store(holder, reads.union(*(_reads(key, names) for key in keys)), names, whole=not keys)


def _store(holder: str, reads: frozenset[str], names: Names, whole: bool) -> None:
    """Record a write to all or part of `holder`, and so to its columns or to its table."""
    names.setdefault(holder, reads)
    for name, before in names.items():
        if f"{name}.".startswith(f"{holder}."):
            names[name] = reads if whole else reads | before
        elif holder.startswith(f"{name}."):
            names[name] = reads | before


def _blocks(statement: ast.AST) -> Iterable[list[ast.stmt]]:
    clauses = [*getattr(statement, "handlers", ()), *getattr(statement, "cases", ())]
    for holder in (statement, *clauses):
        yield from (getattr(holder, part, []) for part in ("body", "orelse", "finalbody"))


def _merged(alternatives: Iterable[Names]) -> Names:
    merged: Names = {}
    for names in alternatives:
        for name, reads in names.items():
            merged[name] = reads | merged.get(name, frozenset())
    return merged
