"""Distributions of one integer, by family."""
