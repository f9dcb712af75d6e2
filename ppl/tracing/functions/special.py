"""The special functions of `distributions`, SciPy and `math`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from distributions.special import gammaln, softplus, xlogy
from ppl.primitives.special import bessel, gamma, gaussian, incomplete, logarithmic
from ppl.tracing.array import FLOAT, apply, as_array, dtype_of, is_live
from ppl.tracing.functions.python import of_numbers
from ppl.tracing.registry import implements
from ppl.tracing.runs import refuse_unknown

_OURS, _SCIPY = "distributions.special", "scipy.special"

# The primitives that stand for the functions of the same name in these modules.
_NAMESAKES = {
    (_OURS, _SCIPY): (
        *(logarithmic.logit, logarithmic.xlogy, logarithmic.xlog1py),
        *(gamma.gammaln, gamma.digamma, gamma.betaln),
        *(gaussian.ndtr, gaussian.log_ndtr, gaussian.ndtri, gaussian.erfcx, gaussian.owens_t),
    ),
    (_OURS,): (
        *(logarithmic.log1mexp, gamma.log_rising, gamma.stirling_error, bessel.log_i0),
        *(incomplete.log_gammainc, incomplete.log_gammaincc, incomplete.log_betainc),
        incomplete.log_betainc_logit,
    ),
    (_SCIPY,): (
        *(logarithmic.rel_entr, logarithmic.exprel, logarithmic.expi, logarithmic.exp1),
        *(logarithmic.boxcox, logarithmic.inv_boxcox, logarithmic.wrightomega),
        *(logarithmic.boxcox1p, logarithmic.inv_boxcox1p),
        *(gamma.gamma, gamma.gammasgn, gamma.rgamma, gamma.beta, gamma.poch, gamma.binom),
        *(gaussian.erf, gaussian.erfc, gaussian.erfinv, gaussian.erfcinv, gaussian.ndtri_exp),
        *(incomplete.gammaincinv, incomplete.gammainccinv, incomplete.betaincinv),
        *(incomplete.stdtr, incomplete.stdtrit, bessel.i1, bessel.i0e, bessel.i1e),
        *(bessel.j0, bessel.j1, bessel.k0, bessel.k1, bessel.k0e, bessel.k1e),
    ),
    (_SCIPY, "numpy"): (bessel.i0,),
}
for _modules, _primitives in _NAMESAKES.items():
    for _primitive in _primitives:
        _names = (f"{module}.{_primitive.name}" for module in _modules)
        implements(*_names)(partial(apply, _primitive))
for _primitive in (gamma.gamma, gamma.gammaln, gaussian.erf, gaussian.erfc):
    _name = "lgamma" if _primitive is gamma.gammaln else _primitive.name
    implements(f"math.{_name}")(of_numbers(partial(apply, _primitive)))


def _fixed(argument: Any, what: str) -> Any:
    """Return an argument that has no derivative rule, or refuse it while its line is known."""
    if is_live(argument) and dtype_of(argument) is FLOAT:
        refuse_unknown(what)
    return argument


def _of_fixed_order(primitive: Any, order: Any, x: Any) -> Any:
    return apply(primitive, _fixed(order, f"the order of {primitive.name}"), x)


for _primitive in (bessel.jv, bessel.iv, bessel.ive, bessel.kv, bessel.kve):
    implements(f"{_SCIPY}.{_primitive.name}")(partial(_of_fixed_order, _primitive))


@implements("scipy.special.zeta")
def zeta(x: Any, q: Any = None) -> Any:
    return apply(gamma.zeta, _fixed(x, "the first argument of zeta"), 1.0 if q is None else q)


@implements("scipy.special.polygamma")
def polygamma(n: Any, x: Any) -> Any:
    n = as_array(_fixed(n, "the order of polygamma"))
    higher = (-1.0) ** (n + 1) * apply(gamma.gamma, n + 1.0) * apply(gamma.zeta, n + 1.0, x)
    return np.where(n == 0, apply(gamma.digamma, x), higher)


@implements("scipy.special.multigammaln")
def multigammaln(a: Any, d: int) -> Any:
    a = as_array(a)
    total = d * (d - 1) / 4 * math.log(math.pi) + sum(gammaln(a - j / 2) for j in range(int(d)))
    return np.where(a > (d - 1) / 2, total, np.nan)


def _refuse_exact(name: str, exact: bool) -> None:
    if exact:
        refuse_unknown(f"{name} with exact=True")


@implements("scipy.special.comb")
def comb(N: Any, k: Any, *, exact: bool = False, repetition: bool = False) -> Any:
    _refuse_exact("comb", exact)
    n, k = as_array(N), as_array(k)
    pool = n + k - 1 if repetition else n
    count = np.where((k <= pool) & (k >= 0), apply(gamma.binom, pool, k), 0.0)
    return np.where((k == 0) & (n == 0), 1.0, count) if repetition else count


@implements("scipy.special.factorial")
def factorial(n: Any, exact: bool = False) -> Any:
    _refuse_exact("factorial", exact)
    n = as_array(n)
    return np.where(n < 0, 0.0, apply(gamma.gamma, n + 1.0))


@implements("scipy.special.lambertw")
def lambertw(z: Any, k: int = 0, tol: float = 1e-8) -> Any:
    """Give the real value, and NaN where there is none; SciPy's result is always complex."""
    if is_live(k) or np.ndim(k) or int(k) not in logarithmic.lambert_branches:
        refuse_unknown("lambertw on a branch other than 0 or -1")
    return apply(logarithmic.lambert_branches[int(k)], z)


