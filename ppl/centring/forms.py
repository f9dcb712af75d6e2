"""The forms between centred and non-centred, and how a window of draws chooses among them.

An element lies `scale * z` above its `level`, where the prior makes `z` about standard normal.
Suppose that the rest of the model adds `pull - coupling * level - precision * scale * z` to the
element's gradient, as normal data would. Given `level` and `scale`, `z` is then normal, and the
sampler moves its standard score `u`. Without data that is the non-centred form, and with strong
data the centred one. The change of variables is exact for any model: a poor guess costs only speed.
"""

from typing import Any, NamedTuple

import numpy as np

from distributions.arrays import diagonal, transpose
from distributions.special import cholesky, solve_triangular

# Draws are correlated, so a slope must stand this many naive standard errors from zero.
_SIGNIFICANT = 4.0


class Form(NamedTuple):
    """Four numbers for each element. `prior` is 1, but for the form that is exactly centred."""

    prior: Any
    precision: Any
    coupling: Any
    pull: Any


CENTRED, NON_CENTRED = Form(0.0, 1.0, 1.0, 0.0), Form(1.0, 0.0, 0.0, 0.0)


class Evidence(NamedTuple):
    """What draws say of elements. `rest` is the gradient that their prior does not account for."""

    level: Any
    deviation: Any
    rest: Any
    weight: Any


class Diagonal:
    """Elements with a scale each, in some form. `ratio` is dz / du."""

    def __init__(self, scale: Any, form: Form) -> None:
        self.scale, self._form = scale, form
        self.ratio = 1 / np.sqrt(form.prior + form.precision * scale * scale)

    def line(self, u: Any, offset: Any) -> tuple[Any, Any]:
        """Return the slope and intercept of `z` as a function of `level - offset`."""
        reach = self.ratio * self.ratio * self.scale
        slope = -reach * self._form.coupling
        return slope, reach * self._form.pull + self.ratio * u + slope * offset

    def standard(self, u: Any, level: Any) -> Any:
        """Return `z`."""
        return self.line(u, level)[1]

    def score(self, z: Any, level: Any) -> Any:
        """Return `u`."""
        return (z - self.standard(0.0, level)) / self.ratio

    def evidence(self, z: Any, level: Any, gradient: Any) -> Evidence:
        """Read the gradient with respect to `u`."""
        rest = (gradient / self.ratio + z) / self.scale
        return Evidence(level, self.scale * z, rest, np.square(self.scale * self.ratio))


class TriangularScale:
    """Vectors whose `scale` is a lower triangular matrix, with the methods of `Diagonal`."""

    def __init__(self, scale: Any, form: Form) -> None:
        self.scale, self._form = scale, form
        gained = transpose(scale) @ (form.precision[..., None] * scale)
        self._root = cholesky(np.eye(scale.shape[-1]) + gained)
        self.ratio = 1 / diagonal(self._root)

    def standard(self, u: Any, level: Any) -> Any:
        return _solve(self._root, u + self._mean(level), transposed=True)

    def score(self, z: Any, level: Any) -> Any:
        return times(transpose(self._root), z) - self._mean(level)

    def evidence(self, z: Any, level: Any, gradient: Any) -> Evidence:
        is_centred = self._form.prior == 0
        of_z = np.where(
            is_centred, times(transpose(self.scale), gradient), times(self._root, gradient)
        )
        rest = _solve(self.scale, of_z + z, transposed=True)
        return Evidence(level, times(self.scale, z), rest, 1.0)

    def whitened(self, deviation: Any) -> Any:
        """Return the `z` that lies so far from its level."""
        return _solve(self.scale, deviation)

    def _mean(self, level: Any) -> Any:
        pull = self._form.pull - self._form.coupling * level
        return _solve(self._root, times(transpose(self.scale), pull))


def times(matrices: Any, vectors: Any) -> Any:
    return (matrices @ vectors[..., None])[..., 0]


def _solve(lower: Any, vectors: Any, transposed: bool = False) -> Any:
    return solve_triangular(lower, vectors[..., None], transposed)[..., 0]


@np.errstate(all="ignore")
def fitted(evidence: Evidence) -> Form:
    """Return the form that suits (draw, element) arrays, with NaN where they say nothing.

    It comes of a weighted regression of `rest` on the element `x` and on its level.
    """
    level, deviation, rest, weight = evidence
    weight = weight / weight.sum(axis=0)
    columns = np.stack([level + deviation, level, rest])
    means = np.einsum("kni,ni->ki", columns, weight)
    columns -= means[:, None]
    (xx, xl, xr), (_, ll, lr), (_, _, rr) = np.einsum("jni,kni->jki", columns * weight, columns)

    def slack(ll: np.ndarray, lr: np.ndarray, rr: np.ndarray) -> np.ndarray:
        """Return the slope on the level, as far as it is clearly above zero."""
        noise = _SIGNIFICANT**2 * np.maximum(rr * ll - lr * lr, 0) / (len(weight) * lr * lr)
        return np.where((ll > 1e-12 * xx) & (noise < 1) & (lr > 0), lr / ll * (1 - noise), 0.0)

    # Data usually speak of x alone. They speak of x - level where another term of the model makes
    # up for any change in the level, as with crossed effects that each have a mean.
    apart = ll - xl * xl / xx, lr - xl * xr / xx, rr - xr * xr / xx
    slope = slack(*apart)
    unexplained = apart[2] - slope * (2 * apart[1] - slope * apart[0])
    # With that variance the precision is the one given all other latents, which limits the step.
    precision = np.maximum((slope * xl - xr) / xx, 0) + np.maximum(unexplained, 0)
    slope = slack(ll, lr + precision * xl, rr + precision * (2 * xr + precision * xx))
    # Within these bounds a series is no less stable than its prior.
    slope = np.minimum(slope, precision)
    pull = means[2] + precision * means[0] - slope * means[1]
    return Form(np.ones_like(pull), precision, precision - slope, pull)
