"""Indexing the array, list, dict or table on the left of a statement like `x[i][j] = ~...`."""

from itertools import pairwise
from typing import Any

import numpy as np

from ppl.language.data.rows import INDEXERS
from ppl.language.data.table import Table
from ppl.tracing import indexed


def pick(holder: Any, keys: tuple[Any, ...]) -> Any:
    """Return `holder[keys[0]][keys[1]]...`."""
    for key in keys:
        holder = indexed(holder, key)
    return holder


def put(value: Any, holder: Any, keys: tuple[Any, ...]) -> Any:
    """Write a value to `holder[keys[0]][keys[1]]...` if there are any keys, and return it."""
    if keys:
        pick(holder, keys[:-1])[keys[-1]] = value
    return value


def selects_member(holder: object, key: object, is_data: bool) -> bool:
    """Tell the keys that choose one of several arrays from those that index into an array."""
    if isinstance(holder, np.ndarray):
        return type(key) is str and holder.dtype.names is not None
    if isinstance(holder, Table):
        return isinstance(key, str)
    if is_data and isinstance(holder, list) and holder:
        return isinstance(holder[0], dict) or _is_ragged(holder)
    return isinstance(holder, dict)


def is_indexer(table: Table, key: object) -> bool:
    """Tell whether a key is an attribute such as `loc`, and not the name of a column."""
    return isinstance(key, str) and key in INDEXERS and key not in table


def _is_ragged(items: list[Any]) -> bool:
    shapes = (np.shape(item) for item in items if item is not None)
    return any(first != second for first, second in pairwise(shapes))
