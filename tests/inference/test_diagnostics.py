"""Our R-hat, ESS and BFMI are ArviZ's, and the advice built on them fires only when it should."""

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy.signal import lfilter

from ppl.traces import convergence_problems
from ppl.traces.diagnostics import bfmi, mixing


def autoregressive(correlation, shape, seed=0):
    noise = np.random.default_rng(seed).standard_normal(shape)
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)


SHAPE = (4, 300, 40)
CHAIN = np.arange(4)[:, None, None]
CASES = {
    "independent": autoregressive(0, SHAPE),
    "sticky": autoregressive(0.95, SHAPE),
    "antithetic": autoregressive(-0.7, SHAPE),
    "heavy tails": autoregressive(0.3, SHAPE) ** 5,
    "shifted": autoregressive(0.3, SHAPE) + CHAIN,
    "scaled": autoregressive(0.3, SHAPE) * (1 + CHAIN),
    "ties": autoregressive(0.5, SHAPE).round(),
    "binary": (autoregressive(0.5, SHAPE) > 0.5).astype(int),
    "odd length": autoregressive(0.5, (2, 101, 40)),
}


@pytest.mark.parametrize("case", CASES)
def test_rhat_and_ess_are_those_of_arviz(case):
    draws = xr.Dataset({"x": (("chain", "draw", "element"), CASES[case])})
    rhat, ess = mixing(CASES[case])
    np.testing.assert_allclose(rhat, az.rhat(draws)["x"], rtol=1e-4)
    np.testing.assert_allclose(ess, az.ess(draws)["x"], rtol=1e-2)


def test_ess_of_an_autoregression_is_known():
    _, ess = mixing(autoregressive(0.6, (4, 1000, 100)))
    assert ess.mean() == pytest.approx(4000 * (1 - 0.6) / (1 + 0.6), rel=0.05)


def test_bfmi_of_an_autoregression_is_known():
    assert bfmi(autoregressive(0.8, (2, 20_000))) == pytest.approx(2 * (1 - 0.8), rel=0.1)


def test_meaningless_figures_are_nan_and_spoil_no_other():
    draws = autoregressive(0, (2, 100, 6))
    draws[..., 0] = 0
    draws[..., 1] = 1 + 1e-16 * draws[..., 1]
    draws[0, 3, 2:5] = np.nan, np.inf, -np.inf
    for figure in mixing(draws):
        assert np.isnan(figure).tolist() == [True] * 5 + [False]


@pytest.mark.parametrize(("chains", "correlation"), [(1, 0), (2, -0.5), (2, 0.5), (4, 0.5)])
def test_many_healthy_variables_raise_no_alarm(chains, correlation):
    draws = {
        "x": autoregressive(correlation, (chains, 1000, 500)),
        "constant": np.ones((chains, 1000, 2)),
        "flag": autoregressive(0, (chains, 1000)) > 2,
        "empty": np.empty((chains, 1000, 0)),
    }
    assert convergence_problems(draws, {"energy": autoregressive(0.5, (chains, 1000))}) == []


@pytest.mark.parametrize("fault", [lambda x: x + 1, lambda x: 3 * x], ids=["location", "spread"])
def test_one_stray_chain_is_found_among_many_variables(fault):
    x = autoregressive(0, (4, 1000, 20, 10))
    x[0, :, 7, 3] = fault(x[0, :, 7, 3])
    problem, *_ = convergence_problems({"fine": x[..., 0, 0], "x": x}, {})
    assert "R-hat is above 1.01 for x[7, 3] (1." in problem
    assert "fine" not in problem


@pytest.mark.parametrize("power", [1, 9], ids=["light tails", "heavy tails"])
def test_one_slow_element_is_found_among_many(power):
    x = autoregressive(0.3, (2, 1000, 1000))
    x[..., 417] = autoregressive(0.9, (2, 1000))
    assert "below 200 for x[417]" in convergence_problems({"x": x**power}, {})[-1]


def test_chains_that_never_move_are_reported():
    problems = convergence_problems({"x": np.repeat([[0.0], [1.0]], 100, axis=1)}, {})
    assert "R-hat is above 1.01 for x" in problems[0]


def test_low_ess_names_the_worst_variables():
    draws = {f"x{i}": autoregressive(0.97, (2, 1000), seed=i) for i in range(7)}
    draws["worst"] = autoregressive(0.999, (2, 1000), seed=7)
    problem = convergence_problems(draws, {})[-1]
    assert "(ESS) is below 200 for worst (" in problem
    assert "and 3 more" in problem


def test_divergences_are_located_only_where_they_gather():
    mu, log_tau, unrelated = autoregressive(0, (3, 2, 1000))
    draws = {"mu": mu, "tau": np.exp(log_tau)}
    (problem,) = convergence_problems(draws, {"diverging": log_tau < -2})
    assert f"{np.sum(log_tau < -2)} of 2000 draws diverged, mostly where tau is small" in problem
    (problem,) = convergence_problems(draws, {"diverging": unrelated < -2})
    assert "mostly" not in problem


def test_low_bfmi_names_the_variable_that_follows_the_energy():
    energy = autoregressive(0.95, (2, 1000))
    draws = {"mu": autoregressive(0, (2, 1000), seed=1), "tau": np.exp(energy), "c": 0 * energy}
    problem = convergence_problems(draws, {"energy": energy})[-1]
    assert "BFMI is below 0.3 in 2 of 2 chains" in problem
    assert "follows tau" in problem
