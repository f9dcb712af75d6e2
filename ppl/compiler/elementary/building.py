"""What the inline functions are built from."""

from collections.abc import Callable, Sequence

from ppl.compiler.ir import Lanes

# Adding this rounds a double to an integer, and leaves that integer in the lowest bits.
ROUNDER = 1.5 * 2.0**52


def polynomial(x: Lanes, terms: Sequence[float]) -> Lanes:
    """Evaluate `terms`, lowest power first, in pairs: half the depth of Horner's rule."""
    pairs = [x.fma(high, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
    total = x.like(terms[-1]) if len(terms) % 2 else pairs.pop()
    square = x * x
    for pair in reversed(pairs):
        total = square.fma(total, pair)
    return total


def at_least(x: Lanes, bound: float) -> Lanes:
    """Return the greater of the two; NaN passes through."""
    return (x < bound).select(bound, x)


def at_most(x: Lanes, bound: float) -> Lanes:
    """Return the lesser of the two; NaN passes through."""
    return (x > bound).select(bound, x)


def leading_half(x: Lanes) -> Lanes:
    """Keep 26 bits of x, so that the product of two such numbers is exact."""
    return (x.bits() & (-1 << 27)).from_bits()


def from_library(symbol: str, *args: Lanes) -> Lanes:
    """Call a function of the C library on one lane after another."""
    code, lanes = args[0].code, range(args[0].width)
    return code.pack([code.call(symbol, [x.lane(lane) for x in args]) for lane in lanes])


def with_rare_case(usual: Lanes, is_rare: Lanes, rare: Callable[[], Lanes]) -> Lanes:
    """Return `is_rare.select(rare(), usual)`, running `rare` only when some lane needs it."""
    width = is_rare.width
    any_lane = is_rare.code.assign(f"bitcast {is_rare} to i{width}", f"i{width}").differs(0)
    result = usual.code.variable(usual)
    with usual.code.when(usual.code.call("llvm.expect.i1", [any_lane, any_lane.like(0)], "i1")):
        result.store(is_rare.select(rare(), usual))
    return result.load(width)
