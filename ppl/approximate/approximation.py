"""What the approximate samplers share: from a fitted distribution to a checked trace."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, ClassVar

import numpy as np

from distributions.bijectors.base import Bijector
from ppl.approximate.gaussian import log_density, push
from ppl.approximate.importance import elbo, pareto_smooth
from ppl.approximate.modes import ascend, optimising
from ppl.approximate.target import CountedDensity
from ppl.backends import Differentiator
from ppl.density.unconstrained import WindingDensity
from ppl.errors import ConvergenceWarning, ModelError, warn
from ppl.fitting.method import Method
from ppl.fitting.options import Options
from ppl.fitting.progress import ProgressBar
from ppl.language import Model
from ppl.traces import Trace, build_trace
from samplers.start import ATTEMPTS
from samplers.tempering import resample

PARETO_LIMIT = 0.7
# Pareto k is too noisy to judge by with fewer draws than this.
FEWEST_PROPOSALS = 4000
# Bounds on the weights' effective size, as a share of their number.
UNEVEN, EVEN = 0.05, 0.95
MOST_DIVERGENCE = 1.0


@dataclass
class Proposal:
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


class Approximation(Method):
    """A sampler that fits a distribution on the unconstrained scale, and draws one chain from it.

    A subclass defines `_fit`, which gets one start point for each of `sample`'s `chains`.
    """

    _resamples: ClassVar[bool] = False

    def _advice(self) -> str:
        """Say what to try if the fit is poor."""
        raise NotImplementedError

    def _fit(
        self,
        target: CountedDensity,
        starts: list[np.ndarray],
        rng: np.random.Generator,
        bar: ProgressBar,
    ) -> Proposal:
        raise NotImplementedError

    def _sample(self, model: Model, options: Options) -> Trace:
        began = perf_counter()
        density = WindingDensity(model, options.ad)
        compiled = perf_counter()
        labels, kept = options.labels(density._layout), options.kept(density._layout)
        target, rng = CountedDensity(density), np.random.default_rng(options.seed)
        starts = [target.start(values, rng) for values in options.starts]

        # Resampling needs spare proposals, or it would repeat many.
        count = max(FEWEST_PROPOSALS, options.draws * (4 if self._resamples else 1))
        with optimising(), ProgressBar(options.progress) as bar:
            if density._angles.positions.size:
                density, starts = _on_one_turn(density, target, starts)
                target.density = density
            fit = self._fit(target, starts, rng, bar)
            points, log_proposal = fit.draw(count, target.dim, rng)
            log_target = target.values(points)
            is_possible = np.isfinite(log_target - log_proposal)
            if not is_possible.any():
                problem = f"{self} failed: the model has no density at any of its draws."
                raise ModelError("\n".join([problem, *fit.problems, self._advice()]))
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
        with optimising():
            attrs |= density._audit().run(points[None, chosen], perf_counter() - began)
        groups = {
            "posterior": {name: variables[name][None] for name in kept},
            "sample_stats": {"lp": log_target[None, chosen]},
            "observed_data": density._observed(),
        }
        trace = build_trace(groups, labels, attrs)

        problems = [*fit.problems, *self._doubts(log_weights, pareto_k)]
        if problems:
            report = "\n- ".join([f"{self} should not be trusted here:", *problems])
            warn(f"{report}\n{self._advice()}", ConvergenceWarning)
        return trace

    def _start_values(
        self, model: Model, ad: Differentiator, generators: Iterable[np.random.Generator]
    ) -> Iterator[dict[str, Any]]:
        """Yield one draw from a fit of its own for each generator, so that chains stay apart."""
        density = WindingDensity(model, ad)
        target = CountedDensity(density)
        for rng in generators:
            start = target.start(None, rng)
            with optimising(), ProgressBar(False) as bar:
                points, _ = self._fit(target, [start], rng, bar).draw(ATTEMPTS, target.dim, rng)
                point = next((x for x in points if np.isfinite(target(x)[0])), start)
            yield density.constrain(point)

    def _doubts(self, log_weights: np.ndarray, pareto_k: float) -> Iterator[str]:
        log_weights = log_weights - log_weights.max()
        weights = np.exp(log_weights)
        effective = weights.mean() ** 2 / np.mean(weights**2)
        # k ignores the size of the tail, so the ripples of an all but exact fit can raise it.
        if not pareto_k <= PARETO_LIMIT and effective < EVEN:
            yield f"Pareto k is {pareto_k:.2f}, above {PARETO_LIMIT}: it misses posterior mass."
        # Nor does k see draws where the posterior has nothing. Resampling, though, drops those.
        if self._resamples:
            if effective < UNEVEN:
                count = len(weights)
                yield f"Its {count} proposals are worth about {effective * count:.0f} draws."
            return
        if (divergence := np.log(weights.mean()) - elbo(log_weights)) > MOST_DIVERGENCE:
            yield (
                "Many draws lie where the posterior has little mass: the Kullback-Leibler "
                f"divergence from it is at least {divergence:.3g}."
            )
        if (impossible := np.isinf(log_weights).mean()) > 0.01:
            yield (
                f"The model has no density at {impossible:.0%} of the draws, which were left out. "
                "Declare each bound in a prior's support."
            )


def _on_one_turn(
    density: WindingDensity, target: CountedDensity, starts: list[np.ndarray]
) -> tuple[WindingDensity, list[np.ndarray]]:
    """Put each angle's seam far from the peaks that the starts lead to, and move the starts."""
    density = density.cut(np.array([ascend(target, start)[-1].point for start in starts]))
    moved, positions = np.array(starts), density._angles.positions
    moved[:, positions] = density._angles.coordinates(moved[:, positions])
    return density, list(moved)


def tracked(items: Sequence[Any], bar: ProgressBar, stage: str) -> Iterator[Any]:
    """Yield the items, and show how many are done."""
    for done, item in enumerate(items):
        bar.show(done, len(items), stage)
        yield item
