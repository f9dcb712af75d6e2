"""Laws that every distribution obeys."""

import itertools
import pickle

import numpy as np
import pytest
from scipy import special, stats

from distributions.discrete.finite import Tabulated
from tests.distributions.examples import (
    CLASSES,
    COMBINED,
    EXTREME,
    PROPER,
    TYPICAL,
    UNNORMALISED,
    draws,
    has_density,
    has_tails,
    is_discrete,
    label,
)
from tests.distributions.references import DENSITIES, SCIPY, exact_logpdf

pytestmark = pytest.mark.filterwarnings("error:::distributions")


def each(dists, *conditions):
    chosen = [dist for dist in dists if all(condition(dist) for condition in conditions)]
    return pytest.mark.parametrize("dist", chosen, ids=label)


def is_single(dist):
    return not dist.batch_shape


def far_points(dist, log_levels):
    """Return the points that cut off these log masses in each tail."""
    small = np.array(log_levels, float)
    large = np.log1p(-np.exp(small))
    with np.errstate(all="ignore"):
        return dist._search(np.stack([small, large]), np.stack([large, small]))


def is_summable(dist):
    """Return whether it has tails, and needs no sum over a huge range for them."""
    return has_tails(dist) and not (isinstance(dist, Tabulated) and dist.support.upper > 1e6)


@pytest.mark.parametrize("cls", CLASSES)
def test_every_class_has_examples_and_a_reference(cls):
    assert cls.examples and cls.__name__ in DENSITIES and cls.__doc__


@each(TYPICAL, lambda dist: type(dist).__name__ in SCIPY)
def test_agrees_with_scipy(dist):
    reference, x = SCIPY[type(dist).__name__](**dist.parameters), draws(dist, 6)
    logpdf = reference.logpmf if is_discrete(dist) else reference.logpdf
    assert dist.logpdf(x) == pytest.approx([float(logpdf(event)) for event in x], abs=1e-11)
    if has_tails(dist):
        assert np.exp(dist.logcdf(x)) == pytest.approx(reference.cdf(x), abs=1e-11)
        assert np.exp(dist.logsf(x)) == pytest.approx(reference.sf(x), abs=1e-11)
        levels = [0.011, 0.33, 0.77, 0.999]
        assert dist.quantile(levels) == pytest.approx(reference.ppf(levels), rel=1e-7)
        if np.isfinite(reference.var()):
            assert dist.mean() == pytest.approx(reference.mean(), rel=1e-7)
            assert dist.variance() == pytest.approx(reference.var(), rel=1e-7)


@each(TYPICAL + EXTREME)
def test_density_is_exact_in_the_bulk_and_the_far_tails(dist):
    points = list(draws(dist, 3))
    assert np.all(np.isfinite(dist.logpdf(points)))
    if is_summable(dist):
        tails = np.concatenate(far_points(dist, [-10, -100, -2000]))
        tails = tails[np.isfinite(tails)]
        support = dist.support
        # Rounding a bound such as loc - scale / shape decides the density right beside it.
        room = np.minimum(tails - support.lower, support.upper - tails) > 1e-6 * np.abs(tails)
        usable = (np.abs(tails) > 1e-290) & (np.abs(tails) < 1e150) & room
        points += list(tails[support.contains(tails) & (usable | is_discrete(dist))])
    for x in points:
        assert dist.logpdf(x) == pytest.approx(exact_logpdf(dist, x), rel=2e-9, abs=2e-9), x


@each(PROPER + EXTREME, is_summable, is_single, has_density)
def test_tails_are_integrals_of_the_density(dist):
    """Far beyond where a probability underflows, too."""
    nodes, weights = np.polynomial.legendre.leggauss(40)
    levels = np.array([-0.7, -3, -10, -30, -200, -1500])
    with np.errstate(all="ignore"):
        for tail, outer, inner in zip(
            (dist.logcdf, dist.logsf),
            far_points(dist, levels - 0.2),
            far_points(dist, levels),
            strict=True,
        ):
            width = np.abs(inner - outer)
            resolved = (width > 1e-8 * np.abs(inner)) & (width > 1e-290) & (np.abs(outer) < 1e290)
            x = outer + (inner - outer) * (nodes[:, None] + 1) / 2
            # A panel that spans orders of magnitude is integrated over log |x|.
            span = np.log(inner / outer)
            wide = np.abs(span) > 1
            x = np.where(wide, outer * np.exp(span * (nodes[:, None] + 1) / 2), x)
            log_terms = dist.logpdf(x) + np.log(np.where(wide, np.abs(x * span), width))
            integral = special.logsumexp(log_terms, 0, weights[:, None] / 2)
            mass = tail(inner) + np.log1p(-np.exp(tail(outer) - tail(inner)))
            assert resolved[0]
            # A kink, as in the Laplace density, limits the quadrature near the centre.
            assert mass[0] == pytest.approx(integral[0], abs=1e-4)
            assert mass[resolved][1:] == pytest.approx(integral[resolved][1:], abs=2e-6)
            assert tail(inner)[resolved] == pytest.approx(levels[resolved], rel=1e-6)


