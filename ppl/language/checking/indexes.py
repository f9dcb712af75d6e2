"""Errors that say which entry of an index is at fault."""

from typing import Any

import numpy as np

from ppl.errors import calling_location
from ppl.language.data.factors import Factor
from ppl.language.messages import brief, element, fault, first_position


def entry_of(key_text: str, position: tuple[int, ...]) -> str:
    is_clear = key_text.isidentifier() or not position
    return element(key_text if is_clear else f"({key_text})", position)


def refuse_level(parts: tuple[Any, ...], holder_text: str, error: Exception) -> None:
    """Say which level of a factor in a key is missing, or how many levels there are."""
    for factor in (part for part in parts if isinstance(part, Factor)):
        source, labels = factor.levels.source, factor.levels.labels
        if np.any(gaps := factor.isna()):
            where = element(source, first_position(gaps)) if gaps.shape else f"An entry of {source}"
            problem = f"{where} is a missing level, so it selects nothing in {holder_text}."
            advice = "Drop those rows with .dropna(), or give them a level with .fillna(...)."
            raise fault(calling_location(), problem, advice) from error
        if "out of" in str(error):
            problem = (
                f"{source} has {len(labels)} levels, {brief(list(labels))}, but {holder_text} is "
                f"too short: {error}."
            )
            advice = f"Give it an entry for each level, as with .expand(levels({source}))."
            raise fault(calling_location(), problem, advice) from error


def explain_index(
    holder: Any, key: object, holder_text: str, key_text: str, error: Exception
) -> None:
    """Note on the error which entry of a one-axis index is at fault, if that can be told.

    The error is restated only once it has left the model, whose own code may catch it.
    """
    if not isinstance(key, int | float | np.number | np.ndarray) or not np.shape(holder):
        return
    key, size = np.asarray(key), len(holder)
    if key.dtype.kind == "f":
        bad, advice = np.isnan(key), "It is missing: drop those rows, or fill them in."
        if not bad.any():
            bad, advice = ~bad, "An index must be an integer: convert it with .astype(int)."
    elif key.dtype.kind == "i":
        bad = (key >= size) | (key < -size)
        advice = f"Indexes count from 0 to {size - 1}: subtract 1 from codes that start at 1."
    else:
        return
    if bad.any():
        position = first_position(bad)
        problem = (
            f"{entry_of(key_text, position)} is {key[position]}, which is out of range as an index "
            f"of {holder_text}, of length {size}."
        )
        if key.dtype.kind == "f":
            problem = problem.replace("out of range as an", "no valid")
        vars(error)["restated"] = fault(calling_location(), problem, advice)
