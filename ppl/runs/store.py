"""A run on disk: a trace in Zarr's format, with room for the draws to come.

Draws are written first and the checkpoint last, each file in one step. So whenever the process
dies, the store holds a checkpoint and all the draws before it.
"""

import json
import os
import shutil
import zlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from ppl.runs.checkpoint import ATTRIBUTE, FORMAT_VERSION, GROUP, Checkpoint
from ppl.runs.destination import CHECKED_NUMBERS, Arrays, Destination
from ppl.runs.integrity import BLOCK_NUMBERS, block_length, checksums
from ppl.runs.plan import TracePlan
from ppl.traces import Labels, Trace
from ppl.traces.container import as_counted, build_datasets, contain

try:
    import filelock
    import zarr
    from zarr.codecs import ZstdCodec

    from ppl.runs.damage import sound_arrays, without_checkpoint
    from ppl.runs.files import (
        DurableFiles,
        ListedFiles,
        folder_names,
        make_folder,
        move,
        scratch_of,
    )
except ImportError as error:
    raise ImportError(
        'store= needs the zarr extra. In your clone of tilde-ppl, run: pip install ".[zarr]"'
    ) from error

MARK = "tilde_ppl_store_version"


@contextmanager
def open_store(name: str | os.PathLike[str]) -> Iterator["ZarrStore"]:
    """Hold the store at this path, which need not exist yet, against every other run."""
    path = Path(name).expanduser().resolve()
    _marks(path)  # Not even a lock is made for a folder that is not ours.
    make_folder(path.parent)
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise ValueError(
            f"The store {path} is in use by another run. Wait for it, or choose another path."
        ) from None
    try:
        yield ZarrStore(path)
    finally:
        shutil.rmtree(scratch_of(path), ignore_errors=True)
        lock.release()


class ZarrStore(Destination):
    """Streams a trace to a folder. Nothing is written until `begin`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._marks = _marks(path)
        if self._marks is not None:
            text = (_attributes(path / GROUP) or {}).get(ATTRIBUTE, "")
            damaged = without_checkpoint(path, f"{GROUP}/zarr.json")
            self.checkpoint = Checkpoint.decode(text, f"The store {path}", damaged)

    def begin(self, plan: TracePlan) -> None:
        self._plan, marks = plan, self._marks
        # By group, the arrays whose folders have another name than their own.
        self._folders: dict[str, dict[str, str]] = defaultdict(dict)
        if marks is not None and self.checkpoint is not None:
            if marks["labels"] != _checksum(plan.labels):
                raise ValueError(
                    f"The store {self._path} was made with other coords or dims.\n"
                    "Continue it with the arguments that made it, or start a new run."
                )
            self._folders.update(marks.get("folders", {}))
            arrays = sound_arrays(self._path, self._blank({}), self._folders, plan, self.checkpoint)
            plan.require_own(arrays, self.checkpoint)
        with self._writing():
            scratch_of(self._path).mkdir(exist_ok=True)
            if marks is not None:
                self._open()

    def _open(self) -> None:
        # A copy of the metadata that another program has left would be out of date.
        root = zarr.open_group(DurableFiles(self._path), mode="r+", use_consolidated=False)
        self._groups: dict[str, Any] = dict(root.groups())
        self._arrays = {group: self._with_room(group) for group in self._plan.groups}

    def _blank(self, attrs: Mapping[str, Any]) -> dict[str, xr.Dataset]:
        """Return the data, the labels and arrays of no draws, under the names of their folders."""
        plan = self._plan
        groups: dict[str, Arrays] = {
            group: {
                name: np.empty((plan.chains, 0, *c.shape), c.dtype) for name, c in columns.items()
            }
            for group, (_, columns) in plan.groups.items()
        }
        datasets = build_datasets({**groups, "observed_data": plan.observed}, plan.labels, attrs)
        return {group: dataset.rename(self._folders[group]) for group, dataset in datasets.items()}

    def _create(self, checkpoint: Checkpoint, attrs: Mapping[str, Any]) -> None:
        """Write a store with no draws, and then move it into place."""
        blank = self._blank(attrs)
        self._folders.update(
            {group: folder_names(map(str, blank[group].variables)) for group in blank}
        )
        datasets = self._blank(attrs)
        datasets[GROUP].attrs[ATTRIBUTE] = checkpoint.encode()
        new = scratch_of(self._path) / "new"
        shutil.rmtree(new, ignore_errors=True)
        marks = {MARK: FORMAT_VERSION, "labels": _checksum(self._plan.labels)}
        zarr.create_group(new, zarr_format=3, attributes=marks | {"folders": dict(self._folders)})
        for group, dataset in datasets.items():
            # Zarr specifies only strings of varying length.
            texts = {k: v.astype(object) for k, v in dataset.coords.items() if v.dtype.kind == "U"}
            encoding = {name: _encoding(values) for name, values in dataset.variables.items()}
            dataset = dataset.assign_coords(texts)
            dataset.to_zarr(new, group=group, encoding=encoding, consolidated=False)
        if self._path.exists():
            self._path.rmdir()
        move(new, self._path)

    def _with_room(self, group: str) -> dict[str, Any]:
        """Return a group's arrays, all of one length that is enough for the plan."""
        planned, columns = self._plan.groups[group]
        folders = self._folders[group]
        arrays = {name: self._groups[group][folders.get(name, name)] for name in columns}
        length = max(planned, *(array.shape[1] for array in arrays.values()))
        for array in arrays.values():
            if array.shape[1] < length:
                array.resize((array.shape[0], length, *array.shape[2:]))
        labels = self._groups[group]["draw"]
        if not np.array_equal(labels[:], np.arange(length)):
            labels.resize((length,))
            labels[:] = np.arange(length)
        return arrays

    def write(self, group: str, start: int, arrays: Arrays) -> None:
        for name, array in self._arrays[group].items():
            values = arrays[name]
            if values.dtype != self._plan.groups[group].columns[name].dtype:
                raise ValueError(
                    f"{name} changed its type to {values.dtype}, but a store has one type for "
                    "each variable. Make it a float in the model, as with 1.0 * (...), and "
                    "start a new store."
                )
            with self._writing():
                array[:, start : start + values.shape[1]] = values

    def commit(self, checkpoint: Checkpoint, attrs: Mapping[str, Any]) -> None:
        with self._writing():
            if self.checkpoint is None:
                self._create(checkpoint, attrs)
                self._open()
            else:
                sums = checksums(self._arrays, self._plan, self.checkpoint, checkpoint)
                checkpoint = checkpoint._replace(checksums=sums)
                for name in self._groups.keys() - {GROUP}:
                    self._groups[name].update_attributes(attrs)
                self._groups[GROUP].update_attributes({**attrs, ATTRIBUTE: checkpoint.encode()})
        self.checkpoint = checkpoint

    def to_check(self) -> tuple[Arrays, Arrays]:
        """Return the statistics and then the smallest variables, as far as they fit in memory."""
        datasets, room = self._datasets, CHECKED_NUMBERS
        loaded: dict[str, dict[str, np.ndarray]] = {"sample_stats": {}, "posterior": {}}
        for group, arrays in loaded.items():
            for values in sorted(datasets[group].values(), key=lambda values: values.size):
                if (room := room - values.size) >= 0:
                    arrays[str(values.name)] = values.to_numpy()
        return loaded["posterior"], loaded["sample_stats"]

    def trace(self) -> Trace:
        return contain(self._datasets)

    @cached_property
    def _datasets(self) -> dict[str, xr.Dataset]:
        """Every group once the run has ended, with its variables in order and not yet read."""
        groups = {group: list(columns) for group, (_, columns) in self._plan.groups.items()}
        datasets, files = {}, ListedFiles(self._path)
        for group, names in {**groups, "observed_data": list(self._plan.observed)}.items():
            if names:
                dataset = xr.open_zarr(files, group, chunks=None, consolidated=False)
                dataset = dataset.rename({v: k for k, v in self._folders[group].items()})[names]
                if group.endswith("posterior"):  # The first release stored booleans as such.
                    dataset = dataset.assign({name: as_counted(dataset[name]) for name in names})
                # Older xarray would save text in the store's dtype, which netCDF cannot hold.
                texts = {
                    k: v.astype(object) for k, v in dataset.coords.items() if v.dtype.kind in "OT"
                }
                dataset = dataset.assign_coords(texts)
                is_open_ended = group in ("posterior", "sample_stats")
                datasets[group] = dataset.isel(draw=slice(self.draws)) if is_open_ended else dataset
        return datasets

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"Cannot write to the store {self._path}: {error.strerror or error}. The "
                f"{self.draws} draws that each chain has stored are safe. Once there is room and "
                "permission to write, repeat the call to go on.",
            ) from error


