"""The names of a trace's dimensions, and the labels along them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

SAMPLE_DIMS = ("chain", "draw")
Shapes = Mapping[str, tuple[int, ...]]


class Labels:
    """A user's `coords` and `dims`, checked against the shapes of the model's variables.

    `dims` maps each variable to a name for every axis, and `coords` maps each of those names to
    its labels. An axis that the user left out is `{variable}_dim_{axis}`, counted from 0.
    """

    def __init__(
        self,
        shapes: Shapes,
        coords: Mapping[str, Any] | None = None,
        dims: Mapping[str, str | Sequence[str | None]] | None = None,
        attrs: Mapping[str, str] | None = None,
    ) -> None:
        #: What else the trace must record of its data's labels.
        self.attrs = dict(attrs or {})
        coords, dims = _mapping("coords", coords), _mapping("dims", dims)
        for name in dims.keys() - shapes.keys():
            raise ValueError(f"dims names {name!r}, but the variables are {', '.join(shapes)}.")
        self.dims = {name: _axis_names(name, shapes[name], dims.get(name)) for name in shapes}
        self.coords = {dim: _axis_labels(dim, labels) for dim, labels in coords.items()}

        sources = {dim: f"coords[{dim!r}] has" for dim in coords}
        for name, shape in shapes.items():
            for dim, size in zip(self.dims[name], shape, strict=True):
                labels = self.coords.setdefault(dim, np.arange(size))
                source = sources.setdefault(dim, f"{name} gives it")
                if len(labels) != size:
                    raise ValueError(
                        f"{name} has {size} entries along {dim!r}, but {source} {len(labels)}."
                    )
        self._check_names()

    def _check_names(self) -> None:
        used = {dim for dims in self.dims.values() for dim in dims}
        for dim in self.coords.keys() - used:
            raise ValueError(
                f"coords labels {dim!r}, but no variable has that dimension. "
                f"Say which do, as in dims={{'theta': [{dim!r}]}}."
            )
        for name in [*self.dims, *used]:
            if name in SAMPLE_DIMS:
                raise ValueError(f"A trace keeps the name {name!r} for its own axis: rename yours.")
            if "/" in name:
                raise ValueError(f"A trace cannot hold {name!r}: choose a name without '/'.")
        for name in used & self.dims.keys():
            raise ValueError(f"{name!r} names both a variable and a dimension: rename one of them.")


def _mapping(argument: str, value: object) -> Mapping[str, Any]:
    if value is not None and not isinstance(value, Mapping):
        raise ValueError(f"{argument} must be a dict, not {value!r}.")
    return value or {}


def _axis_names(name: str, shape: tuple[int, ...], given: Any) -> tuple[str, ...]:
    if given is None:
        given = [None] * len(shape)
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if len(names) != len(shape):
        raise ValueError(
            f"dims[{name!r}] is {given!r}, but {name} has shape {shape}: "
            "give one name for each of its axes, leaving out chain and draw."
        )
    if not all(dim is None or isinstance(dim, str) for dim in names):
        raise ValueError(f"dims[{name!r}] must hold names, not {given!r}. Labels go in coords.")
    names = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(names)]
    if len(set(names)) < len(names):
        raise ValueError(f"dims[{name!r}] is {given!r}, but each axis needs a name of its own.")
    return tuple(names)


def _axis_labels(dim: str, given: Any) -> np.ndarray:
    labels = np.array(given if hasattr(given, "__array__") else _listed(given))
    if labels.ndim != 1:
        raise ValueError(f"coords[{dim!r}] must be a flat sequence of labels, not {given!r}.")
    if labels.dtype == object:
        # netCDF stores no Python objects, and saving is too late to find that out.
        items = labels.tolist()
        is_numeric = all(isinstance(item, int | float) for item in items)
        labels = np.array(items if is_numeric else list(map(str, items)))
    seen = set()
    for label in labels.tolist():
        if label in seen:
            raise ValueError(f"coords[{dim!r}] holds {label!r} twice, but labels must differ.")
        seen.add(label)
    return labels


def _listed(given: Any) -> Any:
    # A set has no order in which its labels could match the entries.
    is_sequence = isinstance(given, Iterable) and not isinstance(given, str | set | frozenset)
    return list(given) if is_sequence else given
