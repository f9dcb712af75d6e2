"""Derive the coefficients of the compiler's inline functions.

Run `python tests/special/minimax.py` to rewrite `ppl/compiler/elementary/coefficients.py`.
"""

from pathlib import Path

import mpmath as mp

NODES = 96
ROUNDS = 12


def fit(function, low, high, terms, denominator_terms=1, weight=None):
    """Return the coefficients of a nearly minimax P / Q, with Q(0) = 1, and its greatest error.

    The error is multiplied by `weight`, and is relative by default. This is Lawson's method:
    least squares, repeated with more weight wherever the error was large.
    """
    angles = [mp.pi * (index + 0.5) / NODES for index in range(NODES)]
    points = [low + (high - low) * (1 - mp.cos(angle)) / 2 for angle in angles]
    values = [function(x) for x in points]
    weights = [weight(x) if weight else 1 / y for x, y in zip(points, values, strict=True)]
    emphasis, denominators = [1] * NODES, [1] * NODES
    for round_ in range(ROUNDS):
        rows = []
        for x, y, w, e, q in zip(points, values, weights, emphasis, denominators, strict=True):
            row = [x**k for k in range(terms)] + [-y * x**k for k in range(1, denominator_terms)]
            rows.append([entry * w * mp.sqrt(e) / q for entry in [*row, y]])
        *columns, target = zip(*rows, strict=True)
        gram = [[mp.fdot(left, right) for right in columns] for left in columns]
        solution = list(mp.lu_solve(gram, [mp.fdot(column, target) for column in columns]))
        top, bottom = solution[:terms], [1, *solution[terms:]]
        denominators = [evaluate(bottom, x) for x in points]
        errors = [
            abs((evaluate(top, x) / q - y) * w)
            for x, y, w, q in zip(points, values, weights, denominators, strict=True)
        ]
        # The first rounds only settle the denominator that linearises the problem.
        if round_ >= 3:
            emphasis = [e * error / max(errors) for e, error in zip(emphasis, errors, strict=True)]
    return top, bottom, max(errors)


def evaluate(coefficients, x):
    return mp.fsum(coefficient * x**k for k, coefficient in enumerate(coefficients))


def exp_remainder(r):
    return (mp.expm1(r) - r) / r**2


def atanh_remainder(z):
    return (2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 2) / z


def stirling(z):
    x = 1 / mp.sqrt(z)
    return x * (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2)


def digamma_remainder(z):
    x = 1 / mp.sqrt(z)
    return (mp.log(x) - 1 / (2 * x) - mp.digamma(x)) / z


def scaled_erfcx(t):
    x = 4 * (1 + t) / (1 - t)
    return (x + 4) * mp.exp(x * x) * mp.erfc(x)


def in_square(function):
    return lambda z: function(mp.sqrt(z))


def tables():
    """Yield each table's name, what it approximates, and its fit."""
    half = mp.log(2) / 2 + mp.mpf("1e-4")
    root = mp.findroot(mp.digamma, 1.46)
    yield (
        "EXP",
        "(exp(r) - 1 - r) / r**2 for |r| <= log(2) / 2",
        fit(exp_remainder, -half, half, 10, weight=lambda r: r**2 / mp.exp(r)),
    )
    yield (
        "EXPM1",
        "The same, for the relative error of exp(r) - 1",
        fit(exp_remainder, -half, half, 11, weight=lambda r: r**2 / mp.expm1(r)),
    )
    yield (
        "LOG",
        "(2 atanh(s) / s - 2) / z, z = s**2, for |s| <= 0.1716",
        fit(atanh_remainder, 0, mp.mpf("0.1716") ** 2, 7, weight=lambda z: z / 2),
    )
    yield (
        "LOG_UNIT",
        "The same for |s| <= 1/3",
        fit(atanh_remainder, 0, mp.mpf(1) / 9, 10, weight=lambda z: z / 2),
    )
    yield (
        "SIN",
        "(sin(r) - r) / r**3 in z = r**2, for |r| <= pi / 4",
        fit(in_square(lambda r: (mp.sin(r) - r) / r**3), 0, 0.617, 6, weight=lambda z: z),
    )
    yield (
        "COS",
        "(cos(r) - 1 + z / 2) / z**2 in z = r**2, for |r| <= pi / 4",
        fit(
            in_square(lambda r: (mp.cos(r) - 1 + r**2 / 2) / r**4),
            0,
            0.617,
            6,
            weight=lambda z: z**2,
        ),
    )
    yield (
        "GAMMALN",
        "gammaln(1 + t) / (t (t - 1)) for 0 <= t <= 7",
        fit(lambda t: mp.loggamma(1 + t) / (t * (t - 1)), 0, 7, 10, 10),
    )
    yield (
        "STIRLING",
        "x stirling_error(x) in z = 1 / x**2, for x >= 8",
        fit(stirling, 0, mp.mpf(1) / 64, 5, weight=lambda z: mp.sqrt(z) / 8),
    )
    yield (
        "SINC",
        "sin(pi r) / (pi r) in z = r**2, for |r| <= 1/2",
        fit(in_square(mp.sincpi), 0, 0.25, 9),
    )
    yield (
        "DIGAMMA",
        "x digamma(x) / (x - root) for 0 <= x <= 8",
        fit(lambda x: x * mp.digamma(x) / (x - root), 0, 8, 9, 10),
    )
    yield (
        "DIGAMMA_TAIL",
        "(log(x) - 1 / (2 x) - digamma(x)) / z, z = 1 / x**2, for x >= 8",
        fit(digamma_remainder, 0, mp.mpf(1) / 64, 6, weight=lambda z: z / 2),
    )
    yield (
        "COTANGENT",
        "pi r cot(pi r) / (1/4 - z), z = r**2, for |r| <= 1/2",
        fit(in_square(lambda r: mp.cospi(r) / mp.sincpi(r) / (0.25 - r * r)), 0, 0.25, 4, 5),
    )
    yield (
        "ERFCX",
        "(x + 4) erfcx(x) in t = (x - 4) / (x + 4), for x >= 0",
        fit(scaled_erfcx, -1, 1, 23),
    )
    yield (
        "ERF",
        "erf(x) / x in z = x**2, for |x| <= 1",
        fit(in_square(lambda x: mp.erf(x) / x), 0, 1, 12),
    )


def source():
    lines = [
        '"""Minimax coefficients, lowest power first, written by `tests/special/minimax.py`.',
        "",
        "Each error is that of the function which the table serves, before any rounding.",
        '"""',
    ]
    for name, meaning, (top, bottom, error) in tables():
        lines += ["", f"# {meaning}. Error {float(error):.0e}."]
        parts = {"_NUMERATOR": top, "_DENOMINATOR": bottom} if len(bottom) > 1 else {"": top}
        for suffix, coefficients in parts.items():
            lines += [f"{name}{suffix} = (", *(f"    {float(c)!r}," for c in coefficients), ")"]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    with mp.workdps(120):
        (Path(__file__).parents[2] / "ppl/compiler/elementary/coefficients.py").write_text(source())
