"""Refusing, before it starts, a run whose trace cannot fit in memory."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# Any machine that can import NumPy has this much to spare, so small runs need not look.
_SURELY_FREE = 2**26
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ADVICE = (
    'Stream the draws to disk with store="run.zarr", keep fewer of them with thin= and a smaller '
    "draws=, or keep fewer variables with keep=."
)


def require_memory(numbers: int, advice: str = _ADVICE) -> None:
    """Raise MemoryError if a trace of this many numbers is more than the process may hold."""
    needed = 8 * numbers
    if needed > _SURELY_FREE and needed > (limit := min(_limits(), default=needed)):
        raise MemoryError(
            f"The trace would take {needed / 1e9:,.1f} GB, but this process may use only "
            f"{limit / 1e9:,.1f} GB of memory.\n{advice}"
        )


def _limits() -> Iterator[int]:
    """Yield those limits in bytes that this system tells of."""
    with suppress(AttributeError, ValueError):
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            yield int(Path(path).read_text())
    with suppress(ImportError):
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            yield limit
