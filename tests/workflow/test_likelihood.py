"""`pointwise_loglikelihood` and `returned`, against SciPy and exact leave-one-out."""

from collections import namedtuple

import arviz as az
import numpy as np
import pytest
from scipy import stats

from ppl import (
    Bernoulli,
    ModelError,
    ModelWarning,
    MvNormal,
    Normal,
    Poisson,
    factor,
    model,
    observe,
    pointwise_loglikelihood,
    predict,
    returned,
)
from tests.workflow.fits import (
    NOISE,
    X,
    Y,
    linear,
    linear_branching,
    linear_loop,
    linear_trace,
    predictive,
    rows_of,
    trace_of,
)

CENTRE = np.array([0.5, 1.0, 1.5, 2.0])
COLUMN = CENTRE[:, None]


def scored(bound, **more):
    trace = trace_of({"centre": CENTRE, **more.pop("draws", {})}, **more)
    return pointwise_loglikelihood(bound, trace).log_likelihood


@pytest.mark.parametrize("function", [linear, linear_loop, linear_branching])
def test_each_term_is_the_density_of_its_observation(function, recorded):
    trace = linear_trace(20)
    terms = pointwise_loglikelihood(function(X, Y), trace).log_likelihood["y"]
    np.testing.assert_allclose(terms, stats.norm(trace.posterior["mu"], NOISE).logpdf(Y))
    assert terms.dims == ("chain", "draw", "y_dim_0") and not hasattr(trace, "log_likelihood")


def test_arviz_finds_the_exact_leave_one_out_densities():
    exact = [
        stats.norm(*predictive(np.delete(X, i, 0), np.delete(Y, i), X[i])).logpdf(Y[i])
        for i in range(len(Y))
    ]
    loo = az.loo(pointwise_loglikelihood(linear(X, Y), linear_trace()), pointwise=True)
    np.testing.assert_allclose(
        loo.elpd_i if hasattr(loo, "elpd_i") else loo.loo_i, exact, atol=0.05
    )


def test_missing_entries_are_dropped(recorded):
    @model
    def gaps(k, y):
        centre = ~Normal(1, 0.1)
        k = ~Poisson(centre**2)
        y = ~Normal(centre, 1)

    with pytest.warns(ModelWarning, match="missing"):
        terms = scored(gaps([1, None, 3], [[0.0, np.nan], [1.0, 2.0]]))
    np.testing.assert_allclose(rows_of(terms["k"]), stats.poisson(COLUMN**2).logpmf([1, 3]))
    np.testing.assert_allclose(rows_of(terms["y"]), stats.norm(COLUMN).logpdf([0, 1, 2]))
    assert terms["k_dim_0"].values.tolist() == [0, 2]
    assert terms["y_observed"].values.tolist() == ["0, 0", "1, 0", "1, 1"]


@pytest.mark.filterwarnings("ignore::ppl.ModelWarning")
def test_a_sampled_missing_value_comes_from_the_trace(recorded):
    @model
    def series(y):
        centre = ~Normal(0, 1)
        for t in range(1, len(y)):
            y[t] = ~Normal(centre * y[t - 1], 1)

    data = [1.0, np.nan, 3.0]
    completed = np.column_stack([np.ones(4), CENTRE + 1, np.full(4, 3.0)])
    terms = scored(series(data), draws={"y": completed}, observed={"y": data})
    np.testing.assert_allclose(rows_of(terms["y"]), stats.norm(COLUMN * (COLUMN + 1)).logpdf(3))
    with pytest.raises(ModelError, match=r"(?s)y\[1\] is missing.*keep="):
        scored(series(data), observed={"y": data})
    held_out = series([2.0, np.nan, 5.0])
    trace = trace_of({"centre": CENTRE, "y": completed}, {"y": data})
    with pytest.raises(ModelError, match=r"y\[1\] is missing"):
        pointwise_loglikelihood(held_out, predict(held_out, trace))