def _tail(primitive: Any, *args: Any) -> Any:
    return np.exp(apply(primitive, *args))


_gammainc = partial(_tail, incomplete.log_gammainc)
_gammaincc = partial(_tail, incomplete.log_gammaincc)
_betainc = partial(_tail, incomplete.log_betainc)


def _huber(delta: Any, r: Any) -> Any:
    loss = np.where(abs(r) <= delta, 0.5 * r * r, delta * (abs(r) - 0.5 * delta))
    return np.where(delta < 0, np.inf, loss)


_COMPOSITES: dict[str, Callable[..., Any]] = {
    "log1p": np.log1p,
    "expm1": np.expm1,
    "cbrt": np.cbrt,
    "exp2": np.exp2,
    "exp10": lambda x: 10.0**x,
    "softplus": softplus,
    "log_expit": lambda x: -softplus(-x),
    "entr": lambda x: np.where(x < 0, -np.inf, -xlogy(x, x)),
    "kl_div": lambda x, y: apply(logarithmic.rel_entr, x, y) - x + y,
    "huber": _huber,
    "loggamma": lambda x: np.where(x < 0, np.nan, gammaln(x)),
    "gammainc": _gammainc,
    "gammaincc": _gammaincc,
    "betainc": _betainc,
    "betaincc": partial(_tail, incomplete.log_betaincc),
    "chdtr": lambda df, x: _gammainc(df / 2, x / 2),
    "chdtrc": lambda df, x: _gammaincc(df / 2, x / 2),
    "gdtr": lambda rate, shape, x: np.where(x < 0, np.nan, _gammainc(shape, rate * x)),
    "gdtrc": lambda rate, shape, x: np.where(x < 0, np.nan, _gammaincc(shape, rate * x)),
    "pdtr": lambda k, mean: np.where(k < 0, np.nan, _gammaincc(np.floor(k) + 1, mean)),
    "pdtrc": lambda k, mean: np.where(k < 0, np.nan, _gammainc(np.floor(k) + 1, mean)),
}


def _on_arrays(function: Callable[..., Any], *args: Any) -> Any:
    return function(*map(as_array, args))


for _name, _function in _COMPOSITES.items():
    implements(f"{_SCIPY}.{_name}")(partial(_on_arrays, _function))
