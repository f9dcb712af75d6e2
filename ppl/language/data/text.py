"""Finding the factors among the ways in which people hold data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ppl.errors import calling_location
from ppl.language.data.arrays import NotNumeric, is_instance, is_missing
from ppl.language.data.factors import Factor, with_gaps
from ppl.language.data.levels import NUMERAL, Levels, Size, label_of
from ppl.language.messages import brief, fault
from ppl.tracing import Traced


def levels(factor: object) -> int:
    """Return how many levels a text column or a Categorical has.

    As a size, in `.expand(...)` or `np.zeros(...)`, it also names and labels that axis.
    """
    if not isinstance(factor, Factor):
        found = as_factor(factor, name := str(getattr(factor, "name", None) or "level"))
        if found is None:
            raise fault(
                calling_location(),
                f"levels needs text or a Categorical, not {brief(factor)}.",
                'If these numbers are labels, convert them with .astype("category") before you '
                "call the model.",
            )
        factor = found
        factor.levels.source = name
    factor.levels.is_counted = factor.levels.is_read = True
    size = Size(len(factor.levels.labels))
    size.axis = factor.levels.axis
    return size


def as_factor(value: Any, column: str = "") -> Factor | None:
    """Return a Categorical or an array of text as a factor, and None for anything else."""
    if isinstance(value, Traced):
        return None
    if is_instance(value, "pandas", "Series", "Index"):
        value = value.array
    elif is_instance(value, "xarray", "DataArray"):
        value = value.data
    if is_instance(value, "pandas", "Categorical"):
        labels = tuple(map(label_of, value.categories))
        if any(isinstance(label, str) for label in labels):  # A trace's labels have one type.
            labels = tuple(map(str, labels))
        own = Levels(labels, False, bool(value.ordered), column=column)
        return Factor(with_gaps(value.codes), own)
    if is_instance(value, "polars", "Series") and is_instance(value.dtype, "polars", "Enum"):
        own = Levels(tuple(value.dtype.categories), False, True, column=column)
        return Factor(with_gaps(value.to_physical().cast(int).fill_null(-1).to_numpy()), own)
    if isinstance(value, list | tuple):
        cells = np.array(value, object) if _starts_with_text(value) else np.zeros(0)
    else:
        cells = np.asarray(value) if hasattr(type(value), "__array__") else np.zeros(0)
    if cells.dtype.kind not in "UOT" or not any(isinstance(cell, str) for cell in cells.flat):
        return None
    return _from_text(cells, column)


def _starts_with_text(items: Sequence[Any]) -> bool:
    """Tell whether a list holds text, itself or in its first row."""
    kinds = set(map(type, items))
    is_nested = bool(items) and isinstance(items[0], list | tuple)
    return any(issubclass(k, str) for k in kinds) or (is_nested and _starts_with_text(items[0]))


def _from_text(cells: np.ndarray, column: str) -> Factor:
    import pandas as pd

    try:
        codes, found = pd.factorize(cells.astype(object).ravel())
    except TypeError:  # A ragged list.
        raise NotNumeric(cells.tolist()) from None
    # A blank cell is how a spreadsheet leaves a level out.
    texts = ["" if is_missing(x) or not str(x).strip() else str(x) for x in found]
    labels = tuple(sorted(set(texts) - {""}))
    own = Levels(labels, True, column=column)
    codes = np.array([own.codes.get(text, -1) for text in [*texts, ""]])[codes]
    is_numeral = np.array([bool(NUMERAL.fullmatch(label)) for label in labels] + [False])
    own.looks_numeric = bool(0 < 2 * is_numeral[codes].sum() >= np.count_nonzero(codes >= 0))
    return Factor(with_gaps(codes.reshape(cells.shape)), own)
