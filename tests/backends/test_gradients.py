"""Gradients whose right values are known, of scalars and of structures."""

from collections import namedtuple
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.special

import ppl
from ppl import ModelWarning, Normal, grad, value_and_grad
from tests.backends.harness import BACKENDS

every_backend = pytest.mark.parametrize("ad", BACKENDS)


def close(expected):
    return pytest.approx(expected, rel=1e-7, abs=1e-8)


def kinked(x):
    return x**2 if x > 0 else -3 * x


@pytest.mark.parametrize("ad", ["forward", "reverse", "finite"])
def test_a_branch_is_followed_afresh(ad):
    both = value_and_grad(kinked, ad)
    assert both(1.0) == close((1, 2))
    assert both(-2.0) == close((6, -3))


def test_auto_warns_once_and_names_the_branch():
    def sized(x):
        return np.sum(np.full(2, x**2 / 2) if x > 0 else np.full(3, -x))

    both = value_and_grad(sized)
    with pytest.warns(ModelWarning, match=f"line {sized.__code__.co_firstlineno + 1}:") as caught:
        assert [both(1.0), both(-2.0)] == [(1, 2), (6, -3)]
    assert len(caught) == 1


@every_backend
def test_cells_of_zeros(ad):
    def f(pair):
        cells = np.zeros(2)
        cells[0], cells[1] = pair
        return cells[0] * cells[1]

    assert grad(f, ad)((2.0, 3.0)) == close((3, 2))


@every_backend
@pytest.mark.filterwarnings("ignore:Setting the shape")
def test_a_new_shape_or_view_keeps_the_cells(ad):
    def f(x):
        a = np.zeros(4)
        flat = a.view()
        a.shape = 2, -1
        a[1] = x
        return flat[2] * a.sum(0)[1]

    assert grad(f, ad)(np.array([2.0, 3.0])) == pytest.approx([3, 2])


@every_backend
def test_an_unselected_nan(ad):
    assert value_and_grad(lambda x: np.where(x > 0, np.sqrt(x), 0), ad)(-1.0) == (0, 0)


@every_backend
@pytest.mark.filterwarnings("ignore::ppl.ModelWarning")
def test_masked_data(ad):
    @ppl.model
    def located(y):
        mu = ~ppl.Flat()
        y = ~Normal(mu, 1)

    # The missing cell is sampled. At its mean, it adds a constant and no slope.
    density = ppl.LogDensity(located(np.ma.array([1.0, 2.0, 3.0], mask=[0, 1, 0])), ad)
    value, gradient = density.value_and_grad(np.zeros(2))
    assert value - Normal(0, 1).logpdf(0) == close(-6.837877066409)
    assert gradient == close([4, 0])


@every_backend
def test_a_truncation_that_moves_with_the_mean(ad):
    both = value_and_grad(lambda mu: ppl.truncated(Normal(mu, 1), lower=0).logpdf(1.0), ad)
    assert both(0.5) == close((-0.674992117916, -0.009160433837))


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
def test_a_tiny_slope(ad):
    slope = grad(lambda logit: ppl.BernoulliLogit(logit).logpdf(1), ad)(30.0)
    assert slope == pytest.approx(9.357622968839e-14, rel=1e-10, abs=0)


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
def test_gradients_nest(ad):
    assert grad(grad(lambda x: np.sin(x) * x, ad), ad)(0.7) == close(
        2 * np.cos(0.7) - 0.7 * np.sin(0.7)
    )


@every_backend
def test_a_changed_global_is_seen(ad):
    scale = np.array([2.0])
    slope = grad(lambda x: np.sum(scale * x), ad)
    assert slope(1.0) == close(2)
    scale[0] = 5.0
    assert slope(1.0) == close(5)


Pair = namedtuple("Pair", "left right")


@dataclass(frozen=True)
class Settings:
    weights: np.ndarray
    power: int
    link: object
    name: str


@every_backend
def test_nested_structures(ad):
    def f(p):
        settings, (pair, space) = p["settings"], p["rest"]
        total = np.sum(settings.link(settings.weights) ** settings.power)
        return total + pair.left * pair.right[0] + 3 * space.a

    settings = Settings(np.array([[1.0, 2.0]]), 2, np.negative, "a name")
    found = grad(f, ad)({"settings": settings, "rest": [Pair(2.0, (5.0,)), SimpleNamespace(a=1.0)]})
    assert found["settings"].weights == close(np.array([[2, 4]]))
    assert (found["settings"].power, found["settings"].link) == (2, np.negative)
    pair, space = found["rest"]
    assert (pair.left, *pair.right, space.a) == close((5, 2, 3))
    assert settings.weights.tolist() == [[1, 2]]


def radius(p):
    return p.U**2 + p.V**2


@every_backend
@pytest.mark.parametrize(
    "f", [lambda x: sum(radius(p) for p in x) + sum(x.U), lambda x: np.sum(radius(x) + x.U)]
)
def test_a_record_array_by_row_and_by_column(f, ad):
    x = np.rec.fromarrays([[1.0, -2.0, 0.5], [3.0, 0.0, 4.0]], names="U,V")
    found = grad(f, ad)(x)
    assert type(found) is np.recarray and found.dtype == x.dtype
    assert np.stack([found.U, found.V]) == close(np.stack([2 * x.U + 1, 2 * x.V]))


