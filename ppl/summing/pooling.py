"""Arrays that compute each of their distinct elements once.

A table of a term at every value of its integers repeats itself: each step of a chain reads the
same transition matrix, and many animals share one history. So an array is held as a pool of values
and each element's position in it. Moving elements then changes only the positions.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.compiler.rewriting.movement import compact
from ppl.primitives.core import Array, Primitive, Shape, Trace, Value, shape_of, size_of
from ppl.primitives.elementwise import (
    Elementwise,
    add,
    chain,
    logical_and,
    multiply,
    subtract,
    where,
)
from ppl.primitives.structure import (
    broadcast,
    broadcasted,
    concatenate,
    gather,
    picked,
    positions,
    reduce_max,
    reduce_sum,
    reshape,
    starts_of,
    total,
)

# What is known of a value, whatever the parameters: a number, or one of these.
UNKNOWN, NOT_FINITE = math.nan, -math.inf
# Looking an element up costs more than most arithmetic, so pooling must save this factor.
_LEAST_SAVING = 4
# Fewer known results than this are not worth the code that leaves them out.
_FEWEST_KNOWN = 32


class Pooled(Value):
    """The elements of `pool` at the flat positions `index`. `facts` has one for each position."""

    __slots__ = ("facts", "index", "pool")

    trace: "Pooling"

    def __init__(self, trace: "Pooling", pool: Array, index: Any, facts: np.ndarray) -> None:
        self.trace, self.pool, self.index, self.facts = trace, pool, np.asarray(index), facts
        self.shape = self.index.shape

    def at(self, index: Any) -> "Pooled":
        """Return another array from the same pool."""
        return Pooled(self.trace, self.pool, index, self.facts)


def whole(x: Array) -> Array:
    """Return an ordinary array, or a node of the graph."""
    return picked(x.pool, x.index) if isinstance(x, Pooled) else x


def facts_of(x: Array) -> np.ndarray:
    """Return what is known of each element."""
    if isinstance(x, Pooled):
        return np.asarray(x.facts[x.index])
    if isinstance(x, Value):
        return np.full(x.shape, UNKNOWN)
    return np.where(np.isfinite(x), x, NOT_FINITE)


class Pooling(Trace):
    """Applies primitives to pooled arrays. Make it after the graph that the pools belong to."""

    def lift(self, x: Array) -> Pooled:
        """Return an array as a pooled one, in which equal constants have one position."""
        if isinstance(x, Pooled):
            return x
        if isinstance(x, Value):
            return self._own_pool(x, facts_of(x))
        least = np.array(compact(np.asarray(x, float)))
        firsts, groups = _groups(least.view(np.int64))
        pool = least.ravel()[firsts]
        return Pooled(self, pool, np.broadcast_to(groups, shape_of(x)), facts_of(pool))

    def apply(self, primitive: Primitive, args: Sequence[Array], params: dict[str, Any]) -> Array:
        first = args[0]
        if isinstance(primitive, Elementwise):
            return self._elementwise(primitive, [self.lift(x) for x in args])
        if primitive in (reshape, broadcast):
            return first.at(primitive(first.index, **params))
        if primitive is gather and not isinstance(args[1], Value):
            return first.at(gather(first.index, args[1]))
        if primitive is concatenate:
            return self._joined([self.lift(x) for x in args])
        if primitive in (reduce_sum, reduce_max):
            return self._reduced(primitive, first, params["axes"])
        return self.lift(primitive(*map(whole, args), **params))

    def _own_pool(self, x: Array, facts: np.ndarray) -> Pooled:
        return Pooled(self, x, positions(shape_of(x)), np.ravel(facts))

    def _elementwise(self, primitive: Elementwise, args: list[Pooled]) -> Array:
        """Apply an operation once for each distinct combination of its arguments' elements."""
        shape = np.broadcast_shapes(*(x.shape for x in args))
        args = [x.at(compact(x.index)) for x in args]
        codes = [_codes(x) for x in args]
        if primitive is where:  # An arm that is known not to be chosen makes no difference.
            test = facts_of(args[0])
            codes[1:] = np.where(test == 0, 0, codes[1]), np.where(abs(test) > 0, 0, codes[2])
        keys = np.zeros((), np.int64)
        for code, x in zip(codes, args, strict=True):
            if keys.max() >= 2**31:  # Number them afresh, or the product could overflow.
                keys = _groups(keys)[1]
            keys = keys * len(x.facts) + code
        firsts, groups = _groups(keys)
        is_pooled = _LEAST_SAVING * len(firsts) <= keys.size
        if is_pooled:
            args = [x.at(compact(np.broadcast_to(x.index, keys.shape).flat[firsts])) for x in args]
        facts = _deduced(primitive, *map(facts_of, args))
        if np.isfinite(facts).all():
            return np.broadcast_to(facts.ravel()[groups] if is_pooled else facts, shape)
        if (~np.isnan(facts)).sum() >= max(_FEWEST_KNOWN, facts.size / _LEAST_SAVING):
            result = self._sparse(primitive, args, facts)
        else:
            result = self._own_pool(primitive(*map(whole, args)), facts)
        index = result.index.ravel()[groups] if is_pooled else result.index
        return result.at(np.broadcast_to(index, shape))

    def _sparse(self, primitive: Elementwise, args: list[Pooled], facts: np.ndarray) -> Pooled:
        """Compute the unknown results apart from the others, so that they stay one dense array."""
        index = np.array([np.broadcast_to(x.index, facts.shape).ravel() for x in args])
        flat, places = facts.ravel(), np.empty(facts.size, np.intp)

        def computed(cells: np.ndarray) -> Pooled:
            operands = (_selected(x, at) for x, at in zip(args, index[:, cells], strict=True))
            return self._own_pool(broadcasted(primitive(*operands), cells.shape), flat[cells])

        kinds = np.isnan(flat), flat == NOT_FINITE, np.isfinite(flat)
        unknown, faulty, known = map(np.flatnonzero, kinds)
        pieces = [computed(unknown)] if unknown.size else []
        if faulty.size:  # They may be NaN or either infinity.
            firsts, groups = equal_columns(index[:, faulty])
            pieces.append(computed(faulty[firsts]).at(groups))
        result = self._joined([*pieces, self.lift(flat[known])] if known.size else pieces)
        places[np.r_[unknown, faulty, known]] = result.index
        return result.at(places.reshape(facts.shape))

    def _joined(self, pieces: list[Pooled]) -> Pooled:
        owners = list({id(x.pool): x for x in pieces}.values())
        pools = [x.pool for x in owners]
        start = dict(zip(map(id, pools), starts_of(pools), strict=True))
        index = np.concatenate([x.index + start[id(x.pool)] for x in pieces], axis=None)
        return Pooled(self, concatenate(*pools), index, np.concatenate([x.facts for x in owners]))

    def _reduced(self, primitive: Primitive, x: Pooled, axes: Shape) -> Array:
        shape = primitive.shape(x, axes=axes)
        rows = np.moveaxis(x.index, axes, range(len(axes))).reshape(-1, math.prod(shape))
        facts = primitive(x.facts[rows], axes=(-2,)).ravel()
        if primitive is reduce_sum:
            facts[(x.facts[rows] == NOT_FINITE).any(axis=0)] = NOT_FINITE
        elif (x.facts == NOT_FINITE).any():
            facts[:] = UNKNOWN
        if np.isfinite(facts).all():
            return facts.reshape(shape)
        firsts, groups = equal_columns(rows)
        if primitive is reduce_sum and len(firsts) == 1:
            used, counts = np.unique(rows[:, 0], return_counts=True)
            value = total(picked(x.pool, used) * counts.astype(float))
        elif _LEAST_SAVING * len(firsts) <= len(groups):
            value = primitive(picked(x.pool, rows[:, firsts]), axes=(-2,))
        else:
            return self._own_pool(primitive(whole(x), axes=axes), facts)
        return Pooled(self, value, groups.reshape(shape), facts[firsts])


