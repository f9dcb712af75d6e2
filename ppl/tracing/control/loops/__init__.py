"""Tracing the body of a loop once for all its passes. `choice.py` is the place to start."""
