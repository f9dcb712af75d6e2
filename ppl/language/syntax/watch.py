"""The version of a model's function that a survey runs, which reports on its ordinary code too."""

import ast
import itertools
import operator
from functools import partial
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import Any

import numpy as np

import distributions
from ppl.errors import calling_location, is_user_file
from ppl.language.checking import expressions
from ppl.language.checking.call_advice import checked_call
from ppl.language.checking.expressions import current_log
from ppl.language.checking.loop_limits import passes
from ppl.language.syntax.rewrite import Statements, call, key_expression, path_of
from ppl.language.syntax.statements import STATEMENT_HELPERS, deterministic
from ppl.tracing.source import Definition, recompile

_ALLOCATORS = (np.zeros, np.empty, np.full, np.zeros_like, np.empty_like, np.full_like)
_CONSTRUCTORS = (deterministic, *(getattr(distributions, name) for name in distributions.__all__))
_STAND_INS = {
    id(np.where): expressions.where,
    id(np.ones): partial(expressions.sizing, np.ones),
    **{id(f): partial(expressions.converting, f) for f in (np.array, np.asarray)},
    id(np.isin): partial(expressions.matching, np.isin),
    **{id(function): partial(expressions.allocate, function) for function in _ALLOCATORS},
    **{id(function): partial(checked_call, function) for function in _CONSTRUCTORS},
}
_FUNCTIONS = {np.ufunc, FunctionType, BuiltinFunctionType, MethodType}
_NAN_TESTS = {"isnan", "isfinite", "isna", "notna"}
_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.MatMult: operator.matmul,
    ast.USub: operator.neg,
}
_MATCHES = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}


def _watching(function: Any) -> Any:
    """Return what to call in place of `function`: the user's helpers are watched too."""
    if stand_in := _STAND_INS.get(id(function)):
        return stand_in
    name = getattr(function, "__name__", None) if type(function) in _FUNCTIONS else None
    if name in _NAN_TESTS:
        current_log().tests_for_nan = True
    elif name == "logpdf":
        current_log().density = current_log().density or calling_location()
        if isinstance(getattr(function, "__self__", None), distributions.Distribution):
            return partial(expressions.scoring, function)
    elif name == "astype" and isinstance(getattr(function, "__self__", None), np.ndarray):
        return partial(expressions.astype, function)
    if type(function) is np.ufunc and (function.signature is None or function is np.matmul):
        return partial(expressions.elementwise, function)
    if type(function) is FunctionType and is_user_file(function.__code__.co_filename):
        return recompile(function, _transform_helper, _HELPERS) or function
    return function


class Watch(Statements):
    def previous(self, name: str) -> ast.expr:
        lookup = ast.Attribute(call("locals"), "get", ast.Load())
        return super().previous(name) or ast.Call(lookup, [ast.Constant(name)], [])

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        result = super().visit_Assign(node)
        if result is not node or not isinstance(node.value, ast.Call):
            return result
        root, keys = path_of(node.targets[0])
        if isinstance(root, ast.Name) and root.id in self.arguments:
            key = keys[0] if keys and isinstance(keys[0], ast.Constant) else None
            node.value = call("rebinding", node.value, root.id, ast.Name(root.id, ast.Load()), key)
        return node


class Expressions(ast.NodeTransformer):
    """Routes calls, subscripts and tests through `expressions`."""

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

    def visit_BinOp(self, node: ast.BinOp | ast.UnaryOp) -> ast.AST:
        self.generic_visit(node)
        operands = [node.left, node.right] if isinstance(node, ast.BinOp) else [node.operand]
        if type(node.op) not in _OPERATORS or all(isinstance(x, ast.Constant) for x in operands):
            return node
        return ast.copy_location(call(type(node.op).__name__, *operands), node)

    visit_UnaryOp = visit_BinOp

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        is_transpose = node.attr == "T" and isinstance(node.ctx, ast.Load)
        return ast.copy_location(call("transposed", node.value), node) if is_transpose else node

    def visit_MatchValue(self, node: ast.AST) -> ast.AST:
        return node  # A pattern can hold no call.

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        is_nan_test = ast.dump(node.left) == ast.dump(node.comparators[0])  # As in `x != x`.
        self.generic_visit(node)
        kind = type(node.ops[0])
        if is_nan_test or kind in (ast.Is, ast.IsNot):
            return node
        node.left, *node.comparators = map(_tested, [node.left, *node.comparators])
        if kind in _MATCHES and len(node.ops) == 1:
            return ast.copy_location(call(kind.__name__, node.left, *node.comparators), node)
        return node

    def visit_For(self, node: ast.For | ast.comprehension) -> ast.AST:
        self.generic_visit(node)
        node.iter = ast.copy_location(call("passes", node.iter), node.iter)
        return node

    visit_comprehension = visit_For

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        self.generic_visit(node)
        name = f"_ppl_loop_{node.lineno}"
        start = ast.Assign([ast.Name(name, ast.Store())], call("passes", call("repeat", True)))
        again = ast.copy_location(call("next", ast.Name(name, ast.Load())), node.test)
        node.test = ast.BoolOp(ast.And(), [again, node.test])
        return [ast.copy_location(start, node), node]

    def visit_If(self, node: ast.If | ast.IfExp) -> ast.AST:
        self.generic_visit(node)
        node.test = _tested(node.test)
        return node

    visit_IfExp = visit_If


def _tested(node: ast.expr) -> ast.expr:
    return node if isinstance(node, ast.Constant) else ast.copy_location(call("tested", node), node)


_HELPERS = {
    **STATEMENT_HELPERS,
    **{f"_ppl_{k.__name__}": partial(expressions.matching, test) for k, test in _MATCHES.items()},
    **{f"_ppl_{k.__name__}": partial(expressions.elementwise, op) for k, op in _OPERATORS.items()},
    "_ppl_locals": locals,
    "_ppl_next": next,
    "_ppl_passes": passes,
    "_ppl_repeat": itertools.repeat,
    "_ppl_read": expressions.read,
    "_ppl_rebinding": expressions.rebinding,
    "_ppl_storing": expressions.storing,
    "_ppl_tested": expressions.tested,
    "_ppl_transposed": expressions.transposed,
    "_ppl_watching": _watching,
    "_ppl_writing": expressions.writing,
}


def _transform(tree: Definition) -> Definition:
    Watch(tree).generic_visit(tree)
    return _transform_helper(tree)


def _transform_helper(tree: Definition) -> Definition:
    return Expressions().visit(tree)


def watched(function: FunctionType) -> FunctionType | None:
    """Return a model's function as a survey runs it; None without its source."""
    return recompile(function, _transform, _HELPERS)
