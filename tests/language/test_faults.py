"""A wrong model is an error that names the line; an unlucky point is only rejected."""

import math
import traceback

import numpy as np
import pytest
from scipy import stats

from ppl import (
    Binomial,
    Exponential,
    Flat,
    LogDensity,
    ModelError,
    MvNormal,
    Normal,
    Poisson,
    Uniform,
    VarInfo,
    deterministic,
    factor,
    logdensity,
    model,
    observe,
)
from tests.language.checks import BACKENDS, line_of, refused

Y = np.array([1.0, 2.0, 2.0])


def fails(*phrases, at, data=(Y,)):
    """Make a test of a model's function: it is refused at the line that holds `at`."""

    def decorate(function):
        def test():
            with refused(*phrases, at=(function, "    " + at)):
                VarInfo(model(function)(*data), seed=0)

        return test

    return decorate


@fails("y has shape (3,)", "(3, 1)", at="y = ~")
def test_a_column_of_means_against_a_vector(y):
    y = ~Normal(np.zeros((3, 1)), 1)


@fails("y has shape (3, 1)", "(3,)", at="y = ~", data=(Y[:, None],))
def test_a_vector_of_means_against_a_column(y):
    y = ~Normal(np.zeros(3), 1)


@fails("x[0] has shape ()", "(2,)", at="x[0] = ~")
def test_a_vector_into_one_cell(y):
    x = np.zeros(2)
    x[0] = ~Normal().expand(2)


@fails("broadcast", "y (3,)", "b (2,)", at="y = ~")
def test_numpys_own_shape_errors(y):
    b = ~Normal().expand(2)
    y = ~Normal(y * b, 1)


@fails("scale has shape (3,)", "(2,)", at="x = ~")
def test_parameters_that_do_not_broadcast(y):
    x = ~Normal(np.zeros(2), y)


@fails("The argument x is None", at="y = ~", data=(None, Y))
def test_a_covariate_of_none(x, y):
    y = ~Normal(2 * x, 1)


@fails("k already holds 5.0", "observe(D, k)", at="k = ~")
def test_a_statistic_is_not_discarded(y):
    k = sum(y)
    k = ~Binomial(5, 0.5)


@fails("v already holds 1.0", "observe", at="v = ~")
def test_a_loop_variable_is_not_discarded(y):
    for v in y:
        v = ~Normal()


@fails("d[1] already holds 0.0", "observe", at="d[1] = ~")
def test_a_computed_zero_is_not_discarded(y):
    d = np.diff(y)
    d[1] = ~Normal()


@fails("x[0] already holds 0.0", at="x[0] = ~")
def test_a_written_zero_is_not_discarded(y):
    x = np.zeros(2)
    x[0] = 0.0
    x[0] = ~Normal()


@fails("x[0] already holds 1.0", at="x[0] = ~")
def test_data_added_in_place_is_not_discarded(y):
    x = np.zeros(3)
    x += y
    x[0] = ~Normal()


@fails("x[0] already holds 1.0", at="x[0] = ~")
def test_a_list_of_data_is_not_discarded(y):
    x = list(y)
    x[0] = ~Normal()


@fails("Y[0] already holds", at="Y[0] = ~")
def test_global_data_is_not_discarded(y):
    Y[0] = ~Normal()


@fails("int64", "would round x[0]", at="x[0] = ~")
def test_an_integer_array_cannot_hold_a_continuous_latent(y):
    x = np.zeros(2, dtype=int)
    x[0] = ~Normal()


@fails("mean is an array of integers", "dtype=float", at="mean[0] +=", data=([1, 2],))
def test_integer_data_does_not_round_what_is_computed(y):
    mu = ~Normal()
    mean = np.zeros_like(y)
    mean[0] += mu


@fails("x is declared twice", "In a loop", at="x = ~")
def test_one_name_in_a_loop(y):
    for _ in y:
        x = ~Normal()


@fails("y[1] is declared twice", at="y[1] = ~")
def test_overlapping_parts(y):
    y[:2] = ~Normal()
    y[1] = ~Normal()


@fails("not assigned", at="~Normal")
def test_a_bare_tilde(y):
    ~Normal()  # noqa: B018


@fails("not assigned", at="x = 2")
def test_a_tilde_inside_an_expression(y):
    x = 2 * ~Normal()


@fails("not assigned", at="x = [")
def test_a_tilde_in_a_comprehension(y):
    x = [~Normal() for _ in y]


@fails("not assigned", at="return")
def test_an_unnamed_deterministic(y):
    return deterministic(y)


@fails("helper, which is not a model", "@model", at="x = ~")
def test_a_tilde_in_an_ordinary_function(y):
    def helper():
        x = ~Normal()

    helper()


@fails("observes nothing", "y = ~", at="y = Normal")
def test_a_forgotten_tilde(y):
    y = Normal(0, 1)


