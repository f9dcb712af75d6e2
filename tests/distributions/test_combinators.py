"""Each combinator against its definition."""

import numpy as np
import pytest
from scipy import stats

import distributions as d
from ppl import LogDensity, model
from tests.distributions.examples import COUPLING, draws

pytestmark = pytest.mark.filterwarnings("error:::distributions")


def test_truncation_far_in_a_tail_draws_correctly():
    x = draws(d.truncated(d.Normal(0, 1), 40, 42), 4000)
    assert x.mean() == pytest.approx(40.02496884721, abs=5 * 0.025 / 4000**0.5)


def test_truncation_keeps_both_bounds_of_a_count():
    masses = stats.poisson(3).pmf([2, 3, 4])
    for dist in d.truncated(d.Poisson(3), 2, 4), d.truncated(d.Poisson(3), 1.5, 4.5):
        assert np.exp(dist.logpdf([1, 2, 3, 4, 5])) == pytest.approx([0, *masses / masses.sum(), 0])


def test_truncated_flat_is_flat():
    assert d.truncated(d.Flat(upper=5), lower=0).logpdf([-1, 1, 6]).tolist() == [
        -np.inf,
        0,
        -np.inf,
    ]


def test_numerical_moments_notice_divergence():
    assert d.truncated(d.Cauchy(), lower=0).mean() == np.inf
    assert d.truncated(d.StudentT(1.5), lower=0).variance() == np.inf
    assert d.transformed(d.Normal(0, 2), d.Exp()).mean() == pytest.approx(np.exp(2))


def test_censoring_puts_each_tail_on_its_bound():
    dist = d.censored(d.Normal(), [-1, -np.inf, -1, -1], [2, 2, np.inf, 2])
    expected = [stats.norm.logcdf(-1), stats.norm.logsf(2), stats.norm.logpdf(2), -np.inf]
    assert dist.logpdf([-1, 2, 2, 3]) == pytest.approx(expected)
    assert d.censored(d.Poisson(3), upper=5).logpdf(5) == pytest.approx(stats.poisson(3).logsf(4))
    with pytest.raises(TypeError, match="point masses"):
        _ = dist.support.bijector


def test_right_censoring_uses_the_survival_function_on_flagged_rows():
    dist = d.right_censored(d.Pareto(2, 1), [True, False, True, False])
    assert dist.logpdf([3, 3, 0.5, 0.5]) == pytest.approx(
        [np.log(1 / 9), np.log(2 / 27), 0, -np.inf]
    )


def test_extra_zeros():
    masses = stats.poisson(2).pmf([0, 3])
    inflated, hurdle = d.zero_inflated(d.Poisson(2), 0.3), d.hurdle(d.Poisson(2), 0.3)
    assert np.exp(inflated.logpdf([0, 3])) == pytest.approx(0.7 * masses + [0.3, 0])
    assert np.exp(hurdle.logpdf([0, 3])) == pytest.approx([0.3, 0.7 * masses[1] / (1 - masses[0])])
    assert d.zero_inflated(d.Poisson(1000), 0).logpdf(0) == -1000
    assert d.hurdle(d.Poisson(1e-200), 0.5).logpdf(1) == pytest.approx(np.log(0.5))
    assert set(draws(d.hurdle(d.Poisson(1e-200), 0.5), 50)) == {0, 1}
    expected = [0.3, 0.7 * stats.expon.pdf(2)]
    assert np.exp(d.hurdle(d.Exponential(), 0.3).logpdf([0, 2])) == pytest.approx(expected)


def test_mixture_with_zero_weights_and_impossible_components():
    assert d.Mixture([0, 1], d.Normal([0, 100], 1)).logpdf(0) == pytest.approx(
        stats.norm.logpdf(100)
    )
    apart = d.Mixture([0.25, 0.75], [d.Uniform(0, 1), d.Uniform(2, 4)])
    assert np.exp(apart.logpdf([-1, 0.5, 1.5, 3])) == pytest.approx([0, 0.25, 0, 0.375])
    assert apart.support.contains([0.5, 1.5]).tolist() == [True, False]
    assert d.Mixture([1], [d.Normal()]).logpdf(1) == pytest.approx(stats.norm.logpdf(1))