@every_backend
def test_nested_fields_and_writes_through_rows(ad):
    inner = [("mass", "f4"), ("place", "f8", (2,))]
    bodies = np.array(
        [("a", 2, (1, (1, 2))), ("b", 3, (4, (5, 6)))],
        [("name", "U1"), ("count", "i8"), ("body", inner)],
    )

    def f(p):
        x = p["bodies"]
        row = x[1]
        row["body"]["mass"] *= 2
        assert isinstance(x, np.ndarray) and x[0]["name"] == "a" and len(x[1:]) == 1
        return x["count"] @ x["body"]["mass"] + np.sum(x[::-1][0]["body"]["place"] ** 2)

    found = grad(f, ad)({"bodies": bodies})["bodies"]
    assert found["body"]["mass"] == close([2, 6])
    assert found["body"]["place"] == close(np.array([[0, 0], [10, 12]]))
    assert found[["name", "count"]].tolist() == [("a", 2), ("b", 3)]


@every_backend
def test_one_record(ad):
    found = grad(radius, ad)(np.rec.array([(1.0, 3.0)], names="U,V")[0])
    assert close((2, 6)) == (found.U, found.V)


@pytest.mark.parametrize("odd", [pd.Series([1.0]), 1j, np.ma.array([1.0]), np.array([1.0], object)])
def test_numbers_that_cannot_be_followed_do_not_pass_for_their_own_gradient(odd):
    with pytest.raises(TypeError, match="no gradient"):
        grad(lambda p: p[0])([1.0, odd])


def test_a_backend_of_ones_own():
    class Secants:
        def prepare(self, f, x):
            steps = 1e-6 * np.eye(len(x))
            return lambda x: (f(x), np.array([(f(x + h) - f(x - h)) / 2e-6 for h in steps]))

    assert grad(lambda p: p["a"] ** 3, Secants())({"a": 2.0}) == close({"a": 12})


@ppl.model
def branching(y):
    mu = ~Normal(0, 1)
    y = ~Normal(np.sum(np.full(2, mu) if mu > 0 else np.full(3, mu)), 1)


@ppl.primitive(derivative=lambda x: 3 * x)
def mistaken(x):
    return x**2


@ppl.model
def with_a_wrong_rule(y):
    mu = ~Normal(0, 1)
    y = ~Normal(mistaken(mu), 1)


@pytest.mark.parametrize(
    "m, verdicts",
    [(branching(1.0), ["refused", "agrees", "agrees"]), (with_a_wrong_rule(2.0), ["DIFFERS"] * 3)],
)
def test_check_gradients(m, verdicts, capsys):
    ppl.check_gradients(m)
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[1:5]]
    assert [row[0] for row in rows] == ["compiled", "reverse", "forward", "finite"]
    assert [row[1] for row in rows] == [*verdicts, "reference"]


def test_an_unknown_backend_lists_the_known():
    with pytest.raises(ValueError, match="'reverse'"):
        grad(kinked, "backward")


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
def test_eigenvalues_that_differ_by_rounding_give_no_made_up_slope(ad):
    def root(x):
        values, vectors = np.linalg.eigh(np.diag([1, 1 + 1e-15]) + x * (1 - np.eye(2)))
        return (vectors * np.sqrt(values) @ vectors.T)[0, 1]

    assert np.isnan(grad(root, ad)(0.0))
    assert grad(root, ad)(1e-6) == close(0.5)


GRID = np.linspace(-2, 2, 30)
TIED = {
    "kernel with jitter": lambda w: np.exp(-w * (GRID[:, None] - GRID) ** 2) + 1e-5 * np.eye(30),
    "kernel with noise": lambda w: np.exp(-w * (GRID[:, None] - GRID) ** 2) + w * np.eye(30),
    "equal correlations": lambda w: w * np.ones((30, 30)) + np.eye(30) / w,
    "blocks": lambda w: np.kron(np.eye(10), np.exp(-w * np.abs(GRID[:3, None] - GRID[:3]))),
}


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
@pytest.mark.parametrize("name", TIED)
def test_a_smooth_function_of_a_matrix_with_tied_eigenvalues(name, ad):
    def by_eigenvectors(w):
        values, vectors = np.linalg.eigh(TIED[name](w))
        return np.sum((np.sin(GRID) @ vectors) ** 2 / (values + 0.1))

    def by_solving(w):
        return np.sin(GRID) @ np.linalg.solve(TIED[name](w) + 0.1 * np.eye(30), np.sin(GRID))

    assert grad(by_eigenvectors, ad)(1.0) == pytest.approx(grad(by_solving, "reverse")(1.0), 1e-7)


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
def test_a_smooth_function_of_a_matrix_with_tied_singular_values(ad):
    def by_svd(w):
        left, values, right = np.linalg.svd(TIED["equal correlations"](w)[:5, :5])
        return GRID[:5] @ right.T / values @ left.T @ GRID[:5]

    def by_solving(w):
        return GRID[:5] @ np.linalg.solve(TIED["equal correlations"](w)[:5, :5], GRID[:5])

    assert grad(by_svd, ad)(1.0) == pytest.approx(grad(by_solving, "reverse")(1.0), 1e-9)


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
def test_trigamma_far_below_zero(ad):
    # By reflection it is pi**2 / sin(pi x)**2, less a term of 1e-12.
    assert grad(scipy.special.digamma, ad)(-1e12 - 0.5) == pytest.approx(np.pi**2, 1e-12)


@pytest.mark.parametrize("axis", [None, -1, (0, 2)])
def test_size_along_axes_is_numpys(axis):
    def outcome(x):
        try:
            return np.size(x, axis)
        except TypeError:  # An older NumPy takes no tuple.
            return 1

    x = np.ones((2, 3, 5))
    assert grad(lambda x: outcome(x) * x[0, 0, 0], "compiled")(x)[0, 0, 0] == outcome(x)
