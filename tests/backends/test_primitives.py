"""Every listed primitive, on every backend: its value, shape, both derivatives and batching."""

import numpy as np
import pytest

from ppl.backends import prepare
from ppl.primitives import factorisations
from ppl.primitives.core import PRIMITIVES
from ppl.primitives.elementwise import Elementwise
from ppl.tracing.array import apply
from tests.backends.harness import BACKENDS, conforms

rng = np.random.default_rng(3)
WIDE, COLUMNS = rng.normal(size=(3, 4)), rng.normal(size=(3, 2))
SQUARE = rng.normal(size=(2, 3, 3)) + 3 * np.eye(3)
DEFINITE = SQUARE @ SQUARE.mT
INDEX = np.array([[0, 5], [5, 2], [11, 3]])

# The arguments and settings of each primitive that is not elementwise. Integers stay constant.
CASES = {
    "reshape": [((WIDE,), {"shape": (2, 6)})],
    "broadcast": [((WIDE[:, :1],), {"shape": (2, 3, 5)})],
    "gather": [((WIDE, INDEX), {})],
    "scatter": [((COLUMNS, INDEX), {"size": 13})],
    "concatenate": [((WIDE, COLUMNS), {})],
    "sum": [((SQUARE,), {"axes": (-3, -1)})],
    "max": [((SQUARE,), {"axes": (-2,)})],
    "cumsum": [((WIDE,), {"reverse": flag}) for flag in (False, True)],
    "cumprod": [((WIDE,), {})],
    "argsort": [((WIDE,), {})],
    "matmul": [((SQUARE, COLUMNS), {})],
    "cholesky": [((DEFINITE,), {})],
    "solve_lower": [((SQUARE, COLUMNS), {"transpose": flag}) for flag in (False, True)],
    "solve": [((SQUARE, COLUMNS), {})],
    "determinant": [((SQUARE,), {"log": flag}) for flag in (False, True)],
    "determinant_sign": [((SQUARE,), {})],
    "eigh": [((DEFINITE,), {"lower": True, "scipy": False})],
    "pseudoinverse": [((WIDE,), {"cutoff": 1e-15})],
    "expm": [((SQUARE / 3,), {})],
    "qr_triangle": [((WIDE,), {})],
    "left_singular_vectors": [((WIDE,), {})],
}
# These hold a result constant, so they have no derivative to compare with differences.
HELD = {"cumprod", "qr_triangle", "left_singular_vectors", "stop_gradient"}
ELEMENTWISE = {name: p for name, p in PRIMITIVES.items() if isinstance(p, Elementwise)}
OTHERS = [name for name in PRIMITIVES if name not in ELEMENTWISE]


@pytest.mark.parametrize("ad", BACKENDS)
@pytest.mark.parametrize("name", sorted(set(OTHERS) - HELD))
def test_array_primitive(name, ad):
    for args, params in CASES[name]:
        directions = [np.random.default_rng(0).normal(size=(4, *a.shape)) for a in args]

        def function(x, args=args, params=params, directions=directions):
            moved = [
                a + np.tensordot(x, d, 1) if a.dtype == float else a
                for a, d in zip(args, directions, strict=True)
            ]
            if name == "eigh":
                moved = [moved[0] + moved[0].mT]
            return apply(PRIMITIVES[name], *moved, **params)

        conforms(function, ad, np.random.default_rng(1).uniform(-0.05, 0.05, (2, 4)))


@pytest.mark.parametrize("name", OTHERS)
def test_shapes_and_batches_match_evaluation(name):
    primitive = PRIMITIVES[name]
    for (first, *rest), params in CASES[name]:
        rows = [primitive(x, *rest, **params) for x in (first, 2 * first)]
        assert primitive.shape(first, *rest, **params) == rows[0].shape
        flags = [True] + [False] * len(rest)
        batch = primitive.batch(flags, np.stack([first, 2 * first]), *rest, **params)
        np.testing.assert_allclose(batch, rows, atol=1e-12)


