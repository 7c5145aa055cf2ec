"""A ctypes binding for the few cuBLAS functions that the backend calls."""

from ctypes import CDLL, byref, c_double, c_float, c_int, c_int64, c_size_t, c_void_p

import numpy as np
from cuda.pathfinder import DynamicLibNotFoundError, load_nvidia_dynamic_lib

from netcli.backends.cuda.device import Pointer
from netcli.backends.cuda.lowering import Gemm, Operand
from netcli.system.extras import from_extra

DEFAULT_MATH, TF32_MATH = 0, 3


def _matrix_arguments(pointer: Pointer, operand: Operand) -> tuple[c_void_p, c_int64, c_int64]:
    address = pointer.address + operand.start * pointer.dtype.itemsize
    return c_void_p(address), c_int64(operand.leading), c_int64(operand.stride)


class Blas:
    def __init__(self, stream: int, uses_tf32: bool) -> None:
        with from_extra("cuda", "--device cuda"):
            try:
                self._library = CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
            except DynamicLibNotFoundError:
                raise ImportError(name="nvidia-cublas") from None
        self._handle = handle = c_void_p()
        self._call("cublasCreate_v2", byref(handle))
        self._call("cublasSetStream_v2", handle, c_void_p(stream))
        self._call("cublasSetMathMode", handle, TF32_MATH if uses_tf32 else DEFAULT_MATH)

    def multiply(
        self, gemm: Gemm, a: Pointer, b: Pointer, result: Pointer, scratch: Pointer
    ) -> None:
        """Queue a GEMM. Without `scratch`, cuBLAS would allocate inside a captured graph."""
        workspace = c_void_p(scratch.address), c_size_t(scratch.nbytes)
        self._call("cublasSetWorkspace_v2", self._handle, *workspace)
        letter, number = ("S", c_float) if result.dtype == np.float32 else ("D", c_double)
        self._call(
            f"cublas{letter}gemmStridedBatched_64",
            self._handle,
            *map(c_int, (gemm.a.is_transposed, gemm.b.is_transposed)),
            *map(c_int64, (gemm.m, gemm.n, gemm.k)),
            byref(number(1)),
            *_matrix_arguments(a, gemm.a),
            *_matrix_arguments(b, gemm.b),
            byref(number(0)),
            *_matrix_arguments(result, Operand(0, False, gemm.m, gemm.m * gemm.n)),
            c_int64(gemm.products),
        )

    def _call(self, name: str, *arguments: object) -> None:
        if status := getattr(self._library, name)(*arguments):
            raise OSError(f"{name} failed with the status {status}")
