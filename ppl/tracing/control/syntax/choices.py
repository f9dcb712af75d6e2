"""Turning expressions that choose, such as `a if test else b`, into calls that can be traced."""

import ast

from ppl.tracing.control.syntax.nodes import (
    SCOPES,
    call_helper,
    deferred,
    load,
    parameter_list,
)


class Choices(ast.NodeTransformer):
    """Rewrites the expressions that choose: `and`, `or`, `not`, `a if c else b`, `a < b < c`."""

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, SCOPES):
            return node
        self.generic_visit(node)
        if not isinstance(node, ast.BoolOp | ast.IfExp | ast.Compare | ast.UnaryOp):
            return node
        if isinstance(node, ast.UnaryOp):
            return call_helper("not", node, node.operand) if isinstance(node.op, ast.Not) else node
        if any(isinstance(part, ast.NamedExpr) for part in ast.walk(node)):
            return node  # In a lambda it would bind another variable.
        if isinstance(node, ast.IfExp):
            return call_helper(
                "choose", node, node.test, deferred(node.body), deferred(node.orelse)
            )
        if isinstance(node, ast.Compare):
            return _unchained(node)
        result, *others = node.values
        for value in others:
            result = call_helper(type(node.op).__name__, node, result, deferred(value))
        return result


def _unchained(node: ast.Compare) -> ast.expr:
    """Spell `a < b < c` as `a < b and b < c`, with `b` evaluated once."""
    if len(node.ops) == 1:
        return node
    left, middle = load("_ppl_left"), load("_ppl_middle")
    rest = ast.copy_location(ast.Compare(middle, node.ops[1:], node.comparators[1:]), node)
    first = ast.Compare(left, node.ops[:1], [middle])
    both = ast.Lambda(
        parameter_list(left.id, middle.id),
        call_helper("And", node, first, deferred(_unchained(rest))),
    )
    return ast.copy_location(ast.Call(both, [node.left, node.comparators[0]], []), node)
