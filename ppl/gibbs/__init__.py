"""Sampling block by block, which is how discrete latents are sampled.

`blocks` is what a user chooses, and `process` makes that ready for a model. In each iteration of a
`chain`, `continuous` blocks run an ordinary sampler with the other latents as run-time inputs, and
`discrete` blocks draw from `conditionals`, in groups that `dependence` shows to be independent.
"""

from ppl.gibbs.blocks import DiscreteGibbs, Gibbs

__all__ = ["DiscreteGibbs", "Gibbs"]
