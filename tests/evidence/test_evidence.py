"""`SMC` and `log_evidence` against evidences and mode weights in closed form."""

import arviz as az
import numpy as np
import pytest
from scipy import special, stats

from ppl import (
    MH,
    NUTS,
    SMC,
    Bernoulli,
    Beta,
    Binomial,
    ConvergenceWarning,
    Dirichlet,
    DiscreteGibbs,
    Flat,
    Gamma,
    Gibbs,
    InverseGamma,
    LaplaceApproximation,
    ModelError,
    Multinomial,
    MvNormal,
    Normal,
    Poisson,
    Prior,
    Uniform,
    VonMises,
    factor,
    log_evidence,
    model,
    ordered,
    predict,
    sample,
    summarize,
)

without_warning = pytest.mark.filterwarnings("error::ppl.ConvergenceWarning")
QUICK = {"chains": 2, "seed": 1, "cores": 1}
rng = np.random.default_rng(0)
X = rng.normal(size=(30, 3))
Y = X @ [1.0, -2.0, 0.5] + rng.normal(size=30)
TURNS = np.array([3.0, -3.1, 2.8, -2.9])


@model
def regression(X, y, width=3.0):
    variance = ~InverseGamma(3, 2)
    beta = ~Normal(0, width * np.sqrt(variance)).expand(X.shape[1])
    y = ~Normal(X @ beta, np.sqrt(variance))


def of_regression(X, y):
    return stats.multivariate_t(0 * y, 2 / 3 * (np.eye(len(y)) + 9 * X @ X.T), df=6).logpdf(y)


@model
def coins(heads):
    p = np.zeros(len(heads))
    for i in range(len(heads)):
        p[i] = ~Beta(2, 3)
        heads[i] = ~Binomial(10, p[i])


@model
def die(counts):
    p = ~Dirichlet(np.ones(3))
    counts = ~Multinomial(9, p)


@model
def compass(y):
    mean = ~Uniform(-np.pi, np.pi)
    y = ~VonMises(mean, 4)


@model
def bounded(y):
    top = ~Uniform(0, 10)
    y = ~Uniform(0, top)


@model
def ranks(means):
    x = ~ordered(Normal(means, 1))
    factor(np.sum(Normal(0, 1).logpdf(x)))


@model
def follower(first, second):
    first = ~Normal(0, 1)
    level = ~Normal(first, 1)
    second = ~Normal(level, 1)


@model
def spike_and_slab(y):
    is_wide = ~Bernoulli(0.3)
    effect = ~Normal(0, np.where(is_wide, 2, 0.5))
    y = ~Normal(effect, 0.5)


@model
def census(seen):
    rate = ~Gamma(1, 30)  # Much of this prior lies beyond the counts that are summed.
    total = ~Poisson(rate)
    seen = ~Binomial(total, 0.5)


@model
def outliers(y):
    is_wide, effect = np.zeros(len(y), int), np.zeros(len(y))
    for i in range(len(y)):
        effect[i] = ~Normal(0, 1)
        is_wide[i] = ~Bernoulli(0.3)
        if is_wide[i]:
            y[i] = ~Normal(effect[i], 3)
        else:
            y[i] = ~Normal(effect[i], 2)


def of_ranks(means):
    gap = means[1] - means[0]
    unordered = stats.norm(means, 2**0.5).logpdf(0).sum()
    return unordered + stats.norm.logcdf(gap / 2) - stats.norm.logcdf(gap / 2**0.5)


CASES = {
    "regression": (regression(X, Y), of_regression(X, Y)),
    "gaps": (regression(X[:8, :1], np.r_[np.nan, Y[1:8]]), of_regression(X[1:8, :1], Y[1:8])),
    "loop": (coins([1, 9, 4]), stats.betabinom(10, 2, 3).logpmf([1, 9, 4]).sum()),
    "simplex": (die([1, 5, 3]), -np.log(55)),
    "angle": (
        compass(TURNS),
        np.log(special.i0(4 * abs(np.exp(1j * TURNS).sum())) / (2 * np.pi * special.i0(4)) ** 4),
    ),
    "ordered": (ranks(np.ones(2)), of_ranks(np.ones(2))),
    "ordered unlike": (ranks(np.array([1.0, 0.0])), of_ranks(np.array([1.0, 0.0]))),
    "summed switch": (
        spike_and_slab(1.0),
        np.log(stats.norm(0, np.hypot([2, 0.5], 0.5)).pdf(1) @ [0.3, 0.7]),
    ),
    "summed loop": (
        outliers(Y[:10]),
        np.log(stats.norm(0, np.hypot([3, 2], 1)).pdf(Y[:10, None]) @ [0.3, 0.7]).sum(),
    ),
    "summed count": (census(1), stats.nbinom(1, 1 / 16).logpmf(1)),
    "prior reads data": (follower(3.0, 2.0), stats.norm([0, 3], [1, 2**0.5]).logpdf([3, 2]).sum()),
}


@without_warning
@pytest.mark.parametrize("name", CASES)
def test_both_find_the_evidence(name):
    m, expected = CASES[name]
    found = log_evidence(m, sample(m, NUTS(target_accept=0.95), 600, **QUICK))
    assert found.value == pytest.approx(expected, abs=4 * found.standard_error + 0.003)
    assert found.standard_error < 0.03
    estimates = sample(m, SMC(1000), 200, **QUICK).sample_stats["log_evidence"]
    assert estimates.dims == ("chain",)
    assert estimates.mean() == pytest.approx(expected, abs=0.2)


