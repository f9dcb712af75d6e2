"""Finding a point at which a chain can start."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

ATTEMPTS = 100
RADIUS = 2.0
# A coefficient must be tiny before a predictor in raw units stops overflowing.
_SHARES = ((1.0,) * 6, (0.3, 0.1, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9))
_HOPELESS = 100


class StartError(ValueError):
    """No start point had a finite log density and gradient.

    Attributes:
        point: the last point tried.
        failed: "density" or "gradient", whichever was not finite there.
        attempts: how many points were tried.
    """

    def __init__(self, point: np.ndarray, failed: str, attempts: int) -> None:
        super().__init__(point, failed, attempts)
        self.point = point
        self.failed = failed
        self.attempts = attempts

    def __str__(self) -> str:
        what = "log density" if self.failed == "density" else "gradient of the log density"
        point = np.array2string(self.point, precision=4, threshold=12)
        where = "the start point" if self.attempts == 1 else f"the last of {self.attempts} tries"
        return (
            f"The chain cannot start: the {what} is not finite at {where}, {point}.\n"
            "Pass a point where the density and its gradient are finite as init=."
        )


def generator(seed: int | np.random.SeedSequence, chain: int) -> np.random.Generator:
    """Return the generator of one chain, which is the same however many chains there are."""
    root = seed if isinstance(seed, np.random.SeedSequence) else np.random.SeedSequence(seed)
    # `spawn` would count its calls on the caller's object, and a second run would differ.
    key = (*root.spawn_key, chain)
    return np.random.default_rng(np.random.SeedSequence(root.entropy, spawn_key=key))


def for_each_chain(init: Any, chains: int) -> list[Any]:
    """Return one entry for each chain: None, a point, or a function that draws a point."""
    is_sequence = isinstance(init, list | tuple) or np.ndim(init) > 0
    if not is_sequence or not any(callable(one) or one is None or np.ndim(one) for one in init):
        return [init] * chains
    if len(init) != chains:
        raise ValueError(f"init has {len(init)} start points, but there are {chains} chains.")
    return list(init)


@dataclass(frozen=True)
class Box:
    """The points between two corners, and one among them at which overflow is least likely."""

    lower: np.ndarray
    upper: np.ndarray
    anchor: np.ndarray

    @classmethod
    def near_origin(cls, dim: int) -> Box:
        """Return the box that serves where nothing is known."""
        return cls(np.full(dim, -RADIUS), np.full(dim, RADIUS), np.zeros(dim))

    def pinned(self, point: np.ndarray, where: np.ndarray) -> Box:
        """Return the part of a box that agrees with `point` wherever `where` is true."""
        return Box(*(np.where(where, point, x) for x in (self.lower, self.upper, self.anchor)))

    def draw(self, rng: np.random.Generator, share: float = 1.0) -> np.ndarray:
        """Return a uniform point of the box, with its distance from the anchor cut to a share."""
        point = self.lower + (self.upper - self.lower) * rng.random(len(self.anchor))
        return self.anchor + share * (point - self.anchor)


@dataclass(frozen=True)
class Search:
    """Where to look for a start: in `boxes`, the likeliest first, and failing that `far_off`."""

    boxes: Sequence[Box]
    far_off: Callable[[np.random.Generator], Iterable[np.ndarray]] = lambda rng: ()

    def candidates(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield points in order of preference: dispersed ones, then ever nearer the anchors."""
        for shares in _SHARES:
            for box in self.boxes:
                yield from (box.draw(rng, share) for share in shares)

    def nearby(self, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Yield more dispersed points of the boxes, up to `ATTEMPTS` with the candidates."""
        count = ATTEMPTS - len(self.boxes) * sum(map(len, _SHARES))
        return (box.draw(rng) for box in itertools.islice(itertools.cycle(self.boxes), count))


def find_start(
    evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]],
    dim: int,
    init: object,
    rng: np.random.Generator,
) -> np.ndarray:
    """Return a point that is fit to start from, or raise StartError.

    `init` is a point, a function that draws one, a `Search`, or None to search near the origin.
    """
    trials = _Trials(evaluate, dim)
    if init is None:
        init = Search([Box.near_origin(dim)])
    if not isinstance(init, Search):
        return trials.first((init(rng) for _ in range(ATTEMPTS)) if callable(init) else [init])
    if found := list(trials.finite(init.candidates(rng))):
        # Coming down from a log density like -1e12 can outlast the warm-up. To take the best point
        # instead would gather the chains, and hide other modes from R-hat.
        best = max(value for value, _ in found)
        return next(x for value, x in found if best - value <= _HOPELESS * (dim + abs(best)))
    # Far off, a gradient that is broken everywhere else may underflow to a finite one.
    far_off = () if trials.has_density else init.far_off(rng)
    return trials.first(itertools.chain(far_off, init.nearby(rng)))


class _Trials:
    """Tries points, and remembers enough to say why none would do."""

    def __init__(
        self, evaluate: Callable[[np.ndarray], tuple[float, np.ndarray]], dim: int
    ) -> None:
        self._evaluate, self._dim, self._count = evaluate, dim, 0
        self.has_density = False

    def finite(self, points: Iterable[Any]) -> Iterator[tuple[float, np.ndarray]]:
        """Yield the log density and the point, wherever that and the gradient are finite."""
        for given in points:
            point = np.array(given, dtype=float)
            if point.shape != (self._dim,):
                raise ValueError(
                    f"A start point must have shape ({self._dim},), but init gave {point.shape}."
                )
            value, gradient = self._evaluate(point)
            self._count += 1
            self._last = point, "gradient" if math.isfinite(value) else "density"
            self.has_density |= math.isfinite(value)
            if math.isfinite(value) and np.isfinite(gradient).all():
                yield value, point

    def first(self, points: Iterable[Any]) -> np.ndarray:
        """Return the first point that will do, or raise StartError."""
        for _, point in self.finite(points):
            return point
        raise StartError(*self._last, self._count)
