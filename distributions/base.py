"""The base of every distribution: construction, shapes, masks and validation."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np

from distributions.arrays import (
    Array,
    Shape,
    all_last,
    always,
    as_array,
    as_shape,
    as_size,
    broadcast_shapes,
    broadcasts_to,
    is_plain,
    quiet,
    spread,
)
from distributions.parameters import Parametrised
from distributions.supports import Support

#: A condition that ties parameters together: whom to blame, where it holds, and its wording.
Requirement = tuple[str, Array, str]

_tilde_handler: Callable[["Distribution"], Any] | None = None


def on_tilde(handler: Callable[["Distribution"], Any] | None) -> None:
    """Make `~distribution` return `handler(distribution)`."""
    global _tilde_handler
    _tilde_handler = handler


class InvalidParameter(NamedTuple):
    """A parameter with bad entries. `requirement` completes the sentence "It must ...".

    `bad` has one entry for each event of `value`, so it indexes `value`'s leading axes.
    """

    name: str
    value: np.ndarray
    bad: np.ndarray
    requirement: str


class Distribution(Parametrised):
    """A batch of independent distributions over scalars, vectors or matrices.

    A subclass declares its parameters as fields, annotated with what they may be
    (`scale: Positive`), names its `support`, and defines `_logpdf`; and `_sample`, to predict.
    It need not check, mask or broadcast anything.
    """

    #: Constructor arguments that the conformance tests try: typical ones, and extreme ones.
    examples: ClassVar[tuple[dict[str, Any], ...]] = ()
    extremes: ClassVar[tuple[dict[str, Any], ...]] = ()

    # Not annotated, since an annotation would make it a parameter.
    batch_shape = Shape()

    def __post_init__(self) -> None:
        """Convert the parameters and find the batch shape. Only shapes are checked here."""
        attributes = self.__dict__
        for name, constraint in self._constraints.items():
            value = attributes[name]
            if value is None and name in self._optional:
                continue
            attributes[name] = value = as_array(value)
            if value.shape or constraint.event_ndim:
                if kind := constraint.misfit(value.shape):
                    raise ValueError(
                        f"{self._name}'s {name} must be {kind}, but has shape {value.shape}"
                    )
                self._include(name, value.shape, constraint.event_ndim)

    def _include(self, name: str, shape: Shape, event_ndim: int = 0) -> None:
        """Widen the batch shape to take in a parameter of the given shape."""
        batch_ndim = max(len(shape) - event_ndim, 0)
        try:
            self.batch_shape = broadcast_shapes(self.batch_shape, shape[:batch_ndim])
        except ValueError:
            raise ValueError(
                f"{self._name}'s {name} has shape {shape}, which does not broadcast with "
                f"the batch shape {self.batch_shape} of its other parameters"
            ) from None

    def _set_event_size(self, **sizes: int) -> int:
        """Make events vectors of the length on which the named parameters must agree."""
        if len(set(sizes.values())) > 1:
            listed = " and ".join(f"{name} has {size}" for name, size in sizes.items())
            raise ValueError(f"{self._name}'s parameters differ in dimension: {listed}")
        ((name, size), *_) = sizes.items()
        if not isinstance(size, int | np.integer) or size < 1:
            raise ValueError(
                f"{self._name}'s {name} must give a whole dimension of at least 1, not {size!r}"
            )
        self.event_shape = (as_size(size),)
        return int(size)

    @cached_property
    def event_shape(self) -> Shape:
        """The shape of one draw. By default, vectors are as long as the vector parameters."""
        ndim = self.support.event_ndim
        if not ndim:
            return ()
        shapes = {
            name: value.shape[-ndim:]
            for name, constraint in self._constraints.items()
            if constraint.event_ndim == ndim <= np.ndim(value := getattr(self, name))
        }
        if not shapes:
            raise self._missing(
                "event_shape",
                "declare a vector parameter, such as loc: supports.RealVector, "
                "or define event_shape as a property",
            )
        if len(set(shapes.values())) > 1:
            raise ValueError(f"{self._name}'s parameters differ in dimension: {shapes}")
        return next(iter(shapes.values()))

    @property
    def support(self) -> Support:
        """The set in which draws lie."""
        raise self._missing("support", "give its class one, such as support = supports.positive")

    def logpdf(self, x: Array) -> Array:
        """Return the log density (or mass) of each event of `x`, broadcast with the batch.

        It is -inf outside the support and NaN where a parameter is invalid.
        """
        x = as_array(x)
        shape = self._result_shape(x)
        with quiet():
            result = self._logpdf(x) if self._is_built_in else self._own_logpdf(x, shape)
            return spread(self._where_valid(self._where_inside(x, result)), shape)

    def _own_logpdf(self, x: Array, shape: Shape) -> Array:
        result = as_array(self._logpdf(x))
        if not broadcasts_to(result.shape, shape):
            raise ValueError(
                f"{self._name}._logpdf returned shape {result.shape}, but should give one number "
                f"for each event: shape {shape}. Sum over the axes of an event, and annotate each "
                "parameter that may be an array, as in scale: supports.Positive"
            )
        return result

    def sample(self, rng: np.random.Generator, shape: int | Shape = ()) -> Array:
        """Return draws of shape `shape + batch_shape + event_shape`; integers if discrete."""
        for name, value, bad, requirement in self.invalid_parameters():
            raise ValueError(
                f"cannot draw from {self._name}: {name} is {value[bad][0]}, but must {requirement}"
            )
        with quiet():
            draws = self._draw(np.random.default_rng(rng), as_shape(shape) + self.batch_shape)
            return np.asarray(draws, dtype=np.int64 if self.support.discrete else float)[()]

    def _draw(self, rng: np.random.Generator, shape: Shape) -> Array:
        """Call `_sample`, and refuse a result that would be broadcast into repeated draws."""
        if self._is_built_in:
            return self._sample(rng, shape)
        # No parameter has this first axis, so noise that ignores `shape` cannot borrow theirs.
        asked = (1, *shape)
        draws = np.asarray(self._sample(rng, asked))
        if draws.shape != asked + self.event_shape:
            raise ValueError(
                f"{self._name}._sample(rng, shape={asked}) returned shape {draws.shape}, not "
                f"{asked + self.event_shape}. Pass shape on to the generator, as in "
                "rng.normal(size=shape + self.event_shape)"
            )
        if self.support.discrete and not always(whole := draws == np.floor(draws)):
            raise ValueError(f"{self._name} is discrete, but drew {draws[~whole][0]}: not whole")
        return draws[0]

    def mean(self) -> Array:
        """Return the mean of each entry: inf if it diverges, NaN if it is undefined."""
        return self._moment(self._mean)

    def variance(self) -> Array:
        """Return the variance of each entry: inf if it diverges, NaN if it is undefined."""
        return self._moment(self._variance)

    def expand(self, *batch_shape: int | Shape) -> Self:
        """Return independent copies, with `batch_shape` as the whole new batch shape."""
        shape = as_shape(batch_shape[0] if len(batch_shape) == 1 else batch_shape)
        old = self.batch_shape
        if not broadcasts_to(old, shape):
            raise ValueError(
                f"cannot expand {self._name} from batch shape {old} to {shape}: "
                "expand takes the whole new batch shape, to which the old one must broadcast"
            )
        if shape == old and all(type(size) is int for size in shape):
            return self
        expanded = object.__new__(type(self))
        expanded.__dict__.update(self.__dict__, batch_shape=shape, _expanded=True)
        return expanded

    def invalid_parameters(self) -> list[InvalidParameter]:
        """Return the faults of the plain parameters, and those of wrapped distributions."""
        faults = [fault for part in self._parts() for fault in part.invalid_parameters()]
        with quiet():
            for name, constraint in self._constraints.items():
                value = getattr(self, name)
                if is_plain(value) and not always(valid := constraint._contains(value)):
                    faults.append(_fault(name, value, valid, f"hold only {constraint}"))
            if faults:
                return faults
            return [
                _fault(name, self._for_each(name, np.shape(valid)), valid, words)
                for name, valid, words in self._requirements()
                if is_plain(valid) and not always(valid)
            ]

    def _for_each(self, name: str, batch_shape: Shape) -> Array:
        value = getattr(self, name)
        return spread(
            value, batch_shape + value.shape[value.ndim - self._constraints[name].event_ndim :]
        )

    def __invert__(self) -> Any:
        if _tilde_handler is None:
            raise TypeError("~ on a distribution only has a meaning inside a ppl @model function")
        return _tilde_handler(self)

    def _refuse_as_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError(
            f"{self!r} is a distribution, but is used as a number.\n"
            f"In a model, write x = ~{self!r}, with the tilde, and use x."
        )

    __float__ = __neg__ = __array_ufunc__ = _refuse_as_value
    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __matmul__ = _refuse_as_value
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __rmatmul__ = _refuse_as_value

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={_show(value)}" for name, value in self.parameters.items())
        return f"{self._name}({arguments})" + self._expansion()

    def _expansion(self) -> str:
        sizes = ", ".join(map(str, self.batch_shape))
        return f".expand({sizes})" if "_expanded" in vars(self) else ""

    def _result_shape(self, x: Array) -> Shape:
        shape = x.shape
        if self.event_shape:
            split = len(shape) - len(self.event_shape)
            if split < 0 or shape[split:] != self.event_shape:
                raise ValueError(
                    f"{self._name} has events of shape {self.event_shape}, "
                    f"but the value has shape {shape}"
                )
            shape = shape[:split]
        try:
            return broadcast_shapes(shape, self.batch_shape)
        except ValueError:
            raise ValueError(
                f"a value of shape {x.shape} does not broadcast with "
                f"{self._name}'s batch shape {self.batch_shape}"
            ) from None

    def _where_inside(self, x: Array, result: Array) -> Array:
        """Return `result` with -inf where `x` is outside the support."""
        support = self.support
        inside = support._contains(x) if is_plain(x) else support.screen(x)
        if is_plain(inside) and not always(inside) and not self.event_shape:
            # A bound that is NaN comes from a bad parameter, which the mask must not hide.
            inside = inside | np.isnan(support.lower) | np.isnan(support.upper)
        return self._masked(x, inside, result)

    def _masked(self, x: Array, inside: Array, result: Array) -> Array:
        if always(inside):
            return result
        # NaN data is a fault to be seen, not an impossible value.
        is_nan = is_plain(x) and ~all_last(x == x, len(self.event_shape))
        return np.where(inside, result, np.where(is_nan, np.nan, -np.inf))

    def _where_valid(self, result: Array, event_ndim: int = 0) -> Array:
        """Return `result` with NaN where a parameter is invalid.

        Each condition keeps its own shape, so that a scalar one can be hoisted out of a sum.
        """
        conditions = [
            constraint.screen(value)
            for name, constraint in self._constraints.items()
            if (value := getattr(self, name)) is not None
        ]
        conditions += [valid for _, valid, _ in self._requirements()]
        for valid in conditions:
            if not always(valid):
                aligned = valid[(..., *[None] * event_ndim)] if event_ndim else valid
                result = np.where(aligned, result, np.nan)
        return result

    def _moment(self, formula: Callable[[], Array]) -> Array:
        with quiet():
            result = self._where_valid(as_array(formula()), len(self.event_shape))
        return spread(result, self.batch_shape + self.event_shape)

    def _unobserved(self) -> "Distribution":
        """Return the distribution of a missing value, which is neither weighted nor censored."""
        return self

    def _parts(self) -> Iterable["Distribution"]:
        """Return the distributions that this one wraps."""
        return ()

    def _requirements(self) -> Iterable[Requirement]:
        return ()

    def _logpdf(self, x: Array) -> Array:
        """Return the log density, for valid parameters and `x` in the support."""
        raise self._missing("log density", "define _logpdf(self, x)")

    def _marginal(self, x: Array, known: np.ndarray) -> Array:
        """Return the log density of each event's `known` entries, or None without a formula.

        `x` and `known` have one shape, and the other entries of `x` are zero.
        """
        return None

    def _each_given(self, x: Array, known: np.ndarray) -> Array:
        """Return the log density of each entry of one vector, given the others that are `known`."""
        others = known ^ np.eye(len(known), dtype=bool)
        whole, changed = (self._marginal(np.where(k, x, 0.0), k) for k in (known, others))
        return np.where(known, whole - changed, changed - whole)

    def _sample(self, rng: np.random.Generator, shape: Shape) -> Array:
        """Return draws with the batch shape `shape`, to which the parameters broadcast."""
        raise self._missing("way to draw", "define _sample(self, rng, shape)")

    def _sample_given(self, rng: np.random.Generator, x: Array, known: np.ndarray) -> Array:
        """Draw the entries of `x` that are not `known`, given those that are. See `_marginal`."""
        raise self._missing("way to draw part of an event", "define _sample_given")

    def _mean(self) -> Array:
        raise NotImplementedError(f"{self._name} has no formula for its mean; average its draws")

    def _variance(self) -> Array:
        raise NotImplementedError(f"{self._name} has no formula for its variance; use its draws")


def _fault(name: str, value: Array, valid: Array, requirement: str) -> InvalidParameter:
    return InvalidParameter(name.rstrip("_"), np.asarray(value), np.asarray(~valid), requirement)


def _show(value: Any) -> str:
    if isinstance(value, list | tuple):
        shown = [_show(item) for item in value[:3]]
        return f"[{', '.join(shown + ['...'] * (len(value) > 3))}]"
    if isinstance(value, np.ndarray | np.generic):
        return repr(value.tolist()) if value.size <= 6 else f"<array of shape {value.shape}>"
    if hasattr(value, "__array_function__"):
        return f"<traced, shape {value.shape}>"
    return repr(value)
