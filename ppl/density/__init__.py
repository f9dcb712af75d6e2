"""A model's log density: at named constrained values, and on a flat unconstrained vector."""

from ppl.density.constrained import logdensity, loglikelihood, logprior
from ppl.density.unconstrained import LogDensity

__all__ = ["LogDensity", "logdensity", "loglikelihood", "logprior"]
