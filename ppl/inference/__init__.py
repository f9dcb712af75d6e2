"""From a model to a trace: what joins the language to the samplers."""

from ppl.inference.prior import Prior
from ppl.inference.sampling import sample

__all__ = ["Prior", "sample"]
