"""Sums over the data get shorter, and stay exact."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp

from ppl.compiler.recording import record
from ppl.compiler.rewriting.data import with_data_reduced
from ppl.primitives.graph import ancestors
from ppl.tracing import resolve
from tests.compiler.checks import assert_agrees, prepared

rng = np.random.default_rng(0)
ROWS = 6000
X, y, noise = rng.normal(size=(ROWS, 4)), rng.normal(size=ROWS), rng.uniform(1, 2, ROWS)
group, flag = rng.integers(200, size=ROWS), rng.integers(2, size=ROWS)
counts, design = rng.poisson(1, ROWS), rng.integers(3, size=(ROWS, 3))


def squares(residual, scale):
    return np.sum(np.square(residual / scale))


def lags(x):
    series = y[:1500]
    means = [x[0] + x[1:4] @ series[t - 3 : t] for t in range(3, len(series))]
    return squares(series[3:] - np.array(means), np.exp(x[4]))


SHORTENED = {
    "matrix": (lambda x: squares(y - x[4] - X @ x[:4], np.exp(x[5])), 6),
    "terms": (lambda x: squares(y - x[0] * X[:, 0] * X[:, 1] - np.exp(x[1]) * flag, x[2]), 3),
    "known scales": (lambda x: squares(X @ x - y, noise), 4),
    "few groups": (lambda x: squares(y - x[group % 5] - X @ x[5:9], x[9]), 10),
    "repeated column": (lambda x: squares(y - X[:, [0, 0, 1]] @ x[:3], x[3]), 4),
    "lags in a loop": (lags, 5),
    "many groups": (lambda x: squares(y - x[group] - flag * x[200:][group], x[0]), 400),
    "scale by group": (lambda x: squares(y - np.tanh(x[group]), np.exp(x[200 + flag])), 202),
    "counts": (lambda x: np.sum(counts * x[group % 9] - np.exp(x[group % 9] + flag)), 9),
    "logistic": (lambda x: np.sum(np.logaddexp(0, (1 - 2 * flag) * (design @ x))), 3),
    "mixture": (lambda x: np.sum(logsumexp(counts[:, None] * x - np.exp(x), axis=1)), 3),
}


def test_a_dear_function_is_computed_once_for_equal_rows(monkeypatch):
    def f(x):
        return np.sum(gammaln(counts + np.exp(x[0])) * y * (flag + 2) ** x[1])

    short = assert_agrees(f, 2)
    monkeypatch.setenv("TILDE_PPL_DATA_REWRITES", "0")
    assert short.native.cost < 0.8 * assert_agrees(f, 2).native.cost


@pytest.mark.parametrize("name", SHORTENED)
def test_less_work_gives_the_same_answer(name, monkeypatch):
    short = assert_agrees(*SHORTENED[name])
    monkeypatch.setenv("PPL_DATA_REWRITES" if name == "counts" else "TILDE_PPL_DATA_REWRITES", "0")
    long = assert_agrees(*SHORTENED[name])
    assert short.native.cost < long.native.cost / 3


@pytest.mark.parametrize(
    "f",
    [
        lambda x: squares(y - np.tanh(X @ x), x[0]),
        lambda x: squares(y - X @ x, np.exp(X[:, 0] * x[1])),
        lambda x: np.sum(np.where(flag, np.square(np.where(flag, y, np.nan) - X @ x), 0.0)),
    ],
)
def test_other_sums_are_left_right(f):
    assert_agrees(f, 4)


def test_nested_sums_do_not_multiply_the_code():
    def forward_algorithm(x):
        states = np.tile(x[:3], (200, 1))
        for seen in flag[:2400].reshape(12, 200, 1):
            states = np.tanh(np.sum(states[:, :, None] * x[3:].reshape(3, 3), axis=1) + seen * x[0])
        return np.sum(np.exp(states[:, 0]))

    graph = record(lambda x: [resolve(forward_algorithm)(x)], [np.zeros(12)]).graph
    assert len(ancestors(with_data_reduced(graph).outputs)) <= len(ancestors(graph.outputs))
    assert_agrees(forward_algorithm, 12)


def test_missing_data_is_not_hidden():
    holed = np.where(np.arange(ROWS) == 77, np.nan, y)
    for f in (lambda x: squares(holed - X @ x, 2.0), lambda x: squares(holed - x[flag], x[2])):
        assert np.isnan(prepared(f, 4)(np.ones(4))[0])


@pytest.mark.parametrize("offset", [0.0, 1e9])
@pytest.mark.parametrize("degree", [1, 7])
def test_hard_designs_lose_no_more_than_plain_numpy(degree, offset):
    """Powers of the year have a condition number near 1e16; the truth is in exact fractions."""
    rng = np.random.default_rng(degree)
    powers = np.vander(np.linspace(1900, 2000, 300) / 1000, degree + 1)
    beta = rng.normal(size=degree + 1) + offset * (np.arange(degree + 1) == degree)
    data = powers @ beta + rng.normal(0, 0.01, 300)
    exact = np.vectorize(Fraction)
    residuals = exact(data) - exact(powers) @ exact(beta)
    value, gradient = prepared(lambda x: squares(data - powers @ x, 1.0), degree + 1)(beta)
    # What one rounding of each fitted value, all in the worst direction, would cost.
    slack = 2 * np.finfo(float).eps * (np.abs(powers) @ np.abs(beta))
    assert abs(value - residuals @ residuals) < 4 * slack @ np.abs(residuals)
    assert (np.abs(gradient + 2 * residuals @ exact(powers)) < 4 * slack @ np.abs(powers)).all()


def test_groups_with_a_large_offset_keep_their_spread():
    data = 1e12 + y
    means = 1e12 + np.arange(200) / 8
    value, _ = prepared(lambda x: squares(data - x[group], 1.0), 200)(means)
    assert value == pytest.approx(np.sum((data - means[group]) ** 2), rel=1e-12)


@pytest.mark.parametrize("unit", [1e-170, 1e170])
def test_data_in_extreme_units(unit):
    assert_agrees(lambda x: squares((y - np.tanh(x[0])) * unit, x[1] * unit), 2)
    assert_agrees(lambda x: squares(y * unit, x[1] * unit), 2)


@pytest.mark.parametrize(
    ("columns", "beta", "is_shortened"),
    [
        ([X[:, 0]], [1.7e9, 0], True),
        ([1e12 * X[:, 0], 1e-12 * X[:, 1]], [1e9, 1e-12, 1e12], True),
        ([1.7e9 + 1e3 * X[:, 0]], [-3.4e9, 2], True),
        ([flag, 1 - flag], [1.7e9, 1, 2], False),
    ],
)
def test_a_large_offset_does_not_move_the_fit(columns, beta, is_shortened):
    matrix, beta, scale = np.column_stack([np.ones(ROWS), *columns]), np.array(beta), 1e-4
    data = matrix @ beta + scale * y
    compiled = prepared(lambda x: squares(data - matrix @ x, scale), len(beta))
    exact = np.vectorize(Fraction)
    residuals = (exact(data) - exact(matrix) @ exact(beta)).astype(float)
    # Times the standard error of each coefficient, a slope of 2 is one such error.
    errors = (compiled(beta)[1] + 2 * residuals @ matrix / scale**2) * scale
    assert np.abs(errors / np.linalg.norm(matrix, axis=0)).max() < (0.01 if is_shortened else 0.5)
    assert compiled.native.cost < 100 or not is_shortened


@pytest.mark.parametrize(("groups", "each"), [(150, 3), (4, 120)])
@pytest.mark.parametrize("is_balanced", [True, False])
def test_a_balanced_panel_becomes_a_table(groups, each, is_balanced):
    rows = groups * each
    subject, visit = np.divmod(np.arange(rows), each)
    subject[-1] -= not is_balanced

    def f(x):
        mean = x[:groups][subject] * np.tanh(x[groups:][visit]) + X[:rows] @ x[:4]
        steps = np.column_stack([np.zeros(rows), mean, mean - y[:rows]])
        return np.sum(logsumexp(np.cumsum(steps, axis=1), axis=1) * noise[:rows])

    graph = with_data_reduced(assert_agrees(f, groups + each)._computation.graph)
    has_table = any(sorted(x.shape) == sorted([groups, each]) for x in ancestors(graph.outputs))
    assert has_table == is_balanced
