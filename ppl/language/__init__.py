"""The modelling language: from a function of `~` statements to its variables.

`model` binds data to a function, which `rewrite` turns into calls of `statements`. `discovery`
runs it as a `Survey`, with every check, to find its `Layout`. Each later `Run` follows that layout,
takes latent values from one of the `sources`, and adds up `terms`.
"""

from ppl.language.model import Model, model, require_model
from ppl.language.statements import deterministic, factor, observe
from ppl.language.text import levels
from ppl.language.varinfo import VarInfo

__all__ = [
    "Model",
    "VarInfo",
    "deterministic",
    "factor",
    "levels",
    "model",
    "observe",
    "require_model",
]
