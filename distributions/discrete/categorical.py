"""Choices among categories, which count from 0."""

import numpy as np

from distributions.arrays import Array, Shape, pad, pick
from distributions.discrete.finite import Tabulated
from distributions.formulas import draw_category
from distributions.special import log1mexp, log_ndtr, logsumexp, softplus
from distributions.supports import Integers, Logits, OrderedVector, Probabilities, Real
from distributions.univariate import Univariate


class Categorical(Tabulated):
    """Category `k` with probability `p[..., k]`."""

    p: Probabilities

    examples = ({"p": [0.2, 0.5, 0.3]},)
    extremes = ({"p": [0.0, 1.0, 0.0]}, {"p": [1.0]}, {"p": [1e-300, 0.5, 0.0, 0.5]})

    @property
    def support(self) -> Integers:
        return Integers(0, self.p.shape[-1] - 1)

    def _logpdf(self, x: Array) -> Array:
        # Take whichever needs fewer logarithms.
        return pick(np.log(self.p), x) if self.p.size < x.size else np.log(pick(self.p, x))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return draw_category(rng, self.p, shape)


class CategoricalLogit(Tabulated):
    """Categorical(softmax(logits)). A logit of -inf rules its category out."""

    logits: Logits

    examples = ({"logits": [0.2, -1.0, 1.3]},)
    extremes = ({"logits": [1000.0, 999.0, -1000.0]}, {"logits": [0.0, -np.inf, 1.0]})

    @property
    def support(self) -> Integers:
        return Integers(0, self.logits.shape[-1] - 1)

    def _logpdf(self, x: Array) -> Array:
        return pick(self.logits, x) - logsumexp(self.logits, axis=-1)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        weights = np.exp(self.logits - np.max(self.logits, axis=-1, keepdims=True))
        return draw_category(rng, weights, shape)


class _Ordinal(Univariate):
    """The number of `cutpoints` below `eta` plus a symmetric noise."""

    eta: Real
    cutpoints: OrderedVector

    examples = ({"eta": 0.4, "cutpoints": [-1.0, 0.2, 1.5]}, {"eta": -0.3, "cutpoints": [0.5]})
    extremes = (
        {"eta": 100.0, "cutpoints": [-1.0, 0.2, 1.5]},
        {"eta": -100.0, "cutpoints": [-1.0, 0.2, 1.5]},
        {"eta": 0.0, "cutpoints": [1.0, 1.000001]},
    )

    @property
    def support(self) -> Integers:
        return Integers(0, self.cutpoints.shape[-1])

    def _noise_above(self, x: Array) -> Array:
        """Return the most noise that gives category `x`."""
        return pick(pad(self.cutpoints, after=np.inf), x) - self.eta

    def _noise_below(self, x: Array) -> Array:
        """Return the least noise that gives category `x`."""
        return pick(pad(self.cutpoints, before=-np.inf), x) - self.eta

    def _category(self, noise: Array) -> Array:
        return np.sum(self.cutpoints < (self.eta + noise)[..., None], axis=-1)


class OrderedLogistic(_Ordinal):
    """An ordinal category with P(X <= k) = expit(cutpoints[k] - eta)."""

    def _logpdf(self, x: Array) -> Array:
        # expit(b) - expit(a) = expit(b) expit(-a) (1 - exp(a - b)), and a - b is free of eta.
        ends = pad(self.cutpoints, before=-np.inf), pad(self.cutpoints, after=np.inf)
        log_gap = pick(log1mexp(ends[0] - ends[1]), x)
        return log_gap - softplus(-self._noise_above(x)) - softplus(self._noise_below(x))

    def _logcdf(self, x: Array) -> Array:
        return -softplus(-self._noise_above(x))

    def _logsf(self, x: Array) -> Array:
        return -softplus(self._noise_above(x))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._category(rng.logistic(size=shape))


class OrderedProbit(_Ordinal):
    """An ordinal category with P(X <= k) = Phi(cutpoints[k] - eta)."""

    def _logpdf(self, x: Array) -> Array:
        below, above = self._noise_below(x), self._noise_above(x)
        # Reflect into the lower tail, where a difference of CDFs keeps its digits.
        reflect = below > 0
        whole = log_ndtr(np.where(reflect, -below, above))
        part = log_ndtr(np.where(reflect, -above, below))
        return whole + log1mexp(part - whole)

    def _logcdf(self, x: Array) -> Array:
        return log_ndtr(self._noise_above(x))

    def _logsf(self, x: Array) -> Array:
        return log_ndtr(-self._noise_above(x))

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return self._category(rng.standard_normal(shape))
