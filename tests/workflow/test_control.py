"""Models with branches and loops are predicted and scored from recordings, as plain runs would."""

import numpy as np
import pytest

from ppl import (
    Bernoulli,
    BernoulliLogit,
    Categorical,
    Cauchy,
    HalfNormal,
    Laplace,
    Logistic,
    LogNormal,
    MvNormal,
    Normal,
    Poisson,
    Prior,
    StudentT,
    Uniform,
    deterministic,
    factor,
    model,
    observe,
    pointwise_loglikelihood,
    predict,
    returned,
    sample,
)
from ppl.language.checking.discovery import discover
from ppl.language.running.layout import LATENT, OBSERVED, RECORDED
from ppl.language.running.run import ModelRun
from ppl.workflow import drawing, evaluation
from ppl.workflow.forward import Forward, ForwardRun
from ppl.workflow.scoring import Scorer
from tests.control import test_models as densities
from tests.workflow.fits import assert_normal, constant_trace, trace_of

pytestmark = pytest.mark.filterwarnings("ignore:.*missing")
RNG = np.random.default_rng(0)
Y, COUNTS = RNG.normal(size=20), RNG.poisson(2, 20)


@model
def garch(y):
    weight = ~HalfNormal(0.1)
    variance, shown = 1.0, np.zeros(len(y))
    for t in range(1, len(y)):
        variance = 0.2 + weight * y[t - 1] ** 2 + 0.5 * variance
        shown[t] = deterministic(variance)
        y[t] = ~Normal(0, np.sqrt(variance))


@model
def threshold(y):
    """Each arm has invalid parameters where it is not taken."""
    for t in range(1, len(y)):
        if y[t - 1] > 0:
            y[t] = ~Normal(-1, y[t - 1] ** 0.25)
        else:
            y[t] = ~Normal(1, (-y[t - 1]) ** 0.25)


@model
def learners(choice):
    rate = ~HalfNormal(0.3).expand(len(choice))
    for s in range(len(choice)):
        value = np.zeros(2)
        for t in range(choice.shape[1]):
            choice[s, t] = ~BernoulliLogit(value[1] - value[0])
            value[choice[s, t]] += rate[s] * (np.cos(t) - value[choice[s, t]])


@model
def epidemic(cases):
    r = ~HalfNormal(0.5)
    weights = 0.5 ** np.arange(1, len(cases))
    for t in range(1, len(cases)):
        cases[t] = ~Poisson(1 + r * (cases[:t] @ weights[:t][::-1]))


def halved(x):
    while abs(x) > 0.5:
        x = x / 2
    return x


@model
def with_a_while(y):
    for t in range(1, len(y)):
        y[t] = ~Normal(3 * halved(y[t - 1]), 1)


@model
def vector_series(y):
    rho = ~Normal(0, 0.3)
    for t in range(1, len(y)):
        y[t] = ~MvNormal(rho * y[t - 1][::-1], np.array([[1, 0.5], [0.5, 1]]))


@model
def regimes(y):
    z = np.zeros(len(y), int)
    for t in range(1, len(y)):
        z[t] = ~Bernoulli(0.8 if z[t - 1] else 0.3)
        y[t] = ~[Normal(5, 1), StudentT(30, 0, 2)][z[t]]


@model
def unrolled(y):
    for t in map(int, range(1, len(y))):
        y[t] = ~Normal(0.9 * y[t - 1], 1)


@model
def guarded(y):
    mean = ~Normal(0, 1)
    if mean > 50:
        factor(-np.inf)
        return
    observe(Normal(mean, 1), y[0])
    for value in y:
        observe(Normal(mean, 2), value)
        factor(-((value - mean) ** 2), name="squares")


@model
def by_cell(y):
    means = ~Normal(0, 1).expand(2)
    for row in y:
        for j in range(2):
            observe(Normal(means[j] + row[0] * j, 1), row[j])
            factor(means[j] * row[j], name="products")


