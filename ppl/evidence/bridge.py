"""The evidence by bridge sampling, between the posterior and a Gaussian that is fitted to it.

The estimate is Meng and Wong's (1996), and its error Frühwirth-Schnatter's (2004). The posterior
is first averaged with its mirror image, which removes its skew (Meng and Schilling, 2002).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ppl.approximate.gaussian import Gaussian, log_density, push
from ppl.backends import Differentiator
from ppl.density import LogDensity
from ppl.density.joint import JointDensity
from ppl.density.marginal import summed_out
from ppl.density.unconstrained import WindingDensity
from ppl.errors import ConvergenceWarning, warn
from ppl.evidence.coordinates import unconstrained
from ppl.evidence.priors import log_mass, priors_at
from ppl.language import Model, VarInfo, require_model
from ppl.language.running.layout import LATENT
from ppl.traces import Trace
from ppl.traces.diagnostics import mixing, suspects
from ppl.workflow.fit import Fit

_FEWEST_DRAWS = 50
_SMALL_ERROR, _LARGEST_ERROR = 0.05, 0.2
_RHAT_LIMIT = 1.05
_LOST_SHARE = 0.01


@dataclass(frozen=True)
class LogEvidence:
    """The logarithm of the marginal likelihood, and its Monte Carlo error."""

    value: float
    standard_error: float


def log_evidence(
    m: Model, trace: Trace, *, seed: int | None = 0, ad: Differentiator = "auto"
) -> LogEvidence:
    """Estimate the log probability of the data under a model, from draws of its posterior.

    The difference between two models of the same data is their log Bayes factor. An improper
    prior is refused, and a `ConvergenceWarning` says if the estimate cannot be trusted.
    """
    fit, varinfo = Fit(trace), VarInfo(require_model(m), seed=0)
    layout = varinfo._layout
    if not len(layout.point):  # With only discrete latents, their sum is the evidence.
        joint = JointDensity(m, varinfo)
        if (marginal := summed_out(joint)) and marginal.ranges.sizes.all():
            return LogEvidence(float(marginal.evaluate(*joint.parts(joint.example))[0]), 0.0)
    density = WindingDensity(m, ad, varinfo)
    draws = _latents(fit, density)
    masses = [
        log_mass(priors_at(m, layout, {name: rows[index] for name, rows in draws.items()}))
        for index in (0, -1)
    ]
    points = unconstrained(density, draws)
    if (angles := density._angles.positions).size:
        turns = np.pi * np.tanh(points[:, angles] / 2)
        points[:, angles] = turns
        density = density.cut(points)
        points[:, angles] = density._angles.coordinates(turns)
    elif not density._marginal or "summed_out" in fit.posterior.attrs:  # Gibbs's `lp` has no sum.
        _require_same_density(trace, density, points)

    points = points.reshape(*fit.shape, density.dim)
    with np.errstate(all="ignore"):
        estimate, lost = _bridge(density, points, np.random.default_rng(seed))
    estimate = LogEvidence(estimate.value - masses[0], estimate.standard_error)
    # One Gaussian bridges distant modes poorly, and then SMC's own estimates do better.
    if estimate.standard_error > _SMALL_ERROR and len(own := _statistic(trace, "log_evidence")) > 1:
        estimate = min(estimate, _pooled(own), key=lambda one: one.standard_error)
    problems = list(_problems(trace, points, estimate, lost))
    if not math.isclose(*masses):
        problems.append("The mass of an ordered(...) prior varies with the latents: it is unknown.")
    if problems:
        warn("\n- ".join(["The log evidence may be unreliable:", *problems]), ConvergenceWarning)
    return estimate


def _latents(fit: Fit, density: LogDensity) -> dict[str, np.ndarray]:
    """Return the draws of each latent, if they are a whole posterior of this model and data."""
    if fit.is_prior or "pareto_k" in fit.posterior.attrs:
        source = fit.posterior.attrs.get("approximation", "the prior")
        raise ValueError(f"log_evidence needs draws of the posterior, not of {source}. Use NUTS().")
    if fit.shape[1] < _FEWEST_DRAWS:
        raise ValueError(
            f"log_evidence needs at least {_FEWEST_DRAWS} draws in each chain, not {fit.shape[1]}."
        )
    variables = density._layout.variables
    for name in density._observed():
        if name in fit.observed and not fit.has_observed(variables[name]):
            raise ValueError(f"The trace was fitted to other data: {name} differs.")
    latents = density._layout.having(LATENT)
    for variable in latents:
        if variable.name not in fit or fit.shape_of(variable.name) != variable.shape:
            raise ValueError(
                f"The trace has no draws of {variable.name} with shape {variable.shape}. "
                "log_evidence needs every latent, from a fit of this model without keep=."
            )
    return {variable.name: fit.draws(variable.name) for variable in latents}


def _statistic(trace: Trace, name: str) -> np.ndarray:
    """Return a sampler's statistic with the chains laid end to end, or nothing."""
    stats = getattr(getattr(trace, "sample_stats", None), "data_vars", {})
    return stats[name].to_numpy().ravel() if name in stats else np.zeros(0)


