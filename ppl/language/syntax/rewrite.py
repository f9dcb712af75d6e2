"""Rewrite a model's statements into calls, which name their target and line.

    x = ~D                    x = _ppl_assign("x", line, D, x)
    x[i][j] = ~D              _ppl_assign_part("x", line, D, x, (i, j))
    t = deterministic(value)  t = _ppl_assign("t", line, _ppl_record(deterministic, value), t)

Whether `D` is a distribution, and `x` data, is decided when the call runs.
"""

import ast
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

from ppl.tracing.interception import key_expression, load
from ppl.tracing.source import Definition


def beneath_decorators(
    function: FunctionType, rewrite: Callable[[FunctionType], FunctionType | None]
) -> FunctionType | None:
    """Rewrite the innermost function of a stack of wrappers, and wrap it as it was wrapped."""
    inner = getattr(function, "__wrapped__", None)
    if inner is None:
        return rewrite(function)
    cells = function.__closure__ or ()
    holding = [_holds(cell, inner) for cell in cells]
    rewritten = (
        any(holding) and isinstance(inner, FunctionType) and beneath_decorators(inner, rewrite)
    )
    if not rewritten:
        return None
    closure = tuple(CellType(rewritten) if h else c for c, h in zip(cells, holding, strict=True))
    wrapper = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, closure
    )
    wrapper.__kwdefaults__ = function.__kwdefaults__
    return wrapper


def _holds(cell: CellType, value: object) -> bool:
    try:
        return cell.cell_contents is value
    except ValueError:  # The cell is not yet bound.
        return False


def call(helper: str, *arguments: ast.expr | str | int | None) -> ast.Call:
    """Build a call of one of the helpers that rewritten code closes over."""
    nodes = [a if isinstance(a, ast.expr) else ast.Constant(a) for a in arguments]
    return ast.Call(ast.Name(f"_ppl_{helper}", ast.Load()), nodes, [])


def argument_names(tree: Definition) -> set[str]:
    return {node.arg for node in ast.walk(tree.args) if isinstance(node, ast.arg)}


class StatementRewriter(ast.NodeTransformer):
    """Rewrites the statements of one function, and leaves the functions inside it alone."""

    def __init__(self, tree: Definition) -> None:
        self.arguments = argument_names(tree)

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_AsyncFunctionDef = visit_ClassDef = visit_FunctionDef

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        if len(node.targets) == 1 and (found := self.assignment(node.targets[0], node.value, node)):
            return found
        root, keys = path_of(node.targets[0])
        is_argument = isinstance(root, ast.Name) and root.id in self.arguments
        if is_argument and isinstance(node.value, ast.Call):  # Perhaps the `~` was forgotten.
            name, key = (
                ast.unparse(root),
                keys[0] if keys and type(keys[0]) is ast.Constant else None,
            )
            node.value = call("rebinding", node.value, name, load(name), key)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return (node.value and self.assignment(node.target, node.value, node)) or node

    def assignment(self, target: ast.expr, value: ast.expr, node: ast.stmt) -> ast.stmt | None:
        """Return the rewritten form of `target = value`, or None if it declares nothing."""
        result: ast.stmt
        if isinstance(value, ast.IfExp):
            arms = [self.assignment(target, arm, node) for arm in (value.body, value.orelse)]
            if not any(arms):
                return None
            body = arms[0] or ast.Assign([target], value.body)
            result = ast.If(value.test, [body], [arms[1] or ast.Assign([target], value.orelse)])
            return ast.copy_location(result, node)
        operand = _operand(value)
        root, keys = path_of(target)
        if operand is None or not isinstance(root, ast.Name):
            return None
        if keys:
            holder, path = ast.Name(root.id, ast.Load()), ast.Tuple(keys, ast.Load())
            otherwise = ast.Assign([target], call("ordinary", load(_OPERAND)))
            declare = call("assign_part", root.id, node.lineno, load(_OPERAND), holder, path)
            kept = ast.NamedExpr(ast.Name(_OPERAND, ast.Store()), operand)
            result = ast.If(call("declares", kept), [ast.Expr(declare)], [otherwise])
        else:
            current = load(root.id) if root.id in self.arguments else None
            value = call("assign", root.id, node.lineno, operand, current)
            result = ast.Assign([target], value)
        return ast.copy_location(result, node)


_OPERAND = "_ppl_operand"


def _operand(value: ast.expr) -> ast.expr | None:
    match value:
        case ast.UnaryOp(op=ast.Invert()):
            return value.operand
        case ast.Call(
            func=ast.Name(id="deterministic") | ast.Attribute(attr="deterministic"),
            args=[argument],
            keywords=[],
        ):
            return call("record", value.func, argument)
    return None


def path_of(target: ast.expr) -> tuple[ast.expr, list[ast.expr]]:
    """Split `x.a[i]` into `x` and the keys `"a", i`."""
    keys: list[ast.expr] = []
    while isinstance(target, ast.Subscript | ast.Attribute):
        is_item = isinstance(target, ast.Subscript)
        node: Any = target
        keys.insert(0, key_expression(node.slice) if is_item else ast.Constant(node.attr))
        target = target.value
    return target, keys
