"""Turning LLVM text into code that this process can call.

The text holds no addresses and no data, so its object code serves every data set of the same
structure. That is kept in memory and on disk, and linked to the addresses of each.
"""

import hashlib
import os
import threading
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

from ppl.compiler.ir import Module
from samplers import host
from samplers.kernel.cache import cache_folder, save, unseal

# Beyond this many lines, LLVM's instruction selection takes seconds and grows faster than linearly.
_OPTIMISED_LINES = 25_000
# What the folder may hold. The code that was used longest ago goes first.
_MOST_FILES, _MOST_BYTES = 500, 50_000_000

_linking = threading.Lock()  # LLVM has one table of symbols for the whole process.


def vector_width() -> int:
    """Return how many doubles fit in one of the host's vector registers."""
    features = host.features()
    return 8 if features.get("avx512f") else 4 if features.get("avx") else 2


class MachineCode:
    """A linked module. `address`, that of its function `main`, is valid while this lives.

    Code that is not `optimised` takes half as long to make, and about three times as long to run.
    """

    def __init__(self, module: Module, optimised: bool = True) -> None:
        import llvmlite.binding as llvm

        level = 2 if optimised and module.text.count("\n") < _OPTIMISED_LINES else 0
        code = llvm.ObjectFileRef.from_data(_object_code(module.text, level))
        self._numbers = module.numbers
        with _linking:
            for symbol, address in module.addresses.items():
                llvm.add_symbol(symbol, address)
            blank = llvm.parse_assembly("")
            self._engine = llvm.create_mcjit_compiler(blank, host.target_machine(0))
            self._engine.remove_module(blank)  # or it would be compiled, which takes a millisecond
            self._engine.add_object_file(code)
            self._engine.finalize_object()
            self.address: int = self._engine.get_function_address("main")


# An engine takes its machine with it, but assembling can keep one, whose tables are then made once.
_kept_machine = cache(host.target_machine)


@lru_cache(maxsize=32)
def _object_code(text: str, level: int) -> bytes:
    import llvmlite

    key = f"{llvmlite.__version__}{host.description()}{level}{text}"
    digest = hashlib.sha256(key.encode()).hexdigest()
    path = cache_folder() / "models" / f"{digest[:32]}.bin"
    with suppress(OSError):
        if code := unseal(path.read_bytes()):
            with suppress(OSError):
                os.utime(path)
            return code
    code = _assemble(text, level)
    with suppress(OSError):  # The sampler's own code reports a folder that cannot be written to.
        save(path, code)
        _prune(path.parent)
    return code


def _assemble(text: str, level: int) -> bytes:
    import llvmlite.binding as llvm

    machine = _kept_machine(level)
    # The global context would keep every constant of every model for ever.
    with llvm.create_context() as context, llvm.parse_assembly(text, context) as module:
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_dead_code_elimination_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return machine.emit_object(module)


def _prune(folder: Path) -> None:
    with os.scandir(folder) as entries:
        newest_first = sorted(entries, key=lambda entry: -entry.stat().st_mtime)
    size = 0
    for count, entry in enumerate(newest_first, 1):
        size += entry.stat().st_size
        if count > _MOST_FILES or size > _MOST_BYTES:
            os.remove(entry)