@each(PROPER + EXTREME, is_summable, is_single, is_discrete)
def test_tails_are_sums_of_the_masses(dist):
    left, right = far_points(dist, [-0.7, -3, -30, -200, -1500])
    for tail, x, step in (dist.logcdf, left, -1), (dist.logsf, right - 1, 1):
        x = x[np.abs(x) < 1e15]
        rebuilt = np.logaddexp(tail(x + step), dist.logpdf(x + (step > 0)))
        assert tail(x) == pytest.approx(rebuilt, rel=1e-9, abs=1e-9)


@each(PROPER + EXTREME, is_summable)
def test_tails_complement_each_other_and_invert_the_quantile(dist):
    levels = np.array([1e-6, 0.1, 0.5, 0.9, 1 - 1e-6]).reshape(-1, *[1] * len(dist.batch_shape))
    x = dist.quantile(levels)
    assert np.exp(dist.logcdf(x)) + np.exp(dist.logsf(x)) == pytest.approx(1, abs=1e-9)
    step = 1 if is_discrete(dist) else 1e-13 * np.abs(x) + 1e-300
    assert np.all(np.exp(dist.logcdf(x + step * has_density(dist))) >= levels * (1 - 1e-7))
    assert np.all(np.exp(dist.logcdf(x - step)) <= levels * (1 + 1e-7))
    assert np.all(dist.logcdf(-np.inf) == -np.inf) and np.all(dist.logcdf(np.inf) == 0)
    assert np.all(dist.logsf(-np.inf) == 0) and np.all(dist.logsf(np.inf) == -np.inf)
    assert np.all(np.isnan(dist.quantile(1.5)))
    wild = np.outer([-1, 1], [1e-300, 1e-100, 1e20, 1e100, 1e300]).reshape(-1, *levels.shape[1:])
    assert np.exp(dist.logcdf(wild)) + np.exp(dist.logsf(wild)) == pytest.approx(1, abs=1e-9)


@each(PROPER + EXTREME, is_summable)
def test_draws_follow_the_tails(dist):
    x = draws(dist, 5000)
    assert np.all(dist.support.contains(x))
    for cut in dist.quantile(np.reshape([0.05, 0.3, 0.6, 0.95], (4, *[1] * len(dist.batch_shape)))):
        # The standard error is at most 0.0071; allow four and a half.
        assert np.mean(x <= cut, axis=0) == pytest.approx(np.exp(dist.logcdf(cut)), abs=0.032)


@each(PROPER, is_discrete, is_single)
def test_masses_sum_to_one_and_match_the_draws(dist):
    if dist.event_shape:
        x = np.array(list(itertools.product(range(-1, 8), repeat=dist.event_shape[0])))
    else:
        x = np.arange(-30, 200)
    masses = np.exp(dist.logpdf(x))
    assert masses.sum() == pytest.approx(1, abs=1e-12)
    assert np.array_equal(masses > 0, dist.support.contains(x)) or masses[-1] == 0
    sample = draws(dist, 10_000)
    assert sample.dtype == np.int64
    shares = [np.mean((sample == event).reshape(10_000, -1).all(1)) for event in x[masses > 0.01]]
    assert shares == pytest.approx(masses[masses > 0.01], abs=0.02)


@each(PROPER + UNNORMALISED[:-1], has_density)
def test_draws_density_and_jacobian_agree(dist):
    """Importance sampling in unconstrained space finds total mass one, and the draws' median."""
    bijector, count = dist.support.bijector, 20_000
    u = bijector.inverse(draws(dist, 5000))
    shape, u = u.shape[1:], u.reshape(5000, -1)
    median = np.median(u, axis=0)
    spread = np.atleast_2d(np.cov(np.clip(u, *np.quantile(u, [0.03, 0.97], axis=0)).T))
    proposal = stats.multivariate_t(median, spread, df=0.8 if u.shape[1] == 1 else 4, seed=0)
    points = proposal.rvs(count).reshape(count, -1)
    x, log_jacobian = bijector.forward_with_jacobian(points.reshape(count, *shape))
    with np.errstate(all="ignore"):
        log_density = (dist.logpdf(x) + log_jacobian).reshape(count, -1).sum(axis=1)
    weights = np.exp(
        np.where(np.isfinite(log_density), log_density, -np.inf) - proposal.logpdf(points)
    )
    if dist not in UNNORMALISED:
        assert weights.mean() == pytest.approx(1, abs=min(0.05, 5 * weights.std() / count**0.5))
    assert weights @ (points < median) / weights.sum() == pytest.approx(0.5, abs=0.04)


