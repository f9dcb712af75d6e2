"""The IPython extension, which turns `x ~ D` into `x = ~D` before Python sees a cell."""

import io
import keyword
import re
import tokenize
from contextlib import suppress
from typing import Any

# A name with any attributes and subscripts, in the outline that `_tildes` makes of a statement.
_TARGET = re.compile(r"n(\.n|\[\])*")
_UNSEEN = {tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT}


def load_ipython_extension(shell: Any) -> None:
    """Let the cells that follow `%load_ext ppl` write `x ~ D` and `x[i] ~ D`."""
    # These run last, when magics and shell commands such as `cd ~` have become strings.
    if literal_tildes not in shell.input_transformers_post:
        shell.input_transformers_post.append(literal_tildes)


def unload_ipython_extension(shell: Any) -> None:
    """Undo `%load_ext ppl`. Models that are already defined go on working."""
    with suppress(ValueError):
        shell.input_transformers_post.remove(literal_tildes)


def literal_tildes(lines: list[str]) -> list[str]:
    """Rewrite each statement `target ~ D` in its own line. Valid Python is left as it is."""
    lines = io.StringIO("".join(lines)).readlines()  # IPython also splits at form feeds.
    for row, column in reversed(_tildes(lines)):
        before, after = lines[row - 1][:column], lines[row - 1][column + 1 :]
        lines[row - 1] = f"{before.removesuffix(' ')} = ~{after.lstrip(' ')}"
    return lines


def _tildes(lines: list[str]) -> list[tuple[int, int]]:
    """Return the position of each `~` that follows a target at the start of a statement."""
    found: list[tuple[int, int]] = []
    outline, depth = "", 0
    with suppress(tokenize.TokenError, SyntaxError):  # Python will report these better.
        for token in tokenize.generate_tokens(iter(lines).__next__):
            operator = token.string if token.type == tokenize.OP else None
            depth -= operator in (")", "]", "}")
            if token.type == tokenize.NEWLINE or (depth == 0 and operator in (":", ";")):
                if operator == ":" and outline.startswith("n~"):
                    found.pop()  # The header `match ~x:` is Python already.
                outline = ""
            elif depth == 0 and token.type not in _UNSEEN:
                if operator == "~" and _TARGET.fullmatch(outline):
                    found.append(token.start)
                is_name = token.type == tokenize.NAME and not keyword.iskeyword(token.string)
                outline += "n" if is_name else operator or "?"
            depth += operator in ("(", "[", "{")
    return found