@fails("never run", at="a = inner")
def test_a_forgotten_tilde_on_a_submodel(y):
    a = inner(y)


@fails("~Normal(...)", at="x = ~")
def test_an_uncalled_distribution(y):
    x = ~Normal


@fails("stats.norm(0, 1)", at="x = ~")
def test_a_scipy_distribution_without_its_parameters(y):
    x = ~stats.norm


@fails("y is None", "np.empty", at="y[0] = ~", data=(None,))
def test_an_element_of_none(y):
    y[0] = ~Normal()


@fails("y[1] is observed as 2.7", "integers", at="y = ~", data=([1, 2.7],))
def test_a_count_that_is_not_whole(y):
    rate = ~Exponential()
    y = ~Poisson(rate)


@fails("y[40] is observed as 2.7", "allows 2.7", at="y[i] = ~", data=([1] * 40 + [2.7],))
def test_a_bad_count_late_in_a_loop(y):
    rate = ~Exponential()
    for i in range(len(y)):
        y[i] = ~Poisson(rate)


@fails("y[2] is observed as -1.0", at="y[i] = ~", data=([1, 2, -1.0],))
def test_data_outside_the_support_in_a_loop(y):
    upper = ~Exponential()
    for i in (2, 1, 0):
        y[i] = ~Uniform(0, upper)


@fails("y[1] is observed as inf", at="y = ~", data=([1, np.inf],))
def test_infinite_data(y):
    y = ~Normal()


@fails("scale[1] is -2.0", "positive", at="x = ~", data=([1, -2.0],))
def test_a_bad_constant_parameter(y):
    mu = ~Normal()
    x = ~Normal(mu, y)


@fails("x", "upper", at="x = ~")
def test_bounds_in_the_wrong_order(y):
    x = ~Uniform(1, 0)


@fails("cov", "positive-definite", at="x = ~")
def test_a_bad_constant_covariance(y):
    x = ~MvNormal(np.zeros(2), np.array([[1.0, 2.0], [2.0, 1.0]]))


@fails("argument x", "x[2, 1]", at="y = ~", data=([[0, 0], [0, 0], [0, np.nan]], Y))
def test_nan_in_a_covariate(x, y):
    b = ~Normal().expand(2)
    y = ~Normal(x @ b, 1)


@fails("loc[1] is nan", "argument x", at="y = ~", data=([1, np.nan, 1], Y))
def test_nan_in_one_entry_of_a_vector_parameter(x, y):
    b = ~Normal()
    y = ~MvNormal(b * x, scale=1.0)


@fails("argument x", "x[1]", at="factor", data=([0, np.nan],))
def test_nan_in_a_factor(x):
    b = ~Normal()
    factor(b * x)


@fails("group[2] is 2", "length 2", at="y = ~", data=([0, 1, 2], Y))
def test_an_index_out_of_range(group, y):
    effect = ~Normal().expand(2)
    y = ~Normal(effect[group], 1)


@fails("group[0] is 1.0", "astype(int)", at="y = ~")
def test_an_index_of_floats(group, y=0.0):
    effect = ~Normal().expand(3)
    y = ~Normal(effect[group], 1)


@fails("y[3] is out of range", at="y[3] = ~")
def test_a_target_out_of_range(y):
    y[3] = ~Normal()


@fails("not positive definite", "every point", at="root =")
def test_a_factorisation_that_always_fails(y):
    root = np.linalg.cholesky(-np.eye(2))


@model
def inner(y):
    y = ~Normal()


@model
def mean(y):
    mu = ~Normal()
    sigma = ~Exponential()
    y = ~Normal(mu, sigma)


def test_both_lines_of_a_name_declared_twice():
    @model
    def again():
        x = ~Normal()
        x = ~Exponential()

    @model
    def then_an_element():
        x = ~Normal().expand(2)
        x[0] = ~Exponential()

    @model
    def by_observe():
        x = ~Normal()
        observe(Exponential(), 1.0, name="x")

    for twice in (again, then_an_element, by_observe):
        lines = [f"line {line_of(twice, text)}:" for text in ("Normal", "Exponential")]
        with refused("x is declared twice", *lines):
            VarInfo(twice())


def test_whole_valued_floats_are_counts():
    @model
    def counts(y):
        y = ~Poisson(2)

    assert logdensity(counts([1.0, 2.0]), {}) == pytest.approx(2 * (np.log(2) - 2))


@pytest.mark.parametrize("ad", BACKENDS)
def test_a_bad_sampled_parameter_rejects_the_point(ad):
    @model
    def unbounded(y):
        scale = ~Normal(1, 1)
        y = ~Normal(0, scale)

    density = LogDensity(unbounded(Y), ad)
    assert density.value_and_grad([-1.0])[0] == density([-1.0]) == -np.inf
    assert np.isfinite(density([1.0]))
    assert logdensity(unbounded(Y), {"scale": -1.0}) == -np.inf
    assert "Normal's scale is -1.0" in density._explain(np.array([-1.0]))


