"""The decorators that compile a kernel and the runner, or load them from Numba's cache."""

from collections.abc import Callable
from typing import Any

from numba import int64, njit, types
from numba.core import typed_passes, untyped_passes
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.compiler import CompilerBase
from numba.core.compiler_machinery import PassManager
from numba.core.runtime import rtsys


class _LoadOnlyCache(FunctionCache):  # type: ignore[misc]
    """Numba readies its whole compiler before it loads code, a third of a warm start's time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


class _ShortPipeline(CompilerBase):  # type: ignore[misc]
    """Kernels have no closures, arrays or exceptions, so most of Numba's passes find nothing."""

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
    """Serial, which compiles four times as fast: the runner has the threads."""
    signature = (types.CPointer(int64), int64, int64, int64), types.void
    compiled: Any = CFunc(function, signature, {}, {"error_model": "numpy"}, _ShortPipeline)
    compiled._cache = _LoadOnlyCache(function)
    compiled.compile()
    return compiled


def runner(function: Callable[..., None]) -> Any:
    compiled = njit(parallel=True)(function)
    compiled._cache = _LoadOnlyCache(function)
    compiled.compile((int64[:, ::1], int64[::1], int64, int64, int64))
    compiled.disable_compile()
    return compiled


# A function that a kernel calls. It is cached as part of that kernel.
routine = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
