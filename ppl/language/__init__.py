"""The modelling language: from a function of `~` statements to its variables.

`model` binds `data` to a function, whose `syntax` is rewritten into calls. `checking` runs it once
on plain arrays to find its `Layout`. Every later run, in `running`, follows that layout.
"""

from ppl.language.data.text import levels
from ppl.language.model import Model, model, require_model
from ppl.language.syntax.statements import deterministic, factor, observe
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