@pytest.mark.parametrize("ad", BACKENDS)
def test_a_failed_cholesky_rejects_the_point(ad):
    @model
    def factorised():
        a = ~Normal()
        root = np.linalg.cholesky(np.eye(2) * (-a))
        observe(Normal(root[0, 0], 1), 0.0)

    density = LogDensity(factorised(), ad)
    assert density.value_and_grad([1.0])[0] == -np.inf
    assert density.value_and_grad([-4.0])[0] == pytest.approx(stats.norm.logpdf([4, 2]).sum())


def test_models_that_are_valid_only_far_from_the_origin():
    @model
    def far_bound(y):
        upper = ~Flat(lower=0)
        y = ~Uniform(0, upper)

    @model
    def far_root(y):
        a = ~Normal(200, 1)
        y = ~Normal(math.sqrt(a - 100), np.sqrt(a - 150))

    assert logdensity(far_bound(1e5), {"upper": 2e5}) == pytest.approx(-np.log(2e5))
    assert np.isfinite(logdensity(far_root(Y), {"a": 200}))
    assert logdensity(far_root(Y), {"a": 0}) == -np.inf


def test_a_model_that_is_valid_only_in_one_corner():
    @model
    def corner(y):
        a = ~Normal().expand(40)
        y = ~MvNormal(np.zeros(40), scale=a * np.resize([1, -1], 40))
        factor(np.sqrt(a).sum())

    assert VarInfo(corner(np.zeros(40)), seed=0)["a"].shape == (40,)


def test_a_model_must_be_deterministic():
    @model
    def noisy(y):
        mu = ~Normal()
        y = ~Normal(mu + np.random.default_rng().normal(), 1)

    with refused("not deterministic"):
        VarInfo(noisy(Y))


def test_the_set_of_variables_may_not_depend_on_a_parameter():
    @model
    def sometimes():
        a = ~Normal()
        if a > 0:
            b = ~Normal()

    density = LogDensity(sometimes(), "finite")
    with refused("b is declared in some runs", at=(sometimes, "b = ~")):
        for a in (1, -1):
            density(np.full(density.dim, a))


def test_the_users_own_exceptions_keep_their_type_and_line():
    @model
    def raising():
        x = ~Normal()
        raise ValueError("mine")

    with pytest.raises(ValueError, match="^mine$") as caught:
        VarInfo(raising())
    assert not isinstance(caught.value, ModelError)
    assert traceback.extract_tb(caught.tb)[-1].line == 'raise ValueError("mine")'


def test_what_is_not_a_model():
    with refused("has not been called", "mean(y)"):
        VarInfo(mean)
    with refused("@model"):
        LogDensity(lambda: None)
    with refused("while a model runs"):
        x = ~Normal()
    with refused("while a model runs"):
        factor(0.0)


def test_what_cannot_be_sampled_by_gradient():
    @model
    def discrete():
        k = ~Poisson(3)

    with refused("nothing to sample"):
        LogDensity(inner(Y))
    with refused("k is a discrete latent", "no continuous", at=(discrete, "k = ~")):
        LogDensity(discrete())


@pytest.mark.parametrize(
    ("values", "phrase"),
    [
        ({"mu": 0}, "No value is given for the latent variable sigma"),
        ({"mu": 0, "sigma": 1, "tau": 1}, "no variable named 'tau'"),
        ({"mu": [0, 0], "sigma": 1}, "mu has shape (), but its value has shape (2,)"),
        ({"mu": 0, "sigma": 1, "y": 2 * Y}, "y is observed"),
        ([0, 1], "dict"),
    ],
)
def test_bad_values(values, phrase):
    with refused(phrase):
        logdensity(mean(Y), values)


def test_bad_points():
    density = LogDensity(mean(Y), "finite")
    with refused("sigma is given as -1.0", at=(mean, "sigma = ~")):
        density.unconstrain({"mu": 0, "sigma": -1})
    with refused("(2,)"):
        density([0.0])
    start = density._start({"sigma": np.e}, np.random.default_rng(0))
    assert start[1] == pytest.approx(1) and 0 < abs(start[0]) < 2


def test_a_partial_start_fits_a_support_that_depends_on_the_rest():
    @model
    def nested():
        a = ~Uniform(0, 2)
        b = ~Uniform(0, a)

    density, rng = LogDensity(nested(), "finite"), np.random.default_rng(0)
    for _ in range(10):
        assert density.constrain(density._start({"b": 1.2}, rng))["b"] == pytest.approx(1.2)


def test_a_failed_gradient_is_told_from_a_failed_density():
    @model
    def cusp():
        a = ~Normal()
        b = ~Normal()
        factor(np.sqrt(b))

    density = LogDensity(cusp(), "reverse")
    assert "gradient with respect to b" in density._explain(np.zeros(2))
    assert f"line {line_of(cusp, 'factor')}" in density._explain(-np.ones(2))
