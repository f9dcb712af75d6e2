"""`predict`, against predictive distributions that are known."""

import warnings

import numpy as np
import pytest

from ppl import (
    Bernoulli,
    Categorical,
    Dirichlet,
    GaussianRandomWalk,
    HalfNormal,
    ModelError,
    ModelWarning,
    Normal,
    Poisson,
    deterministic,
    model,
    observe,
    predict,
    sample,
)
from tests.workflow.fits import (
    X,
    Y,
    assert_normal,
    constant_trace,
    linear,
    linear_branching,
    linear_loop,
    linear_trace,
    predictive,
    rows_of,
    trace_of,
)

pytestmark = pytest.mark.filterwarnings("error::ppl.ModelWarning")
NEW = np.array([[1.0, 0.0], [1.0, 8.0], [1.0, -3.0]])


@model
def grouped(count, group, y=None):
    centre = ~Normal(0, 10)
    effect = ~Normal(centre, 2).expand(count)
    y = ~Normal(effect[group], 1)


@model
def series(y):
    rho = ~Normal(0, 1)
    for t in range(1, len(y)):
        y[t] = ~Normal(rho * y[t - 1], 1)


def grouped_trace(**labels):
    return constant_trace({"centre": 5.0, "effect": [1.0, 2.0]}, {"y": [0.0, 1.0]}, **labels)


@pytest.mark.parametrize("function", [linear, linear_loop])
def test_replicates_have_the_conjugate_moments(function, recorded):
    trace = linear_trace()
    result = predict(function(X, Y), trace, seed=1)
    assert_normal(result.posterior_predictive["y"], *predictive(X, Y, X))
    assert not hasattr(result, "predictions") and not hasattr(trace, "posterior_predictive")


def test_a_model_that_cannot_be_recorded_is_replayed():
    result = predict(linear_branching(X, Y), linear_trace(600), seed=1)
    assert_normal(result.posterior_predictive["y"], *predictive(X, Y, X))


@pytest.mark.parametrize("blank", [None, np.full(3, np.nan)], ids=["None", "NaN"])
def test_new_rows_are_predictions_with_their_deterministics(blank, recorded):
    trace = linear_trace()
    result = predict(linear(NEW, blank), trace, seed=1)
    assert_normal(result.predictions["y"], *predictive(X, Y, NEW))
    np.testing.assert_allclose(result.predictions["mu"], trace.posterior["beta"].values @ NEW.T)
    assert not hasattr(result, "posterior_predictive")
    np.testing.assert_array_equal(result.observed_data["y"], Y)


def test_the_seed_fixes_the_draws(recorded):
    trace = linear_trace()
    first, again, other = (
        predict(linear(X, Y), trace, seed=seed).posterior_predictive["y"] for seed in (1, 1, 2)
    )
    assert first.equals(again) and not np.any(first.values == other.values)


def test_extend_keeps_fitted_groups_and_draws_new_ones(recorded):
    result = predict(grouped(3, [0, 2, 2]), grouped_trace(), extend=["effect"], seed=1)
    assert_normal(result.predictions["effect"], [1, 2, 5], [0, 0, 2])
    y = result.predictions["y"]
    assert_normal(y, [1, 5, 5], np.sqrt([1, 5, 5]))
    assert_normal(y[..., 1] - y[..., 2], 0, np.sqrt(2))  # The two rows share their new effect.


def test_redraw_draws_every_group_afresh(recorded):
    result = predict(grouped(2, [0, 1], [0.0, 1.0]), grouped_trace(), redraw="effect", seed=1)
    assert_normal(result.predictions["effect"], 5, 2)
    assert_normal(result.posterior_predictive["y"], 5, np.sqrt(5))


@pytest.mark.parametrize("horizon", [3, 12])
def test_a_forecast_goes_on_from_the_data(horizon, recorded):
    past = [0.0, 1.0, 4.0]
    trace = constant_trace({"rho": 0.5}, {"y": past})
    y = predict(series(past + [None] * horizon), trace, extend=["y"], seed=1).predictions["y"]
    powers = 0.5 ** np.arange(horizon)
    assert_normal(y, [*past, *2 * powers], [0, 0, 0, *np.sqrt(np.cumsum(powers**2))])


