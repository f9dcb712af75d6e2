"""Turning a function's blocks into functions, so that a `Flow` decides which of them run.

    if test:                     def _ppl_block_1():
        x = 1                        nonlocal x
    else:                            x = 1
        return y                 def _ppl_block_2():
                                     return _ppl_flow.leave("return", y)
                                 if _ppl_flow.branch(test, _ppl_block_1, _ppl_block_2):
                                     return True

A block returns True if no path goes on past its end. Every variable becomes a cell, which the
flow can save, restore and merge. The tree has been through `intercept` already.
"""

import ast
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ppl.tracing.adoption import is_sequence
from ppl.tracing.control.syntax.comprehensions import Comprehensions
from ppl.tracing.source import Definition

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# These would mean something else inside a block's function.
_BOUND_TO_FRAME = (ast.Yield, ast.YieldFrom, ast.Await, ast.Global)
_READING_FRAME = {"super", "locals", "vars", "eval", "exec"}


def with_flow(tree: Definition, is_model: bool = False) -> Definition:
    """Rewrite a function, and those inside it."""
    if any(map(_needs_its_frame, _body_nodes(tree))):
        return with_inner_flow(tree)
    if isinstance(tree, ast.FunctionDef):
        tree.body = Comprehensions(_indexable).generic_visit(ast.Module(tree.body, [])).body  # type: ignore[attr-defined]
    own = _body_nodes(with_inner_flow(tree))
    _Expressions().generic_visit(tree)
    has_blocks = any(isinstance(node, ast.If | ast.For | ast.While | ast.Assert) for node in own)
    if isinstance(tree, ast.FunctionDef) and has_blocks:
        tree.body = _Blocks(tree).function_body(tree, own, is_model)
    return tree


def with_inner_flow(tree: Definition) -> Definition:
    """Rewrite only the functions inside a function. They cannot be rewritten when called."""
    for node in _body_nodes(tree):
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            with_flow(node)
    return tree


def _body_nodes(tree: Definition) -> list[ast.AST]:
    return list(_own_nodes([tree.body] if isinstance(tree, ast.Lambda) else tree.body))


def _own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk code without entering the functions and classes that it defines."""
    for node in roots:
        yield node
        if not isinstance(node, _SCOPES):
            yield from _own_nodes(ast.iter_child_nodes(node))


def _needs_its_frame(node: ast.AST) -> bool:
    return (
        isinstance(node, _BOUND_TO_FRAME)
        or bool(getattr(node, "finalbody", None))  # It would not run for a path that has left.
        or (isinstance(node, ast.Name) and node.id in _READING_FRAME)
    )


def _assigned(body: Sequence[ast.AST], in_place: bool = True) -> list[str]:
    """List the names that statements bind. `x += y` counts only with `in_place`."""
    nodes = list(_own_nodes(body))
    others = [node.target for node in nodes if isinstance(node, ast.comprehension)]
    others += [node.target for node in nodes if isinstance(node, ast.AugAssign) and not in_place]
    skipped = set(_own_nodes(others))
    names: list[str | None] = []
    for node in nodes:
        match node:
            case ast.Name(name, ast.Store() | ast.Del()) if node not in skipped:
                names.append(name)
            case ast.FunctionDef(name) | ast.AsyncFunctionDef(name) | ast.ClassDef(name):
                names.append(name)
            case ast.alias(name, asname):
                names.append(asname or name.partition(".")[0])
            case ast.ExceptHandler() | ast.MatchAs() | ast.MatchStar():
                names.append(node.name)
            case ast.MatchMapping():
                names.append(node.rest)
    return [name for name in dict.fromkeys(names) if name]


def _written(body: Sequence[ast.stmt]) -> list[str]:
    """List the names of the arrays and objects that statements evidently write into."""
    names = []
    for node in _own_nodes(body):
        if isinstance(node, ast.AugAssign):
            names.append(_root(node.target))
        elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.append(_root(node))
    return [name for name in dict.fromkeys(names) if name]


def _root(node: ast.expr) -> str | None:
    node = node.value if isinstance(node, ast.Attribute) else node
    while isinstance(node, ast.Subscript) or _is_helper(node, "getitem"):
        node = node.args[0] if isinstance(node, ast.Call) else node.value  # type: ignore[attr-defined]
    return node.id if isinstance(node, ast.Name) else None


def _appended(body: Sequence[ast.stmt]) -> tuple[list[str], list[str]]:
    """List the names that occur as `name.append`: those in no other way, and the others."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    lists = [n.value for n in nodes if isinstance(n, ast.Attribute) and n.attr == "append"]
    used = {node.id for node in nodes if isinstance(node, ast.Name) and node not in lists}
    names = {node.id: None for node in lists if isinstance(node, ast.Name)}
    return [name for name in names if name not in used], [name for name in names if name in used]


