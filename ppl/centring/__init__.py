"""Sampling each latent in a form between centred and non-centred, which warm-up chooses."""

from ppl.centring.coordinates import tunable
from ppl.centring.hierarchy import HierarchicalDensity

__all__ = ["HierarchicalDensity", "tunable"]
