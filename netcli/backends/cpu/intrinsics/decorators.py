"""The decorators that compile a kernel and the runner, or load their machine code."""

import pickle
from collections.abc import Callable
from typing import Any

from numba import config, int64, njit, types
from numba.core import serialize, typed_passes, untyped_passes
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.core.compiler import CompilerBase, CompileResult
from numba.core.compiler_machinery import PassManager
from numba.core.runtime import rtsys

MACHINE_CODE = "__machine_code__"  # a global in a kernel's module; empty until it compiles


def code_settings() -> str:
    """Return the Numba settings that affect generated code, for the kernel cache's key."""
    target = ["CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "USING_SVML"]
    passes = ["OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "DEBUGINFO_DEFAULT"]
    return repr([getattr(config, name) for name in target + passes])


class _ModuleCache(NullCache):  # type: ignore[misc]
    """Keeps machine code in a module global, in place of Numba's file cache.

    That cache has no checksum, and cannot even be read without a writable folder.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._globals = function.__globals__

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba would initialise its whole compiler here, which is a third of a warm start.
        rtsys.initialize(context)
        code = self._globals[MACHINE_CODE]
        return CompileResult._rebuild(context, *pickle.loads(code)) if code else None

    def save_overload(self, signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # addresses valid only in this process
            self._globals[MACHINE_CODE] = serialize.dumps(result._reduce())


class _ShortPipeline(CompilerBase):  # type: ignore[misc]
    """A pipeline without Numba's passes for closures, arrays and exceptions, unused in kernels."""

    def define_pipelines(self) -> list[Any]:
        manager = PassManager("kernel")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            manager.add_pass(each)
        manager.finalize()
        return [manager]


def kernel(function: Callable[..., None]) -> Any:
    """Compile a serial kernel, four times as fast as a parallel one. The runner adds threads."""
    signature = (types.CPointer(int64), int64, int64, int64), types.void
    compiled: Any = CFunc(function, signature, {}, {"error_model": "numpy"}, _ShortPipeline)
    compiled._cache = _ModuleCache(function)
    compiled.compile()
    return compiled


def runner(function: Callable[..., None]) -> Any:
    is_parallel = "prange" in function.__code__.co_names
    compiled = njit(parallel=is_parallel, nogil=not is_parallel)(function)
    compiled._cache = _ModuleCache(function)
    compiled.compile((int64[:, ::1], int64[::1], int64, int64, int64))
    compiled.disable_compile()
    return compiled


# A function that a kernel calls. It is cached as part of that kernel.
routine = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
