"""What the source shows about the names that some statements bind, write into and read."""

import ast
from collections import Counter
from collections.abc import Sequence

from ppl.tracing.control.syntax.nodes import (
    is_helper,
    own_nodes,
)


def assigned_names(body: Sequence[ast.AST], in_place: bool = True) -> list[str]:
    """List the names that statements bind. `x += y` counts only with `in_place`."""
    nodes = list(own_nodes(body))
    others = [node.target for node in nodes if isinstance(node, ast.comprehension)]
    others += [node.target for node in nodes if isinstance(node, ast.AugAssign) and not in_place]
    skipped = set(own_nodes(others))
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


def written_names(body: Sequence[ast.stmt]) -> list[str]:
    """List the names of the arrays and objects that statements evidently write into."""
    names = []
    for node in own_nodes(body):
        if isinstance(node, ast.AugAssign):
            names.append(_root(node.target))
        elif isinstance(node, ast.Subscript | ast.Attribute) and isinstance(node.ctx, ast.Store):
            names.append(_root(node))
    return [name for name in dict.fromkeys(names) if name]


def _root(node: ast.expr) -> str | None:
    """Return the name at the base of a target such as `x[i][j]` or `x.total`."""
    if isinstance(node, ast.Attribute):
        node = node.value
    while True:
        if isinstance(node, ast.Subscript):
            node = node.value
        elif isinstance(node, ast.Call) and is_helper(node, "getitem"):
            node = node.args[0]
        else:
            return node.id if isinstance(node, ast.Name) else None


def appended_names(body: Sequence[ast.stmt]) -> tuple[list[str], list[str]]:
    """List the names that occur only as `name.append`, and those that occur in other ways too."""
    nodes = [node for statement in body for node in ast.walk(statement)]
    lists = [n.value for n in nodes if isinstance(n, ast.Attribute) and n.attr == "append"]
    used = {node.id for node in nodes if isinstance(node, ast.Name) and node not in lists}
    names = {node.id: None for node in lists if isinstance(node, ast.Name)}
    return [name for name in names if name not in used], [name for name in names if name in used]


def names_read_first(body: Sequence[ast.stmt]) -> list[str]:
    """List the names that are read on or before the first line that binds them."""
    nodes = list(own_nodes(body))
    updated = {node.target for node in nodes if isinstance(node, ast.AugAssign)}
    uses = []
    for node in nodes:
        if isinstance(node, ast.Name):
            is_bound = not (isinstance(node.ctx, ast.Load) or node in updated)
            uses.append((getattr(node, "lineno", 0), is_bound, node.id))
    # On one line a read sorts before a binding, and of the uses of a name the earliest is kept.
    firsts = {name: is_bound for _, is_bound, name in sorted(uses, reverse=True)}
    return [name for name, is_bound in firsts.items() if not is_bound]


def count_reads(body: Sequence[ast.stmt]) -> Counter[str]:
    """Count the reads of each name. `nonlocal` counts as one, since outer code may read it."""
    reads: Counter[str] = Counter()
    for statement in body:
        for node in ast.walk(statement):
            match node:
                case ast.Name(name, ast.Load()) | ast.AugAssign(ast.Name(name)):
                    reads[name] += 1
                case ast.Nonlocal(names):
                    reads.update(names)
    return reads
