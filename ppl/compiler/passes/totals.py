"""Running totals: a cycle of additions, of which only the last results are used, is a sum."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ppl.compiler.passes.values import PassValues
from ppl.primitives.core import Array, align
from ppl.primitives.elementwise import add, subtract
from ppl.primitives.graph import is_a
from ppl.primitives.structure import broadcasted, concatenate, picked, reduce_sum, scatter
from ppl.tracing.control.loops.passes import PerPass


def compute_total(
    nodes: Sequence[PerPass], needed: Mapping[PerPass, np.ndarray], values: PassValues
) -> bool:
    """Compute a cycle as sums, and tell whether that could be done."""
    if not all(is_a(node, add, subtract) for node in nodes):
        return False
    wiring = values.wiring
    firsts = np.cumsum([0, *(node.space.count * node.size for node in nodes)])
    own = [wiring.number(node) for node in nodes]
    # For each addition: the ids of the running total that it takes, and the term that it adds.
    earlier: list[Any] = []
    terms = []
    for node in nodes:
        ids = [wiring.ids(x, node.space) if isinstance(x, PerPass) else None for x in node.args]
        slots = [
            i
            for i, x in enumerate(ids)
            if x is not None and np.isin(wiring.places(x)[0], own).any()
        ]
        # Just one argument may be the running total, and it must not be the one subtracted.
        is_running = slots == [0] or (slots == [1] and node.primitive is add)
        if not is_running or node.args[slots[0]].shape != node.shape:
            return False
        earlier.append(ids[slots[0]])
        terms.append(node.args[1 - slots[0]])
    all_earlier = np.concatenate(earlier, axis=None)
    numbers, rows, elements = wiring.places(all_earlier)
    # Each addition points to the one before it, or to itself if it is the first of its chain.
    before = np.arange(firsts[-1])
    for node, number, first in zip(nodes, own, firsts, strict=False):
        is_own = numbers == number
        before[is_own] = first + rows[is_own] * node.size + elements[is_own]
    is_first = before == np.arange(len(before))
    successors = np.bincount(before[~is_first], minlength=len(before))
    is_needed = np.concatenate([np.repeat(needed[node], node.size) for node in nodes])
    if (successors + is_needed).max() > 1:  # A total is used before the end of its chain.
        return False
    chains = (np.cumsum(is_first) - 1)[_first_of_chain(before)]
    added = concatenate(*(_rows(node, x, values) for node, x in zip(nodes, terms, strict=True)))
    totals = values.take(all_earlier[is_first]) + _by_chain(added, chains)
    for node, first in zip(nodes, firsts, strict=False):
        if len(passes := np.flatnonzero(needed[node])):
            index = first + passes[:, None] * node.size + np.arange(node.size)
            values.put(node, passes, picked(totals, chains[index]))
    return True


def _first_of_chain(before: np.ndarray) -> np.ndarray:
    """Follow each pointer to the start of its chain. Every round doubles the distance covered."""
    while True:
        further = before[before]
        if np.array_equal(further, before):
            return before
        before = further


def _rows(node: PerPass, term: Array, values: PassValues) -> Array:
    rows, has_rows = values.fetch(term, node.space, np.arange(node.space.count))
    rows = align(rows, len(node.shape)) if has_rows else rows
    return broadcasted(rows if node.primitive is add else -rows, (node.space.count, *node.shape))


def _by_chain(terms: Array, chains: np.ndarray) -> Array:
    """Sum the terms of each chain. Chains of one length make a table, which needs no scatter."""
    counts = np.bincount(chains)
    if counts.min() < counts.max():
        return scatter(terms, chains, size=len(counts))
    order = np.argsort(chains, kind="stable").reshape(len(counts), -1)
    return picked(reduce_sum(picked(terms, order), axes=(-1,)), np.arange(len(counts)))
