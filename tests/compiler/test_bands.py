"""Convolutions, and products by banded matrices, run a vector at a time."""

import numpy as np
import pytest
from scipy import sparse

from ppl.compiler import program
from ppl.compiler.rewriting.bands import bands
from ppl.compiler.rolling.loop import loop
from ppl.primitives.graph import ancestors, is_a, replay
from tests.compiler.checks import assert_agrees, prepared

rng = np.random.default_rng(0)
weights = rng.uniform(0.01, 0.1, (6, 70))


@pytest.fixture
def graphs(monkeypatch):
    """The lowered graphs, as they are compiled."""
    found, emit = [], program.emit
    monkeypatch.setattr(
        program, "emit", lambda graph, *args: found.append(graph) or emit(graph, *args)
    )
    return found


def count_bands(graph):
    return sum(is_a(node, bands) for node in ancestors(graph.outputs))


def renewal(x):
    cases, total = np.zeros((70, 6)), 0.0
    for place in range(6):
        cases[:3, place] = x[place]
        for t in range(3, 70):
            cases[t, place] = np.tanh(x[6] + cases[:t, place] @ weights[place, :t][::-1])
        for t in range(1, 70):
            total += (cases[:t, place] @ weights[0, :t][::-1]) ** 2
    return total


def test_a_convolution_of_a_recurrence_is_right_and_banded_both_ways(graphs):
    assert_agrees(renewal, 7)
    assert max(map(count_bands, graphs)) >= 2
    # The weights of the recurrence lie in its memory once, and not once for each product.
    products = 6 * sum(range(3, 70))
    sizes = [x.size for graph in graphs for x in ancestors(graph.outputs) if is_a(x, loop)]
    assert products < max(sizes) < 2 * products


def banded(rows, columns, width):
    first = np.linspace(0, columns - width, rows).astype(int)[:, None]
    is_inside = (first <= np.arange(columns)) & (np.arange(columns) < first + width)
    return rng.normal(size=(rows, columns)) * is_inside


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_banded_matrix_agrees_with_its_dense_form(graphs, is_shuffled):
    dense = banded(150, 90, 29)
    dense[40] = 0
    dense = dense[:, rng.permutation(90)] if is_shuffled else dense
    matrix, x = sparse.csr_array(dense), rng.normal(size=90)
    value, gradient = prepared(lambda x: np.sum(np.sin(matrix @ x)), 90)(x)
    assert count_bands(graphs[-1]) >= (1 if is_shuffled else 2)
    for found in ((value, gradient), replay(graphs[-1], x)):
        assert found[0] == pytest.approx(np.sin(dense @ x).sum(), rel=1e-12)
        assert found[1] == pytest.approx(np.cos(dense @ x) @ dense, abs=1e-12)


def test_an_infinity_reaches_only_the_rows_that_read_it():
    matrix, x = sparse.csr_array(banded(150, 90, 29)), rng.normal(size=90)
    x[50] = np.inf
    value, _ = prepared(lambda x: np.sum(np.tanh(matrix @ x)), 90)(x)
    assert value == pytest.approx(np.tanh(matrix @ x).sum(), rel=1e-12)
