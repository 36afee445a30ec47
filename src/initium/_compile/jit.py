"""Machine code for this CPU from a kernel's IR, made once for each kernel and dtype."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

from initium._compile import loop
from initium._spec.dtypes import DType

_SIGNATURE = ctypes.CFUNCTYPE(  # calls through it release the GIL
    None, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_uint64, ctypes.c_void_p
)

# A fork waits for a compilation in another thread, or the child would inherit LLVM's locks held.
LOCK = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=LOCK.release
    )


class Processor(NamedTuple):
    name: str
    features: str

    @property
    def lanes(self) -> int:
        """Four registers' worth: a kernel is one long chain, whose gaps only others can fill."""
        return 64 if "+avx512f" in self.features else 32 if "+avx2" in self.features else 16


@functools.cache
def processor() -> Processor:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Processor(llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


@functools.cache
def compiled(kernel: Callable[..., Any], parameters: tuple[str, ...], dtype: DType) -> Any:
    """The function of `loop`. The IR is already in its final form, so no optimizer runs."""
    with LOCK:
        import llvmlite.binding as llvm

        cpu = processor()
        module = llvm.parse_assembly(loop.source(kernel, parameters, dtype, cpu.lanes))
        module.triple = llvm.get_process_triple()
        machine = llvm.Target.from_triple(module.triple).create_target_machine(
            cpu=cpu.name, features=cpu.features, opt=2, jit=True
        )
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        function = _SIGNATURE(engine.get_function_address("fill"))
        engine.detach()  # the code lives as long as the process
        return function