@each(PROPER, lambda dist: has_tails(dist) or dist in TYPICAL)
def test_moments_match_the_draws(dist):
    try:
        mean, variance = dist.mean(), dist.variance()
    except NotImplementedError:
        assert not has_tails(dist)
        return
    assert np.shape(mean) == np.shape(variance) == dist.batch_shape + dist.event_shape
    x = draws(dist, 10_000)
    if np.all(np.isfinite(variance)):
        assert np.all(np.abs(x.mean(0) - mean) <= 5 * np.sqrt(variance / len(x)))
        squares = np.square(x - mean)
        assert np.all(
            np.abs(squares.mean(0) - variance) <= 5 * squares.std(0) / len(x) ** 0.5 + 1e-12
        )
    else:
        assert stats.kurtosis(x) > 100


@each(PROPER + UNNORMALISED)
def test_shapes(dist):
    batch, event = dist.batch_shape, dist.event_shape
    rng = np.random.default_rng(0)
    one = dist.sample(rng)
    assert np.shape(one) == batch + event and np.shape(dist.logpdf(one)) == batch
    wide = dist.expand(4, *batch)
    assert (wide.batch_shape, wide.event_shape, dist.batch_shape) == ((4, *batch), event, batch)
    x = wide.sample(rng, (2, 3))
    assert x.shape == (2, 3, 4, *batch, *event)
    assert wide.logpdf(one).shape == (4, *batch)
    assert wide.support.contains(x).shape == wide.logpdf(x).shape == (2, 3, 4, *batch)
    assert wide.logpdf(x)[1, 2, 3] == pytest.approx(dist.logpdf(x[1, 2, 3].tolist()))
    assert len(np.unique(wide.sample(rng, 50).reshape(50, 4, -1), axis=1)[0]) == 4
    assert dist.logpdf(x[:0, 0, 0]).shape == (0, *batch)


@each(TYPICAL)
def test_array_parameters_make_a_batch(dist):
    x = draws(dist, 6).reshape(3, 2, *dist.event_shape)
    for name, value in dist.parameters.items():
        if not hasattr(value, "shape") or (
            dist.event_shape and name in ("loc", "scale") and not value.shape
        ):
            continue
        batch = type(dist)(**{**dist.parameters, name: [value, value]})
        assert batch.batch_shape == (2,)
        assert batch.logpdf(x) == pytest.approx(dist.logpdf(x))
        assert batch.sample(np.random.default_rng(0), 3).shape == x.shape
        if has_tails(dist):
            assert batch.logsf(x) == pytest.approx(dist.logsf(x))
            assert batch.quantile(0.3) == pytest.approx(dist.quantile(0.3))
            assert batch.mean() == pytest.approx(dist.mean(), nan_ok=True)


@each(PROPER + UNNORMALISED + EXTREME)
def test_density_is_minus_infinity_outside_the_support(dist):
    inside = draws(dist, 1)[0].astype(float)
    first = np.zeros(inside.shape, bool)
    first.flat[0] = True
    for value in -np.inf, -1e9, -1.0, 0.0, 0.5, 1.0, 3.5, 1e9, np.inf:
        x = np.where(first, value, inside)
        contained, log_density = dist.support.contains(x), dist.logpdf(x)
        assert np.all(contained | (log_density == -np.inf)), value
        assert not np.any(np.isnan(log_density)), value
        assert np.isfinite(value) or not np.all(contained)
    assert np.any(np.isnan(dist.logpdf(np.where(first, np.nan, inside))))


@each(TYPICAL)
def test_invalid_parameters_give_nan_and_are_named(dist):
    assert dist.invalid_parameters() == []
    x = draws(dist, 2)
    for (field, constraint), bad in itertools.product(dist._constraints.items(), (np.nan, -1.5)):
        name, value = field.rstrip("_"), getattr(dist, field)
        if value is None or np.all(constraint.contains(np.full_like(value, bad))):
            continue
        broken = type(dist)(**{**dist.parameters, name: np.full_like(value, bad)})
        assert np.all(np.isnan(broken.logpdf(x))), name
        assert [fault.name for fault in broken.invalid_parameters()] == [name]
        with pytest.raises(ValueError, match=name):
            broken.sample(np.random.default_rng(0))


@each(TYPICAL + COMBINED[:-1])
def test_parameters_and_pickles_rebuild_it(dist):
    x = draws(dist, 2)
    for copy in type(dist)(**dist.parameters), pickle.loads(pickle.dumps(dist)):
        assert repr(copy) == repr(dist)
        assert np.array_equal(copy.logpdf(x), dist.logpdf(x))
