"""Rank-normalised split R-hat, bulk ESS and BFMI (Vehtari and others, 2021).

The figures are ArviZ's. They are computed here, for all elements at once, because importing
ArviZ takes longer than sampling most models.
"""

from collections.abc import Mapping
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

# Elements are taken in blocks of about this many numbers, which stay in the processor's cache.
BLOCK_SIZE = 2**16
FEWEST_DRAWS = 4
# A large array is screened in this many stretches of each half chain, and each of the four
# screens passes on this many elements.
STRETCHES = 10
SUSPECTS = 16
# Chains that mix well need no more lags than these, which cost less than a Fourier transform.
_FEW_LAGS = 14


class Mixing(NamedTuple):
    """How well the chains mixed, with one entry for each element."""

    rhat: np.ndarray
    ess: np.ndarray


def mixing(draws: np.ndarray) -> Mixing:
    """Diagnose an array of shape (chain, draw, element).

    Both figures are NaN where they mean nothing: for an element that is constant to rounding or
    not finite, and for chains of fewer than four draws. One chain is compared with itself.
    """
    chains, length, elements = draws.shape
    rhat, ess = np.full((2, elements), np.nan)
    if length < FEWEST_DRAWS:
        return Mixing(rhat, ess)
    with np.errstate(all="ignore"):
        for block in blocks_of(elements, chains * length):
            rhat[block], ess[block] = _diagnose(_halves(np.moveaxis(draws[..., block], -1, 0)))
    return Mixing(rhat, ess)


def worst_mixing(draws: Mapping[str, np.ndarray]) -> dict[str, tuple[np.ndarray, Mixing]]:
    """Return the `suspects` of each (chain, draw, ...) array, and how they mix.

    They are diagnosed together, which for a small model is much quicker than one by one.
    """
    if not draws:
        return {}
    flat = [values.reshape(*values.shape[:2], -1) for values in draws.values()]
    chosen = list(map(suspects, flat))
    together = np.concatenate([v[..., at] for v, at in zip(flat, chosen, strict=True)], axis=-1)
    parts = np.split(np.array(mixing(together)), np.cumsum(list(map(len, chosen)))[:-1], axis=1)
    return {name: (at, Mixing(*part)) for name, at, part in zip(draws, chosen, parts, strict=True)}


def effective_size(values: np.ndarray) -> np.ndarray:
    """Return the ESS of the mean of each element in an array of shape (element, chain, draw)."""
    halves = _halves(values)
    is_constant = (halves == halves[:, :1, :1]).all(axis=(1, 2))
    return np.where(is_constant, halves[0].size, _ess(halves))


