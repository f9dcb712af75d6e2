"""The bijector interface, and composition."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import (
    Array,
    Shape,
    all_last,
    always,
    as_array,
    broadcast_shapes,
    choose,
    is_plain,
    quiet,
    spread,
    sum_last,
)
from distributions.parameters import Parametrised

#: A parameter's name, its value, where it is valid, and what it must be, in words.
Condition = tuple[str, Array, Array, str]


class Bijector(Parametrised):
    """A smooth invertible map that knows its Jacobian. `f @ g` applies `g` first.

    A subclass declares its parameters as a distribution does. It defines `_forward`, which returns
    the image and the log Jacobian together because they share most of their work, and `_inverse`.
    """

    #: How many trailing axes of the input, and of the output, the map mixes.
    input_ndim = 0
    output_ndim = 0

    def __post_init__(self) -> None:
        for name in self._constraints:
            if (value := getattr(self, name)) is not None:
                setattr(self, name, as_array(value))

    def forward(self, u: Array) -> Array:
        """Return the image of `u`."""
        return self.forward_with_jacobian(u)[0]

    def log_abs_det_jacobian(self, u: Array) -> Array:
        """Return log |det d forward / du| at the input `u`, one value for each event."""
        return self.forward_with_jacobian(u)[1]

    def forward_with_jacobian(self, u: Array) -> tuple[Array, Array]:
        """Return `forward(u)` and `log_abs_det_jacobian(u)`."""
        with quiet():
            result = self._forward(as_array(u))
        if not isinstance(result, tuple):
            raise TypeError(f"{self._name}._forward must return a pair: x, and log |dx / du|")
        x, log_jacobian = result
        return spread(x, x.shape), spread(log_jacobian, x.shape[: x.ndim - self.output_ndim])

    def inverse(self, x: Array) -> Array:
        """Return the `u` whose image is `x`."""
        with quiet():
            x = as_array(x)
            u = self._inverse(x)
            if not self._is_built_in:
                # A formula may also answer outside the image, as x**2 does for a square root.
                close = np.abs(self._forward(u)[0] - x) <= 1e-6 * np.abs(x) + 1e-9
                returns = all_last(close, self.output_ndim)[(..., *[None] * self.input_ndim)]
                u = np.where(returns, u, np.nan)
        return spread(u, u.shape)

    def inverse_with_jacobian(self, x: Array) -> tuple[Array, Array]:
        """Return `u = inverse(x)` and the forward map's `log_abs_det_jacobian(u)`."""
        u = self.inverse(x)
        return u, self.log_abs_det_jacobian(u)

    def inverse_shape(self, shape: Shape) -> Shape:
        """Return the shape of the input that gives an output of `shape`."""
        return tuple(shape)

    def forward_shape(self, shape: Shape) -> Shape:
        """Return the shape of the output for an input of `shape`."""
        if self.input_ndim:
            return tuple(shape)
        return broadcast_shapes(tuple(shape), *map(np.shape, self._arrays().values()))

    def _arrays(self) -> dict[str, Array]:
        values = ((name, getattr(self, name)) for name in self._constraints)
        return {name: value for name, value in values if value is not None}

    def conditions(self) -> Iterable[Condition]:
        """Return what the map's own parameters must satisfy."""
        for name, value in self._arrays().items():
            support = self._constraints[name]
            yield name, value, support.contains(value), f"hold only {support}"

    def increasing(self, lower: Array, upper: Array) -> Array:
        """Return where an elementwise map rises rather than falls between these bounds."""
        if self._is_built_in:
            return True
        start = np.where(lower > -np.inf, lower, np.minimum(upper - 2, -1))
        width = np.minimum(upper - start, 2)
        return self.forward(start + 0.25 * width) < self.forward(start + 0.75 * width)

    def image(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Return bounds on an elementwise map's output, given bounds on its input."""
        rising, first, last = self.increasing(lower, upper), self._limit(lower), self._limit(upper)
        return (
            choose(rising, lambda: first, lambda: last),
            choose(rising, lambda: last, lambda: first),
        )

    def _limit(self, bound: Array) -> Array:
        limit = self.forward(bound)
        if self._is_built_in or (is_plain(limit) and always(limit == limit)):
            return limit
        # A formula such as u / (1 + u) is NaN at infinity itself.
        return np.where(np.isnan(limit), self.forward(np.clip(bound, -1e150, 1e150)), limit)

    def __matmul__(self, inner: "Bijector") -> "Bijector":
        return Composition(self, inner) if isinstance(inner, Bijector) else NotImplemented

    def __repr__(self) -> str:
        public = (f"{name}={value}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(public)})"

    def _forward(self, u: Array) -> tuple[Array, Array]:
        raise self._missing("map", "define _forward(self, u), which returns x and log |dx / du|")

    def _inverse(self, x: Array) -> Array:
        raise self._missing("inverse", "define _inverse(self, x)")


class Composition(Bijector):
    """`outer @ inner`."""

    outer: Bijector
    inner: Bijector

    def __post_init__(self) -> None:
        outer, inner = self.outer, self.inner
        middle_ndim = max(inner.output_ndim, outer.input_ndim)
        self._inner_summed = middle_ndim - inner.output_ndim
        self._outer_summed = middle_ndim - outer.input_ndim
        self.input_ndim = inner.input_ndim + self._inner_summed
        self.output_ndim = outer.output_ndim + self._outer_summed

    def _forward(self, u: Array) -> tuple[Array, Array]:
        middle, inner_jacobian = self.inner.forward_with_jacobian(u)
        x, outer_jacobian = self.outer.forward_with_jacobian(middle)
        return x, self._add(inner_jacobian, outer_jacobian)

    def _inverse(self, x: Array) -> Array:
        return self.inner.inverse(self.outer.inverse(x))

    def inverse_with_jacobian(self, x: Array) -> tuple[Array, Array]:
        middle, outer_jacobian = self.outer.inverse_with_jacobian(x)
        u, inner_jacobian = self.inner.inverse_with_jacobian(middle)
        with quiet():
            return u, self._add(inner_jacobian, outer_jacobian)

    def _add(self, inner: Array, outer: Array) -> Array:
        return sum_last(inner, self._inner_summed) + sum_last(outer, self._outer_summed)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.inner.inverse_shape(self.outer.inverse_shape(shape))

    def forward_shape(self, shape: Shape) -> Shape:
        return self.outer.forward_shape(self.inner.forward_shape(shape))

    def conditions(self) -> Iterable[Condition]:
        return (*self.outer.conditions(), *self.inner.conditions())

    def _inner_axes(self, part: Parametrised) -> Shape:
        return ()

    def increasing(self, lower: Array, upper: Array) -> Array:
        outer = self.outer.increasing(*self.inner.image(lower, upper))
        return np.equal(outer, self.inner.increasing(lower, upper))

    def image(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        return self.outer.image(*self.inner.image(lower, upper))

    def __repr__(self) -> str:
        return f"{self.outer!r} @ {self.inner!r}"