def test_replicates_of_a_series_read_redrawn_values(recorded):
    past = [8.0, 100.0, 100.0]
    y = predict(series(past), constant_trace({"rho": 0.5}), seed=1).posterior_predictive["y"]
    assert_normal(y, [8, 4, 2], np.sqrt([0, 1, 1.25]))


def test_a_latent_state_is_extended_by_rows(recorded):
    @model
    def states(steps, y=None):
        x = np.zeros((steps, 2))
        for t in range(1, steps):
            x[t] = ~Normal(x[t - 1] + np.array([1.0, -1.0]), 1)
        y = ~Normal(x[:, 0], 1)

    trace = constant_trace({"x": [[0.0, 0.0], [5.0, 7.0]]}, {"y": [0.0, 5.0]})
    result = predict(states(4), trace, extend=["x"], seed=1).predictions
    sd = np.sqrt([[0], [0], [1], [2]])
    assert_normal(result["x"], [[0, 0], [5, 7], [6, 6], [7, 5]], sd)
    assert_normal(result["y"], [0, 5, 6, 7], np.sqrt([1, 1, 2, 3]))


def test_a_random_walk_goes_on_from_its_last_fitted_step(recorded):
    @model
    def walk(steps):
        x = ~GaussianRandomWalk(steps, 2.0, drift=1.0)
        last = deterministic(x[-1])

    result = predict(walk(4), constant_trace({"x": [3.0, 10.0]}), extend=["x"], seed=1).predictions
    assert_normal(result["x"], [3, 10, 11, 12], np.sqrt([0, 0, 4, 8]))
    np.testing.assert_array_equal(result["last"], result["x"][..., -1])


def test_counts_are_forecast_from_drawn_counts(recorded):
    @model
    def counts(k):
        base = ~HalfNormal(5)
        for t in range(1, len(k)):
            k[t] = ~Poisson(base + 0.5 * k[t - 1])

    trace = constant_trace({"base": 10.0}, {"k": [3, 60]})
    k = predict(counts([3, 60, None, None]), trace, extend=["k"], seed=1).predictions["k"]
    assert k.dtype == np.int64
    assert_normal(k, [3, 60, 40, 30], np.sqrt([0, 0, 40, 30 + 10]))


def test_a_redrawn_category_can_index(recorded):
    @model
    def markov(state):
        moves = ~Dirichlet(np.ones(3)).expand(3)
        for t in range(1, len(state)):
            state[t] = ~Categorical(moves[state[t - 1]])

    trace = constant_trace({"moves": np.roll(np.eye(3), 1, axis=1)}, count=10)
    state = predict(markov([0, 0, 0, 0]), trace).posterior_predictive["state"]
    assert np.all(state.values == [0, 1, 2, 0])


def test_missing_counts_are_drawn_at_a_discrete_latent(recorded):
    @model
    def switch(k):
        z = ~Bernoulli(0.5)
        rates = ~HalfNormal(50).expand(2)
        k = ~Poisson(rates[z])

    z = np.repeat([0, 1], 2000)
    trace = trace_of({"z": z, "rates": np.tile([30.0, 90.0], (4000, 1))})
    k = predict(switch([40, None]), trace, seed=1).posterior_predictive["k"]
    assert k.dtype == np.int64
    assert_normal(k[:1], 30, np.sqrt(30))
    assert_normal(k[1:], 90, np.sqrt(90))


def test_submodels_observe_calls_and_fixed_entries(recorded):
    @model
    def noisy(centre, y):
        y = ~Normal(centre, 1).expand(2)

    @model
    def outer(y):
        x = ~Normal(0, 1).expand(2)
        a = ~noisy(x, y)
        for value in (1.0, 2.0, 3.0):
            observe(Normal(x[0] * value, 2), value, name="scaled")

    trace = constant_trace({"x": [0.0, 7.0]}, {"a.y": [0.0, 0.0], "scaled": [1.0, 2.0, 3.0]})
    result = predict(outer(None).fix({"x[0]": 3.0}), trace, seed=1)
    assert_normal(result.predictions["a.y"], [3, 7], 1)
    assert_normal(result.posterior_predictive["scaled"], [3, 6, 9], 2)
    assert set(result.observed_data.data_vars) == {"a.y", "scaled"}


