"""The No-U-Turn transition, without recursion and with few copies.

A doubling adds leaves 0, 1, 2, ... Leaf `n` completes one subtree for each trailing one in its
binary form, and is the first leaf of a subtree for each trailing zero. A momentum is needed only
until the largest such subtree is merged, so that count names a row which is free just long enough.
"""

import math

from samplers.kernel import layout
from samplers.kernel.dialect import (
    Pointer,
    broadcast,
    is_stopped,
    native,
    row,
    total,
    trailing_zeros,
)
from samplers.kernel.generator import uniform
from samplers.kernel.hamiltonian import (
    DIVERGENCE,
    END_MOMENTUM,
    END_POSITION,
    copy,
    is_divergence,
    launch,
)
from samplers.kernel.layout import ChainMemory
from samplers.kernel.leaf import add_leaf

# A subtree is the addresses of its first momentum, its last momentum and their sum over all leaves.
Subtree = tuple[Pointer, Pointer, Pointer]

# Keeps sums of weights finite. Only a chain that is still falling towards the target gets here.
_LARGEST_LOG_WEIGHT = 600.0


@native
def _momentum(chain: ChainMemory, leaf: int) -> Pointer:
    """Return the row that holds the momentum of a leaf of the current doubling."""
    if leaf == 0:
        return row(chain, layout.LEVELS)
    parity = leaf & 1
    return row(chain, layout.LEVELS + layout.LEVEL_ROWS * trailing_zeros(leaf + parity) + parity)


@native
def _momentum_sum(chain: ChainMemory, level: int) -> Pointer:
    """Return the row that holds the sum over the latest subtree of `2 ** level` leaves."""
    return row(chain, layout.LEVELS + layout.LEVEL_ROWS * level + 2)


@native
def _merge_leaves(chain: ChainMemory, left: Pointer, right: Pointer, merged: Pointer) -> bool:
    """Do what `_merge` does for two single leaves, whose three spans are one."""
    at_left = at_right = broadcast(0.0)
    for i in range(chain.blocks):
        whole = left[i] + right[i]
        at_left += whole * left[i]
        at_right += whole * right[i]
        merged[i] = whole
    return min(total(at_left), total(at_right)) <= 0


@native
def _merge(chain: ChainMemory, left: Subtree, right: Subtree, merged: Pointer) -> bool:
    """Write the sum of momenta over two adjacent subtrees, and return whether they turn back.

    Besides the whole, each subtree is tested with the nearest leaf of the other. Without that, a
    trajectory that has gone once round a nearly normal target looks straight again.
    """
    left_first, left_last, left_sum = left
    right_first, right_last, right_sum = right
    a = b = c = d = e = f = broadcast(0.0)
    for i in range(chain.blocks):
        whole = left_sum[i] + right_sum[i]
        a += whole * left_first[i]
        b += whole * right_last[i]
        longer_left = left_sum[i] + right_first[i]
        c += longer_left * left_first[i]
        d += longer_left * right_first[i]
        longer_right = right_sum[i] + left_last[i]
        e += longer_right * left_last[i]
        f += longer_right * right_last[i]
        merged[i] = whole
    return min(total(a), total(b), total(c), total(d), total(e), total(f)) <= 0


@native
def _completes_a_turn(chain: ChainMemory, leaf: int) -> bool:
    """Merge every subtree that ends at an odd `leaf`, and return whether any turns back."""
    levels = trailing_zeros(leaf + 1)
    last, merged = _momentum(chain, leaf), _momentum_sum(chain, levels)
    first = _momentum(chain, leaf - 1)
    turned = _merge_leaves(chain, first, last, merged)
    level = 1
    while level < levels and not turned:
        size = 1 << level
        left_first = _momentum(chain, leaf + 1 - 2 * size)
        left = (left_first, _momentum(chain, leaf - size), _momentum_sum(chain, level))
        turned = _merge(chain, left, (first, last, merged), merged)
        first = left_first
        level += 1
    return turned


