"""`train`, `Adam`, and the flows that they fit."""

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from scipy.special import log_softmax

from ppl import (
    Adam,
    Coupling,
    ModelError,
    MvNormal,
    Scale,
    Shift,
    train,
    transformed,
    value_and_grad,
)
from ppl.fitting.progress import ProgressBar
from tests.backends.harness import BACKENDS

BASE = MvNormal(np.zeros(2), np.eye(2))
SECOND = np.array([False, True])


@pytest.mark.parametrize("ad", BACKENDS)
def test_a_coupling_has_the_right_density_and_gradient_on_a_batch(ad):
    flow = transformed(BASE, Coupling(lambda t: Shift(t) @ Scale(t), SECOND))
    batch = np.array([[0.5, 1.0], [2.0, -1.0], [-1.5, 0.3]])
    value, gradient = value_and_grad(lambda x: flow.logpdf(x).sum(), ad)(batch)
    t, y = batch.T
    z = (y - t) / t
    norm = scipy.stats.norm
    assert value == pytest.approx(np.sum(norm.logpdf(t) + norm.logpdf(y, t, abs(t))))
    assert gradient == pytest.approx(np.c_[-t + z * y / t**2 - 1 / t, -z / t], rel=1e-6)


def test_a_coupling_recovers_a_known_shift_and_scale():
    def loss(p, batch):
        coupling = Coupling(lambda t: Shift(p["shift"] * t) @ Scale(p["scale"] * t), SECOND)
        return -transformed(BASE, coupling).logpdf(batch).mean()

    t, z = np.random.default_rng(0).normal(size=(2, 5000))
    data, start = np.c_[t, 2 * t + 0.5 * t * z], {"shift": 1.0, "scale": 1.0}
    fit = train(loss, start, data, optimizer=Adam(3e-3), steps=3000, batch_size=100, seed=0)
    # The standard errors are 0.007 and 0.005, and the last steps add about as much noise.
    assert fit.params == pytest.approx({"shift": 2, "scale": 0.5}, abs=0.04)
    assert fit.losses.shape == (3000,) and start == {"shift": 1.0, "scale": 1.0}


def test_a_stack_of_couplings_fits_a_curved_density():
    def coupling(layer, mask):
        def make(t):
            out = np.tanh(t @ layer["first"] + layer["bias"]) @ layer["second"]
            return Shift(out[..., :1]) @ Scale(np.exp(out[..., 1:]))

        return Coupling(make, mask)

    def flow(layers):
        a, b, c = map(coupling, layers, (SECOND, ~SECOND, SECOND))
        return transformed(BASE, a @ b @ c)

    rng = np.random.default_rng(0)
    t, z = rng.normal(size=(2, 6000))
    data = np.c_[t, t**2 - 1 + 0.3 * z]
    layers = [
        {"first": rng.normal(size=(1, 8)), "bias": rng.normal(size=8), "second": np.zeros((8, 2))}
        for _ in range(3)
    ]
    fit = train(
        lambda p, batch: -flow(p).logpdf(batch).mean(),
        layers,
        data[:4000],
        optimizer=Adam(5e-3),
        steps=3000,
        batch_size=100,
        seed=0,
    )
    truth = scipy.stats.norm.logpdf([t, z]).sum(0) - np.log(0.3)
    # The best normal distribution falls short by 1.57.
    assert abs(np.mean(truth[4000:] - flow(fit.params).logpdf(data[4000:]))) < 0.1


def cross_entropy(weights, batch):
    logits = log_softmax(batch["x"] @ weights, axis=1)
    return -logits[np.arange(len(logits)), batch["label"]].mean()


def test_backends_agree_on_batches_with_integer_labels_and_compile_once():
    rng = np.random.default_rng(0)
    data = {"x": rng.normal(size=(50, 2)), "label": rng.integers(0, 3, 50)}
    traces = []

    def loss(weights, batch):
        traces.append(None)
        return cross_entropy(weights, batch)

    def fit(ad, steps=20):
        traces.clear()
        return train(loss, np.zeros((2, 3)), data, steps=steps, batch_size=8, seed=1, ad=ad)

    fit("compiled", steps=1)
    runs = len(traces)
    compiled = fit("compiled")
    assert len(traces) == runs
    for ad in ("forward", "reverse", "finite"):
        np.testing.assert_allclose(fit(ad).losses, compiled.losses, rtol=1e-7)


def test_adam_follows_its_definition():
    fit = train(lambda x, _: x**2, 1.0, None, optimizer=Adam(0.1), steps=2)
    mean, square = (0.09 * 2 + 0.1 * 1.8) / 0.19, (0.000999 * 4 + 0.001 * 3.24) / 0.001999
    assert fit.params == pytest.approx(0.9 - 0.1 * mean / np.sqrt(square))
    assert fit.losses == pytest.approx([1, 0.81])


@pytest.mark.parametrize(
    "table", [pd.DataFrame({"y": np.arange(6.0)}), np.rec.fromarrays([np.arange(6.0)], names="y")]
)
def test_each_row_comes_once_in_a_pass(table):
    fit = train(lambda x, rows: 0 * x + np.sum(2 ** rows["y"]), 1.0, table, steps=3, batch_size=2)
    assert fit.losses.sum() == pytest.approx(63)


def test_the_bar_shows_the_loss(monkeypatch):
    notes = []
    monkeypatch.setattr(ProgressBar, "show", lambda self, *report: notes.append(report))
    train(lambda x, _: x**2, 3.0, None, steps=1)
    assert notes == [(1, 1, "Training", "loss 9")]


@pytest.mark.parametrize(
    "data, size, message",
    [((np.ones(3), np.ones(4)), 2, r"\[3, 4\]"), (np.ones(3), 5, "has 3 rows")],
)
def test_batches_that_cannot_be_drawn(data, size, message):
    with pytest.raises(ValueError, match=message):
        train(lambda x, _: x, 1.0, data, steps=1, batch_size=size)


def test_a_loss_that_is_not_finite_stops_the_run():
    with pytest.raises(ModelError, match="At step 2 the loss is nan"):
        train(lambda x, _: np.log(x), 0.5, None, optimizer=Adam(1), steps=5)
