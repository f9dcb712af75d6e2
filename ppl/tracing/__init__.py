"""Following a user's plain NumPy code, and turning what it does into primitives."""

from distributions.parameters import on_formula
from ppl.tracing import functions as functions  # Importing them fills the registry.
from ppl.tracing.array import Traced
from ppl.tracing.buffers import writable
from ppl.tracing.interception import HELPERS, indexed, intercept, resolve
from ppl.tracing.runs import state

on_formula(lambda formula: resolve(formula) if state.run else formula)

__all__ = ["HELPERS", "Traced", "indexed", "intercept", "resolve", "writable"]