def _marks(path: Path) -> dict[str, Any] | None:
    """Return the root attributes of our store, or None if there is nothing. Refuse all else."""
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return None
    marks = _attributes(path)
    if marks is None and ATTRIBUTE in (_attributes(path / GROUP) or {}):
        raise without_checkpoint(path, "zarr.json")
    if marks is None or MARK not in marks:
        raise ValueError(
            f"{path} exists, but it is not a store that sample made. Choose a path that is new."
        )
    if not isinstance(marks[MARK], int) or (
        marks[MARK] <= FORMAT_VERSION and "labels" not in marks
    ):
        raise without_checkpoint(path, "zarr.json")
    if marks[MARK] > FORMAT_VERSION:
        raise ValueError(
            f"The store {path} has format version {marks[MARK]}, but this release reads only up "
            f"to {FORMAT_VERSION}. Upgrade tilde-ppl."
        )
    return marks


def _attributes(group: Path) -> dict[str, Any] | None:
    try:
        metadata = json.loads((group / "zarr.json").read_bytes())
        is_group = (metadata["zarr_format"], metadata["node_type"]) == (3, "group")
        return dict(metadata["attributes"]) if is_group else None
    except (OSError, KeyError, TypeError, ValueError):
        return None


def _encoding(values: xr.Variable) -> dict[str, Any]:
    # With the codec's own checksum, every reader notices a changed byte.
    encoding: dict[str, Any] = {"compressors": [ZstdCodec(checksum=True)]}
    if values.dtype.kind == "f":
        encoding["fill_value"] = np.nan  # For draws not yet made. Older xarray would choose 0.
    if values.dims == ("draw",):
        encoding["chunks"] = (BLOCK_NUMBERS,)
    elif "draw" in values.dims:
        chains, _, *own = (max(1, size) for size in values.shape)
        encoding["chunks"] = (chains, block_length(values.shape), *own)
    return encoding


def _checksum(labels: Labels) -> int:
    checksum = zlib.crc32(json.dumps(labels.dims, sort_keys=True).encode())
    for dim in sorted(labels.coords):
        checksum = zlib.crc32(labels.coords[dim].tobytes(), checksum)
    return checksum
