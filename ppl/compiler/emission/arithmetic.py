"""Elementwise primitives on registers of any width."""

import math
from collections.abc import Callable, Sequence

from ppl.compiler.elementary import VECTOR_FORMS, exponential
from ppl.compiler.ir import Lanes
from ppl.primitives.core import PRIMITIVES
from ppl.primitives.elementwise import Elementwise

# About how many instructions a call of a C function is worth.
_CALL_WORK = 40


def number(x: Lanes) -> Lanes:
    """Return a register as doubles. The results of tests stay bits until they are needed so."""
    return x.select(1.0, 0.0) if x.element == "i1" else x


def truth(x: Lanes) -> Lanes:
    return x if x.element == "i1" else x.differs(0.0)


def _multiply(a: Lanes, b: Lanes) -> Lanes:
    return -a if b.name == b.like(-1.0).name else a.binary("fmul contract", b)


_ON_NUMBERS: dict[str, Callable[..., Lanes]] = {
    "add": lambda a, b: a.binary("fadd contract", b),
    "subtract": lambda a, b: a.binary("fsub contract", b),
    "multiply": _multiply,
    "divide": lambda a, b: a / b,
    "chain": lambda a, b: (a.differs(0.0) & b.differs(0.0)).select(a * b, 0.0),
    "equal": lambda a, b: a.equals(b),
    "not_equal": lambda a, b: a.differs(b),
    "less": lambda a, b: a < b,
    "less_equal": lambda a, b: a <= b,
    "maximum": lambda a, b: a.differs(a).select(a, (a > b).select(a, b)),
    "minimum": lambda a, b: a.differs(a).select(a, (a < b).select(a, b)),
    "absolute": abs,
    "mantissa": exponential.mantissa,
    "exponent": exponential.exponent,
    "power_of_two": exponential.power_of_two,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "floor": lambda x: x.intrinsic("floor"),
    "rint": lambda x: x.intrinsic("rint"),
    "copysign": lambda a, b: a.intrinsic("copysign", b),
}
_ON_TRUTHS: dict[str, Callable[..., Lanes]] = {
    "where": lambda condition, a, b: truth(condition).select(number(a), number(b)),
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
}


def compute_in_series(primitive: Elementwise, args: Sequence[Lanes], plainly: bool) -> Lanes:
    """As `compute`, for scalars in a recurrence, where the time to a result is all that counts."""
    if primitive.name == "chain":
        a, b = map(number, args)
        return (a * b).unless((a * b).differs(a * b), lambda: compute(primitive, args, plainly))
    if primitive.name == "where" and args[1].name == args[1].code.constant(math.nan).name:
        return number(args[2]).unless(truth(args[0]), lambda: math.nan)
    if primitive.name == "where" and args[2].name == args[2].code.constant(math.nan).name:
        return number(args[1]).unless(~truth(args[0]), lambda: math.nan)
    return compute(primitive, args, plainly)


def is_native(primitive: object) -> bool:
    """Tell whether `compute` can handle a primitive."""
    return isinstance(primitive, Elementwise) and (
        primitive.native is not None
        or any(primitive.name in forms for forms in (_ON_NUMBERS, _ON_TRUTHS, VECTOR_FORMS))
        and PRIMITIVES.get(primitive.name) is primitive  # A user's own may be called "exp" too.
    )


def compute(primitive: Elementwise, args: Sequence[Lanes], plainly: bool) -> Lanes:
    """Apply a primitive to registers of one width. `rounding.py` says what is done `plainly`."""
    name, native = primitive.name, primitive.native
    if name in _ON_TRUTHS:
        return _ON_TRUTHS[name](*args)
    args = [number(x) for x in args]
    if name == "multiply" and plainly:
        return args[0] * args[1]
    if name in _ON_NUMBERS:
        return _ON_NUMBERS[name](*args)
    code, width = args[0].code, args[0].width
    if name in VECTOR_FORMS and not plainly:
        return VECTOR_FORMS[name](*args)
    assert native is not None
    function = native if isinstance(native, str) else native()
    extra = [] if isinstance(native, str) else [code.constant(0, "i32")]
    code.work += code.repeats * width * _CALL_WORK

    def called() -> Lanes:
        return code.pack(
            [code.call(function, [*(x.lane(i) for x in args), *extra]) for i in range(width)]
        )

    if not primitive.skips_nan:
        return called()
    is_wanted = args[0].equals(args[0])
    return args[0].unless(number(is_wanted).sum() > 0.0 if width > 1 else is_wanted, called)
