"""The interpreted backends stop running a function once its tape is known, and stay exact."""

import numpy as np
import pytest
from scipy.special import logsumexp

from ppl import LogDensity, Normal, factor, model
from ppl.backends import prepare
from ppl.language.running.run import ModelRun
from ppl.tracing import resolve
from tests.compiler.programs import Program

both_modes = pytest.mark.parametrize("ad", ["reverse", "forward"])
TABLE = np.arange(5.0)


def prepared(ad, f, x, *inputs):
    return prepare(ad, lambda *args: (resolve(f)(*args), []), x, *inputs)


def assert_like_first_calls(ad, f, points, inputs=lambda i: ()):
    kept = prepared(ad, f, points[0], *inputs(0))
    for i, x in enumerate(points):
        expected = prepared(ad, f, x, *inputs(i))(x, *inputs(i))
        np.testing.assert_equal(kept(x, *inputs(i)), expected)


def branching(x):
    total = x[0]
    while abs(total) < 2:
        total = 3 * total + 0.1
    if x[1] > 0.5:
        return np.log(x[2]) * total
    return total * TABLE[np.argmax(x)] + x[x > 1].sum() + np.floor(x[3] / 3) * logsumexp(x)


@both_modes
def test_every_way_that_a_point_changes_the_tape_is_seen(ad):
    points = np.random.default_rng(0).normal(size=(12, 5)).repeat(7, axis=0)
    points += np.random.default_rng(1).normal(0, 1e-3, points.shape)
    assert_like_first_calls(ad, branching, points)


@both_modes
@pytest.mark.parametrize("seed", range(3))
def test_random_programs_replay_to_the_last_bit(ad, seed):
    program = Program(seed)
    points = np.random.default_rng(seed).normal(0.5, 0.05, size=(8, program.dim))
    assert_like_first_calls(ad, program.f, points)


@both_modes
def test_a_changed_input_is_seen(ad):
    points = np.random.default_rng(0).normal(size=(20, 40))
    assert_like_first_calls(ad, lambda x, k: np.sin(x * k).sum(), points, lambda i: [TABLE[i // 7]])


@both_modes
@pytest.mark.parametrize("prints", [False, True])
def test_a_settled_model_is_run_again_only_for_its_effects(ad, prints, monkeypatch, capsys):
    def report():
        print("run")

    @model
    def mixture(y):
        mu = ~Normal(0, 1).expand(2)
        factor(-(mu[0] ** 2))
        _ = prints and report()
        y = ~Normal(logsumexp(mu), 1)

    density, runs, execute = LogDensity(mixture(0.3), ad), [], ModelRun.execute
    monkeypatch.setattr(ModelRun, "execute", lambda *args: runs.append(None) or execute(*args))
    for x in np.random.default_rng(0).normal(size=(50, 2)):
        density.value_and_grad(x)
    assert capsys.readouterr().out.count("run") >= 50 if prints else len(runs) < 10


@both_modes
def test_a_random_function_is_always_run(ad):
    rng = np.random.default_rng(0)
    noisy = prepared(ad, lambda x: x[0] * rng.normal(), np.ones(1))
    assert len({noisy(np.ones(1))[0] for _ in range(10)}) == 10
