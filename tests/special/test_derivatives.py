"""Every traced special function, on every backend, against mpmath."""

import functools
import math
import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from scipy import special as scipy_special

from distributions import special
from ppl.backends import value_and_grad
from ppl.errors import ModelError
from ppl.primitives.core import PRIMITIVES
from ppl.tracing.registry import RULES

EXACT_BACKENDS = ["forward", "reverse", "compiled"]


def lower_gamma(a, x):
    return mp.gammainc(a, 0, x, regularized=True)


def upper_gamma(a, x):
    return mp.gammainc(a, x, regularized=True)


def lower_beta(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def student(df, t):
    ratio = mp.rf(df / 2, 0.5) / mp.sqrt(mp.pi * df)
    if t * t < 100:
        return 0.5 + t * ratio * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -t * t / df)
    tail = lower_beta(df / 2, 0.5, df / (df + t * t)) / 2
    return tail if t < 0 else 1 - tail


def log_gamma(x):
    return mp.loggamma(x).real


def log_beta(a, b):
    return log_gamma(a) + log_gamma(b) - log_gamma(a + b)


def box_cox(x, power):
    return mp.log(x) * mp.hyp1f1(1, 2, power * mp.log(x))


def inverse_box_cox(y, power):
    return mp.exp(y * mp.hyp2f1(1, 1, 2, -power * y))


def owen(h, a):
    return mp.quad(lambda x: mp.exp(-h * h * (1 + x * x) / 2) / (1 + x * x), [0, a]) / (2 * mp.pi)


def inverse(forward, name):
    """Solve `forward(*shapes, x) = last argument`, starting from SciPy's answer."""

    def solve(*args):
        start = mp.mpf(getattr(scipy_special, name)(*map(float, args)))
        starts = (start, start * (1 + mp.mpf(1e-14)))
        return mp.findroot(lambda x: forward(*args[:-1], x) / args[-1] - 1, starts)

    return solve


def log_ndtr(x):
    return mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))


GAMMAS, BETAS = [(0.4, 0.2), (3, 9.5)], [(0.4, 2, 0.2), (3, 1, 0.9)]
PAIRS = [(0.3, 2), (12, 9.5), (4, 4)]
HUGE_PAIRS = [*PAIRS, (1e15, 3), (0.5, 1e12), (1e9, 2e9)]
REALS, POSITIVES = [-3.2, 0.4, 9], [0.05, 2, 30]
POWERS = [(2.5, 0), (0.3, -1.2), (4, 1e-9), (1e-3, 3)]