def test_a_vector_is_one_term_and_a_discrete_latent_is_read(recorded):
    @model
    def pairs(y):
        centre = ~Normal(0, 1)
        z = ~Bernoulli(0.5)
        for i in range(len(y)):
            y[i] = ~MvNormal(np.array([centre, -centre])[z] * np.ones(2), scale=2.0)

    y, z = np.arange(6.0).reshape(3, 2), np.array([0, 1, 1, 0])
    expected = stats.norm((CENTRE * (1 - 2 * z))[:, None, None], 2).logpdf(y).sum(axis=-1)
    np.testing.assert_allclose(rows_of(scored(pairs(y), draws={"z": z})["y"]), expected)


def test_the_model_is_not_run_for_each_draw(recorded):
    runs = []

    @model
    def counted(y):
        runs.append(None)
        centre = ~Normal(0, 1)
        for i in range(len(y)):
            y[i] = ~Normal(centre, 1)
        return centre * y

    trace = trace_of({"centre": np.linspace(0, 1, 100)})
    pointwise_loglikelihood(counted([1.0, 2.0]), trace)
    returned(counted([1.0, 2.0]), trace)
    assert len(runs) < 20


def test_named_factors_stay_unsummed_and_an_unnamed_one_warns(recorded):
    @model
    def custom(y):
        centre = ~Normal(0, 1)
        factor(-((y - centre) ** 2), name="squares")
        for value in y:
            factor(-abs(value - centre), name="sizes")
            observe(Normal(centre, 1), value)
        factor(-centre)

    y = np.array([0.0, 1.0, 5.0])
    with pytest.warns(ModelWarning, match=r"(?s)has no name.*factor\(-centre\)"):
        terms = scored(custom(y))
    assert set(terms.data_vars) == {"squares", "sizes", "obs"}
    np.testing.assert_allclose(rows_of(terms["squares"]), -((y - COLUMN) ** 2))
    np.testing.assert_allclose(rows_of(terms["sizes"]), -abs(y - COLUMN))
    np.testing.assert_allclose(rows_of(terms["obs"]), stats.norm(COLUMN).logpdf(y))


@pytest.mark.parametrize("function", [pointwise_loglikelihood, returned])
def test_a_trace_of_another_model_is_refused(function):
    with pytest.raises(ModelError, match="no draws of the latent variable beta"):
        function(linear(X, Y), trace_of({"centre": CENTRE}))


def test_returned_values_keep_their_structure_and_types(recorded):
    Pair = namedtuple("Pair", "scaled large")

    @model
    def summary(y):
        centre = ~Normal(0, 1)
        y = ~Normal(centre, 1)
        return {"pair": Pair(centre * y, centre > 1), "count": len(y), "none": None}

    result = returned(summary([1.0, 3.0]), trace_of({"centre": CENTRE}))
    np.testing.assert_allclose(result["pair"].scaled, (COLUMN * [1, 3]).reshape(2, 2, 2))
    assert result["pair"].large.tolist() == [[False, False], [True, True]]
    assert result["count"].tolist() == [[2, 2], [2, 2]] and result["none"] is None


def test_returned_takes_code_that_cannot_be_traced():
    @model
    def verdict():
        centre = ~Normal(0, 1)
        return "high" if centre > 1 else "low", stats.norm.cdf(centre)

    words, chances = returned(verdict(), trace_of({"centre": CENTRE}))
    assert words.tolist() == [["low", "low"], ["high", "high"]]
    np.testing.assert_allclose(chances.ravel(), stats.norm.cdf(CENTRE))


def test_returned_refuses_nothing_and_ragged_values():
    @model
    def ragged():
        centre = ~Normal(0, 1)
        return np.zeros(int(abs(centre)))

    with pytest.raises(ModelError, match=r"shapes \(0,\) at one draw, \(1,\) at another"):
        returned(ragged(), trace_of({"centre": CENTRE}))
    with pytest.raises(ModelError, match="returns nothing"):
        returned(linear(X, Y), linear_trace(4))