MODELS = [
    *densities.ONCE,
    densities.latent_in_both_arms(Y),
    garch(Y),
    threshold(Y),
    learners(RNG.integers(0, 2, (9, 9))),
    epidemic(COUNTS),
    with_a_while(Y),
    vector_series(Y.reshape(10, 2)),
    regimes(Y),
    unrolled(np.tile(Y, 3)),
    guarded(Y),
    by_cell(Y.reshape(10, 2)),
]


class Residuals(Forward):
    """Standardises each value by the distribution that a plain run has for it."""

    def __init__(self, values, masks):
        super().__init__(values, masks)
        self.found = []

    def draw(self, statement, distribution, is_needed):
        value = self.kept(statement)
        assert np.isfinite(distribution.logpdf(value)).all()
        self.found += [*np.ravel((value - distribution.mean()) / np.sqrt(distribution.variance()))]
        return value


@pytest.fixture
def sizes(monkeypatch):
    """Forbid drawing by plain runs, and list the most nodes that one site adds to a recording."""
    found, record = [], evaluation.record

    def counting(*args):
        recording = record(*args)
        sites = [node.site for node in recording.nodes if node.args]
        found.append(max(map(sites.count, sites), default=0))
        return recording

    monkeypatch.setattr(evaluation, "record", counting)
    monkeypatch.delattr(drawing, "_draw_in_turn")
    return found


@pytest.mark.parametrize("m", MODELS, ids=lambda m: m._name)
def test_draws_and_terms_are_those_of_plain_runs(m, sizes):
    layout, count = discover(m, fills=True), 12
    rows = drawing.simulate(m, layout, count, np.random.default_rng(1))
    random = layout.having(LATENT, OBSERVED)
    masks, residuals = {v.name: drawing.random_entries(v) for v in random}, []
    for index in range(count):
        run = ForwardRun(layout, source := Residuals(evaluation.row(rows, index), masks))
        run.execute(m)
        residuals.append(source.found)
        for variable in layout.having(RECORDED):
            np.testing.assert_allclose(rows[variable.name][index], run.value_of(variable), 1e-9)
    residuals = np.array(residuals)
    error = 4 / np.sqrt(residuals.size)
    assert abs(residuals.mean()) < error and abs(residuals.std() - 1) < 1.5 * error
    assert abs(np.mean(residuals[:, 1:] * residuals[:, :-1])) < 2 * error

    if latents := {v.name: rows[v.name] for v in layout.having(LATENT)}:
        scorer = Scorer(m, layout, latents, count, (LATENT, OBSERVED), {})
        found = scorer().values()
        for index in range(3):
            plain = scorer._terms(evaluation.row(latents, index))
            for terms, expected in zip(found, plain, strict=True):
                np.testing.assert_allclose(terms[index], expected, 1e-9)
    assert len(sizes) == 1 + bool(latents)
    assert max(sizes) < 9 or m._name == "unrolled"


@pytest.mark.parametrize(
    "family",
    [
        lambda x: Normal(x, 2),
        lambda x: Laplace(x, 2),
        lambda x: Logistic(x, 2),
        lambda x: Cauchy(x, 2),
        lambda x: StudentT(2 + x, x, 2),
        lambda x: LogNormal(x, 2),
        Bernoulli,
        BernoulliLogit,
        lambda x: Categorical([x, 0.0, 0.1, 0.9 - x]),
    ],
)
def test_a_draw_from_noise_has_its_distribution(family):
    @model
    def cells():
        x = ~Uniform(0.1, 0.8)
        y = np.zeros(10)
        for i in range(len(y)):
            y[i] = ~family(x)

    y = predict(cells(), constant_trace({"x": 0.3}), redraw="y", seed=1).predictions["y"].values
    for level in (0, 1, 2):
        assert abs(np.mean(y <= level) - np.exp(family(0.3).logcdf(level))) < 0.01