# For each name: the truth, and points. Tails and removable singularities are among them.
CASES = {
    "softplus": (lambda x: mp.log1p(mp.exp(x)), [-600, 0, 50]),
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [-600, 0, 30]),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), [-600, 0, 50]),
    "logit": (lambda p: mp.log(p / (1 - p)), [1e-200, 0.5, 1 - 1e-12]),
    "log1mexp": (lambda x: mp.log1p(-mp.exp(x)), [-1e-12, -0.7, -600]),
    "xlogy": (lambda x, y: x * mp.log(y), [(0, 2), (-3, 1e-200)]),
    "xlog1py": (lambda x, y: x * mp.log1p(y), [(0, 2), (-3, 1e-200)]),
    "log1p": (mp.log1p, POSITIVES),
    "expm1": (mp.expm1, REALS),
    "cbrt": (mp.cbrt, POSITIVES),
    "exp2": (lambda x: 2**x, REALS),
    "exp10": (lambda x: 10**x, REALS),
    "entr": (lambda x: -x * mp.log(x), POSITIVES),
    "rel_entr": (lambda x, y: x * mp.log(x / y), PAIRS),
    "kl_div": (lambda x, y: x * mp.log(x / y) - x + y, PAIRS[:2]),
    "huber": (lambda d, r: r * r / 2 if abs(r) < d else d * (abs(r) - d / 2), [(1, -3), (2, 1)]),
    "exprel": (lambda x: mp.hyp1f1(1, 2, x), [-800, -0.51, 0, 1e-9, 0.49, 30]),
    "boxcox": (box_cox, POWERS),
    "boxcox1p": (lambda x, power: box_cox(1 + x, power), POWERS),
    "inv_boxcox": (inverse_box_cox, POWERS),
    "inv_boxcox1p": (lambda y, power: inverse_box_cox(y, power) - 1, POWERS),
    "expi": (mp.ei, REALS),
    "exp1": (mp.e1, POSITIVES),
    "wrightomega": (lambda x: mp.lambertw(mp.exp(x)), REALS),
    "gammaln": (log_gamma, [*REALS, 1e-200, 1e200]),
    "loggamma": (log_gamma, POSITIVES),
    "gamma": (mp.gamma, REALS),
    "gammasgn": (lambda x: mp.sign(mp.gamma(x)), [-0.5, 2]),
    "rgamma": (mp.rgamma, [*REALS, 0, -3]),
    "factorial": (mp.factorial, POSITIVES),
    "digamma": (mp.digamma, [*REALS, 1e-9, 1e12]),
    "stirling_error": (
        lambda x: log_gamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2,
        [0.01, 7.9, 8.1, 1e7],
    ),
    "log_rising": (lambda a, n: log_gamma(a + n) - log_gamma(a), [*HUGE_PAIRS, (40, -30), (3, 0)]),
    "betaln": (log_beta, HUGE_PAIRS),
    "beta": (mp.beta, PAIRS),
    "poch": (mp.rf, PAIRS),
    "binom": (mp.binomial, PAIRS),
    "comb": (mp.binomial, [(12, 9.5), (40, 3)]),
    "erf": (mp.erf, [*REALS[:2], 1e-200]),
    "erfc": (mp.erfc, [*REALS, 25]),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [*REALS, 11.9, 12.1, 1e6]),
    "ndtr": (mp.ncdf, [-35, 0, 3]),
    "log_ndtr": (log_ndtr, [-1e8, -50, 0, 3, 30]),
    "erfinv": (mp.erfinv, [-0.999, 0, 0.3]),
    "erfcinv": (inverse(mp.erfc, "erfcinv"), [1e-200, 1.5]),
    "ndtri": (inverse(mp.ncdf, "ndtri"), [1e-200, 0.6]),
    "ndtri_exp": (inverse(log_ndtr, "ndtri_exp"), [-2e3, -1e-20]),
    "owens_t": (owen, [(-1.5, 0.3), (0.5, 2)]),
    "gammainc": (lower_gamma, GAMMAS),
    "gammaincc": (upper_gamma, GAMMAS),
    "log_gammainc": (lambda a, x: mp.log(lower_gamma(a, x)), [*GAMMAS, (900, 2)]),
    "log_gammaincc": (lambda a, x: mp.log(upper_gamma(a, x)), [*GAMMAS, (2.5, 5e3)]),
    "chdtr": (lambda df, x: lower_gamma(df / 2, x / 2), GAMMAS),
    "chdtrc": (lambda df, x: upper_gamma(df / 2, x / 2), GAMMAS),
    "gdtr": (lambda rate, a, x: lower_gamma(a, rate * x), BETAS),
    "gdtrc": (lambda rate, a, x: upper_gamma(a, rate * x), BETAS),
    "pdtr": (lambda k, mean: upper_gamma(mp.floor(k) + 1, mean), [(2.5, 4)]),
    "pdtrc": (lambda k, mean: lower_gamma(mp.floor(k) + 1, mean), [(2.5, 4)]),
    "betainc": (lower_beta, BETAS),
    "betaincc": (lambda a, b, x: lower_beta(b, a, 1 - x), BETAS),
    "log_betainc_logit": (lambda a, b, t: mp.log(lower_beta(a, b, 1 / (1 + mp.exp(-t)))), BETAS),
    "log_betainc": (lambda *args: mp.log(lower_beta(*args)), [*BETAS, (900, 3, 0.01)]),
    "gammaincinv": (inverse(lower_gamma, "gammaincinv"), [(2.5, 0.3)]),
    "gammainccinv": (inverse(upper_gamma, "gammainccinv"), [(2.5, 1e-9)]),
    "betaincinv": (inverse(lower_beta, "betaincinv"), BETAS[:1]),
    "stdtr": (student, [(0.7, -3), (4, 0), (4, 1e-7), (300, 1.2), (5, -1e9)]),
    "stdtrit": (inverse(student, "stdtrit"), [(2.5, 0.1)]),
    "log_i0": (lambda x: mp.log(mp.besseli(0, x)), [*REALS, 0, 1e6]),
    "i0": (lambda x: mp.besseli(0, x), [*REALS, 0]),
    "i1": (lambda x: mp.besseli(1, x), [*REALS, 0]),
    "i0e": (lambda x: mp.besseli(0, x) / mp.exp(abs(x)), REALS),
    "i1e": (lambda x: mp.besseli(1, x) / mp.exp(abs(x)), [*REALS, 0]),
    "j0": (mp.j0, REALS),
    "j1": (mp.j1, REALS),
    "k0": (lambda x: mp.besselk(0, x), [0.7]),
    "k1": (lambda x: mp.besselk(1, x), [0.7]),
    "k0e": (lambda x: mp.besselk(0, x) * mp.exp(x), [0.7]),
    "k1e": (lambda x: mp.besselk(1, x) * mp.exp(x), [0.7]),
}
FUNCTIONS = {
    f"{module.__name__}.{name}": (getattr(module, name), *case)
    for name, case in CASES.items()
    for module in (special, scipy_special)
    if callable(getattr(module, name, None))
}