def _selected(x: Pooled, index: np.ndarray) -> Array:
    """Return some positions of a pool, as constants if they are known."""
    facts = x.facts[index]
    return compact(facts) if np.isfinite(facts).all() else picked(x.pool, compact(index))


def _codes(x: Pooled) -> np.ndarray:
    """Return the position of each element, but one and the same for those known to be equal."""
    codes = np.arange(len(x.facts))
    if (known := np.flatnonzero(np.isfinite(x.facts))).size:
        firsts, groups = _groups(x.facts[known].view(np.int64))
        codes[known] = known[firsts][groups]
    return np.asarray(codes[x.index])


def _deduced(primitive: Elementwise, *facts: np.ndarray) -> np.ndarray:
    """Return what is known of an operation's results. A parameter is taken to be finite."""
    facts = tuple(np.broadcast_arrays(*facts))
    if primitive is where:
        test, a, b = facts
        return np.where(np.isfinite(test), np.where(test, a, b), np.where(a == b, a, UNKNOWN))
    result = np.full(facts[0].shape, UNKNOWN)
    if (known := functools.reduce(np.logical_and, map(np.isfinite, facts))).any():
        result[known] = facts_of(primitive(*(x[known] for x in facts)))
    if primitive in (multiply, chain, logical_and):
        result[(facts[0] == 0) | (facts[1] == 0)] = 0
    if primitive in (add, subtract, multiply):
        result[(facts[0] == NOT_FINITE) | (facts[1] == NOT_FINITE)] = NOT_FINITE
    return result


def _groups(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return where each distinct integer first occurs, and the number of each among those."""
    import pandas as pd  # Its hash table takes linear time, where NumPy would sort.

    groups, distinct = pd.factorize(np.ravel(keys))
    firsts = np.empty(len(distinct), np.intp)
    firsts[groups[::-1]] = np.arange(size_of(keys))[::-1]
    return firsts, groups.reshape(np.shape(keys))


def equal_columns(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Group the columns of a table of integers, as `_groups` does numbers."""
    firsts, groups = _groups(np.random.default_rng(0).integers(2**62, size=len(rows)) @ rows)
    if (rows[:, firsts[groups]] == rows).all():
        return firsts, groups
    return np.arange(len(groups)), np.arange(len(groups))  # Two columns had one hash.
