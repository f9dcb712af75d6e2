"""Pack arrays into the container that the installed ArviZ reads.

That is an `xarray.DataTree` from ArviZ 1 on, and an `arviz.InferenceData` before. Both libraries
are slow to import, so they load only when needed, and ArviZ 1 never.
"""

import threading
import warnings
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from ppl.traces.labels import SAMPLE_DIMS, Labels

if TYPE_CHECKING:
    import xarray as xr

Trace: TypeAlias = Any

# Raise this when a group, statistic or attribute changes its meaning. Older traces must still open.
FORMAT_VERSION = 1
#: Ends the name, in `constant_data`, of data whose gaps `predict` took out of `observed_data`.
WITH_GAPS = "_with_gaps"


def build_trace(
    groups: Mapping[str, Mapping[str, np.ndarray]], labels: Labels, attrs: Mapping[str, Any]
) -> Trace:
    """Return a trace with those groups that are not empty, each of which carries `attrs`.

    Arrays lead with (chain, draw), except observations and statistics of a whole chain. For
    netCDF's sake an attribute must be a string, a number of at most 64 bits, or a list of those.
    """
    return contain(build_datasets(groups, labels, attrs))


def build_datasets(
    groups: Mapping[str, Mapping[str, np.ndarray]], labels: Labels, attrs: Mapping[str, Any]
) -> dict[str, "xr.Dataset"]:
    """Return the groups of `build_trace`, not yet in a container."""
    preload_container().join()
    attrs = {
        "created_at": datetime.now(UTC).isoformat(),
        "inference_library": "tilde-ppl",
        "trace_format_version": FORMAT_VERSION,
        **labels.attrs,
        **attrs,
    }
    return {
        group: _dataset(group, arrays, labels).assign_attrs(attrs)
        for group, arrays in groups.items()
        if arrays
    }


def contain(datasets: Mapping[str, "xr.Dataset"]) -> Trace:
    """Return a trace with these groups."""
    preload_container().join()
    import xarray as xr

    if arviz_reads_trees():
        return xr.DataTree(children={group: xr.DataTree(data) for group, data in datasets.items()})
    return load("arviz").InferenceData(**datasets)


def observed_in(trace: Trace) -> dict[str, Any]:
    """Return the data that a trace observes, each array whole."""
    observed, constants = (
        getattr(getattr(trace, group, None), "data_vars", {})
        for group in ("observed_data", "constant_data")
    )
    return {name: constants.get(name + WITH_GAPS, data) for name, data in observed.items()}


def as_counted(draws: Any) -> Any:
    """Return an array of draws with 0 and 1 in place of booleans, which ArviZ cannot summarise."""
    return draws.astype(np.int64) if draws.dtype == bool else draws


@cache
def preload_container() -> threading.Thread:
    """Import the container's library in the background, once, and return the thread that does.

    Called during a long run, it overlaps the chains, and Ctrl-C need not wait for it.
    """

    def preload() -> None:
        # It fails if Python is exiting. Any other failure recurs where the library is needed.
        with suppress(Exception):
            load("xarray" if arviz_reads_trees() else "arviz")

    thread = threading.Thread(target=preload)
    thread.start()
    return thread


def _dataset(group: str, arrays: Mapping[str, np.ndarray], labels: Labels) -> "xr.Dataset":
    import xarray as xr

    variables = {}
    coords: dict[str, np.ndarray] = {}
    for name, values in arrays.items():
        # A statistic is a scalar, even if the model has an array of the same name.
        is_statistic = group.endswith("sample_stats")
        own = () if is_statistic else labels.dims[name]
        is_variable = group.endswith(("posterior", "prior"))
        leading = SAMPLE_DIMS[: values.ndim - len(own)]
        variables[name] = ((*leading, *own), as_counted(values) if is_variable else values)
        coords |= {dim: np.arange(values.shape[axis]) for axis, dim in enumerate(leading)}
        coords |= {dim: labels.coords[dim] for dim in own}
    return xr.Dataset(variables, coords)


@cache
def arviz_reads_trees() -> bool:
    from importlib.metadata import version

    return not version("arviz").startswith("0.")


@cache
def load(library: str) -> Any:
    # On import, ArviZ 0.23 announces its successor, for which our traces are already prepared.
    warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
    return import_module(library)