def _require_same_density(trace: Trace, density: LogDensity, points: np.ndarray) -> None:
    if len(recorded := _statistic(trace, "lp")) == len(points):
        some = slice(None, None, len(points) // 10)
        # A plain run would solve an ODE to SciPy's tolerance, and not to the fit's.
        found = [density.value_and_grad(point)[0] for point in points[some]]
        if not np.isclose(found, recorded[some], rtol=1e-6, atol=1e-4).any():
            raise ValueError(
                "The trace was fitted to another model or other data: at its first draw the log "
                f"density was {recorded[0]:.6g}, but this model gives {found[0]:.6g}."
            )


def _pooled(estimates: np.ndarray) -> LogEvidence:
    """Average independent estimates, which are unbiased before their logarithm is taken."""
    mean = np.logaddexp.reduce(estimates) - math.log(len(estimates))
    return LogEvidence(float(mean), float(np.std(estimates, ddof=1) / math.sqrt(len(estimates))))


def _bridge(
    density: LogDensity, points: np.ndarray, rng: np.random.Generator
) -> tuple[LogEvidence, float]:
    """Return the estimate from (chain, draw, dim) points, and the share of them that is unusable.

    The first half of each chain fits the Gaussian, which would flatter the draws that made it.
    """
    first, second = (half.reshape(-1, density.dim) for half in np.array_split(points, 2, axis=1))
    gaussian = _gaussian(first[np.isfinite(first).all(axis=1)])

    def log_ratios(rows: np.ndarray, log_proposal: np.ndarray) -> np.ndarray:
        pairs = np.array([[density(x), density(2 * gaussian.mean - x)] for x in rows])
        pairs = np.where(np.isfinite(pairs), pairs, -np.inf)
        return np.logaddexp.reduce(pairs, axis=1) - math.log(2) - log_proposal

    at_draws = log_ratios(second, log_density(gaussian, second))
    at_proposals = log_ratios(*push(gaussian, rng.standard_normal(second.shape)))
    is_lost = ~np.isfinite(at_draws)
    if is_lost.all() or not np.isfinite(at_proposals).any():
        return LogEvidence(math.nan, math.inf), float(is_lost.mean())
    at_draws[is_lost] = np.median(at_draws[~is_lost])

    def effective_size(values: np.ndarray) -> float:
        size = mixing(values.reshape(len(points), -1, 1)).ess[0]
        return float(np.fmin(size, len(values)))

    odds = math.log(effective_size(at_draws) / len(at_proposals))
    value, above, below = bridged(at_draws, at_proposals, odds)
    above, below = np.exp(above - above.max()), np.exp(below - below.max())
    variance = above.var() / above.mean() ** 2 / len(above)
    variance += below.var() / below.mean() ** 2 / effective_size(below)
    return LogEvidence(value, math.sqrt(variance)), float(is_lost.mean())


def bridged(
    at_draws: np.ndarray, at_proposals: np.ndarray, odds: float = 0.0
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the log of a density's mass over a proposal's, from log ratios at draws of each.

    `odds` is the log of the draws' worth over the proposals'. With the estimate come the logs of
    the chances that each proposal, and each draw, came from the other sample than it did.
    """
    value, excess = float(np.median(at_draws)), math.log(len(at_draws) / len(at_proposals))
    for _ in range(1000):
        above = -np.logaddexp(0, value - odds - at_proposals)
        below = -np.logaddexp(0, at_draws + odds - value)
        change = float(np.logaddexp.reduce(above) - np.logaddexp.reduce(below)) + excess - odds
        value += change / 2
        if abs(change) < 1e-9:
            break
    return value, above, below


def _gaussian(points: np.ndarray) -> Gaussian:
    """Fit a Gaussian, with only those correlations that chance would not give so few draws."""
    count, dim = points.shape
    mean, scale = points.mean(axis=0), points.std(axis=0) + 1e-150
    _, singular, axes = np.linalg.svd((points - mean) / scale, full_matrices=False)
    variances = singular**2 / count
    if dim**2 > count:
        noise = math.sqrt(dim / count)  # By the law of Marchenko and Pastur.
        is_noise = (variances < (1 + noise) ** 2) & (variances > max(0, 1 - noise) ** 2 - 1e-9)
        variances[is_noise] = variances[is_noise].mean() if is_noise.any() and noise < 1 else 1
    return Gaussian(mean, scale, axes.T, np.sqrt(np.maximum(variances, 1e-24)))


def _problems(
    trace: Trace, points: np.ndarray, estimate: LogEvidence, lost: float
) -> Iterator[str]:
    if not estimate.standard_error <= _LARGEST_ERROR:
        yield (
            "The posterior is too far from a Gaussian for so few draws, so the error may be well "
            f"above the {estimate.standard_error:.2g} reported. Take more draws, or use SMC()."
        )
    if (rhats := mixing(points[..., suspects(points)]).rhat)[rhats > _RHAT_LIMIT].size:
        yield (
            f"The chains disagree: R-hat reaches {np.nanmax(rhats):.2f}. "
            "If there are several modes, SMC() weighs them."
        )
    if (diverged := _statistic(trace, "diverging")).sum() > _LOST_SHARE * len(diverged):
        yield f"{diverged.mean():.0%} of the draws diverged, so some of the posterior is missing."
    if lost > _LOST_SHARE:
        yield f"{lost:.0%} of the draws lie on the edge of a support, or have no density."
