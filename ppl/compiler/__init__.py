"""From a Python function to machine code. `Computation` is the way in.

`recording` traces a function once. `rolling` turns its unrolled Python loops back into array
operations and loops. `rewriting` simplifies the graph, differentiates it and lowers it.
`emission` writes fused vector loops as LLVM IR, and `machine` has LLVM assemble them.
"""

from ppl.compiler.computation import Computation, RowMap, compiling
from ppl.compiler.passes.assembly import assembled
from ppl.compiler.recording import Recording, record
from ppl.tracing.control.loops.skimming import Skim

__all__ = ["Computation", "Recording", "RowMap", "compiling", "new_skim", "record"]


def new_skim() -> Skim:
    """Return what runs plain functions without running their long loops in Python."""
    return Skim(assembled)