# These have an argument that must be held fixed, or another name.
FUNCTIONS |= {
    f"scipy.special.{name}": (lambda x, name=name: getattr(scipy_special, name)(2.5, x), *case)
    for name, case in {
        "jv": (lambda x: mp.besselj(2.5, x), POSITIVES),
        "iv": (lambda x: mp.besseli(2.5, x), POSITIVES),
        "ive": (lambda x: mp.besseli(2.5, x) * mp.exp(-x), POSITIVES),
        "kv": (lambda x: mp.besselk(2.5, x), POSITIVES),
        "kve": (lambda x: mp.besselk(2.5, x) * mp.exp(x), POSITIVES),
        "zeta": (lambda q: mp.zeta(2.5, q), POSITIVES),
    }.items()
}
FUNCTIONS |= {
    "scipy.special.polygamma": (
        lambda x: scipy_special.polygamma(0, x) + scipy_special.polygamma(3, x),
        lambda x: mp.digamma(x) + mp.polygamma(3, x),
        POSITIVES,
    ),
    "scipy.special.multigammaln": (
        lambda a: scipy_special.multigammaln(a, 2),
        lambda a: mp.log(mp.pi) / 2 + log_gamma(a) + log_gamma(a - 0.5),
        [0.6, 20],
    ),
    "scipy.special.lambertw": (
        lambda x: scipy_special.lambertw(x).real + scipy_special.lambertw(x, -1).real,
        lambda x: mp.lambertw(x) + mp.lambertw(x, -1),
        [-0.3, -0.05],
    ),
    "numpy.i0": (np.i0, *CASES["i0"]),
}


@functools.cache
@mp.workdps(60)
def expected(truth, points):
    """Return the value at each point, and the partials there by argument."""
    values, partials = [], []
    for point in points:
        point = [mp.mpf(entry) for entry in point]
        values.append(truth(*point))
        partials.append([])
        for index, entry in enumerate(point):
            step = (abs(entry) or 1) * mp.mpf(10) ** -24
            below, above = (
                truth(*point[:index], moved, *point[index + 1 :])
                for moved in (entry - step, entry + step)
            )
            partials[-1].append((above - below) / (2 * step))
    return np.array(values, dtype=float), np.array(partials, dtype=float).T


def case(name):
    function, truth, points = FUNCTIONS[name]
    points = tuple(point if isinstance(point, tuple) else (point,) for point in points)
    # Eleven entries fill a vector of any width, and leave a remainder.
    repeated = np.arange(11) % len(points)
    tables = (np.array(points, dtype=float).T, *expected(truth, points))
    return function, *(table[..., repeated] for table in tables)


