"""Primitives for the special functions, by family."""
