"""Read the draws in a trace of either ArviZ generation, and return it with more groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ppl.errors import ModelError
from ppl.language.discovery import discover
from ppl.language.layout import LATENT, Layout, Variable
from ppl.language.messages import fault
from ppl.language.model import Model
from ppl.traces import Trace
from ppl.traces.labels import SAMPLE_DIMS
from ppl.workflow.stages import Rows

#: The names of an array's own axes, with the labels along each.
Axes = dict[str, np.ndarray]


class Fit:
    """The posterior draws of a trace, with its chains laid end to end, and the data behind them."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.posterior = _group(trace, "posterior")
        if self.posterior is None or not set(SAMPLE_DIMS) <= set(self.posterior.dims):
            raise ValueError(
                "Expected a trace whose posterior group has the dimensions chain and draw, as "
                f"sample returns for any sampler but Prior(), but got {type(trace).__name__} "
                "without one."
            )
        observed = _group(trace, "observed_data")
        self.observed = {} if observed is None else dict(observed.data_vars)
        self.shape = tuple(self.posterior.sizes[dim] for dim in SAMPLE_DIMS)
        self.count = self.shape[0] * self.shape[1]
        if not self.count:
            raise ValueError("The trace holds no draws.")

    def __contains__(self, name: str) -> bool:
        return name in self.posterior.data_vars

    def draws(self, name: str) -> np.ndarray:
        """Return a row for each draw of a variable."""
        values = self.posterior[name].transpose(*SAMPLE_DIMS, ...).values
        return values.reshape(self.count, *values.shape[2:])

    def latent(self, variable: Variable, advice: str) -> np.ndarray:
        """Return the draws of a latent, or refuse a trace that has none of its shape."""
        name = variable.name
        if name not in self:
            held = ", ".join(map(str, self.posterior.data_vars))
            problem = (
                f"The trace has no draws of the latent variable {name}, only of {held}. "
                f"It is from another model, or keep= left {name} out."
            )
            raise fault(variable.location, problem, advice)
        draws = self.draws(name)
        if draws.shape[1:] != variable.shape:
            problem = f"{name} has shape {variable.shape} here, but {draws.shape[1:]} in the trace."
            raise fault(variable.location, problem, advice)
        return variable.typed(draws)

    def latents(self, layout: Layout) -> Rows:
        """Return the draws of all latents, and of missing data if it is what was fitted."""
        rows = {}
        for variable in layout.having(LATENT):
            if not variable.has_data:
                advice = "Pass the model that was fitted, and a trace that keeps all its latents."
                rows[variable.name] = self.latent(variable, advice)
            elif self._completes(variable):
                rows[variable.name] = self.draws(variable.name)
        return rows

    def _completes(self, variable: Variable) -> bool:
        """Tell whether the posterior holds this very data, with its missing entries sampled."""
        if variable.name not in self or not self.has_observed(variable):
            return False
        # That is not yet proof: `predict` puts held-out data into `observed_data`.
        first, is_known = self.draws(variable.name)[0], ~np.isnan(variable.data)
        return first.shape == variable.shape and bool(np.all((first == variable.data)[is_known]))

    def has_observed(self, variable: Variable) -> bool:
        """Tell whether the trace lists the very data that a variable has now."""
        data = self.observed.get(variable.name)
        return data is not None and np.array_equal(data.values, variable.data, equal_nan=True)

    def axes(self, name: str) -> Axes | None:
        """Return the axes that a variable has in the trace, if it is there."""
        array = self.posterior[name] if name in self else self.observed.get(name)
        if array is None:
            return None
        return {dim: array[dim].values for dim in array.dims if dim not in SAMPLE_DIMS}

    def with_groups(self, groups: Mapping[str, Mapping[str, tuple[np.ndarray, Axes]]]) -> Trace:
        """Return a copy of the trace in which these groups, unless empty, are new or replaced.

        The copy shares the arrays of the other groups.
        """
        import xarray as xr

        trace = self._trace
        datasets = {}
        for group, arrays in groups.items():
            leading = () if group == "observed_data" else SAMPLE_DIMS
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
        if hasattr(trace, "children"):
            copy = trace.copy()
            for group, dataset in datasets.items():
                copy[group] = xr.DataTree(dataset)
            return copy
        others = {group: trace[group].copy() for group in trace.groups()}
        return type(trace)(attrs=dict(trace.attrs), **others | datasets)


def _group(trace: Trace, name: str) -> Any:
    group: Any = getattr(trace, name, None)
    return group.to_dataset() if hasattr(group, "children") else group


def layout_for(model: Model, fills: bool, advice: str) -> Layout:
    """Discover a model, adding `advice` if an index is out of range, as for an unseen group."""
    try:
        return discover(model, fills=fills)
    except ModelError as error:
        if not isinstance(error.__cause__, IndexError):
            raise
        raise ModelError(f"{error}\n{advice}") from error.__cause__
