"""The processor that this runs on, as LLVM describes it."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from llvmlite.binding import TargetMachine


@cache
def features() -> dict[str, bool]:
    """Return whether the processor has each extension of its instruction set."""
    import llvmlite.binding as llvm

    try:
        return llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every platform.
        return {}


def description() -> tuple[str, str, str]:
    """Return the triple, the processor's name and its features, on which machine code depends."""
    import llvmlite.binding as llvm

    listed = ",".join(f"{'+' if on else '-'}{name}" for name, on in features().items())
    return llvm.get_process_triple(), llvm.get_host_cpu_name(), listed


def target_machine(level: int) -> "TargetMachine":
    """Return a new code generator for this processor, at a level of optimisation from 0 to 3."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    triple, cpu, listed = description()
    return llvm.Target.from_triple(triple).create_target_machine(cpu, listed, level, jit=True)
