"""Python loops become code whose length does not depend on the number of steps."""

import numpy as np
import pytest
from scipy.special import logsumexp

from ppl.compiler.recording import record
from ppl.compiler.rolling import rolled, steps
from ppl.compiler.rolling.loop import loop
from ppl.primitives.elementwise import sqrt
from ppl.primitives.graph import ancestors, replay
from ppl.tracing import resolve
from tests.compiler.checks import assert_agrees, prepared

rng = np.random.default_rng(0)
data, labels = rng.normal(size=10_000), rng.integers(4, size=10_000)
rows = rng.normal(size=(10_000, 4))


def independent(x, n):
    total = 0
    for i in range(n):
        total -= np.logaddexp(0, rows[i] @ x + x[labels[i]] * data[i])
    return total


def ragged_sums(x, n):
    return sum(np.tanh(sum(x[j % 4] * data[i + j] for j in range(5 + labels[i]))) for i in range(n))


def volatility(x, n):
    sigma = np.ones(n)
    for t in range(1, n):
        sigma[t] = np.sqrt(np.exp(x[0]) + (data[t - 1] - x[1]) ** 2 + x[2] ** 2 * sigma[t - 1] ** 2)
    return np.sum(np.log(sigma) + (data[:n] / sigma) ** 2)


def moving_average(x, n):
    errors = [0.0, 0.0]
    for t in range(n):
        errors.append(data[t] - x[0] - 0.3 * x[1] * errors[-1] - 0.3 * x[2] * errors[-2])
    return np.sum(np.square(errors))


def hidden_markov(x, n):
    forward = x
    for t in range(n):
        forward = logsumexp(forward[:, None] + np.outer(x, x[::-1]), axis=0) - (x - data[t]) ** 2
    return logsumexp(forward)


def with_gaps(x, n):
    mean, variance, total = 0.0, 1.0, 0.0
    for t in range(n):
        mean, variance = np.tanh(x[0]) * mean, variance + np.exp(x[1])
        if labels[t]:
            spread = variance + np.exp(x[2])
            total += np.log(spread) + (data[t] - mean) ** 2 / spread
            mean, variance = (
                mean + variance / spread * (data[t] - mean),
                variance - variance**2 / spread,
            )
    return total


def panel(x, n):
    total = 0.0
    for subject in range(n // 100):
        state = x[labels[subject]]
        for t in range(100):
            state = np.sin(state * x[0] + data[100 * subject + t])
            total += state**2
    return total


def learning(x, n):
    values, total = np.zeros(4), 0.0
    for t in range(n):
        total += values[labels[t]] * x[1] - logsumexp(values * x[1])
        values[labels[t]] += np.tanh(x[0]) ** 2 * (data[t] - values[labels[t]])
    return total


ARRAY_OPERATIONS = [independent, ragged_sums]
RECURRENCES = [volatility, moving_average, hidden_markov, with_gaps, panel, learning]


def graph_of(f, n):
    with np.errstate(all="ignore"):
        return rolled(record(lambda x: [resolve(f)(x, n)], [np.zeros(4)]))


@pytest.mark.parametrize("f", ARRAY_OPERATIONS + RECURRENCES)
def test_rolled_loops_are_short_and_right(f):
    few, many = (ancestors(graph_of(f, n).outputs) for n in (500, 800))
    assert len(many) <= len(few) + 5 < 200
    assert any(node.primitive is loop for node in many) == (f in RECURRENCES)
    assert_agrees(lambda x: f(x, 400), 4)


@pytest.mark.parametrize("f", RECURRENCES)
def test_a_rolled_graph_runs_in_numpy_too(f):
    x = np.array([0.3, -0.2, 0.5, 0.1])
    assert replay(graph_of(f, 200), x)[0] == pytest.approx(f(x, 200), rel=1e-12)


def test_a_loop_with_too_many_patterns_goes_one_operation_at_a_time(monkeypatch):
    monkeypatch.setattr(steps, "_LARGEST_CODE", 0)
    assert_agrees(lambda x: with_gaps(x, 200), 4)


def test_a_state_may_start_from_several_arrays():
    def f(x):
        state = np.concatenate([np.sin(x[:2]), np.exp(x[2:])])
        for t in range(60):
            state = 0.99 * np.sin(state) + 0.01 * x[t % 4] * data[t]
        return np.sum(state**2)

    assert_agrees(f, 4)


def test_ten_thousand_steps():
    x = np.array([0.3, -0.2, 0.5, 0.1])
    value, gradient = prepared(lambda x: volatility(x, 10_000), 4)(x)
    differences = prepared(lambda x: volatility(x, 10_000), 4, "finite")(x)[1]
    assert value == pytest.approx(volatility(x, 10_000), rel=1e-12)
    assert gradient == pytest.approx(differences, rel=1e-6)


def test_a_loop_compiles_to_what_its_vectorised_twin_does():
    twin = prepared(
        lambda x: -np.sum(np.logaddexp(0, rows[:999] @ x + x[labels[:999]] * data[:999])), 4
    )
    assert prepared(lambda x: independent(x, 999), 4).native.cost == pytest.approx(
        twin.native.cost, rel=0.05
    )


def test_a_negative_variance_is_still_not_a_number():
    assert np.isnan(prepared(lambda x: np.sqrt(x[0]) ** 2, 1)(np.array([-1.0]))[0])


def two_lags(x, n):
    sigma = [np.exp(x[3]), 0.7]
    for t in range(n):
        sigma.append(np.sqrt(1 + (x[0] * data[t]) ** 2 + (sigma[-1] ** 2 + sigma[-2] ** 2) / 3))
    return np.sum(np.log(sigma))


def also_unsquared(x, n):
    sigma, total = 1.0, 0.0
    for t in range(n):
        sigma = np.sqrt(np.exp(x[0]) + 0.5 * sigma**2 + np.tanh(x[1] * data[t]) ** 2 * sigma)
        total += np.log(sigma)
    return total


@pytest.mark.parametrize("f", [volatility, two_lags, also_unsquared])
def test_roots_that_are_only_squared_leave_the_loop(f):
    [node] = [node for node in ancestors(graph_of(f, 200).outputs) if node.primitive is loop]
    inside = [x for body in node.params["plan"].bodies for x in ancestors(body.graph.outputs)]
    assert any(x.primitive is sqrt for x in inside) == (f is also_unsquared)
    assert_agrees(lambda x: f(x, 200), 4)


def test_a_negative_variance_in_a_loop_spoils_the_later_steps():
    def f(x):
        sigma = 1.0
        for t in range(200):
            sigma = np.sqrt(1 + x[0] * data[t] + 0.5 * sigma**2)
        return sigma

    assert np.isnan(prepared(f, 1)(np.array([1.0]))[0])
