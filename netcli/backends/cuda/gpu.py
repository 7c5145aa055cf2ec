"""A real GPU, through the CUDA driver API: memory, launches and graphs on one stream."""

import ctypes
import itertools
import sys
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from netcli.backends.cuda import toolchain
from netcli.backends.cuda.blas import Blas
from netcli.backends.cuda.device import Launch, Pointer, Work
from netcli.backends.cuda.lowering import Gemm
from netcli.backends.cuda.rendering.code import Grid
from netcli.backends.store import Store, name_of
from netcli.errors import input_error, size
from netcli.graph import Array
from netcli.graph.context import collector_paused

GRID = Grid(threads=256, max_blocks=2**14)
MIN_CAPABILITY = 7, 5  # the oldest that CUDA 13 compiles for
MIN_DRIVER_VERSION = 13_000
WORKSPACES, WORKSPACE_BYTES = 4, 32 << 20  # for cuBLAS; products that share one cannot overlap


def _check(status: Any, *results: Any) -> Any:
    if status != driver.CUresult.CUDA_SUCCESS:
        raise OSError(f"the GPU's driver reports {status.name}")
    return results[0] if len(results) == 1 else results


class _Buffer:
    def __init__(self, gpu: "Gpu", nbytes: int) -> None:
        gpu.make_current()
        status, address = driver.cuMemAlloc(max(nbytes, 1))
        if status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
            raise MemoryError(f"The GPU has no room for {size(nbytes)} more.")
        self._gpu, self.address = gpu, int(_check(status, address))
        gpu.free_with(self, driver.cuMemFree, self.address)

    def write(self, array: Array) -> None:
        self._gpu.copy(driver.cuMemcpyHtoDAsync, self.address, array.ctypes.data, array.nbytes)

    def read(self, array: Array, offset: int = 0) -> None:
        source = self.address + offset
        self._gpu.copy(driver.cuMemcpyDtoHAsync, array.ctypes.data, source, array.nbytes)


