"""A model's density with its discrete latents summed out, and exact draws of those."""

import hashlib
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ppl.backends import Differentiator, Prepared, prepare
from ppl.backends.compiled import Compiled
from ppl.compiler import RowMap, compiling
from ppl.compiler.recording import Recorder
from ppl.compiler.rolling.loop import unrolled
from ppl.density.joint import JointDensity
from ppl.summing import Ranges, Summation, TooLarge, ranges_of
from ppl.tracing.array import Numbers, lift, wrap
from ppl.tracing.runs import state
from samplers import NUTS, StartError, run_chains

# A count with no upper bound is first summed over this many values.
_FIRST_CUTOFF = 32
# The cutoff grows until no draw of a short trial run loses more than this share of probability.
_TRIAL_ERROR = 1e-8
_TRIAL = NUTS(warmup=100, max_depth=6)
_TRIAL_DRAWS = 100


class Marginal:
    """The density of a `joint` one, which has been recorded, with some `ranges` summed out.

    Points are those of the joint density, and their summed integers are ignored.
    """

    def __init__(self, joint: JointDensity, ranges: Ranges, most_probable: bool = False) -> None:
        assert joint.computation is not None
        self.joint, self.ranges, self.most_probable = joint, ranges, most_probable
        self.names = [name for name, at in joint.places.spans.items() if ranges.sizes[at].any()]
        #: Whether there are continuous latents, and all the discrete ones are summed out.
        self.is_smooth = bool(joint.split and ranges.sizes.all())
        self.summation = Summation(joint.computation[:1].graph, ranges)
        x, integers = joint.parts(joint.example)
        for suspect in self.summation.suspects:  # A plain run raises the IndexError, at its line.
            values = integers.copy()
            values[list(suspect)] = list(suspect.values())
            joint.evaluate(x, values)

    def prepared(self, ad: Differentiator) -> Prepared:
        """Return the density as a function of the continuous coordinates and the integers."""
        if ad in ("auto", "compiled"):
            return self._compiled
        return prepare(ad, self.evaluate, *self.joint.parts(self.joint.example))

    @cached_property
    def _compiled(self) -> Prepared:
        examples = self.joint.parts(self.joint.example)
        return Compiled(self.evaluate, self.summation.density, examples)

    def evaluate(self, x: Any, integers: Any) -> tuple[Numbers, list[Numbers]]:
        """Return the density at plain or traced values, in the form that a backend takes."""
        follow = state.run.replay if isinstance(state.run, Recorder) else unrolled
        [value] = follow(self.summation.density.graph, lift(x), lift(integers))
        return wrap(value), []

    @cached_property
    def _draws(self) -> RowMap:
        return self.summation.draws(self.most_probable).map()

    def draw(self, points: np.ndarray, noise: np.ndarray | None = None) -> list[np.ndarray]:
        """Return rows of points with new integers, and the other outputs of `Summation.draws`.

        Without `noise` a point seeds its own draw, which is then the same in a resumed run.
        """
        xs, integers = np.split(points, [self.joint.split], axis=1)
        noise = _noise_of(xs, integers.shape[1]) if noise is None else noise
        integers, *others = self._draws(xs, integers, noise + 2.0**-54)
        return [np.hstack([xs, integers]), *others]

    def points(self, xs: np.ndarray) -> np.ndarray:
        """Return rows of continuous coordinates with any integers beside them."""
        integers = self.joint.example[self.joint.split :]
        return np.hstack([xs, np.broadcast_to(integers, (len(xs), len(integers)))])

    def losses(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """Estimate how much probability each count that is cut off loses, at each point.

        The probabilities beyond the cutoff are taken to fall as the last two do.
        """
        spans = {k: at for k, at in self.joint.places.spans.items() if self.ranges.is_cut[at].any()}
        if not spans:
            return {}
        lost = []
        for rows in np.array_split(points, 1 + points.size // 2**20):
            before, last = np.moveaxis(self.draw(rows)[2], -1, 0)
            with np.errstate(all="ignore"):
                ratios = np.fmin(last / before, 1 - 1 / self.ranges.sizes.max())
            tails = np.where(self.ranges.is_cut, np.nan_to_num(last * ratios / (1 - ratios)), 0)
            lost.append([tails[:, at].sum(axis=1) for at in spans.values()])
        return dict(zip(spans, np.minimum(np.hstack(lost), 1), strict=True))


class SummedOut(Prepared):
    """A marginal density with no integer left, as a function of its continuous coordinates."""

    def __init__(self, marginal: Marginal, ad: Differentiator) -> None:
        self._marginal, self._inner = marginal, marginal.prepared(ad)
        self.name, self.native = self._inner.name, self._inner.native
        self._integers = marginal.joint.parts(marginal.joint.example)[1]

    def __call__(self, x: np.ndarray, *inputs: np.ndarray) -> tuple[float, np.ndarray]:
        return self._inner(x, self._integers)

    def outputs(self, xs: np.ndarray, *inputs: np.ndarray) -> list[np.ndarray]:
        marginal = self._marginal
        return marginal.joint._map(marginal.draw(marginal.points(xs))[0])

    def raise_pending(self) -> None:
        self._inner.raise_pending()


@compiling()
def summed_out(joint: JointDensity) -> Marginal | None:
    """Sum out as many variables as fit the limits, or return None if that is none."""
    if joint.computation is None:
        return None
    spans, graph = joint.places.spans, joint.computation.graph
    lower, upper = graph.outputs[1:3]
    cutoffs = np.full(joint.places.size, _FIRST_CUTOFF)
    while cutoffs.any():
        sizes = cutoffs
        try:
            ranges = ranges_of(graph.inputs[1], lower, upper, cutoffs, spans.values())
            sizes, marginal = ranges.sizes, Marginal(joint, ranges)
        except TooLarge as error:
            # Stop summing the variable that adds most to the table that was too large.
            weights = np.zeros(len(sizes))
            weights[error.integers] = 1 + sizes[error.integers]
            cutoffs[max(spans.values(), key=lambda at: (weights[at].max(), weights[at].sum()))] = 0
            continue
        if not (growth := dict(_shortfalls(marginal))):
            return marginal
        for name, factor in growth.items():
            cutoffs[spans[name]] *= factor
    return None


def _shortfalls(marginal: Marginal) -> Iterator[tuple[str, int]]:
    """Yield the counts that are cut off too soon, each with a factor for its cutoff."""
    joint, ranges = marginal.joint, marginal.ranges
    spans = {name: at for name, at in joint.places.spans.items() if ranges.is_cut[at].any()}
    is_short = ranges.is_cut & (2 * marginal.summation.impossible > ranges.sizes)
    if is_short.any() or not spans:
        yield from ((name, 2) for name, at in spans.items() if is_short[at].any())
        return
    try:
        xs = _trial(marginal)
    except StartError:
        yield from ((name, 8) for name in spans)
        return
    for name, lost in marginal.losses(marginal.points(xs)).items():
        if lost.max() > _TRIAL_ERROR:
            yield name, 2


def _trial(marginal: Marginal) -> np.ndarray:
    """Return a few draws of the continuous coordinates: the same ones every time."""
    if not (dim := marginal.joint.split):
        return np.zeros((1, 0))
    density = SummedOut(marginal, "compiled")
    run = run_chains(
        density.native or density, dim, _TRIAL, _TRIAL_DRAWS, chains=2, seed=0, cores=1
    )
    density.raise_pending()
    return run.positions.reshape(-1, dim)


def _noise_of(xs: np.ndarray, count: int) -> np.ndarray:
    """Return `count` uniform numbers for each row, from a generator that the row seeds."""
    bits, noise = np.random.PCG64(0), np.empty((len(xs), count))
    rng, saved = np.random.Generator(bits), bits.state
    for x, row in zip(xs, noise, strict=True):
        seed = hashlib.blake2b(x.tobytes(), digest_size=16).digest()
        saved["state"]["state"] = int.from_bytes(seed)
        bits.state = saved
        rng.random(out=row)
    return noise
