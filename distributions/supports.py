"""Sets of values: where a distribution lives, and what a parameter may be."""

from typing import Annotated, TypeAlias

import numpy as np

from distributions.arrays import (
    Array,
    Shape,
    all_last,
    always,
    as_array,
    both,
    diagonal,
    is_plain,
    quiet,
    transpose,
)
from distributions.bijectors.base import Bijector
from distributions.bijectors.elementwise import Identity, ToInterval, WholeEvents
from distributions.bijectors.matrices import (
    ToCholesky,
    ToCorrelation,
    ToCorrelationCholesky,
    ToPositiveDefinite,
)
from distributions.bijectors.vectors import (
    ToOrdered,
    ToOrderedInBox,
    ToOrderedSimplex,
    ToSimplex,
    ToZeroSum,
)
from distributions.special import cholesky

# How far from an equality constraint a value may be. Data held as float32 must pass.
TOLERANCE = 1e-6


class Support:
    """A set of scalars, vectors or matrices. `str()` describes it in words."""

    discrete = False
    #: Whether single values may have positive probability, as all do in a discrete set.
    has_atoms = False
    event_ndim = 0
    #: Bounds on each entry.
    lower: Array = np.float64(-np.inf)
    upper: Array = np.float64(np.inf)

    def contains(self, x: Array) -> Array:
        """Return whether each event of `x` is in the set. NaN and infinity never are."""
        with quiet():
            return self._contains(as_array(x))

    def _contains(self, x: Array) -> Array:
        return both(self.screen(x), all_last(np.isfinite(x), self.event_ndim))

    def screen(self, x: Array) -> Array:
        """Return the part of `contains` that a density must test, or `True` if there is none.

        It may pass values, such as NaN, for which a density is not finite anyway.
        """
        return True

    def is_atom(self, x: Array) -> Array:
        """Return where a scalar's `logpdf` is a probability, and not a density."""
        return np.bool_(self.discrete)

    def misfit(self, shape: Shape) -> str | None:
        """Return what a parameter has to be, if one of this shape cannot hold such events."""
        if len(shape) < self.event_ndim:
            return "a vector" if self.event_ndim == 1 else "a matrix"
        return "a square matrix" if self.event_ndim == 2 and shape[-1] != shape[-2] else None

    @property
    def bijector(self) -> Bijector:
        """The map from unconstrained numbers onto the set."""
        raise TypeError(f"there is no smooth map onto {self}")

    def shared_bijector(self) -> Bijector:
        """Return one bijector that serves every element of a batch, as a mixture needs."""
        bijector = self.bijector
        if self.lower.shape[:-1] or self.upper.shape[:-1]:
            raise TypeError("a latent mixture of vectors needs components with the same bounds")
        return bijector

    def __repr__(self) -> str:
        return f"<{self}>"


def _is(bound: Array, value: float) -> bool:
    return is_plain(bound) and always(bound == value)


def _show(bound: Array) -> str:
    if not is_plain(bound):
        return "a bound that depends on parameters"
    if bound.size and always(bound == bound.flat[0]):
        return f"{bound.flat[0]:.12g}"
    return np.array2string(bound, threshold=6, edgeitems=2, separator=", ")


class Interval(Support):
    """Real numbers between two bounds, which may be arrays, traced or infinite.

    Finite bounds belong to the set unless it is `open`.
    """

    _noun = "numbers"

    def __init__(self, lower: Array = -np.inf, upper: Array = np.inf, open: bool = False) -> None:
        self.lower = as_array(lower)
        self.upper = as_array(upper)
        self.open = open
        self.has_lower = not _is(self.lower, -np.inf)
        self.has_upper = not _is(self.upper, np.inf)

    def screen(self, x: Array) -> Array:
        inside = True
        if self.has_lower:
            inside = x > self.lower if self.open else x >= self.lower
        if self.has_upper:
            inside = both(inside, x < self.upper if self.open else x <= self.upper)
        return inside

    @property
    def bijector(self) -> Bijector:
        if self.has_atoms:
            return super().bijector
        bounded = self.has_lower or self.has_upper
        return ToInterval(self.lower, self.upper) if bounded else Identity()

    def __str__(self) -> str:
        lower, upper, noun = _show(self.lower), _show(self.upper), self._noun
        if self.has_lower and self.has_upper:
            if self.open:
                return f"{noun} strictly between {lower} and {upper}"
            return f"{noun} from {lower} to {upper}"
        if _is(self.lower, 0):
            return f"positive {noun}" if self.open else f"non-negative {noun}"
        if self.has_lower:
            return f"{noun} above {lower}" if self.open else f"{noun} of at least {lower}"
        if self.has_upper:
            return f"{noun} below {upper}" if self.open else f"{noun} of at most {upper}"
        return noun if self.discrete else "finite real numbers"


