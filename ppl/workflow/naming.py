"""Label what is computed from a trace: as the user says, as pandas did, or as the trace does."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.language.layout import Layout, Variable
from ppl.language.model import Model
from ppl.traces import Labels
from ppl.workflow.fit import Axes, Fit


def axes_of(
    model: Model, layout: Layout, fit: Fit, coords: Any = None, dims: Any = None
) -> dict[str, Axes]:
    """Return the axes of each variable of the model."""
    variables = layout.variables
    shapes = {name: variable.shape for name, variable in variables.items()}
    for argument, value in ("coords", coords), ("dims", dims):
        if not isinstance(value, Mapping | None):
            raise ValueError(f"{argument} must be a dict, not {value!r}.")
    coords, dims = dict(coords or {}), dict(dims or {})
    given = Labels(shapes, None, dims)
    sizes = {dim: len(given.coords[dim]) for name in dims for dim in given.dims[name]}
    inherited: Axes = {}
    for name, variable in variables.items():
        axes = fit.axes(name)
        if axes is None or len(axes) != len(variable.shape):
            continue
        pairs = list(zip(axes, variable.shape, strict=True))
        if name not in dims:
            dims[name] = [dim if sizes.setdefault(dim, n) == n else None for dim, n in pairs]
        inherited |= {dim: axes[dim] for dim, n in pairs if len(axes[dim]) == n == sizes.get(dim)}
    named = Labels(shapes, None, dims).dims
    for name, variable in variables.items():
        if variable.has_data and variable.shape and name in fit.observed:
            is_blank = np.isnan(variable.data).all()
            if not is_blank and not fit.has_observed(variable):  # Other data has other rows.
                inherited.pop(named[name][0], None)
    indexed = index_coords(model, layout, named)
    labels = Labels(shapes, inherited | indexed | coords, dims)
    return {name: {dim: labels.coords[dim] for dim in labels.dims[name]} for name in shapes}


def index_coords(model: Model, layout: Layout, dims: Mapping[str, tuple[str, ...]]) -> Axes:
    """Return the pandas index of each variable that is data, by the name of its first axis."""
    coords = {}
    for name, axes in dims.items():
        index = _index_of(model, layout.variables[name]) if axes else None
        # Counting from 0 says nothing, and labels that repeat cannot tell rows apart.
        if index is not None and index.is_unique and not np.array_equal(index, range(len(index))):
            coords[axes[0]] = np.asarray(
                index if getattr(index, "tz", None) is None else index.tz_localize(None)
            )
    return coords


def _index_of(model: Model, variable: Variable) -> Any:
    """Return a variable's own index, its frame's, or if it has no data that of its predictors."""
    indexes = {k: index for k, index in model._indexes.items() if len(index) == variable.shape[0]}
    if variable.is_open or (variable.has_data and np.isnan(variable.data).all()):
        return indexes.get(variable.name, next(iter(indexes.values()), None))
    if not variable.has_data or variable.is_computed:
        return None
    return indexes.get(variable.name, indexes.get(variable.name.rpartition(".")[0]))