@pytest.mark.parametrize(
    "name", [n for n in OTHERS if isinstance(PRIMITIVES[n], factorisations.MatrixFunction)]
)
def test_a_bad_matrix_gives_nan_and_spares_the_rest_of_its_stack(name):
    (first, *rest), params = CASES[name][0]
    good = first.reshape(-1, *first.shape[-2:])[0]
    result = PRIMITIVES[name](np.stack([good, good * np.inf]), *rest, **params)
    np.testing.assert_allclose(result[0], PRIMITIVES[name](good, *rest, **params))
    assert np.isnan(result[1]).all()


def test_a_singular_system_gives_nan():
    assert np.isnan(factorisations.solve(np.ones((3, 3)), COLUMNS)).all()


def examples_of(primitive):
    """Return one column for each example. A piecewise constant primitive needs none of its own."""
    count = len(primitive.partials)
    assert primitive.examples or not primitive.differentiable
    return np.array(primitive.examples or [(0.3, -1.2)[:count], (2.0, 0.7)[:count]], float).T


def has_rule(partial, primitive, point):
    """A few special functions refuse to be differentiated in their order."""
    try:
        return partial is not None and partial(primitive(*point), *point) is not None
    except NotImplementedError:
        return False


def slopes_of(primitive, table, slots):
    """Differentiate `evaluate` numerically, and bound the error of doing so."""
    slopes, errors = np.zeros(table.shape), np.zeros(table.shape)
    for slot in np.flatnonzero(slots):
        step = np.zeros(table.shape)
        step[slot] = 1e-6 * np.where(table[slot] == 0, 1, abs(table[slot]))
        fine, coarse = (
            (primitive(*(table + h)) - primitive(*(table - h))) / (2 * h[slot])
            for h in (step, 4 * step)
        )
        rounding = 1e-13 * abs(primitive(*table)) / step[slot]
        slopes[slot], errors[slot] = fine, abs(fine - coarse) + rounding + 1e-6 * abs(fine)
    return slopes, errors


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
@pytest.mark.parametrize("name", ELEMENTWISE)
def test_elementwise_primitive_on_a_scalar_and_a_long_vector(name, ad):
    primitive = ELEMENTWISE[name]
    examples = examples_of(primitive)
    # The first column is used as scalars. The others are enough for a vector loop and its tail.
    table = examples[:, np.arange(20) % examples.shape[1]]

    def function(x):
        rows = x.reshape(table.shape)
        args = [row if p else held for row, held, p in zip(rows, table, free, strict=True)]
        alone = apply(primitive, *(arg[0] for arg in args))
        return alone + np.sum(apply(primitive, *(arg[1:] for arg in args))), []

    with np.errstate(all="ignore"):
        slots = [has_rule(partial, primitive, table[:, 0]) for partial in primitive.partials]
        free = [slot or not primitive.differentiable for slot in slots]
        values, (slopes, errors) = primitive(*table), slopes_of(primitive, table, slots)
    value, gradient = prepare(ad, function, table.ravel())(table.ravel())
    assert value == pytest.approx(values.sum(), abs=1e-12 * abs(values).sum())
    # Differences have no answer at the edge of a domain.
    known = np.isfinite(errors)
    assert known.any()
    assert (abs(gradient.reshape(table.shape) - slopes) <= errors + 1e-12)[known].all()


@pytest.mark.parametrize("ad", ["forward", "reverse", "compiled"])
def test_a_point_with_a_bad_matrix_gives_nan(ad):
    def function(x):
        matrix = np.ones((4, 4)) + np.diag(x)
        sizes = np.linalg.eigvalsh(matrix)
        return np.linalg.solve(matrix, x).sum() + np.linalg.det(matrix) + sizes[0], []

    backend = prepare(ad, function, np.arange(1.0, 5.0))
    assert np.isnan([backend(np.full(4, bad))[0] for bad in (0.0, np.inf, np.nan)]).all()
    assert np.isfinite(backend(np.ones(4))[0])
