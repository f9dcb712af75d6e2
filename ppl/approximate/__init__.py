"""Answers by optimisation: modes, and approximations to the posterior."""

from ppl.approximate.advi import ADVI
from ppl.approximate.estimates import maximum_a_posteriori, maximum_likelihood
from ppl.approximate.laplace import LaplaceApproximation
from ppl.approximate.pathfinder import Pathfinder

__all__ = [
    "ADVI",
    "LaplaceApproximation",
    "Pathfinder",
    "maximum_a_posteriori",
    "maximum_likelihood",
]
