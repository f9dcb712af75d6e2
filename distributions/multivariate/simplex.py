"""Proportions, and counts that share out a total."""

import numpy as np

from distributions.arrays import Array, Shape, keep
from distributions.base import Distribution
from distributions.formulas import (
    TINY,
    is_large,
    log_gamma_draws,
    log_multichoose,
    log_poisson,
    times_log,
)
from distributions.special import gammaln, logsumexp
from distributions.supports import (
    Compositions,
    Count,
    Logits,
    PositiveVector,
    Probabilities,
    simplex,
)


def _dirichlet_draws(rng: np.random.Generator, alpha: Array, shape: Shape) -> Array:
    log_gammas = log_gamma_draws(rng, alpha, (*shape, alpha.shape[-1]))
    gammas = np.exp(log_gammas - np.max(log_gammas, axis=-1, keepdims=True))
    # At zero the density may be infinite, so entries that underflow stay just inside.
    return np.maximum(_normalise(gammas), TINY)


def _normalise(weights: Array) -> Array:
    return weights / np.sum(weights, axis=-1, keepdims=True)


def _log_multinomial(counts: Array, p: Array) -> Array:
    """Return the multinomial log mass for real counts, without cancellation."""
    total = np.sum(counts, axis=-1)
    return np.sum(log_poisson(counts, total[..., None] * p), axis=-1) - log_poisson(total, total)


class Dirichlet(Distribution):
    """Proportions with mean `alpha / sum(alpha)`."""

    alpha: PositiveVector

    support = simplex
    examples = ({"alpha": [2.0, 1.0, 3.5]},)
    extremes = ({"alpha": [1e10, 2e10, 1e10]}, {"alpha": [0.01, 0.01, 0.01]})

    def _logpdf(self, x: Array) -> Array:
        alpha = self.alpha
        total = np.sum(alpha, axis=-1)
        normaliser = gammaln(total) - np.sum(gammaln(alpha), axis=-1)
        result = np.sum(times_log(alpha - 1, x), axis=-1) + normaliser
        if is_large(alpha):
            saddle = _log_multinomial(alpha, x) + np.sum(np.log(alpha / x), axis=-1) - np.log(total)
            return np.where(np.all(x > 1e-290, axis=-1), saddle, result)
        return result

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return _dirichlet_draws(rng, self.alpha, shape)

    def _mean(self) -> Array:
        return _normalise(self.alpha)

    def _variance(self) -> Array:
        mean = self._mean()
        return mean * (1 - mean) / (np.sum(self.alpha, axis=-1, keepdims=True) + 1)


class Multinomial(Distribution):
    """How many of `n` draws from Categorical(p) fall in each category."""

    n: Count
    p: Probabilities

    examples = ({"n": 6, "p": [0.2, 0.5, 0.3]},)
    extremes = ({"n": 10**10, "p": [0.25, 0.5, 0.25]}, {"n": 4, "p": [0.0, 1.0]})

    @property
    def support(self) -> Compositions:
        return Compositions(self.n)

    def _logpdf(self, x: Array) -> Array:
        if is_large(self.n):
            return _log_multinomial(x, self.p)
        ways = gammaln(self.n + 1) - np.sum(gammaln(x + 1), axis=-1)
        return np.sum(times_log(x, self.p), axis=-1) + ways

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.multinomial(self.n.astype(np.int64), _normalise(self.p), shape)

    def _mean(self) -> Array:
        return self.n[..., None] * self.p

    def _variance(self) -> Array:
        return self._mean() * (1 - self.p)


class MultinomialLogit(Distribution):
    """Multinomial(n, softmax(logits))."""

    n: Count
    logits: Logits

    examples = ({"n": 6, "logits": [0.2, -1.0, 1.3]},)
    extremes = ({"n": 9, "logits": [1000.0, 999.0, -1000.0]}, {"n": 4, "logits": [0.0, -np.inf]})

    @property
    def support(self) -> Compositions:
        return Compositions(self.n)

    def _log_p(self) -> Array:
        return self.logits - logsumexp(self.logits, axis=-1, keepdims=True)

    def _logpdf(self, x: Array) -> Array:
        ways = gammaln(self.n + 1) - np.sum(gammaln(x + 1), axis=-1)
        return np.sum(keep(x != 0, x * self._log_p(), 0.0), axis=-1) + ways

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return Multinomial(self.n, np.exp(self._log_p()))._sample(rng, shape)

    def _mean(self) -> Array:
        return self.n[..., None] * np.exp(self._log_p())

    def _variance(self) -> Array:
        return -self._mean() * np.expm1(self._log_p())


class DirichletMultinomial(Distribution):
    """A Multinomial(n, p) whose `p` is drawn from Dirichlet(alpha)."""

    n: Count
    alpha: PositiveVector

    examples = ({"n": 6, "alpha": [2.0, 1.0, 3.5]},)
    extremes = (
        {"n": 6, "alpha": [1e13, 2e13, 1e13]},
        {"n": 6, "alpha": [1e-9, 1e-9]},
        {"n": 10**10, "alpha": [2.0, 3.0]},
    )

    @property
    def support(self) -> Compositions:
        return Compositions(self.n)

    def _logpdf(self, x: Array) -> Array:
        ways = np.sum(log_multichoose(self.alpha, x), axis=-1)
        return ways - log_multichoose(np.sum(self.alpha, axis=-1), self.n)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        return rng.multinomial(self.n.astype(np.int64), _dirichlet_draws(rng, self.alpha, shape))

    def _mean(self) -> Array:
        return self.n[..., None] * _normalise(self.alpha)

    def _variance(self) -> Array:
        total = np.sum(self.alpha, axis=-1, keepdims=True)
        return self._mean() * (1 - self.alpha / total) * (total + self.n[..., None]) / (total + 1)