def test_mixture_broadcasts_weights_and_components():
    weights, loc, x = np.array([[0.2, 0.8], [0.5, 0.5], [1, 0]]), np.arange(3.0), [0.3, 1, -2]
    for second, pdf in (d.Normal(0, 5), stats.norm(0, 5).pdf), (d.Cauchy(), stats.cauchy.pdf):
        dist = d.Mixture(weights, [d.Normal(loc, 1), second])
        expected = weights[:, 0] * stats.norm(loc).pdf(x) + weights[:, 1] * pdf(x)
        assert np.exp(dist.logpdf(x)) == pytest.approx(expected)
        assert draws(dist, 5).shape == (5, 3)


def test_arraydist_merges_what_is_alike():
    assert repr(d.arraydist([d.Gamma(3, 2), d.Gamma(4, 1)])) == repr(d.Gamma([3, 4], [2, 1]))
    assert d.arraydist([d.Gamma(3, 2), d.Gamma(3, rate=2)]).mean().tolist() == [6, 1.5]


@pytest.mark.parametrize(
    "parts",
    [
        [d.Normal([0, 1, 2], 1), d.Normal(0, 2).expand(3)],
        [d.Normal([0, 1, 2], 1), d.Uniform(-1, [1, 2, 3]), d.Normal(0, 2).expand(3)],
        [d.Dirichlet([1, 2]), d.Dirichlet([3, 1])],
        [d.Categorical([0.5, 0.5]), d.Categorical([0.1, 0.2, 0.7])],
        [d.Normal()],
    ],
)
def test_arraydist_follows_its_components(parts):
    dist = d.arraydist(parts)
    x = draws(dist, 4)
    for index, part in enumerate(parts):
        assert np.all(np.isfinite(part.logpdf(x[:, index])))
        assert dist.logpdf(x)[:, index] == pytest.approx(part.logpdf(x[:, index]))
    assert d.arraydist([parts, parts]).logpdf(x[:2]) == pytest.approx(dist.logpdf(x[:2]))


def test_ordered_is_restricted_but_not_renormalised():
    dist = d.ordered(d.Normal(0, 1).expand(3))
    assert dist.logpdf([-1, 0, 2]) == pytest.approx(stats.norm.logpdf([-1, 0, 2]).sum())
    assert dist.logpdf([0, -1, 2]) == -np.inf
    assert draws(dist, 20_000).mean(0) == pytest.approx([-0.8462843753, 0, 0.8462843753], abs=0.025)


@pytest.mark.parametrize("distance", [1.0, 30.0])
def test_ordered_draws_are_not_merely_sorted(distance):
    """The gap between two normals, given that it is positive, is a truncated normal."""
    x = draws(d.ordered(d.Normal([distance, 0], 1)), 2000)
    gap = stats.truncnorm(distance / 2**0.5, np.inf, -distance, 2**0.5)
    assert stats.kstest(x[:, 1] - x[:, 0], gap.cdf).pvalue > 1e-3
    assert stats.kstest(x.sum(1), stats.norm(distance, 2**0.5).cdf).pvalue > 1e-3


def test_ordered_draws_for_a_batch_that_is_seldom_in_order():
    x = draws(d.ordered(d.Normal([[20.0, 0.0], [0.0, -20.0]], 1)), 20)
    assert np.all(np.diff(x) > 0)
    assert x.mean((0, 2)) == pytest.approx([10, -10], abs=0.8)


def test_transformed_matches_known_distributions():
    x = np.array([-1, 0, 0.5, 3])
    log_normal = d.transformed(d.Normal(), d.Exp() @ d.Shift(0.3) @ d.Scale(-2))
    assert log_normal.logpdf(x) == pytest.approx(d.LogNormal(0.3, 2).logpdf(x))
    assert log_normal.logcdf(x) == pytest.approx(d.LogNormal(0.3, 2).logcdf(x))
    assert d.transformed(d.Normal(), d.Shift(x)).logpdf(1) == pytest.approx(d.Normal(x).logpdf(1))