def test_what_keep_left_out_is_recomputed_or_refused():
    options = {"draws": 200, "seed": 1, "progress": False}
    trace = sample(linear(X, Y), keep=["beta"], **options)
    mu = predict(linear(X, Y), trace).predictions["mu"]
    np.testing.assert_allclose(mu, trace.posterior["beta"].values @ X.T)
    with pytest.raises(ModelError, match=r"(?s)beta.*keep=.*redraw=\['beta'\]"):
        predict(linear(X, Y), sample(linear(X, Y), keep=["mu"], **options))


def test_a_parameter_that_is_a_none_argument_is_never_silently_redrawn():
    @model
    def optional(centre=None, y=None):
        centre = ~Normal(0, 1)
        y = ~Normal(centre, 1)

    fitted = predict(optional(), constant_trace({"centre": 9.0}, {"y": 9.0}), seed=1)
    assert_normal(fitted.predictions["y"], 9, 1)
    with pytest.raises(ModelError, match=r"redraw=\['centre'\]"):
        predict(optional(), constant_trace({"other": 9.0}, {"y": 9.0}))


@pytest.mark.parametrize(
    ("bound", "options", "message"),
    [
        (linear(X, Y), {}, r"no draws of the latent variable beta.*redraw=\['beta'\]"),
        (grouped(3, [2]), {}, r"effect has shape \(3,\) here, but \(2,\).*extend=\['effect'\]"),
        (grouped(2, [2]), {}, r"group\[0\] is 2.*index of effect.*extend=.*redraw="),
        (grouped(2, [0]), {"redraw": ["efect"]}, "redraw names 'efect'.*centre, effect, y"),
        (grouped(2, [0]), {"redraw": "effect", "extend": "effect"}, "effect is in both"),
        (grouped((2, 1), [0]), {"extend": "effect"}, r"not add or remove.*redraw=\['effect'\]"),
    ],
    ids=["another model", "reshaped", "unseen group", "misspelt", "both", "more axes"],
)
def test_a_trace_that_does_not_fit_is_refused(bound, options, message):
    with pytest.raises(ModelError, match="(?s)" + message):
        predict(bound, grouped_trace(count=4), **options)


def test_extend_refuses_to_split_a_joint_draw():
    @model
    def shares(count):
        p = ~Dirichlet(np.ones(count))

    with pytest.raises(ModelError, match=r"(?s)p is one draw of Dirichlet.*redraw=\['p'\]"):
        predict(shares(3), constant_trace({"p": [0.5, 0.5]}, count=4), extend=["p"])


def test_an_invalid_parameter_is_reported_at_its_line():
    @model
    def shrinking(x, y=None):
        slope = ~HalfNormal(1)
        y = ~Normal(0, 5 - slope * x)

    with pytest.raises(ModelError, match=r"(?s)y cannot be drawn.*scale is -1.0.*y = ~Normal"):
        predict(shrinking(1.0), constant_trace({"slope": 6.0}, count=4))


def test_what_holds_no_draws_is_refused():
    with pytest.raises(ValueError, match="posterior or prior group"):
        predict(linear(X, Y), {"beta": np.zeros(2)})


def test_reading_data_before_its_statement_warns():
    @model
    def lagged(y):
        rho = ~Normal(0, 1)
        y[1:] = ~Normal(rho * y[:-1], 1)

    @model
    def peeking(y):
        rho = ~Normal(0, 1)
        y = ~Normal(rho * y, 1)

    trace = constant_trace({"rho": 0.5})
    with pytest.warns(ModelWarning, match="y is read before its own statement"):
        y = predict(lagged([2.0, 10.0, 0.0]), trace, seed=1).posterior_predictive["y"]
    assert_normal(y, [2, 1, 5], [0, 1, 1])
    with pytest.warns(ModelWarning, match="y is read before its own statement"):
        predict(peeking(3.0), trace)


