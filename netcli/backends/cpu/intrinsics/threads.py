"""Intrinsics for the runner: atomics, calls by address, and the floating-point mode."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from netcli.backends.cpu.intrinsics.declare import builtin, integer
from netcli.backends.cpu.intrinsics.vector import INT32, INT64, Lanes, call

# The process's architecture, not the machine's: Windows on ARM may emulate an x86-64 Python.
_ARCHITECTURE = binding.get_process_triple().partition("-")[0]
IS_X86, IS_ARM = _ARCHITECTURE == "x86_64", _ARCHITECTURE in ("aarch64", "arm64")
COUNTER_BYTES = 128  # two cache lines, as the prefetcher fetches them in pairs
FLUSH_DENORMALS = 0x8040 if IS_X86 else 1 << 24  # in MXCSR, or in FPCR
# Byte offsets in a thread's scratch. It holds the fault word, the id of a kernel that went out of
# bounds, whether to time calls, the offset of the workspace, each block loop's current block, a
# call's arguments, the blocks, and the workspace.
OUT_OF_BOUNDS_AT, IS_TIMED_AT, WORKSPACE_AT = 8, 16, 24
FIRSTS_AT, ARGUMENTS_AT, BLOCKS_AT = 64, 1024, 8192


def _returns_integer(function: Callable[..., Any]) -> Callable[..., Lanes]:
    return builtin(lambda builder, *given: Lanes(builder, function(builder, *given), types.int64))


def _word(builder: Any, address: Lanes) -> Any:
    return builder.inttoptr(integer(address), INT64.as_pointer())


@_returns_integer
def atomic_load(builder: Any, address: Lanes) -> Any:
    return builder.load_atomic(_word(builder, address), "acquire", 8)


@builtin
def atomic_add(builder: Any, address: Lanes, amount: Lanes | int) -> None:
    builder.atomic_rmw("add", _word(builder, address), integer(amount), "acq_rel")


@_returns_integer
def atomic_max(builder: Any, address: Lanes, value: Lanes) -> Any:
    """Raise the word at `address` to at least `value`, and return its old value."""
    return builder.atomic_rmw("max", _word(builder, address), integer(value), "acq_rel")


@builtin
def call_kernel(builder: Any, address: Lanes, arguments: Lanes, *numbers: Lanes) -> None:
    values = [_word(builder, arguments), *map(integer, numbers)]
    kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
    builder.call(builder.inttoptr(integer(address), kind.as_pointer()), values)


@intrinsic  # type: ignore[untyped-decorator]
def call_runner(typing_context: Any, runner: Any, job: Any, thread: Any, threads: Any) -> Any:
    """Call the runner by its address, from Numba's `prange`."""

    def write(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        kind = ir.FunctionType(ir.VoidType(), [INT64] * 4)
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), [*values[1:], INT64(0)])
        return context.get_dummy_value()

    return types.none(*[types.int64] * 4), write


@_returns_integer
def clock_ticks(builder: Any) -> Any:
    """Read the cycle counter. On ARM this is the virtual timer, which needs no privilege."""
    return call(builder, "llvm.readcyclecounter", INT64)


@builtin
def pause(builder: Any) -> None:
    if IS_X86:
        call(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif IS_ARM:
        call(builder, "llvm.aarch64.hint", ir.VoidType(), INT32(1))


@builtin
def yield_core(builder: Any) -> None:
    call(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield", INT32)


@_returns_integer
def float_mode(builder: Any) -> Any:
    if not IS_X86:
        return call(builder, "llvm.aarch64.get.fpcr", INT64) if IS_ARM else INT64(0)
    slot = cgutils.alloca_once(builder, INT32)
    call(builder, "llvm.x86.sse.stmxcsr", ir.VoidType(), slot)
    return builder.zext(builder.load(slot), INT64)


@builtin
def set_float_mode(builder: Any, mode: Lanes) -> None:
    if IS_X86:
        slot = cgutils.alloca_once_value(builder, builder.trunc(integer(mode), INT32))
        call(builder, "llvm.x86.sse.ldmxcsr", ir.VoidType(), slot)
    elif IS_ARM:
        call(builder, "llvm.aarch64.set.fpcr", ir.VoidType(), integer(mode))
