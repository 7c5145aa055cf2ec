"""The decorators that compile a kernel and the runner, or load them from Numba's cache."""

from collections.abc import Callable
from typing import Any

from numba import int64, njit, types
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.runtime import rtsys


class _LoadOnlyCache(FunctionCache):  # type: ignore[misc]
    """Numba readies its whole compiler before it loads code, a third of a warm start's time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return self._load_overload(signature, context)


def kernel(function: Callable[..., None]) -> Any:
    """Serial, which compiles four times as fast: the runner has the threads."""
    signature = (types.CPointer(int64), int64, int64, int64), types.void
    compiled: Any = CFunc(function, signature, locals={}, options={"error_model": "numpy"})
    compiled._cache = _LoadOnlyCache(function)
    compiled.compile()
    return compiled


def runner(function: Callable[..., None]) -> Any:
    compiled = njit(parallel=True)(function)
    compiled._cache = _LoadOnlyCache(function)
    compiled.compile((int64[:, ::1], int64[::1], int64, int64))
    compiled.disable_compile()
    return compiled


# A function that a kernel calls. It is cached as part of that kernel.
routine = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