def test_transforming_data_before_its_statement_is_no_early_read():
    @model
    def standardised(y):
        centre = ~Normal(0, 1)
        y = (y - y.mean()) / y.std()
        y = ~Normal(centre * np.ones(len(y)), 1)

    with warnings.catch_warnings(action="error"):
        result = predict(standardised(Y), constant_trace({"centre": 3.0}), seed=1)
    assert rows_of(result.posterior_predictive["y"]).mean() == pytest.approx(3, abs=0.02)


def test_a_padded_series_without_extend_warns_that_it_is_no_forecast():
    trace = constant_trace({"rho": 0.5}, {"y": [0.0, 1.0, 4.0]}, count=4)
    with pytest.warns(ModelWarning, match=r"extend=\['y'\]"):
        predict(series([0.0, 1.0, 4.0, None]), trace)


def test_a_forecast_from_a_redrawn_past_warns_until_it_is_kept():
    @model
    def ahead(y, future=None):
        rho = ~Normal(0, 1)
        y = ~Normal(0, 1).expand(2)
        future = ~Normal(rho * y[-1], 1)

    trace = constant_trace({"rho": 0.5}, {"y": [1.0, 8.0]})
    with pytest.warns(ModelWarning, match=r"(?s)read a redrawn y.*add 'y' to extend="):
        predict(ahead([1.0, 8.0]), trace)
    result = predict(ahead([1.0, 8.0]), trace, extend=["y"], seed=1)
    assert_normal(result.predictions["future"], 4, 1)


def test_a_cell_that_the_model_computes_follows_each_draw(recorded):
    @model
    def anchored(steps):
        start = ~Normal(0, 1)
        x = np.zeros(steps)
        x[0] = 2 * start
        for t in range(1, steps):
            x[t] = ~Normal(x[t - 1], 1)

    x = predict(anchored(2), constant_trace({"start": 3.0}), redraw=["x"], seed=1).predictions["x"]
    assert_normal(x, 6, [0, 1])


def test_a_subclass_that_changes_its_arguments_does_so_once():
    class Shifted(Normal):
        def __init__(self, loc, scale):
            super().__init__(loc + 10, scale)

    @model
    def shifted(y=None):
        centre = ~Normal(0, 1)
        y = ~Shifted(centre, 1)

    result = predict(shifted(), constant_trace({"centre": 2.0}, count=200), seed=1)
    assert_normal(result.predictions["y"], 12, 1)


@pytest.mark.parametrize("in_a_loop", [False, True])
@pytest.mark.parametrize("can_be_recorded", [False, True])
def test_boolean_data_is_redrawn_as_booleans(in_a_loop, can_be_recorded):
    @model
    def survival(weight, alive):
        p = ~Normal(0, 1)
        if in_a_loop:
            for i in range(len(alive)):
                alive[i] = ~Bernoulli(p)
        else:
            alive = ~Bernoulli(p)
        lost = deterministic(np.sum(weight * ~alive if can_be_recorded else weight[~alive]))

    weight = np.array([1.0, 10.0, 100.0])
    m = survival(weight, np.array([True, False, True]))
    with warnings.catch_warnings(action="error"):
        result = predict(m, constant_trace({"p": 0.5}, count=50), seed=1)
    alive = result.posterior_predictive["alive"].values
    np.testing.assert_array_equal(result.predictions["lost"], (1 - alive) @ weight)


def test_an_integer_field_of_a_record_array_does_not_truncate_its_replicates():
    @model
    def scores(table):
        centre = ~Normal(0, 1)
        table["y"] = ~Normal(centre * table.x, 1)
        total = deterministic(np.sum(table["y"]))

    m = scores(np.rec.fromarrays([[1, 2], [3, 4]], names="x,y"))
    result = predict(m, constant_trace({"centre": 0.5}, count=20), seed=1)
    replicates = result.posterior_predictive["table.y"].values
    np.testing.assert_allclose(result.predictions["total"], replicates.sum(axis=-1))
