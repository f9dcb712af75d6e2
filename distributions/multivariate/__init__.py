"""Distributions of vectors and matrices, by family."""
