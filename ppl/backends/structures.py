"""Between a nested structure and its arrays, or one flat vector of its floats."""

import copy
import dataclasses
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ppl.tracing import Traced
from ppl.tracing.records import Records

Rebuild = Callable[[Any], Any]


def leaves_of(structure: Any, is_leaf: Callable[[Any], bool]) -> tuple[list[Any], Rebuild]:
    """Return a structure's leaves, and a function that builds one like it from a list of others.

    Whatever is neither a leaf nor a container passes through untouched.
    """
    leaves: list[Any] = []

    def visit(item: Any) -> Rebuild:
        if not _has_fields(item) and is_leaf(item):
            slot = len(leaves)
            leaves.append(item)
            return lambda new: new[slot]
        children, assemble = _parts(item)
        rebuilders = [visit(child) for child in children]
        return lambda new: assemble([rebuild(new) for rebuild in rebuilders])

    return leaves, visit(structure)


def flatten(structure: Any) -> tuple[Any, Rebuild]:
    """Return the floats of a structure as a vector, and a function that puts a vector back.

    Integers, strings and anything else that holds no floats pass through untouched.
    """
    leaves, rebuild = leaves_of(structure, _holds_floats)
    shapes = [np.shape(leaf) for leaf in leaves]
    ends = np.cumsum([0, *map(np.size, leaves)]).tolist()

    def unflatten(flat: Any) -> Any:
        return rebuild(
            [
                flat[start:stop].reshape(shape).copy() if shape else flat[start]
                for start, stop, shape in zip(ends, ends[1:], shapes, strict=False)
            ]
        )

    return np.concatenate([np.zeros(0), *map(np.ravel, leaves)]), unflatten


def _holds_floats(item: Any) -> bool:
    if type(item) in (np.ndarray, np.recarray, Traced) or isinstance(item, np.generic):
        if item.dtype.kind not in "cO":
            return item.dtype.kind == "f"
    elif not isinstance(item, complex) and not hasattr(type(item), "__array__"):
        return isinstance(item, float)
    # Passed through, its numbers would look like their own gradient.
    found = (
        f"{type(item).__name__} of {item.dtype}" if hasattr(item, "dtype") else type(item).__name__
    )
    raise TypeError(
        f"There is no gradient for a {found}. Use a NumPy array of floats in its place."
    )


def _has_fields(item: object) -> bool:
    return isinstance(item, np.ndarray | np.void | Records) and item.dtype.names is not None


def _parts(item: Any) -> tuple[list[Any], Rebuild]:
    """Return a container's children, and a function that makes one like it from others."""
    if _has_fields(item):
        template = item.template if isinstance(item, Records) else item
        return [item[name] for name in item.dtype.names], lambda new: _records(template, new)
    if isinstance(item, dict):
        return list(item.values()), lambda new: _updated(item, item, new, type(item).__setitem__)
    if isinstance(item, tuple) and hasattr(item, "_make"):
        return list(item), item._make
    if isinstance(item, list | tuple):
        return list(item), type(item)
    if isinstance(item, SimpleNamespace):
        return list(vars(item).values()), lambda new: _updated(item, vars(item), new, setattr)
    if dataclasses.is_dataclass(item) and not isinstance(item, type):
        names = [field.name for field in dataclasses.fields(item)]
        # Not through the constructor, whose checks are for values and not for gradients.
        return [getattr(item, name) for name in names], lambda new: _updated(
            item, names, new, object.__setattr__
        )
    return [], lambda new: item


def _records(like: Any, columns: Sequence[Any]) -> Any:
    """Return a structured array or row with these fields, whose floats have 64 bits."""
    columns = [x if isinstance(x, Traced | Records) else np.asarray(x) for x in columns]
    names = like.dtype.names
    # The columns may have other lengths than before, as in a batch of rows.
    shape = columns[0].shape[: like.ndim]
    fields = [(name, x.dtype, x.shape[like.ndim :]) for name, x in zip(names, columns, strict=True)]
    result = np.zeros(shape, fields)
    result = result.view(np.recarray) if isinstance(like, np.recarray | np.record) else result
    if any(isinstance(x, Traced | Records) for x in columns):
        mutable = {name: x.copy()[...] for name, x in zip(names, columns, strict=True)}
        return Records(result[()], mutable)
    for name, column in zip(names, columns, strict=True):
        result[name] = column
    return result[()]


def _updated(item: Any, keys: Any, values: list[Any], assign: Callable[..., None]) -> Any:
    result = copy.copy(item)
    for key, value in zip(keys, values, strict=True):
        assign(result, key, value)
    return result
