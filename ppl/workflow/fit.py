"""Read the draws in a trace of either ArviZ generation, and return it with more groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.language.data.coding import ATTRIBUTE, Coding
from ppl.language.running.layout import Variable
from ppl.traces import Trace
from ppl.traces.container import WITH_GAPS, observed_in
from ppl.traces.labels import SAMPLE_DIMS

#: The names of an array's own axes, with the labels along each.
Axes = dict[str, np.ndarray]
Group = dict[str, tuple[np.ndarray, Axes]]


class Fit:
    """The draws of a trace, with its chains laid end to end, and the data behind them.

    They are the posterior's, or in a trace that has none the prior's.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.is_prior = _group(trace, "posterior") is None
        self.posterior = _group(trace, "prior" if self.is_prior else "posterior")
        if self.posterior is None or not set(SAMPLE_DIMS) <= set(self.posterior.dims):
            raise ValueError(
                "Expected a trace whose posterior or prior group has the dimensions chain and "
                f"draw, as sample returns, but got {type(trace).__name__} without one."
            )
        self.observed = observed_in(trace)
        self.shape = tuple(self.posterior.sizes[dim] for dim in SAMPLE_DIMS)
        self.count = self.shape[0] * self.shape[1]
        if not self.count:
            raise ValueError("The trace holds no draws.")
        text = self.posterior.attrs.get(ATTRIBUTE)
        self.coding = Coding() if text is None else Coding.decode(text)

    def __contains__(self, name: str) -> bool:
        return name in self.posterior.data_vars

    def draws(self, name: str) -> np.ndarray:
        """Return a row for each draw of a variable."""
        values = self.posterior[name].transpose(*SAMPLE_DIMS, ...).values
        return values.reshape(self.count, *values.shape[2:])

    def shape_of(self, name: str) -> tuple[int, ...] | None:
        """Return the shape that a variable has in the trace, if it is there."""
        is_held = name in self or name in self.observed
        return tuple(map(len, self.axes(name).values())) if is_held else None

    def has_observed(self, variable: Variable) -> bool:
        """Tell whether the trace lists the very data that a variable has now."""
        data = self.observed.get(variable.name)
        return data is not None and np.array_equal(data.values, variable.data, equal_nan=True)

    def axes(self, name: str) -> Axes:
        """Return the axes that a variable has in the trace; none if it is not there."""
        array = self.posterior[name] if name in self else self.observed.get(name)
        return {} if array is None else _axes(array)

    def named_as_in(self, group: str, name: str, axes: Axes) -> Axes:
        """Return the axes that a group has for a variable, if they are these by another name."""
        array = getattr(_group(self._trace, group), "data_vars", {}).get(name)
        held = {} if array is None else _axes(array)
        is_same = len(held) == len(axes) and all(map(np.array_equal, held.values(), axes.values()))
        return held if is_same and f"{name}_observed" in held | axes else axes

    def constants(self) -> Group:
        """Return what `constant_data` holds beside the observed data: its gaps and censoring."""
        arrays = getattr(_group(self._trace, "constant_data"), "data_vars", {})
        names = [name for name in arrays if name.removesuffix(WITH_GAPS) in self.observed]
        return {name: (arrays[name].values, _axes(arrays[name])) for name in names}

    def with_groups(self, groups: Mapping[str, Group]) -> Trace:
        """Return a copy of the trace in which these groups, unless empty, are new or replaced.

        The copy shares the arrays of the other groups.
        """
        import xarray as xr

        trace = self._trace
        datasets = {}
        for group, arrays in groups.items():
            leading = () if group.endswith("_data") else SAMPLE_DIMS
            variables, coords = {}, {dim: self.posterior[dim].values for dim in leading}
            for name, (values, axes) in arrays.items():
                shape = (*self.shape[: len(leading)], *map(len, axes.values()))
                dims = list(leading)
                for dim, labels in axes.items():
                    # Two variables that shared an axis may now have different entries along it.
                    is_shared = np.array_equal(coords.get(dim, labels), labels)
                    dims.append(dim if is_shared else f"{name}_{dim}")
                    coords[dims[-1]] = labels
                variables[name] = dims, np.reshape(values, shape)
            if variables:
                datasets[group] = xr.Dataset(variables, coords, dict(self.posterior.attrs))
        # Constant data describes the data that was passed, so none that is older may stay.
        dropped = groups.keys() & {"constant_data"}
        if hasattr(trace, "children"):
            copy = trace.drop_nodes(dropped, errors="ignore")
            for group, dataset in datasets.items():
                copy[group] = xr.DataTree(dataset)
            return copy
        others = {group: trace[group].copy() for group in trace.groups() if group not in dropped}
        return type(trace)(attrs=dict(trace.attrs), **others | datasets)


def _axes(array: Any) -> Axes:
    return {dim: array[dim].values for dim in array.dims if dim not in SAMPLE_DIMS}


def _group(trace: Trace, name: str) -> Any:
    group: Any = getattr(trace, name, None)
    return group.to_dataset() if hasattr(group, "children") else group