def test_coupling_density_on_a_batch():
    x = np.random.default_rng(0).standard_normal((5, 2))
    first, second = x.T
    expected = stats.norm.logpdf(first) + stats.norm(first, np.exp(0.3 * np.tanh(first))).logpdf(
        second
    )
    for base in d.MvNormal(np.zeros(2), np.eye(2)), d.Normal().expand(2):
        assert d.transformed(base, COUPLING).logpdf(x) == pytest.approx(expected)
    with pytest.raises(ValueError, match="must broadcast"):
        d.Coupling(lambda t: d.Shift(t[:, 0]), [False, True]).forward(x)


def test_a_mixture_adds_no_density_to_a_point_mass():
    half, normal = [0.5, 0.5], stats.norm()
    extra = d.Mixture(half, [d.hurdle(d.Exponential(), 0.2), d.Exponential()])
    assert np.exp(extra.logpdf([0, 1])) == pytest.approx([0.1, 0.9 / np.e])
    clipped = d.Mixture(half, d.censored(d.Normal(), [0, -1]))
    expected = [normal.cdf(-1) / 2, normal.pdf(-0.5) / 2, 0.25, normal.pdf(1)]
    assert np.exp(clipped.logpdf([-1, -0.5, 0, 1])) == pytest.approx(expected)
    nested = d.Mixture(half, [extra, d.Normal()])
    assert np.exp(nested.logpdf(0)) == pytest.approx(0.05)
    unused = d.Mixture([0, 1], [d.hurdle(d.Exponential(), 0.2), d.Normal()])
    assert unused.logpdf(0) == pytest.approx(normal.logpdf(0))


def test_interval_censoring_gives_the_mass_between_the_ends():
    lower, upper, truth = [0, 1, 2, 3], [1.5, np.inf, 2, 2.5], stats.weibull_min(1.5, 0, 2)
    expected = [truth.cdf(1.5), truth.sf(1), truth.pdf(2), 0]
    assert np.exp(d.interval_censored(d.Weibull(1.5, 2), upper).logpdf(lower)) == pytest.approx(
        expected
    )
    counts = d.interval_censored(d.Poisson(3), [4, 1]).logpdf([2, 1])
    assert np.exp(counts) == pytest.approx(
        stats.poisson.pmf([2, 3, 4, 1], 3) @ np.eye(2)[[0, 0, 0, 1]]
    )


def test_weights_multiply_log_densities_and_leave_draws_alone():
    base, x = d.Normal([0.0, 1.0, 2.0], 2), [0.3, 0.1, 1e200]
    dist = d.weighted(base, [2, 0.5, 0])
    assert dist.logpdf(x) == pytest.approx([*([2, 0.5] * stats.norm.logpdf(x[:2], [0, 1], 2)), 0])
    assert np.array_equal(
        dist.sample(np.random.default_rng(1)), base.sample(np.random.default_rng(1))
    )


def test_an_ordered_flat_dirichlet_has_the_means_of_a_broken_stick():
    draws = d.ordered(d.Dirichlet(np.ones(3))).sample(np.random.default_rng(0), 5000)
    assert draws.mean(axis=0) == pytest.approx(np.cumsum([1 / 3, 1 / 2, 1]) / 3, abs=0.01)


@pytest.mark.filterwarnings("ignore:y has 1 missing")
def test_a_missing_value_is_not_weighted():
    @model
    def survey(y, weights):
        y = ~d.weighted(d.Normal(0, 2), weights)

    found = LogDensity(survey([1.0, np.nan], [3.0, 5.0]), "finite")(np.array([0.4]))
    assert found == pytest.approx(stats.norm.logpdf([1, 0.4], 0, 2) @ [3, 1])


@pytest.mark.parametrize("mean", [0.01, 0.5, 4.0])
def test_hurdle_draws_have_the_masses_of_a_truncated_count(mean):
    means = mean * np.array([0.5, 1, 40])
    x = draws(d.hurdle(d.NegativeBinomial(mean=means, dispersion=0.3), 0.25), 6000)
    truth = stats.nbinom(0.3, 0.3 / (0.3 + means))
    for cut in (0, 1, 3, 16, 30):
        expected = 0.75 * truth.sf(cut) / truth.sf(0)
        assert np.mean(x > cut, axis=0) == pytest.approx(expected, abs=0.025)
