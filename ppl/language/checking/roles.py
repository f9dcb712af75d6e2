"""Decide, for each entry of a statement, whether it is latent, observed, fixed or left out."""

from typing import Any

import numpy as np

from distributions import Distribution
from ppl.errors import Location
from ppl.language.messages import brief, fault, first_position
from ppl.language.running.layout import (
    FIXED,
    LATENT,
    LEFT_OUT,
    MIXED,
    OBSERVED,
    Shape,
    Statement,
    is_smooth,
)


def check_shape(name: str, location: Location, distribution: Distribution, shape: Shape) -> None:
    """Require that the distribution broadcasts up to `shape`, and not the other way."""
    event = distribution.event_shape
    own = distribution.batch_shape + event
    fits = len(own) <= len(shape) and shape[len(shape) - len(event) :] == event
    if fits and all(size in (1, full) for size, full in zip(own[::-1], shape[::-1], strict=False)):
        return
    raise fault(
        location,
        f"{name} has shape {shape}, but its distribution {brief(distribution)} has shape {own}.",
        "A distribution broadcasts up to its value, never the value up to the distribution. "
        "Reshape or index one of them; .ravel() turns (n, 1) into (n,).",
    )


def assign_roles(
    statement: Statement, distribution: Distribution, data: Any, fixed: Any, fills: bool
) -> int:
    """Set the roles of a statement's entries, and return how many are missing data.

    With `fills`, no missing entry is left out.
    """
    if not statement.reads_data and statement.given is None:
        _measure(statement, distribution)
        return 0
    known = statement.known(data)
    is_missing = known != known
    if statement.given is None and not (is_missing.any() if statement.shape else is_missing):
        statement.role = OBSERVED
        return 0
    roles = np.full(statement.shape, OBSERVED, np.int8)
    roles[is_missing] = LATENT if fills or is_smooth(distribution) else LEFT_OUT
    if statement.given is not None:
        if not statement.reads_data:
            roles[~statement.covered] = LATENT
        roles[fixed] = FIXED
    present = np.unique(roles)
    statement.role = int(present[0]) if len(present) == 1 else MIXED
    statement.roles = roles
    _check_events(statement, distribution)
    if LATENT in present:
        _measure(statement, distribution)
    return int(np.sum(is_missing))


def hold_out(statement: Statement, distribution: Distribution, marks: np.ndarray) -> None:
    """Leave out each event that has a marked entry; of a lone vector, those entries."""
    is_lone = statement.variable.is_one_vector
    axes = () if is_lone else tuple(range(-len(distribution.event_shape), 0))
    roles = np.int8(statement.role) if statement.roles is None else statement.roles
    roles = np.where(np.any(marks, axes, keepdims=True), LEFT_OUT, roles)
    statement.roles = np.broadcast_to(roles, statement.shape)
    statement.is_held_out = statement.role == OBSERVED
    statement.role = LEFT_OUT if np.all(roles == LEFT_OUT) else MIXED
    statement.size = 0
    if np.any(roles == LATENT):
        _measure(statement, distribution)


def _check_events(statement: Statement, distribution: Distribution) -> None:
    """Refuse an event that is known only in part, unless the rest can be sampled freely."""
    event_ndim = len(distribution.event_shape)
    axes = tuple(range(-event_ndim, 0))
    split = statement.event_roles(event_ndim) != np.min(statement.roles, axis=axes)
    if not split.any():
        return
    label = statement.label(first_position(split))
    if np.any(statement.roles[split] == FIXED):
        problem = f"{label} is one draw of {brief(distribution)}, so part of it cannot be fixed."
        raise fault(statement.location, problem, "Fix all of it, or use condition.")
    if not _is_unconstrained(distribution):
        raise fault(
            statement.location,
            f"{label} is known only in part, but {brief(distribution)} ties its entries "
            f"together: it produces {distribution.support}.",
            "Give all of its entries, or leave all of them missing.",
        )


def _is_unconstrained(distribution: Distribution) -> bool:
    if not is_smooth(distribution):
        return False
    bijector = distribution.support.bijector
    shape = bijector.inverse_shape(distribution.batch_shape + distribution.event_shape)
    probe = -np.arange(1.0, np.prod(shape) + 1).reshape(shape)
    return np.array_equal(bijector.forward(probe), probe)


def _measure(statement: Statement, distribution: Distribution) -> None:
    """Find the unconstrained coordinates that a statement's latent entries need."""
    if not is_smooth(distribution):
        return
    support = distribution.support
    shape = statement.shape and tuple(support.bijector.inverse_shape(statement.shape))
    statement.unconstrained_shape = shape
    if statement.role == LATENT:
        statement.size = int(np.prod(shape)) if shape else 1
        return
    free = statement.roles == LATENT
    if shape != statement.shape:
        events = statement.event_roles(len(distribution.event_shape)) == LATENT
        free = np.broadcast_to(events[(..., *[None] * (len(shape) - events.ndim))], shape)
    statement.free, statement.size = free, int(free.sum())
