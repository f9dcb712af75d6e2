"""Sampling block by block, which serves the discrete latents that are not summed out.

`blocks` is what a user chooses, and `process` makes that ready for a model. In each iteration of a
`chain`, `continuous` blocks run an ordinary sampler with the other latents as run-time inputs, and
`discrete` blocks draw from `conditionals`, in groups that share no term of the density.
"""

from ppl.gibbs.blocks import DiscreteGibbs, Gibbs

__all__ = ["DiscreteGibbs", "Gibbs"]
