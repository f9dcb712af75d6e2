"""Piecewise polynomials whose coefficients and arguments may be traced."""

import math
from typing import Any

import numpy as np

from ppl.scipy_rules.functions import floats
from ppl.tracing.functions.indexing import take
from ppl.tracing.runs import refuse_unknown


class Piecewise:
    """Stands in for `scipy.interpolate.PPoly`, and has its attributes.

    `c[m, i]` multiplies `(t - x[i]) ** (len(c) - 1 - m)` in the piece that starts at `x[i]`. Any
    further axes are those of the values, among which the argument's are put at `axis`.
    """

    def __init__(self, c: Any, x: Any, extrapolate: Any = True, axis: int = 0) -> None:
        self.c, self.x, self.axis = floats(c), floats(x), axis
        self.extrapolate = True if extrapolate is None else extrapolate

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        if nu:
            return self.derivative(nu)(x, 0, extrapolate)
        t, first, last = floats(x), self.x[0], self.x[-1]
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            t = first + (t - first) % (last - first)
        elif not extrapolate:
            t = np.where((t < first) | (t > last), np.nan, t)
        piece = np.searchsorted(self.x[1:-1], t, "right")
        offset = np.reshape(t - take(self.x, piece), np.shape(t) + (1,) * (self.c.ndim - 2))
        result = 0.0 * offset
        for coefficients in self.c:
            result = result * offset + take(coefficients, piece, 0)
        own = range(np.ndim(t))
        return np.moveaxis(result, own, [self.axis + i for i in own])[()]

    def derivative(self, nu: int = 1) -> "Piecewise":
        if nu < 0:
            return self.antiderivative(-nu)
        powers = range(len(self.c) - 1, nu - 1, -1)
        rows = [row * math.perm(k, nu) for k, row in zip(powers, self.c, strict=False)]
        return Piecewise(rows or 0.0 * self.c[:1], self.x, self.extrapolate, self.axis)

    def antiderivative(self, nu: int = 1) -> "Piecewise":
        if nu <= 0:
            return self.derivative(-nu)
        rows = [row / k for k, row in zip(range(len(self.c), 0, -1), self.c, strict=True)]
        widths, areas = np.diff(self.x).reshape(-1, *[1] * (self.c.ndim - 2)), 0.0
        for row in rows:
            areas = (areas + row) * widths
        rows.append(np.cumsum(areas, axis=0) - areas)
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        return Piecewise(rows, self.x, extrapolate, self.axis).antiderivative(nu - 1)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        area, first, last = self.antiderivative(), self.x[0], self.x[-1]
        rest = area(b, 0, extrapolate) - area(a, 0, extrapolate)
        if extrapolate != "periodic":
            return rest
        return rest + area(last) * ((b - first) // (last - first) - (a - first) // (last - first))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        refuse_unknown(f"an interpolant's {name}")
