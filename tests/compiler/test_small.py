"""Small matrices become formulas, which agree with LAPACK and keep its failures."""

import numpy as np
import pytest

from ppl.compiler import Computation
from ppl.primitives.factorisations import determinant, solve
from ppl.primitives.graph import every_node
from ppl.primitives.linalg import cholesky, matmul, solve_lower
from ppl.primitives.structure import cumsum
from ppl.tracing.array import apply
from tests.compiler.checks import assert_agrees

rng = np.random.default_rng(0)
SERIES = rng.normal(size=(100, 2))
CASES = {
    "cholesky": lambda a, b: (cholesky, [a], {}),
    "solve": lambda a, b: (solve, [a, b], {}),
    "forward": lambda a, b: (solve_lower, [a, b], {"transpose": False}),
    "back": lambda a, b: (solve_lower, [a, b], {"transpose": True}),
    "log determinant": lambda a, b: (determinant, [a], {"log": True}),
}


@pytest.mark.parametrize("order", [1, 2, 3, 4])
@pytest.mark.parametrize("name", CASES)
def test_stacks_agree_with_lapack(name, order):
    general = rng.normal(size=(12, order, order))
    stack = [*general, *(general @ general.mT)]
    if CASES[name](0, 0)[0] is not solve_lower:
        stack += [np.eye(order)[::-1], np.ones((order, order)), np.zeros((order, order))]
        stack += [np.diag([bad, *[1] * (order - 1)]) for bad in (np.inf, np.nan, 0)]
    a, b = np.array(stack), rng.normal(size=(order, 5))

    def f(a):
        primitive, args, params = CASES[name](a, b)
        return [apply(primitive, *args, **params)]

    primitive, args, params = CASES[name](a, b)
    for rows in (a, a[None]):
        computation = Computation.of(f, [rows[0]])
        assert computation.uses(primitive) == (order > 3)
        found = computation.map()(rows)[0].reshape(primitive.shape(*args, **params))
        np.testing.assert_allclose(found, primitive.evaluate(*args, **params), 1e-9, 1e-12)


@pytest.mark.parametrize("states", [2, 3])
def test_a_kalman_filter_runs_in_scalars(states):
    def f(x):
        move, see = np.tanh(x[0]) * np.eye(states) + np.eye(states, k=1), np.eye(2, states)
        mean, cov, total = np.zeros(states), np.eye(states), 0.0
        for y in SERIES:
            mean, cov = move @ mean, move @ cov @ move.T + np.exp(x[1]) * np.eye(states)
            spread, miss = see @ cov @ see.T + np.diag(np.exp(x[2:])), y - see @ mean
            total += np.linalg.slogdet(spread)[1] + miss @ np.linalg.solve(spread, miss)
            gain = cov @ see.T @ np.linalg.inv(spread)
            mean, cov = mean + gain @ miss, cov - gain @ see @ cov
        return total

    graph = assert_agrees(f, 4, rel=1e-9)._computation.graph
    steps = [held for x in every_node(graph) for held in x.primitive.graphs(**x.params)]
    assert steps
    assert not any(x.primitive is matmul for step in steps for x in every_node(step))


@pytest.mark.parametrize("length", [1, 3])
def test_running_totals_of_short_rows(length):
    def f(x):
        totals = np.cumsum(np.sin(SERIES[:, :, None] * x), axis=2)
        return np.sum(np.cos(totals) * SERIES[:, ::-1, None])

    assert not assert_agrees(f, length)._computation.uses(cumsum)
