"""Point estimates with standard errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np

from distributions import Distribution
from ppl.approximate.gaussian import Gaussian
from ppl.approximate.modes import DIFFERENCE_STEP, Mode, find_mode, optimising
from ppl.approximate.target import CountedDensity
from ppl.backends import Differentiator
from ppl.density.integers import Joint, Places, WeighedJoint
from ppl.density.marginal import Marginal
from ppl.density.unconstrained import LogDensity, WindingDensity, WithIntegers
from ppl.errors import ConvergenceWarning, warn
from ppl.language import Model, require_model
from ppl.language.checking.exceptions import is_numerical
from ppl.language.checking.model_warnings import warn_of_gaps_without_formula
from ppl.language.running.layout import LATENT, Statement
from ppl.language.running.run import ModelRun
from ppl.language.running.sources import Unconstrained

RANDOM_STARTS = 4
NEIGHBOURS = 5
# A constrained variable is on its way to a bound if its coordinate, or that one's error, is larger.
EDGE = 10


@dataclass(frozen=True)
class Estimate:
    """The best point found, and the value there of what was maximised.

    `values` and `standard_errors` hold the latent variables by name, on their own scales.
    Unless the point is a smooth, isolated peak, `converged` is false and the errors are NaN.
    """

    values: dict[str, Any]
    standard_errors: dict[str, Any]
    logdensity: float
    converged: bool


def maximum_a_posteriori(
    m: Model,
    *,
    init: Mapping[str, Any] | None = None,
    seed: int | None = 0,
    ad: Differentiator = "auto",
) -> Estimate:
    """Maximise `logdensity(m, values)`, which has no Jacobian. Warns if there is no clear mode.

    The search starts from `init`, or else from several random points that `seed` fixes.
    Missing data is left out, unless the model reads it. Discrete latents are summed out, and
    `values` has those that are together most probable at the mode, with NaN for their errors.
    """
    return _estimate(_Joint, m, init, seed, ad)


def maximum_likelihood(
    m: Model,
    *,
    init: Mapping[str, Any] | None = None,
    seed: int | None = 0,
    ad: Differentiator = "auto",
) -> Estimate:
    """Maximise `loglikelihood(m, values)`, in the manner of `maximum_a_posteriori`.

    The priors of continuous latents only set their supports.
    """
    return _estimate(_Likelihood, m, init, seed, ad)


class _Joint(WindingDensity):
    """The log joint density, without the Jacobian, and without missing data that nothing reads.

    Maximising over such data would count each entry as a perfect fit, and shrink the scales.
    """

    def _total(self, run: ModelRun, source: Unconstrained) -> Any:
        return run.prior + run.likelihood

    def _source(self, x: Any) -> Unconstrained:
        return _Omitting(x, self.unread)

    def _sum_out(self, winds: bool) -> Marginal:
        posterior = super()._sum_out(winds)  # The ranges are found with the priors kept in.
        joint = WithIntegers(self, posterior.joint._angles)
        return Marginal(joint, posterior.ranges, most_probable=True)

    @cached_property
    def unread(self) -> set[str]:
        latents = self._layout.having(LATENT)
        return {v.name for v in latents if v.has_data and v.span and not self._reads(v.name)}

    def _reads(self, name: str) -> bool:
        # An entry that is left out is NaN, which spoils whatever reads it.
        places, omitting = Places(self._layout), _Omitting(self._layout.point, {name})
        run = ModelRun(
            self._layout, Joint(omitting, places.example().astype(int), places, strict=False)
        )
        try:
            run.execute(self._model)
        except Exception as error:
            if not is_numerical(error):
                raise
            return True
        return not np.isfinite(run.prior + run.likelihood)


class _Likelihood(_Joint):
    _joins = WeighedJoint

    def _total(self, run: ModelRun, source: Unconstrained) -> Any:
        return run.likelihood + (
            source.log_probability() if isinstance(source, WeighedJoint) else 0
        )


class _Omitting(Unconstrained):
    def __init__(self, point: Any, names: set[str]) -> None:
        super().__init__(point)
        self._names = names

    def take(self, statement: Statement, distribution: Distribution) -> Any:
        is_omitted = statement.variable.name in self._names
        return None if is_omitted else super().take(statement, distribution)


def _estimate(
    kind: type[_Joint],
    m: Model,
    init: Mapping[str, Any] | None,
    seed: int | None,
    ad: Differentiator,
) -> Estimate:
    began = perf_counter()
    density = kind(require_model(m), ad)
    warn_of_gaps_without_formula(density._layout, "Maximising over the gaps shrinks the scales")
    target, rng = CountedDensity(density), np.random.default_rng(seed)
    starts = [target.start(init, rng) for _ in range(1 if init else RANDOM_STARTS)]
    names = [v.name for v in density._layout.having(LATENT) if v.name not in density.unread]
    unread = np.zeros(density.dim, bool)
    for name in density.unread:
        unread[density._layout.variables[name].span] = True

    def objective(x: np.ndarray) -> tuple[float, np.ndarray]:
        # A parabola pins the unread coordinates at zero, where it adds nothing.
        value, gradient = target(x)
        return value - x[unread] @ x[unread] / 2, gradient - unread * x

    with optimising():
        mode = find_mode(objective, starts)
        converged = not mode.unsettled.any()
        values = density.constrain(mode.point)
        density._audit().run(_surroundings(mode, values, rng), perf_counter() - began)
        if converged:
            errors = _standard_errors(density, mode)
        else:
            errors = {name: value * np.nan for name, value in values.items()}
            warn(f"The optimiser did not converge. {diagnose(density, mode)}", ConvergenceWarning)
    return Estimate(
        {name: values[name] for name in names},
        {name: errors[name] for name in names},
        mode.value,
        converged,
    )


def _surroundings(mode: Mode, values: dict[str, Any], rng: np.random.Generator) -> np.ndarray:
    """Return the mode and points around it, as a chain: at a peak, wrong slopes may vanish too."""
    point, lengths = mode.point, np.linalg.norm(mode.factor, axis=0)
    if mode.unsettled.any():  # On a bound itself, nothing is left but rounding.
        is_free = np.isin(point, np.concatenate(list(values.values()), axis=None))
        point = np.where(is_free, point, np.clip(point, -EDGE, EDGE))
    # Cap a ridge's length.
    axes = mode.factor / np.where(mode.unsettled, np.maximum(lengths, 1), 1)
    offsets = rng.standard_normal((NEIGHBOURS, len(axes))) @ axes.T
    return np.vstack([point, point + offsets])[None]


def _standard_errors(density: LogDensity, mode: Mode) -> dict[str, Any]:
    """Carry the covariance to the constrained scale by the delta method, exact at a mode."""
    steps = DIFFERENCE_STEP * mode.factor.T
    above, below = density._draws(mode.point + steps), density._draws(mode.point - steps)
    errors = {}
    for name, value in density.constrain(mode.point).items():
        if not density._layout.variables[name].span:
            errors[name] = value * np.nan
            continue
        rise, fall = above[name] - value, value - below[name]
        # An angle that crosses its seam on one side jumps the other way.
        changes = np.where(rise * fall < 0, np.minimum(abs(rise), abs(fall)), (rise + fall) / 2)
        errors[name] = np.linalg.norm(changes, axis=0) / DIFFERENCE_STEP
    return errors


def diagnose(density: LogDensity, mode: Mode) -> str:
    """Say which variables have no clear mode, and what to try."""
    axes = np.abs(mode.factor[:, mode.unsettled])
    # Conditional standard deviations are units that a ridge does not stretch.
    loadings = axes / Gaussian.from_factor(mode.point, mode.factor).conditional_scale()[:, None]
    is_involved = (loadings >= 0.01 * loadings.max(axis=0)).any(axis=1)
    is_far = np.maximum(np.abs(mode.point), axes.max(axis=1)) > EDGE
    values = density.constrain(mode.point)
    involved = [v for v in density._layout.having(LATENT) if v.span and is_involved[v.span].any()]
    at_edge = [
        v
        for v in involved
        if not np.isin(mode.point[v.span][(is_involved & is_far)[v.span]], values[v.name]).all()
    ]
    show = partial(np.array2string, formatter={"all": "{:.4g}".format}, threshold=6)
    where = ", ".join(f"{v.name} = {show(np.asarray(values[v.name]))}" for v in at_edge or involved)
    if at_edge:
        return (
            f"The density is highest at the edge of the support, with {where}.\n"
            "A hierarchical scale often has no mode above zero. Use a prior that vanishes at the "
            "edge, such as Gamma(2, scale), or fix the variable, or sample with NUTS()."
        )
    return (
        f"The density has no smooth, isolated peak at {where}.\n"
        "The data may not tell these apart (collinear predictors), may drive them to infinity "
        "(separated classes), or the density may have a kink or a jump there. Give them proper "
        "priors and use those, drop a redundant one, try another init=, or sample with NUTS()."
    )
