"""Distributions built from other distributions."""
