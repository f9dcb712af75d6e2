"""Following a user's plain NumPy code, and turning what it does into primitives."""

from ppl.tracing import functions as functions  # Importing them fills the registry.
from ppl.tracing.array import Traced
from ppl.tracing.buffers import writable
from ppl.tracing.interception import HELPERS, intercept, resolve

__all__ = ["HELPERS", "Traced", "intercept", "resolve", "writable"]
