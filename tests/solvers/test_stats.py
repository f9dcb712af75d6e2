"""`scipy.stats` under a trace, and as the right-hand side of `~`."""

import numpy as np
import pytest
from scipy import stats

from ppl import LogDensity, ModelError, Prior, logdensity, model, observe, sample
from ppl.scipy_rules.families import MULTIVARIATE, UNIVARIATE
from ppl.scipy_rules.stats import as_distribution
from tests.solvers.checks import assert_matches

WHOLE = {"n": 7, "M": 20, "N": 9, "low": -2, "high": 5}
SHAPES = {"a": 0.7, "b": 1.9, "p": 0.35, "df": 4.5}


def parameters(name, stretch=1.0):
    family = getattr(stats, name)
    keys = (family.shapes or "").replace(",", " ").split()
    found = {key: WHOLE.get(key) or SHAPES.get(key, 0.4) * stretch for key in keys}
    if isinstance(family, stats.rv_discrete):
        return found | {"loc": 2}
    return found | {"loc": 0.3 * stretch, "scale": 1.7 / stretch}


@pytest.mark.filterwarnings("ignore:The shape parameter of the erlang")
@pytest.mark.parametrize("name", UNIVARIATE)
def test_each_family_has_scipys_density_and_tails(name):
    family = getattr(stats, name)
    frozen = family(**parameters(name))
    points, is_discrete = frozen.ppf([0.2, 0.55, 0.9]), isinstance(family, stats.rv_discrete)
    methods = ["logpmf", "pmf"] if is_discrete else ["logpdf", "pdf"]
    methods += [] if name in ("rice", "skellam", "vonmises") else ["logcdf", "sf"]

    def f(x):
        given, at = parameters(name, x[0]), points if is_discrete else points * x[1]
        return [getattr(family, method)(at, **given) * x[1] for method in methods]

    assert_matches(f, f, [1.0, 1.0], "reverse")


MATRIX = np.array([[2.0, 0.3], [0.3, 1.0]])
ROWS = np.array([[0.2, 0.8], [0.6, 0.4], [0.5, 0.5]])
MANY = {
    "dirichlet": (lambda s: [s * np.array([1.0, 2.0])], ROWS.T),
    "dirichlet_multinomial": (lambda s: [s * np.array([1.0, 2.0]), 5], [2, 3]),
    "invwishart": (lambda s: [4 * s, s * MATRIX], MATRIX),
    "matrix_normal": (lambda s: [s * ROWS, s, s * MATRIX], ROWS),
    "multinomial": (lambda s: [5, [0.3 * s, 1 - 0.3 * s]], [2, 3]),
    "multivariate_normal": (lambda s: [None, s * MATRIX], ROWS),
    "multivariate_t": (lambda s: [[s, 0], [s, 2.0], 3 * s], ROWS[:1]),
    "wishart": (lambda s: [4 * s, s * MATRIX], np.stack([MATRIX, np.eye(2), MATRIX], -1)),
}


@pytest.mark.parametrize("name", MULTIVARIATE)
def test_each_multivariate_family_has_scipys_density(name):
    family, (given, point) = getattr(stats, name), MANY[name]
    method = "logpmf" if "multinomial" in name else "logpdf"

    def f(x):
        return [
            getattr(family, method)(point, *given(x[0])),
            getattr(family(*given(x[0])), method)(point),
        ]

    assert_matches(f, f, [1.1], "reverse")
    assert as_distribution(family(*given(1.1))).event_shape


def test_frozen_distributions_quantiles_and_moments_compile():
    fixed = stats.lognorm(0.5, scale=2)

    def f(x):
        own = stats.gamma(x[0], scale=x[1])
        ends = [
            stats.norm.ppf(q=x[0] / 9, loc=x[1]),
            stats.norm.isf(x[0] / 1e20),
            stats.norm.cdf(x),
        ]
        return [fixed.sf(x), own.cdf([1, 2]), own.mean(), own.std(), stats.t.var(9, 0, x[1]), ends]

    assert_matches(f, f, [2.5, 1.2])


@model
def waits(times, tries):
    shape = ~stats.uniform(1, 4)
    scale = ~stats.truncnorm(-1, np.inf, 1, 1)
    p = ~stats.beta(2, 2)
    for i in range(len(times)):
        times[i] = ~stats.gamma(shape, scale=scale)
    observe(stats.geom(p), tries)


def test_tilde_takes_scipys_distributions():
    times, tries, point = [1.0, 2.5], np.array([1, 4]), {"shape": 2.0, "scale": 0.5, "p": 0.3}
    priors = -np.log(4) + stats.truncnorm.logpdf(0.5, -1, np.inf, 1) + stats.beta.logpdf(0.3, 2, 2)
    data = stats.gamma.logpdf(times, 2, scale=0.5).sum() + stats.geom.logpmf(tries, 0.3).sum()
    assert logdensity(waits(times, tries), point) == pytest.approx(priors + data)
    density, x = LogDensity(waits(times, tries), "compiled"), np.array([0.1, -0.2, 0.3])
    slopes = LogDensity(waits(times, tries), "finite").value_and_grad(x)[1]
    assert density.value_and_grad(x)[1] == pytest.approx(slopes)


def test_a_shifted_count_is_drawn_from_its_own_support():
    @model
    def tries():
        k = ~stats.geom(0.5)

    k = sample(tries(), Prior(), draws=400, chains=1, seed=1).prior["k"].values
    assert k.min() == 1 and k.mean() == pytest.approx(2, abs=0.3)


def test_a_family_that_we_lack_is_refused():
    @model
    def odd():
        x = ~stats.moyal(0, 1)

    with pytest.raises(ModelError, match="factor"):
        LogDensity(odd())
