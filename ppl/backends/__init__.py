"""Four ways to differentiate a function, over one table of primitives."""

from ppl.backends.choice import prepare
from ppl.backends.gradients import grad, value_and_grad
from ppl.backends.prepared import Differentiator, Prepared

__all__ = ["Differentiator", "Prepared", "grad", "prepare", "value_and_grad"]
