"""The compiler's inline functions against mpmath, over their whole range."""

import ctypes
import functools

import mpmath as mp
import numpy as np
import pytest
from scipy import special

from ppl.compiler.elementary import VECTOR_FORMS
from ppl.compiler.ir import Code, Lanes
from ppl.compiler.machine import MachineCode

LARGEST = np.finfo(float).max
POINTS = 150


def compiled(name, width, arity=1):
    code = Code()
    source, target = code.argument("source"), code.argument("target")
    count = code.argument("count", "i64")
    with code.loop(0, count, width) as index:
        arguments = [source.offset(count * row + index).load(width) for row in range(arity)]
        target.offset(index).store(VECTOR_FORMS[name](*arguments))
    code.write("ret void")
    machine = MachineCode(code.module("void @main(ptr %source, ptr %target, i64 %count)"))

    def run(*arguments):
        size = len(arguments[0])
        padded = np.array([np.resize(x, -(-size // width) * width) for x in arguments], float)
        out = np.empty_like(padded[0])
        prototype = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
        prototype(machine.address)(padded.ctypes.data, out.ctypes.data, len(out))
        return out[:size]

    return run


def true_erfcx(x):
    if abs(x) > 1e10:
        return 1 / (x * mp.sqrt(mp.pi)) if x > 0 else mp.inf
    return mp.exp(x * x) * mp.erfc(x)


def true_erfc(x):
    return mp.erfc(min(max(x, -50), 50))


def true_ndtr(x):
    return true_erfc(-x / mp.sqrt(2)) / 2


def true_log_ndtr(x):
    if x > 0:
        return mp.log1p(-true_ndtr(-x))
    return mp.log(true_erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


def bounded(function):
    return lambda x: function(min(max(x, -800), 800))


# For each form: the truth, a library's version, the domain, and the bound in ulp.
EVERYWHERE = (-np.inf, np.inf)
FORMS = {
    "exp": (bounded(mp.exp), np.exp, EVERYWHERE, 2),
    "exp_negative": (bounded(mp.exp), np.exp, (-np.inf, 0), 2),
    "expm1": (bounded(mp.expm1), np.expm1, EVERYWHERE, 2),
    "log": (mp.log, np.log, (0, np.inf), 2),
    "log1p": (mp.log1p, np.log1p, (-1, np.inf), 2),
    "log1p_unit": (mp.log1p, np.log1p, (0, 1), 2),
    "log2": (lambda x: mp.log(x, 2), np.log2, (0, np.inf), 3),
    "log10": (mp.log10, np.log10, (0, np.inf), 4),
    "cbrt": (lambda x: mp.sign(x) * mp.cbrt(abs(x)), np.cbrt, EVERYWHERE, 4),
    "tanh": (bounded(mp.tanh), np.tanh, EVERYWHERE, 3),
    "sin": (mp.sin, np.sin, EVERYWHERE, 3),
    "cos": (mp.cos, np.cos, EVERYWHERE, 3),
    "gammaln": (mp.loggamma, special.gammaln, (0, np.inf), 8),
    "digamma": (mp.digamma, special.digamma, (0, np.inf), 8),
    "erf": (bounded(mp.erf), special.erf, EVERYWHERE, 8),
    "erfc": (true_erfc, special.erfc, EVERYWHERE, 8),
    "erfcx": (true_erfcx, special.erfcx, EVERYWHERE, 8),
    "ndtr": (true_ndtr, special.ndtr, EVERYWHERE, 8),
    "log_ndtr": (true_log_ndtr, special.log_ndtr, EVERYWHERE, 8),
}
OF_ONE_ARGUMENT = [name for name in VECTOR_FORMS if name != "power"]
PARTIAL_FORMS = {"exp_negative", "log1p_unit"}


def hard_points(count):
    """Cover every exponent, the usual range, and the neighbours of zeros, seams and limits."""
    rng = np.random.default_rng(0)
    seams = [0.5**0.5, 2**0.5, 1, 2, 8, 1.4616321449683623, np.log(2) / 2, 2.0**-1022, 2.0**20]
    limits = [709.782712893384, 708.3964185322641, 745.1332191019411, 26.6287, 27.2, 38.4]
    neighbours = np.outer(seams + limits, 1 + np.array([-1e-3, -1e-9, -2e-16, 0, 3e-16, 1e-9]))
    sizes = [
        2.0 ** rng.uniform(-1074, 1024, count),
        2.0 ** rng.uniform(-60, 22, count),
        *(rng.uniform(0, top, count) for top in (1, 3, 10, 40, 750)),
        np.pi / 2 * rng.integers(1, 600_000, count // 4),
        neighbours.ravel(),
        [5e-324, 2.0**1023, LARGEST],
    ]
    return np.outer([1, -1], np.concatenate(sizes)).ravel()


@functools.cache
@mp.workdps(45)
def reference(name, count=POINTS):
    """Return points, the nearest doubles to the truth there, and the rest of it in ulp."""
    truth, _, (low, high), _ = FORMS[name]
    x = hard_points(count)
    x = x[(x > low) & (x <= high)]
    return x, *rounded([truth(mp.mpf(value)) for value in x])


def rounded(exact):
    nearest = np.array(exact, dtype=float)
    rest = [(e - n) / u for e, n, u in zip(exact, nearest, ulp(nearest), strict=True)]
    return nearest, np.array(rest, dtype=float)


def ulp(x):
    return np.spacing(np.minimum(np.abs(x), LARGEST / 1.5))


@np.errstate(all="ignore")
def errors(actual, nearest, rest):
    overflows = np.isinf(nearest) & (actual == nearest)
    return np.where(overflows, 0, np.abs((actual - nearest) / ulp(nearest) - rest))


@pytest.fixture(params=["fused", "unfused"])
def any_host(request, monkeypatch):
    if request.param == "unfused":
        monkeypatch.setattr(Lanes, "fma", lambda self, factor, addend: self * factor + addend)


@pytest.mark.parametrize("name", OF_ONE_ARGUMENT)
def test_error_is_within_the_stated_bound(name, any_host):
    x, nearest, rest = reference(name)
    error = errors(compiled(name, 4)(x), nearest, rest)
    assert error.max() <= FORMS[name][-1], f"at {x[error.argmax()]!r}"


@pytest.mark.parametrize("name", OF_ONE_ARGUMENT)
def test_lanes_are_independent_of_width_and_neighbours(name):
    x = np.random.default_rng(1).permutation(reference(name)[0])
    x[::7] = np.resize([np.nan, -2.5, np.inf, 0.0], len(x[::7]))
    scalar = compiled(name, 1)(x)
    for width in (2, 8):
        np.testing.assert_array_equal(compiled(name, width)(x), scalar)


@pytest.mark.parametrize("name", OF_ONE_ARGUMENT)
@np.errstate(all="ignore")
def test_zeros_infinities_and_nan(name):
    _, library, (low, high), _ = FORMS[name]
    x = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1.0, -1.0, -2.0, -1e300])
    if name in PARTIAL_FORMS:
        x = x[~((x < low) | (x > high))]
    actual, expected = compiled(name, 2)(x), library(x)
    if name == "gammaln":
        expected = np.abs(expected)  # At -inf SciPy says -inf, and C says +inf.
    np.testing.assert_allclose(actual, expected, rtol=2e-15)
    signed = (x == 0) & (expected == 0)
    np.testing.assert_array_equal(np.signbit(actual[signed]), np.signbit(expected[signed]))


@mp.workdps(45)
def test_reflection(any_host):
    rng = np.random.default_rng(2)
    x = -np.r_[rng.uniform(0, 12, 100), 10 ** rng.uniform(-300, 0, 20), 3 + 1e-12, 1e12 + 0.25]
    poles = np.abs(x - np.rint(x))
    log_gamma = np.array([mp.loggamma(value).real for value in x], dtype=float)
    largest = np.abs([special.gammaln(-x), np.log(poles), np.log(-x)]).max(axis=0)
    assert (np.abs(compiled("gammaln", 4)(x) - log_gamma) <= 8 * ulp(largest)).all()
    slope = np.array([mp.digamma(value) for value in x], dtype=float)
    largest = np.abs([special.digamma(-x), 1 / poles]).max(axis=0)
    assert (np.abs(compiled("digamma", 4)(x) - slope) <= 8 * ulp(largest)).all()


@mp.workdps(45)
def test_power_is_within_the_stated_bound(any_host):
    rng = np.random.default_rng(3)
    x = np.abs(hard_points(POINTS))
    x = x[x != 1]
    logarithm = rng.uniform(-1, 1, len(x)) * rng.choice([0.1, 3, 30, 705], len(x))
    y = logarithm / np.log(x)
    nearest, rest = rounded([mp.mpf(a) ** b for a, b in zip(x, y, strict=True)])
    error = errors(compiled("power", 4, arity=2)(x, y), nearest, rest)
    assert (error <= 2 + np.abs(logarithm) / 16).all()


@pytest.mark.parametrize("width", [1, 8])
@np.errstate(all="ignore")
def test_power_follows_c_at_the_edges(width):
    sizes = np.array([0, 5e-324, 0.5, 1, 2, 3, LARGEST, np.inf, np.nan])
    x, y = (axis.ravel() for axis in np.meshgrid(*[np.r_[sizes, -sizes]] * 2))
    np.testing.assert_allclose(compiled("power", width, arity=2)(x, y), x**y, rtol=1e-15)
