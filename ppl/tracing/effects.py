"""Noticing that a function does more than compute: it prints, sleeps, or changes a global.

The interpreted backends then run it at every call, as its author expects.
"""

import ast

from ppl.tracing.adoption import root_name
from ppl.tracing.runs import state
from ppl.tracing.source import Definition

_PURE_STATEMENTS = {"np", "factor", "observe"}


def with_effects_noted(tree: Definition) -> Definition:
    """Start a function that may have an effect with a call of `_ppl_effect`."""
    if isinstance(tree, ast.FunctionDef) and _has_effects(tree):
        note = ast.Expr(ast.Call(ast.Name("_ppl_effect", ast.Load()), [], []))
        tree.body.insert(0, ast.copy_location(note, tree.body[0]))
    return tree


def note_effect() -> None:
    if state.run:
        state.run.has_effects = True


def _has_effects(tree: ast.FunctionDef) -> bool:
    own, touched = set(_PURE_STATEMENTS), set()
    for node in ast.walk(tree):
        match node:
            case ast.Global() | ast.Nonlocal():
                return True
            case ast.Name(name, ast.Store()) | ast.arg(name) | ast.FunctionDef(name):
                own.add(name)
            case ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
                touched.add(root_name(node))
            case ast.Expr(ast.Call(target)) | ast.Call(ast.Name("next"), [target, *_]):
                touched.add(root_name(target))
    return any(name and not name.startswith("_ppl_") for name in touched - own)
