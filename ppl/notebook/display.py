"""A model as a notebook shows it: its statements beside the graph of their dependencies."""

import ast
import warnings
from base64 import b64encode
from html import escape

from ppl.language import Model, VarInfo
from ppl.notebook.dependencies import Vertex, dependencies
from ppl.notebook.drawing import draw


def model_html(model: Model) -> str:
    """Show a model's call and structure, or what is wrong with it. Nothing is cached."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Sampling will give these warnings.
            variables = VarInfo(model, seed=0)
    except Exception as error:  # A faulty model is still a value, and must display.
        body = f"<pre>{escape(f'{type(error).__name__}: {error}')}</pre>"
    else:
        nodes = dependencies(model, variables._layout)
        body = _panel(_table(nodes)) + _panel(_image(nodes)) if nodes else variables._repr_html_()
    return f"<p><code>{escape(repr(model))}</code></p>{body}"


def _panel(content: str) -> str:
    style = "display: inline-block; vertical-align: top; margin-right: 2em; max-width: 100%"
    return f'<div style="{style}">{content}</div>'


def _table(nodes: dict[str, Vertex]) -> str:
    entries = [(statement, node) for node in nodes.values() for statement in node.statements]
    rows = [_row("th", "statement", "kind", "shape")]
    for statement, node in sorted(entries, key=lambda entry: entry[0].lineno):
        shape = " × ".join(map(str, node.shape or ()))
        rows.append(_row("td", f"<code>{escape(_text(statement))}</code>", node.kind, shape))
    return f"<table><thead>{rows[0]}</thead><tbody>{''.join(rows[1:])}</tbody></table>"


def _row(tag: str, *cells: str) -> str:
    items = (f'<{tag} style="text-align: left">{cell}</{tag}>' for cell in cells)
    return f"<tr>{''.join(items)}</tr>"


def _text(statement: ast.stmt) -> str:
    match statement:
        case ast.Assign([target], ast.UnaryOp(ast.Invert(), operand)):
            return f"{ast.unparse(target)} ~ {ast.unparse(operand)}"
    return ast.unparse(statement)


def _image(nodes: dict[str, Vertex]) -> str:
    # Jupyter strips an <svg> element from a notebook that is not yet trusted, but keeps an <img>.
    content = b64encode(draw(nodes).encode()).decode()
    arrows = "; ".join(
        f"{name} depends on {', '.join(sorted(node.parents))}"
        for name, node in nodes.items()
        if node.parents
    )
    return f'<img src="data:image/svg+xml;base64,{content}" alt="{escape(arrows)}">'
