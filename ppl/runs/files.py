"""Zarr's files, written so that a crash leaves each as it was or as it should be."""

import asyncio
import os
from pathlib import Path
from uuid import uuid4

from zarr.abc.buffer import Buffer
from zarr.storage import LocalStore


def scratch_of(store: Path) -> Path:
    """Return the folder for unfinished files. Inside the store, they would upset its readers."""
    return store.with_name(f".{store.name}.unfinished")


class DurableFiles(LocalStore):
    """A folder in which a file gets its name only once its content is on the disk."""

    async def set(self, key: str, value: Buffer) -> None:
        await asyncio.to_thread(self._replace, self.root / key, value.to_bytes())

    def _replace(self, path: Path, content: bytes) -> None:
        unfinished = scratch_of(self.root) / uuid4().hex
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.replace(path)
