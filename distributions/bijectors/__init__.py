"""Invertible maps: one onto each support, and the pieces of normalising flows."""
