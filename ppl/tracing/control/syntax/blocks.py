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
from collections.abc import Sequence
from typing import Any

from ppl.tracing.adoption import is_sequence
from ppl.tracing.control.syntax.choices import Choices
from ppl.tracing.control.syntax.comprehensions import Comprehensions
from ppl.tracing.control.syntax.names import (
    appended_names,
    assigned_names,
    count_reads,
    names_read_first,
    written_names,
)
from ppl.tracing.control.syntax.nodes import (
    SCOPES,
    call_helper,
    deferred,
    load,
    own_nodes,
    parameter_list,
)
from ppl.tracing.source import Definition

# These would mean something else inside a block's function.
_BOUND_TO_FRAME = (ast.Yield, ast.YieldFrom, ast.Await, ast.Global)
_READING_FRAME = {"super", "locals", "vars", "eval", "exec"}


def with_flow(tree: Definition, is_model: bool = False) -> Definition:
    """Rewrite a function, and those inside it."""
    if any(map(_needs_its_frame, _body_nodes(tree))):
        return with_inner_flow(tree)
    if isinstance(tree, ast.FunctionDef):
        module = ast.Module(tree.body, [])
        Comprehensions(_indexable).generic_visit(module)
        tree.body = module.body
    own = _body_nodes(with_inner_flow(tree))
    Choices().generic_visit(tree)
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
    return list(own_nodes([tree.body] if isinstance(tree, ast.Lambda) else tree.body))


def _needs_its_frame(node: ast.AST) -> bool:
    return (
        isinstance(node, _BOUND_TO_FRAME)
        or bool(getattr(node, "finalbody", None))  # It would not run for a path that has left.
        or (isinstance(node, ast.Name) and node.id in _READING_FRAME)
    )


class _Blocks(ast.NodeTransformer):
    """Rewrites the statements of one function."""

    def __init__(self, tree: ast.FunctionDef) -> None:
        self._numbers = itertools.count()
        self._reads = count_reads([tree])

    def function_body(
        self, tree: ast.FunctionDef, own: Sequence[ast.AST], is_model: bool
    ) -> list[ast.stmt]:
        outer = [node for node in own if isinstance(node, ast.Nonlocal)]
        known = {name for node in outer for name in node.names}
        known |= {node.arg for node in ast.walk(tree.args) if isinstance(node, ast.arg)}
        # An annotation makes a variable local without giving it a value.
        variables = [
            ast.AnnAssign(ast.Name(name, ast.Store()), ast.Constant(None), None, 1)
            for name in assigned_names(tree.body)
            if name not in known
        ]
        first = tree.body[0]
        block = self._block(tree.body, first, "_ppl_flow")
        run = call_helper("run", first, load(block.name), ast.Constant(is_model))
        return [*outer, *variables, block, ast.copy_location(ast.Return(run), first)]

    def _block(self, body: Sequence[ast.stmt], at: ast.AST, *parameters: str) -> ast.FunctionDef:
        names = assigned_names(body)
        statements: list[ast.stmt] = [ast.Nonlocal(names)] if names else []
        for result in map(self.visit, body):
            statements += result if isinstance(result, list) else [result]
        name = f"_ppl_block_{next(self._numbers)}"
        block = ast.parse(f"def {name}(): pass").body[0]  # Its fields vary with Python's version.
        assert isinstance(block, ast.FunctionDef)
        block.args, block.body = parameter_list(*parameters), statements or [ast.Pass()]
        return ast.copy_location(block, at)

    def _flow(self, method: str, at: ast.stmt, *args: ast.expr) -> ast.Call:
        call = ast.Call(ast.Attribute(load("_ppl_flow"), method, ast.Load()), list(args), [])
        # A traceback should point at the statement's first line, and not at its whole body.
        call.lineno = call.end_lineno = at.lineno
        call.col_offset = call.end_col_offset = at.col_offset
        return call

    def _running(
        self, method: str, at: ast.stmt, blocks: Sequence[ast.FunctionDef], *args: ast.expr
    ) -> list[ast.stmt]:
        call = self._flow(method, at, *args, *(load(block.name) for block in blocks))
        stop = ast.If(call, [ast.Return(ast.Constant(True))], [])
        return [*blocks, ast.copy_location(stop, at)]

    def _leaving(self, kind: str, at: ast.stmt, *value: ast.expr) -> ast.stmt:
        call = self._flow("leave", at, ast.Constant(kind), *value)
        return ast.copy_location(ast.Return(call), at)

    def visit(self, node: ast.AST) -> Any:
        return node if isinstance(node, (*SCOPES, ast.expr)) else super().visit(node)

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
        node.exc = node.exc and call_helper("raised", node, deferred(node.exc))
        return node

    def visit_Assert(self, node: ast.Assert) -> list[ast.stmt]:
        error = ast.Call(load("AssertionError"), [node.msg] if node.msg else [], [])
        failure = ast.copy_location(ast.Raise(error, None), node)
        return self.visit_If(ast.copy_location(ast.If(node.test, [], [failure]), node))

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        blocks = [self._block(body, node) for body in (node.body, node.orelse)]
        return self._running("branch", node, blocks, node.test)

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        assert isinstance(node.iter, ast.Call)  # `intercept` has wrapped it, and added its place.
        items, place = node.iter.args
        body = [ast.copy_location(ast.Assign([node.target], load("_ppl_item")), node), *node.body]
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
        assigned, elsewhere = assigned_names(body), self._reads - count_reads(body)
        temporary = [name for name in assigned if name not in elsewhere]
        read_first = [name for name in names_read_first(body) if name in assigned]
        rebound, written = assigned_names(body, in_place=False), written_names(body)
        appended, grown = appended_names(body)
        names = [assigned, rebound, written, appended, grown, read_first, temporary]
        own: list[Any] = [
            tuple(name for name in some if not name.startswith("_ppl_")) for some in names
        ]
        return ast.Tuple([place, *map(ast.Constant, own)], ast.Load())

    def visit__Done(self, node: ast.stmt) -> ast.stmt:
        return self._leaving("done", node)


class _Done(ast.stmt):
    """The end of a `while` whose test is false, which unlike `break` leads to its `else`."""


def _position(node: ast.stmt) -> dict[str, int]:
    return {name: getattr(node, name) for name in node._attributes}


def _indexable(items: ast.expr) -> ast.expr:
    """Have `range`, `enumerate` and the like give an `Indexable`, which takes a traced position."""
    match items:
        case ast.Call(ast.Call(ast.Name("_ppl_resolve"), [function])) if is_sequence(function):
            items.func = call_helper("sequence", items.func, function)
            items.args = list(map(_indexable, items.args))
    return items
