"""Runs of a model whose variables are known: their layout, values and terms."""
