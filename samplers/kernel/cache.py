"""Loading the kernel's machine code with llvmlite alone, and building it when there is none."""

import ctypes
import functools
import hashlib
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from samplers import host
from samplers.kernel.layout import ENTRY_POINT

FOLDER_VARIABLE = "TILDE_PPL_CACHE"

_lock = threading.Lock()


def load_kernel() -> Callable[[int], None]:
    """Return the kernel, a function of a `ChainMemory`'s address that releases the GIL."""
    with _lock:
        return _load()[0]


@functools.cache
def _load() -> tuple[Callable[[int], None], object]:
    import llvmlite.binding as llvm

    code = cached(cache_folder() / f"sampler-{_fingerprint()}.bin", _build)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), host.target_machine(3))
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    kernel = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address(ENTRY_POINT))
    # The engine owns the code. It is never freed, as a worker may outlive the interpreter's exit.
    engine.detach()
    return kernel, engine


def _fingerprint() -> str:
    """Name everything that the machine code depends on, so that machines can share a folder."""
    import llvmlite

    digest = hashlib.sha256(repr((llvmlite.__version__, host.description())).encode())
    for source in sorted(Path(__file__).parent.glob("*.py")):
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


def cache_folder() -> Path:
    """Return the folder that holds the machine code. It may not exist yet."""
    if chosen := os.environ.get(FOLDER_VARIABLE):
        return Path(os.path.expanduser(chosen))
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    elif sys.platform == "darwin":
        base = "~/Library/Caches"
    else:
        base = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.path.expanduser(base), "tilde-ppl")


def cached(path: Path, build: Callable[[], bytes]) -> bytes:
    """Return what `path` holds; if it is missing or damaged, build that and try to save it."""
    with suppress(OSError):
        if code := unseal(path.read_bytes()):
            return code
    _say("compiling the sampler for this machine. This takes a few seconds, once.")
    code = build()
    try:
        save(path, code)
    except OSError as error:
        _say(
            f"cannot save the sampler in {path.parent} ({error.strerror}), so the next process "
            f"will compile it again. Set {FOLDER_VARIABLE} to a writable folder."
        )
    return code


def save(path: Path, code: bytes) -> None:
    """Seal code in a file. It is renamed into place when whole, so a reader never sees a part."""
    partial = path.with_suffix(f".{os.urandom(8).hex()}.partial")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        partial.write_bytes(seal(code))
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def seal(code: bytes) -> bytes:
    """Return `code` followed by its length and checksum."""
    return code + len(code).to_bytes(8, "little") + hashlib.sha256(code).digest()


def unseal(data: bytes) -> bytes | None:
    """Return the sealed code that `data` ends with, or None if it is damaged."""
    length = int.from_bytes(data[-40:-32], "little")
    code = data[-40 - length : -40]
    return code if hashlib.sha256(code).digest() == data[-32:] else None


def _build() -> bytes:
    import subprocess

    # In a process of its own, numba costs this one no memory, and the user's settings for it
    # (NUMBA_DISABLE_JIT, say) neither reach the kernel nor are disturbed.
    environment = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    # The whole kernel is optimised once at the end, and not function by function.
    environment |= {"NUMBA_OPT": "0", "NUMBA_DISABLE_JIT": "0"}
    # It must import this copy of the package, and the libraries that this process would.
    root, folders = str(Path(__file__).parents[2]), [str(folder) for folder in sys.path if folder]
    environment["PYTHONPATH"] = os.pathsep.join(folders if root in folders else [root, *folders])
    command = [sys.executable, "-P", "-m", "samplers.kernel.build"]
    result = subprocess.run(command, env=environment, capture_output=True, check=False)
    if code := unseal(result.stdout):
        return code
    raise RuntimeError(f"Compiling the sampler failed:\n{result.stderr.decode(errors='replace')}")


def _say(message: str) -> None:
    print(f"tilde-ppl: {message}", file=sys.stderr, flush=True)
