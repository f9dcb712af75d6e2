"""The names and labels of a trace's axes: as the user says, or else as the data does."""

from collections.abc import Iterable, Mapping
from typing import Any

from ppl.language.data.axes import Axis, is_counting, require_paired
from ppl.language.data.coding import ATTRIBUTE
from ppl.language.running.layout import Layout, Variable
from ppl.traces.labels import SAMPLE_DIMS, Labels


def labels_for(
    layout: Layout, variables: Iterable[Variable], coords: object, dims: Any, fallback: Any = None
) -> Labels:
    """Label some variables. `fallback` has coords for the axes that nothing else labels."""
    shapes = {variable.name: variable.shape for variable in variables}
    given = Labels(shapes, None, dims)
    named: dict[str, list[str]] = {}
    found: dict[str, Any] = {}
    for name in shapes:
        variable, own = layout.variables[name], list(given.dims[name])
        for number, axis in enumerate(variable.axes):
            if axis and axis.is_levels:
                if own[number] == f"{name}_dim_{number}":
                    own[number] = _free_name(axis, own, layout, found)
                found[own[number]] = axis.labels
        if variable.labels is not None:
            found.setdefault(own[0], variable.labels)
        named[name] = own
    if not isinstance(coords, Mapping | None):
        raise ValueError(f"coords must be a dict, not {coords!r}.")
    used = {dim for own in named.values() for dim in own}
    fallback = {dim: labels for dim, labels in (fallback or {}).items() if dim in used}
    record = {ATTRIBUTE: layout.coding().encode()}
    labels = Labels(shapes, fallback | found | dict(coords or {}), named, record)
    latent = {dim for name in shapes if not layout.variables[name].has_data for dim in named[name]}
    for dim in coords or ():
        axes = [axis for axis in layout.axes if dim in latent or not axis.is_levels]
        _require_aligned(dim, labels.coords[dim], axes)
    return labels


def _free_name(axis: Axis, own: list[str], layout: Layout, found: Mapping[str, Any]) -> str:
    """Return a factor's name, changed if a variable or another axis has it or no trace can."""
    stem = str(axis.name).replace("/", "_")
    if stem in layout.variables or stem in SAMPLE_DIMS:
        stem += "_level"
    name, number = stem, 1
    while name in own or not axis.labels.equals(found.get(name, axis.labels)):
        number += 1
        name = f"{stem}_{number}"
    return name


def _require_aligned(dim: str, labels: Any, axes: list[Axis]) -> None:
    """Refuse coords that have the labels of some data in another order."""
    import pandas as pd

    own = Axis(f"coords[{dim!r}]", pd.Index(labels))
    if not is_counting(own.labels) and not any(own.labels.equals(axis.labels) for axis in axes):
        for axis in axes:
            require_paired(axis, own)
