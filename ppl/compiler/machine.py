"""Turning LLVM text into code that this process can call."""

from functools import cache

# Beyond this many lines, LLVM's instruction selection takes seconds and grows faster than linearly.
_OPTIMISED_LINES = 25_000


@cache
def _features() -> dict[str, bool]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.get_host_cpu_features()


def vector_width() -> int:
    """Return how many doubles fit in one of the host's vector registers."""
    features = _features()
    return 8 if features.get("avx512f") else 4 if features.get("avx") else 2


class MachineCode:
    """A compiled module. `address`, that of its function `main`, is valid while this lives."""

    def __init__(self, text: str) -> None:
        import llvmlite.binding as llvm

        features = ",".join(f"{'+' if on else '-'}{name}" for name, on in _features().items())
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            cpu=llvm.get_host_cpu_name(),
            features=features,
            opt=2 if text.count("\n") < _OPTIMISED_LINES else 0,
            jit=True,
        )
        # The global context would keep every constant of every model for ever.
        self._context = llvm.create_context()
        module = llvm.parse_assembly(text, self._context)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_dead_code_elimination_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        self._engine = llvm.create_mcjit_compiler(module, machine)
        self._engine.finalize_object()
        self.address: int = self._engine.get_function_address("main")

    def __del__(self) -> None:
        # The engine's module belongs to the context, so it has to go first.
        if engine := getattr(self, "_engine", None):
            engine.close()
