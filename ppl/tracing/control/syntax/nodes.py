"""Making and walking the nodes of a syntax tree."""

import ast
from collections.abc import Iterable, Iterator

SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)


def own_nodes(roots: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk code without entering the functions and classes that it defines."""
    for node in roots:
        yield node
        if not isinstance(node, SCOPES):
            yield from own_nodes(ast.iter_child_nodes(node))


def is_helper(node: ast.AST, name: str) -> bool:
    return isinstance(node, ast.Call) and getattr(node.func, "id", None) == f"_ppl_{name}"


def load(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


def call_helper(name: str, at: ast.AST, *args: ast.expr) -> ast.Call:
    """Return a call of the helper `_ppl_<name>`, placed where `at` is in the source."""
    return ast.copy_location(ast.Call(load(f"_ppl_{name}"), list(args), []), at)


def parameter_list(*names: str) -> ast.arguments:
    return ast.arguments([], [ast.arg(name) for name in names], None, [], [], None, [])


def deferred(value: ast.expr) -> ast.Lambda:
    """Return `lambda: value`."""
    return ast.copy_location(ast.Lambda(parameter_list(), value), value)
