"""Between a nested structure of floats and one flat vector."""

import copy
import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from ppl.tracing import Traced


def flatten(structure: Any) -> tuple[Any, Callable[[Any], Any]]:
    """Return the floats of a structure as a vector, and a function that puts a vector back.

    Integers, strings and anything else that holds no floats pass through untouched.
    """
    leaves: list[Any] = []
    size = 0

    def visit(item: Any) -> Callable[[Any], Any]:
        nonlocal size
        if _holds_floats(item):
            start, shape = size, np.shape(item)
            leaves.append(np.ravel(item))
            stop = size = size + leaves[-1].size
            return lambda flat: flat[start:stop].reshape(shape).copy() if shape else flat[start]
        children, assemble = _parts(item)
        rebuilders = [visit(child) for child in children]
        return lambda flat: assemble([rebuild(flat) for rebuild in rebuilders])

    rebuild = visit(structure)
    return np.concatenate([np.zeros(0), *leaves]), rebuild


def _holds_floats(item: Any) -> bool:
    if isinstance(item, np.ndarray | np.generic | Traced):
        return item.dtype.kind == "f"
    return isinstance(item, float)


def _parts(item: Any) -> tuple[list[Any], Callable[[list[Any]], Any]]:
    """Return a container's children, and a function that makes one like it from others."""
    if isinstance(item, dict):
        return list(item.values()), lambda new: _updated(item, item, new, type(item).__setitem__)
    if isinstance(item, tuple) and hasattr(item, "_make"):
        return list(item), item._make
    if isinstance(item, list | tuple):
        return list(item), type(item)
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        names = [field.name for field in dataclasses.fields(item)]
        # Not through the constructor, whose checks are for values and not for gradients.
        return [getattr(item, name) for name in names], lambda new: _updated(
            item, names, new, object.__setattr__
        )
    return [], lambda new: item


def _updated(item: Any, keys: Any, values: list[Any], assign: Callable[..., None]) -> Any:
    result = copy.copy(item)
    for key, value in zip(keys, values, strict=True):
        assign(result, key, value)
    return result
