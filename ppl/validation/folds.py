"""Divide the rows of an observed variable into folds."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ppl.language.data.axes import axes_of, require_paired
from ppl.language.data.factors import Factor
from ppl.language.data.table import BoundFrame
from ppl.language.running.layout import OBSERVED
from ppl.workflow.likelihood import Scores
from samplers.settings import require_count

_FOLDS = 10


def folds_of(
    scores: Scores, name: str, folds: int | None, groups: Any, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return the numbers of the terms in each fold. The groups are dealt out at random."""
    size = scores.observed[name][0].size
    codes = np.arange(size) if groups is None else _codes(scores, name, groups)
    count = codes.max() + 1
    if folds is None:
        folds = min(_FOLDS, count) if groups is None else count
    require_count("folds", folds)
    if not 2 <= folds <= count:
        units = "rows" if groups is None else "groups"
        raise ValueError(
            f"{name} has {count} {units}, which cannot make {folds} folds, 2 at least."
        )
    fold = (rng.permutation(count) % folds)[codes]
    return [np.flatnonzero(fold == number) for number in range(folds)]


def _codes(scores: Scores, name: str, groups: object) -> np.ndarray:
    """Number the group of each term. Labels may cover the leading axes of the data only."""
    variable, key = scores.layout.variables.get(name), (OBSERVED, name)
    shape = variable.shape if variable else scores.terms[key].shape[1:]
    if isinstance(groups, str):
        groups = _column(scores, groups)
    for own, theirs in zip(
        axes_of(groups, "groups"), variable.axes if variable else (), strict=False
    ):
        if own and theirs:
            require_paired(theirs, own)
    labels = np.asarray(groups.raw if isinstance(groups, Factor) else groups)
    if not labels.ndim or labels.shape != shape[: labels.ndim]:
        raise ValueError(
            f"groups needs a label for each row of {name}, which has shape {shape}, but has shape "
            f"{labels.shape}."
        )
    cells = scores.run.cells.get(key, np.arange(math.prod(shape)))
    codes = pd.factorize(labels.ravel()[cells // math.prod(shape[labels.ndim :])])[0]
    if np.any(codes < 0):
        raise ValueError(f"groups has a missing label in a row where {name} is observed.")
    return codes


def _column(scores: Scores, name: str) -> Any:
    arguments = scores.model._arguments
    for label, value in arguments.items():
        column = name.removeprefix(f"{label}.")
        if isinstance(value, BoundFrame) and column in value.names:
            return value.original[column]
        if isinstance(value, dict) and column in value:
            return value[column]
    if name not in arguments:
        raise ValueError(f"groups names {name!r}, which is no argument or column of the model.")
    return arguments[name]
