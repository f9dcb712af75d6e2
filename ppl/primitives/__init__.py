"""The table of primitives: the few operations that every backend knows."""
