"""JAX in the conformance matrix. XLA compiles slowly, so by default only some cases run.

With JAX_MATRIX=all in the environment, every one does.
"""

import os
import sys

import numpy as np
import pytest

from ppl import NUTS, LogDensity, ModelError, Normal, deterministic, grad, model, primitive, sample
from ppl.backends import prepare
from tests.backends import test_conformance as matrix
from tests.backends import test_primitives as table
from tests.backends.harness import conforms, prepared
from tests.backends.models import MODELS
from tests.backends.programs import BRANCHING

jax = pytest.importorskip("jax")


def cases(names, quick):
    assert set(quick) <= set(names)
    return pytest.mark.parametrize("name", names if os.getenv("JAX_MATRIX") == "all" else quick)


@cases(MODELS, ["grouped_counts", "gaussian_process"])
def test_model(name):
    matrix.test_model(name, "jax")


@cases(matrix.STRAIGHT, ["unselected_arms", "repeated_indices"])
def test_function(name):
    matrix.test_function(name, "jax")


@cases(sorted(set(table.OTHERS) - table.HELD), ["max", "cumsum", "argsort"])
def test_array_primitive(name):
    table.test_array_primitive(name, "jax")


@cases(table.ELEMENTWISE, ["chain", "softplus", "gammaln", "zeta"])
def test_elementwise_primitive(name):
    table.test_elementwise_primitive_on_a_scalar_and_a_long_vector(name, "jax")


def test_a_bad_matrix_rejects_the_point():
    table.test_a_point_with_a_bad_matrix_gives_nan("jax")


@pytest.mark.parametrize("name", BRANCHING)
def test_control_flow_is_refused_at_its_line(name):
    with pytest.raises(ModelError, match=r'programs\.py, line \d+.*ad="jax" cannot'):
        prepared(BRANCHING[name], "jax", matrix.POINTS[0])


def test_a_recurrence_with_several_kinds_of_step():
    def function(x):
        level, total = x[0], 0.0
        for t in range(60):
            level = np.tanh(x[1] * level + x[2]) if t % 3 else np.sin(level) * x[3]
            total = total + level**2
        return total

    conforms(function, "jax", matrix.POINTS[:, :4])


def test_inputs_change_without_compiling_and_a_bad_index_gives_nan():
    backend = prepare("jax", lambda x, k: (np.sum(x[k] ** 2), [x[k]]), np.ones(3), np.array([0, 0]))
    value, gradient = backend(np.array([1.0, 2.0, 3.0]), np.array([2, 1]))
    assert value == 13 and list(gradient) == [0, 4, 6]
    assert np.isnan(backend(np.ones(3), np.array([0, 3]))[0])
    assert backend.outputs(np.array([[1.0, 2.0, 3.0]]), np.array([[2, 1]]))[0].tolist() == [[3, 2]]


def test_grad_sees_a_changed_closure():
    scale = 2.0
    slope = grad(lambda x: scale * x**2, ad="jax")
    assert (slope(1.0), slope(2.0)) == (4, 8)
    scale = 3.0
    assert slope(1.0) == 6


def test_the_backend_follows_the_public_protocol():
    from ppl.backends.jax import JaxBackend

    assert grad(np.sin, ad=JaxBackend())(0.3) == pytest.approx(np.cos(0.3), rel=1e-15)


def test_opaque_code_sees_doubles_and_its_exception_comes_through():
    @primitive(derivative=np.exp)
    def exp(x):  # named as one of ours
        if x > 5:
            raise KeyError("too large")
        return np.exp(x)

    backend = prepare("jax", lambda x: (exp(x[0]), []), np.zeros(1))
    assert backend(np.array([0.1])) == (np.exp(0.1), [np.exp(0.1)])
    with pytest.raises(KeyError, match="too large"):
        backend(np.array([6.0]))


def test_the_users_settings_neither_matter_nor_change():
    with (
        jax.numpy_rank_promotion("raise"),
        jax.numpy_dtype_promotion("strict"),
        jax.debug_nans(True),
    ):
        before = dict(jax.config.values)
        conforms(lambda x: np.where(x > 0, np.log(x), x[:, None]), "jax", matrix.POINTS)
        assert jax.config.values == before
    assert jax.numpy.ones(1).dtype == np.float32


def test_chains_on_threads_find_the_posterior_without_replaying_python():
    runs = []

    @model
    def normal(y):
        runs.append(None)
        mu = ~Normal(0, 1)
        twice = deterministic(2 * mu)
        y = ~Normal(mu, 1)

    m = normal(np.array([1.0, 2.0, 3.0]))
    posterior = sample(m, NUTS(200), 800, chains=2, cores=2, seed=1, ad="jax").posterior
    assert posterior.attrs["ad"] == "jax" and len(runs) < 100
    # The posterior is Normal(1.5, 0.5), and the standard error is about 0.02.
    assert float(posterior["mu"].mean()) == pytest.approx(1.5, abs=0.08)
    np.testing.assert_array_equal(posterior["twice"], 2 * posterior["mu"])


def test_without_the_extra_the_error_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    monkeypatch.delitem(sys.modules, "ppl.backends.jax", raising=False)
    with pytest.raises(ImportError, match=r'pip install "\.\[jax\]"'):
        LogDensity(MODELS["mixture"], "jax")
