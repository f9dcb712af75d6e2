"""The Gaussian at the mode."""

from dataclasses import dataclass

import numpy as np

from ppl.approximate.approximation import Approximation, Proposal, tracked
from ppl.approximate.estimates import diagnose
from ppl.approximate.gaussian import Gaussian
from ppl.approximate.modes import find_mode
from ppl.approximate.target import CountedDensity
from ppl.fitting.progress import ProgressBar


@dataclass(frozen=True)
class LaplaceApproximation(Approximation):
    """Draws from the Gaussian with the mode and curvature of the unconstrained density.

    That density has its Jacobian, so for a constrained variable the centre is not the MAP.
    """

    def _advice(self) -> str:
        return 'Try ADVI(family="fullrank") or ADVI(family="flow"), or sample with NUTS().'

    def _fit(
        self,
        target: CountedDensity,
        starts: list[np.ndarray],
        rng: np.random.Generator,
        bar: ProgressBar,
    ) -> Proposal:
        mode = find_mode(target, tracked(starts, bar, "Finding the mode"))
        problems = [diagnose(target.density, mode)] if mode.unsettled.any() else []
        return Proposal([Gaussian.from_factor(mode.point, mode.factor)], problems)
