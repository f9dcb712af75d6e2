"""Spelling a comprehension as a `for` statement too, for when it is long or its length is traced.

    sum(f(k) for k in range(n) if k > a)      def _ppl_loop(items):
                                                  total = 0
                                                  for k in items:
                                                      if k > a:
                                                          total = total + f(k)
                                                  return [total]

Which of the two runs is decided at the call. The tree has been through `intercept` already.
"""

import ast
from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import numpy as np

from ppl.tracing.control.loops.sequences import indexable, is_long, plain
from ppl.tracing.control.syntax.nodes import (
    SCOPES,
    load,
)
from ppl.tracing.runs import state

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# No variable of the user's can have this name. It must not start with `_ppl_`, because a flow does
# not save or merge such variables.
_RESULT = "the comprehension"


def comprehend(
    items: Any,
    consumer: object,
    is_intricate: bool,
    as_loop: Callable[[Any], list[Any]],
    as_written: Callable[[Any], Iterable[Any]],
) -> Iterable[Any]:
    """Run a comprehension `as_loop` if a trace gains by that, and otherwise `as_written`.

    `consumer` is the `sum` that it is passed to, if any. For a sum the loop returns a list of just
    the total. `is_intricate` says that the comprehension has a filter or more than one `for`.
    """
    has_flow = state.run.merges if state.run else state.skim and state.skim.is_on
    if has_flow and consumer in (None, sum, np.sum):
        sequence = indexable(items)
        if is_intricate or (sequence and is_long(sequence.length)):
            return as_loop(items)
    return as_written(plain(items))


class Comprehensions(ast.NodeTransformer):
    """Rewrites the comprehensions of one function.

    `kept` rewrites what a comprehension goes through, so that it can take a traced position.
    """

    def __init__(self, kept: Callable[[ast.expr], ast.expr]) -> None:
        self._kept, self._loops = kept, list[ast.stmt]()

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.stmt) and not isinstance(node, SCOPES):
            outer, self._loops = self._loops, []
            self.generic_visit(node)
            own, self._loops = self._loops, outer
            return [*own, node]
        match node:
            case ast.Call(function, [ast.ListComp() | ast.GeneratorExp() as items], []) if (
                consumer := _sum_in(function)
            ):
                node.args = [self._either(items, consumer)]
                return node
            case ast.ListComp(_, generators) if not any(part.ifs for part in generators):
                return self._either(node, None)
        return node if isinstance(node, SCOPES + _COMPREHENSIONS) else self.generic_visit(node)

    def _either(self, node: ast.ListComp | ast.GeneratorExp, consumer: ast.expr | None) -> ast.expr:
        parts = list(ast.walk(node))
        if any(isinstance(part, ast.NamedExpr) for part in parts):
            return node  # In another function it would bind another variable.
        passes: Any = node.generators[0].iter
        items = self._kept(passes.args[0])
        passes.args[0] = load("_ppl_items")
        loop = _loop(deepcopy(node), is_sum=consumer is not None)
        self._loops.append(loop)
        is_nested = sum(isinstance(part, ast.comprehension) for part in parts) > 1
        is_intricate = is_nested or bool(node.generators[0].ifs)
        arguments = [items, deepcopy(consumer) or ast.Constant(None), ast.Constant(is_intricate)]
        arguments += [load(loop.name), ast.Lambda(deepcopy(loop.args), node)]
        call = ast.Call(load("_ppl_comprehend"), arguments, [])
        return ast.fix_missing_locations(ast.copy_location(call, node))


def _sum_in(function: ast.expr) -> ast.expr | None:
    """Return the `sum` or `np.sum` that a call names, beneath our helpers."""
    match function:
        case ast.Call(ast.Name("_ppl_resolve" | "_ppl_adopting"), [inner, *_]):
            return _sum_in(inner)
        case ast.Name("sum") | ast.Attribute(ast.Name(), "sum"):
            return function
    return None


def _loop(node: ast.ListComp | ast.GeneratorExp, is_sum: bool) -> ast.FunctionDef:
    result, target = load(_RESULT), ast.Name(_RESULT, ast.Store())
    body: ast.stmt
    if is_sum:
        body = ast.Assign([target], ast.BinOp(result, ast.Add(), node.elt))
    else:
        body = ast.Expr(ast.Call(ast.Attribute(result, "append", ast.Load()), [node.elt], []))
    for part in reversed(node.generators):
        for test in reversed(part.ifs):
            body = ast.If(test, [body], [])
        body = ast.For(part.target, part.iter, [body], [])
    start = ast.Assign([deepcopy(target)], ast.Constant(0) if is_sum else ast.List([], ast.Load()))
    end = ast.Return(ast.List([load(_RESULT)], ast.Load()) if is_sum else load(_RESULT))
    loop: Any = ast.parse(f"def _ppl_loop_{node.lineno}_{node.col_offset}(_ppl_items): 0").body[0]
    loop.body = [start, body, end]
    ast.copy_location(loop.args.args[0], node)
    return ast.fix_missing_locations(ast.copy_location(loop, node))
