"""Which of a model's variables each one reads, found by following names through its source.

One run of the model says which statements execute and what they declare. The syntax tree says
what flows into them, so a loop is one node, and branches and discrete variables need no care.
"""

import ast
import inspect
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Number

from ppl.errors import Location
from ppl.language.layout import FIXED, Layout, Variable
from ppl.language.model import Model
from ppl.language.rewrite import Statements
from ppl.tracing.source import Definition, definition_of

#: The nodes on which each local name depends.
Names = dict[str, frozenset[str]]

_ABOUT_SHAPE = {"shape", "size", "ndim", "dtype", "len", "zeros_like", "ones_like", "empty_like"}


@dataclass
class Node:
    """A variable with all of its statements, a submodel, a factor, or an array of data."""

    kind: str
    shape: tuple[int, ...] | None = None
    parents: set[str] = field(default_factory=set)
    statements: list[ast.stmt] = field(default_factory=list)


def dependencies(model: Model, layout: Layout) -> dict[str, Node] | None:
    """Return the nodes by name, data first and then in source order; None without the source."""
    function = inspect.unwrap(model._definition._function)
    tree = definition_of(function)
    if not isinstance(tree, ast.FunctionDef):
        return None
    data = [
        name
        for name, value in model._arguments.items()
        if not (value is None or callable(value) or isinstance(value, Number | str))
    ]
    flow = _Flow(tree, function.__code__.co_filename, layout)
    flow.block(tree.body, {name: frozenset([name]) for name in data}, frozenset())
    read = {parent for node in flow.nodes.values() for parent in node.parents}
    return {name: Node("data") for name in data if name in read - set(flow.nodes)} | flow.nodes


class _Flow:
    """Runs a function on sets of nodes in place of values."""

    def __init__(self, tree: Definition, file: str, layout: Layout) -> None:
        self.nodes: dict[str, Node] = {}
        self._language = Statements(tree)
        self._factors = {at.line: name for at, name in layout.factors.items() if at.file == file}
        self._by_line: dict[int, list[Variable]] = {}
        self._submodels: set[str] = set()

        def is_own(at: Location) -> bool:
            return at.file == file and tree.lineno <= at.line <= (tree.end_lineno or at.line)

        for variable in layout.variables.values():
            for at in {statement.location for statement in variable.statements.values()}:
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
                    self._declare(self._factors[line], Node("factor"), statement, reads)
                elif isinstance(call.func, ast.Attribute):  # Such as `items.append(x)`.
                    _write(call.func, reads, names)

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
            root, keys = _split(target)
            reads = reads.union(*(_reads(key, names) for key in keys))
            declared = [v for v in self._by_line.get(statement.lineno, ()) if _stem(v.name) == root]
            if declared or root in self._submodels:
                name = declared[0].name if len(declared) == 1 else root
                self._declare(name, _node(declared), statement, reads)
                # Whatever reads it next depends on this node, and on its parents only through it.
                names[root] = frozenset([name]).union(names.get(root, ()) if keys else ())
                return
        _write(target, reads, names)

    def _declare(self, name: str, new: Node, statement: ast.stmt, reads: frozenset[str]) -> None:
        node = self.nodes.setdefault(name, new)
        if node.kind != "fixed":
            node.parents |= reads
        if statement not in node.statements:
            node.statements.append(statement)


def _node(variables: list[Variable]) -> Node:
    if not variables:
        return Node("submodel")
    first = variables[0]
    shape = first.shape if len(variables) == 1 else None
    if first.distribution is None:
        return Node("deterministic", shape)
    if first.has_data:
        return Node("observed", shape)
    return Node("fixed" if first.roles == {FIXED} else "latent", shape)


def _stem(name: str) -> str:
    """Return the local name that holds a variable such as `a[0].scale`."""
    return re.split(r"[.\[]", name)[0]


def _split(target: ast.expr) -> tuple[str, list[ast.expr]]:
    """Split `x.a[i][j]` into `"x"` and the expressions `j` and `i`."""
    keys = []
    while isinstance(target, ast.Subscript | ast.Attribute | ast.Starred):
        keys.append(getattr(target, "slice", ast.Constant(None)))
        target = target.value
    return getattr(target, "id", ""), keys


def _reads(tree: ast.AST, names: Names) -> frozenset[str]:
    """Return the nodes on which a value depends. No shape depends on a variable's value."""
    match tree:
        case ast.Name(name):
            return names.get(name, frozenset())
        case ast.Attribute(attr=name) | ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if (
            name in _ABOUT_SHAPE
        ):
            return frozenset()
    for generator in getattr(tree, "generators", ()):  # A comprehension has names of its own.
        names = dict(names)
        _write(generator.target, _reads(generator.iter, names), names)
    return frozenset().union(*(_reads(child, names) for child in ast.iter_child_nodes(tree)))


def _write(target: ast.expr, reads: frozenset[str], names: Names) -> None:
    """Record an assignment. One to a part of an array adds to what the whole depends on."""
    if isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            _write(item, reads, names)
    elif isinstance(target, ast.Name):
        names[target.id] = reads
    else:
        root, _ = _split(target)
        names[root] = reads | _reads(target, names)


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
