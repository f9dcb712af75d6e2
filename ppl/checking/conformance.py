"""The laws that a distribution must obey, as a test that anyone can run."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from distributions import Distribution, Univariate
from distributions.arrays import Array
from distributions.combinators.wrapper import require_distribution
from distributions.flattening import Slot, flatten
from ppl.backends import value_and_grad
from ppl.checking.integration import Masses, grid_masses, importance_masses
from ppl.errors import ModelError

_DRAWS = 10_000
# A right distribution strays this many standard errors about once in a million checks.
_ERRORS = 5.0
_BACKENDS = ("reverse", "forward", "compiled")


class _Broken(Exception):
    """A law does not hold."""


def check_distribution(distribution: Distribution) -> None:
    """Test a distribution, such as `Lomax(3, 2)`, and print the result of each check.

    The density must broadcast and have total mass one, its CDF and draws must agree with it, and
    every backend must differentiate it. Raises `ModelError` if one fails.
    """
    require_distribution(distribution, "check_distribution")
    subject, lines, failed = _Subject(distribution), [], False
    checks: dict[str, Callable[[], None]] = {
        "density": subject.check_density,
        "array parameters": subject.check_array_parameters,
        "Jacobian": subject.check_jacobian,
        "total mass": subject.check_total_mass,
        "CDF": subject.check_tails,
        "draws": subject.check_draws,
        "gradients": subject.check_gradients,
    }
    for name, check in checks.items():
        try:
            with np.errstate(all="ignore"):
                check()
            verdict = "passed"
        except NotImplementedError as absence:
            failed |= name == "density"
            verdict = f"{'FAILED' if name == 'density' else 'not checked'}: {absence}"
        except (_Broken, ArithmeticError, LookupError, TypeError, ValueError) as fault:
            failed, verdict = True, f"FAILED: {fault}"
        lines.append(f"{name:<18}{verdict}")
        if failed and name == "density":
            break
    report = "\n".join(lines)
    if failed:
        raise ModelError(f"{distribution!r} breaks the laws of a distribution.\n{report}")
    print(report)


class _Subject:
    """A distribution under test. A check raises `NotImplementedError` if it does not apply."""

    def __init__(self, distribution: Distribution) -> None:
        self.dist = distribution
        self.rng = np.random.default_rng(0)

    @cached_property
    def draws(self) -> np.ndarray:
        return self.dist.sample(self.rng, _DRAWS)

    def _draws_if_any(self) -> np.ndarray | None:
        try:
            return self.draws
        except (NotImplementedError, ValueError):  # `check_draws` tells why.
            return None

    @cached_property
    def points(self) -> np.ndarray:
        """A few values in the support."""
        dist, support = self.dist, self.dist.support
        shape = dist.batch_shape + dist.event_shape
        draws = self._draws_if_any()
        if draws is not None and np.all(support.contains(draws[:7])):
            return draws[:7].astype(float)
        if support.has_atoms:
            steps = np.arange(7.0).reshape(-1, *[1] * len(shape)) + np.zeros(shape)
            return np.clip(np.maximum(support.lower, 0) + steps, support.lower, support.upper)
        bijector = support.bijector
        return bijector.forward(self.rng.standard_normal((7, *bijector.inverse_shape(shape))))

    @cached_property
    def masses(self) -> Masses:
        dist = self.dist
        is_scalar = not dist.batch_shape + dist.event_shape
        if dist.support.has_atoms and not (is_scalar and dist.support.discrete):
            raise NotImplementedError("its point masses cannot be listed")
        if is_scalar:
            return grid_masses(dist)
        return importance_masses(dist, self._draws_if_any(), self.rng)

    def check_density(self) -> None:
        for name, value, bad, requirement in self.dist.invalid_parameters():
            raise _Broken(f"{name} is {value[bad][0]}, but must {requirement}")
        together = self.dist.logpdf(self.points)
        if not np.all(together < np.inf) or np.all(together == -np.inf):
            raise _Broken(f"logpdf is {together} at {self.points}, inside the support")
        singly = [self.dist.logpdf(x) for x in self.points]
        _require_close(together, singly, "logpdf of several values, against one at a time")

    def check_array_parameters(self) -> None:
        if not (flat := flatten(self.dist)):
            raise NotImplementedError("it has a constructor or a part that hides its parameters")
        slots, rank = flat.template.slots(), len(flat.batch_shape)
        other = [_moved(*pair, 0.01) for pair in zip(slots, flat.arrays, strict=True)]
        both = flat.template.build(
            slot.align(np.stack(pair), (2,), rank)
            for slot, *pair in zip(slots, flat.arrays, other, strict=True)
        ).expand(2, *flat.batch_shape)
        singly = [dist.logpdf(self.points) for dist in (self.dist, flat.build(other))]
        found = both.logpdf(self.points[:, None])
        _require_close(found, np.stack(singly, axis=1), "logpdf of a batch, against one at a time")

    def check_jacobian(self) -> None:
        """Test the map onto the support, whose errors would cancel in the total mass."""
        if self.dist.support.has_atoms:
            raise NotImplementedError("it has point masses")
        bijector, x = self.dist.support.bijector, self.points[0]
        u = bijector.inverse(x)
        _require_close(bijector.forward(u), x, "forward(inverse(x)), against x", 1e-7)
        if u.size != x.size:
            raise NotImplementedError("its entries are tied by an equation")
        steps = 1e-6 * np.eye(u.size).reshape(u.size, *u.shape)
        slopes = (bijector.forward(u + steps) - bijector.forward(u - steps)) / 2e-6
        expected = np.linalg.slogdet(slopes.reshape(u.size, -1))[1]
        found = np.sum(bijector.log_abs_det_jacobian(u))
        _require_close(found, expected, "the log Jacobian, against finite differences", 1e-4)

    def check_total_mass(self) -> None:
        total = self.masses.weights.sum()
        if not abs(total - 1) <= _ERRORS * self.masses.error * total:
            raise _Broken(f"the density adds up to {total:.5g}, not 1; is a constant missing?")

    def check_tails(self) -> None:
        dist = self.dist
        if not isinstance(dist, Univariate) or dist.event_shape or not dist._has_tails():
            raise NotImplementedError("it has none")
        below, above = np.exp(dist.logcdf(self.points)), np.exp(dist.logsf(self.points))
        _require_close(below + above, 1.0, "the two tails together")
        self._require_shares("the CDF", lambda cut: np.exp(dist.logcdf(cut)), 0.0)

    def check_draws(self) -> None:
        dist, draws = self.dist, self.draws
        if not np.all(inside := dist.support.contains(draws)):
            raise _Broken(f"the draw {draws[~inside][0]} is not among {dist.support}")
        if dist.support.discrete and draws.ndim > 1:
            values, counts = np.unique(draws, axis=0, return_counts=True)
            expected = _DRAWS * np.exp(dist.logpdf(values).reshape(len(values), -1).sum(axis=1))
            if np.any(np.abs(counts - expected) > _ERRORS * (np.sqrt(expected) + 2)):
                raise _Broken("how often each value is drawn differs from its mass")
        else:
            self._require_shares(
                "the draws", lambda cut: np.mean(draws <= cut, axis=0), _DRAWS**-0.5 / 2
            )

    def _require_shares(self, source: str, share: Callable[[Array], Array], error: float) -> None:
        """Compare the probability of each entry being below some cuts with the density's."""
        for level in (0.05, 0.25, 0.5, 0.75, 0.95):
            cut, expected = self.masses.cut(level)
            tolerance = _ERRORS * math.hypot(error, self.masses.error)
            _require_close(
                share(cut), expected, f"P(X <= {cut}) by {source}, against the density", tolerance
            )

    def check_gradients(self) -> None:
        dist, flat = self.dist, flatten(self.dist)
        pairs = list(zip(flat.template.slots(), flat.arrays, strict=True)) if flat else []
        x = self.points[np.isfinite(dist.logpdf(self.points)).reshape(7, -1).all(axis=1)][:2]
        support = dist.support

        def total(steps: Array) -> Array:
            moved = dist
            if flat:
                # Data may sit on the bounds of a distribution with point masses.
                moved = flat.build(
                    array
                    if support.has_atoms and _is_bound(array, x)
                    else _moved(slot, array, step)
                    for (slot, array), step in zip(pairs, steps[1:], strict=True)
                )
            return np.sum(moved.logpdf(_moved(Slot(support), x, steps[0])))

        # Away from round values, at which a formula may change.
        start = np.full(len(pairs) + 1, 1e-4)
        expected = [(total(start + h) - total(start - h)) / 2e-6 for h in 1e-6 * np.eye(len(start))]
        for backend in _BACKENDS:
            value, found = value_and_grad(total, ad=backend)(start)
            what = f"the gradient with ad={backend!r}, against finite differences"
            _require_close(found, expected, what, 1e-5 * (1 + abs(value) + np.abs(expected)))


def _is_bound(parameter: np.ndarray, values: np.ndarray) -> bool:
    return bool(np.isin(parameter, values).any())


def _moved(slot: Slot, value: np.ndarray, step: Array) -> Array:
    """Return a nearby value in the same support. Whole numbers and those on an edge stay."""
    support = slot.support
    if value.ndim < support.event_ndim:
        support = getattr(support, "entries", support)
    try:
        bijector = support.bijector
    except TypeError:
        return value
    free = bijector.inverse(value)
    if not np.isfinite(free).all():
        return value
    return bijector.forward(free + step * np.linspace(1, 2, free.size).reshape(free.shape))


def _require_close(found: Array, expected: Array, what: str, tolerance: Array = 1e-9) -> None:
    if not np.allclose(found, expected, rtol=1e-9, atol=tolerance):
        with np.printoptions(precision=5, threshold=8):
            raise _Broken(f"{what}: {np.asarray(found)} and {np.asarray(expected)} differ")