class Integers(Interval):
    """Whole numbers between two bounds, both included."""

    discrete = has_atoms = True
    _noun = "integers"

    def screen(self, x: Array) -> Array:
        return both(super().screen(x), x == np.floor(x))


class Limits(Support):
    """What a bound may be: any number, infinite ones included."""

    def _contains(self, x: Array) -> Array:
        return ~np.isnan(x)

    def __str__(self) -> str:
        return "numbers or infinity"


class LogProbabilities(Support):
    """Logits, where an infinite one stands for certainty or impossibility."""

    event_ndim = 1

    def _contains(self, x: Array) -> Array:
        return np.all(x < np.inf, axis=-1) & np.any(x > -np.inf, axis=-1)

    def __str__(self) -> str:
        return "vectors of finite numbers, or -inf for impossible categories"


class Arrays(Support):
    """Vectors or matrices whose entries each lie in one set."""

    def __init__(self, entries: Support, event_ndim: int = 1) -> None:
        self.entries = entries
        self.event_ndim = event_ndim
        self.discrete, self.has_atoms = entries.discrete, entries.has_atoms
        self.lower, self.upper = entries.lower, entries.upper

    def screen(self, x: Array) -> Array:
        return all_last(self.entries.screen(x), self.event_ndim)

    @property
    def bijector(self) -> Bijector:
        return WholeEvents(self.event_ndim) @ self.entries.bijector

    def __str__(self) -> str:
        return f"{'vectors' if self.event_ndim == 1 else 'arrays'} of {self.entries}"


class Entries(Arrays):
    """The entries of a vector or matrix parameter, for all of which one scalar may stand."""

    def misfit(self, shape: Shape) -> str | None:
        return "a scalar or a matrix" if 0 < len(shape) < self.event_ndim else None

    def __str__(self) -> str:
        return str(self.entries)


class WithAtoms(Interval):
    """A `continuum` plus single `points`, all inside the bounds (lower, upper)."""

    has_atoms = True

    def __init__(
        self, continuum: Support, points: tuple[Array, ...], lower: Array, upper: Array
    ) -> None:
        super().__init__(lower, upper)
        self.continuum = continuum
        self.points = points
        self.discrete = continuum.discrete
        self._noun = "integers" if self.discrete else "numbers"

    def screen(self, x: Array) -> Array:
        inside = self.continuum.screen(x)
        for point in self.points:
            inside = inside if inside is True else inside | (x == point)
        return both(super().screen(x), inside)

    def is_atom(self, x: Array) -> Array:
        found = self.continuum.is_atom(x)
        for point in self.points:
            found = found | (x == point)
        return found

    @property
    def bijector(self) -> Bijector:
        raise TypeError(
            "a censored, zero-inflated or hurdle variable has point masses, which no smooth map "
            "reaches: it can be observed or drawn, but not sampled as a latent"
        )


class Ordered(Arrays):
    """Increasing vectors whose entries each lie in one set.

    Ties are let in: they have no volume, and rounding can produce them.
    """

    def screen(self, x: Array) -> Array:
        return both(super().screen(x), np.all(x[..., 1:] >= x[..., :-1], axis=-1))

    @property
    def bijector(self) -> Bijector:
        lower, upper = _shared(self.lower), _shared(self.upper)
        if lower is None or upper is None:
            return ToOrderedInBox(self.lower, self.upper)
        return ToOrdered(lower, upper)

    def __str__(self) -> str:
        return f"increasing {super().__str__()}"


def _shared(bound: Array) -> Array:
    """Return the bound that all entries of a vector share, or None if they may differ."""
    if bound.shape[-1:] in ((), (1,)):
        return bound
    return bound[..., :1] if is_plain(bound) and always(bound == bound[..., :1]) else None


class Compositions(Support):
    """Vectors of counts with a given total."""

    discrete = has_atoms = True
    event_ndim = 1
    lower = np.float64(0)

    def __init__(self, total: Array) -> None:
        self.total = total
        self.upper = total[..., None]

    def screen(self, x: Array) -> Array:
        return np.all(counts.screen(x), axis=-1) & (np.sum(x, axis=-1) == self.total)

    def __str__(self) -> str:
        return f"vectors of non-negative integers that sum to {_show(self.total)}"


class Simplex(Support):
    event_ndim = 1
    lower, upper = np.float64(0), np.float64(1)
    bijector: Bijector = ToSimplex()

    def screen(self, x: Array) -> Array:
        return np.all(x >= 0, axis=-1) & (np.abs(np.sum(x, axis=-1) - 1) <= TOLERANCE)

    def __str__(self) -> str:
        return "vectors of non-negative numbers that sum to 1"