def _read_first(body: Sequence[ast.stmt]) -> list[str]:
    """List the names that are read on or before the first line that binds them."""
    nodes = list(_own_nodes(body))
    updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    uses = sorted(
        (
            getattr(node, "lineno", 0),
            not (isinstance(node.ctx, ast.Load) or node in updated),
            node.id,
        )
        for node in nodes
        if isinstance(node, ast.Name)
    )
    firsts = {name: is_bound for _, is_bound, name in reversed(uses)}
    return [name for name, is_bound in firsts.items() if not is_bound]


def _is_helper(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == f"_ppl_{name}"


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def _helper(name: str, at: ast.AST, *args: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(_name(f"_ppl_{name}"), list(args), []), at)


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def _deferred(value: ast.expr) -> ast.Lambda:
    return ast.copy_location(ast.Lambda(_parameters(), value), value)


class _Expressions(ast.NodeTransformer):
    """Rewrites the expressions that choose: `and`, `or`, `not`, `a if c else b`, `a < b < c`."""

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, _SCOPES):
            return node
        self.generic_visit(node)
        if not isinstance(node, ast.BoolOp | ast.IfExp | ast.Compare | ast.UnaryOp):
            return node
        if isinstance(node, ast.UnaryOp):
            return _helper("not", node, node.operand) if isinstance(node.op, ast.Not) else node
        if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
            return node  # In a lambda it would bind another variable.
        if isinstance(node, ast.IfExp):
            return _helper("choose", node, node.test, _deferred(node.body), _deferred(node.orelse))
        if isinstance(node, ast.Compare):
            return _unchained(node)
        result, *others = node.values
        for value in others:
            result = _helper(type(node.op).__name__, node, result, _deferred(value))
        return result


def _unchained(node: ast.Compare) -> ast.expr:
    """Spell `a < b < c` as `a < b and b < c`, with `b` evaluated once."""
    if len(node.ops) == 1:
        return node
    left, middle = _name("_ppl_left"), _name("_ppl_middle")
    rest = ast.copy_location(ast.Compare(middle, node.ops[1:], node.comparators[1:]), node)
    first = ast.Compare(left, node.ops[:1], [middle])
    both = ast.Lambda(
        _parameters(left.id, middle.id), _helper("And", node, first, _deferred(_unchained(rest)))
    )
    return ast.copy_location(ast.Call(both, [node.left, node.comparators[0]], []), node)


