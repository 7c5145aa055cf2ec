"""The decorators that compile a kernel, a routine and the thread pool's loop with Numba."""

import pickle
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import binding, ir
from numba import config, int64, njit, types
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from netcli.backends.cpu.intrinsics.declare import current_builder, integers
from netcli.backends.cpu.intrinsics.frontend import inline
from netcli.backends.cpu.intrinsics.pointers import Pointer
from netcli.backends.cpu.intrinsics.vector import INT64, Lanes
from netcli.graph.context import set_context

KERNEL = ir.FunctionType(ir.VoidType(), [INT64.as_pointer(), INT64, INT64, INT64])


def code_settings() -> str:
    """Return the Numba settings that affect generated code, for the kernel cache's key."""
    target = ["CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "USING_SVML"]
    passes = ["OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "DEBUGINFO_DEFAULT"]
    return repr([getattr(config, name) for name in target + passes])


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """Optimises once where Numba does three times, and leaves vectorising to the kernel."""

    def __init__(self, name: str) -> None:
        super().__init__(cpu_target.target_context.codegen(), name)
        self.enable_object_caching()

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        options = binding.create_pipeline_tuning_options(speed_level=min(config.OPT, 2))
        options.loop_vectorization = options.slp_vectorization = False
        passes = binding.create_pass_builder(self._codegen._tm, options)
        passes.getModulePassManager().run(self._final_module, passes)


class Compiled(NamedTuple):
    """A C function in this process, and the machine code that loads it into another."""

    address: int
    code: bytes

    @staticmethod
    def of(library: Any, symbol: str) -> "Compiled":
        address = library.get_pointer_to_function(symbol)
        return Compiled(address, pickle.dumps((symbol, library._get_compiled_object())))

    @staticmethod
    def load(code: bytes) -> "Compiled":
        symbol, object_file = pickle.loads(code)
        with global_compiler_lock:
            if b"NRT_" in object_file:  # Numba's runtime, which is itself compiled on first use
                rtsys.initialize(cpu_target.target_context)
            library = _Library(symbol)
            library._set_compiled_object(object_file)
            library._finalize_final_module()
            return Compiled(library.codegen._engine.get_function_address(symbol), code)


def kernel(function: Callable[..., None]) -> Compiled:
    """Compile a serial function of a pointer to words and three integers."""
    name = function.__name__
    with (
        global_compiler_lock,
        cpu_target.target_context.push_code_library(library := _Library(name)),
    ):
        entry = ir.Function(module := library.create_ir_module(name), KERNEL, name)
        entry.attributes.add("nounwind")
        builder, (words, *numbers) = ir.IRBuilder(entry.append_basic_block()), entry.args
        with set_context(current_builder, builder):
            arguments = [Pointer(words, int64), *(Lanes(builder, x, int64) for x in numbers)]
            inline(function)(*arguments)
        builder.ret_void()
        library.add_ir_module(module)
        return Compiled.of(library, name)


def routine(function: Callable[..., None]) -> Callable[..., None]:
    """Let a kernel call any Python that Numba compiles. It becomes part of the kernel's code."""
    compiled = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)(function)

    def call(*arguments: Pointer | Lanes | int) -> None:
        builder, context = current_builder.get(), cpu_target.target_context
        given = [integers(x) if isinstance(x, int) else x for x in arguments]
        kinds, values = zip(
            *(
                x.for_numba(builder) if isinstance(x, Pointer) else (x.dtype, x.value)
                for x in given
            ),
            strict=True,
        )
        compiled.compile(kinds)
        result = compiled.overloads[kinds]
        context.add_linking_libs([result.library])
        context.call_internal_no_propagate(builder, result.fndesc, result.signature, values)

    return call


def parallel(function: Callable[..., None]) -> Compiled:
    """Compile a function of three integers, whose `prange` runs on Numba's thread pool."""
    compiled: Any = CFunc(function, ((int64,) * 3, types.void), {}, {"parallel": True})
    compiled.compile()
    return Compiled.of(compiled._library, compiled.native_name)
