"""Tell whether the rows of new data are the fitted ones: by their labels, or else by their data."""

from typing import Any, Literal

import numpy as np

from ppl.language.data.axes import is_counting, labels_of
from ppl.language.data.coding import checksum
from ppl.language.data.factors import Factor
from ppl.language.running.layout import Layout, Variable
from ppl.workflow.fit import Fit


def other_rows(variable: Variable, layout: Layout, fit: Fit) -> Literal["labels", "data"] | None:
    """Say what shows that a latent runs over rows which do not start with the fitted ones."""
    old, first = fit.shape_of(variable.name), next(iter(variable.axes), None)
    if not old or (first and first.is_levels):
        return None
    then, now = old[0], variable.shape[0]
    kept = list(_kept_rows(layout, fit, then, now).values())
    if kept and all(kept):
        return None
    fitted = [x[x.dims[0]].to_index() for x in fit.observed.values() if x.shape[:1] == (then,)]
    present = [
        axis.labels for axis in layout.axes if not axis.is_levels and len(axis.labels) == now
    ]
    before, after = (labels_of(x[0]) if fitted and present else None for x in (fitted, present))
    if before is not None and after is not None:
        return None if np.array_equal(before, after[:then]) else "labels"
    if not kept or any(kept):
        return None
    return "data" if before is None and after is None else "labels"


def fitted_rows(variable: Variable, layout: Layout, fit: Fit, data: np.ndarray) -> np.ndarray:
    """Return the row of the fitted `data` that each row of an observed variable is, or -1."""
    import pandas as pd

    then, now = len(data), variable.shape[0]
    old = pd.Index(next(iter(fit.axes(variable.name).values())))
    source = np.where(np.arange(now) < then, np.arange(now), -1)
    if variable.labels is not None:
        by_label = old.get_indexer(pd.Index(variable.labels))
        if not is_counting(old) and (by_label >= 0).any():
            return by_label
        if variable.labels.dtype.kind == old.dtype.kind:
            source = by_label
    # Positions, and the numbers that pandas makes up, prove nothing unless the data agrees.
    known: Any = ()
    if variable.has_data:
        shared = (slice(None), *map(slice, np.minimum(data.shape[1:], variable.shape[1:])))
        pairs = np.array([variable.data[source >= 0][shared], data[source[source >= 0]][shared]])
        known = pairs[:, ~np.isnan(pairs).any(axis=0)]
    if np.size(known):
        agrees = np.allclose(known[0], known[1], rtol=1e-9, atol=0)
    else:
        kept = _kept_rows(layout, fit, then, now)
        agrees = all(is_kept or name in fit.observed for name, is_kept in kept.items())
    return source if agrees else np.full(now, -1)


def _kept_rows(layout: Layout, fit: Fit, then: int, now: int) -> dict[str, bool]:
    """Tell, for each array of data that has gone from `then` rows to `now`, if it kept them."""
    found = {}
    for name, value in layout.recoder.data.items():
        value = value.raw if isinstance(value, Factor) else value
        length, total = fit.coding.rows.get(name, (None, None))
        if (length, *np.shape(value)[:1]) == (then, now) and not np.isnan(value).all():
            found[name] = checksum(value[:then]) == total
    return found