@pytest.mark.parametrize("ad", EXACT_BACKENDS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_and_partials(name, ad):
    function, arguments, values, partials = case(name)
    # Weights of one over each value make every point count alike in the sum.
    weights = 1 / np.where(values == 0, 1, values)
    total, gradient = value_and_grad(lambda x: np.sum(weights * function(*x)), ad=ad)(arguments)
    assert total == pytest.approx(np.count_nonzero(values), rel=1e-12)
    np.testing.assert_allclose(gradient / weights, partials, rtol=1e-10)


def test_every_registered_function_is_checked():
    reductions = {"logsumexp", "softmax", "log_softmax", "cholesky", "solve_triangular"}
    names = [f"distributions.special.{name}" for name in special.DISPATCHING]
    names += [name for name in RULES if name.startswith("scipy.special.")]
    assert {name for name in names if name.split(".")[-1] not in reductions} <= set(FUNCTIONS)


@pytest.mark.parametrize("ad", [*EXACT_BACKENDS, "finite"])
def test_scalars_and_the_math_module(ad):
    def function(x):
        total = math.erf(x) + 2 * math.erfc(x) + math.gamma(x) + math.lgamma(x)
        return total + special.digamma(x) + special.log_ndtr(x) + special.log_gammaincc(x, 2.0)

    def truth(x):
        total = mp.erf(x) + 2 * mp.erfc(x) + mp.gamma(x) + mp.loggamma(x)
        return total + mp.digamma(x) + log_ndtr(x) + mp.log(upper_gamma(x, 2))

    (value,), ((slope,),) = expected(truth, ((0.7,),))
    assert value_and_grad(function, ad=ad)(0.7) == pytest.approx((value, slope), rel=1e-7)


@pytest.mark.parametrize("ad", EXACT_BACKENDS)
def test_a_zero_weight_removes_a_singularity(ad):
    def function(p):
        return special.xlogy(0.0, p) + special.xlog1py(0.0, p - 1) + scipy_special.rel_entr(0.0, p)

    assert value_and_grad(function, ad=ad)(0.0) == (0.0, 0.0)


@pytest.mark.parametrize("ad", EXACT_BACKENDS)
@pytest.mark.parametrize(
    "function",
    [
        lambda x: scipy_special.kv(x, 2.0),
        lambda x: scipy_special.zeta(x),
        lambda x: scipy_special.polygamma(x, 2.0),
        lambda x: scipy_special.lambertw(x, 1).real,
        lambda x: scipy_special.factorial(x, exact=True),
    ],
)
def test_a_missing_derivative_is_an_error_that_names_the_line(function, ad):
    with pytest.raises(ModelError, match=r'test_derivatives\.py(.|\n)*ad="finite"'):
        value_and_grad(function, ad=ad)(2.0)


EDGES = [-np.inf, -9.5, -2.0, -1.0, -0.5, 0.0, 1e-300, 0.5, 1.0, 9.0, 1e300, np.inf, np.nan]
EXPANDED = [
    primitive
    for name, primitive in PRIMITIVES.items()
    if name in CASES and getattr(primitive, "expansion", None)
]


@pytest.mark.parametrize("primitive", EXPANDED, ids=repr)
@np.errstate(all="ignore")
def test_expansions_agree_with_plain_values_at_the_edges(primitive):
    grid = np.meshgrid(*[EDGES] * len(primitive.partials))
    np.testing.assert_allclose(primitive.expansion(*grid), primitive.evaluate(*grid), rtol=1e-14)


def test_compiling_the_gamma_family_does_not_import_scipy_special():
    program = """
import sys
import numpy as np
from distributions.special import betaln, gammaln, log_rising
from ppl.backends import grad
counts = np.arange(50.0)
f = lambda a: np.sum(log_rising(a, counts) + betaln(a, counts + 1) - gammaln(counts + a))
assert np.isfinite(grad(f, ad="compiled")(2.5))
assert "scipy.special" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