class Gpu:
    """The first GPU that `CUDA_VISIBLE_DEVICES` allows."""

    grid = GRID

    def __init__(self, uses_tf32: bool) -> None:
        try:
            _check(*driver.cuInit(0))
            device = _check(*driver.cuDeviceGet(0))
        except (OSError, RuntimeError) as error:  # RuntimeError if there is no driver to load
            found = f"none ({error})" if isinstance(error, OSError) else "no driver"
            raise input_error(
                f"--device cuda needs an NVIDIA GPU and its driver, and found {found}",
                help="use --device cpu, or see whether `nvidia-smi` lists one",
            ) from None
        major, minor = (
            _check(*driver.cuDeviceGetAttribute(getattr(driver.CUdevice_attribute, name), device))
            for name in (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{x}" for x in ("MAJOR", "MINOR"))
        )
        is_too_old = (major, minor) < MIN_CAPABILITY
        if is_too_old or _check(*driver.cuDriverGetVersion()) < MIN_DRIVER_VERSION:
            need = "a driver for CUDA 13, and a GPU of compute capability 7.5 or later"
            raise input_error(f"--device cuda needs {need}", help="see `nvidia-smi`")
        self._capability = major, minor
        self._context = _check(*driver.cuDevicePrimaryCtxRetain(device))
        self.make_current()
        # All work, copies too, goes on this stream, so no default stream's rules matter.
        self._stream = _check(*driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._workspaces = itertools.cycle(
            [self.allocate(WORKSPACE_BYTES) for _ in range(WORKSPACES)]
        )
        self._blas = Blas(int(self._stream), uses_tf32)
        self._store = Store(sys.version, toolchain.VERSION, f"sm_{major}{minor}", str(self.grid))
        self._functions: dict[str, Any] = {}

    def make_current(self) -> None:
        """Make the CUDA context current, which each thread must do for itself."""
        _check(*driver.cuCtxSetCurrent(self._context))

    def copy(self, function: Callable[..., Any], target: int, source: int, nbytes: int) -> None:
        """Copy after the work that is queued, and wait until that is done."""
        self.make_current()
        _check(*function(target, source, nbytes, self._stream))
        _check(*driver.cuStreamSynchronize(self._stream))

    def free_with(self, owner: object, free: Callable[[Any], object], handle: Any) -> None:
        """Call `free(handle)` when `owner` is collected, which may happen on any thread."""

        def finalize() -> None:
            driver.cuCtxPushCurrent(self._context)
            free(handle)
            driver.cuCtxPopCurrent()

        weakref.finalize(owner, finalize).atexit = False

    def free_memory(self) -> int:
        self.make_current()
        return int(_check(*driver.cuMemGetInfo())[0])

    def allocate(self, nbytes: int) -> _Buffer:
        return _Buffer(self, nbytes)

    def load(self, source: str) -> Any:
        if source not in self._functions:
            self._functions[source] = self._function(source)
        return self._functions[source]

    def _function(self, source: str) -> Any:
        if not (stored := self._store.read(name_of(source))):
            entry, code = toolchain.compile_cubin(source, self.grid, self._capability)
            self._store.write(name_of(source), stored := entry.encode() + b"\0" + code)
        name, _, code = stored.partition(b"\0")
        self.make_current()
        module = _check(*driver.cuModuleLoadData(code))
        return _check(*driver.cuModuleGetFunction(module, name))

    def launch(self, source: str, blocks: int, pointers: Sequence[Pointer]) -> Work:
        arguments = tuple(each.address for each in pointers), (ctypes.c_void_p,) * len(pointers)
        shape = blocks, 1, 1, self.grid.threads, 1, 1, self.grid.shared_bytes
        function = self.load(source)

        def queue() -> None:
            self.make_current()
            _check(*driver.cuLaunchKernel(function, *shape, self._stream, arguments, 0))

        return queue

    def multiply(self, gemm: Gemm, a: Pointer, b: Pointer, result: Pointer) -> Launch:
        workspace = Pointer(next(self._workspaces).address, np.dtype(np.uint8), WORKSPACE_BYTES)

        def queue() -> None:
            self.make_current()
            self._blas.multiply(gemm, a, b, result, workspace)

        return Launch(queue, [a, b], [result, workspace])

    def capture_graph(self, work: Sequence[Work], dependencies: Sequence[Sequence[int]]) -> Work:
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        last_nodes: list[list[Any]] = []  # of each part; a product may add several
        self.make_current()
        with collector_paused():  # freeing a buffer would invalidate the capture
            _check(*driver.cuStreamBeginCapture(self._stream, mode))
            try:
                for queue, earlier in zip(work, dependencies, strict=True):
                    self._capture_after([node for part in earlier for node in last_nodes[part]])
                    queue()
                    last_nodes.append(self._last_captured())
                awaited = {part for earlier in dependencies for part in earlier}
                ends = (nodes for part, nodes in enumerate(last_nodes) if part not in awaited)
                self._capture_after([node for nodes in ends for node in nodes])
            finally:
                ended = driver.cuStreamEndCapture(self._stream)
        graph = _check(*driver.cuGraphInstantiate(captured := _check(*ended), 0))
        _check(*driver.cuGraphDestroy(captured))

        def replay() -> None:
            self.make_current()
            _check(*driver.cuGraphLaunch(graph, self._stream))

        self.free_with(replay, driver.cuGraphExecDestroy, graph)
        return replay

    def _capture_after(self, nodes: list[Any]) -> None:
        """Make what is captured next wait for these nodes alone."""
        flag = driver.CUstreamUpdateCaptureDependencies_flags.CU_STREAM_SET_CAPTURE_DEPENDENCIES
        _check(
            *driver.cuStreamUpdateCaptureDependencies(self._stream, nodes, None, len(nodes), flag)
        )

    def _last_captured(self) -> list[Any]:
        _, _, _, nodes, _, _ = _check(*driver.cuStreamGetCaptureInfo(self._stream))
        return list(nodes)