@native
def _double(
    chain: ChainMemory, end: int, step: float, start_energy: float, energy: float
) -> tuple[float, float, float, float]:
    """Add `2 ** tree_depth` leaves at an end that has `energy`, and pick one by its weight.

    The pick is left in the CANDIDATE rows. Returns the total weight, or -1 if the leaves fail or
    turn back among themselves, the pick's log density and energy, and the end's new energy.
    """
    diagnostics, failed = chain.diagnostics, (-1.0, 0.0, 0.0, 0.0)
    weight_sum = candidate_density = candidate_energy = 0.0
    previous = row(chain, end + END_MOMENTUM)
    for leaf in range(1 << diagnostics.tree_depth):
        momenta = (previous, _momentum(chain, leaf))
        is_sound, log_density, energy, first_energy = add_leaf(chain, end, step, momenta, energy)
        previous = momenta[1]
        diagnostics.n_steps += 1
        if not is_sound or is_stopped(chain):
            return failed
        if energy - start_energy > DIVERGENCE:
            diagnostics.diverging = is_divergence(chain, log_density)
            return failed

        weight = math.exp(min(start_energy - energy, _LARGEST_LOG_WEIGHT))
        acceptance = weight if first_energy == energy else math.exp(start_energy - first_energy)
        diagnostics.acceptance_rate += min(acceptance, 1.0)
        if leaf & 1 and _completes_a_turn(chain, leaf):
            return failed
        weight_sum += weight
        if uniform(chain) * weight_sum <= weight:
            copy(chain, row(chain, end + END_POSITION), row(chain, layout.CANDIDATE_POSITION))
            copy(chain, row(chain, layout.NEW_GRADIENT), row(chain, layout.CANDIDATE_GRADIENT))
            candidate_density, candidate_energy = log_density, energy
    return weight_sum, candidate_density, candidate_energy, energy


@native
def nuts(chain: ChainMemory) -> tuple[bool, float]:
    """Return whether the chain moves, to the point left in the CHOSEN rows, and its density."""
    diagnostics = chain.diagnostics
    diagnostics.energy = start_energy = launch(chain)
    forward, backward = layout.ENDS, layout.ENDS + layout.END_ROWS
    for offset in range(layout.END_ROWS):
        copy(chain, row(chain, forward + offset), row(chain, backward + offset))
    tree_sum = row(chain, layout.MOMENTUM_SUM)
    copy(chain, row(chain, forward + END_MOMENTUM), tree_sum)

    moved, turned, step = False, False, chain.state.step_size
    chosen_density, tree_weight = 0.0, 1.0
    forward_energy = backward_energy = start_energy
    while not turned and diagnostics.tree_depth < chain.orders.max_depth:
        if uniform(chain) < 0.5:
            end, other_end = forward, backward
            doubling = _double(chain, end, step, start_energy, forward_energy)
            weight, log_density, energy, forward_energy = doubling
        else:
            end, other_end = backward, forward
            doubling = _double(chain, end, -step, start_energy, backward_energy)
            weight, log_density, energy, backward_energy = doubling
        if weight < 0:
            break

        # Favouring the new half, beyond its share of the weight, makes for longer jumps.
        if uniform(chain) * tree_weight < weight:
            copy(chain, row(chain, layout.CANDIDATE_POSITION), row(chain, layout.CHOSEN_POSITION))
            copy(chain, row(chain, layout.CANDIDATE_GRADIENT), row(chain, layout.CHOSEN_GRADIENT))
            moved, chosen_density, diagnostics.energy = True, log_density, energy
        tree_weight += weight

        depth = diagnostics.tree_depth
        first, last = row(chain, layout.LEVELS), _momentum(chain, (1 << depth) - 1)
        new = (first, last, _momentum_sum(chain, depth) if depth else last)
        inner = row(chain, end + END_MOMENTUM)
        old = (row(chain, other_end + END_MOMENTUM), inner, tree_sum)
        turned = _merge(chain, old, new, tree_sum)
        copy(chain, last, inner)
        diagnostics.tree_depth += 1

    diagnostics.reached_max_depth = diagnostics.tree_depth == chain.orders.max_depth and not turned
    diagnostics.acceptance_rate /= diagnostics.n_steps
    return moved, chosen_density
