"""What a notebook adds: the literal `x ~ D` of `%load_ext ppl`, and the display of a model.

`syntax` rewrites cells. `display` shows the graph that `dependencies` finds and `drawing` draws.
"""

from ppl.language import Model
from ppl.notebook.syntax import load_ipython_extension, unload_ipython_extension

__all__ = ["load_ipython_extension", "unload_ipython_extension"]


def _model_html(model: Model) -> str:
    from ppl.notebook.display import model_html  # Only a notebook needs this import.

    return model_html(model)


Model._repr_html_ = _model_html  # type: ignore[attr-defined]