class OrderedSimplex(Simplex):
    bijector = ToOrderedSimplex()

    def screen(self, x: Array) -> Array:
        return super().screen(x) & np.all(x[..., 1:] >= x[..., :-1], axis=-1)

    def __str__(self) -> str:
        return f"increasing {super().__str__()}"


class ZeroSum(Support):
    event_ndim = 1
    bijector = ToZeroSum()

    def screen(self, x: Array) -> Array:
        return np.abs(np.sum(x, axis=-1)) <= TOLERANCE * np.sum(np.abs(x), axis=-1)

    def __str__(self) -> str:
        return "vectors that sum to 0"


class PositiveDefinite(Support):
    event_ndim = 2
    bijector: Bijector = ToPositiveDefinite()

    def screen(self, x: Array) -> Array:
        # A failed factorisation gives NaN by itself, but it reads only one triangle.
        scale = np.sqrt(TOLERANCE * diagonal(x))
        return all_last(np.abs(x - transpose(x)) <= scale[..., :, None] * scale[..., None, :], 2)

    def _contains(self, x: Array) -> Array:
        return super()._contains(x) & np.all(diagonal(cholesky(x)) > 0, axis=-1)

    def __str__(self) -> str:
        return "symmetric positive-definite matrices"


class PositiveSemidefinite(PositiveDefinite):
    def screen(self, x: Array) -> Array:
        if not is_plain(x):
            return np.all(diagonal(x) >= 0, axis=-1)
        slack = TOLERANCE * np.max(np.abs(x), axis=(-2, -1))
        is_symmetric = np.max(np.abs(x - transpose(x)), axis=(-2, -1)) <= slack
        return is_symmetric & (np.linalg.eigvalsh(np.nan_to_num(x))[..., 0] >= -slack)

    _contains = Support._contains

    def __str__(self) -> str:
        return "symmetric positive-semidefinite matrices"


class Correlation(PositiveDefinite):
    bijector = ToCorrelation()

    def screen(self, x: Array) -> Array:
        return super().screen(x) & np.all(np.abs(diagonal(x) - 1) <= TOLERANCE, axis=-1)

    def __str__(self) -> str:
        return "correlation matrices"


class Cholesky(Support):
    event_ndim = 2
    bijector: Bijector = ToCholesky()

    def screen(self, x: Array) -> Array:
        return all_last(np.triu(x, 1) == 0, 2) & np.all(diagonal(x) > 0, axis=-1)

    def __str__(self) -> str:
        return "lower-triangular matrices with a positive diagonal"


class CorrelationCholesky(Cholesky):
    bijector = ToCorrelationCholesky()

    def screen(self, x: Array) -> Array:
        unit_rows = np.abs(np.sum(np.square(x), axis=-1) - 1) <= TOLERANCE
        return super().screen(x) & np.all(unit_rows, axis=-1)

    def __str__(self) -> str:
        return "lower Cholesky factors of correlation matrices"


real = Interval()
positive = Interval(0, open=True)
non_negative = Interval(0)
unit_interval = Interval(0, 1)
counts = Integers(0)
binary = Integers(0, 1)
real_vectors = Arrays(real)
positive_vectors = Arrays(positive)
real_matrices = Arrays(real, 2)
simplex = Simplex()
positive_definite = PositiveDefinite()

# Annotations with which a distribution declares its parameters.
Real: TypeAlias = Annotated[Array, real]
Limit: TypeAlias = Annotated[Array, Limits()]
Positive: TypeAlias = Annotated[Array, positive]
NonNegative: TypeAlias = Annotated[Array, non_negative]
Probability: TypeAlias = Annotated[Array, unit_interval]
Integer: TypeAlias = Annotated[Array, Integers()]
Count: TypeAlias = Annotated[Array, counts]
Flag: TypeAlias = Annotated[Array, binary]
RealEntries: TypeAlias = Annotated[Array, Entries(real)]
PositiveEntries: TypeAlias = Annotated[Array, Entries(positive)]
RealVector: TypeAlias = Annotated[Array, real_vectors]
PositiveVector: TypeAlias = Annotated[Array, positive_vectors]
OrderedVector: TypeAlias = Annotated[Array, Ordered(real)]
Probabilities: TypeAlias = Annotated[Array, simplex]
Logits: TypeAlias = Annotated[Array, LogProbabilities()]
RealMatrixEntries: TypeAlias = Annotated[Array, Entries(real, 2)]
Covariance: TypeAlias = Annotated[Array, positive_definite]
SingularCovariance: TypeAlias = Annotated[Array, PositiveSemidefinite()]
CholeskyFactor: TypeAlias = Annotated[Array, Cholesky()]
