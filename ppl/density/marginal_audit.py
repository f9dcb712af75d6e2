"""The audit of a fit whose discrete latents were summed out."""

from functools import cached_property
from typing import Any

import numpy as np

from ppl.backends import Prepared
from ppl.backends.compiled import Compiled
from ppl.density.audit import MOST_POINTS, Audit
from ppl.density.marginal import Marginal
from ppl.errors import ConvergenceWarning, warn
from ppl.language.messages import quote
from ppl.tracing.precision import precisely

# The share of the posterior that cutting counts off may lose.
CUTOFF_ERROR = 1e-4


class MarginalAudit(Audit):
    """Holds the joint density to plain runs, the sum to the joint density, and the cutoffs to
    their error. `summed` is what the fit ran on."""

    _remedy = 'Gibbs({...}) with ad="finite" uses plain runs alone, and is slower.'

    def __init__(self, marginal: Marginal, summed: Prepared | None = None) -> None:
        joint = marginal.joint
        is_continuous = np.arange(joint.dim) < joint.split
        super().__init__(joint, self._joint_gradient, "compiled", "compiled", is_continuous)
        self._marginal, self._summed = marginal, summed

    def run(self, positions: np.ndarray, seconds: float) -> dict[str, Any]:
        marginal = self._marginal
        points = positions.reshape(-1, positions.shape[-1])
        points = points if points.shape[1] == marginal.joint.dim else marginal.points(points)
        record = {"summed_out": ", ".join(marginal.names), **self._check_cutoffs(points)}
        chosen = np.unique(np.linspace(0, len(points) - 1, 4 * MOST_POINTS).astype(int))
        points, log_probabilities, _ = marginal.draw(points[chosen])
        record |= super().run(points[None], seconds)
        if problem := self._sum_problem(points[-1], log_probabilities[-1]):
            warn(f"The fit may be wrong. {problem} {self._remedy}")
            record["audit"] = problem
        return record

    @precisely()
    def _sum_problem(self, point: np.ndarray, log_probability: float) -> str | None:
        """Compare the joint density with the marginal times the conditional."""
        marginal = self._marginal
        found = (self._summed or marginal.evaluate)(*marginal.joint.parts(point))[
            0
        ] + log_probability
        expected = marginal.joint.at(point[None])[0]
        if marginal.most_probable or np.isclose(found, expected, 1e-6, 1e-6):
            return None
        names = ", ".join(marginal.names)
        return f"The sum over {names} implies a log density of {found:.8g}, not {expected:.8g}."

    def _check_cutoffs(self, points: np.ndarray) -> dict[str, float]:
        marginal, errors = self._marginal, []
        for name, losses in marginal.losses(points).items():
            errors.append(error := float(losses.mean()))
            if error > CUTOFF_ERROR:
                span, ranges = marginal.joint.places.spans[name], marginal.ranges
                last = int((ranges.lower + ranges.sizes - 1)[span].max())
                warn(
                    f"{name} was summed as far as {last}, which leaves out about {error:.2g} of "
                    f"its probability at the draws.\n"
                    f"{quote(marginal.joint._layout.variables[name].location)}\n"
                    "Give it an upper bound that is ample, with truncated(..., upper=), or a prior "
                    "with a lighter tail, or sample it with Gibbs({...}).",
                    ConvergenceWarning,
                )
        return {"cutoff_error": sum(errors)} if errors else {}

    @cached_property
    def _joint(self) -> Prepared:
        joint = self._marginal.joint
        assert joint.computation is not None
        return Compiled(joint.evaluate, joint.computation, joint.parts(joint.example))

    def _joint_gradient(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        joint = self._marginal.joint
        if not joint.split:
            return joint.at(point[None])[0], np.zeros(joint.dim)
        value, gradient = self._joint(*joint.parts(point))
        return value, np.append(gradient, np.zeros(joint.places.size))