def blocks_of(elements: int, draws: int) -> list[slice]:
    """Cut elements that have this many draws each into blocks."""
    width = max(1, BLOCK_SIZE // draws)
    return [slice(start, start + width) for start in range(0, elements, width)]


def _halves(values: np.ndarray) -> np.ndarray:
    half = values.shape[-1] // 2
    halves = np.empty((len(values), 2 * values.shape[1], half))
    return np.concatenate([values[..., :half], values[..., -half:]], axis=1, out=halves)


def suspects(draws: np.ndarray) -> np.ndarray:
    """Return the elements of a (chain, draw, element) array that are likeliest to mix worst.

    Ranking every draw of a large array can cost more than sampling it did. Here an element is
    suspect if the share of its draws above the median, or outside the quartiles, differs much
    between stretches of the run. Like ranks, those shares are unmoved by heavy tails.
    """
    chains, length, elements = draws.shape
    if elements <= 4 * SUSPECTS or length < 2 * STRETCHES:
        return np.arange(elements)
    pooled = draws.reshape(-1, elements)
    pilot = np.sort(pooled[:: max(1, len(pooled) // 100)], axis=0)
    lower, median, upper = pilot[len(pilot) * np.arange(1, 4) // 4]
    draws = draws[:, : length - length % (2 * STRETCHES)]
    found = []
    for event in (draws > median, (draws < lower) | (draws > upper)):
        short = event.reshape(2 * chains, STRETCHES, -1, elements).mean(axis=2, dtype=np.float32)
        share = short.mean(axis=(0, 1))
        for variance in (short.var(axis=(0, 1)), short.mean(axis=1).var(axis=0)):
            found += np.argsort(variance / (share * (1 - share) + 1e-9))[-SUSPECTS:].tolist()
    return np.array(sorted(set(found)))


def bfmi(energy: np.ndarray) -> np.ndarray:
    """Return each chain's Bayesian fraction of missing information, from (chain, draw) energies."""
    with np.errstate(all="ignore"):
        return np.mean(np.diff(energy) ** 2, axis=1) / np.var(energy, axis=1, ddof=1)


def _diagnose(halves: np.ndarray) -> Mixing:
    """Diagnose an array of shape (element, half chain, draw)."""
    pooled = halves.reshape(len(halves), -1)
    count = pooled.shape[1]
    offsets = count * np.arange(len(pooled))[:, None]
    order = pooled.argsort() + offsets
    ascending = pooled.take(order)
    bulk = _normal_scores(ascending, order).reshape(halves.shape)

    # Distances from the median reveal chains that agree in location but not in spread.
    median = (ascending[:, [count // 2 - 1]] + ascending[:, [count // 2]]) / 2
    distance = np.abs(ascending - median)
    # They fall and then rise, and the stable sort merges two such runs in linear time.
    reorder = distance.argsort(kind="stable") + offsets
    folded = _normal_scores(distance.take(reorder), order.take(reorder)).reshape(halves.shape)

    least, greatest = ascending[:, 0], ascending[:, -1]
    varies = greatest - least > 1e-14 * np.abs(greatest)
    meaningful = varies & np.isfinite(least)
    rhat = np.fmax(_rhat(bulk), _rhat(folded))
    return Mixing(np.where(meaningful, rhat, np.nan), np.where(meaningful, _ess(bulk), np.nan))


def _normal_scores(ascending: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Replace each value by the normal quantile of its rank in its row; ties share their mean rank.

    `order` holds the flat position from which each of the sorted values came.
    """
    count = ascending.shape[1]
    quantiles = _rank_quantiles(count)
    scores = np.empty(ascending.size)
    scores[order] = quantiles[::2]

    tied_to_next = np.zeros(ascending.shape, dtype=bool)
    tied_to_next[:, :-1] = ascending[:, :-1] == ascending[:, 1:]
    edges = np.flatnonzero(np.diff(tied_to_next.ravel(), prepend=False))
    first, last = edges[::2], edges[1::2]
    shared = quantiles[first % count + last % count]
    scores[order.ravel()[tied_to_next.ravel()]] = np.repeat(shared, last - first)
    scores[order.take(last)] = shared
    return scores


@lru_cache(maxsize=1)
def _rank_quantiles(count: int) -> np.ndarray:
    """Return Blom's normal scores for the ranks 1, 1.5, 2, ..., count."""
    levels = (np.arange(2, count + 2) / 2 - 3 / 8) / (count + 1 / 4)
    lower = np.array(list(map(NormalDist().inv_cdf, levels.tolist())))
    return np.concatenate([lower, -lower[-2::-1]])


def _rhat(scores: np.ndarray) -> np.ndarray:
    length = scores.shape[-1]
    means = scores.mean(axis=-1)
    squares = np.maximum(np.vecdot(scores, scores) - length * means**2, 0)
    within = squares.mean(axis=-1) / (length - 1)
    return np.sqrt(means.var(axis=-1, ddof=1) / within + (length - 1) / length)


def _ess(scores: np.ndarray) -> np.ndarray:
    _, chains, length = scores.shape
    means = scores.mean(axis=-1, keepdims=True)
    centred, between = scores - means, means.var(axis=1, ddof=1)
    most = 2 * max(1, (length - 1) // 2)
    products = [
        np.vecdot(centred[..., lag:], centred[..., : length - lag]).mean(axis=1)
        for lag in range(min(most, _FEW_LAGS))
    ]
    time, is_slow = _correlation_time(np.transpose(products), between, length)
    if most > _FEW_LAGS and is_slow.any():
        spectrum = np.fft.rfft(centred[is_slow], 1 << (2 * length - 1).bit_length())
        power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
        time[is_slow], _ = _correlation_time(
            np.fft.irfft(power)[:, :most], between[is_slow], length
        )
    count = chains * length
    return count / np.maximum(time, 1 / np.log10(count))


def _correlation_time(
    products: np.ndarray, between: np.ndarray, length: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return Geyer's estimate from summed products by lag, and whether it would use more lags.

    It adds lags in pairs while the pairs stay positive, never letting them grow.
    """
    autocovariance = products / length
    within = autocovariance[:, :1] * length / (length - 1)
    correlation = 1 - (within - autocovariance) / (autocovariance[:, :1] + between)
    correlation[:, 0] = 1
    even = correlation[:, ::2]
    pairs = even + correlation[:, 1::2]
    used = np.logical_and.accumulate(pairs > 0, axis=1)
    wants_more, used[:, -1] = used[:, -1].copy(), False
    total = np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=used)
    next_even = even[np.arange(len(even)), used.sum(axis=1)]
    return 2 * total - 1 + np.maximum(next_even, 0), wants_more