def test_a_series_that_overflows_is_held_at_the_limit(sizes):
    @model
    def exploding(y):
        for t in range(1, len(y)):
            y[t] = ~Normal(1e100 * y[t - 1], 1)

    with pytest.warns(UserWarning, match="y has a parameter held at the limit in 4 of 4"):
        trace = sample(exploding(np.zeros(12)), Prior(), 1, seed=1)
    assert np.all(abs(trace.prior_predictive["y"][..., -1]) == 1e300)


def test_a_long_series_is_forecast_from_its_data(sizes):
    past = np.append(RNG.normal(size=300), 4.0)
    trace = constant_trace({"slope": 0.5}, {"y": past}, count=1000)
    m = densities.autoregression(np.append(past, [np.nan] * 10))
    y, powers = predict(m, trace, extend="y", seed=1).predictions["y"], 0.5 ** np.arange(10)
    assert_normal(y, [*past, *2 * powers], [*0 * past, *np.sqrt(np.cumsum(powers**2))])
    assert max(sizes) < 9


@pytest.mark.parametrize("function", [predict, pointwise_loglikelihood])
def test_a_long_loop_does_not_run_in_python(function, monkeypatch):
    statements, evaluate = [], ModelRun.evaluate
    monkeypatch.setattr(ModelRun, "evaluate", lambda *args: statements.append(1) or evaluate(*args))
    trace = constant_trace({"rate": np.full(200, 0.1)}, count=2)
    function(learners(RNG.integers(0, 2, (200, 40))), trace)
    assert len(statements) < 200 * 40 / 2


def test_rows_of_a_loop_are_drawn_given_their_known_entries(sizes):
    y = Y.reshape(10, 2).copy()
    y[3:, 1] = np.nan
    trace = constant_trace({"rho": 0.0}, {"y": y[:3]}, count=1000)
    drawn = predict(vector_series(y), trace, extend="y", seed=1).predictions["y"]
    assert_normal(drawn[:, :, 3:, 1], y[3:, 0] / 2, np.sqrt(0.75))


def test_a_named_factor_in_a_loop_has_a_term_for_each_call():
    means = np.array([0.0, 1.0])
    scores = pointwise_loglikelihood(guarded(Y), trace_of({"mean": means})).log_likelihood
    np.testing.assert_allclose(scores["squares"][:, 0], -((Y - means[:, None]) ** 2))


def test_a_draw_of_the_prior_that_the_model_rejects_is_nan():
    @model
    def positive(y):
        mean = ~Normal(0, 1)
        if mean < 0:
            factor(-np.inf)
            return
        y = ~Normal(mean, 1)

    with pytest.warns(UserWarning):
        trace = sample(positive(1.0), Prior(), 20, seed=1)
    assert np.array_equal(np.isnan(trace.prior_predictive["y"]), trace.prior["mean"] < 0)


def test_a_guard_raises_at_a_draw_as_in_a_plain_run():
    @model
    def checked(y):
        mean = ~Normal(0, 1)
        assert mean < 50, "too far"
        y = ~Normal(mean, 1)
        return mean > 0

    assert returned(checked(1.0), trace_of({"mean": np.array([-1.0, 1.0])})).dtype == bool
    for function in (predict, returned, pointwise_loglikelihood):
        with pytest.raises(AssertionError, match="too far"):
            function(checked(1.0), trace_of({"mean": np.array([0.0, 60.0])}))


def test_a_drawn_index_that_is_out_of_range_is_an_error():
    @model
    def looked_up(k, y):
        rate = ~HalfNormal(1)
        k = ~Poisson(rate)
        y = ~Normal(np.array([0.0, 1.0, 2.0])[k], 1)

    with pytest.raises(IndexError):
        predict(looked_up(1, 0.0), constant_trace({"rate": 2.0}, count=50), seed=1)
