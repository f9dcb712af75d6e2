"""What the approximate samplers share: from a fitted distribution to a checked trace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, ClassVar

import numpy as np

from distributions.bijectors.base import Bijector
from ppl.approximate.gaussian import log_density, push
from ppl.approximate.importance import elbo, pareto_smooth, resample
from ppl.approximate.target import Target
from ppl.density import LogDensity
from ppl.errors import ConvergenceWarning, ModelError, warn
from ppl.inference.options import Options
from ppl.inference.progress import ProgressBar
from ppl.language import Model
from ppl.traces import Trace, build_trace

PARETO_LIMIT = 0.7
# Pareto k is too noisy to judge by with fewer draws than this.
FEWEST_PROPOSALS = 4000
LEAST_EFFECTIVE_SHARE = 0.05


@dataclass
class Fit:
    """An equal mixture of maps from standard normal noise, and what went wrong in finding it."""

    transports: list[Bijector]
    problems: list[str] = field(default_factory=list)

    def draw(self, count: int, dim: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return `count` points, and the mixture's log density at each."""
        noise = rng.standard_normal((count, dim))
        if len(self.transports) == 1:
            return push(self.transports[0], noise)
        shares = zip(self.transports, np.array_split(noise, len(self.transports)), strict=True)
        points = np.concatenate([transport.forward(share) for transport, share in shares])
        densities = [log_density(transport, points) for transport in self.transports]
        return points, np.logaddexp.reduce(densities) - np.log(len(densities))


class Approximation:
    """A sampler that fits a distribution on the unconstrained scale, and draws one chain from it.

    A subclass defines `_fit`, which gets one start point for each of `sample`'s `chains`.
    """

    _resamples: ClassVar[bool] = False
    _advice: ClassVar[str]

    def _fit(
        self, target: Target, starts: list[np.ndarray], rng: np.random.Generator, bar: ProgressBar
    ) -> Fit:
        raise NotImplementedError

    def _sample(self, model: Model, options: Options) -> Trace:
        began = perf_counter()
        density = LogDensity(model, options.ad)
        compiled = perf_counter()
        labels, kept = options.labels(density._layout), options.kept(density._layout)
        target, rng = Target(density), np.random.default_rng(options.seed)
        starts = [target.start(values, rng) for values in options.starts]

        # Resampling needs spare proposals, or it would repeat many.
        count = max(FEWEST_PROPOSALS, options.draws * (4 if self._resamples else 1))
        with np.errstate(all="ignore"), ProgressBar(options.progress) as bar:
            fit = self._fit(target, starts, rng, bar)
            points, log_proposal = fit.draw(count, target.dim, rng)
            log_target = target.values(points)
            is_possible = np.isfinite(log_target - log_proposal)
            if not is_possible.any():
                problem = f"{self} failed: the model has no density at any of its draws."
                raise ModelError("\n".join([problem, *fit.problems, self._advice]))
            log_weights = np.where(is_possible, log_target - log_proposal, -np.inf)
            weights, pareto_k = pareto_smooth(log_weights)
        chosen = resample(weights if self._resamples else is_possible, options.draws, rng)
        attrs = {
            "seed": options.seed,
            "sampling_time": perf_counter() - compiled,
            "compile_time": compiled - began,
            "ad": density._prepared.name,
            "gradient_evaluations": target.gradient_evaluations,
            "approximation": repr(self),
            "pareto_k": pareto_k,
            "elbo": elbo(log_weights),
        }
        variables = density._draws(points[chosen])
        groups = {
            "posterior": {name: variables[name][None] for name in kept},
            "sample_stats": {"lp": log_target[None, chosen]},
            "observed_data": density._observed(),
        }
        trace = build_trace(groups, labels, attrs)

        problems = [*fit.problems, *self._doubts(weights, pareto_k, 1 - is_possible.mean())]
        if problems:
            report = "\n- ".join([f"{self} should not be trusted here:", *problems])
            warn(f"{report}\n{self._advice}", ConvergenceWarning)
        return trace

    def _doubts(self, weights: np.ndarray, pareto_k: float, impossible: float) -> Iterator[str]:
        if impossible > 0.01 and not self._resamples:
            yield (
                f"The model has no density at {impossible:.0%} of the draws, which were left out. "
                "Declare each bound in a prior's support."
            )
        # A fit that is much too wide has bounded weights, and so a good k, but few of any size.
        effective = 1 / (weights @ weights)
        if not pareto_k <= PARETO_LIMIT:
            yield f"Pareto k is {pareto_k:.2f}, above {PARETO_LIMIT}: it misses posterior mass."
        elif effective < LEAST_EFFECTIVE_SHARE * len(weights):
            yield (
                f"By their importance weights, {len(weights)} of its draws are worth only "
                f"{effective:.0f} from the posterior (Pareto k is {pareto_k:.2f})."
            )


def tracked(items: Sequence[Any], bar: ProgressBar, stage: str) -> Iterator[Any]:
    """Yield the items, and show how many are done."""
    for done, item in enumerate(items):
        bar.show(done, len(items), stage)
        yield item
