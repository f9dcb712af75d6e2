"""Zarr's files: their names, and writing them so that a crash leaves each whole."""

import asyncio
import errno
import os
import re
import unicodedata
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any
from uuid import uuid4

from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore

from ppl.traces.labels import SAMPLE_DIMS

# What Zarr or Windows refuses in the name of a folder. It ends with the names of devices.
_UNFIT = re.compile(
    r'[\x00-\x1f\\/<>:"|?*]|^_(?=_)|^[. ]|[. ]$|^$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$))', re.I
)
_LONGEST_NAME = 240  # bytes


def folder_names(names: Iterable[str]) -> dict[str, str]:
    """Return another name for each of a group's arrays whose own not every disk can hold."""

    def key(name: str) -> str:
        return unicodedata.normalize("NFD", name.casefold())

    taken, changed = {"zarr.json", *SAMPLE_DIMS}, []
    for name in dict.fromkeys(name for name in names if name not in SAMPLE_DIMS):
        if _UNFIT.search(name) or len(name.encode()) > _LONGEST_NAME or key(name) in taken:
            changed.append(name)
        else:
            taken.add(key(name))
    folders = {}
    for name in changed:
        stem = _UNFIT.sub("~", name).encode()[:_LONGEST_NAME].decode(errors="ignore")
        folders[name] = next(new for i in count(1) if key(new := f"{stem}~{i}") not in taken)
        taken.add(key(folders[name]))
    return folders


def scratch_of(store: Path) -> Path:
    """Return the folder for unfinished files. Inside the store, they would upset its readers."""
    return store.with_name(f".{store.name}.unfinished")


def move(source: Path, target: Path) -> None:
    """Rename a file or a tree once all of it is on the disk, and put the new name there too."""
    for path in [*source.rglob("*"), source] if source.is_dir() else [source]:
        _flush(path)
    make_folder(target.parent)
    source.replace(target)
    _flush(target.parent)


def make_folder(path: Path) -> None:
    """Make a folder and its parents, so that they outlast a loss of power."""
    if not path.is_dir():
        make_folder(path.parent)
        path.mkdir(exist_ok=True)
        _flush(path.parent)


def _flush(path: Path) -> None:
    is_folder = path.is_dir()
    if is_folder and os.name == "nt":  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDONLY if is_folder else os.O_RDWR)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if not (is_folder and error.errno == errno.EINVAL):  # Some network disks cannot flush one.
            raise
    finally:
        os.close(descriptor)


class DurableFiles(LocalStore):
    """A folder in which a file gets its name only once its content is on the disk."""

    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread(self._replace, self.root / key, value.to_bytes())

    def _replace(self, path: Path, content: bytes) -> None:
        unfinished = scratch_of(self.root) / uuid4().hex
        unfinished.write_bytes(content)
        move(unfinished, path)


class ListedFiles(LocalStore):
    """A folder whose files must all stay. Zarr would read a chunk that has gone as NaN or zeros."""

    def __init__(self, root: Path, *, read_only: bool = True) -> None:
        super().__init__(root, read_only=read_only)
        self._listed = {path.relative_to(root).as_posix() for path in root.rglob("*")}

    async def get(self, key: str, *args: Any, **kwargs: Any) -> Buffer | None:
        content = await super().get(key, *args, **kwargs)
        if content is None and key in self._listed:
            raise ValueError(
                f"The store {self.root} is damaged: {key} has gone since sample returned.\n"
                "Repeat the call to learn what can be saved."
            )
        return content