class _Blocks(ast.NodeTransformer):
    """Rewrites the statements of one function."""

    def __init__(self, tree: ast.FunctionDef) -> None:
        self._numbers = itertools.count()
        self._reads = _reads([tree])

    def function_body(
        self, tree: ast.FunctionDef, own: Sequence[ast.AST], is_model: bool
    ) -> list[ast.stmt]:
        outer = [node for node in own if isinstance(node, ast.Nonlocal)]
        known = {name for node in outer for name in node.names}
        known |= {node.arg for node in ast.walk(tree.args) if isinstance(node, ast.arg)}
        # An annotation makes a variable local without giving it a value.
        variables = [
            ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1)
            for name in _assigned(tree.body)
            if name not in known
        ]
        first = tree.body[0]
        block = self._block(tree.body, first, "_ppl_flow")
        run = _helper("run", first, _name(block.name), ast.Constant(is_model))
        return [*outer, *variables, block, ast.copy_location(ast.Return(run), first)]

    def _block(self, body: Sequence[ast.stmt], at: ast.AST, *parameters: str) -> ast.FunctionDef:
        names = _assigned(body)
        statements: list[ast.stmt] = [ast.Nonlocal(names)] if names else []
        for result in map(self.visit, body):
            statements += result if isinstance(result, list) else [result]
        name = f"_ppl_block_{next(self._numbers)}"
        block: ast.FunctionDef = ast.parse(f"def {name}(): pass").body[0]  # type: ignore[assignment]
        block.args, block.body = _parameters(*parameters), statements or [ast.Pass()]
        return ast.copy_location(block, at)

    def _flow(self, method: str, at: ast.AST, *args: ast.expr) -> ast.Call:
        function = ast.Attribute(_name("_ppl_flow"), method, ast.Load())
        # On the first line alone, which is where a traceback should point.
        place = {"lineno": at.lineno, "end_lineno": at.lineno}  # type: ignore[attr-defined]
        place |= dict.fromkeys(["col_offset", "end_col_offset"], at.col_offset)  # type: ignore[attr-defined]
        return ast.Call(function, list(args), [], **place)

    def _running(
        self, method: str, at: ast.stmt, blocks: Sequence[ast.FunctionDef], *args: ast.expr
    ) -> list[ast.stmt]:
        call = self._flow(method, at, *args, *(_name(block.name) for block in blocks))
        stop = ast.If(call, [ast.Return(ast.Constant(True))], [])
        return [*blocks, ast.copy_location(stop, at)]

    def _leaving(self, kind: str, at: ast.stmt, *value: ast.expr) -> ast.stmt:
        return ast.copy_location(
            ast.Return(self._flow("leave", at, ast.Constant(kind), *value)), at
        )

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*_SCOPES, ast.expr)) else super().visit(node)

    def visit_Nonlocal(self, node: ast.Nonlocal) -> ast.stmt:
        return ast.Pass()

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return ast.copy_location(plain, node)

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        return self._leaving("return", node, node.value or ast.Constant(None))

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return self._leaving("break", node)

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return self._leaving("continue", node)

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        node.exc = node.exc and _helper("raised", node, _deferred(node.exc))
        return node

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        error = ast.Call(_name("AssertionError"), [node.msg] if node.msg else [], [])
        failure = ast.copy_location(ast.Raise(error, None), node)
        return self.visit_If(ast.copy_location(ast.If(node.test, [], [failure]), node))

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        blocks = [self._block(body, node) for body in (node.body, node.orelse)]
        return self._running("branch", node, blocks, node.test)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        items, place = node.iter.args  # type: ignore[attr-defined]
        body = [ast.copy_location(ast.Assign([node.target], _name("_ppl_item")), node), *node.body]
        facts = self._facts(place, body)
        blocks = [self._block(body, node, "_ppl_item"), self._block(node.orelse, node)]
        return self._running("each", node, blocks, facts, _indexable(items))

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        test = ast.copy_location(ast.If(node.test, [], [_Done(**_position(node))]), node)
        body = [test, *node.body]
        facts = self._facts(ast.Constant(hash(ast.dump(node, include_attributes=True))), body)
        blocks = [self._block(body, node), self._block(node.orelse, node)]
        return self._running("repeat", node, blocks, facts)

    def _facts(self, place: ast.expr, body: Sequence[ast.stmt]) -> ast.expr:
        """Spell the fields of a `LoopFacts`."""
        assigned, elsewhere = _assigned(body), self._reads - _reads(body)
        temporary = [name for name in assigned if name not in elsewhere]
        read_first = [name for name in _read_first(body) if name in assigned]
        names = [assigned, _assigned(body, False), _written(body), *_appended(body)]
        names += [read_first, temporary]
        own = [tuple(name for name in some if not name.startswith("_ppl_")) for some in names]
        return ast.Tuple([place, *map(ast.Constant, own)], ast.Load())  # type: ignore[arg-type]

    def visit__Done(self, node: ast.stmt) -> ast.stmt:
        return self._leaving("done", node)


class _Done(ast.stmt):
    """The end of a `while` whose test is false, which unlike `break` leads to its `else`."""


def _position(node: ast.stmt) -> dict[str, int]:
    return {name: getattr(node, name) for name in node._attributes}


def _reads(body: Sequence[ast.stmt]) -> Counter[str]:
    """Count the uses of each name. One that is `nonlocal` may be read by others."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    names = [n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
    names += [
        n.target.id
        for n in nodes
        if isinstance(n, ast.AugAssign) and isinstance(n.target, ast.Name)
    ]
    return Counter(names + [name for n in nodes if isinstance(n, ast.Nonlocal) for name in n.names])


def _indexable(items: ast.expr) -> ast.expr:
    """Keep `range`, `enumerate` and the like from hiding what they go through."""
    match items:
        case ast.Call(ast.Call(args=[function]) as resolved) if is_sequence(
            function
        ) and _is_helper(resolved, "resolve"):
            items.func = _helper("sequence", resolved, function)
            items.args = list(map(_indexable, items.args))
    return items
