"""Every form is an exact change of variables, and the fitted one is right for normal data."""

import numpy as np
import pytest

from ppl import LogDensity, VarInfo
from ppl.centring import HierarchicalDensity, tunable
from ppl.centring.density import FormedDensity
from ppl.centring.forms import NON_CENTRED, fitted
from samplers import NativeDensity
from tests.centring import models


def written(m, ad="auto"):
    return HierarchicalDensity(m, ad, VarInfo(m, seed=0), True)


def random_table(formed, rng):
    table, count = formed.as_written.copy(), len(formed.elements)
    precision = rng.lognormal(size=count)
    table[:, formed.elements] = (
        np.ones(count),
        precision,
        precision * rng.random(count),
        rng.normal(size=count),
    )
    return table


@pytest.mark.parametrize(
    ("make", "names", "ad"),
    [(*case, "compiled") for case in models.FORMED] + [(models.slopes, {"b"}, "reverse")],
)
def test_a_form_is_an_exact_change_of_variables(make, names, ad):
    density, rng = written(make(), ad), np.random.default_rng(0)
    formed = FormedDensity(density)
    spans = {v.name: range(density.dim)[v.span] for v in density._outputs}
    assert {name for name in spans if set(spans[name]) & set(formed.elements)} == names

    table, u = random_table(formed, rng), rng.normal(0, 0.7, density.dim)
    [x], [log_jacobian], *_ = formed.read(u[None], table)
    steps = 1e-6 * np.eye(len(u))
    jacobian = (formed.read(u + steps, table).points - formed.read(u - steps, table).points) / 2e-6
    assert log_jacobian == pytest.approx(np.linalg.slogdet(jacobian)[1], abs=1e-6)
    value, _ = formed._prepared(u, table, u, table)
    assert value == pytest.approx(density._evaluate(x)[0] + log_jacobian)
    back = formed.read(x[None], formed.as_written, other=table)
    np.testing.assert_allclose(back.points[0], x, atol=1e-10)
    np.testing.assert_allclose(back.scores[0], u, atol=1e-10)


@pytest.mark.parametrize(
    ("make", "precision", "data"),
    [(models.schools, models.ERRORS**-2, models.EFFECTS), (models.process_by_hand, 1, models.Y)],
)
def test_any_draws_reveal_normal_data(make, precision, data):
    density = written(make())
    formed = FormedDensity(density)
    points = np.random.default_rng(0).normal(size=(20, density.dim))
    gradients = np.array([density.value_and_grad(x)[1] for x in points])
    form = fitted(formed.read(points, formed.as_written, gradients).evidence)
    np.testing.assert_allclose(form.precision, precision, rtol=1e-6)
    np.testing.assert_allclose(form.coupling, precision, rtol=1e-6)
    np.testing.assert_allclose(form.pull, precision * data, rtol=1e-6)


@pytest.mark.parametrize("make", [models.lagged, models.walks, models.precision])
def test_the_non_centred_form_makes_a_normal_prior_standard(make):
    density = written(make().fix(y=models.Y))  # A fixed variable adds no density.
    formed = FormedDensity(density)
    table = np.broadcast_to(np.array(NON_CENTRED)[:, None], formed.as_written.shape)
    u = np.random.default_rng(0).normal(size=(1, density.dim))
    np.testing.assert_allclose(
        formed.gradients(u, table)[0, formed.elements], -u[0, formed.elements]
    )


def test_a_model_with_no_hierarchy_compiles_nothing_more(monkeypatch):
    monkeypatch.delattr("ppl.centring.density.prepare")
    density = written(models.regression())
    coordinates = tunable(density, lambda seconds: None).coordinates()
    window = np.random.default_rng(0).normal(0, 10, (2, 100, density.dim))
    assert coordinates.tune(*window) is None
    assert isinstance(coordinates.density, NativeDensity)
    assert density(window[0, 0]) == LogDensity(models.regression())(window[0, 0])
