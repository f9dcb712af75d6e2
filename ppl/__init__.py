"""Probabilistic programming in plain NumPy."""
