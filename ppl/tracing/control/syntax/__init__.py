"""Rewriting a function's source, so that a trace can decide which of its blocks run."""
