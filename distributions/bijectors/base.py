"""The bijector interface, and composition."""

from collections.abc import Iterable

import numpy as np

from distributions.arrays import Array, Shape, as_array, broadcast_shapes, quiet, spread, sum_last

#: A parameter's name, its value, where it is valid, and what it must be, in words.
Condition = tuple[str, Array, Array, str]


class Bijector:
    """A smooth invertible map that knows its Jacobian. `f @ g` applies `g` first.

    A subclass defines `_forward`, which returns the image and the log Jacobian together
    because they share most of their work, and `_inverse`.
    """

    #: How many trailing axes of the input, and of the output, the map mixes.
    input_ndim = 0
    output_ndim = 0

    def forward(self, u: Array) -> Array:
        """Return the image of `u`."""
        return self.forward_with_jacobian(u)[0]

    def log_abs_det_jacobian(self, u: Array) -> Array:
        """Return log |det d forward / du| at the input `u`, one value for each event."""
        return self.forward_with_jacobian(u)[1]

    def forward_with_jacobian(self, u: Array) -> tuple[Array, Array]:
        """Return `forward(u)` and `log_abs_det_jacobian(u)`."""
        with quiet():
            x, log_jacobian = self._forward(as_array(u))
        return spread(x, x.shape), spread(log_jacobian, x.shape[: x.ndim - self.output_ndim])

    def inverse(self, x: Array) -> Array:
        """Return the `u` whose image is `x`."""
        with quiet():
            u = self._inverse(as_array(x))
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
        return tuple(shape)

    def conditions(self) -> Iterable[Condition]:
        """Return what the map's own parameters must satisfy."""
        return ()

    def increasing(self) -> Array:
        """Return where an elementwise map rises rather than falls."""
        return True

    def image(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        """Return bounds on an elementwise map's output, given bounds on its input."""
        return self.forward(lower), self.forward(upper)

    def __matmul__(self, inner: "Bijector") -> "Bijector":
        return Composition(self, inner) if isinstance(inner, Bijector) else NotImplemented

    def __repr__(self) -> str:
        public = (f"{name}={value}" for name, value in vars(self).items() if name[0] != "_")
        return f"{type(self).__name__}({', '.join(public)})"

    def _forward(self, u: Array) -> tuple[Array, Array]:
        raise NotImplementedError

    def _inverse(self, x: Array) -> Array:
        raise NotImplementedError


class Composition(Bijector):
    """`outer @ inner`."""

    def __init__(self, outer: Bijector, inner: Bijector) -> None:
        self.outer = outer
        self.inner = inner
        middle_ndim = max(inner.output_ndim, outer.input_ndim)
        self._inner_axes = middle_ndim - inner.output_ndim
        self._outer_axes = middle_ndim - outer.input_ndim
        self.input_ndim = inner.input_ndim + self._inner_axes
        self.output_ndim = outer.output_ndim + self._outer_axes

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
        return sum_last(inner, self._inner_axes) + sum_last(outer, self._outer_axes)

    def inverse_shape(self, shape: Shape) -> Shape:
        return self.inner.inverse_shape(self.outer.inverse_shape(shape))

    def forward_shape(self, shape: Shape) -> Shape:
        return self.outer.forward_shape(self.inner.forward_shape(shape))

    def conditions(self) -> Iterable[Condition]:
        return (*self.outer.conditions(), *self.inner.conditions())

    def increasing(self) -> Array:
        return np.equal(self.outer.increasing(), self.inner.increasing())

    def image(self, lower: Array, upper: Array) -> tuple[Array, Array]:
        return self.outer.image(*self.inner.image(lower, upper))

    def __repr__(self) -> str:
        return f"{self.outer!r} @ {self.inner!r}"


class Elementwise(Bijector):
    """A map of each entry by itself, whose array attributes broadcast against the input."""

    def forward_shape(self, shape: Shape) -> Shape:
        return broadcast_shapes(tuple(shape), *map(np.shape, vars(self).values()))
