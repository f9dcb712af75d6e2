"""Markov chain Monte Carlo for any log density: NUTS and HMC with its gradient, MH without.

>>> run = run_chains(lambda x: (-x @ x / 2, -x), 3, NUTS(), 100, chains=2, seed=0)
>>> run.positions.shape
(2, 100, 3)
"""

from samplers.density import NativeDensity
from samplers.metropolis import MH
from samplers.results import Draws, Progress, Run
from samplers.run import run_chains
from samplers.sampler import Sampler
from samplers.settings import HMC, NUTS
from samplers.start import StartError

__all__ = [
    "HMC",
    "MH",
    "NUTS",
    "Draws",
    "NativeDensity",
    "Progress",
    "Run",
    "Sampler",
    "StartError",
    "run_chains",
]
