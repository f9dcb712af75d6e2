"""Restriction to increasing vectors."""

import math
from collections.abc import Iterable

import numpy as np

from distributions.arrays import Array, Shape, always, spread
from distributions.base import Distribution
from distributions.combinators.stack import kind_of
from distributions.combinators.truncation import Truncated
from distributions.combinators.wrapper import require_distribution
from distributions.continuous.gamma import Gamma
from distributions.continuous.normal import Normal
from distributions.flattening import flatten
from distributions.multivariate.normal import MvNormal
from distributions.multivariate.simplex import Dirichlet
from distributions.parameters import Parametrised
from distributions.supports import Arrays, Ordered, OrderedSimplex, Simplex, Support
from distributions.univariate import Univariate


def ordered(base: Distribution) -> Distribution:
    """Return `base` restricted to increasing vectors, without renormalising.

    `base` is a continuous distribution whose last batch axis becomes the vector, or a
    distribution of real vectors or proportions. Draws follow the restricted density.
    """
    if isinstance(base, MvNormal) and base.scale is not None:
        base = Normal(base.loc, base.scale).expand(base.batch_shape + base.event_shape)
    return Increasing(base)


class Increasing(Distribution):
    """What `ordered` returns."""

    base: Distribution

    _name = "ordered"

    def __post_init__(self) -> None:
        base = self.base
        require_distribution(base, "ordered")
        shape, support = base.batch_shape + base.event_shape, base.support
        if not shape:
            raise ValueError(f"ordered needs a vector, such as {base!r}.expand(3)")
        if support.has_atoms:
            raise ValueError(f"ordered needs a distribution with a density, not {base!r}")
        if base.event_shape and (
            support.event_ndim > 1 or not isinstance(support, Arrays | Simplex)
        ):
            raise ValueError(
                f"ordered cannot restrict {support}, only scalars, real vectors or proportions"
            )
        self.batch_shape, self.event_shape = shape[:-1], shape[-1:]

    @property
    def support(self) -> Support:
        inner = self.base.support
        if isinstance(inner, Simplex):
            return OrderedSimplex()
        return Ordered(inner.entries if isinstance(inner, Arrays) else inner)

    def _parts(self) -> Iterable[Distribution]:
        return (self.base,)

    def _inner_axes(self, part: Parametrised) -> Shape:
        return () if self.base.event_shape else self.event_shape

    def _logpdf(self, x: Array) -> Array:
        log_density = self.base.logpdf(x)
        return log_density if self.base.event_shape else np.sum(log_density, axis=-1)

    def _log_mass(self, rng: np.random.Generator) -> float:
        """Return the log of the density's integral: exactly if it can be, or else from draws."""
        shape = self.batch_shape + self.event_shape
        if _is_exchangeable(self.base):
            return -math.prod(self.batch_shape) * math.lgamma(shape[-1] + 1)
        count = 4_000_000 // math.prod(shape) + 1
        draws = self.base._draw(rng, (count, *self.base.batch_shape))
        with np.errstate(divide="ignore"):
            return float(np.log(np.all(np.diff(draws) > 0, axis=-1).mean(axis=0)).sum())

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        base = self.base
        if isinstance(base, Dirichlet):  # Dividing by their sum keeps independent gammas in order.
            gammas = Increasing(Gamma(base.alpha))._sample(rng, shape)
            return gammas / np.sum(gammas, axis=-1, keepdims=True)
        axes = () if base.event_shape else self.event_shape
        if _is_exchangeable(base):
            return np.sort(base._draw(rng, shape + axes), axis=-1)
        # Without batches any draw serves any place, so only the shortfall need be redrawn.
        pooled = len(base.batch_shape) == len(axes)
        draws = np.full(shape + self.event_shape, np.nan)
        cells = _Cells(base) if isinstance(base, Univariate) and axes else None
        for attempt in range(1000):
            missing = np.isnan(draws[..., 0])
            if not missing.any():
                return draws
            wanted = (int(missing.sum()),) if pooled else shape
            if cells is None or attempt < 3:
                tries = max(1, min(30 ** (attempt + 1), 100_000 // int(np.prod(wanted + axes))))
                proposals = base._draw(rng, (tries, *wanted, *axes))
            else:
                proposals = cells.propose(rng, (max(1, 64 // int(np.prod(wanted))), *wanted))
            good = np.all(np.diff(proposals) > 0, axis=-1)
            first = np.take_along_axis(proposals, np.argmax(good, axis=0)[None, ..., None], 0)[0]
            found = np.where(good.any(axis=0)[..., None], first, np.nan)
            draws[missing] = found if pooled else found[missing]
        raise ValueError(f"cannot draw from {self!r}: its draws are almost never increasing")


def _is_exchangeable(base: Distribution) -> bool:
    """Return whether the entries along the last batch axis are independent and alike."""
    flat = flatten(base) if kind_of(base) else None
    return flat is not None and all(
        not array.shape or always(array == array[..., :1]) for array in flat.arrays
    )


class _Cells:
    """Proposals for independent entries that are seldom in order by chance.

    The line is cut into cells. Drawing each entry's cell given that the cells are in order,
    and then each entry inside its cell, conditions the entries on an event that increasing
    vectors all satisfy, so rejecting the rest is exact. Every failure cuts the cell it
    happened in, which makes the next one rarer.
    """

    def __init__(self, base: Univariate) -> None:
        self.base = base
        self.edges = np.array([-np.inf, np.inf])

    def propose(self, rng: np.random.Generator, shape: Shape) -> Array:
        base, size = self.base, self.base.batch_shape[-1]
        edges = self.edges.reshape(-1, *[1] * (len(shape) + 1))
        log_masses = spread(
            base._log_between(edges[:-1], edges[1:]),
            np.broadcast_shapes(edges[1:].shape, base.batch_shape),
        )
        # up_to[k][c]: the log chance that entries 0 to k have ordered cells, none beyond c.
        up_to: list[Array] = [0.0]
        for index in range(size):
            up_to.append(np.logaddexp.accumulate(log_masses[..., index] + up_to[-1], axis=0))
        if not np.all(up_to[-1][-1] > -np.inf):
            raise ValueError(f"cannot order {base!r}: its bounds allow no increasing vector")
        cells = [np.full(shape, len(edges) - 2)]
        for cumulative in up_to[:0:-1]:
            cells.append(_draw_at_most(rng, cumulative, cells[-1]))
        chosen = np.stack(cells[:0:-1], axis=-1)
        inside = Truncated(base, self.edges[chosen], self.edges[chosen + 1])
        proposals = inside._draw(rng, chosen.shape)
        cuts = (0.5 * (proposals[..., 1:] + proposals[..., :-1]))[np.diff(proposals) <= 0]
        self.edges = np.union1d(self.edges, rng.permutation(cuts)[:64])
        return proposals


def _draw_at_most(rng: np.random.Generator, log_cumulative: Array, last: Array) -> Array:
    """Draw indices up to `last`, from log cumulative weights along the first axis."""

    def at(index: Array) -> Array:
        return np.take_along_axis(log_cumulative, index[None], axis=0)[0]

    level = at(last) - rng.standard_exponential(last.shape)
    low, high = np.zeros_like(last), last
    while np.any(low < high):
        middle = (low + high) // 2
        reached = at(middle) >= level
        low, high = np.where(reached, low, middle + 1), np.where(reached, middle, high)
    return high