def test_the_standard_error_is_the_real_spread():
    m, expected = CASES["regression"]
    trace = sample(m, draws=100, chains=16, seed=2, cores=1, progress=False)
    found = [log_evidence(m, trace.isel(chain=[2 * i, 2 * i + 1]), seed=i) for i in range(8)]
    scores = [(one.value - expected) / one.standard_error for one in found]
    assert 0.5 < np.sqrt(np.mean(np.square(scores))) < 1.7


@without_warning
def test_a_random_walk_serves_too():
    m, expected = CASES["prior reads data"]
    found = log_evidence(m, sample(m, MH(200), 2000, **QUICK))
    assert found.value == pytest.approx(expected, abs=4 * found.standard_error)


def test_a_gibbs_trace_serves_too():
    m, expected = CASES["summed switch"]
    trace = sample(m, Gibbs({"is_wide": DiscreteGibbs(), "effect": NUTS(50)}), 500, **QUICK)
    found = log_evidence(m, trace)
    assert found.value == pytest.approx(expected, abs=4 * found.standard_error)


def test_with_only_discrete_latents_it_is_exact():
    @model
    def switch(y):
        state = ~Bernoulli(0.3)
        y = ~Normal(state, 1)

    found = log_evidence(switch(2.0), sample(switch(2.0), draws=100, **QUICK))
    assert found.value == pytest.approx(np.log(stats.norm([1, 0]).pdf(2) @ [0.3, 0.7]))
    assert found.standard_error == 0


@without_warning
def test_particles_that_the_data_rule_out_count_as_zero():
    trace = sample(bounded([2.0, 6.0]), SMC(1000), **QUICK)
    expected = np.log((1 / 6 - 1 / 10) / 10)
    assert trace.sample_stats["log_evidence"].mean() == pytest.approx(expected, abs=0.12)


@model
def two_peaks():
    x = ~Normal(0, 3).expand(2)
    near, far = Normal(-2, 0.1).logpdf(x).sum(), Normal(2, 0.2).logpdf(x).sum()
    factor(np.logaddexp(np.log(0.25) + near, np.log(0.75) + far))


@without_warning
def test_modes_get_their_weights(tmp_path):
    masses = [0.25, 0.75] * stats.norm(0, np.hypot(3, [0.1, 0.2])).pdf(2) ** 2
    with pytest.warns(ConvergenceWarning, match=r"SMC\(\)"):
        stuck = sample(two_peaks(), init=[{"x": [-2, -2]}, {"x": [2, 2]}], **QUICK)
    with pytest.warns(ConvergenceWarning, match="chains disagree"):
        log_evidence(two_peaks(), stuck)

    trace = sample(two_peaks(), SMC(), **QUICK)
    x = trace.posterior["x"].to_numpy()[..., 0]
    assert (x < 0).mean() == pytest.approx(masses[0] / masses.sum(), abs=0.05)
    assert [x[x < 0].std(), x[x > 0].std()] == pytest.approx([0.1, 0.2], rel=0.15)
    trace.to_netcdf(str(tmp_path / "trace.nc"))
    found = log_evidence(two_peaks(), az.from_netcdf(str(tmp_path / "trace.nc")))
    assert found.value == pytest.approx(np.log(masses.sum()), abs=0.15)


def test_it_gives_an_ordinary_trace_whatever_the_cores():
    m = CASES["simplex"][0]
    one, two = (sample(m, SMC(300), 300, chains=2, seed=3, cores=n) for n in (1, 2))
    np.testing.assert_array_equal(one.posterior["p"], two.posterior["p"])
    assert len(summarize(one)) == 3
    assert predict(m, one).posterior_predictive["counts"].shape == (2, 300, 3)


def test_it_runs_on_the_tape():
    m, expected = CASES["prior reads data"]
    trace = sample(m, SMC(100), 100, chains=1, seed=0, ad="reverse")
    assert trace.sample_stats["log_evidence"].item() == pytest.approx(expected, abs=0.25)


def test_too_few_particles_are_a_warning():
    with pytest.warns(ConvergenceWarning, match=r"Try SMC\(particles=200"):
        sample(regression(X, Y), SMC(50), 50, **QUICK)


@model
def improper(y):
    rate = ~Gamma(1, 1)
    shift = ~Flat(0, 1)
    y = ~Poisson(rate + shift)


def test_what_has_no_evidence_is_refused():
    with pytest.raises(ModelError, match=r"prior of shift.* is improper"):
        log_evidence(improper(3), sample(improper(3), draws=60, **QUICK))
    with pytest.raises(ModelError, match=r"prior of shift.* is improper"):
        sample(improper(3), SMC())
    with pytest.raises(ModelError, match="data rule out all"):
        sample(bounded([9.9999999]), SMC(100), 100, **QUICK)


def test_vectors_with_gaps_are_refused_by_smc():
    @model
    def pairs(y):
        mean = ~Normal(0, 1).expand(2)
        y = ~MvNormal(mean, cov=np.array([[1, 0.5], [0.5, 1]]))

    with pytest.raises(ModelError, match="observed in part"):
        sample(pairs(np.array([[1.0, np.nan]])), SMC())


@pytest.mark.parametrize(
    ("fitted", "options", "message"),
    [
        (regression(X, Y), {"sampler": Prior()}, "not of the prior"),
        (regression(X, Y), {"sampler": LaplaceApproximation()}, "not of Laplace"),
        (regression(X, Y), {"keep": ["beta"]}, "no draws of variance"),
        (regression(X, Y + 1), {}, "other data: y differs"),
        (regression(X, Y, 30.0), {}, "another model"),
    ],
)
def test_a_trace_of_something_else_is_refused(fitted, options, message):
    with pytest.raises(ValueError, match=message):
        log_evidence(regression(X, Y), sample(fitted, draws=60, **options, **QUICK))
