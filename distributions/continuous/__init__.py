"""Distributions of one real number, by family."""
