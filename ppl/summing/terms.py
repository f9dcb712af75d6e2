"""Splitting a recorded log density into terms, by undoing the sums at the top of its graph."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ppl.primitives.core import Array, shape_of, size_of
from ppl.primitives.elementwise import add, chain, divide, multiply, subtract, where
from ppl.primitives.graph import Node, ancestors, is_a
from ppl.primitives.structure import (
    broadcasted,
    concatenate,
    gather,
    picked,
    positions,
    reduce_sum,
    reshape,
    scatter,
    starts_of,
)
from ppl.summing.dependence import Reach, has_fixed_index

_MOST_PARTS = 1000
_DISTRIBUTIVE = add, subtract, multiply, chain, divide, where


class _Part(NamedTuple):
    """Some `terms` of an array, and the flat position in it that each adds to."""

    terms: Array
    owners: np.ndarray


def summands(density: Array, integers: Node) -> list[Array]:
    """Return arrays whose elements add up to `density`, each with as few integers as can be."""
    varying, reach = {integers}, Reach(integers)
    for node in ancestors([density]):
        if any(isinstance(x, Node) and x in varying for x in node.args):
            varying.add(node)

    def varies(x: Array) -> bool:
        return isinstance(x, Node) and x in varying

    def parts(x: Array) -> list[_Part]:
        return cached(x) if varies(x) else [_Part(x, positions(shape_of(x)))]

    @cache
    def cached(node: Node) -> list[_Part]:
        found = split(node)
        if found and len(found) <= _MOST_PARTS:
            return found
        return [_Part(node, positions(node.shape))]

    def split(node: Node) -> list[_Part] | None:
        if is_a(node, reshape):
            return parts(node.args[0])
        if (targets := _targets(node)) is not None:
            return [_Part(x, targets[owners]) for x, owners in parts(node.args[0])]
        if is_a(node, concatenate):
            pieces = zip(node.args, starts_of(node.args), strict=True)
            return [_Part(x, start + at) for piece, start in pieces for x, at in parts(piece)]
        if has_fixed_index(node, gather):
            return _selected(parts(node.args[0]), node)
        if not is_a(node, *_DISTRIBUTIVE) or (node.size > 1 and not joins(node)):
            return None

        def own(x: Array) -> list[_Part]:
            return parts(x if size_of(x) == node.size else broadcasted(x, node.shape))

        def beside(x: Array, owners: np.ndarray) -> Array:
            return x if size_of(x) == 1 else picked(broadcasted(x, node.shape), owners)

        if is_a(node, add, subtract):
            first, second = map(own, node.args)
            return first + [_Part(x if is_a(node, add) else -x, at) for x, at in second]
        if is_a(node, where):
            test, first, second = node.args
            return [
                *(_Part(where(beside(test, at), x, 0.0), at) for x, at in own(first)),
                *(_Part(where(beside(test, at), 0.0, x), at) for x, at in own(second)),
            ]
        core, scale = node.args
        if not is_a(node, divide) and breadth(scale) > breadth(core):
            core, scale = scale, core
        return [_Part(node.primitive(x, beside(scale, at)), at) for x, at in own(core)]

    @cache
    def joins(node: Node) -> bool:
        """Tell whether an array is linear in a sum whose terms have different integers."""
        if (targets := _targets(node)) is not None:
            reach.follow(node.args)
            sets = reach.sets(node.args[0]).reshape(len(targets), -1)
            one_of_each = np.zeros(node.size, np.intp)
            one_of_each[targets] = np.arange(len(targets))
            if (sets != sets[one_of_each[targets]]).any():
                return True
        elif not (
            is_a(node, reshape, concatenate, *_DISTRIBUTIVE) or has_fixed_index(node, gather)
        ):
            return False
        operands = node.args[1:] if is_a(node, where) else node.args  # It is not linear in a test.
        return any(map(joins, filter(varies, operands)))

    def breadth(x: Array) -> int:
        return sum(part.owners.size for part in parts(x)) if varies(x) else 0

    return [part.terms for part in parts(density)]


def _targets(node: Node) -> np.ndarray | None:
    """For a sum, return the flat position to which each element of its argument is added."""
    if is_a(node, reduce_sum):
        return np.broadcast_to(positions(node.shape), node.args[0].shape).ravel()
    return np.ravel(node.args[1]).astype(np.intp) if has_fixed_index(node, scatter) else None


def _selected(parts: list[_Part], selection: Node) -> list[_Part] | None:
    """Return the parts of a gather from those of its source, unless that repeats whole sums."""
    index = np.ravel(selection.args[1]).astype(np.intp)
    order, counts = np.argsort(index), np.bincount(index, minlength=size_of(selection.args[0]))
    starts, found = np.cumsum(counts) - counts, []
    for terms, owners in parts:
        repeats = counts[owners].ravel()
        if (repeats == 1).all():
            found.append(_Part(terms, order[starts[owners]]))
        elif repeats.sum() > len(index) + len(repeats):
            return None
        elif repeats.any():
            chosen = np.repeat(np.arange(len(repeats)), repeats)
            turns = np.arange(len(chosen)) - np.searchsorted(chosen, chosen)
            found.append(_Part(gather(terms, chosen), order[starts[owners].flat[chosen] + turns]))
    return found
