"""Compile the kernel, and write its sealed object code to standard output."""

import gc
import sys

import llvmlite.binding as llvm

from samplers.host import target_machine
from samplers.kernel.advance import advance
from samplers.kernel.cache import seal
from samplers.kernel.dialect import chain_type
from samplers.kernel.layout import ENTRY_POINT

# numba's functions take room for a result and for an exception. The kernel has neither.
_WRAPPER = """
declare i32 @"{inner}"(ptr, ptr, ptr)

define void @{outer}(ptr %chain) {{
  %result = alloca ptr
  %exception = alloca ptr
  call i32 @"{inner}"(ptr %result, ptr %exception, ptr %chain)
  ret void
}}
"""

# All that the kernel may expect to find in the process that loads it.
_C_LIBRARY = {"exp", "log"}


def build() -> bytes:
    """Return an object file whose one symbol is `void ENTRY_POINT(ChainMemory *)`."""
    advance.compile((chain_type,))
    compiled = advance.overloads[chain_type,]
    module = llvm.parse_assembly(compiled.library.get_llvm_str())
    wrapper = _WRAPPER.format(inner=compiled.fndesc.mangled_name, outer=ENTRY_POINT)
    module.link_in(llvm.parse_assembly(wrapper))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != ENTRY_POINT:
            value.linkage = "internal"

    machine = target_machine(3)
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    # Most loops run over one or two blocks, where unrolling only adds branches.
    options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)

    needed = {function.name for function in module.functions if function.is_declaration}
    if foreign := {name for name in needed - _C_LIBRARY if not name.startswith("llvm.")}:
        raise RuntimeError(f"The kernel must not depend on numba's runtime, but calls {foreign}.")
    return machine.emit_object(module)


if __name__ == "__main__":
    gc.disable()  # The process is short, and numba makes millions of objects.
    sys.stdout.buffer.write(seal(build()))
