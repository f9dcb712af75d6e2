"""Bessel functions, differentiable in their argument but not in their order."""

from collections.abc import Callable

from distributions import special
from ppl.primitives.core import Array
from ppl.primitives.elementwise import Elementwise, absolute, equal, isfinite, log, sign, where
from ppl.primitives.special.library import from_scipy, unknown

_REALS = (-3.0, 0.4, 20.0)


def _over_x(first_order: Array, x: Array) -> Array:
    return where(equal(x, 0.0), 0.5, first_order / x)


i0 = from_scipy("i0", lambda y, x: i1(x), examples=(*_REALS, 0.0))
i1: Elementwise = from_scipy("i1", lambda y, x: i0(x) - _over_x(y, x), examples=(*_REALS, 0.0))
i0e = from_scipy("i0e", lambda y, x: i1e(x) - sign(x) * y, examples=_REALS)
i1e: Elementwise = from_scipy(
    "i1e", lambda y, x: i0e(x) - _over_x(y, x) - sign(x) * y, examples=_REALS
)
j0 = from_scipy("j0", lambda y, x: -j1(x), examples=(*_REALS, 0.0))
j1: Elementwise = from_scipy("j1", lambda y, x: j0(x) - _over_x(y, x), examples=(*_REALS, 0.0))
k0 = from_scipy("k0", lambda y, x: -k1(x), examples=_REALS[1:])
k1: Elementwise = from_scipy("k1", lambda y, x: -k0(x) - y / x, examples=_REALS[1:])
k0e = from_scipy("k0e", lambda y, x: y - k1e(x), examples=_REALS[1:])
k1e: Elementwise = from_scipy("k1e", lambda y, x: y - k0e(x) - y / x, examples=_REALS[1:])
log_i0 = Elementwise(
    "log_i0",
    special.log_i0,
    lambda y, x: i1e(x) / i0e(x),
    examples=(*_REALS, 0.0, 900.0),
    expansion=lambda x: where(isfinite(x), log(i0e(x)), 0.0) + absolute(x),
)


def _of_any_order(name: str, slope: Callable[..., Array]) -> Elementwise:
    """Declare a function by `slope(y, x, below, above)`, given its neighbours in order."""
    function: Elementwise = from_scipy(
        name,
        unknown(f"the derivative of {name} in its order"),
        lambda y, order, x: slope(y, x, function(order - 1.0, x), function(order + 1.0, x)),
        examples=((0.0, 0.7), (2.5, 6.0)),
    )
    return function


jv = _of_any_order("jv", lambda y, x, below, above: 0.5 * (below - above))
iv = _of_any_order("iv", lambda y, x, below, above: 0.5 * (below + above))
ive = _of_any_order("ive", lambda y, x, below, above: 0.5 * (below + above) - sign(x) * y)
kv = _of_any_order("kv", lambda y, x, below, above: -0.5 * (below + above))
kve = _of_any_order("kve", lambda y, x, below, above: y - 0.5 * (below + above))
