"""Label what is computed from a trace: as the user says, as pandas did, or as the trace does."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.language.data.axes import labels_of
from ppl.language.model import Model
from ppl.language.running.layout import Layout, Variable
from ppl.traces import Labels
from ppl.traces.labelling import labels_for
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
        if len(axes) != len(variable.shape):
            continue
        pairs = list(zip(axes, variable.shape, strict=True))
        if name not in dims:
            dims[name] = [dim if sizes.setdefault(dim, n) == n else None for dim, n in pairs]
        inherited |= {dim: axes[dim] for dim, n in pairs if len(axes[dim]) == n == sizes.get(dim)}
    named = labels_for(layout, variables.values(), None, dims).dims
    for name, variable in variables.items():
        if variable.has_data and variable.shape and name in fit.observed:
            is_blank = np.isnan(variable.data).all()
            if not is_blank and not fit.has_observed(variable):  # Other data has other rows.
                inherited.pop(named[name][0], None)
    inherited |= _predictors_labels(model, layout, named) | _moved_columns(model, layout, named)
    labels = labels_for(layout, variables.values(), coords, dims, inherited)
    return {name: {dim: labels.coords[dim] for dim in labels.dims[name]} for name in shapes}


def _predictors_labels(model: Model, layout: Layout, dims: Mapping[str, tuple[str, ...]]) -> Axes:
    """Label the rows of data that was left None by a pandas argument of their length."""
    return {
        dims[name][0]: labels
        for name, variable in layout.variables.items()
        if variable.is_open and variable.shape
        for index in model._rows().values()
        if len(index) == variable.shape[0] and (labels := labels_of(index)) is not None
    }


def _moved_columns(model: Model, layout: Layout, dims: Mapping[str, tuple[str, ...]]) -> Axes:
    """Label the axes of observed tables that were changed to the fitted order."""
    return {
        dim: np.asarray(axis.labels)
        for name, variable in layout.variables.items()
        for dim, axis, given in zip(
            dims[name], variable.axes, model._axes.get(name, ()), strict=False
        )
        if axis and given and axis.labels is not None and not axis.labels.equals(given.labels)
    }


def event_axes(
    variable: Variable, cells: np.ndarray, events: set[tuple[int, ...]], axes: Axes
) -> Axes:
    """Return the batch axes of a variable or, if only some events are observed, one axis."""
    event = next(iter(events))
    ndim, size = len(variable.shape) - len(event), math.prod(event)
    if len(events) > 1 or variable.shape[ndim:] != event or np.any(cells % size):
        return {f"{variable.name}_observed": np.arange(len(cells))}
    batch = dict(list(axes.items())[:ndim])
    if len(cells) == math.prod(variable.shape[:ndim]):
        return batch
    places = np.unravel_index(cells // size, variable.shape[:ndim])
    labels = [along[place] for along, place in zip(batch.values(), places, strict=True)]
    if ndim == 1:
        return dict(zip(batch, labels, strict=True))
    joined = [", ".join(map(str, label)) for label in zip(*labels, strict=True)]
    return {f"{variable.name}_observed": np.array(joined)}
